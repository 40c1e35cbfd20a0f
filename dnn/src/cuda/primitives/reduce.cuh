/* What the host and the kernels of a split reduction share. */
#ifndef VOX_CUDA_PRIMITIVES_REDUCE_CUH
#define VOX_CUDA_PRIMITIVES_REDUCE_CUH

#include "ops/conv/conv.cuh"

/* Where partial sums lie, in sums: f64 for an f64 problem, else f32. Each split holds a sum for
 * every output, and gaps are never read. Fastest where the axis of stride 1 has a size, and all
 * else a stride, that is a multiple of 4. */
typedef struct vox_partials {
    int splits;
    long long split_stride;
    /* Along the output's axes. For a filter gradient the first counts k within the group. */
    long long stride[5];
    long long group_stride; /* the filter gradient's alone */
    /* Channel k of bias split s is at bias_offset + s * (all output channels) + k. */
    int bias_splits, has_bias_sums; /* 0: vox_reduce_run fills the bias splits from y */
    long long bias_offset;
    int recomputes; /* a total of +Inf is taken again from the operands */
} vox_partials;

enum { VOX_REDUCE_THREADS = 256, VOX_REDUCE_AXES = 6, VOX_BIAS_LOADS = 8 };

/* y as sum_bias walks it. A piece of a row is VOX_BIAS_LOADS loads by each lane of a warp. */
typedef struct vox_bias_rows {
    long long size[5], stride[5];
    long long row_pieces, pieces;
} vox_bias_rows;

typedef struct vox_reduce_shape {
    vox_partials partials;
    unsigned size[VOX_REDUCE_AXES]; /* in the partial sums' order, innermost first, in vectors */
    long long columns;              /* their product */
    int ways;                       /* threads that share one column's splits */
    unsigned output_blocks;         /* the blocks after these add the bias gradient */
    vox_bias_rows bias_rows;
} vox_reduce_shape;

typedef struct vox_reduce_argument {
    vox_conv conv;
    vox_reduce_shape shape;
    void *sums;
} vox_reduce_argument;

#endif
