/* Products through a multiplier's table. Where every element of a step is zero or far from both
 * ends of the exponent range, a product is the table's entry scaled by powers of two, and takes two
 * to four instructions. Any other step takes vox_table_product itself.
 *
 * Constants: TABLE, the words of the transposed table, and MANTISSA_BITS. */
#ifndef VOX_CUDA_INPLACE_MATMUL_TABLE_ENGINE_CUH
#define VOX_CUDA_INPLACE_MATMUL_TABLE_ENGINE_CUH

#include "common/multiplier.cuh"
#include "cuda/inplace_matmul/scalar_engine.cuh"

/* The factor's element picks a row of 128 bytes, so a warp's look-ups never share a bank. */
__device__ const u32 __align__(16) table_words[VOX_TABLE_BYTES / 4] = {TABLE};

enum : u32 {
    SCALE_BITS = 0xff800000, /* sign and exponent */
    KEPT_BITS = 0x007fffff >> (23 - MANTISSA_BITS) << (23 - MANTISSA_BITS),
    /* Products of these have their last bit above the subnormals, and cannot overflow. */
    LEAST_EXPONENT = 127 - 59,
    GREATEST_EXPONENT = 127 + 62,
};

VOX_INLINE const unsigned char *shared_table() {
    return (const unsigned char *)dynamic_shared_memory;
}

VOX_INLINE void bring_table() {
    for (int i = threadIdx.x; i < VOX_TABLE_BYTES / 16; i += THREADS)
        ((uint4 *)dynamic_shared_memory)[i] = ((const uint4 *)table_words)[i];
}

/* Gives the image's elements the form that multiply_ordinary reads, which is still right for
 * vox_table_product: zero as +0, no dropped mantissa bits, and the table's column in the low byte.
 * True if this thread saw an extreme element. */
VOX_INLINE bool prepare_step(u32 image, u32 factor) {
    u32 least = ~0u, greatest = 0; /* of twice the magnitudes' bits; the least is less one */
    const auto inspect = [&](u32 bits) {
        least = min(least, 2 * bits - 1);
        greatest = max(greatest, 2 * bits);
        return bits;
    };
    factor_tile::revise<false>(factor, inspect);
    image_tile::revise<true>(image, [&](u32 bits) {
        /* Adding 0 also sets a NaN's first mantissa bit. */
        bits = __float_as_uint(__fadd_rn(__uint_as_float(inspect(bits)), 0.0f));
        return ENGINE == VOX_ENGINE_TABLE ? (bits & 0xffff0000) | (bits >> 16 & 127)
                                          : bits & (SCALE_BITS | KEPT_BITS);
    });
    return least < (LEAST_EXPONENT << 24) - 1 || greatest >> 24 > GREATEST_EXPONENT;
}

VOX_INLINE void multiply_ordinary(float *sums, u32 image, u32 factor) {
    accumulate<2>(sums, image, factor, [](float sum, float left, float right) {
        const u32 a = __float_as_uint(left), b = __float_as_uint(right);
        const float scale = __uint_as_float(b & SCALE_BITS);
        /* Mitchell's product adds the mantissas. For a zero that gives a subnormal. */
        if (ENGINE == VOX_ENGINE_MITCHELL)
            return fma_flushing(__uint_as_float(a + (b & KEPT_BITS)), scale, sum);
        const u32 entry = (shared_table() + (b >> 9 & 127 * VOX_TABLE_SIDE))[a & 127];
        const u32 unit = min(a & SCALE_BITS, 1u << 16); /* 0 for a zero */
        return fmaf(__uint_as_float(entry * unit + (a & SCALE_BITS)), scale, sum);
    });
}

VOX_INLINE void multiply_extreme(float *sums, u32 image, u32 factor) {
    accumulate<1>(sums, image, factor, [](float sum, float a, float b) {
        return sum + vox_table_product(shared_table(), b, a);
    });
}

#endif
