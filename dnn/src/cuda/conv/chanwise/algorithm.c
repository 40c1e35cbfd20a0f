/* Convolutions with one input channel per group, in all three passes.
 *
 * Blocks walk along depth and stage each plane once. "direct" variants multiply and add in
 * registers, for any type and geometry. "banded" variants put 16-bit data through tensor cores,
 * which pays for large filters. A variant's name gives a worker's tile: channels, rows, columns. */
#include "cuda/conv/chanwise/family.h"

/* A row of the filter is unrolled whole, and compiling it takes time by its square. */
enum { MOST_ROW_TAPS = 512, MOST_SPAN = 4096, MOST_STRIDE = 16, MOST_TAPS = 1 << 15 };

static bool refuses(vox_query *query, const vox_problem *problem) {
    const int64_t *w = problem->operand[VOX_W].size;
    bool near = true;
    for (int axis = 0; axis < 3; axis++)
        near &= (w[2 + axis] - 1) * problem->dilation[axis] < MOST_SPAN &&
                problem->pad_before[axis] < MOST_SPAN && problem->stride[axis] <= MOST_STRIDE;
    const bool few = near && w[4] <= MOST_ROW_TAPS && w[2] * w[3] * w[4] <= MOST_TAPS &&
                     w[0] / problem->groups <= MOST_TAPS;
    return vox_refuses_unless(query, w[1] == 1, "needs one input channel per group") ||
           vox_refuses_unless(query, near,
                              "needs strides up to %d, and a dilated filter and padding below %d",
                              MOST_STRIDE, MOST_SPAN) ||
           vox_refuses_unless(
               query, few,
               "needs at most %d taps along the width, %d in all, and as many filters per group",
               MOST_ROW_TAPS, MOST_TAPS);
}

static void describe(const vox_device *device, const vox_problem *problem, const int32_t *stored,
                     vox_variant *variant) {
    const chanwise_choice *c = (const chanwise_choice *)stored;
    const chanwise_job job = chanwise_job_of(device, problem);
    chanwise_tiling t;
    if (!chanwise_settle(&job, c, &t)) return;
    variant->seconds = chanwise_seconds(&job, c, &t);
    vox_name_variant(variant, "%s_%dx%dx%d", c->banded ? "banded" : "direct", c->channels,
                     c->height, c->width);
    /* A band's margin follows the alignment of all samples, and orders its sums. */
    if (job.gradient || (c->banded && !t.source.pixel))
        variant->attributes |= VOX_ACCURACY_DEPEND_ON_BATCH;
    if (!job.gradient) return;
    const vox_partials partials = chanwise_partials(&job, &t);
    variant->workspace = vox_partials_bytes(problem, &partials);
}

static void define_job(vox_text *constants, const chanwise_job *job) {
    static const char *const names[] = {"AXIS_D", "AXIS_H", "AXIS_W"};
    for (int axis = 0; axis < 3; axis++)
        vox_define_ints(constants, names[axis], &job->axis[axis], sizeof job->axis[axis]);
    vox_define(constants, "SPACING", job->spacing);
    vox_define(constants, "MULTIPLIER", job->multiplier);
    vox_define(constants, "CHANNELS_LAST", job->channels_last);
}

static bool has_even_taps(const vox_tensor *w) {
    for (int axis = 4, inner = 0; axis >= 2; axis--) {
        if (w->size[axis] == 1) continue;
        if (inner && w->stride[axis] != w->stride[inner] * w->size[inner]) return false;
        inner = axis;
    }
    return true;
}

static void define_tiling(vox_text *constants, const chanwise_job *job, const chanwise_choice *c,
                          const chanwise_tiling *tiling) {
    vox_define(constants, "CHANNELS", c->channels);
    vox_define(constants, "TILE_H", c->height);
    vox_define(constants, "TILE_W", c->width);
    vox_define(constants, "USES_TMA", c->uses_tma);
    vox_define(constants, "MOST_THREADS", tiling->most_threads);
    vox_define_ints(constants, "SOURCE_FORMAT", &tiling->source, sizeof tiling->source);
    vox_define_ints(constants, "GRADIENT_FORMAT", &tiling->gradient, sizeof tiling->gradient);
    vox_append(constants, "#define OFFSET_TYPE %s\n", tiling->wide_offsets ? "i64" : "int");
    vox_define(constants, "PART_TAPS", tiling->part_taps);
    vox_define(constants, "SHORT_CHAINS", job->short_chains);
    if (job->gradient) return;
    vox_define(constants, "PART_PITCH", tiling->part_pitch);
    vox_define(constants, "FILTER_PITCH", tiling->filter_pitch);
    vox_define(constants, "EVEN_TAPS", has_even_taps(&job->problem.operand[VOX_W]));
    vox_define(constants, "OUT_VECTOR", tiling->out_vector);
    if (c->banded) {
        vox_define(constants, "LANES", job->channels_last ? c->lanes : 0);
        vox_define(constants, "OVERLAID", tiling->overlaid);
        return;
    }
    vox_define(constants, "RESIDENT", tiling->resident);
    vox_define(constants, "OUT_STRIDE_W", job->problem.operand[job->output].stride[4]);
    vox_define(constants, "RESIDUAL_STRIDE_W", job->problem.operand[VOX_RESIDUAL].stride[4]);
}

static void prepare(const vox_device *device, const vox_problem *problem, const int32_t *stored,
                    vox_program *program) {
    static const char *const kernels[2][2][2] = {
        {{"cuda/conv/chanwise/direct.cu", "chanwise_direct"},
         {"cuda/conv/chanwise/direct_gradient.cu", "chanwise_direct_gradient"}},
        {{"cuda/conv/chanwise/banded.cu", "chanwise_banded"},
         {"cuda/conv/chanwise/banded_gradient.cu", "chanwise_banded_gradient"}}};
    const chanwise_choice *choice = (const chanwise_choice *)stored;
    const chanwise_job job = chanwise_job_of(device, problem);
    chanwise_tiling t;
    chanwise_settle(&job, choice, &t);
    if (job.gradient) program->partials = chanwise_partials(&job, &t);

    chanwise_argument *argument = (chanwise_argument *)program->argument;
    const vox_tensor *operand = job.problem.operand;
    *argument = t.argument;
    argument->bias_offset = program->partials.bias_offset;
    vox_bind_problem(program, &argument->conv, &job.problem);
    vox_bind(program, &argument->sums, VOX_WORKSPACE, 0);
    if (choice->uses_tma)
        vox_bind_map(program, &argument->source_map, job.source, 0,
                     chanwise_map(&operand[job.source], &t.source, &argument->source));
    if (choice->uses_tma && job.gradient)
        vox_bind_map(program, &argument->gradient_map, VOX_Y, 0,
                     chanwise_map(&operand[VOX_Y], &t.gradient, &argument->gradient));

    program->file = kernels[choice->banded][job.gradient][0];
    program->entry = kernels[choice->banded][job.gradient][1];
    define_job(&program->constants, &job);
    define_tiling(&program->constants, &job, choice, &t);
    program->launch = (vox_launch){
        {(unsigned)t.blocks}, (unsigned)t.threads, .shared_bytes = (unsigned)t.shared_bytes};
}

VOX_FAMILY(vox_cuda_chanwise, "chanwise", VOX_ALL_PACKS, VOX_EXACT_FEATURES, chanwise_choice,
           chanwise_argument, .needs = VOX_GPU_MMA | VOX_GPU_ASYNC_COPY, .needs_zero_padding = true,
           .misfit = "the dilated filter does not fit registers and shared memory",
           .fitted = &chanwise_fitted, .refuses = refuses, .search = chanwise_search,
           .describe = describe, .prepare = prepare);
