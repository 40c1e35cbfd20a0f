/* Asking one algorithm about one problem. */
#ifndef VOX_PLANNER_QUERY_H
#define VOX_PLANNER_QUERY_H

#include "base/pool.h"
#include "planner/handle.h"

/* All that a search returns lives in its pool, or points to the caller's problem. */
typedef struct vox_search {
    vox_handle *handle;
    vox_pool pool;
    size_t too_large;        /* how many variants the workspace limit has ruled out so far */
    struct vox_asked *asked; /* what the algorithms have said of each problem so far */
    int asked_count;
} vox_search;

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
    bool admits_untried;
    bool is_answered, rests_on_bound;
    vox_offered *first, *last;
    const char *reason;
};

/* Fills in the query's offers or its reason. */
void vox_ask(vox_query *query, const vox_problem *problem);

/* The search's queries on a problem, one for each of the handle's algorithms. Those that it has
 * asked before are answered. NULL if memory ran out. */
vox_query *vox_queries_on(vox_search *search, const vox_problem *problem, uint32_t unwanted);

#endif
