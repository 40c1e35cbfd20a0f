/* The ways in which the rolling filter gradient can be laid onto the GPU, and what follows from
 * each. kernel.cu explains A, B, teams and shares; work.cuh parts, items and shifted axes. */
#ifndef VOX_CUDA_CONV_ROLLING_GRADIENT_FAMILY_H
#define VOX_CUDA_CONV_ROLLING_GRADIENT_FAMILY_H

#include "cuda/conv/rolling_gradient/argument.cuh"
#include "cuda/device/stage.h"
#include "cuda/frame/frame.h"

/* In cycles of one multiprocessor, at the clock that a large matrix product holds. */
typedef struct gradient_fit {
    double l2_bytes_per_cycle;
    double least_wgmma_cycles, matrix_load_cycles, gather_cycles;
    double batch_cycles, step_cycles, memory_cycles;
    double access_cycles, deposit_cycles, split_cycles, aim_cycles;
    double scattered_copy, whole_copy, held_latency, held_row;
    double tensor_share, bandwidth_share, store_bytes_per_cycle;
    double tma_bytes_per_cycle;
    double start_seconds;
} gradient_fit;

extern const vox_fitted gradient_fitted;

/* What is free to choose. */
typedef struct VOX_STORED gradient_choice {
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
} gradient_choice;

/* The sizes of a block's product. */
typedef struct gradient_product {
    int a_channels, b_channels;
    int m, n;
    int multiplications; /* of pieces, for each pair of values */
    int64_t parts;
} gradient_product;

typedef struct gradient_tiling {
    gradient_choice choice;
    gradient_product product;
    vox_stage a, b;
    int a_line, b_line; /* see boxes.c; 0 where threads do the loading */
    int a_merged, a_lead;
    int new_planes, warm_steps, stages, a_planes, shared_bytes;
    int tiles, batch; /* 64-row tiles of a warpgroup, and fragments that it loads at once */
    int launch_registers, consumer_registers, producer_registers;
    int splits; /* blocks that share the items of one part */
    gradient_walk walk;
} gradient_tiling;

/* The problem with its axes in the kernel's order. The batch takes the place of a depth that is
 * shorter and that the filter does not span. The functions below take such a problem. */
vox_problem gradient_arrange(const vox_problem *problem, bool turned);

/* Needs only the choice's first half. */
gradient_product gradient_product_of(const vox_problem *problem, const gradient_choice *choice);

/* Returns false if the choice does not fit the GPU. */
bool gradient_settle(const vox_device_info *gpu, const vox_problem *problem,
                     const gradient_choice *choice, gradient_tiling *tiling);

/* Readies the stages of a tiling that will be compiled. */
void gradient_finish(const vox_device_info *gpu, gradient_tiling *tiling);

/* The splits of partial sums, for a problem in either order of axes. B's channels are adjacent. */
vox_partials gradient_partials(const vox_problem *problem, const gradient_tiling *tiling);

enum { VOX_BOX_ALIGNMENT = 1024 };

/* Lays out a settled stage for TMA and returns the bytes in a line, or returns 0 and leaves the
 * stage to threads. With `one_line`, a position's channels must fill just one line. */
int gradient_box(vox_stage *stage, const vox_problem *problem, vox_role role, bool one_line);

/* Of rank 0 if `line` is 0. */
vox_tensor_map_shape gradient_map(const vox_stage *stage, const vox_tensor *tensor, int line);

/* A rough figure from the choice's first half alone, for ranking products. */
double gradient_rough_seconds(const vox_device *device, const vox_problem *problem,
                              const gradient_choice *choice);

/* The whole call, with the adding of the partial sums. */
double gradient_seconds(const vox_device *device, const vox_problem *problem,
                        const gradient_tiling *tiling);

/* Proposes the best tiling of each of the most promising products. */
void gradient_search(vox_offers *offers);

#endif
