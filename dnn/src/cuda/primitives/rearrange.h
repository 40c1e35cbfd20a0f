/* Copying a tensor to other strides on the GPU, at close to the speed of a plain copy. */
#ifndef VOX_CUDA_PRIMITIVES_REARRANGE_H
#define VOX_CUDA_PRIMITIVES_REARRANGE_H

#include "cuda/primitives/rearrange.cuh"
#include "cuda/runtime/kernel.h"

/* Two tensors of one size and type, each with one more axis outside the five. */
typedef struct vox_rearrangement {
    vox_tensor from, to;
    int64_t groups, from_group_stride, to_group_stride;
    /* The target's contiguous axis has room to be rounded up to 16 bytes, which may be zeroed. */
    bool padded;
    /* 2 or 3: the target is bf16 pieces of f32, `piece_stride` apart. After three come
     * vox_rearrange_marks bytes, which are all 0 unless a value is large (pieces.cuh). */
    int pieces;
    int64_t piece_stride;
    bool tf32; /* the target is rounded to that */
} vox_rearrangement;

/* Part of a plan's state. */
typedef struct vox_rearrange {
    const vox_kernel *kernel;
    vox_launch launch;
    vox_rearrange_argument argument;
} vox_rearrange;

int64_t vox_rearrange_marks(const vox_rearrangement *what);

/* What the copy adds to the time of the kernel that follows it. */
double vox_rearrange_seconds(const vox_device *device, const vox_rearrangement *what);

vox_status vox_rearrange_prepare(vox_plan *plan, const vox_rearrangement *what,
                                 vox_rearrange *copy);

/* An `independent` copy runs beside the work before it, which must be a copy too. */
vox_status vox_rearrange_run(const vox_rearrange *copy, const void *from, void *to,
                             bool independent, void *stream);

#endif
