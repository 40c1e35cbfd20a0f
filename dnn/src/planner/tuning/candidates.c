/* Lists what profiling may time: each algorithm's variants, and each wrapper over each variant of
 * each algorithm that can be its child. */
#include <string.h>

#include "planner/tuning/tuner.h"

enum { MOST_CANDIDATES = 32 }; /* beyond these, only each algorithm's best */

static void add(const vox_tuner *tuner, vox_candidate *pick, const vox_choice *choice) {
    vox_request *request = tuner->request;
    const vox_masks masks = vox_limits_like(request, tuner->pick).own;
    if (!choice || vox_breaches(masks, choice->attributes)) return;
    vox_candidate fresh = {choice, vox_policy_text(&request->search, "", choice)};
    vox_candidate *before = pick;
    for (vox_candidate *other = pick; other; other = other->next) {
        if (strcmp(other->policy, fresh.policy) == 0) return;
        if (other->choice->seconds <= choice->seconds) before = other;
    }
    fresh.next = before->next;
    vox_candidate *kept = vox_pool_copy(&request->search.pool, &fresh, sizeof fresh);
    if (kept) before->next = kept;
}

static void add_other_children(const vox_tuner *tuner, vox_candidate *pick,
                               const vox_choice *wrapper) {
    vox_request *request = tuner->request;
    const vox_variant *variant = wrapper->variant;
    if (variant->child_count == 0 || tuner->policy->child_count > 1) return;
    vox_text text = {0};
    vox_append(&text, variant->name[0] ? "%s[%s]/" : "%s/", wrapper->algorithm->name,
               variant->name);
    const char *prefix = vox_pool_take(&request->search.pool, &text);
    for (const vox_answer *child = vox_search_all(&request->search, &variant->children[0],
                                                  tuner->policy->children, &request->limits);
         child; child = child->next) {
        if (child->reason || child->choice->attributes & VOX_NAIVE) continue;
        const char *policy = vox_policy_text(&request->search, prefix, child->choice);
        add(tuner, pick, vox_request_follow(request, tuner->problem, policy, tuner->pick));
    }
}

static bool is_first_of_algorithm(const vox_candidate *first, const vox_candidate *candidate) {
    while (first->choice->algorithm != candidate->choice->algorithm) first = first->next;
    return first == candidate;
}

static void trim(vox_candidate *first) {
    int count = 1;
    for (vox_candidate *last = first; last->next;) {
        if (count++ < MOST_CANDIDATES || is_first_of_algorithm(first, last->next))
            last = last->next;
        else
            last->next = last->next->next;
    }
}

const vox_candidate *vox_tuner_candidates(const vox_tuner *tuner) {
    vox_search *search = &tuner->request->search;
    const vox_candidate own = {tuner->pick, vox_policy_text(search, "", tuner->pick)};
    vox_candidate *pick = vox_pool_copy(&search->pool, &own, sizeof own);
    if (!pick) return NULL;
    for (const vox_answer *answer =
             vox_search_all(search, tuner->problem, tuner->policy, &tuner->request->limits);
         answer; answer = answer->next) {
        if (answer->reason) continue;
        add(tuner, pick, answer->choice);
        add_other_children(tuner, pick, answer->choice);
    }
    trim(pick);
    return pick;
}
