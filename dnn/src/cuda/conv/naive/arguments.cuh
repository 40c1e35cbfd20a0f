/* What the host tells the kernels of this folder. */
#ifndef VOX_CUDA_CONV_NAIVE_ARGUMENTS_CUH
#define VOX_CUDA_CONV_NAIVE_ARGUMENTS_CUH

#include "naive/conv.cuh"

typedef struct vox_naive_arguments {
    vox_conv conv;
    int lanes; /* threads for each result: 1 or 32 */
} vox_naive_arguments;

#endif
