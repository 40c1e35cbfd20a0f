/* A branch-and-bound search. Each level learns the time that it must beat, so that a wrapper which
 * cannot win costs little, and a library that is slow to load is not loaded for nothing.
 *
 * Wrappers multiply the problems to ask about, at some milliseconds each. Below the top, a wrapper
 * therefore gets one try that the workspace does not hinder, and once many problems have been asked
 * about, only where nothing else serves. */
#include "planner/search.h"

#include <math.h>
#include <string.h>

#include "planner/options.h"

/* One problem in the tree being searched. */
typedef struct level {
    const vox_problem *problem;
    const vox_policy *policy;
    vox_limits limits;
    double bound; /* seconds that a choice must beat to matter above */
    const struct level *parent;
    const vox_algorithm *wrapper; /* the parent's algorithm */
    int nesting;
    /* A bit for each algorithm that has had its chance at the same work: it took this problem, or
     * the one that a wrapper which only widens made it from, and the workspace did not hinder it.
     */
    uint64_t settled;
} level;

_Static_assert(VOX_MAX_ALGORITHMS <= 64, "level.settled has a bit for each");

enum { MANY_PROBLEMS = 48 };

static const vox_policy automatic;

static bool is_forced(const level *at) { return at->policy->name[0] != '\0'; }

static bool admits_untried(const level *at) {
    return is_forced(at) || vox_is_degenerate(at->problem);
}

static uint32_t breaches_at(const level *at, uint32_t attributes) {
    return vox_breaches(at->limits.own, attributes) |
           (is_forced(at) ? 0 : vox_breaches(at->limits.defaults, attributes));
}

static bool qualifies(const level *at, const vox_choice *choice) {
    return choice && !breaches_at(at, choice->attributes) &&
           choice->workspace <= at->limits.workspace;
}

/* Lower ranks win whatever they cost: a forced algorithm keeps to the default masks if it can, and
 * gives up precision last of all. Reference code comes last, bare before wrapped. */
static int rank(const level *at, const vox_choice *choice) {
    const int naive = choice->attributes & VOX_NAIVE ? 1 + (choice->variant->child_count > 0) : 0;
    const uint32_t breaches = vox_breaches(at->limits.defaults, choice->attributes);
    return naive + (breaches & VOX_REDUCED_PRECISION ? 6 : breaches ? 3 : 0);
}

static bool is_better(const level *at, const vox_choice *a, const vox_choice *b) {
    if (!b) return true;
    if (at->limits.least_workspace && a->workspace != b->workspace)
        return a->workspace < b->workspace;
    return rank(at, a) != rank(at, b) ? rank(at, a) < rank(at, b) : a->seconds < b->seconds;
}

bool vox_excludes(const vox_limits *limits, const char *name) {
    for (const vox_policy *item = limits->excluded; item; item = item->next)
        if (strcmp(item->name, name) == 0) return true;
    return false;
}

static bool is_candidate(const level *at, const vox_algorithm *algorithm) {
    if (!(algorithm->passes >> at->problem->pass & 1)) return false;
    for (const level *above = at; above; above = above->parent)
        if (above->wrapper == algorithm) return false;
    return !is_forced(at) || strcmp(at->policy->name, algorithm->name) == 0;
}

bool vox_fits_policy(const vox_policy *policy, const vox_variant *variant) {
    if (policy->variant[0] && strcmp(policy->variant, variant->name) != 0) return false;
    return policy->child_count == 0 || policy->child_count == variant->child_count ||
           (policy->child_count == 1 && variant->child_count > 0);
}

/* A tree is reproducible if all of it is, and has any other attribute if some of it has. */
static uint32_t combine(uint32_t a, uint32_t b) {
    return ((a | b) & ~(uint32_t)VOX_REPRODUCIBLE) | (a & b);
}

static vox_masks child_masks(vox_masks masks, uint32_t own) {
    return (vox_masks){masks.require & (VOX_REPRODUCIBLE | ~own),
                       masks.forbid & (own | ~(uint32_t)VOX_REPRODUCIBLE)};
}

static const vox_choice *best_at(vox_search *search, const level *at);

static bool add_children(vox_search *search, const level *at, vox_choice *choice) {
    const vox_variant *variant = choice->variant;
    const size_t own = vox_children_offset(variant);
    const double runs = variant->child_runs > 0 ? variant->child_runs : 1;
    level below = {.policy = at->policy->children ? at->policy->children : &automatic,
                   .limits = at->limits,
                   .parent = at,
                   .wrapper = choice->algorithm,
                   .nesting = at->nesting + 1,
                   .settled = choice->algorithm->only_widens ? at->settled : 0};
    if (below.nesting > VOX_MAX_NESTING || choice->workspace > at->limits.workspace) return false;
    below.limits.own = child_masks(at->limits.own, variant->attributes);
    below.limits.workspace = own < at->limits.workspace ? at->limits.workspace - own : 0;
    choice->children =
        vox_pool_copy(&search->pool, NULL, (size_t)variant->child_count * sizeof(void *));
    for (int i = 0; choice->children && i < variant->child_count; i++) {
        below.problem = &variant->children[i];
        below.bound = (at->bound - choice->seconds) / runs;
        const vox_choice *child = below.bound > 0 ? best_at(search, &below) : NULL;
        if (!child) return false;
        choice->children[i] = child;
        choice->attributes = combine(choice->attributes, child->attributes);
        choice->seconds += runs * child->seconds;
        if (child->workspace && own + child->workspace > choice->workspace)
            choice->workspace = own + child->workspace;
        if (below.policy->next && at->policy->child_count > 1) below.policy = below.policy->next;
    }
    return choice->children != NULL;
}

/* NULL if some child has no choice within the level's limits and bound. */
static const vox_choice *complete(vox_search *search, const level *at,
                                  const vox_algorithm *algorithm, const vox_variant *variant) {
    vox_choice choice = {
        .algorithm = algorithm,
        .problem = at->problem,
        .variant = variant,
        .attributes = variant->attributes,
        .workspace = variant->workspace
                         ? vox_whole_blocks(variant->packed_size) + variant->workspace
                         : variant->packed_size,
        .seconds = variant->seconds,
    };
    search->too_large += choice.workspace > at->limits.workspace;
    if (variant->child_count && !add_children(search, at, &choice)) return NULL;
    return vox_pool_copy(&search->pool, &choice, sizeof choice);
}

/* A level's search so far. Its bound tightens as choices are found. */
typedef struct progress {
    level at;
    const vox_choice *best;
    bool is_served; /* by more than reference code */
} progress;

/* The order in which variants are weighed. Each kind leaves the next a time to beat. */
typedef enum kind { KERNEL, WRAPPER, WIDENING_WRAPPER } kind;

static kind kind_of(const vox_algorithm *algorithm, const vox_variant *variant) {
    if (!variant->child_count) return KERNEL;
    return algorithm->only_widens ? WIDENING_WRAPPER : WRAPPER;
}

static bool is_needless(const vox_search *search, const progress *so_far,
                        const vox_variant *variant, bool has_had_try) {
    const level *at = &so_far->at;
    if (!variant->child_count || !at->parent || is_forced(at)) return false;
    return so_far->is_served && (has_had_try || search->asked_count > MANY_PROBLEMS);
}

static void weigh(vox_search *search, progress *so_far, const vox_query *query, int number,
                  kind wanted) {
    level *at = &so_far->at;
    const size_t too_large = search->too_large;
    bool has_offer = false, has_had_try = false;
    for (const vox_offered *offered = query->first; offered; offered = offered->next) {
        const vox_variant *variant = &offered->variant;
        if (kind_of(query->algorithm, variant) != wanted || !vox_fits_policy(at->policy, variant))
            continue;
        has_offer |= !breaches_at(at, variant->attributes);
        if (is_needless(search, so_far, variant, has_had_try)) continue;
        const size_t too_large_before = search->too_large;
        const vox_choice *choice = complete(search, at, query->algorithm, variant);
        has_had_try |= search->too_large == too_large_before;
        if (!qualifies(at, choice) || !is_better(at, choice, so_far->best)) continue;
        so_far->best = choice;
        so_far->is_served |= rank(at, choice) == 0;
        if (rank(at, choice) == 0 && !at->limits.least_workspace)
            at->bound = fmin(at->bound, choice->seconds);
    }
    if (has_offer && search->too_large == too_large && !at->limits.least_workspace)
        at->settled |= UINT64_C(1) << number;
}

static void ask_some(vox_search *search, progress *so_far, bool asked_last) {
    const level *at = &so_far->at;
    const int count = search->handle->algorithm_count;
    const uint32_t unwanted =
        at->limits.own.forbid | (is_forced(at) ? 0 : at->limits.defaults.forbid);
    vox_query queries[VOX_MAX_ALGORITHMS], *known = vox_queries_on(search, at->problem, unwanted);
    if (!known) return;
    for (int i = 0; i < count; i++) {
        const vox_algorithm *algorithm = &search->handle->algorithms[i];
        queries[i] = (vox_query){search, algorithm, is_forced(at) ? INFINITY : at->bound,
                                 .unwanted = unwanted, .admits_untried = admits_untried(at)};
        if (!algorithm->asked_last == asked_last || !is_candidate(at, algorithm) ||
            at->limits.broken >> i & 1)
            continue;
        if (!is_forced(at) && (at->settled >> i & 1 || vox_excludes(&at->limits, algorithm->name)))
            continue;
        if (known[i].is_answered)
            queries[i] = known[i];
        else
            vox_ask(&queries[i], at->problem);
        known[i] = queries[i];
        weigh(search, so_far, &queries[i], i, KERNEL);
    }
    for (kind wanted = WRAPPER; wanted <= WIDENING_WRAPPER; wanted++)
        for (int i = 0; i < count; i++) weigh(search, so_far, &queries[i], i, wanted);
}

static const vox_choice *best_at(vox_search *search, const level *at) {
    progress so_far = {*at};
    ask_some(search, &so_far, false);
    ask_some(search, &so_far, true);
    return so_far.best;
}

/* No policy or mask stands between an empty tensor and success. */
static level top_level(const vox_problem *problem, const vox_policy *policy,
                       const vox_limits *limits) {
    const bool is_free = vox_is_degenerate(problem);
    return (level){.problem = problem,
                   .policy = policy && !is_free ? policy : &automatic,
                   .limits = is_free ? (vox_limits){.workspace = 0} : *limits,
                   .bound = INFINITY};
}

const vox_choice *vox_search_best(vox_search *search, const vox_problem *problem,
                                  const vox_policy *policy, const vox_limits *limits) {
    const level top = top_level(problem, policy, limits);
    return best_at(search, &top);
}

/* What a wrapper could do if the limits gave way: first the workspace, then everything. */
static const vox_choice *complete_loosely(vox_search *search, const level *at,
                                          const vox_algorithm *algorithm,
                                          const vox_variant *variant) {
    const vox_choice *choice = complete(search, at, algorithm, variant);
    level loose = *at;
    loose.limits.workspace = VOX_NO_LIMIT;
    loose.limits.least_workspace = true;
    if (!choice) choice = complete(search, &loose, algorithm, variant);
    loose.limits.own = loose.limits.defaults = (vox_masks){0};
    return choice ? choice : complete(search, &loose, algorithm, variant);
}

static void append_breaches(vox_text *reason, const level *at, const vox_choice *choice) {
    const uint32_t breached = breaches_at(at, choice->attributes);
    if (breached & choice->attributes) {
        vox_append(reason, "has the forbidden attribute ");
        vox_append_attributes(reason, breached & choice->attributes);
    } else if (breached) {
        vox_append(reason, "lacks the required attribute ");
        vox_append_attributes(reason, breached);
    } else {
        vox_append(reason, "needs %zu bytes of workspace, but the limit is %zu", choice->workspace,
                   at->limits.workspace);
    }
}

/* Names the first child that fails, with its own reason if the policy names its algorithm. */
static void append_child_failure(vox_search *search, vox_text *reason, const level *at,
                                 const vox_variant *variant) {
    const vox_policy *policy = at->policy->children;
    for (int i = 0; policy && i < variant->child_count; i++) {
        const vox_answer *answer =
            policy->name[0] ? vox_search_all(search, &variant->children[i], policy, &at->limits)
                            : NULL;
        if (answer && answer->reason) {
            vox_append(reason, "its child %s: %s", policy->name, answer->reason);
            return;
        }
        if (policy->next) policy = policy->next;
    }
    vox_append(reason, "no algorithm that may serve as its child applies");
}

static vox_answer answer_of(vox_search *search, const level *at, const vox_algorithm *algorithm,
                            const vox_variant *variant) {
    vox_answer answer = {algorithm, complete_loosely(search, at, algorithm, variant)};
    vox_text reason = {0};
    if (!answer.choice)
        append_child_failure(search, &reason, at, variant);
    else if (!qualifies(at, answer.choice))
        append_breaches(&reason, at, answer.choice);
    else if (!is_forced(at) && vox_excludes(&at->limits, algorithm->name))
        vox_append(&reason, "is excluded by the policy");
    else
        return answer;
    answer.reason = vox_pool_take(&search->pool, &reason);
    return answer;
}

/* Of two that do not qualify, the one that a higher workspace limit would admit first. */
static bool precedes(const level *at, const vox_answer *a, const vox_answer *b) {
    if (!a->choice || !b->choice) return a->choice != NULL;
    if (!a->reason != !b->reason) return !a->reason;
    if (!a->reason) return is_better(at, a->choice, b->choice);
    const bool a_breaches = breaches_at(at, a->choice->attributes);
    const bool b_breaches = breaches_at(at, b->choice->attributes);
    return a_breaches != b_breaches ? b_breaches : a->choice->workspace < b->choice->workspace;
}

static const char *unmatched_reason(vox_search *search, const level *at, const vox_query *query) {
    if (!query->first) return query->reason;
    vox_text reason = {0};
    vox_append(&reason, "has no variant%s%s%s for this problem; it has",
               at->policy->variant[0] ? " " : "", at->policy->variant,
               at->policy->child_count ? " with those children" : "");
    for (const vox_offered *offered = query->first; offered; offered = offered->next)
        vox_append(&reason, " [%s] with %d children%s", offered->variant.name,
                   offered->variant.child_count, offered->next ? "," : "");
    return vox_pool_take(&search->pool, &reason);
}

static void insert(vox_search *search, const level *at, vox_answer **link, vox_answer answer) {
    while (*link && !precedes(at, &answer, *link)) link = &(*link)->next;
    answer.next = *link;
    vox_answer *kept = vox_pool_copy(&search->pool, &answer, sizeof answer);
    if (kept) *link = kept;
}

static vox_answer *answers_of(vox_search *search, const level *at, const vox_algorithm *algorithm) {
    vox_query query = {search, algorithm, INFINITY, .explains = true,
                       .admits_untried = admits_untried(at)};
    vox_answer *first = NULL;
    vox_ask(&query, at->problem);
    for (const vox_offered *offered = query.first; offered; offered = offered->next)
        if (vox_fits_policy(at->policy, &offered->variant))
            insert(search, at, &first, answer_of(search, at, algorithm, &offered->variant));
    if (!first)
        insert(search, at, &first,
               (vox_answer){algorithm, .reason = unmatched_reason(search, at, &query)});
    return first;
}

const vox_answer *vox_search_all(vox_search *search, const vox_problem *problem,
                                 const vox_policy *policy, const vox_limits *limits) {
    const level top = top_level(problem, policy, limits);
    vox_answer *first = NULL, **link = &first;
    for (int i = 0, count = search->handle->algorithm_count; i < count; i++) {
        const vox_algorithm *algorithm = &search->handle->algorithms[i];
        if (is_candidate(&top, algorithm)) *link = answers_of(search, &top, algorithm);
        while (*link) link = &(*link)->next;
    }
    return first;
}

static bool have_one_policy(const vox_choice *a, const vox_choice *b) {
    if (strcmp(a->algorithm->name, b->algorithm->name) != 0 ||
        strcmp(a->variant->name, b->variant->name) != 0 ||
        a->variant->child_count != b->variant->child_count)
        return false;
    for (int i = 0; i < a->variant->child_count; i++)
        if (!have_one_policy(a->children[i], b->children[i])) return false;
    return true;
}

void vox_append_policy(vox_text *text, const vox_choice *choice) {
    const int count = choice->variant->child_count;
    vox_append(text, "%s", choice->algorithm->name);
    if (choice->variant->name[0]) vox_append(text, "[%s]", choice->variant->name);
    bool alike = true;
    for (int i = 1; i < count; i++)
        alike &= have_one_policy(choice->children[0], choice->children[i]);
    for (int i = 0; i < (alike && count ? 1 : count); i++) {
        vox_append(text, "%s", alike ? "/" : i ? ";" : "/(");
        vox_append_policy(text, choice->children[i]);
    }
    if (!alike) vox_append(text, ")");
}

const char *vox_policy_text(vox_search *search, const char *prefix, const vox_choice *choice) {
    vox_text text = {0};
    vox_append(&text, "%s", prefix);
    vox_append_policy(&text, choice);
    return vox_pool_take(&search->pool, &text);
}
