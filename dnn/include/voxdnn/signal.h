/* Filtering an array along chosen axes, as SciPy, ArrayFire and Eigen do it. The library maps each
 * case onto a convolution problem over the caller's own memory, so the usual planner, options and
 * promises apply. docs/signal.md shows each call beside those libraries' own. */
#ifndef VOXDNN_SIGNAL_H
#define VOXDNN_SIGNAL_H

#include "voxdnn/plan.h"

enum { VOX_SIGNAL_RANK = 8 };

typedef struct vox_signal_array {
    int32_t rank;
    int32_t alignment; /* bytes that the pointer is promised to be a multiple of; 0: an element's */
    int64_t size[VOX_SIGNAL_RANK];   /* each below 2^31 */
    int64_t stride[VOX_SIGNAL_RANK]; /* in elements; may be negative, and zero in an input */
} vox_signal_array;

typedef enum vox_order { VOX_ROW_MAJOR, VOX_COLUMN_MAJOR } vox_order;

/* Which part of the result is kept along an axis of n values, with a kernel of k. */
typedef enum vox_signal_extent {
    VOX_SIGNAL_FULL,      /* all n + k - 1 */
    VOX_SIGNAL_VALID,     /* the n - k + 1 that need no padding */
    VOX_SIGNAL_SAME,      /* n, from index (k - 1) / 2 of the full result, as in SciPy */
    VOX_SIGNAL_SAME_LATE, /* n, from index k / 2, as in ArrayFire: one later if k is even */
    VOX_SIGNAL_PADDED,    /* the valid part, after pad_before and pad_after */
} vox_signal_extent;

typedef struct vox_signal {
    uint32_t struct_size;
    vox_dtype dtype; /* of all arrays */
    vox_mode mode;
    vox_signal_extent extent;
    int32_t axis_count; /* at most 3 */
    int32_t axes[3];    /* of x, in any order. These four arrays go by place in this list: */
    int64_t step[3];    /* keeps results 0, step, 2 * step and so on */
    int64_t pad_before[3], pad_after[3];
    vox_padding padding[3];
    /* Zero: kernel[0]'s axis m slides along x's axis axes[m]. It has no other axes, or one more for
     * each other axis of x, in their order. Those are batch axes: two sizes are equal, or one is 1
     * and is broadcast.
     * Nonzero: kernel[m] has one axis, which slides along axes[m]. The result is rounded to `dtype`
     * after each axis. */
    int32_t separable;
    vox_signal_array x, kernel[3];
    vox_signal_array y; /* the result: x's rank, and the sizes of vox_signal_y_size */
} vox_signal;

typedef struct vox_signal_buffers {
    uint32_t struct_size;
    const void *x, *kernel[3];
    void *y;         /* may not overlap them */
    void *workspace; /* aligned to VOX_WORKSPACE_ALIGNMENT */
    size_t workspace_size;
} vox_signal_buffers;

typedef struct vox_signal_plan vox_signal_plan;

/* A full f32 convolution with steps of 1 and zero padding, and no axes or arrays yet. */
VOX_API vox_signal vox_signal_default(void);

/* An array with no gaps, whose pointer is promised to be 16-byte aligned. */
VOX_API vox_signal_array vox_signal_dense(vox_order order, int rank, const int64_t *size);

/* Checks every field but y, and works out y's sizes. */
VOX_API vox_status vox_signal_y_size(const vox_signal *signal, int64_t size[VOX_SIGNAL_RANK]);

/* Chooses and compiles as vox_plan_create does. The separable form needs workspace for its
 * intermediate results, and fails if the limit has no room for them. */
VOX_API vox_status vox_signal_plan_create(vox_handle *handle, const vox_signal *signal,
                                          const vox_options *options, vox_signal_plan **plan);

/* Releases a plan. NULL is ignored. */
VOX_API void vox_signal_plan_destroy(vox_signal_plan *plan);

/* The bytes of workspace that a run needs. */
VOX_API size_t vox_signal_plan_workspace(const vox_signal_plan *plan);

/* The convolution plan of stage `index`, or NULL past the last. There is one stage, or one for each
 * axis of the separable form. Valid as long as the plan. */
VOX_API const vox_plan *vox_signal_plan_stage(const vox_signal_plan *plan, size_t index);

/* Runs as vox_plan_run does. */
VOX_API vox_status vox_signal_run(const vox_signal_plan *plan, const vox_signal_buffers *buffers,
                                  void *stream);

/* Returns VOX_OK for a run to go on. */
typedef vox_status (*vox_run_check)(void *context);

/* Runs as vox_signal_run does, to the same bits. While the calling thread works, it also calls
 * `check` about ten times a second. Any other status than VOX_OK ends the run and is returned, and
 * y's values are then unspecified. Work that is queued on a GPU still runs. */
VOX_API vox_status vox_signal_run_checked(const vox_signal_plan *plan,
                                          const vox_signal_buffers *buffers, void *stream,
                                          vox_run_check check, void *context);

#endif
