#include "planner/request.h"

#include "base/error.h"
#include "planner/options.h"

static vox_status check_names(const vox_handle *handle, const char *source,
                              const vox_policy *policy) {
    vox_status status = VOX_OK;
    for (; policy && !status; policy = policy->next) {
        if (policy->name[0] && !vox_handle_knows(handle, policy->name))
            return vox_fail(VOX_BAD_ARGUMENT,
                            "%s: unknown algorithm '%s'; `voxdnn algos PROBLEM` lists the names",
                            source, policy->name);
        status = check_names(handle, source, policy->children);
    }
    return status;
}

static vox_status read_policy(vox_request *request) {
    const vox_handle *handle = request->search.handle;
    const vox_pass pass = request->problem->pass;
    const char *own = request->options.policy;
    const char *source = own ? "policy" : handle->environment.policy_source[pass];
    vox_policy_list list;
    vox_status status = vox_policy_parse(&request->search.pool, source,
                                         own ? own : handle->environment.policy[pass], &list);
    if (!status) status = check_names(handle, source, list.choices);
    if (!status) status = check_names(handle, source, list.excluded);
    request->policies = list.choices;
    request->limits.excluded = list.excluded;
    return status;
}

static vox_limits limits_of(const vox_handle *handle, const vox_options *options) {
    vox_limits limits = {.own = {options->require, options->forbid},
                         .workspace = options->workspace_limit};
    if (options->batch_invariant) {
        limits.own.require |= VOX_REPRODUCIBLE;
        limits.own.forbid |= VOX_ACCURACY_DEPEND_ON_BATCH;
    }
    limits.defaults.require = VOX_REPRODUCIBLE & ~(options->allow | options->forbid);
    limits.defaults.forbid = (VOX_REDUCED_PRECISION | VOX_NONLOCAL | VOX_LONG_CHAINS) &
                             ~(options->allow | options->require);
    if (handle->environment.workspace_limit < limits.workspace)
        limits.workspace = handle->environment.workspace_limit;
    return limits;
}

vox_status vox_request_open(vox_request *request, vox_handle *handle, const vox_problem *problem,
                            const vox_options *options) {
    *request = (vox_request){{handle}};
    vox_problem whole;
    vox_options *own = &request->options;
    vox_status status = handle ? vox_problem_read(problem, &whole) : vox_null_argument("handle");
    if (!status) status = vox_problem_validate(&whole);
    if (!status) status = vox_options_read(options, own);
    if (status) return status;
    request->problem = vox_pool_copy(&request->search.pool, &whole, sizeof whole);
    if (!request->problem) return vox_no_memory();
    own->strategy = vox_strategy_of(handle, own);
    if (vox_operation_of(&whole)->mixes_samples) own->batch_invariant = 0;
    if (own->batch_invariant && !own->shared_batch) own->shared_batch = 1;
    request->limits = limits_of(handle, own);
    return read_policy(request);
}

void vox_request_close(vox_request *request) { vox_pool_free(&request->search.pool); }

vox_limits vox_limits_like(const vox_request *request, const vox_choice *model) {
    vox_limits limits = request->limits;
    limits.own.require |= limits.defaults.require & model->attributes;
    limits.own.forbid |= limits.defaults.forbid & ~model->attributes;
    return limits;
}

const vox_choice *vox_request_follow(vox_request *request, const vox_problem *problem,
                                     const char *policy, const vox_choice *model) {
    vox_policy_list list;
    if (vox_policy_parse(&request->search.pool, "policy", policy, &list)) return NULL;
    const vox_limits limits = vox_limits_like(request, model);
    return vox_search_best(&request->search, problem, list.choices, &limits);
}
