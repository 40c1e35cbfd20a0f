#include "cpu/conv/methods/runs.h"

#include <stdlib.h>
#include <string.h>

int64_t vox_tap_spacing(const vox_forward *plan, int axis, int64_t step) {
    const vox_axis *a = &plan->geometry.axis[axis];
    const bool shared =
        step * a->stride % a->dilation == 0 && plan->window.phases[axis].kind != VOX_PHASE_PER_TAP;
    return shared ? vox_min(step * a->stride / a->dilation, a->taps) : a->taps;
}

/* The length of the run that starts at a tap, or 0 if the tap lies within another's. */
static int64_t run_length(int64_t taps, int64_t along, int64_t spacing) {
    if (along / spacing % VOX_STENCIL_TAPS) return 0;
    return vox_min(VOX_STENCIL_TAPS, vox_ceil_div(taps - along, spacing));
}

int64_t vox_count_runs(const vox_geometry *geometry, int axis, int64_t spacing) {
    const int64_t taps = geometry->axis[axis].taps, stretch = spacing * VOX_STENCIL_TAPS;
    return geometry->taps / taps * (taps / stretch * spacing + vox_min(taps % stretch, spacing));
}

vox_runs *vox_list_runs(const vox_forward *plan, int axis, int64_t spacing) {
    const vox_geometry *g = &plan->geometry;
    const size_t count = (size_t)vox_count_runs(g, axis, spacing);
    vox_runs *list = calloc(1, sizeof *list + count * sizeof *list->runs);
    if (!list) return NULL;
    list->weight_step = spacing;
    for (int finer = axis + 1; finer < VOX_AXES; finer++) list->weight_step *= g->axis[finer].taps;
    for (int length = 1; length <= VOX_STENCIL_TAPS; length++)
        for (int64_t tap = 0; tap < g->taps; tap++) {
            vox_tap_run run = {.weight = tap};
            vox_tap_indices(g, tap, run.index);
            if (run_length(g->axis[axis].taps, run.index[axis], spacing) != length) continue;
            run.offset = vox_numbered_tap_offset(g, &plan->window, tap);
            list->runs[list->total++] = run;
            list->count[length - 1]++;
        }
    return list;
}

void vox_name_sliding_axis(vox_forward *plan, int axis) {
    const vox_axis *along = &plan->geometry.axis[axis];
    if (along->taps > 1) memcpy(plan->name_suffix, (char[]){'_', along->name}, 2);
    if (plan->geometry.taps > 1 && vox_has_batch_last(&plan->geometry))
        plan->attributes |= VOX_ACCURACY_DEPEND_ON_BATCH;
}
