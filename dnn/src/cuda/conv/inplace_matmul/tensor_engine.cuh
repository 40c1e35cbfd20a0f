/* Multiplies tiles with mma.sync, in f16, bf16 or f64. A warp holds 16x8 fragments of sums. */
#ifndef VOX_CUDA_CONV_INPLACE_MATMUL_TENSOR_ENGINE_CUH
#define VOX_CUDA_CONV_INPLACE_MATMUL_TENSOR_ENGINE_CUH

#include "cuda/conv/inplace_matmul/operand.cuh"

enum { DOWN = WARP_ROWS / 16, ACROSS = WARP_COLUMNS / 8 };

VOX_INLINE int row_of_sum(int i) {
    return warp_row() + i / 4 % DOWN * 16 + i % 4 / 2 * 8 + threadIdx.x % 32 / 4;
}
VOX_INLINE int column_of_sum(int i) {
    return warp_column() + i / 4 / DOWN * 8 + threadIdx.x % 4 * 2 + i % 2;
}

#if IN_DTYPE == 4

VOX_INLINE void multiply(double *sums, u32 image, u32 factor) {
    image += opaque(image_tile::byte_of(warp_row() + threadIdx.x % 32 / 4, threadIdx.x % 4));
    factor += opaque(factor_tile::byte_of(warp_column() + threadIdx.x % 32 / 4, threadIdx.x % 4));
#pragma unroll
    for (int term = 0; term < TILE_K; term += 4) {
        double a[2 * DOWN], b;
#pragma unroll
        for (int i = 0; i < 2 * DOWN; i++) image_tile::read<1>(&a[i], image, 8 * i, term);
#pragma unroll
        for (int j = 0; j < ACROSS; j++) {
            factor_tile::read<1>(&b, factor, 8 * j, term);
#pragma unroll
            for (int i = 0; i < DOWN; i++) mma_16x8x4(sums + 4 * (j * DOWN + i), a + 2 * i, b);
        }
    }
}

#elif IN_DTYPE != 3

/* This lane's row of an 8x8 matrix. Lanes 8m to 8m + 7 name the corner of a fragment's mth. */
template <typename Tile> VOX_INLINE u32 matrix_row(int line, int term) {
    return opaque(Tile::byte_of(line, term) + threadIdx.x % 8 * Tile::PITCH * 2);
}

template <typename Tile> VOX_INLINE void load_fragment(u32 *r, u32 tile, int line, int term) {
    load_matrices<!Tile::TERMS_ADJACENT>(r, tile + Tile::byte_of(line, term));
}

VOX_INLINE void multiply(float *sums, u32 image, u32 factor) {
    const int matrix = threadIdx.x % 32 / 8;
    image += matrix_row<image_tile>(warp_row() + matrix % 2 * 8, matrix / 2 * 8);
    factor += matrix_row<factor_tile>(warp_column(), 8 * matrix);
#pragma unroll
    for (int first = 0; first < TILE_K; first += 32) {
        u32 a[4], b[ACROSS][4];
#pragma unroll
        for (int j = 0; j < ACROSS; j++) load_fragment<factor_tile>(b[j], factor, 8 * j, first);
#pragma unroll
        for (int i = 0; i < 2 * DOWN; i++) {
            load_fragment<image_tile>(a, image, i / 2 * 16, first + i % 2 * 16);
#pragma unroll
            for (int j = 0; j < ACROSS; j++)
                mma_16x8x16(sums + 4 * (j * DOWN + i / 2), a, b[j] + i % 2 * 2);
        }
    }
}

#endif
#endif
