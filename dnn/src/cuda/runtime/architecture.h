/* What each architecture offers. Host code asks for features, and never for an `sm`. */
#ifndef VOX_CUDA_RUNTIME_ARCHITECTURE_H
#define VOX_CUDA_RUNTIME_ARCHITECTURE_H

#include "voxdnn/algorithm.h"

typedef enum vox_gpu_feature {
    VOX_GPU_INDEPENDENT_THREADS = 1, /* a warp's threads are scheduled one by one */
    VOX_GPU_MMA = 2,                 /* a warp's matrix instruction, for f16, bf16 and f64 */
    VOX_GPU_TF32 = 4,
    VOX_GPU_FAST_F64_MMA = 8, /* f64 is faster on the tensor cores than off them */
    VOX_GPU_ASYNC_COPY = 16,  /* cp.async */
    VOX_GPU_TMA = 32,
    VOX_GPU_CLUSTERS = 64,
    VOX_GPU_OVERLAPPING_LAUNCH = 128, /* programmatic dependent launch */
    VOX_GPU_WGMMA = 256,              /* a warpgroup's matrix instruction, which the peak needs */
} vox_gpu_feature;

/* An architecture, and one well-known card of it. */
typedef struct vox_architecture {
    int sm;
    const char *name;
    uint32_t features;
    int shared_kib;
    const char *card;
    int processors, cache_mib;
    double bytes_per_s, flops_per_s[3];
} vox_architecture;

/* The newest that is no newer than `sm`, or else the oldest. */
const vox_architecture *vox_architecture_near(int sm);

uint32_t vox_architecture_features(int sm);

/* Refuses the query, and names the GPUs that have these features. */
void vox_refuse_architecture(vox_query *query, uint32_t features);

#endif
