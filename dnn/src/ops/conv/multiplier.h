/* What algorithms see of a multiplier. It never changes and is never freed, and equal tables are
 * one object, so its address can key a cache. */
#ifndef VOX_OPS_CONV_MULTIPLIER_H
#define VOX_OPS_CONV_MULTIPLIER_H

#include <stdbool.h>

#include "ops/conv/multiplier.cuh"
#include "voxdnn/multiplier.h"

struct vox_multiplier {
    unsigned char table[VOX_TABLE_BYTES]; /* widened, as vox_table_product reads it */
    int bits;
    /* Each entry is the sum of its row and column numbers, each cut to its top `bits` bits, so an
     * integer addition can stand in for the look-up. */
    bool is_mitchell;
    char name[24];
    const struct vox_multiplier *next; /* in the list of all */
};

#endif
