/* Finds the cheapest ways to run the rolling kernel. */
#ifndef VOX_CUDA_CONV_ROLLING_SEARCH_H
#define VOX_CUDA_CONV_ROLLING_SEARCH_H

#include "cuda/conv/rolling/tiling.h"

typedef void rolling_visitor(void *context, const rolling_choice *choice,
                             const rolling_tiling *tiling, double seconds);

/* Visits each promising choice that fits. */
void rolling_search(const rolling_job *job, int pieces, rolling_visitor *visit, void *context);

#endif
