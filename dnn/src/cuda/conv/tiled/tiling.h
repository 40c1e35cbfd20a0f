/* Cutting a product into tiles, and what each way of doing so costs. */
#ifndef VOX_CUDA_CONV_TILED_TILING_H
#define VOX_CUDA_CONV_TILED_TILING_H

#include "cuda/conv/tiled/access.h"

/* What sets one variant apart; all else follows from it. */
typedef struct tiled_choice {
    int32_t unfolded, pieces;
    int32_t rows, columns, depth, fold;
    int32_t cluster, shifts, splits;
} tiled_choice;

typedef struct tiled_tiling {
    tiled_shape shape;
    tiled_schedule schedule;
    vox_launch launch;
    int64_t tiles;        /* of one split */
    int64_t stages;       /* in the longest reduction */
    int64_t least_splits; /* that keep the sums accurate */
    bool packs;           /* the filter */
    bool reduces;         /* partial sums, a bias gradient or both */
    vox_partials partials;
    tiled_tensor out;
} tiled_tiling;

/* False if the choice does not fit the device, or the kernel's 31-bit counters. */
bool tiled_settle(const vox_device *device, const tiled_product *product,
                  const tiled_choice *choice, tiled_tiling *tiling);

double tiled_seconds(const vox_device *device, const tiled_product *product,
                     const tiled_tiling *tiling);

#endif
