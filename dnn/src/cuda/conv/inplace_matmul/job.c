/* A problem as a matrix product: its sizes, and how its matrices lie in memory. */
#include "cuda/conv/inplace_matmul/family.h"
#include "ops/conv/multiplier.h"

enum { BATCH, CHANNEL, DEPTH, HEIGHT, WIDTH, END = -1 };

/* Leaves room for the rounding up of indices to whole tiles. */
static const int64_t NARROW_LIMIT = INT32_MAX - (1 << 20);

static int engine_of(const vox_device *device, const vox_problem *problem) {
    if (problem->multiplier)
        return problem->multiplier->is_mitchell && vox_gpu_has(device, VOX_GPU_MMA)
                   ? VOX_ENGINE_MITCHELL
                   : VOX_ENGINE_TABLE;
    return vox_gpu_has(device, VOX_GPU_MMA) && vox_input_dtype(problem) != VOX_F32 ? VOX_ENGINE_MMA
                                                                                   : VOX_ENGINE_FMA;
}

/* The most elements that one access can take along an index that runs through `axes`, the first
 * fastest. Each axis has `per_group` elements if it is the one that holds the groups. */
static int vector_along(const vox_problem *problem, vox_role role, const int *axes) {
    vox_tensor tensor = problem->operand[role];
    tensor.size[role == VOX_W ? BATCH : CHANNEL] /= problem->groups;
    if (problem->groups > 1)
        tensor.alignment = vox_alignment_after(&tensor, vox_group_stride(problem, role));
    int64_t run = 1;
    for (; *axes != END; axes++) {
        const bool flipped = role == VOX_W && problem->mode == VOX_CONVOLVE && *axes >= DEPTH;
        if (tensor.size[*axes] > 1 && (flipped || tensor.stride[*axes] != run)) break;
        run *= tensor.size[*axes];
        tensor.size[*axes] = 1;
    }
    const int64_t element_bytes = (int64_t)vox_dtype_size(tensor.dtype);
    int64_t bits = run | vox_min(tensor.alignment, 16) / element_bytes;
    for (int axis = 0; axis < 5; axis++)
        if (tensor.size[axis] > 1) bits |= tensor.stride[axis];
    return vox_lowest_bit(bits);
}

/* The least step in memory along the first of `axes` that has any extent. */
static int64_t step_along(const vox_problem *problem, vox_role role, const int *axes) {
    const vox_tensor *tensor = &problem->operand[role];
    for (; *axes != END; axes++) {
        const int64_t groups = *axes == (role == VOX_W ? BATCH : CHANNEL) ? problem->groups : 1;
        if (tensor->size[*axes] > groups) return llabs(tensor->stride[*axes]);
    }
    return INT64_MAX;
}

static const int channels[] = {CHANNEL, END}, filters[] = {BATCH, END};
static const int pixels[] = {WIDTH, HEIGHT, DEPTH, BATCH, END};

static bool has_channels_innermost(const vox_problem *problem, vox_role role) {
    return step_along(problem, role, channels) < step_along(problem, role, pixels);
}

/* Each pixel meets just the image's pixel of the same number. */
static bool is_pointwise(const vox_conv *conv) {
    for (int axis = 0; axis < 3; axis++)
        if (conv->taps[axis] > 1 || conv->stride[axis] > 1 || conv->pad[axis] > 0 ||
            conv->in[axis] != conv->out[axis])
            return false;
    return true;
}

static matmul_access image_access(const matmul_job *job, vox_role role) {
    const vox_problem *problem = job->problem;
    matmul_access access = {job->channels_innermost != (problem->pass == VOX_BACKWARD_FILTER), 1};
    if (job->channels_innermost)
        access.vector = vector_along(problem, role, channels);
    else if (is_pointwise(&job->argument.conv))
        access.vector = vector_along(problem, role, pixels);
    if (vox_frame_count(problem) > 0)
        access.vector = (int)vox_min(access.vector, vector_along(problem, VOX_FRAMES, channels));
    const bool strided = !job->channels_innermost && problem->pass != VOX_BACKWARD_DATA;
    access.step = job->channels_innermost ? step_along(problem, role, channels)
                                          : step_along(problem, role, pixels);
    if (strided && access.step < INT32_MAX) access.step *= problem->stride[2];
    return access;
}

static matmul_access factor_access(const matmul_job *job) {
    const vox_problem *problem = job->problem;
    const vox_pass pass = problem->pass;
    const vox_role role = pass == VOX_BACKWARD_FILTER ? VOX_Y : VOX_W;
    const int summed = pass == VOX_FORWARD ? CHANNEL : BATCH;
    const int channel_first[] = {summed, WIDTH, HEIGHT, DEPTH, END},
              taps_first[] = {WIDTH, HEIGHT, DEPTH, summed, END};
    const int *terms = role == VOX_Y             ? pixels
                       : job->channels_innermost ? channel_first
                                                 : taps_first;
    const int *columns = pass == VOX_FORWARD ? filters : channels;
    if (step_along(problem, role, columns) < step_along(problem, role, terms))
        return (matmul_access){false, vector_along(problem, role, columns),
                               step_along(problem, role, columns)};
    /* A data gradient may skip taps. */
    return (matmul_access){true, pass == VOX_BACKWARD_DATA ? 1 : vector_along(problem, role, terms),
                           step_along(problem, role, terms)};
}

static void set_sizes(matmul_job *job) {
    matmul_argument *a = &job->argument;
    const vox_conv *conv = &a->conv;
    const bool backward = conv->pass == VOX_BACKWARD_DATA;
    int64_t pixel_count = conv->batch, taps = backward ? conv->k : conv->c;
    job->mean_terms = (double)taps;
    job->phases = 1;
    for (int axis = 0; axis < 3; axis++) {
        const int stride = backward ? conv->stride[axis] : 1;
        a->phases[axis] = (int)vox_min(stride, vox_max(conv->in[axis], 1));
        a->pixels[axis] = backward ? (int)vox_ceil_div(conv->in[axis], stride) : conv->out[axis];
        pixel_count *= a->pixels[axis];
        job->phases *= a->phases[axis];
        taps *= vox_ceil_div(conv->taps[axis],
                             stride / vox_common_divisor(stride, conv->dilation[axis]));
        job->mean_terms *= (double)conv->taps[axis] / stride;
    }
    a->columns = backward ? conv->c : conv->k;
    a->rows = conv->pass == VOX_BACKWARD_FILTER ? taps : pixel_count;
    job->terms = conv->pass == VOX_BACKWARD_FILTER ? pixel_count : taps;
    if (!backward) job->mean_terms = (double)job->terms;
}

static bool is_wide(const matmul_job *job) {
    const vox_problem *problem = job->problem;
    bool wide = job->terms > NARROW_LIMIT;
    for (vox_role role = VOX_X; role <= VOX_FRAMES; role++) {
        const vox_tensor *tensor = &problem->operand[role];
        if (vox_tensor_is_empty(tensor)) continue;
        wide |= vox_tensor_elements(tensor) > NARROW_LIMIT ||
                vox_operand_span(problem, role, NULL) / vox_dtype_size(tensor->dtype) >
                    (size_t)NARROW_LIMIT;
    }
    return wide;
}

matmul_job matmul_job_of(const vox_device *device, const vox_problem *problem) {
    const vox_role image = problem->pass == VOX_BACKWARD_DATA ? VOX_Y : VOX_X;
    matmul_job job = {
        .problem = problem,
        .device = device,
        .fit = vox_fitted_row(&matmul_fitted, device),
        .argument = {.conv = vox_conv_of(problem)},
        .engine = engine_of(device, problem),
        .element_bytes = (int)vox_dtype_size(vox_input_dtype(problem)),
        .channels_innermost = has_channels_innermost(problem, image),
        .target_along_rows = problem->pass == VOX_BACKWARD_FILTER ||
                             !has_channels_innermost(problem, vox_problem_output(problem)),
    };
    set_sizes(&job);
    job.wide = is_wide(&job);
    job.image = image_access(&job, image);
    job.factor = factor_access(&job);
    if (!VOX_READS_EITHER_ORDER(job.engine)) {
        if (job.image.along_terms) job.image.vector = 1;
        if (job.factor.along_terms) job.factor.vector = 1;
    }
    return job;
}
