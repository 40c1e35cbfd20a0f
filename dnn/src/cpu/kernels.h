/* The micro-kernels, as one table for each instruction set and arithmetic type.
 *
 * "Real" is that type: f64 for f64 problems and f32 for all others. Pitches, strides and offsets
 * count elements. Only `load` and `store` touch the caller's tensors with vectors; the other
 * kernels work on whole vectors in scratch memory, where lanes past the data may hold anything. */
#ifndef VOX_CPU_KERNELS_H
#define VOX_CPU_KERNELS_H

#include "common/conv.h"

enum {
    VOX_VECTOR_BYTES = 64,   /* the widest vector, and a cache line */
    VOX_STENCIL_OUTPUTS = 8, /* vectors that a stencil computes at once */
    VOX_STENCIL_TAPS = 7,    /* the longest run of taps that share their loads */
    VOX_MAX_ITEMS = 9,       /* in any product shape */
};

/* A matrix that moves between a tensor of any type and a tile of reals. */
typedef struct vox_move {
    char *memory;
    void *tile;
    vox_dtype dtype;
    int64_t rows, columns;
    int64_t memory_row, memory_column, tile_row, tile_column;
} vox_move;

/* sums[item][j] = the sum over steps of scattered[items[item] + steps[step]] * packed[step][j].
 * `items` and `sums` have room for a whole number of the shape's items. */
typedef struct vox_product {
    const void *scattered, *packed;
    const int64_t *items, *steps;
    int64_t item_count, step_count;
    int64_t packed_pitch; /* from step to step */
    void *sums;
    int64_t item_pitch, sum_pitch; /* in sums, from item to item and from j to j */
    bool add;                      /* to what sums holds */
    const vox_multiplier *multiplier;
} vox_product;

/* Which operands of a product are vectors. A scalar is broadcast. */
typedef enum vox_product_kind {
    VOX_PACKED_VECTORS,
    VOX_SCATTERED_VECTORS,
    VOX_PAIRED_VECTORS, /* both */
    VOX_TABLE_VECTORS,  /* as VOX_PACKED_VECTORS, through the multiplier */
} vox_product_kind;

/* A block of `items` x `width` vectors of sums that stays in registers. */
typedef struct vox_product_shape {
    vox_product_kind kind;
    int items, width;
    void (*run)(const vox_product *job);
} vox_product_shape;

/* Taps that lie one output's pitch apart in the data, so that outputs share their loads. */
typedef struct vox_tap_run {
    int64_t offset; /* of the first tap, in the data */
    int64_t weight; /* the first tap's number */
} vox_tap_run;

/* Each item is VOX_STENCIL_OUTPUTS vectors, `data_pitch` apart in the data. */
typedef struct vox_stencil {
    const void *data, *weights;
    void *sums;
    const int64_t *data_items, *sum_items;
    int64_t item_count, data_pitch, sum_pitch;
    const vox_tap_run *runs;               /* sorted by length */
    const int64_t *run_count;              /* by length - 1 */
    int64_t weight_step;                   /* in tap numbers, along a run */
    int64_t channels, channel_pitch, taps; /* channels are summed, and have `taps` weights each */
    bool add;
} vox_stencil;

/* One plane of 2x2 output tiles on its way to or from Winograd's 16 points. */
typedef struct vox_transform {
    void *plane[2];   /* channels last; the second may be NULL */
    int sign[2];      /* of each plane; the input transform takes the first as 1 */
    bool add[2];      /* the output transform adds to what the plane holds */
    int64_t pitch[2]; /* of a plane's rows and columns */
    int64_t tiles[2], channels;
    void *points;
    int64_t point_pitch, tile_pitch;
} vox_transform;

/* One vector of filters, [channel][depth][3][3][lane], on its way to Winograd's points. */
typedef struct vox_filter_transform {
    const void *taps;
    int64_t channels;
    int depth; /* 1 gives 16 points, 3 gives 64 */
    void *points;
    int64_t point_pitch, channel_pitch;
} vox_filter_transform;

/* The epilogue, in place, on rows of sums. Channels run along the rows or from row to row. */
typedef struct vox_epilogue {
    void *sums;
    const void *scale, *bias, *residual; /* each may be NULL; the residual is laid out as sums */
    int64_t rows, columns, pitch;
    bool channels_last;
    vox_activation activation;
    double slope;
} vox_epilogue;

typedef struct vox_kernels {
    int lanes, real_size;
    void (*load)(const vox_move *move);
    void (*store)(const vox_move *move);
    const vox_product_shape *shapes;            /* ends with a NULL `run` */
    void (*stencil[2])(const vox_stencil *job); /* with scalar weights, and with a vector of them */
    void (*transform_input)(const vox_transform *job);
    bool (*transform_output)(const vox_transform *job); /* true if all that it wrote is finite */
    void (*transform_filter)(const vox_filter_transform *job);
    void (*epilogue)(const vox_epilogue *job);
    /* Adds up rows, in order, into `total`. */
    void (*add_rows)(void *total, const void *rows, int64_t count, int64_t pitch, int64_t columns,
                     bool add);
} vox_kernels;

typedef struct vox_instruction_set {
    const char *name;
    bool (*is_supported)(void);
    const vox_kernels *f32, *f64;
} vox_instruction_set;

/* Those that this build has, best first. The last runs anywhere, and a NULL name follows it. */
extern const vox_instruction_set vox_instruction_sets[];

#endif
