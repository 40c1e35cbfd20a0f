/* Running a plan: the caller's buffers are checked once, at the top of the tree. */
#include "base/error.h"
#include "planner/plan.h"

vox_status vox_check_pointer(const char *name, const void *pointer, int32_t alignment) {
    if (!pointer) return vox_null_argument(name);
    if (((uintptr_t)pointer & (uintptr_t)(alignment - 1)) == 0) return VOX_OK;
    return VOX_BAD("%s: is misaligned: the plan needs a multiple of %d bytes, and got %p", name,
                   alignment, pointer);
}

static vox_status check_operand(const vox_plan *plan, vox_role role, const void *pointer) {
    const vox_tensor *tensor = &plan->problem.operand[role];
    if (plan->extent[role].span)
        return vox_check_pointer(vox_role_name(&plan->problem, role), pointer, tensor->alignment);
    if (!pointer || tensor->dtype != VOX_ABSENT) return VOX_OK;
    return VOX_BAD("%s: has a pointer, but the plan's problem has no such operand",
                   vox_role_name(&plan->problem, role));
}

vox_status vox_check_block(const char *name, const void *pointer, size_t size, size_t needed) {
    if (size < needed)
        return VOX_BAD("%s: has %zu bytes, but the plan needs %zu", name, size, needed);
    return needed ? vox_check_pointer(name, pointer, VOX_WORKSPACE_ALIGNMENT) : VOX_OK;
}

static vox_extent block_extent(size_t bytes) {
    return (vox_extent){.element_bytes = (int64_t)bytes, .span = (int64_t)bytes};
}

/* True if the operand may be the output itself, and is, element for element. */
static bool is_in_place(const vox_plan *plan, const vox_buffers *buffers, vox_role role) {
    const vox_role written = vox_problem_output(&plan->problem);
    const vox_tensor *output = &plan->problem.operand[written], *own = &plan->problem.operand[role];
    if (!(vox_role_of(&plan->problem, role)->use & VOX_IN_PLACE)) return false;
    for (int axis = 0; axis < 5; axis++)
        if (output->size[axis] > 1 && output->stride[axis] != own->stride[axis]) return false;
    return buffers->operand[written] == buffers->operand[role];
}

/* Nothing else may lie in what the plan writes. `own` is the role written, or VOX_ROLES. */
static vox_status check_apart(const vox_plan *plan, const vox_buffers *buffers, vox_role own,
                              const vox_extent *extent, const void *data) {
    const char *name = own == VOX_ROLES ? "workspace" : vox_role_name(&plan->problem, own);
    for (vox_role role = 0; role < VOX_ROLES; role++) {
        if (role == own || !plan->extent[role].span) continue;
        if (own == vox_problem_output(&plan->problem) && is_in_place(plan, buffers, role)) continue;
        if (vox_extents_meet(extent, data, &plan->extent[role], buffers->operand[role]))
            return VOX_BAD("%s: is written, but overlaps %s", name,
                           vox_role_name(&plan->problem, role));
    }
    const vox_extent packed = block_extent(buffers->packed_filter ? plan->packed_size : 0);
    if (vox_extents_meet(extent, data, &packed, buffers->packed_filter))
        return VOX_BAD("%s: is written, but overlaps packed_filter", name);
    return VOX_OK;
}

static vox_status check_buffers(const vox_plan *plan, const vox_buffers *buffers) {
    vox_status status = VOX_OK;
    for (vox_role role = 0; role < VOX_ROLES && !status; role++)
        status = check_operand(plan, role, buffers->operand[role]);
    if (!status)
        status = vox_check_block("workspace", buffers->workspace, buffers->workspace_size,
                                 plan->info.workspace);
    if (!status && buffers->packed_filter && plan->packed_size)
        status =
            vox_check_pointer("packed_filter", buffers->packed_filter, VOX_WORKSPACE_ALIGNMENT);
    for (vox_role role = 0; role < VOX_ROLES && !status; role++)
        if (vox_is_written(&plan->problem, role))
            status = check_apart(plan, buffers, role, &plan->extent[role], buffers->operand[role]);
    if (status || !plan->info.workspace) return status;
    const vox_extent workspace = block_extent(plan->info.workspace);
    return check_apart(plan, buffers, VOX_ROLES, &workspace, buffers->workspace);
}

static vox_status enter_to_run(const vox_plan *plan) {
    vox_device *device = plan->handle->device;
    if (!device->info.described) return vox_device_enter(device);
    return vox_fail(VOX_DEVICE_ERROR,
                    "sm_%d is a described device: it plans and compiles, but cannot run",
                    device->info.sm);
}

static char *advance(const void *pointer, int64_t bytes) {
    return pointer ? (char *)pointer + bytes : NULL;
}

/* `buffers` hold the plan's whole workspace. */
static vox_status run_checked(const vox_plan *plan, vox_buffers *buffers, void *stream) {
    if (plan->is_idle) return VOX_OK;
    const size_t total = plan->info.workspace, packed = vox_whole_blocks(plan->own_packed_size);
    if (!plan->packed_size) buffers->packed_filter = NULL;
    if (packed && !buffers->packed_filter) {
        buffers->packed_filter = buffers->workspace;
        const void *filter = buffers->operand[vox_operation_of(&plan->problem)->packed];
        const vox_status status =
            plan->algorithm->pack(plan, plan->state, filter, buffers->workspace, stream);
        if (status) return status;
    }
    buffers->workspace = total > packed ? advance(buffers->workspace, (int64_t)packed) : NULL;
    buffers->workspace_size = total > packed ? total - packed : 0;
    return plan->algorithm->run(plan, plan->state, buffers, stream);
}

vox_status vox_plan_run(const vox_plan *plan, const vox_buffers *buffers, void *stream) {
    if (!plan) return vox_null_argument("plan");
    vox_buffers own = {0};
    vox_status status = vox_read_struct("buffers", buffers, &own, sizeof own);
    if (status || plan->is_idle) return status;
    status = check_buffers(plan, &own);
    if (!status) status = enter_to_run(plan);
    if (status) return status;
    status = run_checked(plan, &own, stream);
    vox_device_leave(plan->handle->device);
    return status;
}

vox_status vox_run_child(const vox_plan *plan, int index, void *const operand[VOX_ROLES],
                         const vox_buffers *buffers, void *stream) {
    if (!plan || !operand || !buffers)
        return vox_null_argument(!plan ? "plan" : operand ? "buffers" : "operand");
    if (index < 0 || index >= plan->child_count)
        return VOX_BAD("%s: has no child number %d", plan->info.name, index);
    const vox_child *child = &plan->children[index];
    vox_buffers own = {.struct_size = sizeof own};
    for (vox_role role = 0; role < VOX_ROLES; role++) {
        if (!child->plan->extent[role].span) continue;
        own.operand[role] = operand[role];
        if (check_operand(child->plan, role, operand[role]))
            return VOX_BAD("%s gave its child a bad pointer: %s", plan->info.name,
                           vox_last_error());
    }
    const size_t own_part = plan->children_offset - vox_whole_blocks(plan->own_packed_size);
    if (child->plan->info.workspace) own.workspace = advance(buffers->workspace, (int64_t)own_part);
    if (!plan->own_packed_size)
        own.packed_filter = advance(buffers->packed_filter, (int64_t)child->packed_offset);
    return run_checked(child->plan, &own, stream);
}

static vox_status pack_checked(const vox_plan *plan, const void *filter, void *packed,
                               void *stream) {
    if (plan->own_packed_size)
        return plan->algorithm->pack(plan, plan->state, filter, packed, stream);
    vox_status status = VOX_OK;
    for (int i = 0; plan->packed_size && i < plan->child_count && !status; i++) {
        const vox_child *child = &plan->children[i];
        status = pack_checked(child->plan, advance(filter, child->filter_offset),
                              advance(packed, (int64_t)child->packed_offset), stream);
    }
    return status;
}

vox_status vox_plan_pack_filter(const vox_plan *plan, const void *filter, void *packed,
                                size_t packed_size, void *stream) {
    if (!plan) return vox_null_argument("plan");
    if (!plan->packed_size) return VOX_OK;
    const vox_extent block = block_extent(plan->packed_size);
    const vox_role role = vox_operation_of(&plan->problem)->packed;
    vox_status status = check_operand(plan, role, filter);
    if (!status) status = vox_check_block("packed", packed, packed_size, plan->packed_size);
    if (!status && vox_extents_meet(&block, packed, &plan->extent[role], filter))
        status =
            VOX_BAD("packed: is written, but overlaps %s", vox_role_name(&plan->problem, role));
    if (!status) status = enter_to_run(plan);
    if (status) return status;
    status = pack_checked(plan, filter, packed, stream);
    vox_device_leave(plan->handle->device);
    return status;
}
