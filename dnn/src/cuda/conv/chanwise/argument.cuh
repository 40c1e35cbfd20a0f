/* What the host hands to the channel-wise kernels. The shape of a block is a run-time argument, so
 * that it can fit any volume without another compilation. */
#ifndef VOX_CUDA_CONV_CHANWISE_ARGUMENT_CUH
#define VOX_CUDA_CONV_CHANWISE_ARGUMENT_CUH

#include "cuda/conv/chanwise/axis.cuh"
#include "cuda/device/divisor.cuh"
#include "cuda/device/tensor_map.cuh"
#include "ops/conv/conv.cuh"

enum {
    CHANWISE_BATCH = 4,         /* table entries that a thread reads at once */
    CHANWISE_MATRIX_PITCH = 76, /* sums from one matrix's 9 diagonals to the next, in other banks */
};

/* A block's part of one plane in shared memory: [channel][row][column] if planar, else
 * [row][column][channel]. Pitches are in bytes. */
typedef struct chanwise_tile {
    int channels, rows, columns;
    vox_divisor channel_pitch, row_pitch;
    int bytes, box_bytes; /* in all, and of a bulk copy */
    int table, batches;   /* where the copies' offsets lie in shared memory, and how many batches */
    long long span;       /* the tensor's bytes, where rows are skewed */
    int zeros;            /* the offset of a row of them, where rows are joined */
    /* For banded kernels: where two planar copies lie if the tile is not planar, and the pitches
     * of whichever is. */
    int planar, planar_channel_pitch, planar_row_pitch;
} chanwise_tile;

typedef struct chanwise_argument {
    tensor_map source_map, gradient_map;
    vox_conv conv;
    chanwise_tile source, gradient;
    /* A block's workers, which are threads or warps, along channels, height and width. */
    vox_divisor lanes, rows, columns;
    int rows_first;        /* after the channels, neighbouring workers differ in row */
    vox_divisor blocks[4]; /* along channels, width, height and depth; then comes the batch */
    int run;               /* the steps along depth in which a block completes outputs */
    int size[3];           /* the output's */
    int filter, terms, ring, out, out_table; /* offsets in shared memory */
    int stages, stage_bytes;
    int out_row_pitch, out_channel_pitch; /* of a banded kernel's sums, in bytes */
    int out_bytes;                        /* of one plane of them */
    int barriers;                         /* one for each stage, where copies are in bulk */
    void *sums; /* the filter gradient's splits: [split][channel][tap], then [split][channel] */
    long long bias_offset;
} chanwise_argument;

#endif
