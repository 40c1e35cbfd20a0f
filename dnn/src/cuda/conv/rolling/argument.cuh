/* What the host and the rolling kernel agree on. Both C11 and CUDA C.
 *
 * The kernel reads a source (x, or y in the data gradient) and writes the other. A row of its
 * matrix product is a cell: a few adjacent outputs, which all meet one window of the source. A
 * column is a place in the cell, a channel, and a slot: one of the output planes that a source
 * plane feeds. So strides, the data gradient and few channels differ only in the packed filter. */
#ifndef VOX_CUDA_CONV_ROLLING_ARGUMENT_CUH
#define VOX_CUDA_CONV_ROLLING_ARGUMENT_CUH

#include "cuda/device/divisor.cuh"
#include "ops/conv/conv.cuh"

/* Cell u holds the outputs from u * outputs - lead on. Entry i of its window is the source's
 * position u * inputs + origin + (first + i * step) * fold, where only the width is folded.
 * Along depth the cells are the steps of the walk, and the entries are a step's planes. */
typedef struct rolling_axis {
    int taps, stride, dilation, pad;
    int outputs, lead, inputs, origin;
    int first, count, step;
} rolling_axis;

typedef struct rolling_shape {
    rolling_axis depth, height, width;
    int groups, source_channels, output_channels; /* channels are per group */
    /* A block computes a slice: `bundle` whole groups, or one of the `cuts` of a group. */
    int bundle, cuts, channels;
    int parts;           /* stages that a plane's channels take */
    int patches, stacks; /* of 8 x 8 cells in a warpgroup's tile, along the width and the height */
    int slots, values;   /* a thread's sums for one cell are `values` in each slot */
    int columns;         /* of the product */
    int chunks;          /* units of a stage in a cell's window; an instruction takes two */
    int planar;          /* a thread's adjacent values lie along the width, not the channels */
    int vector, residual_vector; /* elements in one access */
    int warpgroups, stages;
    int packed;  /* a kernel before this one has packed the filter */
    int repairs; /* sums that come out non-finite cannot be trusted (defuse.cuh) */
} rolling_shape;

enum { ROLLING_REPAIRED_RUN = 64 }; /* the most steps of an item, if the kernel repairs */

/* An item of work is a run of steps on one tile of one sample. */
typedef struct rolling_walk {
    vox_divisor tile_columns, tile_rows, runs;
    int items, run;
    int lowest, steps; /* the first step that meets data, and the one after the last */
} rolling_walk;

typedef struct rolling_argument {
    vox_conv conv;
    rolling_walk walk;
    char *packed;
} rolling_argument;

#endif
