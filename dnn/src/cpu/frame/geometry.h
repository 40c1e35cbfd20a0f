/* A problem as the tuned CPU algorithms see it: seven dimensions, and boxes within them.
 *
 * The batch is one more axis, with a single tap. The four axes are sorted so that the last is the
 * finest in x, whatever the layout, and neighbours that the filter does not span are merged. */
#ifndef VOX_CPU_FRAME_GEOMETRY_H
#define VOX_CPU_FRAME_GEOMETRY_H

#include "cpu/runtime/device.h"
#include "ops/conv/conv.h"

/* Dimensions 0 to 3 are the axes. Filters and channels count within a group. */
enum {
    VOX_AXES = 4,
    VOX_GROUP = 4,
    VOX_FILTER,
    VOX_CHANNEL,
    VOX_DIMS,
    VOX_OPERANDS = VOX_FRAMES + 1
};

typedef struct vox_axis {
    char name; /* 'n', 'd', 'h' or 'w' */
    int64_t in, taps, stride, dilation, pad, frames;
    int padding;
} vox_axis;

/* The positions from the first that so many outputs read to the last. */
static inline int64_t vox_span(const vox_axis *axis, int64_t outputs) {
    return (outputs - 1) * axis->stride + (axis->taps - 1) * axis->dilation + 1;
}

typedef struct vox_geometry {
    const vox_cpu *cpu;
    const vox_kernels *kernels;
    const vox_problem *problem;
    vox_axis axis[VOX_AXES];
    int64_t size[VOX_DIMS]; /* the axes' are y's */
    int64_t taps;           /* of all axes together */
    int64_t stride[VOX_OPERANDS][VOX_DIMS];
} vox_geometry;

typedef struct vox_box {
    int64_t first[VOX_DIMS], size[VOX_DIMS];
} vox_box;

/* A geometry with the pointers of one run. A flipped filter's is that of its last tap. */
typedef struct vox_operands {
    const vox_geometry *geometry;
    char *data[VOX_OPERANDS];
} vox_operands;

/* For a forward pass or a filter gradient. The problem must outlive the result. */
vox_geometry vox_geometry_of(const vox_handle *handle, const vox_problem *problem);

vox_operands vox_operands_of(const vox_geometry *geometry, void *const operand[VOX_ROLES]);

/* True if the channels of x lie closer together than its positions. */
bool vox_has_channels_last(const vox_geometry *geometry);

/* True if the batch is the finest axis, or would be with more samples. */
bool vox_has_batch_last(const vox_geometry *geometry);

/* The index along each axis of a tap, from its number in row-major order. */
void vox_tap_indices(const vox_geometry *geometry, int64_t number, int64_t index[VOX_AXES]);

/* The same groups, filters and channels, with all taps in place of the positions. */
vox_box vox_filter_box(const vox_geometry *geometry, vox_box box);

/* Along one dimension, makes `part` at most `most` of `whole`, from `offset` on. */
static inline void vox_narrow_box(vox_box *part, const vox_box *whole, int dim, int64_t offset,
                                  int64_t most) {
    part->first[dim] = whole->first[dim] + offset;
    part->size[dim] = vox_min(most, whole->size[dim] - offset);
}

static inline bool vox_has(const vox_geometry *geometry, vox_role role) {
    return geometry->problem->operand[role].dtype != VOX_ABSENT;
}

/* The type that the kernels compute in. */
static inline vox_dtype vox_real_dtype(const vox_geometry *geometry) {
    return geometry->kernels->real_size == sizeof(double) ? VOX_F64 : VOX_F32;
}

static inline bool vox_holds_reals(const vox_geometry *geometry, vox_role role) {
    return geometry->problem->operand[role].dtype == vox_real_dtype(geometry);
}

static inline int64_t vox_volume(const int64_t size[VOX_AXES]) {
    return size[0] * size[1] * size[2] * size[3];
}

/* The address of real number `offset`. */
static inline void *vox_real_at(const vox_geometry *geometry, const void *reals, int64_t offset) {
    return (char *)reals + offset * geometry->kernels->real_size;
}

#endif
