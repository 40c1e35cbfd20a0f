#include "cuda/conv/tiled/family.h"

bool tiled_can_unfold(const vox_problem *problem) {
    const vox_conv conv = vox_conv_of(problem);
    int64_t terms = conv.c;
    for (int i = 0; i < 3; i++) {
        const int64_t window = (conv.taps[i] - 1L) * conv.dilation[i] + 1;
        const int64_t covered = (conv.out[i] - 1L) * conv.stride[i] + window;
        if (conv.pad[i] != 0 || covered > conv.in[i]) return false;
        if (problem->pass == VOX_BACKWARD_DATA &&
            (covered != conv.in[i] || window != conv.taps[i] || window != conv.stride[i]))
            return false;
        terms *= conv.taps[i];
    }
    return terms < INT32_MAX / 2;
}

/* Elements of x between the steps of a digit. */
static int64_t digit_step(const tiled_job *job, const long long *stride, int axis) {
    return stride[axis] * (axis > 1 ? job->conv.dilation[axis - 2] : 1);
}

/* Digits follow x's memory order, so that a thread's vectors are as long as they can be. */
static void order_digits(tiled_job *job) {
    tiled_shape *shape = &job->shape;
    int64_t step[TILED_DIGITS];
    for (int axis = 1; axis <= TILED_DIGITS; axis++) {
        const int radix = axis == 1 ? job->conv.c : job->unfolded ? job->conv.taps[axis - 2] : 1;
        const int64_t own =
            radix == 1 ? INT64_MAX : llabs(digit_step(job, job->conv.x.stride, axis));
        int place = axis - 1;
        for (; place > 0 && step[place - 1] > own; place--) {
            step[place] = step[place - 1];
            shape->radix[place] = shape->radix[place - 1];
            shape->digit_axis[place] = shape->digit_axis[place - 1];
        }
        step[place] = own, shape->radix[place] = radix, shape->digit_axis[place] = axis;
    }
}

static tiled_tensor tensor_of(const tiled_job *job, vox_role role, const long long *stride,
                              int64_t group_stride, const vox_tensor *like) {
    const vox_conv *conv = &job->conv;
    const bool filter = role == VOX_W, has_digits = role != VOX_Y;
    tiled_tensor tensor = {
        .matrix = {.pixel_stride = {stride[0]}, .group_stride = group_stride},
        .pixels = {filter ? conv->k : conv->batch},
        .channels = 1,
        .groups = conv->groups,
        .widest = vox_min(like->alignment, 16) / vox_max((int64_t)vox_dtype_size(like->dtype), 1),
        .linear = true,
    };
    for (int i = 0; i < 3; i++) {
        const bool windows = role == VOX_X && job->unfolded;
        tensor.matrix.pixel_stride[1 + i] = stride[2 + i] * (windows ? conv->stride[i] : 1);
        tensor.pixels[1 + i] = filter                      ? job->shape.taps[i]
                               : role == VOX_X && !windows ? conv->in[i]
                                                           : conv->out[i];
    }
    long long *step = tensor.matrix.digit_stride;
    for (int place = 0; place < TILED_DIGITS; place++) {
        const int axis = has_digits ? job->shape.digit_axis[place] : 1;
        tensor.radix[place] = has_digits ? job->shape.radix[place] : place == 0 ? conv->k : 1;
        step[place] = filter ? stride[axis] : digit_step(job, stride, axis);
        if (tensor.radix[place] > 1 && step[place] != step[0] * tensor.channels)
            tensor.linear = false;
        tensor.channels *= tensor.radix[place];
    }
    return tensor;
}

/* `kind` is VOX_X, VOX_W or VOX_Y: the operand whose sizes the role has. */
static tiled_tensor operand_of(const tiled_job *job, vox_role role, vox_role kind) {
    const vox_conv *conv = &job->conv;
    const vox_view *view = role == VOX_X   ? &conv->x
                           : role == VOX_W ? &conv->w
                           : role == VOX_Y ? &conv->y
                                           : &conv->residual;
    return tensor_of(job, kind, view->stride, vox_group_stride(job->problem, role),
                     &job->problem->operand[role]);
}

vox_role tiled_role_of(const tiled_job *job, bool b) {
    if (b) return job->gradient ? VOX_Y : VOX_W;
    return job->conv.pass == VOX_BACKWARD_DATA ? VOX_Y : VOX_X;
}

static void settle_axis(tiled_job *job, int i) {
    const vox_conv *conv = &job->conv;
    tiled_shape *shape = &job->shape;
    const int taps = shape->taps[i] = job->unfolded ? 1 : conv->taps[i];
    const int stride = shape->stride[i] = job->unfolded ? 1 : conv->stride[i];
    const int dilation = shape->dilation[i] = taps == 1 ? 1 : conv->dilation[i];
    job->taps *= taps;
    job->grid[1 + i] = conv->out[i];
    job->lower[i] = -conv->pad[i];
    job->reach[i] = (taps - 1) * dilation;
    if (conv->pass != VOX_BACKWARD_DATA || job->unfolded) return;
    const int64_t lowest = conv->pad[i] - job->reach[i];
    job->phases *= stride;
    job->grid[1 + i] = vox_ceil_div(conv->in[i], stride);
    job->lower[i] = (int)(lowest > 0 ? vox_ceil_div(lowest, stride) : lowest / stride);
    job->reach[i] = (int)vox_ceil_div(conv->pad[i], stride) - job->lower[i];
}

tiled_job tiled_job_of(const vox_problem *problem, bool unfolded) {
    tiled_job job = {.problem = problem,
                     .conv = vox_conv_of(problem),
                     .gradient = problem->pass == VOX_BACKWARD_FILTER,
                     .unfolded = unfolded,
                     .phases = 1,
                     .taps = 1};
    job.grid[0] = job.conv.batch;
    for (int i = 0; i < 3; i++) settle_axis(&job, i);
    order_digits(&job);
    const vox_role a = tiled_role_of(&job, false), b = tiled_role_of(&job, true);
    const vox_role out = vox_problem_output(problem);
    job.a = operand_of(&job, a, a);
    job.b = operand_of(&job, b, b);
    job.out = operand_of(&job, out, out);
    job.residual = operand_of(&job, VOX_RESIDUAL, out);
    job.shape.channels = (int)job.a.channels;
    job.shape.columns = out == VOX_X ? (int)job.out.channels : job.conv.k;
    return job;
}

/* The strides of a filter [k][tap][digits] whose digits are rounded up to a multiple of `step`. */
static void filter_strides(const tiled_job *job, int64_t step, long long stride[5]) {
    int64_t next = 1;
    for (int place = 0; place < TILED_DIGITS; place++) {
        stride[job->shape.digit_axis[place]] = next;
        next *= job->shape.radix[place];
    }
    next = vox_round_up(next, step);
    for (int axis = 4; axis >= 2 && !job->unfolded; axis--) {
        stride[axis] = next;
        next *= job->conv.taps[axis - 2];
    }
    stride[0] = next;
}

vox_partials tiled_partials(const tiled_job *job, int splits) {
    const vox_tensor *out = &job->problem->operand[vox_problem_output(job->problem)];
    const vox_layout layout = vox_runs_along_width(out) ? VOX_NCDHW : VOX_NDHWC;
    vox_partials partials = vox_partials_dense(job->problem, layout, splits, 0);
    if (job->gradient) filter_strides(job, 1, partials.stride);
    return partials;
}

tiled_tensor tiled_partial_tensor(const tiled_job *job, const vox_partials *partials) {
    const vox_role role = vox_problem_output(job->problem);
    const int64_t channels = role == VOX_X ? job->conv.c : job->conv.k;
    const vox_tensor like = {.dtype = VOX_F32, .alignment = partials->split_stride % 2 ? 4 : 8};
    return tensor_of(job, role, partials->stride,
                     role == VOX_W ? partials->group_stride : channels * partials->stride[1],
                     &like);
}

/* The strides of a filter [digits][tap][k] whose k is rounded up to a multiple of `step`. */
static void turned_strides(const tiled_job *job, int64_t step, long long stride[5]) {
    int64_t next = vox_round_up(job->conv.k, step);
    stride[0] = 1;
    for (int axis = 4; axis >= 2 && !job->unfolded; axis--) {
        stride[axis] = next;
        next *= job->conv.taps[axis - 2];
    }
    for (int place = 0; place < TILED_DIGITS; place++) {
        if (job->unfolded || place == 0) stride[job->shape.digit_axis[place]] = next;
        next *= job->shape.radix[place];
    }
}

static bool is_turned(const tiled_job *job, bool tf32) {
    return tf32 && job->conv.pass == VOX_BACKWARD_DATA;
}

vox_rearrangement tiled_packing(const tiled_job *job, const tiled_shape *shape) {
    vox_rearrangement packing = {.from = job->problem->operand[VOX_W],
                                 .groups = job->conv.groups,
                                 .from_group_stride = job->conv.w_group_stride,
                                 .pieces = shape->pieces,
                                 .tf32 = shape->tf32};
    const bool turned = is_turned(job, shape->tf32);
    long long stride[5];
    (turned ? turned_strides : filter_strides)(job, 8, stride);
    packing.from.size[0] = job->conv.k;
    packing.to = packing.from;
    packing.to.alignment = 16;
    for (int axis = 0; axis < 5; axis++) {
        if (job->conv.w.stride[axis] != packing.from.stride[axis] && packing.to.size[axis] > 1)
            packing.from.alignment = vox_alignment_after(&packing.from, packing.from.stride[axis]);
        packing.from.stride[axis] = job->conv.w.stride[axis];
        packing.to.stride[axis] = stride[axis];
    }
    packing.to_group_stride = turned ? job->shape.columns * job->taps * vox_round_up(job->conv.k, 8)
                                     : job->conv.k * stride[0];
    packing.piece_stride = packing.groups * packing.to_group_stride;
    return packing;
}

tiled_tensor tiled_packed_tensor(const tiled_job *job, const vox_rearrangement *packing) {
    const vox_tensor like = {.dtype = VOX_BF16, .alignment = 16};
    long long stride[5];
    for (int axis = 0; axis < 5; axis++) stride[axis] = packing->to.stride[axis];
    tiled_tensor tensor = tensor_of(job, VOX_W, stride, packing->to_group_stride, &like);
    if (!is_turned(job, packing->tf32)) return tensor;
    tensor.pixels[0] = tensor.channels;
    tensor.matrix.pixel_stride[0] = tensor.matrix.digit_stride[0];
    tensor.channels = job->conv.k;
    return tensor;
}
