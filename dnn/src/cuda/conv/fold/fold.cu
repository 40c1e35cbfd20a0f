/* A thread for each element of dx. */
#include "naive/fold.cuh"

extern "C" __global__ void __launch_bounds__(256)
    vox_fold_padding(const __grid_constant__ vox_fold fold) {
    const long long count = vox_output_count(&fold.conv), step = (long long)gridDim.x * blockDim.x;
    for (long long number = (long long)blockIdx.x * blockDim.x + threadIdx.x; number < count;
         number += step)
        vox_fold_element(&fold, number);
}
