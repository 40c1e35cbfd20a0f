#include "planner/api/choose.h"

#include "base/error.h"
#include "planner/tuning/tuner.h"
#include "voxdnn/tuning.h"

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
        if (!tensor->dtype || !vox_has_samples(problem, role)) continue;
        /* The samples lie one after another, since a lone sample's own stride means nothing. */
        tensor->size[0] = 1;
        tensor->stride[0] =
            (int64_t)(vox_operand_span(&other, role, NULL) / vox_dtype_size(tensor->dtype));
        tensor->size[0] = batch;
    }
    return other;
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
    const char *wrapper = vox_operation_of(&shared)->sample_by_sample;
    if (model && wrapper) *choice = imitate(request, wrapper, model);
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
    const vox_tensor *input = &request->problem->operand[vox_operation_of(request->problem)->input];
    const bool shares = request->options.shared_batch && input->size[0];
    vox_status status =
        shares ? choose_shared(request, choice) : choose_for(request, request->problem, choice);
    if (!status && !*choice) status = explain_failure(request);
    return request->search.pool.failed ? vox_no_memory() : status;
}

vox_status vox_tune(vox_handle *handle, const vox_problem *problem, const vox_options *options) {
    vox_request request;
    const vox_choice *choice;
    vox_status status = vox_request_open(&request, handle, problem, options);
    request.options.strategy = VOX_STRATEGY_PROFILE;
    request.must_save = true;
    if (!status && handle->device->info.described)
        status = vox_fail(VOX_DEVICE_ERROR, "a described device cannot time anything");
    if (!status) status = vox_request_choose(&request, &choice);
    vox_request_close(&request);
    return status;
}
