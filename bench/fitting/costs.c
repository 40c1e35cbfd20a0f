/* What bench/fit needs from inside the library: the candidates that profiling would time, and the
 * cost models with their constants. */
#include <string.h>

#include "cuda/frame/frame.h"
#include "planner/api/choose.h"
#include "planner/plan.h"
#include "planner/tuning/tuner.h"
#include "voxdnn/measure.h"

/* Of the candidates, the first few that are near the pick's estimate, and each algorithm's best. */
enum { CLOSEST = 8, MOST_TIMED = 12 };
static const double NEAR = 1.6, HOPELESS = 2.5;

static const vox_algorithm *find(const vox_handle *handle, const char *name, vox_pass pass) {
    for (int i = 0; i < handle->algorithm_count; i++)
        if (handle->algorithms[i].passes >> pass & 1 && !strcmp(handle->algorithms[i].name, name))
            return &handle->algorithms[i];
    return NULL;
}

/* NULL if the algorithm has no constants to fit. */
static const char *folder_of(const vox_algorithm *algorithm) {
    const vox_family *family = algorithm ? vox_family_of(algorithm) : NULL;
    return family && family->fitted ? family->fitted->folder : NULL;
}

static const vox_family *family_in(const vox_handle *handle, const char *folder) {
    for (int i = 0; i < handle->algorithm_count; i++) {
        const char *own = folder_of(&handle->algorithms[i]);
        if (own && !strcmp(own, folder)) return vox_family_of(&handle->algorithms[i]);
    }
    return NULL;
}

VOX_API size_t costs_problem_size(void) { return sizeof(vox_problem); }

/* NULL unless the family has that many. */
VOX_API double *costs_constants(const vox_handle *handle, const char *folder, int count) {
    const vox_family *family = family_in(handle, folder);
    if (!family || family->fitted->field_count != (size_t)count) return NULL;
    return vox_fitted_row(family->fitted, handle->device);
}

static double plain_seconds(const vox_family *family, const vox_device *device,
                            const vox_problem *problem, const int32_t *choice) {
    vox_variant variant = {.seconds = INFINITY};
    family->describe(device, problem, choice, &variant);
    return variant.seconds;
}

VOX_API void costs_estimate(const vox_handle *handle, const char *folder, int count,
                            const vox_problem *problems, const int32_t (*choices)[12],
                            double *seconds) {
    const vox_family *family = family_in(handle, folder);
    for (int i = 0; i < count; i++)
        seconds[i] = plain_seconds(family, handle->device, &problems[i], choices[i]);
}

/* Gets a wrapper's own seconds, or else a leaf of the tree: its family's folder, or "". */
typedef void costs_term(const char *leaf, const vox_problem *problem, double runs, double seconds);

static bool visit(vox_search *search, const vox_problem *problem, const vox_policy *policy,
                  double runs, costs_term *term) {
    vox_query query = {search, find(search->handle, policy->name, problem->pass), INFINITY};
    if (!query.algorithm) return false;
    if (!policy->children) {
        term(folder_of(query.algorithm) ? folder_of(query.algorithm) : "", problem, runs, 0);
        return true;
    }
    vox_ask(&query, problem);
    const vox_offered *offered = query.first;
    while (offered && !vox_fits_policy(policy, &offered->variant)) offered = offered->next;
    if (!offered) return false;
    const vox_variant *variant = &offered->variant;
    term(NULL, problem, runs, variant->seconds);
    runs *= variant->child_runs > 0 ? variant->child_runs : 1;
    const vox_policy *below = policy->children;
    for (int i = 0; i < variant->child_count; i++) {
        if (!visit(search, &variant->children[i], below, runs, term)) return false;
        if (below->next) below = below->next;
    }
    return true;
}

/* The terms of a stored policy's cost. False if the library no longer offers its wrappers. */
VOX_API bool costs_terms(vox_handle *handle, const char *text, const char *policy,
                         costs_term *term) {
    vox_search search = {handle};
    vox_problem problem;
    vox_policy_list list;
    const bool known = !vox_problem_parse(text, NULL, &problem) &&
                       !vox_policy_parse(&search.pool, "policy", policy, &list) &&
                       visit(&search, &problem, list.choices, 1, term);
    vox_pool_free(&search.pool);
    return known;
}

/* For each leaf: a family's choice with the search's leaning, or the estimate of one that has no
 * model to fit. */
static void append_leaves(vox_text *text, const vox_device *device, const vox_choice *choice) {
    const vox_variant *variant = choice->variant;
    for (int i = 0; i < variant->child_count; i++) append_leaves(text, device, choice->children[i]);
    if (variant->child_count) return;
    if (!folder_of(choice->algorithm)) {
        vox_append(text, " ~%.4g", variant->seconds * 1e6);
        return;
    }
    const vox_family *family = vox_family_of(choice->algorithm);
    for (size_t i = 0; i * sizeof(int32_t) < family->choice_size; i++)
        vox_append(text, "%c%d", i ? ',' : ' ', variant->choice[i]);
    const double plain = plain_seconds(family, device, choice->problem, variant->choice);
    vox_append(text, "*%.3g", variant->seconds / plain);
}

static const vox_algorithm *first_leaf(const vox_choice *choice) {
    return choice->variant->child_count ? first_leaf(choice->children[0]) : choice->algorithm;
}

static int shortlist(const vox_candidate *first, const vox_candidate *kept[MOST_TIMED]) {
    int count = 0;
    for (const vox_candidate *next = first; next && count < MOST_TIMED; next = next->next) {
        const vox_choice *choice = next->choice;
        bool is_new = true;
        for (int i = 0; i < count; i++)
            is_new &= kept[i]->choice->algorithm != choice->algorithm ||
                      first_leaf(kept[i]->choice) != first_leaf(choice);
        const double ratio = choice->seconds / first->choice->seconds;
        if (is_new ? ratio < HOPELESS : ratio < NEAR && count < CLOSEST) kept[count++] = next;
    }
    return count;
}

/* Infinite seconds stand for a wrong result. */
typedef void costs_timing(const char *policy, const char *leaves, double seconds);

static vox_status time_plan(vox_trial *trial, const vox_plan *plan, const vox_choice *choice,
                            costs_timing *report) {
    vox_verdict verdict = {sizeof verdict};
    double seconds = INFINITY;
    vox_status status = vox_trial_verify(trial, plan, &verdict);
    if (!status && verdict.passed) status = vox_trial_time(trial, plan, 0, &seconds);
    vox_text leaves = {0};
    append_leaves(&leaves, vox_plan_device(plan), choice);
    if (!status && !leaves.failed) report(vox_plan_info(plan)->policy, leaves.data + 1, seconds);
    vox_text_free(&leaves);
    return status;
}

/* Compiles the candidates, calls `take_turn`, and then verifies and times them, the pick first. */
VOX_API vox_status costs_collect(vox_handle *handle, const char *text, void (*take_turn)(void),
                                 costs_timing *report) {
    vox_problem problem;
    vox_status status = vox_problem_parse(text, NULL, &problem);
    if (status) return status;
    vox_request request;
    vox_tuner tuner = {&request, &problem};
    status = vox_request_open(&request, handle, &problem, NULL);
    if (!status) status = vox_request_choose(&request, &tuner.pick);
    tuner.policy = request.policies;
    const vox_candidate *candidates[MOST_TIMED];
    vox_plan *plans[MOST_TIMED] = {0};
    const int count = status ? 0 : shortlist(vox_tuner_candidates(&tuner), candidates);
    for (int i = 0; i < count && !status; i++)
        status = vox_plan_build(handle, candidates[i]->choice, &plans[i], NULL);
    take_turn();
    vox_trial *trial = NULL;
    if (!status) status = vox_trial_create(handle, &problem, 1, &trial);
    for (int i = 0; i < count; i++) {
        if (!status) status = time_plan(trial, plans[i], candidates[i]->choice, report);
        vox_plan_destroy(plans[i]);
    }
    vox_trial_destroy(trial);
    vox_request_close(&request);
    return status;
}
