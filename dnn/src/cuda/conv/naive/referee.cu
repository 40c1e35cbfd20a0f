#include "cuda/conv/naive/lanes.cuh"
#include "naive/conv_sampling.cuh"

/* A block of one warp for each sample (x) and slice (y). */
extern "C" __global__ void vox_referee_sum(const __grid_constant__ vox_sampling sampling) {
    __shared__ vox_conv slice;
    if (threadIdx.x == 0) {
        slice = sampling.conv;
        vox_take_slice(&slice, sampling.slices, (int)blockIdx.y);
    }
    __syncthreads();
    const vox_place place = vox_sample_place(&sampling, (int)blockIdx.x);
    const vox_sum sum = sum_in_lanes(&slice, &place, 32);
    const vox_share share = {sum.value, sum.magnitude};
    if (threadIdx.x == 0) sampling.shares[blockIdx.x * gridDim.y + blockIdx.y] = share;
}

extern "C" __global__ void vox_referee_compare(const __grid_constant__ vox_sampling sampling) {
    const int sample = (int)(blockIdx.x * blockDim.x + threadIdx.x);
    if (sample < sampling.samples) vox_compare_sample(&sampling, sample);
}
