/* For cost models that count the cycles of one Hopper multiprocessor. */
#ifndef VOX_CUDA_KERNEL_CYCLES_H
#define VOX_CUDA_KERNEL_CYCLES_H

#include <math.h>

#include "common/device.h"

/* At the clock that a large matrix product holds. */
static inline double vox_cycle_seconds(const vox_device_info *gpu) {
    const double flops_per_cycle = 4096;
    return flops_per_cycle * gpu->processors / gpu->flops_per_s[0];
}

/* The time under limits that overlap, but never perfectly: their 4-norm. */
static inline double vox_overlapped(const double *limits, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++) sum += limits[i] * limits[i] * limits[i] * limits[i];
    return sqrt(sqrt(sum));
}

#endif
