#include "ops/conv/conv.h"

#include "ops/conv/multiplier.h"

_Static_assert(VOX_FORWARD == 0 && VOX_BACKWARD_DATA == 1 && VOX_BACKWARD_FILTER == 2,
               "conv.cuh repeats vox_pass");
_Static_assert(VOX_PAD_ZEROS == 0 && VOX_PAD_REPLICATE == 1 && VOX_PAD_REFLECT == 2 &&
                   VOX_PAD_CIRCULAR == 3,
               "conv.cuh repeats vox_padding");

int64_t vox_group_stride(const vox_problem *problem, vox_role role) {
    const vox_tensor *tensor = &problem->operand[role];
    const int axis = vox_is_filter_shaped(problem, role) ? 0 : 1;
    if (vox_tensor_is_empty(tensor)) return 0;
    if (axis == 0 && problem->has_filter_group_stride) return problem->filter_group_stride;
    return tensor->size[axis] / problem->groups * tensor->stride[axis];
}

static bool is_flipped(const vox_problem *problem, vox_role role) {
    return problem->mode == VOX_CONVOLVE && vox_is_filter_shaped(problem, role);
}

static vox_view view_of(const vox_problem *problem, vox_role role) {
    const vox_tensor *tensor = &problem->operand[role];
    vox_view view = {.dtype = (int)tensor->dtype};
    for (int axis = 0; axis < 5 && tensor->dtype != VOX_ABSENT; axis++)
        view.stride[axis] =
            axis >= 2 && is_flipped(problem, role) ? -tensor->stride[axis] : tensor->stride[axis];
    return view;
}

vox_conv vox_conv_of(const vox_problem *problem) {
    const int64_t *x = problem->operand[VOX_X].size, *w = problem->operand[VOX_W].size;
    vox_conv conv = {
        .x = view_of(problem, VOX_X),
        .w = view_of(problem, VOX_W),
        .y = view_of(problem, VOX_Y),
        .scale = view_of(problem, VOX_SCALE),
        .bias = view_of(problem, VOX_BIAS),
        .residual = view_of(problem, VOX_RESIDUAL),
        .frames = view_of(problem, VOX_FRAMES),
        .w_group_stride = vox_group_stride(problem, VOX_W),
        .residual_group_stride = vox_group_stride(problem, VOX_RESIDUAL),
        .pass = (int)problem->pass,
        .batch = (int)x[0],
        .groups = (int)problem->groups,
        .c = (int)w[1],
        .k = (int)(w[0] / problem->groups),
        .frame_count = (int)vox_frame_count(problem),
        .activation = (int)problem->activation,
        .slope = problem->slope,
        .table = problem->multiplier ? problem->multiplier->table : NULL,
    };
    for (int axis = 0; axis < 3; axis++) {
        conv.in[axis] = (int)x[2 + axis];
        conv.out[axis] = (int)problem->operand[VOX_Y].size[2 + axis];
        conv.taps[axis] = (int)w[2 + axis];
        conv.stride[axis] = (int)problem->stride[axis];
        conv.dilation[axis] = (int)problem->dilation[axis];
        conv.pad[axis] = (int)problem->pad_before[axis];
        conv.padding[axis] = (int)problem->padding[axis];
    }
    return conv;
}

static char *data_of(const vox_problem *problem, vox_role role, void *const operand[VOX_ROLES]) {
    const vox_tensor *tensor = &problem->operand[role];
    if (tensor->dtype == VOX_ABSENT) return NULL;
    if (!is_flipped(problem, role) || vox_tensor_is_empty(tensor)) return operand[role];
    int64_t last_tap = 0;
    for (int axis = 2; axis < 5; axis++)
        last_tap += (tensor->size[axis] - 1) * tensor->stride[axis];
    return (char *)operand[role] + last_tap * (int64_t)vox_dtype_size(tensor->dtype);
}

void vox_conv_bind(vox_conv *conv, const vox_problem *problem, void *const operand[VOX_ROLES]) {
    conv->x.data = data_of(problem, VOX_X, operand);
    conv->w.data = data_of(problem, VOX_W, operand);
    conv->y.data = data_of(problem, VOX_Y, operand);
    conv->scale.data = data_of(problem, VOX_SCALE, operand);
    conv->bias.data = data_of(problem, VOX_BIAS, operand);
    conv->residual.data = data_of(problem, VOX_RESIDUAL, operand);
    conv->frames.data = data_of(problem, VOX_FRAMES, operand);
}
