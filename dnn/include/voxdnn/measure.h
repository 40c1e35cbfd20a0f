/* Verifying and timing plans on data that the library makes up. */
#ifndef VOXDNN_MEASURE_H
#define VOXDNN_MEASURE_H

#include "voxdnn/plan.h"

/* A problem's operands on the device, filled with seeded normal random values. One thread at a
 * time may use it. Destroy it before its handle. */
typedef struct vox_trial vox_trial;

typedef struct vox_verdict {
    uint32_t struct_size;
    int passed;
    /* The largest difference from the f64 reference, over the largest output. Infinite if any
     * output was left unwritten or not finite, or memory beside it or the workspace changed. */
    double error;
    double bound;    /* what the type and the plan's attributes allow */
    int64_t outputs; /* how many were compared: all of a small problem, a sample of a large one */
} vox_verdict;

typedef enum vox_timing_flag {
    VOX_TIME_PACKED = 1, /* pack the filter beforehand */
} vox_timing_flag;

/* Allocates and fills the problem's operands. */
VOX_API vox_status vox_trial_create(vox_handle *handle, const vox_problem *problem, uint64_t seed,
                                    vox_trial **trial);

/* Frees the operands. NULL is ignored. */
VOX_API void vox_trial_destroy(vox_trial *trial);

/* Runs a plan of the trial's problem on an output full of NaN, and compares with the reference. */
VOX_API vox_status vox_trial_verify(vox_trial *trial, const vox_plan *plan, vox_verdict *verdict);

/* The median time of the whole call. On a GPU, by CUDA events with the L2 cache flushed before
 * each run. `flags` are vox_timing_flag bits. */
VOX_API vox_status vox_trial_time(vox_trial *trial, const vox_plan *plan, uint32_t flags,
                                  double *seconds);

#endif
