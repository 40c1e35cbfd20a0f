#include "planner/operands.h"

#include <math.h>

#include "base/error.h"

vox_status vox_check_activation(const vox_problem *problem) {
    if ((unsigned)problem->activation > VOX_GELU)
        return VOX_BAD("activation: %d is not a vox_activation", (int)problem->activation);
    if (problem->activation == VOX_LEAKY_RELU && !isfinite(problem->slope))
        return VOX_BAD("slope: must be finite");
    return VOX_OK;
}

vox_status vox_check_presence(const vox_problem *problem, vox_role role) {
    const vox_dtype dtype = problem->operand[role].dtype;
    const vox_role_info *info = vox_role_of(problem, role);
    if ((unsigned)dtype > VOX_F64)
        return VOX_BAD("%s: dtype %d is not a vox_dtype", vox_role_name(problem, role), (int)dtype);
    if (dtype == VOX_ABSENT)
        return info->use & VOX_NEEDED ? VOX_BAD("%s: is missing: it has no dtype", info->name)
                                      : VOX_OK;
    if (!info->name) return VOX_BAD("operand[%d]: voxdnn %s has no such role", role, VOX_VERSION);
    return info->use ? VOX_OK
                     : VOX_BAD("%s: %s takes none", info->name, vox_operation_of(problem)->title);
}

vox_status vox_check_sizes(const vox_problem *problem, vox_role role) {
    const int64_t *size = problem->operand[role].size;
    int64_t product = 1;
    for (int axis = 0; axis < 5; axis++) {
        if (size[axis] < 0 || size[axis] > INT32_MAX)
            return VOX_BAD("%s: sizes " VOX_SIZES_FORMAT " must each be from 0 to 2^31 - 1",
                           vox_role_name(problem, role), VOX_SIZES(size));
        if (__builtin_mul_overflow(product, vox_max(size[axis], 1), &product) ||
            product > VOX_MOST_ELEMENTS)
            return VOX_BAD("%s: sizes " VOX_SIZES_FORMAT " overflow: their product exceeds 2^57",
                           vox_role_name(problem, role), VOX_SIZES(size));
    }
    return VOX_OK;
}

vox_status vox_check_memory(const vox_problem *problem, vox_role role) {
    const vox_tensor *tensor = &problem->operand[role];
    const char *name = vox_role_name(problem, role);
    const int32_t element_bytes = (int32_t)vox_dtype_size(tensor->dtype);
    if (tensor->alignment < element_bytes || (tensor->alignment & (tensor->alignment - 1)))
        return VOX_BAD(
            "%s: alignment %d must be a power of two, and at least the element's %d bytes", name,
            tensor->alignment, element_bytes);
    for (int axis = 0; axis < 5; axis++)
        if (tensor->stride[axis] > VOX_MOST_ELEMENTS || tensor->stride[axis] < -VOX_MOST_ELEMENTS)
            return VOX_BAD("%s: strides " VOX_SIZES_FORMAT " overflow 2^57", name,
                           VOX_SIZES(tensor->stride));
    const vox_extent extent = vox_operation_of(problem)->extent(problem, role);
    if (extent.span < 0)
        return VOX_BAD("%s: its sizes and strides overflow: they span more than 2^60 bytes", name);
    if (vox_is_written(problem, role) && !vox_extent_is_nested(&extent))
        return VOX_BAD("%s: is an output, but with sizes " VOX_SIZES_FORMAT
                       " and strides " VOX_SIZES_FORMAT
                       " its elements overlap or its axes interleave",
                       name, VOX_SIZES(tensor->size), VOX_SIZES(tensor->stride));
    return VOX_OK;
}
