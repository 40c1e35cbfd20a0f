/* A record never claims to be complete: it is a list of measured candidates. Profiling lists the
 * candidates of the request at hand and times those that the record lacks, and the cached strategy
 * trusts a record only if it has measured the heuristic's pick. So a search that was narrowed, or
 * ran out of time, cannot pass for a full one. */
#include "planner/tuning/tuner.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/lock.h"
#include "base/watch.h"
#include "planner/catalogue.h"
#include "planner/plan.h"

static const double USUAL_BUDGET_SECONDS = 10;
static const double HOPELESS = 8; /* an estimate this many times the best time is not tried */

static const char *key_of(vox_request *request, const vox_problem *problem) {
    vox_device *device = request->search.handle->device;
    vox_text lines = {0}, key = {0};
    device->backend->describe(device, &lines);
    vox_append(&key, "voxdnn: %s", vox_version());
    for (char *rest = lines.data; rest && *rest;) vox_append(&key, "; %s", strsep(&rest, "\n"));
    char text[VOX_PROBLEM_TEXT];
    vox_problem_format(problem, text, sizeof text);
    vox_append(&key, "\t%s", text);
    key.failed |= lines.failed;
    vox_text_free(&lines);
    return vox_pool_take(&request->search.pool, &key);
}

/* True if the choice is one that the policy could have led to. */
static bool obeys(const vox_choice *choice, const vox_policy *policy, const vox_limits *limits) {
    const char *name = choice->algorithm->name;
    const bool is_forced = policy && policy->name[0];
    if (is_forced ? strcmp(policy->name, name) != 0 || !vox_fits_policy(policy, choice->variant)
                  : vox_excludes(limits, name))
        return false;
    const vox_policy *below = is_forced ? policy->children : NULL;
    for (int i = 0; i < choice->variant->child_count; i++) {
        if (!obeys(choice->children[i], below, limits)) return false;
        if (below && below->next) below = below->next;
    }
    return true;
}

/* The record is only advice: its policy is planned afresh, under the request's own limits. */
static const vox_timing *fastest_admitted(const vox_tuner *tuner, const vox_choice **choice) {
    const vox_limits limits = vox_limits_like(tuner->request, tuner->pick);
    for (const vox_timing *timing = tuner->record.timings; timing; timing = timing->next) {
        if (timing->nanoseconds == VOX_WRONG_RESULT || timing->workspace > limits.workspace ||
            vox_breaches(limits.own, timing->attributes))
            continue;
        *choice = vox_request_follow(tuner->request, tuner->problem, timing->policy, tuner->pick);
        if (*choice && obeys(*choice, tuner->policy, &limits)) return timing;
    }
    *choice = NULL;
    return NULL;
}

/* A run of measurements. The trial is made when the first is needed. */
typedef struct bench {
    vox_trial *trial;
    double best_seconds;
    bool has_news;
} bench;

static vox_status verify_and_time(vox_trial *trial, const vox_plan *plan, vox_timing *timing) {
    vox_verdict verdict = {.struct_size = sizeof verdict};
    double seconds = 0;
    vox_status status = vox_catalogue.verify(trial, plan, &verdict);
    if (!status && verdict.passed) status = vox_catalogue.time(trial, plan, 0, &seconds);
    timing->nanoseconds = verdict.passed ? (uint64_t)(seconds * 1e9) : VOX_WRONG_RESULT;
    return status;
}

/* A candidate that cannot be prepared, or finds no memory, is passed over and not remembered. */
static vox_status measure(vox_tuner *tuner, bench *on, const vox_candidate *candidate) {
    vox_search *search = &tuner->request->search;
    vox_status status =
        on->trial ? VOX_OK
                  : vox_catalogue.create_trial(search->handle, tuner->problem, 1, &on->trial);
    vox_plan *plan = NULL;
    if (status || vox_plan_build(search->handle, candidate->choice, &plan, NULL)) return status;
    vox_timing timing = {.policy = candidate->policy,
                         .attributes = candidate->choice->attributes,
                         .workspace = candidate->choice->workspace};
    status = verify_and_time(on->trial, plan, &timing);
    vox_plan_destroy(plan);
    if (status) return status == VOX_OUT_OF_MEMORY ? VOX_OK : status;
    vox_record_add(&search->pool, &tuner->record, timing);
    if (timing.nanoseconds != VOX_WRONG_RESULT)
        on->best_seconds = fmin(on->best_seconds, (double)timing.nanoseconds * 1e-9);
    on->has_news = true;
    return VOX_OK;
}

static bool is_worth_timing(const vox_tuner *tuner, const bench *on,
                            const vox_candidate *candidate) {
    const vox_choice *choice = candidate->choice;
    if (vox_record_find(&tuner->record, candidate->policy)) return false;
    if (choice == tuner->pick || isinf(on->best_seconds)) return true;
    return !(choice->attributes & VOX_NAIVE) && choice->seconds < HOPELESS * on->best_seconds;
}

static vox_status profile(vox_tuner *tuner) {
    const vox_request *request = tuner->request;
    const double budget = request->options.profile_seconds;
    const vox_candidate *candidate = vox_tuner_candidates(tuner);
    const double end =
        vox_seconds_on(CLOCK_MONOTONIC) + (budget > 0 ? budget : USUAL_BUDGET_SECONDS);
    const vox_choice *choice;
    const vox_timing *known = fastest_admitted(tuner, &choice);
    bench on = {.best_seconds = known ? (double)known->nanoseconds * 1e-9 : INFINITY};
    vox_status status = VOX_OK;
    for (; candidate && !status; candidate = candidate->next) {
        if (is_worth_timing(tuner, &on, candidate)) status = measure(tuner, &on, candidate);
        if (vox_seconds_on(CLOCK_MONOTONIC) > end && !isinf(on.best_seconds)) break;
    }
    vox_catalogue.destroy_trial(on.trial);
    if (!status && on.has_news && !request->search.pool.failed)
        status = vox_record_save(&tuner->record);
    /* Planning goes on with what is known. */
    const bool is_harmless = status == VOX_OUT_OF_MEMORY || status == VOX_IO_ERROR;
    return is_harmless && !request->must_save ? VOX_OK : status;
}

/* A forked child has no thread that would end its parent's turn, so it does not wait for that. */
static void set_profiler(vox_handle *handle, pid_t process) {
    vox_lock();
    while (process && handle->profiler == process) vox_wait();
    handle->profiler = process;
    vox_wake_all();
    vox_unlock();
}

vox_status vox_tuned_choice(vox_request *request, const vox_problem *problem,
                            const vox_policy *policy, const vox_choice **choice) {
    vox_handle *handle = request->search.handle;
    if (vox_is_degenerate(problem)) return VOX_OK;
    const bool profiles =
        request->options.strategy == VOX_STRATEGY_PROFILE && !handle->device->info.described;
    const char *key = key_of(request, problem);
    if (profiles) set_profiler(handle, getpid());
    vox_tuner tuner = {request, problem, policy, *choice,
                       vox_record_load(&request->search.pool, key)};
    const vox_status status = profiles ? profile(&tuner) : VOX_OK;
    if (profiles) set_profiler(handle, 0);
    const char *pick = vox_policy_text(&request->search, "", tuner.pick);
    const vox_timing *own = vox_record_find(&tuner.record, pick);
    if (status || !own || fastest_admitted(&tuner, choice)) return status;
    *choice = tuner.pick;
    if (own->nanoseconds != VOX_WRONG_RESULT) return VOX_OK;
    return vox_fail(VOX_NO_ALGORITHM,
                    "%s gave a wrong result when it was profiled, and nothing else qualifies",
                    pick);
}
