/* A filter's taps, gathered into the runs that a stencil slides along one axis. */
#ifndef VOX_CPU_CONV_METHODS_RUNS_H
#define VOX_CPU_CONV_METHODS_RUNS_H

#include "cpu/conv/methods/forward.h"

typedef struct vox_runs {
    int64_t count[VOX_STENCIL_TAPS], total; /* the former by length - 1 */
    int64_t weight_step;                    /* in tap numbers, along a run */
    vox_tap_run runs[];                     /* sorted by length */
} vox_runs;

/* Taps this many apart form a run, if a stencil's outputs are `step` apart. */
int64_t vox_tap_spacing(const vox_forward *plan, int axis, int64_t step);

int64_t vox_count_runs(const vox_geometry *geometry, int axis, int64_t spacing);

/* The runs in the plan's window, for the caller to free. NULL if there is no memory. */
vox_runs *vox_list_runs(const vox_forward *plan, int axis, int64_t spacing);

/* The sliding axis sets the order of each sum, so it goes into the variant's name. So does whether
 * it is the finest, which some layouts leave to the batch size. */
void vox_name_sliding_axis(vox_forward *plan, int axis);

#endif
