/* Mitchell's product adds the factor's mantissa to the image's bits, and scales the result by the
 * factor's sign and exponent. In an ordinary step (table.cuh) the additions are done on pairs of
 * bf16, for one column at a time. A tensor core then scales and sums them, against a fragment that
 * is zero in every other column.
 *
 * A zero of the image also takes the mantissa, and turns subnormal. So the image is scaled up and
 * the factor down, by as much as makes all those products vanish and no others.
 *
 * Constants: MANTISSA_BITS. */
#ifndef VOX_CUDA_CONV_INPLACE_MATMUL_MITCHELL_ENGINE_CUH
#define VOX_CUDA_CONV_INPLACE_MATMUL_MITCHELL_ENGINE_CUH

#include "cuda/conv/inplace_matmul/tensor_engine.cuh"

#include "cuda/conv/inplace_matmul/table.cuh"

static_assert(TILE_K == 16);

enum : u32 {
    BOTH = 0x10001,
    SCALE_BITS = 0xff80 * BOTH,
    KEPT_BITS = (0x7f >> (7 - MANTISSA_BITS) << (7 - MANTISSA_BITS)) * BOTH,
};

constexpr float SHIFT = 0x1p67F;
static_assert(LEAST_ORDINARY - 67 >= -126, "the factor stays normal");
static_assert(-126 + GREATEST_ORDINARY - 67 + 4 < -150, "a step's 16 subnormal products vanish");

/* True if this thread saw an extreme element. */
VOX_INLINE bool prepare_step(u32 image, u32 factor) {
    extremes seen;
    const auto see = [&](u32 bits) { return seen.see(bits); };
    factor_tile::revise<false>(factor, see);
    image_tile::revise<false>(image, see);
    return seen.any();
}

/* This lane's two terms of a line, in the fragment's lower or upper half, cut to bf16. */
template <typename Tile> VOX_INLINE u32 load_pair(u32 tile, int line, int half, float scale) {
    const int term = 8 * half + threadIdx.x % 4 * 2;
    float values[2];
    Tile::template read<1 + Tile::TERMS_ADJACENT>(values, tile, line, term);
    if (!Tile::TERMS_ADJACENT) Tile::template read<1>(values + 1, tile, line, term + 1);
    return __byte_perm(__float_as_uint(values[0] * scale), __float_as_uint(values[1] * scale),
                       0x7632);
}

VOX_INLINE void multiply_ordinary(float *sums, u32 image, u32 factor) {
    const int line = threadIdx.x % 32 / 4;
    u32 a[4 * DOWN];
#pragma unroll
    for (int i = 0; i < 4 * DOWN; i++)
        a[i] = load_pair<image_tile>(image, warp_row() + i / 4 * 16 + i % 2 * 8 + line, i / 2 % 2,
                                     SHIFT) &
               (SCALE_BITS | KEPT_BITS);
#pragma unroll
    for (int j = 0; j < ACROSS; j++) {
        u32 b[2];
#pragma unroll
        for (int i = 0; i < 2; i++)
            b[i] = load_pair<factor_tile>(factor, warp_column() + 8 * j + line, i, 1 / SHIFT);
        float chain[4 * DOWN] = {}; /* short, since the tensor core truncates */
#pragma unroll
        for (int column = 0; column < 8; column++) {
            u32 added[2], scales[2];
#pragma unroll
            for (int i = 0; i < 2; i++) {
                added[i] = __shfl_sync(~0u, b[i] & KEPT_BITS, 4 * column + threadIdx.x % 4);
                scales[i] = line == column ? b[i] & SCALE_BITS : 0;
            }
#pragma unroll
            for (int first = 0; first < 4 * DOWN; first += 4) {
                u32 products[4];
#pragma unroll
                for (int i = 0; i < 4; i++) products[i] = a[first + i] + added[i / 2];
                mma_16x8x16(chain + first, products, scales);
            }
        }
#pragma unroll
        for (int i = 0; i < 4 * DOWN; i++) sums[4 * DOWN * j + i] += chain[i];
    }
}

#endif
