/* Compiling and launching kernels. Every .cu and .cuh file under dnn/src is embedded as text under
 * its path from there. A kernel takes one argument: a struct that a .cuh file shares with the host.
 */
#ifndef VOX_CUDA_RUNTIME_KERNEL_H
#define VOX_CUDA_RUNTIME_KERNEL_H

#include "ops/conv/conv.h"

typedef struct vox_kernel vox_kernel;

typedef struct vox_launch {
    unsigned grid[3];    /* 0 counts as 1 */
    unsigned threads;    /* per block, along x */
    unsigned cluster[3]; /* 0 counts as 1; sm_90 and later */
    unsigned shared_bytes;
    /* The kernel may start before the previous one in the stream ends, and calls
     * wait_for_previous_kernel() before it touches global memory. Ignored before sm_90. */
    bool overlaps_previous;
} vox_launch;

/* Refuses the query and returns true if our kernels cannot be compiled for the device, or if it is
 * older than `least_sm`. */
bool vox_cuda_refuses(vox_query *query, int least_sm);

/* The same for kernels that need wgmma: compute capability 9.0 exactly. */
bool vox_cuda_refuses_hopper(vox_query *query);

/* Appends "#define name value". */
void vox_define(vox_text *constants, const char *name, long long value);

/* Appends what cuda/device/element.cuh and epilogue.cuh need: PASS, IN_DTYPE, OUT_DTYPE,
 * SCALE_DTYPE, BIAS_DTYPE, HAS_RESIDUAL, HAS_FRAMES, ACTIVATION and PADDING_D, _H and _W. */
void vox_define_problem(vox_text *constants, const vox_problem *problem);

/* Gets `entry` of `file`, compiled after `constants`: from memory, the disk cache or NVRTC. Entries
 * of one file and constants share one compilation. The plan owns the kernel, which may use all of
 * the device's shared memory. On a described device it is compiled but not loaded. */
vox_status vox_cuda_kernel(vox_plan *plan, const char *file, const char *entry,
                           const vox_text *constants, const vox_kernel **kernel);

/* The same for an owner that is not a plan, with the device's context current. */
vox_status vox_kernel_create(vox_device *device, const char *file, const char *entry,
                             const char *constants, vox_kernel **kernel);
void vox_kernel_destroy(void *kernel); /* NULL is ignored */

vox_status vox_cuda_launch(const vox_kernel *kernel, const vox_launch *launch, const void *argument,
                           void *stream);

#endif
