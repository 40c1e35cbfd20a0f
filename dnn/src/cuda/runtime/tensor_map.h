/* TMA descriptors: what they can describe, their shapes and their encoding. */
#ifndef VOX_CUDA_RUNTIME_TENSOR_MAP_H
#define VOX_CUDA_RUNTIME_TENSOR_MAP_H

#include "planner/device.h"

enum { VOX_TMA_MOST_BOX = 256 }; /* elements along an axis */

/* A tiled TMA descriptor, innermost axis first. What lies out of bounds reads as zero. */
typedef struct vox_tensor_map_shape {
    int element_bytes, rank;
    uint64_t size[5];
    uint64_t stride_bytes[5]; /* [0] is unused */
    uint32_t box[5];
    uint32_t step[5];  /* 0 counts as 1 */
    int swizzle_bytes; /* 0, 32, 64 or 128 */
    /* im2col mode, if `pixels` is not 0: box[0] channels of that many pixels. */
    uint32_t pixels;
    int lower_corner[3], upper_corner[3];
} vox_tensor_map_shape;

/* True if an axis other than the innermost may have this stride, in elements. */
bool vox_tma_can_step(int element_bytes, int64_t stride, int64_t size);

/* Appends an axis. The stride is in elements, and is ignored if the size is 1. */
void vox_tma_add_axis(vox_tensor_map_shape *shape, int64_t size, int64_t stride, int box);

/* A whole tensor, with its channels or else its width innermost. `box` is in NCDHW order. */
bool vox_tma_can_map(const vox_tensor *tensor, bool channels_last);
vox_tensor_map_shape vox_tma_map(const vox_tensor *tensor, bool channels_last, const int box[5]);

/* Writes 128 bytes at `map`, a tensor_map of cuda/device/tensor_map.cuh. Cheap enough for a run. */
vox_status vox_cuda_tensor_map(const vox_plan *plan, const vox_tensor_map_shape *shape,
                               const void *data, void *map);

#endif
