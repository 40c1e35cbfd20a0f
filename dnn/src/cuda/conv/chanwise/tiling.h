/* How a channel-wise problem is cut into blocks, and what follows from a cut. */
#ifndef VOX_CUDA_CONV_CHANWISE_TILING_H
#define VOX_CUDA_CONV_CHANWISE_TILING_H

#include "cuda/conv/chanwise/arguments.cuh"
#include "cuda/primitives/reduce.h"
#include "cuda/runtime/tensor_map.h"

/* A problem in the kernels' terms. In a filter gradient the "output" is y. */
typedef struct chanwise_job {
    const vox_device *device;
    vox_problem problem; /* its batch and depth may have changed places */
    vox_role source, output;
    bool is_gradient; /* of the filter */
    bool channels_first;
    chanwise_axis axis[3];
    int spacing;            /* interleaved walks along a dilated depth */
    int multiplier, summed; /* filters per group, and source channels per output channel */
    int channels, bytes, sum_bytes;
    int size[3];       /* the output's */
    bool short_chains; /* an f32 sum is long enough to be added in two levels */
} chanwise_job;

/* The choices. A variant is named after the first four. */
typedef struct chanwise_tiling {
    int banded;                  /* workers are warps on tensor cores, and not threads */
    int channels, height, width; /* a worker's outputs in a plane */
    int lanes, rows, columns;    /* a block's workers */
    int runs;                    /* the pieces of a walk along depth */
    int stages;                  /* in the ring */
    int bulk;                    /* tiles arrive in bulk copies */
} chanwise_tiling;

/* The arguments of ring.cuh's tile_format. */
typedef struct chanwise_format {
    int vector, pixel, margin, skewed, joined;
} chanwise_format;

typedef struct chanwise_layout {
    chanwise_format source, gradient;
    bool wide_offsets, resident, folded;
    int part_taps, parts, part_pitch, filter_pitch, out_vector;
    int most_threads; /* the launch bound, which caps the registers */
    int threads, shared_bytes;
    int64_t blocks, slices;
    chanwise_arguments arguments; /* without `conv` and the pointers */
} chanwise_layout;

/* The problem has one input channel per group, and a geometry that fits an int. */
void vox_chanwise_job(const vox_device *device, const vox_problem *problem, chanwise_job *job);

bool vox_chanwise_is_channels_last(const vox_tensor *tensor);

/* False if the tiling does not suit the job or does not fit the device. */
bool vox_chanwise_lay_out(const chanwise_job *job, const chanwise_tiling *tiling,
                          chanwise_layout *layout);

/* The tensor map for bulk copies of a role's tile. */
vox_tensor_map_shape vox_chanwise_map(const vox_tensor *tensor, const chanwise_format *format,
                                      const chanwise_tile *tile);

/* The slices of a filter gradient. */
vox_partials vox_chanwise_partials(const chanwise_job *job, const chanwise_layout *layout);

double vox_chanwise_seconds(const chanwise_job *job, const chanwise_tiling *tiling,
                            const chanwise_layout *layout);

enum { CHANWISE_MOST_TILINGS = 64 };

/* The best block for each worker's tile that can do the job. Returns their count. */
int vox_chanwise_search(const chanwise_job *job, chanwise_tiling tilings[CHANWISE_MOST_TILINGS]);

#endif
