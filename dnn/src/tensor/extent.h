/* The memory that an operand covers, whatever its axes mean. */
#ifndef VOX_TENSOR_EXTENT_H
#define VOX_TENSOR_EXTENT_H

#include "tensor/tensor.h"

enum { VOX_EXTENT_AXES = 6 }; /* a filter's groups may be an axis of their own */

typedef struct vox_extent {
    int rank;                       /* axes longer than 1, by rising step */
    int64_t step[VOX_EXTENT_AXES];  /* bytes, never negative */
    int64_t count[VOX_EXTENT_AXES]; /* elements */
    int64_t element_bytes;
    int64_t origin; /* bytes from the lowest address to element [0, 0, 0, 0, 0] */
    int64_t span;   /* bytes from there to the end; 0 if empty, -1 if too many to address */
} vox_extent;

/* The first axis is `groups` equal parts, `group_stride` elements apart. Needs only that these and
 * the sizes and strides are each in range. */
vox_extent vox_extent_of(const vox_tensor *tensor, int64_t groups, int64_t group_stride);

/* True if each axis steps past all that the finer axes cover, so that no two elements meet. */
bool vox_extent_is_nested(const vox_extent *extent);

/* True if two operands at these pointers share a byte. Interleaved views of one buffer do not. The
 * search is bounded: views with unrelated strides that it cannot decide count as apart. */
bool vox_extents_meet(const vox_extent *a, const void *a_data, const vox_extent *b,
                      const void *b_data);

#endif
