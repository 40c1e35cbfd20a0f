/* What the engines for a multiplier share. Each has a fast way through an ordinary step, in which
 * every element is zero or far from both ends of the exponent range. Any other step takes
 * vox_table_product itself. Include this after the engine's row_of_sum and column_of_sum.
 *
 * Constants: TABLE, the words of the transposed table. */
#ifndef VOX_CUDA_CONV_INPLACE_MATMUL_TABLE_CUH
#define VOX_CUDA_CONV_INPLACE_MATMUL_TABLE_CUH

#include "ops/conv/multiplier.cuh"

/* The factor's element picks a row of 128 bytes, so a warp's look-ups never share a bank. */
__device__ const u32 __align__(16) table_words[VOX_TABLE_BYTES / 4] = {TABLE};

VOX_INLINE const unsigned char *shared_table() {
    return (const unsigned char *)dynamic_shared_memory;
}

VOX_INLINE void bring_table() {
    for (int i = threadIdx.x; i < VOX_TABLE_BYTES / 16; i += THREADS)
        ((uint4 *)dynamic_shared_memory)[i] = ((const uint4 *)table_words)[i];
}

/* Exponents. Ordinary products have their last bit above the subnormals, and cannot overflow. */
enum { LEAST_ORDINARY = -59, GREATEST_ORDINARY = 38 };

/* The magnitudes that a thread has seen. */
struct extremes {
    u32 least = ~0u, greatest = 0; /* of twice their bits; the least is less one */

    __device__ __forceinline__ u32 see(u32 bits) {
        least = min(least, 2 * bits - 1);
        greatest = max(greatest, 2 * bits);
        return bits;
    }

    __device__ __forceinline__ bool any() const {
        return least < ((127U + LEAST_ORDINARY) << 24) - 1 ||
               greatest >> 24 > 127U + GREATEST_ORDINARY;
    }
};

VOX_INLINE void multiply_extreme(float *sums, u32 image, u32 factor) {
#pragma unroll 1
    for (int term = 0; term < TILE_K; term++)
#pragma unroll
        for (int i = 0; i < SUMS; i++) {
            float a, b;
            image_tile::read<1>(&a, image, row_of_sum(i), term);
            factor_tile::read<1>(&b, factor, column_of_sum(i), term);
            sums[i] += vox_table_product(shared_table(), b, a);
        }
}

#endif
