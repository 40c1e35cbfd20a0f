/* Multiplies tiles one product at a time. A warp's lanes have different rows and the same columns.
 */
#ifndef VOX_CUDA_CONV_INPLACE_MATMUL_SCALAR_ENGINE_CUH
#define VOX_CUDA_CONV_INPLACE_MATMUL_SCALAR_ENGINE_CUH

#include "cuda/conv/inplace_matmul/operand.cuh"

enum { DOWN = WARP_ROWS / 32, ADJACENT = DOWN % 4 == 0 ? 4 : DOWN % 2 == 0 ? 2 : 1 };

VOX_INLINE int row_of_sum(int i) {
    return warp_row() + (i % DOWN / ADJACENT * 32 + threadIdx.x % 32) * ADJACENT + i % ADJACENT;
}

VOX_INLINE int column_of_sum(int i) { return warp_column() + i / DOWN; }

/* Sets each sum to add(sum, image element, factor element) for each term, UNROLL terms at a time.
 */
template <int UNROLL, typename Add>
VOX_INLINE void accumulate(sum_t *sums, u32 image, u32 factor, Add add) {
#pragma unroll UNROLL
    for (int term = 0; term < TILE_K; term++) {
        sum_t a[DOWN], b[WARP_COLUMNS];
#pragma unroll
        for (int i = 0; i < DOWN; i += ADJACENT)
            image_tile::read<ADJACENT>(a + i, image, row_of_sum(i), term);
#pragma unroll
        for (int j = 0; j < WARP_COLUMNS; j += 4)
            factor_tile::read<4>(b + j, factor, warp_column() + j, term);
#pragma unroll
        for (int i = 0; i < SUMS; i++) sums[i] = add(sums[i], a[i % DOWN], b[i / DOWN]);
    }
}

VOX_INLINE void multiply(sum_t *sums, u32 image, u32 factor) {
    accumulate<IN_BYTES == 4 ? 8 : 2>(sums, image, factor,
                                      [](sum_t sum, sum_t a, sum_t b) { return fma(a, b, sum); });
}

#endif
