/* How a channel-wise problem is cut into blocks, and what follows from a cut. */
#ifndef VOX_CUDA_CONV_CHANWISE_FAMILY_H
#define VOX_CUDA_CONV_CHANWISE_FAMILY_H

#include "cuda/conv/chanwise/argument.cuh"
#include "cuda/frame/frame.h"

/* Fitted to timings of 5,800 tilings of real layers on an H100, within 10% on average. Work is in a
 * warp's instructions, and times are in clocks. */
typedef struct chanwise_fit {
    /* Fixed times, and the reduction's for each split. */
    double launch, reduce_launch, reduce_split;
    /* A block's set-up. `ramp` is the share of it that nothing hides. */
    double setup_work, table_work, filter_work, sum_work, band_work, ramp;
    double setup_time, tma_setup_time, filter_time, fill_time;
    /* Staging a step in small copies, or in bulk. */
    double step_work, copy_work, skew_work, pixel_work, step_time, load_time;
    double tma_work, tma_step_work, tma_step_time, pixel_time, row_time, piece_time,
        split_piece_time;
    /* Direct kernels. Products take more than one issue slot where registers share a bank. */
    double product_work;
    double read_work, widen_work, store_work, finish_work;
    /* Banded kernels. */
    double banded_step_work, banded_gradient_work, turn_work, drain_work, overlay_work,
        banded_shared;
    /* A multiprocessor's units, and a warp that runs alone. */
    double matrix_time, shared_time, barrier_time, lone_work_time, lone_matrix_time;
    /* Memory. Shares add to the bytes of the tensors. */
    double bandwidth, halo_share, kept_share, short_run_bytes;
    double flight_bytes, ring_share, short_ring_share, split_store_time, tma_memory;
    /* How far things that could overlap wait for each other, and how evenly work spreads. */
    double unit_wait, matrix_wait, lone_wait, sector_wait, memory_wait, lockstep;
    double even_schedulers, even_processors, whole_waves;
} chanwise_fit;

extern const vox_fitted chanwise_fitted;

/* A problem in the kernels' terms. In a filter gradient the "output" is y. */
typedef struct chanwise_job {
    const vox_device *device;
    const chanwise_fit *fit;
    vox_problem problem; /* its batch and depth may have changed places */
    vox_role source, output;
    bool gradient;      /* of the filter */
    bool channels_last; /* in the output */
    chanwise_axis axis[3];
    int spacing;            /* interleaved walks along a dilated depth */
    int multiplier, summed; /* filters per group, and source channels per output channel */
    int channels, bytes, sum_bytes;
    int size[3];       /* the output's */
    bool short_chains; /* an f32 sum is long enough to be added in two levels */
} chanwise_job;

/* A variant is named after the first four. */
typedef struct VOX_STORED chanwise_choice {
    int banded;                  /* workers are warps on tensor cores, and not threads */
    int channels, height, width; /* a worker's outputs in a plane */
    int lanes, rows, columns;    /* a block's workers */
    int runs;                    /* the pieces of a walk along depth */
    int stages;                  /* in the ring */
    int uses_tma;                /* tiles arrive in bulk copies */
} chanwise_choice;

/* The arguments of ring.cuh's tile_format. */
typedef struct chanwise_format {
    int vector, pixel, margin, skewed, joined;
} chanwise_format;

typedef struct chanwise_tiling {
    chanwise_format source, gradient;
    bool wide_offsets, resident, overlaid;
    int part_taps, parts, part_pitch, filter_pitch, out_vector;
    int most_threads; /* the launch bound, which caps the registers */
    int threads, shared_bytes;
    int64_t blocks, splits;
    chanwise_argument argument; /* without `conv` and the pointers */
} chanwise_tiling;

/* The problem has one input channel per group, and a geometry that fits an int. */
chanwise_job chanwise_job_of(const vox_device *device, const vox_problem *problem);

bool chanwise_is_channels_last(const vox_tensor *tensor);

/* False if the choice does not suit the job or does not fit the device. */
bool chanwise_settle(const chanwise_job *job, const chanwise_choice *choice,
                     chanwise_tiling *tiling);

/* The tensor map for bulk copies of a role's tile. */
vox_tensor_map_shape chanwise_map(const vox_tensor *tensor, const chanwise_format *format,
                                  const chanwise_tile *tile);

/* The splits of a filter gradient. */
vox_partials chanwise_partials(const chanwise_job *job, const chanwise_tiling *tiling);

double chanwise_seconds(const chanwise_job *job, const chanwise_choice *choice,
                        const chanwise_tiling *tiling);

/* Proposes the best block for each worker's tile that can do the job. */
void chanwise_search(vox_offers *offers);

#endif
