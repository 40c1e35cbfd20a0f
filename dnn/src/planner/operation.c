#include "planner/operation.h"

#include <math.h>
#include <stdio.h>

#include "base/error.h"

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

vox_status vox_problem_validate(const vox_problem *problem) {
    vox_problem whole;
    const vox_status status = vox_problem_read(problem, &whole);
    if (status) return status;
    if (vox_is_pass(whole.pass)) return vox_operation_of(&whole)->validate(&whole);
    return vox_fail(VOX_BAD_ARGUMENT, "pass: %d is not a vox_pass", (int)whole.pass);
}

size_t vox_problem_format(const vox_problem *problem, char *text, size_t capacity) {
    vox_problem whole;
    if (!text) capacity = 0;
    if (vox_problem_read(problem, &whole)) return (size_t)snprintf(text, capacity, "%s", "");
    return vox_operation_of(&whole)->format(&whole, text, capacity);
}

size_t vox_operand_span(const vox_problem *problem, vox_role role, size_t *origin) {
    const bool exists =
        problem && (unsigned)role < VOX_ROLES &&
        offsetof(vox_problem, operand) + (role + 1) * sizeof(vox_tensor) <= problem->struct_size;
    const vox_extent extent =
        exists ? vox_operation_of(problem)->extent(problem, role) : (vox_extent){0};
    if (origin) *origin = (size_t)extent.origin;
    return (size_t)extent.span;
}

vox_role vox_problem_output(const vox_problem *problem) {
    return (problem ? vox_operation_of(problem) : vox_operations[0])->output;
}

double vox_problem_flops(const vox_problem *problem) {
    return problem ? vox_operation_of(problem)->flops(problem) : 0;
}

const char *vox_role_name(const vox_problem *problem, vox_role role) {
    const char *name = vox_role_of(problem, role)->name;
    return name ? name : "operand";
}

static bool has_operand(const vox_problem *problem, vox_use use, bool empty) {
    for (vox_role role = 0; role < VOX_ROLES; role++)
        if (vox_role_of(problem, role)->use & use &&
            vox_tensor_is_empty(&problem->operand[role]) == empty)
            return true;
    return false;
}

bool vox_is_degenerate(const vox_problem *problem) {
    return has_operand(problem, VOX_NEEDED, true);
}

bool vox_has_no_output(const vox_problem *problem) {
    return !has_operand(problem, VOX_WRITTEN, false);
}

double vox_problem_bytes(const vox_problem *problem) {
    double bytes = 0;
    for (int role = 0; role < VOX_ROLES; role++) {
        const vox_tensor *tensor = &problem->operand[role];
        if (vox_tensor_is_empty(tensor)) continue;
        /* A broadcast operand spans fewer bytes than its elements take. */
        bytes += fmin((double)vox_tensor_elements(tensor) * (double)vox_dtype_size(tensor->dtype),
                      (double)vox_operand_span(problem, role, NULL));
    }
    return bytes;
}
