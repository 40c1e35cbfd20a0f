/* Takes each NaN and Inf out of a banded kernel's plane, and makes NaN of just the sums whose
 * window held one. */
#ifndef VOX_CUDA_CONV_CHANWISE_DEFUSE_CUH
#define VOX_CUDA_CONV_CHANWISE_DEFUSE_CUH

#include "cuda/conv/chanwise/band.cuh"
#include "cuda/device/non_finite.cuh"

struct plane_marks {
    static_assert(BLOCKS <= 16, "a bit for each");
    /* For the upper and lower rows: the marks of all the filter's heights, shifted right by their
     * block's number. */
    u32 bits[2];

    /* For the whole block. */
    __device__ __forceinline__ void take_from(const planar_tile<source_format> &source, u32 stage,
                                              int step) {
        bits[0] = bits[1] = 0;
#pragma unroll 1
        for (int th = 0; th < TAPS_H; th++)
#pragma unroll
            for (int i = 0; i < BLOCKS; i++) {
                u32 pairs[2];
                load_two_matrices<false>(pairs,
                                         source.address(stage, step, th * axis_h().dilation, i));
                bits[0] |= non_finite_marks(pairs[0]) >> i;
                bits[1] |= non_finite_marks(pairs[1]) >> i;
            }
        if (!__syncthreads_or(bits[0] | bits[1])) return;
        const u32 first = source.DELAY ? source.buffer(step) : stage;
        const int bytes = source.DELAY ? source_format::PIXEL * source.tile.planar_channel_pitch
                                       : source.tile.bytes;
#pragma unroll 2
        for (int at = 8 * threadIdx.x; at < bytes; at += 8 * blockDim.x) {
            uint2 &pairs = shared<uint2>(first + at);
            pairs = make_uint2(zeroed_where(non_finite_marks(pairs.x), pairs.x),
                               zeroed_where(non_finite_marks(pairs.y), pairs.y));
        }
#if USES_TMA
        fence_async_proxy();
#endif
        __syncthreads();
    }

    /* The band is the same for each depth. */
    __device__ __forceinline__ void apply(planes_under_way<float, 4 * STRIPS> &sums) const {
        u32 band[2] = {};
#pragma unroll
        for (int i = 0; i < 2 * HALVES; i++)
            if (band_tap((int)(opaque(threadIdx.x) % 32), i / 2, i % 2) >= 0)
                band[i / 2] |= huge_where(0x8000u << i % 2 * 16);
#pragma unroll
        for (int strip = 0; strip < STRIPS; strip++) {
            u32 huge[4];
#pragma unroll
            for (int j = 0; j < 2; j++) {
                huge[j] = huge_where(first_places(bits[j] << strip, bits[j] << strip + 2 * WRAPS) &
                                     SIGNS);
                huge[2 + j] = huge_where(bits[j] << strip + HALVES - 1 & SIGNS);
            }
            float met[4] = {};
            mma_16x8x16_bf16(met, huge, band);
#pragma unroll
            for (int i = 0; i < 4 * SLOTS; i++) {
                float &sum = sums.at[i / 4][4 * strip + i % 4];
                sum = probe_finite(sum, met[i % 4]);
            }
        }
    }
};

#endif
