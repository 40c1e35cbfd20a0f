/* Cutting a problem into slabs that can be solved one after another. */
#ifndef VOX_CUDA_CONV_RELAYOUT_SLAB_H
#define VOX_CUDA_CONV_RELAYOUT_SLAB_H

#include "ops/conv/conv.h"

/* Slabs take `length` samples if `axis` is 0. Otherwise they take one sample, and `length` places
 * on that axis of the activations that the pass walks: x in the data gradient, else y. */
typedef struct vox_cut {
    int32_t axis, length;
} vox_cut;

/* A slab's part of x and of y, along the cut's axis. */
typedef struct vox_slab {
    int64_t sample; /* 0 in a cut along the batch */
    int64_t x_first, x_size, y_first, y_size;
    int64_t pad_before;
} vox_slab;

/* True if the problem's padding and frames let it be cut along that axis of its tensors. */
bool vox_can_cut(const vox_problem *problem, int axis);

/* How many places a cut along that axis divides. */
int64_t vox_cut_extent(const vox_problem *problem, int axis);

int64_t vox_slab_count(const vox_problem *problem, vox_cut cut);

/* A slab that reads only padding has a size below 1. */
vox_slab vox_slab_at(const vox_problem *problem, vox_cut cut, int64_t number);

/* The slab as a problem on views of the same operands. */
vox_problem vox_slab_problem(const vox_problem *problem, vox_cut cut, const vox_slab *slab);

/* Bytes from an operand's pointer to its view in the slab. */
int64_t vox_slab_offset(const vox_problem *problem, vox_cut cut, const vox_slab *slab,
                        vox_role role);

#endif
