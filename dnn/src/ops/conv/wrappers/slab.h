/* Cutting a problem into slabs that can be solved one after another. */
#ifndef VOX_OPS_CONV_WRAPPERS_SLAB_H
#define VOX_OPS_CONV_WRAPPERS_SLAB_H

#include "ops/conv/wrappers/part.h"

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

/* True if one child can take both. */
static inline bool vox_slabs_are_alike(const vox_slab *a, const vox_slab *b) {
    return a->x_size == b->x_size && a->y_size == b->y_size && a->pad_before == b->pad_before;
}

/* The slab as a problem on views of the same operands. */
vox_problem vox_slab_problem(const vox_problem *problem, vox_cut cut, const vox_slab *slab);

/* Where each operand's view in the slab starts. */
void vox_slab_operands(const vox_problem *problem, vox_cut cut, const vox_slab *slab,
                       void *const whole[VOX_ROLES], void *part[VOX_ROLES]);

#endif
