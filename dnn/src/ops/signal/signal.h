/* signal.c reads a vox_signal as a list of axes, mapping.c turns such a list into convolution
 * problems, and plan.c chooses among them and runs the choice. */
#ifndef VOX_OPS_SIGNAL_SIGNAL_H
#define VOX_OPS_SIGNAL_SIGNAL_H

#include "ops/conv/conv.h"
#include "voxdnn/signal.h"

enum { VOX_SIGNAL_ROLES = VOX_Y + 1, VOX_MOST_MAPPINGS = VOX_SIGNAL_RANK + 2 };

/* An axis as x, the kernel (VOX_W) and y see it. Along a batch axis, a broadcast operand has size 1
 * and stride 0. */
typedef struct vox_axis {
    int64_t size[VOX_SIGNAL_ROLES], stride[VOX_SIGNAL_ROLES];
    bool is_filtered;
    int64_t step, dilation, before, after;
    vox_padding padding;
} vox_axis;

/* One filtering with one kernel. */
typedef struct vox_filtering {
    vox_dtype dtype;
    vox_mode mode;
    int32_t alignment[VOX_SIGNAL_ROLES];
    int rank;
    vox_axis axes[VOX_SIGNAL_RANK];
} vox_filtering;

/* A problem, to be run at each position of the batch axes for which it had no room. */
typedef struct vox_mapping {
    vox_problem problem;
    int loop_count;
    vox_axis loops[VOX_SIGNAL_RANK];
    int64_t runs;
} vox_mapping;

/* Checks a signal, y included, and describes it. For the separable form the kernel's strides are
 * those of each axis's own kernel, and its alignment the least. */
vox_status vox_filtering_of(const vox_signal *signal, vox_filtering *filtering);

/* Sorts by falling distance between one role's elements. */
void vox_sort_axes(vox_axis *axes, int count, vox_role role);

/* Lists equivalent ways to compute a filtering whose y is not empty. Returns their count. */
int vox_list_mappings(const vox_filtering *filtering, vox_mapping mappings[VOX_MOST_MAPPINGS]);

/* A caller's signal as this library's struct, not yet checked. */
vox_status vox_signal_read(const vox_signal *given, vox_signal *whole);

#endif
