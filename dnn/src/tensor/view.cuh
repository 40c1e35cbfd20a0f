/* A tensor as kernels and loops see it. Like every .cuh file outside cuda/, this is both C11 and
 * CUDA C. */
#ifndef VOX_TENSOR_VIEW_CUH
#define VOX_TENSOR_VIEW_CUH

#ifdef __CUDACC__
#define VOX_INLINE static __device__ __forceinline__
/* NVRTC has no system headers, so the public enums are repeated; tensor.c asserts their values. */
enum { VOX_ABSENT, VOX_F16, VOX_BF16, VOX_F32, VOX_F64 };
enum { VOX_IDENTITY, VOX_RELU, VOX_LEAKY_RELU, VOX_SILU, VOX_GELU };
#else
#include "voxdnn/problem.h"
#define VOX_INLINE static inline
#endif

typedef struct vox_view {
    char *data;          /* NULL if absent */
    long long stride[5]; /* in elements */
    int dtype;
} vox_view;

#endif
