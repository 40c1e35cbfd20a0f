/* What a tiling of the rolling kernel costs. */
#ifndef VOX_CUDA_CONV_ROLLING_COST_H
#define VOX_CUDA_CONV_ROLLING_COST_H

#include "cuda/conv/rolling/tiling.h"

/* Settles the walk that ends soonest, and gives its time. Infinite if it has too many items. */
double rolling_seconds(const rolling_job *job, rolling_tiling *tiling);

#endif
