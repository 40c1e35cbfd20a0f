/* The reference's sum, shared between the lanes of a warp. */
#ifndef VOX_CUDA_CONV_NAIVE_LANES_CUH
#define VOX_CUDA_CONV_NAIVE_LANES_CUH

#include "naive/conv.cuh"

typedef struct vox_naive_arguments {
    vox_conv conv;
    int lanes; /* threads for each result: 1 or 32 */
} vox_naive_arguments;

#ifdef __CUDACC__
/* `lanes` is 1, or 32 with the whole warp calling. Each lane gets the same bits. */
VOX_INLINE vox_sum sum_in_lanes(const vox_conv *conv, const vox_place *place, int lanes) {
    vox_sum sum = vox_reference_sum(conv, place, (int)threadIdx.x % lanes, lanes);
    for (int distance = lanes / 2; distance > 0; distance /= 2) {
        sum.value += __shfl_xor_sync(~0u, sum.value, distance);
        sum.magnitude += __shfl_xor_sync(~0u, sum.magnitude, distance);
    }
    return sum;
}
#endif

#endif
