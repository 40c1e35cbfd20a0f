/* The CUDA backend's device: a real GPU or a described one. */
#ifndef VOX_CUDA_RUNTIME_DEVICE_H
#define VOX_CUDA_RUNTIME_DEVICE_H

#include "cuda/runtime/architecture.h"
#include "cuda/runtime/nvrtc.h"
#include "planner/device.h"

typedef struct vox_cuda_device {
    vox_device base;
    int handle;    /* CUdevice */
    void *context; /* the primary context; NULL on a described device */
    vox_target target;
    uint32_t features; /* vox_gpu_feature bits */
    struct vox_module_cache *modules;
    struct vox_vendors *vendors;
} vox_cuda_device;

/* Opens "cuda", "cuda:N" or a described GPU such as "sm_90". A name of none of these forms is
 * VOX_BAD_ARGUMENT, and a GPU that is absent or unusable is VOX_DEVICE_ERROR. */
vox_status vox_cuda_open(const char *name, vox_device **device);

static inline vox_cuda_device *vox_cuda_device_of(vox_device *device) {
    return (vox_cuda_device *)device;
}

static inline bool vox_gpu_has(const vox_device *device, uint32_t features) {
    return !(features & ~((const vox_cuda_device *)device)->features);
}

#endif
