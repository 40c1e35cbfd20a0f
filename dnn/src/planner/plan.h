/* The plan as the planner sees it. plan.c makes plans, and run.c runs them. */
#ifndef VOX_PLANNER_PLAN_H
#define VOX_PLANNER_PLAN_H

#include "planner/search.h"

typedef struct vox_child {
    vox_plan *plan;
    int64_t filter_offset; /* these two serve a wrapper whose caller can pack its children */
    size_t packed_offset;
} vox_child;

struct vox_plan {
    atomic_int references;
    vox_handle *handle;
    const vox_algorithm *algorithm;
    vox_problem problem;
    vox_algo_info info;
    vox_text policy;
    vox_extent extent[VOX_ROLES];
    bool is_idle;                        /* there is no output to write */
    bool is_prepared;                    /* or tried to be, so that `release` is due */
    size_t own_packed_size, packed_size; /* the second counts the children's, where it can */
    size_t children_offset;
    struct vox_resource *resources;
    void *state;
    int child_count;
    vox_child children[];
};

/* Prepares a choice and its children. `culprit`, if not NULL, gets the algorithm that fails to. */
vox_status vox_plan_build(vox_handle *handle, const vox_choice *choice, vox_plan **plan,
                          const vox_algorithm **culprit);

/* A caller's pointer, and a workspace or the like, of `size` bytes. */
vox_status vox_check_pointer(const char *name, const void *pointer, int32_t alignment);
vox_status vox_check_block(const char *name, const void *pointer, size_t size, size_t needed);

static inline vox_plan *vox_plan_retain(vox_plan *plan) {
    atomic_fetch_add(&plan->references, 1);
    return plan;
}

static inline vox_algo_info vox_info_of(const vox_choice *choice, const char *policy) {
    return (vox_algo_info){.name = choice->algorithm->name,
                           .policy = policy,
                           .available = 1,
                           .qualifies = 1,
                           .attributes = choice->attributes,
                           .workspace = choice->workspace,
                           .seconds = choice->seconds};
}

#endif
