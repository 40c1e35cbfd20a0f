/* For cost models that count the cycles of one Hopper multiprocessor. */
#ifndef VOX_CUDA_FRAME_CYCLES_H
#define VOX_CUDA_FRAME_CYCLES_H

#include <math.h>

#include "ops/conv/conv.h"

/* At the clock that a large matrix product holds. */
static inline double vox_cycle_seconds(const vox_device_info *gpu) {
    const double flops_per_cycle = 4096;
    return flops_per_cycle * gpu->processors / gpu->flops_per_s[0];
}

/* What the epilogue adds for each output. */
static inline double vox_finishing_instructions(const vox_problem *problem) {
    static const int activations[] = {
        [VOX_RELU] = 2, [VOX_LEAKY_RELU] = 2, [VOX_SILU] = 5, [VOX_GELU] = 40};
    const vox_tensor *operand = problem->operand;
    if (problem->pass == VOX_BACKWARD_FILTER) return 0;
    return activations[problem->activation] + !!operand[VOX_BIAS].dtype +
           !!operand[VOX_SCALE].dtype + 2 * !!operand[VOX_RESIDUAL].dtype;
}

/* The time under limits that overlap, but never perfectly: their 4-norm. */
static inline double vox_overlapped(const double *limits, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++) sum += limits[i] * limits[i] * limits[i] * limits[i];
    return sqrt(sqrt(sum));
}

#endif
