/* Restates a problem in the kernels' terms. */
#include "cuda/conv/chanwise/family.h"

bool chanwise_is_channels_last(const vox_tensor *tensor) {
    return tensor->size[1] > 1 && llabs(tensor->stride[1]) < llabs(tensor->stride[4]);
}

/* Blocks hide their set-up and their loads behind a long walk along depth. Where the filter leaves
 * depth alone, as in 1D and 2D, the batch serves as well. */
static void walk_along_longer_axis(vox_problem *problem) {
    const int64_t *x = problem->operand[VOX_X].size;
    if (problem->operand[VOX_W].size[2] > 1 || problem->stride[0] > 1 || problem->pad_before[0] ||
        problem->pad_after[0] || x[0] <= x[2])
        return;
    for (vox_role role = 0; role < VOX_ROLES; role++)
        if (vox_has_samples(problem, role)) vox_swap_axes(&problem->operand[role], 0, 2);
}

static chanwise_axis axis_of(const vox_problem *problem, int axis) {
    const int taps = (int)problem->operand[VOX_W].size[2 + axis];
    const int stride = (int)problem->stride[axis], pad = (int)problem->pad_before[axis];
    const int dilation = taps > 1 ? (int)problem->dilation[axis] : 1;
    if (problem->pass != VOX_BACKWARD_DATA) return (chanwise_axis){taps, stride, 1, dilation, pad};
    return (chanwise_axis){taps, 1, stride, dilation, (taps - 1) * dilation - pad};
}

chanwise_job chanwise_job_of(const vox_device *device, const vox_problem *problem) {
    const bool backward = problem->pass == VOX_BACKWARD_DATA;
    chanwise_job job = {
        .device = device,
        .fit = vox_fitted_row(&chanwise_fitted, device),
        .problem = *problem,
        .source = backward ? VOX_Y : VOX_X,
        .output = backward ? VOX_X : VOX_Y,
        .gradient = problem->pass == VOX_BACKWARD_FILTER,
        .multiplier = (int)(problem->operand[VOX_W].size[0] / problem->groups),
        .bytes = (int)vox_dtype_size(vox_input_dtype(problem)),
        .spacing = 1,
    };
    walk_along_longer_axis(&job.problem);
    const vox_tensor *output = &job.problem.operand[job.output];
    job.channels = (int)output->size[1];
    job.channels_last = chanwise_is_channels_last(output);
    job.summed = backward ? job.multiplier : 1;
    job.sum_bytes = job.bytes == 8 ? 8 : 4;
    for (int axis = 0; axis < 3; axis++) {
        job.axis[axis] = axis_of(problem, axis);
        job.size[axis] = (int)output->size[2 + axis];
    }
    int64_t terms = job.summed;
    for (int axis = 0; axis < 3; axis++)
        terms *= vox_ceil_div(job.axis[axis].taps, job.axis[axis].up);
    job.short_chains = job.bytes == 4 && (job.gradient || terms > VOX_LONGEST_CHAIN);
    if (problem->stride[0] == 1) {
        job.spacing = job.axis[0].dilation;
        job.axis[0].dilation = 1;
    }
    return job;
}
