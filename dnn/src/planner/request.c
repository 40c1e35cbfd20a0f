#include "planner/request.h"

#include <string.h>

#include "base/error.h"
#include "planner/tuning/tuner.h"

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
    if (whole.pass == VOX_BACKWARD_FILTER) own->batch_invariant = 0;
    if (own->batch_invariant && !own->shared_batch) own->shared_batch = 1;
    request->limits = limits_of(handle, own);
    return read_policy(request);
}

void vox_request_close(vox_request *request) { vox_pool_free(&request->search.pool); }

/* The first policy of the list that applies. `choice` stays NULL if none does. */
static vox_status choose_for(vox_request *request, const vox_problem *problem,
                             const vox_choice **choice) {
    vox_status status = VOX_OK;
    for (const vox_policy *policy = request->policies; policy && !*choice && !status;
         policy = policy->next) {
        *choice = vox_search_best(&request->search, problem, policy, &request->limits);
        if (*choice && request->options.strategy != VOX_STRATEGY_HEURISTIC)
            status = vox_tuned_choice(request, problem, policy, choice);
    }
    return status;
}

static vox_problem with_batch(const vox_problem *problem, int64_t batch) {
    vox_problem other = *problem;
    for (int role = 0; role < VOX_ROLES; role++) {
        vox_tensor *tensor = &other.operand[role];
        if (!tensor->dtype || role == VOX_SCALE || role == VOX_BIAS ||
            vox_is_filter_shaped(problem, role))
            continue;
        /* The samples lie one after another, since a lone sample's own stride means nothing. */
        tensor->size[0] = 1;
        tensor->stride[0] =
            (int64_t)(vox_operand_span(&other, role, NULL) / vox_dtype_size(tensor->dtype));
        tensor->size[0] = batch;
    }
    return other;
}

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

/* What `model`, chosen for another batch, comes to for this one under a wrapper's prefix. */
static const vox_choice *imitate(vox_request *request, const char *prefix,
                                 const vox_choice *model) {
    const char *policy = vox_policy_text(&request->search, prefix, model);
    return vox_request_follow(request, request->problem, policy, model);
}

static vox_status choose_shared(vox_request *request, const vox_choice **choice) {
    const vox_problem shared = with_batch(request->problem, request->options.shared_batch);
    if (vox_problem_validate(&shared))
        return vox_fail(VOX_BAD_ARGUMENT, "shared_batch: %s", vox_last_error());
    const vox_choice *model = NULL;
    const vox_status status = choose_for(request, &shared, &model);
    if (status) return status;
    if (model) *choice = imitate(request, "", model);
    if (*choice) return VOX_OK;
    if (!request->options.batch_invariant) return choose_for(request, request->problem, choice);
    if (model) *choice = imitate(request, "split[samples]/", model);
    if (*choice || !model) return VOX_OK;
    return vox_fail(VOX_NO_ALGORITHM,
                    "batch_invariant: %s, the choice at shared_batch, does not apply to this batch",
                    model->algorithm->name);
}

static void append_reasons(vox_text *text, vox_request *request, const vox_policy *policy) {
    const vox_answer *answer =
        vox_search_all(&request->search, request->problem, policy, &request->limits);
    if (!answer)
        vox_append(text, "\n  %s: is not in this device's pack for the pass", policy->name);
    for (const vox_algorithm *previous = NULL; answer; answer = answer->next) {
        if (answer->algorithm != previous && answer->reason)
            vox_append(text, "\n  %s: %s", answer->algorithm->name, answer->reason);
        previous = answer->algorithm;
    }
}

static vox_status explain_failure(vox_request *request) {
    char problem[VOX_PROBLEM_TEXT];
    vox_problem_format(request->problem, problem, sizeof problem);
    vox_text text = {0};
    vox_append(&text, "no algorithm qualifies for %s", problem);
    vox_limits roomy = request->limits;
    roomy.workspace = VOX_NO_LIMIT;
    roomy.least_workspace = true;
    size_t least = VOX_NO_LIMIT;
    for (const vox_policy *policy = request->policies; policy; policy = policy->next) {
        append_reasons(&text, request, policy);
        const vox_choice *choice =
            vox_search_best(&request->search, request->problem, policy, &roomy);
        if (choice && choice->workspace < least) least = choice->workspace;
    }
    if (least != VOX_NO_LIMIT && least > request->limits.workspace)
        vox_append(&text, "\nthe least workspace that would do is %zu bytes", least);
    return vox_fail(VOX_NO_ALGORITHM, "%s", vox_pool_take(&request->search.pool, &text));
}

vox_status vox_request_choose(vox_request *request, const vox_choice **choice) {
    *choice = NULL;
    const bool shares = request->options.shared_batch && request->problem->operand[VOX_X].size[0];
    vox_status status =
        shares ? choose_shared(request, choice) : choose_for(request, request->problem, choice);
    if (!status && !*choice) status = explain_failure(request);
    return request->search.pool.failed ? vox_no_memory() : status;
}
