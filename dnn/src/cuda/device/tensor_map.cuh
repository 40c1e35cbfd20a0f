/* The driver's CUtensorMap, for the argument structs that host and kernel share. A kernel that
 * holds one declares its argument `const __grid_constant__`. */
#ifndef VOX_CUDA_DEVICE_TENSOR_MAP_CUH
#define VOX_CUDA_DEVICE_TENSOR_MAP_CUH

typedef struct __attribute__((aligned(128))) tensor_map {
    unsigned long long opaque[16];
} tensor_map;

#endif
