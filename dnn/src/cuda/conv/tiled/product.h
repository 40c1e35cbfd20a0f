/* A convolution pass as a matrix product (shape.cuh), before any tiling is chosen. */
#ifndef VOX_CUDA_CONV_TILED_PRODUCT_H
#define VOX_CUDA_CONV_TILED_PRODUCT_H

#include "cuda/conv/tiled/shape.cuh"
#include "cuda/primitives/rearrange.h"
#include "cuda/primitives/reduce.h"

/* A tensor as pixels by channels. */
typedef struct tiled_tensor {
    tiled_matrix matrix;
    int64_t pixels[4], radix[TILED_DIGITS], channels, groups;
    int64_t widest; /* the elements in an access that the pointer's alignment allows */
    bool linear;
} tiled_tensor;

typedef struct tiled_product {
    const vox_problem *problem;
    vox_conv conv;
    bool gradient;     /* of the filter */
    bool unfolded;     /* the taps are digits of the channel index */
    tiled_shape shape; /* its geometry alone */
    int64_t grid[4];   /* pixels, of one phase */
    int64_t phases, taps;
    int lower[3];
    int reach[3]; /* the largest tap offset */
    tiled_tensor a, b, out, residual;
} tiled_product;

/* True if taps can be digits: no window meets padding, and no two that are written overlap. */
bool tiled_can_unfold(const vox_problem *problem);

/* The problem must outlive the product. */
tiled_product tiled_product_of(const vox_problem *problem, bool unfolded);

/* The role of A or B. */
vox_role tiled_role_of(const tiled_product *product, bool b);

/* Where partial sums go, and the same as an output. */
vox_partials tiled_partials(const tiled_product *product, int splits);
tiled_tensor tiled_partial_tensor(const tiled_product *product, const vox_partials *partials);

/* The copy that gives TMA a filter it can read, and the filter as that copy leaves it. */
vox_rearrangement tiled_packing(const tiled_product *product, const tiled_shape *shape);
tiled_tensor tiled_packed_tensor(const tiled_product *product, const vox_rearrangement *packing);

#endif
