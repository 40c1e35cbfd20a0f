/* What the cost models share. */
#ifndef VOX_CUDA_FRAME_COST_H
#define VOX_CUDA_FRAME_COST_H

#include <math.h>
#include <stdlib.h>

#include "ops/conv/conv.h"

/* A model's fitted constants: a struct of doubles for each architecture that has been timed. The
 * rows are writable, so that a fitter can try other values. */
typedef struct vox_fitted {
    const char *folder; /* of the family */
    const int *sm;      /* of each row */
    void *rows;
    size_t row_count, field_count;
} vox_fitted;

#define VOX_FITTED(folder, sm, rows)                                                               \
    { folder, sm, rows, sizeof(sm) / sizeof *(sm), sizeof *(rows) / sizeof(double) }

/* The row of the nearest architecture. */
static inline void *vox_fitted_row(const vox_fitted *fitted, const vox_device *device) {
    const int sm = device->info.sm;
    size_t best = 0;
    for (size_t row = 1; row < fitted->row_count; row++)
        if (abs(fitted->sm[row] - sm) < abs(fitted->sm[best] - sm)) best = row;
    return (char *)fitted->rows + best * fitted->field_count * sizeof(double);
}

/* A cycle of a Hopper multiprocessor, at the clock that a large matrix product holds. */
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
