/* What the host tells the rolling filter gradient at run time. Both C11 and CUDA C. */
#ifndef VOX_CUDA_CONV_ROLLING_GRADIENT_ARGUMENT_CUH
#define VOX_CUDA_CONV_ROLLING_GRADIENT_ARGUMENT_CUH

#include "cuda/device/tensor_map.cuh"
#include "cuda/primitives/reduce.cuh"

/* The positions that are summed over, cut into items: a tile of rows and columns of one sample,
 * through a run of planes. work.cuh says what a position is. */
typedef struct gradient_walk {
    int first[3], end[3];
    int run, cuts[3]; /* planes in an item, and items along each axis */
    int items;
    int items_per_store; /* a long sum in the tensor core drifts, so it is moved out this often */
} gradient_walk;

typedef struct gradient_argument {
    tensor_map maps[2];    /* of x and y, where TMA loads them */
    vox_conv conv;         /* with its axes in the kernel's order */
    vox_partials partials; /* likewise */
    gradient_walk walk;
    float *sums;
} gradient_argument;

#endif
