/* The choices that make one variant of the kernel, and what they cost. */
#ifndef VOX_CUDA_CONV_INPLACE_MATMUL_DESIGN_H
#define VOX_CUDA_CONV_INPLACE_MATMUL_DESIGN_H

#include "cuda/conv/inplace_matmul/argument.cuh"
#include "cuda/primitives/reduce.h"

typedef struct vox_matmul_tile {
    int rows, columns, row_warps, column_warps;
} vox_matmul_tile;

/* How a matrix is read: operand.cuh. */
typedef struct vox_matmul_access {
    bool along_terms;
    int vector;
    int64_t step; /* elements between those that adjacent threads read, if vector is 1 */
} vox_matmul_access;

/* What follows from the problem and the device. */
typedef struct vox_matmul_shape {
    const vox_problem *problem;
    const vox_device *device;
    vox_matmul_argument argument; /* but for the tiles and the target */
    int engine, element_bytes;
    int64_t phases, terms; /* the terms of the phase that has most */
    double mean_terms;
    bool wide, channels_innermost, target_along_rows;
    bool scatters; /* adjacent rows of a filter gradient lie far apart in w */
    vox_matmul_access image, factor;
} vox_matmul_shape;

typedef struct vox_matmul_design {
    vox_matmul_tile tile;
    int slices, threads, step, stages;
    int flush_steps;  /* 0: the sums are short enough as they are */
    int shared_bytes; /* may exceed the device's */
    int resident;     /* blocks on one multiprocessor */
    int64_t blocks;   /* of one slice */
} vox_matmul_design;

vox_matmul_shape vox_matmul_shape_of(const vox_device *device, const vox_problem *problem);

/* The engine's tiles. The last has no rows. */
const vox_matmul_tile *vox_matmul_tiles(const vox_matmul_shape *shape);

vox_matmul_design vox_matmul_design_of(const vox_matmul_shape *shape, vox_matmul_tile tile,
                                       int slices);
vox_partials vox_matmul_partials(const vox_matmul_shape *shape, int slices);
double vox_matmul_seconds(const vox_matmul_shape *shape, const vox_matmul_design *design);

#endif
