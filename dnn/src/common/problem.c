/* Building problems and reading facts from them. validate.c checks them. */
#include "common/error.h"
#include "common/extent.h"

vox_problem vox_problem_default(void) {
    return (vox_problem){.struct_size = sizeof(vox_problem),
                         .groups = 1,
                         .stride = {1, 1, 1},
                         .dilation = {1, 1, 1}};
}

vox_status vox_problem_read(const vox_problem *given, vox_problem *whole) {
    if (!given || given->struct_size < sizeof *whole) *whole = vox_problem_default();
    return vox_read_struct("problem", given, whole, sizeof *whole);
}

size_t vox_dtype_size(vox_dtype dtype) {
    switch (dtype) {
    case VOX_F16:
    case VOX_BF16: return 2;
    case VOX_F32: return 4;
    case VOX_F64: return 8;
    default: return 0;
    }
}

vox_tensor vox_tensor_dense(vox_dtype dtype, vox_layout layout, const int64_t size[5]) {
    static const int inner_first[2][5] = {{4, 3, 2, 1, 0}, {1, 4, 3, 2, 0}};
    if (!size) return (vox_tensor){VOX_ABSENT};
    vox_tensor tensor = {.dtype = dtype, .alignment = 16};
    int64_t stride = 1;
    for (int i = 0; i < 5; i++) {
        const int axis = inner_first[layout == VOX_NDHWC][i];
        tensor.size[axis] = size[axis];
        tensor.stride[axis] = stride;
        /* Validation reports sizes that overflow. */
        if (__builtin_mul_overflow(stride, vox_max(size[axis], 1), &stride)) stride = INT64_MAX;
    }
    return tensor;
}

int64_t vox_tensor_elements(const vox_tensor *tensor) {
    if (!tensor) return 0;
    uint64_t product = 1; /* an empty tensor's other sizes may wrap */
    for (int axis = 0; axis < 5; axis++) product *= (uint64_t)tensor->size[axis];
    return (int64_t)product;
}

size_t vox_operand_span(const vox_problem *problem, vox_role role, size_t *origin) {
    const bool exists =
        problem && (unsigned)role < VOX_ROLES &&
        offsetof(vox_problem, operand) + (role + 1) * sizeof(vox_tensor) <= problem->struct_size;
    const vox_extent extent = exists ? vox_extent_of(problem, role) : (vox_extent){0};
    if (origin) *origin = (size_t)extent.origin;
    return (size_t)extent.span;
}

vox_role vox_problem_output(const vox_problem *problem) {
    if (!problem || problem->pass == VOX_FORWARD) return VOX_Y;
    return problem->pass == VOX_BACKWARD_DATA ? VOX_X : VOX_W;
}

double vox_problem_flops(const vox_problem *problem) {
    if (!problem) return 0;
    const int64_t *w = problem->operand[VOX_W].size;
    return 2.0 * (double)vox_tensor_elements(&problem->operand[VOX_Y]) * (double)w[1] *
           (double)w[2] * (double)w[3] * (double)w[4];
}
