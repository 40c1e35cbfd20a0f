#include "planner/plan.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"

enum { STATE_ALIGNMENT = 128 };

typedef struct vox_resource {
    void (*release)(void *);
    void *resource;
    struct vox_resource *next;
} kept_resource;

vox_status vox_plan_keep(vox_plan *plan, void (*release)(void *), void *resource) {
    kept_resource *kept = malloc(sizeof *kept);
    if (!kept) {
        release(resource);
        return vox_no_memory();
    }
    *kept = (kept_resource){release, resource, plan->resources};
    plan->resources = kept;
    return VOX_OK;
}

void vox_plan_destroy(vox_plan *plan) {
    if (!plan || atomic_fetch_sub(&plan->references, 1) > 1) return;
    vox_device *device = plan->handle->device;
    const bool entered = vox_device_enter(device) == VOX_OK;
    if (plan->is_prepared && plan->algorithm->release) plan->algorithm->release(plan->state);
    while (plan->resources) {
        kept_resource *kept = plan->resources;
        plan->resources = kept->next;
        kept->release(kept->resource);
        free(kept);
    }
    if (entered) vox_device_leave(device);
    for (int i = 0; i < plan->child_count; i++) vox_plan_destroy(plan->children[i].plan);
    vox_handle_release(plan->handle);
    vox_text_free(&plan->policy);
    free(plan);
}

/* One block holds the plan, its list of children and the algorithm's state. */
static vox_plan *allocate_plan(vox_handle *handle, const vox_choice *choice) {
    const vox_variant *variant = choice->variant;
    const size_t head = sizeof(vox_plan) + (size_t)variant->child_count * sizeof(vox_child);
    const size_t state_at = (size_t)vox_round_up((int64_t)head, STATE_ALIGNMENT);
    const size_t bytes = state_at + choice->algorithm->state_size;
    void *block;
    if (posix_memalign(&block, STATE_ALIGNMENT, bytes) != 0) return NULL;
    vox_plan *plan = memset(block, 0, bytes);
    atomic_init(&plan->references, 1);
    vox_handle_retain(handle);
    plan->handle = handle;
    plan->algorithm = choice->algorithm;
    plan->problem = *choice->problem;
    vox_append_policy(&plan->policy, choice);
    plan->info = vox_info_of(choice, plan->policy.data);
    for (int role = 0; role < VOX_ROLES; role++)
        plan->extent[role] = vox_operation_of(choice->problem)->extent(choice->problem, role);
    plan->is_idle = vox_has_no_output(choice->problem);
    plan->own_packed_size = plan->packed_size = variant->packed_size;
    plan->children_offset = vox_children_offset(variant);
    plan->state = (char *)block + state_at;
    plan->child_count = variant->child_count;
    return plan;
}

static vox_status build_children(vox_plan *plan, const vox_choice *choice,
                                 const vox_algorithm **culprit) {
    const int64_t *filter_offsets = choice->variant->child_filter_offsets;
    for (int i = 0; i < plan->child_count; i++) {
        vox_child *child = &plan->children[i];
        const vox_status status =
            vox_plan_build(plan->handle, choice->children[i], &child->plan, culprit);
        if (status) return status;
        if (!filter_offsets) continue;
        child->filter_offset = filter_offsets[i];
        child->packed_offset = plan->packed_size;
        plan->packed_size += vox_whole_blocks(child->plan->packed_size);
    }
    return VOX_OK;
}

static vox_status prepare(vox_plan *plan, const vox_variant *variant) {
    if (plan->is_idle) return VOX_OK;
    vox_status status = vox_device_enter(plan->handle->device);
    if (status) return status;
    plan->is_prepared = true;
    if (plan->algorithm->prepare) status = plan->algorithm->prepare(plan, variant, plan->state);
    vox_device_leave(plan->handle->device);
    return status;
}

vox_status vox_plan_build(vox_handle *handle, const vox_choice *choice, vox_plan **plan,
                          const vox_algorithm **culprit) {
    vox_plan *made = allocate_plan(handle, choice);
    if (!made) return vox_no_memory();
    vox_status status =
        made->policy.failed ? vox_no_memory() : build_children(made, choice, culprit);
    if (!status) {
        status = prepare(made, choice->variant);
        if (status && culprit) *culprit = choice->algorithm;
    }
    if (status)
        vox_plan_destroy(made);
    else
        *plan = made;
    return status;
}

const vox_algo_info *vox_plan_info(const vox_plan *plan) { return plan ? &plan->info : NULL; }

const vox_problem *vox_plan_problem(const vox_plan *plan) { return plan ? &plan->problem : NULL; }

size_t vox_plan_packed_size(const vox_plan *plan) { return plan ? plan->packed_size : 0; }

vox_handle *vox_plan_handle(const vox_plan *plan) { return plan ? plan->handle : NULL; }
