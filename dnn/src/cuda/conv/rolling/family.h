/* From a choice of tiling to all that the rolling kernel needs, and what that costs. */
#ifndef VOX_CUDA_CONV_ROLLING_FAMILY_H
#define VOX_CUDA_CONV_ROLLING_FAMILY_H

#include "cuda/conv/rolling/argument.cuh"
#include "cuda/device/stage.h"
#include "cuda/frame/frame.h"

/* A least-squares fit to some 950 timings of 3D layers and their tilings on an H100. */
typedef struct rolling_fit {
    /* Tensor cores and their operands, against the peak. */
    double product, operand;
    /* Cycles of shared memory and L1. */
    double line, store_line, store_sector, deposit;
    /* Cycles of a scheduler. */
    double stage_issue, copy_issue, load_issue, unit_issue, store_issue, sum_issue, item_issue,
        aim_issue, finish_issue, product_issue;
    /* Cycles of the path to L2. A shared sector or line is one that a tile writes in part. */
    double read_sector, read_line, scattered_copy, line_in_flight, write_sector, write_line,
        shared_sector, shared_line;
    /* A warpgroup's chain: cycles for each stage, and factors on the units' cycles. */
    double stage_latency, load_latency, issue_latency, tensor_latency, shared_latency,
        cache_latency;
    /* A factor on the windows' bytes. */
    double reread;
    /* The powers of the soft maxima. */
    double unit_softness, softness;
    /* Cycles before the first step. */
    double start, packed_start, packed_byte, pack_unit, pack_round;
} rolling_fit;

extern const vox_fitted rolling_fitted;

/* argument.cuh and stage.cuh explain the fields. */
typedef struct VOX_STORED rolling_choice {
    int16_t pieces, fold, cell_rows, cell_columns, bundle, channels; /* these settle the product */
    int16_t parts, patches, stacks, vector, warpgroups, stages, packed, planar, swizzle;
    int16_t held; /* loads pass through registers even where they need not */
} rolling_choice;

/* A problem as the kernel sees it. Where depth is idle, the samples take its place. */
typedef struct rolling_job {
    const vox_device *device;
    const rolling_fit *fit;
    vox_problem problem;
    vox_role source, output;
    int source_channels, output_channels; /* per group */
    /* The output's sizes and all operands' bytes, as the cost takes them. */
    int64_t size[5];
    double bytes;
} rolling_job;

typedef struct rolling_tiling {
    rolling_shape shape;
    vox_stage stage;
    int slices, filter_bytes; /* of one slice */
    /* The walk, which rolling_seconds settles. */
    int64_t tile_rows, tile_columns, runs, blocks;
    int run, lowest, steps;
} rolling_tiling;

rolling_job rolling_job_of(const vox_device *device, const vox_problem *problem);

/* The most elements that the loader can read at once. */
int rolling_widest_vector(const rolling_job *job, const rolling_choice *choice);

/* False if the choice does not fit the problem or a multiprocessor. */
bool rolling_settle(const rolling_job *job, const rolling_choice *choice, rolling_tiling *tiling);

int rolling_shared_bytes(const rolling_tiling *tiling);

/* Spends spare shared memory on pitches that avoid bank conflicts. */
void rolling_spread(const rolling_job *job, rolling_tiling *tiling);

/* How many units that are adjacent in the source stay so in the stage, up to a line's. Each such
 * run costs an asynchronous copy a cycle or two. */
static inline int rolling_adjacent_units(const vox_stage *stage) {
    const bool in_order = stage->along_width || stage->octets == 1 << stage->swizzle;
    return in_order && stage->phases == 1 ? 8 : 1 << stage->swizzle;
}

/* The widest swizzle that the choice's stage fills. */
int rolling_widest_swizzle(const rolling_job *job, const rolling_choice *choice);

/* The sums that a thread holds, and the outputs that it finishes in a step. */
static inline int rolling_sums(const rolling_shape *s) {
    return s->patches * s->stacks * s->columns / 2;
}

static inline int rolling_step_outputs(const rolling_shape *s) {
    return s->depth.outputs * s->patches * s->stacks * 2 * s->values;
}

/* Settles the walk that ends soonest, and gives its time. Infinite if it has too many items. */
double rolling_seconds(const rolling_job *job, rolling_tiling *tiling);

void rolling_search(vox_offers *offers);

#endif
