/* The part of the CUDA driver API that we use, declared here so that the build needs no CUDA
 * headers. Functions go by their exported names, version suffix included. Device pointers are
 * `void *`, and contexts, modules, functions, streams and events are opaque pointers. */
#ifndef VOX_CUDA_RUNTIME_DRIVER_H
#define VOX_CUDA_RUNTIME_DRIVER_H

#include "cuda/runtime/library.h"
#include "voxdnn/status.h"

/* Each is the header's constant of the same name without VOX_. */
enum {
    VOX_CUDA_ERROR_OUT_OF_MEMORY = 2,
    VOX_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
    VOX_CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE = 36,       /* kHz */
    VOX_CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH = 37, /* bits */
    VOX_CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE = 38,
    VOX_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
    VOX_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
    VOX_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97,
    VOX_CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES = 1,
    VOX_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8,
    VOX_CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION = 4,
    VOX_CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION = 6,
    VOX_CU_STREAM_CAPTURE_MODE_RELAXED = 2,
    VOX_CU_TENSOR_MAP_DATA_TYPE_UINT8 = 0,
    VOX_CU_TENSOR_MAP_DATA_TYPE_UINT16 = 1,
    VOX_CU_TENSOR_MAP_DATA_TYPE_UINT32 = 2,
    VOX_CU_TENSOR_MAP_DATA_TYPE_UINT64 = 4,
    VOX_CU_TENSOR_MAP_INTERLEAVE_NONE = 0,
    VOX_CU_TENSOR_MAP_SWIZZLE_NONE = 0,
    VOX_CU_TENSOR_MAP_SWIZZLE_32B = 1,
    VOX_CU_TENSOR_MAP_SWIZZLE_64B = 2,
    VOX_CU_TENSOR_MAP_SWIZZLE_128B = 3,
    VOX_CU_TENSOR_MAP_L2_PROMOTION_L2_128B = 2,
    VOX_CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE = 0,
};

/* CUlaunchAttribute */
typedef struct vox_cu_launch_attribute {
    int id;
    _Alignas(8) unsigned value[16];
} vox_cu_launch_attribute;

/* CUlaunchConfig */
typedef struct vox_cu_launch_config {
    unsigned grid[3], block[3], shared_bytes;
    void *stream;
    vox_cu_launch_attribute *attributes;
    unsigned attribute_count;
} vox_cu_launch_config;

/* X(name, parameters). Each returns a CUresult, which is 0 for success. */
#define VOX_DRIVER_FUNCTIONS(X)                                                                    \
    X(cuInit, (unsigned flags))                                                                    \
    X(cuDriverGetVersion, (int *version))                                                          \
    X(cuGetErrorString, (int error, const char **text))                                            \
    X(cuDeviceGetCount, (int *count))                                                              \
    X(cuDeviceGet, (int *device, int ordinal))                                                     \
    X(cuDeviceGetName, (char *name, int capacity, int device))                                     \
    X(cuDeviceGetAttribute, (int *value, int attribute, int device))                               \
    X(cuDevicePrimaryCtxRetain, (void **context, int device))                                      \
    X(cuDevicePrimaryCtxRelease_v2, (int device))                                                  \
    X(cuCtxPushCurrent_v2, (void *context))                                                        \
    X(cuCtxPopCurrent_v2, (void **context))                                                        \
    X(cuThreadExchangeStreamCaptureMode, (int *mode))                                              \
    X(cuMemAlloc_v2, (void **memory, size_t bytes))                                                \
    X(cuMemFree_v2, (void *memory))                                                                \
    X(cuMemcpy, (void *to, const void *from, size_t bytes))                                        \
    X(cuMemsetD8Async, (void *memory, unsigned char value, size_t bytes, void *stream))            \
    X(cuStreamSynchronize, (void *stream))                                                         \
    X(cuModuleLoadData, (void **module, const void *image))                                        \
    X(cuModuleUnload, (void *module))                                                              \
    X(cuModuleGetFunction, (void **function, void *module, const char *name))                      \
    X(cuFuncGetAttribute, (int *value, int attribute, void *function))                             \
    X(cuFuncSetAttribute, (void *function, int attribute, int value))                              \
    X(cuLaunchKernelEx,                                                                            \
      (const vox_cu_launch_config *config, void *function, void **arguments, void **extra))        \
    X(cuEventCreate, (void **event, unsigned flags))                                               \
    X(cuEventDestroy_v2, (void *event))                                                            \
    X(cuEventRecord, (void *event, void *stream))                                                  \
    X(cuEventSynchronize, (void *event))                                                           \
    X(cuEventElapsedTime, (float *milliseconds, void *start, void *stop))                          \
    X(cuTensorMapEncodeTiled,                                                                      \
      (void *map, int type, uint32_t rank, void *data, const uint64_t *size,                       \
       const uint64_t *stride_bytes, const uint32_t *box, const uint32_t *step, int interleave,    \
       int swizzle, int promotion, int fill))                                                      \
    X(cuTensorMapEncodeIm2col,                                                                     \
      (void *map, int type, uint32_t rank, void *data, const uint64_t *size,                       \
       const uint64_t *stride_bytes, const int *lower_corner, const int *upper_corner,             \
       uint32_t channels, uint32_t pixels, const uint32_t *step, int interleave, int swizzle,      \
       int promotion, int fill))

typedef struct vox_driver {
    VOX_DRIVER_FUNCTIONS(VOX_FUNCTION_MEMBER)
} vox_driver;

/* Usable once vox_driver_load has succeeded. */
extern vox_driver vox_cu;

/* Opens libcuda.so.1 and initialises it, once for the process. */
vox_status vox_driver_load(void);

/* Turns a CUresult into a status. `action` completes "cannot ...". */
vox_status vox_cu_check(int result, const char *action);

/* Bracket driver calls that allocate, load or unload: they let this thread make them while some
 * stream is being captured. */
int vox_capture_relax(void);
void vox_capture_restore(int mode);

#endif
