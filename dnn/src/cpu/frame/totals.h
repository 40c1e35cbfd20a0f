/* Long sums. Where terms are alike, their roundings all go one way, and n additions in turn err by
 * up to n/4 roundings. So a sum has three short levels and one that is exact:
 *
 *   A kernel adds VOX_CHAIN terms in turn, and up to VOX_PART_TERMS in such chains: a part.
 *   A tile of sums takes VOX_MOST_PARTS parts.
 *   Then it is carried into a tile of totals, and keeps what that addition rounded off. */
#ifndef VOX_CPU_FRAME_TOTALS_H
#define VOX_CPU_FRAME_TOTALS_H

#include "cpu/kernels/kernels.h"

enum { VOX_MOST_PARTS = 16 };

typedef struct vox_totals {
    const vox_kernels *kernels;
    void *sums, *data; /* the latter needs no room unless there are more than VOX_MOST_PARTS */
    int64_t elements;  /* of each */
    int64_t parts;     /* that the sums have taken */
} vox_totals;

/* Makes room in the sums for at least one of `wanted` parts, and returns how many to add now. */
int64_t vox_take_parts(vox_totals *totals, int64_t wanted);

/* Leaves the whole sums in their own tile. */
void vox_settle_totals(vox_totals *totals);

#endif
