/* A block's filters in shared memory, widened, and reversed for a data gradient. Each is
 * [part][depth][height][width], with every part padded to whole 16-byte words.
 *
 * Constants: PART_PITCH and FILTER_PITCH, in sums, and EVEN_TAPS: w's taps all lie one stride
 * apart.
 */
#ifndef VOX_CUDA_CONV_CHANWISE_FILTER_CUH
#define VOX_CUDA_CONV_CHANWISE_FILTER_CUH

#include "cuda/conv/chanwise/block.cuh"

/* `number` counts the block's filters. */
VOX_INLINE u32 part_address(const chanwise_argument &arg, int number, int part) {
    return dynamic_shared() + arg.filter + (number * FILTER_PITCH + part * PART_PITCH) * SUM_BYTES;
}

/* `th` counts within the part. */
VOX_INLINE constexpr int place_in_part(int td, int th, int tw) {
    return (td * PART_TAPS + th) * TAPS_W + tw;
}

VOX_INLINE u32 tap_address(const chanwise_argument &arg, int number, u32 tap) {
    if (PARTS == 1) return part_address(arg, number, 0) + tap * SUM_BYTES;
    const tap_place at = place_tap(tap);
    return part_address(arg, number, (u32)at.h / PART_TAPS) +
           place_in_part(at.d, (u32)at.h % PART_TAPS, at.w) * SUM_BYTES;
}

VOX_INLINE sum_t load_tap(const vox_conv &conv, u32 k, u32 tap) {
    constexpr int INNERMOST = TAPS_W > 1 ? 4 : TAPS_H > 1 ? 3 : 2;
    const tap_place at = place_tap(tap);
    const i64 offset =
        EVEN_TAPS ? tap * conv.w.stride[INNERMOST] : view_offset(conv.w, 0, 0, at.d, at.h, at.w);
    return load_value<IN_DTYPE>(conv.w.data, k / MULTIPLIER * conv.w_group_stride +
                                                 k % MULTIPLIER * conv.w.stride[0] + offset);
}

/* The caller's next barrier publishes them. */
VOX_INLINE void stage_filters(const chanwise_argument &arg, const block_place &block) {
    /* Loads in flight, since a block waits for them. */
    constexpr int BATCH = TAPS > 32 ? 12 : CHANNELS_LAST ? 8 : 4;
    const u32 count = channels_in(arg, block) * SUMMED * TAPS;
#pragma unroll 1
    for (u32 first = threadIdx.x; first < count; first += BATCH * blockDim.x) {
        sum_t value[BATCH];
        u32 to[BATCH];
#pragma unroll
        for (u32 i = 0; i < BATCH; i++) {
            const u32 at = min(first + i * blockDim.x, count - 1), tap = at % TAPS;
            value[i] = load_tap(arg.conv, block.channel * SUMMED + at / TAPS, tap);
            to[i] = tap_address(arg, at / TAPS, BACKWARD ? TAPS - 1 - tap : tap);
        }
#pragma unroll
        for (u32 i = 0; i < BATCH; i++)
            if (first + i * blockDim.x < count) shared<sum_t>(to[i]) = value[i];
    }
}

#endif
