/* An f32 as bf16 pieces, which tensor cores can multiply. Needs sm_80.
 *
 * A bf16 has no bit below 2^-133, so three pieces stand for 2^16 times the value. They then add up
 * to it exactly, down to the least subnormal. In return, sums can overflow that f32 would hold.
 * That takes a large operand, one of 2^32 or more, so a kernel that has met none can trust its
 * sums. */
#ifndef VOX_CUDA_DEVICE_PIECES_CUH
#define VOX_CUDA_DEVICE_PIECES_CUH

#include "cuda/device/element.cuh"

/* Brings a sum of products of three pieces back to its true size. */
constexpr float UNSCALING = 0x1p-32F;

/* Remembers whether any finite operand was large. */
struct operand_sizes {
    u32 most = 0; /* two scaled bf16 */

    __device__ __forceinline__ bool has_large() const {
        enum { LARGE = (127 + 32 + 16) << 7 };
        return (most & 0xffff) >= LARGE || most >> 16 >= LARGE;
    }
};

/* Splits two values into PIECES words of two bf16 each, largest first. The second piece is NaN if
 * the value is not finite, and only then. */
template <int PIECES>
VOX_INLINE void split_f32(u32 *pieces, float low, float high, operand_sizes &sizes) {
#pragma unroll
    for (int i = 0; i < PIECES; i++) {
        const float scale = PIECES == 3 && i == 0 ? 0x1p16F : 1;
        /* The first is truncated, since rounding could make Inf of it. */
        pieces[i] = i == 0 ? __byte_perm(__float_as_uint(low * scale),
                                         __float_as_uint(high * scale), 0x7632)
                           : pack_bf16(low, high);
        low = fmaf(low, scale, -__uint_as_float(pieces[i] << 16));
        high = fmaf(high, scale, -__uint_as_float(pieces[i] & 0xffff0000u));
    }
#if __CUDA_ARCH__ >= 800
    if constexpr (PIECES == 3) sizes.most = larger_gap_bf16(sizes.most, pieces[0], pieces[1]);
#endif
}

#endif
