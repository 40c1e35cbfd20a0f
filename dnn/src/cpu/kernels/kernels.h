/* The micro-kernels, as one table for each instruction set and arithmetic type.
 *
 * "Real" is that type: f64 for f64 problems and f32 for all others. Pitches, strides and offsets
 * count elements. Unless it says that it takes a tensor, a kernel works on whole vectors in scratch
 * memory, where lanes past the data may hold anything. */
#ifndef VOX_CPU_KERNELS_KERNELS_H
#define VOX_CPU_KERNELS_KERNELS_H

#include "tensor/tensor.h"

enum {
    VOX_VECTOR_BYTES = 64,   /* the widest vector, and a cache line */
    VOX_STENCIL_OUTPUTS = 8, /* vectors that a stencil computes at once */
    VOX_STENCIL_TAPS = 7,    /* the longest run of taps that share their loads */
    VOX_STRETCH_STEPS = 32,  /* of a product, between prefetches */
    VOX_CHAIN = 96,          /* terms added in turn, in whole stretches. See totals.h */
    VOX_PART_TERMS = 768,    /* the most that one call to a kernel may add to a sum */
    VOX_SHIFTED_VECTORS = 8, /* that add_shifted takes at a time */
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

/* Cache lines for the kernels to prefetch, a few before each stencil or stretch of steps. */
typedef struct vox_lookahead {
    const char **lines;
    int64_t count, room, done, per_pause;
} vox_lookahead;

/* sums[item][j] = the sum over steps of scattered[items[item] + steps[step]] * packed[step][j].
 * `items` and `sums` have room for a whole number of the shape's items. */
typedef struct vox_product {
    const void *scattered, *packed;
    const int64_t *items, *steps;
    int64_t item_count, step_count;
    int64_t chain;        /* steps added in turn, in whole stretches; 0 for VOX_CHAIN */
    int64_t packed_pitch; /* from step to step */
    void *sums;
    int64_t item_pitch, sum_pitch; /* in sums, from item to item and from j to j */
    /* For vectors of filters, sums may be a tensor. These then take the place of `item_pitch`, and
     * only `columns` reals of each item are touched. */
    const int64_t *sum_items;
    int64_t columns;
    bool add; /* to what sums holds */
    const vox_multiplier *multiplier;
    vox_lookahead *lookahead; /* may be NULL */
    const void *next_packed;  /* NULL, or the next call's `packed`, which is as long */
} vox_product;

static inline int64_t vox_count_stretches(int block_items, int64_t items, int64_t steps) {
    return vox_ceil_div(items, block_items) * vox_ceil_div(steps, VOX_STRETCH_STEPS);
}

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
    int64_t offset;   /* of the first tap, in the data */
    int64_t weight;   /* the first tap's number */
    int64_t index[4]; /* and its place along each axis */
} vox_tap_run;

/* Each item is VOX_STENCIL_OUTPUTS vectors, `data_pitch` apart in the data. */
typedef struct vox_stencil {
    const void *data, *weights;
    void *sums;
    const int64_t *data_items, *sum_items;
    int64_t item_count, data_pitch, sum_pitch;
    const vox_tap_run *runs;               /* sorted by length */
    int64_t run_count[VOX_STENCIL_TAPS];   /* by length - 1 */
    int64_t weight_step;                   /* in tap numbers, along a run */
    int64_t channels, channel_pitch, taps; /* channels are summed, and have `taps` weights each */
    bool add;
    vox_lookahead *lookahead;
} vox_stencil;

typedef struct vox_row_run {
    int64_t offset, along; /* of the first tap: in all, and along the row */
    int64_t weight;        /* the offset of its weights */
} vox_row_run;

/* Stencils for one row of outputs, on a tensor's own memory. Taps past a row's ends are skipped. */
typedef struct vox_row {
    const void *data, *weights;
    void *sums;
    const vox_row_run *runs, *runs_end[VOX_STENCIL_TAPS]; /* sorted by length */
    const int64_t *fresh, *fresh_end; /* the offsets of runs that the next row is first to read */
    int64_t next_sums;                /* and of its sums */
    int64_t share; /* of each such run, that one vector of a stencil prefetches */
    int64_t outputs, channels, filters;
    int64_t start, span,
        length; /* offsets along the row: the first tap's, a stencil's last, the end */
    int64_t data_pitch, sum_pitch; /* from output to output */
    int64_t sum_filter_pitch;
    int64_t weight_pitch, vector_pitch, filter_pitch; /* of the weights; the first along a run */
} vox_row;

/* One plane of output tiles on its way to or from Winograd's points: 16 for a tile of 2x2, and 4
 * for one of two rows and one column. */
typedef struct vox_transform {
    int tile_width;   /* with 1, the input transform takes one column of tiles */
    void *plane[2];   /* channels last; the second may be NULL */
    int sign[2];      /* of each plane; the input transform takes the first as 1 */
    bool add[2];      /* the output transform adds to what the plane holds */
    int64_t pitch[2]; /* of a plane's rows and columns */
    int64_t tiles[2], channels;
    void *points;
    int64_t point_pitch, tile_pitch;
} vox_transform;

/* One vector of filters, [channel][depth][3][width][lane], on its way to Winograd's points. */
typedef struct vox_filter_transform {
    const void *taps;
    int64_t channels, taps_pitch; /* from channel to channel */
    int depth, width; /* each is 1, or 3 for four times the points; depth 3 needs width 3 */
    void *points;
    int64_t point_pitch, channel_pitch;
} vox_filter_transform;

/* What Winograd's guard has seen of one vector of filters. It starts as zeros. */
typedef struct vox_survey {
    char first[VOX_VECTOR_BYTES], largest[VOX_VECTOR_BYTES]; /* of the first piece, and of all */
    char lack[VOX_VECTOR_BYTES], zeros[VOX_VECTOR_BYTES];
    bool begun;
} vox_survey;

/* A run of positions, each to get the sums of |x| and of x^2 over its channels. */
typedef struct vox_measure {
    const void *data;
    int64_t count, pitch, channels, channel_pitch; /* one of the pitches is 1 */
    void *sizes, *squares;
} vox_measure;

typedef struct vox_range {
    double least, most;
} vox_range;

/* The epilogue, in place, on rows of sums. Channels run along the rows or from row to row. */
typedef struct vox_epilogue {
    void *sums;
    const void *scale, *bias, *residual; /* each may be NULL; the residual is laid out as sums */
    int64_t rows, columns, pitch;
    bool channels_last;
    vox_activation activation;
    double slope;
} vox_epilogue;

/* Rows of reals, in scratch memory or in a tensor. Only the columns of its tile are touched. */
typedef struct vox_plane {
    void *data; /* NULL if absent */
    int64_t pitch;
    int64_t next; /* from this tile to the next, to prefetch */
} vox_plane;

/* Some channels and positions of a normalisation. Its lists of reals run to whole vectors. */
typedef struct vox_norm_tile {
    int64_t rows, columns;
    bool channels_across, sets_across; /* they change from column to column, and not with the row */
    const void *scale, *bias;
    const void *mean, *mean_rest, *rstd; /* the second is what rounding took from the first */
    const void *gradient_mean, *product_mean;
    bool frozen; /* those two do not count */
    vox_plane x, y, residual;
    vox_plane standard, gradient,
        dx; /* x standardised, and the gradient of the activation's input */
    vox_activation activation;
    double slope;
} vox_norm_tile;

/* Sums for each column of a tile, or for each row. */
typedef struct vox_tile_sums {
    bool across;
    void *centre, *first, *second;
} vox_tile_sums;

typedef struct vox_kernels {
    int lanes, real_size;
    void (*load)(const vox_move *move);
    void (*store)(const vox_move *move);
    const vox_product_shape *shapes;            /* ends with a NULL `run` */
    void (*stencil[2])(const vox_stencil *job); /* with scalar weights, and with a vector of them */
    void (*row[2])(const vox_row *job);         /* adding up the channels, and keeping them apart */
    void (*transform_input)(const vox_transform *job);
    void (*transform_output)(const vox_transform *job);
    void (*transform_filter)(const vox_filter_transform *job);
    /* Takes a multiple of three vectors. */
    void (*survey_weights)(vox_survey *survey, const void *weights, int64_t count);
    double (*needed_spread)(const vox_survey *survey); /* infinite if none will do */
    void (*measure_positions)(const vox_measure *job);
    /* Replaces each value with the sum of those at the shifts from it, which are not negative. */
    void (*add_shifted)(void *values, int64_t count, const int64_t *shifts, int64_t shift_count);
    /* Replaces the sizes with spreads, and gives the range of those at the rising places. */
    vox_range (*find_spreads)(void *sizes, const void *squares, const int64_t *places,
                              int64_t count);
    void (*epilogue)(const vox_epilogue *job);
    /* Adds up rows, in order, into `total`. */
    void (*add_rows)(void *total, const void *rows, int64_t count, int64_t pitch, int64_t columns,
                     bool add);
    /* Adds the sums to the totals, and leaves in them what that rounded off. */
    void (*carry)(void *totals, void *sums, int64_t count);
    /* Sums x's distances to a centre, and their squares. That is their own rough mean, or else 0.
     */
    void (*sum_distances)(const vox_norm_tile *tile, const vox_tile_sums *sums, bool centred);
    void (*normalise)(const vox_norm_tile *tile);     /* writes y */
    void (*differentiate)(const vox_norm_tile *tile); /* writes `standard` and `gradient` */
    /* Sums the gradient, and that times `standard`. Sums over channels take each one's scale. */
    void (*sum_gradients)(const vox_norm_tile *tile, const vox_tile_sums *sums);
    void (*propagate)(const vox_norm_tile *tile); /* writes dx */
} vox_kernels;

typedef struct vox_instruction_set {
    const char *name;
    bool (*is_supported)(void);
    const vox_kernels *f32, *f64;
} vox_instruction_set;

/* Those that this build has, best first. The last runs anywhere, and a NULL name follows it. */
extern const vox_instruction_set vox_instruction_sets[];

#endif
