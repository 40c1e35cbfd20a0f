/* The kernels behind a trial on the GPU. */
#include "measure/data.cuh"

VOX_INLINE long long first_index() { return (long long)blockIdx.x * blockDim.x + threadIdx.x; }
VOX_INLINE long long index_step() { return (long long)gridDim.x * blockDim.x; }

extern "C" __global__ void vox_trial_fill(const __grid_constant__ vox_fill fill) {
    for (long long i = first_index(); i < fill.array.count; i += index_step())
        vox_fill_element(&fill, i);
}

extern "C" __global__ void vox_trial_count(const __grid_constant__ vox_scan_arguments scan) {
    unsigned long long finite = 0;
#pragma unroll 4
    for (long long i = first_index(); i < scan.array.count; i += index_step())
        finite += vox_is_finite_element(&scan.array, i);
    for (int distance = 16; distance > 0; distance /= 2)
        finite += __shfl_xor_sync(~0u, finite, distance);
    if (threadIdx.x % 32 == 0) atomicAdd(scan.total, finite);
}

/* Reads `count` 16-byte words, which leaves the L2 cache full of clean lines. The words are all
 * equal, and the store that they never cause keeps the loads alive. */
extern "C" __global__ void vox_trial_flush(const __grid_constant__ vox_scan_arguments scan) {
    unsigned differences = 0;
#pragma unroll 4
    for (long long i = first_index(); i < scan.array.count; i += index_step()) {
        const uint4 word = ((const uint4 *)scan.array.data)[i];
        differences |= word.x ^ word.y ^ word.z ^ word.w;
    }
    if (differences) *scan.total = differences;
}
