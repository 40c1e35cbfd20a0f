/* A handle is a device with its algorithm packs and caches. Any number of threads may share one. */
#ifndef VOXDNN_HANDLE_H
#define VOXDNN_HANDLE_H

#include "voxdnn/status.h"

typedef struct vox_handle vox_handle;

typedef enum vox_device_kind { VOX_DEVICE_CPU, VOX_DEVICE_CUDA } vox_device_kind;

typedef struct vox_device_info {
    vox_device_kind kind;
    int described;         /* plans and compiles, but cannot run */
    int index;             /* the GPU's ordinal */
    int sm;                /* compute capability, 90 for Hopper; 0 on the CPU */
    int processors;        /* multiprocessors or CPU cores */
    size_t shared_bytes;   /* the most shared memory that a block can have */
    size_t cache_bytes;    /* the last-level cache */
    double bytes_per_s;    /* memory bandwidth, as a large copy reaches it */
    double flops_per_s[3]; /* as a large matrix product reaches it: 16-bit, f32, f64 */
    char name[96];
} vox_device_info;

/* Opens "cpu", "cuda", "cuda:N" or a described GPU such as "sm_90". NULL opens the first GPU if
 * there is a usable one, else the CPU. The VOXDNN_* environment variables are read here. */
VOX_API vox_status vox_handle_create(const char *device, vox_handle **handle);

/* Releases the handle. Its operators and plans stay usable until they are destroyed. */
VOX_API void vox_handle_destroy(vox_handle *handle);

/* The handle's device. Valid as long as the handle. */
VOX_API const vox_device_info *vox_handle_device(const vox_handle *handle);

/* "key: value" lines on the device, the libraries it uses and the cache. Returns the full length,
 * as snprintf does. */
VOX_API size_t vox_handle_describe(vox_handle *handle, char *text, size_t capacity);

/* Device memory, for programs with no allocator of their own. Aligned to 256 bytes. */
VOX_API vox_status vox_allocate(vox_handle *handle, size_t bytes, void **memory);

/* Frees what vox_allocate gave. NULL is ignored. */
VOX_API void vox_free(vox_handle *handle, void *memory);

/* Copies between host and device memory in any direction, after the default stream's work, and
 * returns when the copy is complete. */
VOX_API vox_status vox_copy(vox_handle *handle, void *to, const void *from, size_t bytes);

/* Waits for a stream's work. NULL is the default stream. */
VOX_API vox_status vox_synchronize(vox_handle *handle, void *stream);

#endif
