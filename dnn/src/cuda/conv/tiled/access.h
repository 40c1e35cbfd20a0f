/* The fastest way to read or write each tensor of a product, and the TMA maps that go with it. */
#ifndef VOX_CUDA_CONV_TILED_ACCESS_H
#define VOX_CUDA_CONV_TILED_ACCESS_H

#include "cuda/conv/tiled/product.h"
#include "cuda/runtime/tensor_map.h"

/* For A, or the filter gradient's B, in boxes of `width` channels. `shape` has its tiling. */
tiled_access tiled_reading(const tiled_product *product, const tiled_shape *shape, bool b,
                           int width);

tiled_access tiled_writing(const tiled_product *product, const tiled_shape *shape,
                           const tiled_tensor *out);

/* For the residual, which takes the output's way through shared memory if it can. */
tiled_access tiled_adding(const tiled_product *product, const tiled_shape *shape);

/* True if TMA can read the filter as it is. */
bool tiled_filter_is_readable(const tiled_tensor *filter);

/* Elements from one tap of such a filter to the next; negative if it is flipped. */
int64_t tiled_tap_stride(const tiled_tensor *filter);

/* The map of A or B. `tensor` is the packed filter, if there is one. */
vox_tensor_map_shape tiled_map_of(const tiled_product *product, const tiled_shape *shape, bool b,
                                  const tiled_tensor *tensor);

#endif
