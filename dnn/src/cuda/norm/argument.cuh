/* What the host tells the normalisation kernels. */
#ifndef VOX_CUDA_NORM_ARGUMENT_CUH
#define VOX_CUDA_NORM_ARGUMENT_CUH

#include "naive/norm_sums.cuh"

enum { NORM_THREADS = 256 };

/* Along which axis an operand's elements are moved together. */
enum { NORM_SINGLY, NORM_BY_CHANNELS, NORM_BY_POSITIONS };

/* A thread holds `channels` by `positions` elements at a time. A block's threads are
 * `channel_lanes` by the rest, with the channels running faster if `channels_last`. */
typedef struct norm_shape {
    int channels, positions, channel_lanes, channels_last;
    int is_one_line;
    int dtype[VOX_ROLES], access[VOX_ROLES];
} norm_shape;

typedef struct norm_argument {
    vox_norm_job job;
    vox_norm_sums sums;
    int steps;  /* that a thread takes through a chunk */
    int blocks; /* of channels */
} norm_argument;

#endif
