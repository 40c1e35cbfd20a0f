/* The handle as the planner sees it. */
#ifndef VOX_PLANNER_HANDLE_H
#define VOX_PLANNER_HANDLE_H

#include <stdatomic.h>
#include <sys/types.h>

#include "planner/device.h"
#include "planner/operation.h"

enum { VOX_MAX_ALGORITHMS = 64 };

/* The VOXDNN_* variables, as they were when the handle was made. */
typedef struct vox_environment {
    char *policy[VOX_MOST_PASSES]; /* by pass; NULL if there is none */
    const char *policy_source[VOX_MOST_PASSES];
    vox_strategy strategy;
    size_t workspace_limit;
    bool admits_untried;
} vox_environment;

struct vox_handle {
    atomic_int references; /* the caller's, and one for each plan */
    vox_device *device;
    vox_environment environment;
    /* Entries below the count never change, so only registering takes the lock. */
    vox_algorithm algorithms[VOX_MAX_ALGORITHMS];
    atomic_int algorithm_count;
    /* The process that is profiling, or 0: one at a time, so that none disturbs another's times. */
    pid_t profiler;
    struct vox_plan_cache *plans;
};

void vox_handle_retain(vox_handle *handle);
void vox_handle_release(vox_handle *handle);

/* True if the name is that of an algorithm in the handle, or of one built in for any device. */
bool vox_handle_knows(const vox_handle *handle, const char *name);

#endif
