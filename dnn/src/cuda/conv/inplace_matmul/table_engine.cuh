/* Products through any multiplier's table. In an ordinary step (table.cuh) a product is the table's
 * entry scaled by powers of two, and takes four instructions. */
#ifndef VOX_CUDA_CONV_INPLACE_MATMUL_TABLE_ENGINE_CUH
#define VOX_CUDA_CONV_INPLACE_MATMUL_TABLE_ENGINE_CUH

#include "cuda/conv/inplace_matmul/scalar_engine.cuh"
#include "cuda/conv/inplace_matmul/table.cuh"

/* Gives the elements the form that multiply_ordinary reads, which is still right for
 * vox_table_product: zero as +0, and the table's column or row in the low half. True if this thread
 * saw an extreme element. */
VOX_INLINE bool prepare_step(u32 image, u32 factor) {
    extremes seen;
    const auto with_index = [&](u32 bits, int pitch) {
        /* Adding 0 also sets a NaN's first mantissa bit. */
        bits = __float_as_uint(__fadd_rn(__uint_as_float(seen.see(bits)), 0.0f));
        return (bits & 0xffff0000) | (bits >> 16 & 127) * pitch;
    };
    factor_tile::revise<true>(factor, [&](u32 bits) { return with_index(bits, VOX_TABLE_SIDE); });
    image_tile::revise<true>(image, [&](u32 bits) { return with_index(bits, 1); });
    return seen.any();
}

VOX_INLINE void multiply_ordinary(float *sums, u32 image, u32 factor) {
    enum : u32 { SCALE_BITS = 0xff800000 }; /* sign and exponent */
    accumulate<2>(sums, image, factor, [](float sum, float left, float right) {
        const u32 a = __float_as_uint(left), b = __float_as_uint(right);
        const u32 entry = (shared_table() + (b & 127 * VOX_TABLE_SIDE))[a & 127];
        const u32 unit = min(a & SCALE_BITS, 1u << 16); /* 0 for a zero */
        return fmaf(__uint_as_float(entry * unit + (a & SCALE_BITS)),
                    __uint_as_float(b & SCALE_BITS), sum);
    });
}

#endif
