/* What the host and the tiled kernel share. Both C11 and CUDA C.
 *
 * Every pass is a matrix product, cut into tiles:
 *
 *                       rows              columns           reduction
 *   forward             pixels of y       k                 taps, c
 *   data gradient       pixels of a phase c                 the phase's taps, k
 *   filter gradient     taps, c           k                 pixels of y
 *
 * A supplies the rows and B the columns. Where windows need no padding, the taps may instead be
 * digits of the channel index, which leaves a product with one tap. */
#ifndef VOX_CUDA_CONV_TILED_ARGUMENT_CUH
#define VOX_CUDA_CONV_TILED_ARGUMENT_CUH

#include "cuda/device/divisor.cuh"
#include "cuda/device/tensor_map.cuh"
#include "ops/conv/conv.cuh"

enum {
    /* How a tensor is read into shared memory. */
    TILED_IM2COL, /* by TMA, channels contiguous */
    TILED_FLAT,   /* the same, where the pixels are evenly spaced and have no taps */
    TILED_PLANAR, /* by TMA, pixels contiguous */
    TILED_COPY,   /* by asynchronous copies of adjacent channels */
    TILED_STREAM, /* the same of adjacent pixels, which no tap shifts along the width */
    TILED_GATHER, /* through registers, at any strides; this also splits f32 into pieces */
    TILED_FILTER, /* by TMA, from [piece][group][k][tap][c]; TF32 has the reduction innermost */
    /* How the output is written, and the residual read. */
    TILED_DIRECT,    /* from the accumulators' registers */
    TILED_BY_ROWS,   /* through shared memory, where a row is contiguous */
    TILED_BY_COLUMNS /* the same, where a column is */
};

enum {
    TILED_DIGITS = 4,
    TILED_MOST_STAGES = 16,
    TILED_SLAB_PITCH = 144, /* 64 16-bit outputs, and 16 bytes that spread the banks */
    TILED_SLAB_BYTES = 64 * TILED_SLAB_PITCH
};

typedef struct tiled_access {
    int mode;
    int vector; /* elements in one access by a thread */
    int across; /* a warp's lanes run across the channels, and not along the pixels */
    int linear; /* a channel's offset is its index times digit_stride[0] */
    int width;  /* channels in one box of shared memory */
} tiled_access;

/* All that is compiled into a kernel. */
typedef struct tiled_shape {
    int channels, columns; /* A's channels and the product's columns, in one group */
    int taps[3], stride[3], dilation[3];
    /* A channel of x is a number whose digits, lowest first, step along these axes of x. */
    int radix[TILED_DIGITS], digit_axis[TILED_DIGITS];
    int consumers, atoms; /* warpgroups that multiply a tile, and atoms of 64 rows in each */
    int sets; /* of consumers. 2 is ping-pong: one stores its tile as the other multiplies */
    int tile_columns;
    int tile_k;   /* the terms of the reduction in one stage */
    int box_taps; /* taps along the width that share one box of A, each at its own first row */
    int pieces;   /* 1, or the 2 or 3 bf16 pieces of an f32 */
    int tf32;     /* f32 is rounded to TF32 instead, in one piece */
    int stages;
    int resident;         /* the steps of a filter that stays in shared memory, if it does */
    int producers, teams; /* warpgroups that load, and the teams in which they take turns */
    int consumer_registers, producer_registers; /* 0: all threads have the same number */
    int cluster;   /* 2: blocks pair up on adjacent row tiles, and each loads half of B for both */
    int partial;   /* the output is f32 partial sums, with no epilogue */
    int has_terms; /* the epilogue has a scale or a bias */
    tiled_access a, b, out, residual;
} tiled_shape;

/* A tensor as pixels by channels. The filter gradient's "pixels" are k and the taps. */
typedef struct tiled_matrix {
    char *data;
    long long pixel_stride[4]; /* in elements: batch, depth, height, width */
    long long digit_stride[TILED_DIGITS];
    long long group_stride;
} tiled_matrix;

/* Work items count, from the fastest: column tile, phase, plane, row tile, group, split. The blocks
 * of a cluster share one. */
typedef struct tiled_schedule {
    unsigned items;
    vox_divisor column_tiles, planes, plane_tiles, groups, splits;
    /* Pixels are numbered over `grid`, and cut into segments that no span crosses. A span is a
     * tile's rows, or one stage of the filter gradient's reduction. */
    vox_divisor grid[3], segment_spans;
    unsigned segment_pixels, spans;
} tiled_schedule;

typedef struct tiled_argument {
    tensor_map a_map, b_map;
    vox_conv conv;
    tiled_matrix a, b, out, residual;
    tiled_schedule schedule;
    int a_size[3], out_size[3];
    int lower[3];            /* where in A the first pixel's lowest tap lies */
    int first_tap, tap_step; /* tap t of the filter is number first_tap + t * tap_step in b_map */
    long long split_stride;  /* elements between the partial sums of two splits */
    /* For a filter in three pieces: a byte for each part of it, not 0 if that has a large value. */
    const char *large_marks;
    int large_mark_count;
} tiled_argument;

#define TILED_COPIES(mode) ((mode) == TILED_COPY || (mode) == TILED_STREAM)

#define TILED_ROWS(shape) (64 * (shape).consumers * (shape).atoms)

/* The last rows of a box with several taps only serve later taps, and give no output. */
#define TILED_HALO(shape) (((shape).box_taps - 1) * (shape).dilation[2])

/* What one TMA instruction takes of a box's pixels, unless it is TILED_IM2COL. */
#define TILED_BOX_PIXELS(mode, pixels)                                                             \
    ((mode) == TILED_PLANAR ? 64 : (pixels) > 256 ? 128 : (pixels))

#define TILED_TERM_BYTES(shape) ((shape).tf32 ? 4 : 2)
#define TILED_A_BYTES(shape) (TILED_TERM_BYTES(shape) * TILED_ROWS(shape) * (shape).tile_k)
#define TILED_B_BYTES(shape) (TILED_TERM_BYTES(shape) * (shape).tile_columns * (shape).tile_k)

/* A step of B is its pieces for each of a box's taps. A stage holds A's pieces and then a step of
 * B, unless all of those are resident, after the stages. Later taps read up to 16 lines past A. */
#define TILED_STEP_BYTES(shape)                                                                    \
    (((shape).pieces * (shape).box_taps * TILED_B_BYTES(shape) + 1023) / 1024 * 1024)
#define TILED_STAGE_BYTES(shape)                                                                   \
    ((shape).pieces * TILED_A_BYTES(shape) +                                                       \
     ((shape).resident ? 2048 * ((shape).box_taps > 1) : TILED_STEP_BYTES(shape)))

/* Then come a slab of output for each consumer, the scales and biases of each one's columns, two
 * barriers for each stage and one for each set. */
#define TILED_TERMS_BYTES(shape)                                                                   \
    ((shape).has_terms * (shape).sets * (shape).consumers * 8 * (shape).tile_columns)
#define TILED_SLABS_BYTES(shape)                                                                   \
    ((shape).out.mode == TILED_DIRECT ? 1024 : (shape).sets * (shape).consumers * TILED_SLAB_BYTES)

#endif
