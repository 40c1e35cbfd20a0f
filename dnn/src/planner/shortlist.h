/* Keeps the cheapest few of an algorithm's many variants. Start from {0}. */
#ifndef VOX_PLANNER_SHORTLIST_H
#define VOX_PLANNER_SHORTLIST_H

#include "ops/conv/conv.h"

enum { VOX_SHORTLISTED = 6 };

/* Beside the cheapest of all it keeps the cheapest plain one: the algorithm's answer to a caller
 * who allows no workspace, say. */
typedef struct vox_shortlist {
    int count;
    bool has_plain;
    vox_variant best[VOX_SHORTLISTED], plain;
} vox_shortlist;

/* True if such a variant would be kept, and so is worth describing. */
bool vox_shortlist_wants(const vox_shortlist *list, double seconds, bool plain);

void vox_shortlist_add(vox_shortlist *list, const vox_variant *variant, bool plain);

/* Offers what it kept, and says whether that was anything. */
bool vox_shortlist_offer(const vox_shortlist *list, vox_query *query);

#endif
