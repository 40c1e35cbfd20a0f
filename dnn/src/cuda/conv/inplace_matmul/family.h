/* The choices that make one variant of the kernel, and what they cost. */
#ifndef VOX_CUDA_CONV_INPLACE_MATMUL_FAMILY_H
#define VOX_CUDA_CONV_INPLACE_MATMUL_FAMILY_H

#include "cuda/conv/inplace_matmul/argument.cuh"
#include "cuda/frame/frame.h"

/* Times are in seconds on one multiprocessor. */
typedef struct matmul_fit {
    double image_access_seconds;
    double output_seconds, step_seconds, block_seconds;
    double step_latency, block_latency;
    double line_seconds; /* of 128 bytes */
    /* mma.sync against a peak that needs wgmma, and f64 on fast tensor cores against the plain
     * rate. */
    double mma_share, f64_speedup;
    double start_seconds, unhidden;
    /* The shares of a peak that the engines reach. */
    double table_share, mitchell_share, peak_share;
} matmul_fit;

extern const vox_fitted matmul_fitted;

typedef struct matmul_tile {
    int rows, columns, row_warps, column_warps;
} matmul_tile;

/* How a matrix is read: operand.cuh. */
typedef struct matmul_access {
    bool along_terms;
    int vector;
    int64_t step; /* elements between those that adjacent threads read, if vector is 1 */
} matmul_access;

/* What follows from the problem and the device. */
typedef struct matmul_job {
    const vox_problem *problem;
    const vox_device *device;
    const matmul_fit *fit;
    matmul_argument argument; /* but for the tiles and the target */
    int engine, element_bytes;
    int64_t phases, terms; /* the terms of the phase that has most */
    double mean_terms;
    bool wide, channels_innermost, target_along_rows;
    matmul_access image, factor;
} matmul_job;

typedef struct VOX_STORED matmul_choice {
    int tile; /* its number among matmul_tiles */
    int splits;
} matmul_choice;

typedef struct matmul_tiling {
    matmul_tile tile;
    int splits, threads, tile_k, stages;
    int flush_steps;  /* 0: the sums are short enough as they are */
    int shared_bytes; /* may exceed the device's */
    int resident;     /* blocks on one multiprocessor */
    int64_t blocks;   /* of one split */
} matmul_tiling;

matmul_job matmul_job_of(const vox_device *device, const vox_problem *problem);

/* The engine's tiles. The last has no rows. */
const matmul_tile *matmul_tiles(const matmul_job *job);

static inline bool matmul_is_half_mma(const matmul_job *job) {
    return job->engine == VOX_ENGINE_MMA && job->element_bytes == 2;
}

matmul_tiling matmul_settle(const matmul_job *job, matmul_choice choice);
vox_partials matmul_partials(const matmul_job *job, int splits);

/* Infinite if the choice does not fit the device, or takes too much workspace. */
double matmul_seconds(const matmul_job *job, matmul_choice choice);

void matmul_search(vox_offers *offers);

#endif
