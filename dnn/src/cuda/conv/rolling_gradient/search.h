/* Finds the cheapest ways to run the rolling filter gradient. */
#ifndef VOX_CUDA_CONV_ROLLING_GRADIENT_SEARCH_H
#define VOX_CUDA_CONV_ROLLING_GRADIENT_SEARCH_H

#include "cuda/conv/rolling_gradient/tiling.h"

enum { VOX_GRADIENT_CANDIDATES = 12 };

/* Choices by rising cost. */
typedef struct vox_gradient_ranking {
    int count;
    struct {
        vox_gradient_choice choice;
        double seconds;
    } place[VOX_GRADIENT_CANDIDATES];
} vox_gradient_ranking;

/* The best tiling of each of the most promising products. Empty if none fits. */
vox_gradient_ranking vox_gradient_search(const vox_device *device, const vox_problem *problem,
                                         int pieces);

#endif
