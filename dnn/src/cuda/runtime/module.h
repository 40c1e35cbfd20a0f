/* A device's compiled modules: one for each file and set of constants, counted by reference.
 * All calls need the device's context to be current. */
#ifndef VOX_CUDA_RUNTIME_MODULE_H
#define VOX_CUDA_RUNTIME_MODULE_H

#include "cuda/runtime/device.h"

typedef struct vox_module vox_module;
typedef struct vox_module_cache vox_module_cache;

/* NULL if out of memory. */
vox_module_cache *vox_module_cache_create(void);

/* NULL is ignored. No module may still be held. */
void vox_module_cache_destroy(vox_module_cache *cache);

/* Gets a module from memory, the disk cache or NVRTC. Threads compile different modules at the same
 * time, and wait for each other on the same one. */
vox_status vox_module_acquire(vox_cuda_device *device, const char *file, const char *constants,
                              vox_module **module);
void vox_module_release(vox_module *module);

/* The CUmodule; NULL on a described device. */
void *vox_module_handle(const vox_module *module);

/* Appends the file, constants and compiler's report of each module in the device's cache whose
 * registers spill or whose wgmma were serialised. Returns how many modules it looked at. */
int vox_cuda_compiler_faults(vox_device *device, vox_text *faults);

#endif
