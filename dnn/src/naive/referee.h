/* A referee compares some of a problem's outputs with the operator's reference, on the device. */
#ifndef VOX_NAIVE_REFEREE_H
#define VOX_NAIVE_REFEREE_H

#include "naive/sampling.cuh"
#include "planner/device.h"

enum { VOX_MOST_SAMPLES = 4096 };

typedef struct vox_bout {
    vox_device *device;
    const vox_problem *problem;
    void *const *operand;
    uint64_t seed;
    int samples;
    vox_comparison comparisons[VOX_MOST_SAMPLES];
    void *memory; /* on the device, for the referee to keep between calls; the caller frees it */
} vox_bout;

/* Sets the samples and their comparisons. The inputs are the same in every call. */
typedef vox_status vox_referee(vox_bout *bout);

#endif
