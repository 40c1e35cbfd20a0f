/* What a backend does for the trials of voxdnn/measure.h. The device has been entered, all pointers
 * are its own, and all work is ordered on the default stream. */
#ifndef VOX_MEASURE_TRIAL_H
#define VOX_MEASURE_TRIAL_H

#include "measure/data.cuh"
#include "naive/referee.h"
#include "planner/operation.h"

typedef struct vox_trial_backend {
    vox_referee *referees[VOX_MOST_PASSES];
    double timing_seconds; /* runs past the third stop once they add up to this */
    /* Optional. Makes and frees the `tools` that the calls below are given. */
    vox_status (*open)(vox_device *device, void **tools);
    void (*close)(void *tools);
    vox_status (*poison)(void *tools, void *memory, size_t bytes); /* 0xff, NaN in every type */
    vox_status (*fill)(void *tools, const vox_fill *fill);
    vox_status (*count_finite)(void *tools, const vox_array *array, long long *count);
    vox_status (*time)(void *tools, const vox_plan *plan, const vox_buffers *buffers,
                       double *seconds);
} vox_trial_backend;

extern const vox_trial_backend vox_cpu_trial, vox_cuda_trial;

#endif
