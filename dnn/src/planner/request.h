/* What a caller asks for: its options merged with the environment. */
#ifndef VOX_PLANNER_REQUEST_H
#define VOX_PLANNER_REQUEST_H

#include "planner/search.h"

typedef struct vox_request {
    vox_search search;
    const vox_problem *problem; /* in the search's pool */
    vox_options options;        /* with the strategy settled */
    vox_limits limits;
    const vox_policy *policies;
    bool must_save; /* a profile that cannot be made or stored is an error */
} vox_request;

/* Checks and copies the arguments. Close it whatever the status. */
vox_status vox_request_open(vox_request *request, vox_handle *handle, const vox_problem *problem,
                            const vox_options *options);

/* The request's limits, in which each default that `model` keeps to is binding. */
vox_limits vox_limits_like(const vox_request *request, const vox_choice *model);

/* Follows a policy that the library wrote, under those limits. NULL if it does not qualify. */
const vox_choice *vox_request_follow(vox_request *request, const vox_problem *problem,
                                     const char *policy, const vox_choice *model);

void vox_request_close(vox_request *request);

/* The strategy that the options and the environment come to. */
static inline vox_strategy vox_strategy_of(const vox_handle *handle, const vox_options *options) {
    return options->strategy ? options->strategy : handle->environment.strategy;
}

#endif
