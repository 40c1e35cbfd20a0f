/* Facts about a vox_tensor. */
#ifndef VOX_TENSOR_TENSOR_H
#define VOX_TENSOR_TENSOR_H

#include <stdbool.h>

#include "base/arithmetic.h"
#include "voxdnn/problem.h"

/* The same elements, with two axes in each other's places. */
static inline void vox_swap_axes(vox_tensor *tensor, int a, int b) {
    const vox_tensor before = *tensor;
    tensor->size[a] = before.size[b], tensor->stride[a] = before.stride[b];
    tensor->size[b] = before.size[a], tensor->stride[b] = before.stride[a];
}

/* True if the operand is absent or has no elements. */
static inline bool vox_tensor_is_empty(const vox_tensor *tensor) {
    const int64_t *size = tensor->size;
    return tensor->dtype == VOX_ABSENT || !size[0] || !size[1] || !size[2] || !size[3] || !size[4];
}

/* True if the tensor has no gaps in that layout. Axes of size 1 do not count. */
bool vox_tensor_is_dense(const vox_tensor *tensor, vox_layout layout);

/* The most elements, a power of two of at most 16 bytes, that one aligned access can take along
 * `axis` from any multiple of that count: 1 unless the axis has stride 1, and limited by the
 * alignment and the other axes' strides. The axis's size need not be a multiple of it. */
int vox_tensor_vector(const vox_tensor *tensor, int axis);

/* The alignment that is left when the pointer moves by any multiple of `elements`. */
int32_t vox_alignment_after(const vox_tensor *tensor, int64_t elements);

#endif
