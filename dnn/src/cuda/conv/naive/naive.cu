/* The reference as a kernel. It takes all geometry and types at run time. */
#include "cuda/conv/naive/lanes.cuh"

extern "C" __global__ void vox_naive(const __grid_constant__ vox_naive_arguments arguments) {
    const vox_conv *conv = &arguments.conv;
    const int lanes = arguments.lanes;
    const long long count = vox_reference_count(conv);
    const long long step = (long long)gridDim.x * blockDim.x / lanes;
    for (long long number = ((long long)blockIdx.x * blockDim.x + threadIdx.x) / lanes;
         number < count; number += step) {
        const vox_place place = vox_reference_place(conv, number);
        const vox_sum sum = sum_in_lanes(conv, &place, lanes);
        if (threadIdx.x % lanes == 0) vox_store_result(conv, &place, sum.value);
    }
}
