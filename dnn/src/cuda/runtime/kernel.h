/* Compiling and launching kernels. Every .cu and .cuh file under dnn/src is embedded as text under
 * its path from there. A kernel takes one argument: a struct that a .cuh file shares with the host.
 */
#ifndef VOX_CUDA_RUNTIME_KERNEL_H
#define VOX_CUDA_RUNTIME_KERNEL_H

#include "cuda/runtime/device.h"

typedef struct vox_kernel vox_kernel;

typedef struct vox_launch {
    unsigned grid[3];    /* 0 counts as 1 */
    unsigned threads;    /* per block, along x */
    unsigned cluster[3]; /* 0 counts as 1; needs VOX_GPU_CLUSTERS */
    unsigned shared_bytes;
    /* The kernel may start before the previous one in the stream ends, and calls
     * wait_for_previous_kernel() before it touches global memory. A GPU may ignore it. */
    bool overlaps_previous;
} vox_launch;

/* Refuses the query and returns true if our kernels cannot be compiled for the device, if it
 * lacks one of these vox_gpu_feature bits, or as vox_refuses_untried does. */
bool vox_cuda_refuses(vox_query *query, uint32_t features);

/* Appends "#define name value". */
void vox_define(vox_text *constants, const char *name, long long value);

/* Appends "#define name a,b,c" for a struct that holds only ints, such as a vox_stage. */
void vox_define_ints(vox_text *constants, const char *name, const void *ints, size_t bytes);

/* Gets `entry` of `file`, compiled after `constants`: from memory, the disk cache or NVRTC. Entries
 * of one file and constants share one compilation. The plan owns the kernel, which may use all of
 * the device's shared memory. On a described device it is compiled but not loaded. Frees the
 * constants, which may be NULL. */
vox_status vox_cuda_kernel(vox_plan *plan, const char *file, const char *entry, vox_text *constants,
                           const vox_kernel **kernel);

/* The same for an owner that is not a plan, with the device's context current. */
vox_status vox_kernel_create(vox_device *device, const char *file, const char *entry,
                             const char *constants, vox_kernel **kernel);
void vox_kernel_destroy(void *kernel); /* NULL is ignored */

vox_status vox_cuda_launch(const vox_kernel *kernel, const vox_launch *launch, const void *argument,
                           void *stream);

#endif
