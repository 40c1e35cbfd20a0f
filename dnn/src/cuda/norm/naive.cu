/* The reference as a kernel: a warp for each task. It takes all geometry and types at run time. */
#include "naive/norm.cuh"

extern "C" __global__ void norm_naive(const __grid_constant__ vox_norm_job job) {
    const long long warps = (long long)gridDim.x * blockDim.x / 32;
    for (long long task = ((long long)blockIdx.x * blockDim.x + threadIdx.x) / 32;
         task < vox_norm_task_count(&job); task += warps)
        vox_norm_reference(&job, task);
}
