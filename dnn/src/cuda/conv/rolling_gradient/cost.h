/* What a tiling of the rolling filter gradient costs. Problems are arranged (tiling.h). */
#ifndef VOX_CUDA_CONV_ROLLING_GRADIENT_COST_H
#define VOX_CUDA_CONV_ROLLING_GRADIENT_COST_H

#include "cuda/conv/rolling_gradient/tiling.h"

/* A rough figure from the choice's first half alone, for ranking products. */
double vox_gradient_rough_seconds(const vox_device *device, const vox_problem *problem,
                                  const vox_gradient_choice *choice);

/* The whole call, with the adding of the partial sums. */
double vox_gradient_seconds(const vox_device *device, const vox_problem *problem,
                            const vox_gradient_tiling *tiling);

#endif
