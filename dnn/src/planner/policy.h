/* Execution policies as text:
 *
 *   list   = item {"," item}
 *   item   = "-" name | policy
 *   policy = "auto" | name ["[" variant "]"] ["/" (policy | "(" policy {";" policy} ")")] */
#ifndef VOX_PLANNER_POLICY_H
#define VOX_PLANNER_POLICY_H

#include "base/pool.h"

enum {
    VOX_POLICY_BYTES = 64 << 10,
    VOX_NAME_BYTES = 48,
    VOX_MAX_NESTING = 4, /* wrappers above an algorithm */
};

typedef struct vox_policy {
    char name[VOX_NAME_BYTES];    /* empty for "auto" */
    char variant[VOX_NAME_BYTES]; /* empty: the planner chooses */
    int child_count;              /* 0: the planner chooses; 1: the same for every child */
    const struct vox_policy *children, *next;
} vox_policy;

typedef struct vox_policy_list {
    const vox_policy *choices;  /* never empty: a list of exclusions alone implies "auto" */
    const vox_policy *excluded; /* names alone */
} vox_policy_list;

/* Checks the form, not the names. `source` starts each message. */
vox_status vox_policy_parse(vox_pool *pool, const char *source, const char *text,
                            vox_policy_list *list);

/* True if an algorithm may have this name. */
bool vox_is_algorithm_name(const char *name);

#endif
