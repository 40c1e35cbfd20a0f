/* A caller's plan: the one that the handle remembers, or the best that can be built. */
#include <string.h>

#include "base/error.h"
#include "planner/api/choose.h"
#include "planner/api/plan_cache.h"
#include "planner/options.h"
#include "planner/plan.h"
#include "planner/tuning/record.h"

/* The pick follows as a comment, so that the log is a problem file. */
static void log_plan(const vox_plan *plan) {
    char problem[VOX_PROBLEM_TEXT];
    vox_problem_format(&plan->problem, problem, sizeof problem);
    vox_text line = {0};
    vox_append(&line, "%s # %s\n", problem, plan->info.policy);
    vox_log_write(&plan->handle->device->log, &line);
}

static void log_failure(const vox_log *log, const vox_algorithm *culprit) {
    vox_text lines = {0};
    vox_append(&lines, "# %s is passed over:\n", culprit->name);
    vox_append_comments(&lines, vox_last_error());
    vox_log_write(log, &lines);
}

/* Passes over each algorithm that the compiler or the driver will not have. If that leaves none,
 * the first one's failure is the call's. */
static vox_status build_best(vox_request *request, vox_plan **plan) {
    vox_handle *handle = request->search.handle;
    const char *first_failure = NULL;
    for (;;) {
        const vox_choice *choice;
        const vox_algorithm *culprit = NULL;
        vox_status status = vox_request_choose(request, &choice);
        if (status == VOX_NO_ALGORITHM && first_failure)
            return vox_fail(VOX_DEVICE_ERROR, "%s", first_failure);
        if (!status) status = vox_plan_build(handle, choice, plan, &culprit);
        if (status != VOX_DEVICE_ERROR || !culprit) return status;
        if (handle->device->log.level) log_failure(&handle->device->log, culprit);
        if (!first_failure)
            first_failure = vox_pool_copy(&request->search.pool, vox_last_error(),
                                          strlen(vox_last_error()) + 1);
        request->limits.broken |= UINT64_C(1) << (culprit - handle->algorithms);
    }
}

static vox_status plan_afresh(vox_handle *handle, const vox_problem *problem,
                              const vox_options *options, vox_plan **plan) {
    vox_request request;
    vox_status status = vox_request_open(&request, handle, problem, options);
    if (!status) status = build_best(&request, plan);
    vox_request_close(&request);
    if (!status && handle->device->log.level) log_plan(*plan);
    return status;
}

vox_status vox_plan_create(vox_handle *handle, const vox_problem *problem,
                           const vox_options *options, vox_plan **plan) {
    if (!plan) return vox_null_argument("plan");
    *plan = NULL;
    if (!handle) return vox_null_argument("handle");
    vox_problem whole;
    vox_options own;
    vox_status status = vox_problem_read(problem, &whole);
    if (!status) status = vox_options_read(options, &own);
    if (status) return status;

    const bool is_cached = vox_strategy_of(handle, &own) == VOX_STRATEGY_CACHED;
    const uint64_t epoch =
        (is_cached ? vox_tuning_epoch() << 8 : 0) + (uint64_t)handle->algorithm_count;
    const vox_plan_key key = vox_plan_key_of(&whole, &own, epoch);
    *plan = vox_plan_cache_find(handle->plans, &key);
    if (*plan) return VOX_OK;
    status = plan_afresh(handle, &whole, &own, plan);
    if (!status) vox_plan_cache_add(handle->plans, &key, *plan);
    return status;
}
