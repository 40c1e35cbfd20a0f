/* Asking one algorithm about one problem. */
#ifndef VOX_PLANNER_QUERY_H
#define VOX_PLANNER_QUERY_H

#include "planner/search.h"

typedef struct vox_offered {
    vox_variant variant; /* with its own copy of the children */
    struct vox_offered *next;
} vox_offered;

struct vox_query {
    vox_search *search;
    const vox_algorithm *algorithm;
    double bound;
    bool explains;     /* keep the reason for a refusal */
    uint32_t unwanted; /* a variant with one of these attributes will not be taken */
    bool is_answered, rests_on_bound;
    vox_offered *first, *last;
    const char *reason;
};

/* Fills in the query's offers or its reason. */
void vox_ask(vox_query *query, const vox_problem *problem);

/* The search's queries on a problem, one for each of the handle's algorithms. Those that it has
 * asked before are answered. NULL if memory ran out. */
vox_query *vox_queries_on(vox_search *search, const vox_problem *problem, uint32_t unwanted);

/* True if the output, or each of its sums, has no terms. The reference alone takes these. */
bool vox_is_degenerate(const vox_problem *problem);

#endif
