/* What the host and the rearranging kernel share. Both C11 and CUDA C. */
#ifndef VOX_CUDA_PRIMITIVES_REARRANGE_CUH
#define VOX_CUDA_PRIMITIVES_REARRANGE_CUH

#include "cuda/device/divisor.cuh"

enum { VOX_REARRANGE_AXES = 6, VOX_REARRANGE_THREADS = 256 };

/* All that is compiled into a kernel. A block moves a tile of axes 0 and 1, and reads along 0. */
typedef struct vox_rearrange_shape {
    int tile[2];
    int read_vector;
    int write_axis, write_vector;
    int pieces; /* 1 copies; 2 or 3 split f32 into bf16 */
    int tf32;   /* rounds f32 to that */
} vox_rearrange_shape;

typedef struct vox_rearrange_argument {
    const char *from;
    char *to;
    long long from_stride[VOX_REARRANGE_AXES], to_stride[VOX_REARRANGE_AXES]; /* in elements */
    long long piece_stride;
    int size[2];
    vox_divisor blocks[VOX_REARRANGE_AXES];
    int independent; /* of the kernel before it, which has waited for all earlier ones */
} vox_rearrange_argument;

/* Bytes between a tile's lines in shared memory: an odd number of words, or of f64. */
#define VOX_REARRANGE_PITCH(shape, bytes)                                                          \
    ((bytes) == 8 ? ((shape).tile[0] | 1) * 8 : (((shape).tile[0] * (bytes) + 3) / 4 | 1) * 4)

#endif
