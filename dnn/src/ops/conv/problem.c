/* Building problems and reading facts from them. validate.c checks them. */
#include "base/error.h"
#include "tensor/extent.h"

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
