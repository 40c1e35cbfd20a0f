/* The heuristic: asks the algorithms about a problem, and about wrappers' children in turn, for the
 * cheapest tree that meets the caller's limits. */
#ifndef VOX_PLANNER_SEARCH_H
#define VOX_PLANNER_SEARCH_H

#include "planner/policy.h"
#include "planner/query.h"

typedef struct vox_masks {
    uint32_t require, forbid;
} vox_masks;

typedef struct vox_limits {
    vox_masks own;      /* the caller's */
    vox_masks defaults; /* these give way where an algorithm is forced */
    size_t workspace;
    const vox_policy *excluded;
    uint64_t broken;      /* a bit for each of the handle's algorithms that could not be prepared */
    bool least_workspace; /* rank by workspace and not by time, to explain a failure */
} vox_limits;

/* A variant with its children chosen. The figures are those of the whole tree. */
typedef struct vox_choice {
    const vox_algorithm *algorithm;
    const vox_problem *problem;
    const vox_variant *variant;
    const struct vox_choice **children;
    uint32_t attributes;
    size_t workspace;
    double seconds;
} vox_choice;

/* The best choice that follows `policy`, or NULL. */
const vox_choice *vox_search_best(vox_search *search, const vox_problem *problem,
                                  const vox_policy *policy, const vox_limits *limits);

/* A variant's answer, or the refusal of an algorithm that has none. */
typedef struct vox_answer {
    const vox_algorithm *algorithm;
    const vox_choice *choice; /* NULL if it is not available */
    const char *reason;       /* NULL if it qualifies */
    struct vox_answer *next;
} vox_answer;

/* The answers of all that `policy` names, or of the whole pack. An algorithm's best comes first. */
const vox_answer *vox_search_all(vox_search *search, const vox_problem *problem,
                                 const vox_policy *policy, const vox_limits *limits);

/* Appends the policy that forces exactly this choice. */
void vox_append_policy(vox_text *text, const vox_choice *choice);

/* The same after a prefix, as a text in the search's pool. */
const char *vox_policy_text(vox_search *search, const char *prefix, const vox_choice *choice);

/* True if the variant has the name and the count of children that the policy asks for, if any. */
bool vox_fits_policy(const vox_policy *policy, const vox_variant *variant);

bool vox_excludes(const vox_limits *limits, const char *name);

/* The attributes that are missing or forbidden. */
static inline uint32_t vox_breaches(vox_masks masks, uint32_t attributes) {
    return (masks.require & ~attributes) | (masks.forbid & attributes);
}

/* A plan's workspace is its packed filter, then its own part, then its children's. */
static inline size_t vox_children_offset(const vox_variant *variant) {
    return vox_whole_blocks(variant->packed_size) + vox_whole_blocks(variant->workspace);
}

#endif
