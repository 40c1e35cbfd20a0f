#include "ops/conv/wrappers/slab.h"

bool vox_can_cut(const vox_problem *problem, int axis) {
    if (axis == 0) return true;
    const vox_padding padding = problem->padding[axis - 2];
    if (axis == 2 && vox_frame_count(problem) > 0) return false;
    return padding == VOX_PAD_ZEROS ||
           (padding == VOX_PAD_REPLICATE && problem->pass != VOX_BACKWARD_DATA);
}

int64_t vox_cut_extent(const vox_problem *problem, int axis) {
    return problem->operand[problem->pass == VOX_BACKWARD_DATA ? VOX_X : VOX_Y].size[axis];
}

int64_t vox_slab_count(const vox_problem *problem, vox_cut cut) {
    return vox_ceil_div(vox_cut_extent(problem, cut.axis), cut.length) *
           (cut.axis == 0 ? 1 : problem->operand[VOX_X].size[0]);
}

static int64_t window_of(const vox_problem *problem, int axis) {
    return (problem->operand[VOX_W].size[axis] - 1) * problem->dilation[axis - 2] + 1;
}

vox_slab vox_slab_at(const vox_problem *problem, vox_cut cut, int64_t number) {
    const int64_t extent = vox_cut_extent(problem, cut.axis);
    const int64_t in_sample = vox_ceil_div(extent, cut.length);
    const int64_t first = number % in_sample * cut.length,
                  size = vox_min(cut.length, extent - first);
    vox_slab slab = {number / in_sample, first, size, first, size, 0};
    if (cut.axis == 0) return slab;
    const int64_t stride = problem->stride[cut.axis - 2], pad = problem->pad_before[cut.axis - 2];
    const int64_t window = window_of(problem, cut.axis);
    if (problem->pass == VOX_BACKWARD_DATA) {
        const int64_t lowest = vox_ceil_div(vox_max(first + pad - window + 1, 0), stride);
        const int64_t end = (first + size - 1 + pad) / stride + 1;
        const int64_t all = problem->operand[VOX_Y].size[cut.axis];
        slab.y_first = vox_min(vox_min(lowest, (first + pad) / stride), all - 1);
        slab.y_size = vox_min(end, all) - slab.y_first;
    } else {
        const int64_t end = (first + size - 1) * stride - pad + window;
        slab.x_first = vox_max(first * stride - pad, 0);
        slab.x_size = vox_min(end, problem->operand[VOX_X].size[cut.axis]) - slab.x_first;
    }
    slab.pad_before = slab.x_first + pad - slab.y_first * stride;
    return slab;
}

static bool is_cut_as_x(const vox_problem *problem, vox_role role) {
    return vox_role_of(problem, role)->like == VOX_X;
}

vox_problem vox_slab_problem(const vox_problem *problem, vox_cut cut, const vox_slab *slab) {
    vox_problem part = *problem;
    if (vox_slab_count(problem, cut) == 1) return part;
    for (int role = 0; role < VOX_ROLES; role++) {
        vox_tensor *tensor = &part.operand[role];
        if (!vox_has_samples(problem, role)) continue;
        if (cut.axis > 0 && tensor->size[0] > 1) vox_narrow_axis(tensor, 0, 1, 1);
        vox_narrow_axis(tensor, cut.axis, cut.axis == 0 ? cut.length : 1,
                        is_cut_as_x(problem, role) ? slab->x_size : slab->y_size);
    }
    if (cut.axis == 0) return part;
    const int i = cut.axis - 2;
    part.pad_before[i] = slab->pad_before;
    part.pad_after[i] = (slab->y_size - 1) * problem->stride[i] + window_of(problem, cut.axis) -
                        slab->pad_before - slab->x_size;
    return part;
}

void vox_slab_operands(const vox_problem *problem, vox_cut cut, const vox_slab *slab,
                       void *const whole[VOX_ROLES], void *part[VOX_ROLES]) {
    const bool is_cut = vox_slab_count(problem, cut) > 1;
    for (vox_role role = 0; role < VOX_ROLES; role++) {
        const int64_t *stride = problem->operand[role].stride;
        const int64_t first = is_cut_as_x(problem, role) ? slab->x_first : slab->y_first;
        const bool moves = is_cut && vox_has_samples(problem, role) && problem->operand[role].dtype;
        part[role] =
            vox_element_after(problem, role, whole[role],
                              moves ? slab->sample * stride[0] + first * stride[cut.axis] : 0);
    }
}
