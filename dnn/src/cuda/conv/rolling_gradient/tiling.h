/* The ways in which the rolling filter gradient can be laid onto the GPU, and what follows from
 * each. kernel.cu explains A, B, teams and shares; work.cuh parts, items and shifted axes. */
#ifndef VOX_CUDA_CONV_ROLLING_GRADIENT_TILING_H
#define VOX_CUDA_CONV_ROLLING_GRADIENT_TILING_H

#include "cuda/conv/rolling_gradient/argument.cuh"
#include "cuda/conv/rolling_gradient/boxes.h"
#include "ops/conv/conv.h"

/* What is free to choose. It fits a variant's `choice`. */
typedef struct vox_gradient_choice {
    /* The product that one block computes. */
    uint8_t pieces; /* of each value: 1, or 2 or 3 for f32 */
    bool turned;    /* depth and height change places */
    bool y_is_a;    /* else x is A */
    bool taps_on_b; /* the height taps */
    bool gather;    /* A is staged as plain rows, and not as channel octets */
    int16_t part_groups, part_c, part_k, part_taps[2];
    /* How the block goes about it. */
    uint8_t teams, shares, producers; /* in warpgroups */
    uint8_t rows, strips;             /* a tile is rows x 8 strips positions */
} vox_gradient_choice;

/* The sizes of a block's product. */
typedef struct vox_gradient_product {
    int a_channels, b_channels;
    int m, n;
    int multiplications; /* of pieces, for each pair of values */
    int64_t parts;
} vox_gradient_product;

typedef struct vox_gradient_tiling {
    vox_gradient_choice choice;
    vox_gradient_product product;
    vox_stage a, b;
    int a_line, b_line; /* see boxes.h; 0 where threads do the loading */
    int a_merged, a_lead;
    int new_planes, warm_steps, stages, a_planes, shared_bytes;
    int tiles, batch; /* 64-row tiles of a warpgroup, and fragments that it loads at once */
    int launch_registers, consumer_registers, producer_registers;
    int splits; /* blocks that share the items of one part */
    vox_gradient_walk walk;
} vox_gradient_tiling;

/* The problem with its axes in the kernel's order. The batch takes the place of a depth that is
 * shorter and that the filter does not span. The functions below take such a problem. */
vox_problem vox_gradient_arrange(const vox_problem *problem, bool turned);

/* Needs only the choice's first half. */
vox_gradient_product vox_gradient_product_of(const vox_problem *problem,
                                             const vox_gradient_choice *choice);

/* Returns false if the choice does not fit the GPU. */
bool vox_gradient_tile(const vox_device_info *gpu, const vox_problem *problem,
                       const vox_gradient_choice *choice, vox_gradient_tiling *tiling);

/* Readies the stages of a tiling that will be compiled. */
void vox_gradient_finish(const vox_device_info *gpu, vox_gradient_tiling *tiling);

/* The slices of partial sums, for a problem in either order of axes. B's channels are adjacent. */
vox_partials vox_gradient_partials(const vox_problem *problem, const vox_gradient_tiling *tiling);

#endif
