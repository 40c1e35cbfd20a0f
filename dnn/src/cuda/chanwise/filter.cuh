/* A block's filters in shared memory, widened, and reversed for a data gradient. Each is
 * [height][depth][width], with the taps of one height padded to whole 16-byte words.
 *
 * Constants: FILTER_ROW and FILTER_PITCH, in sums. */
#ifndef VOX_CUDA_CHANWISE_FILTER_CUH
#define VOX_CUDA_CHANWISE_FILTER_CUH

#include "cuda/chanwise/block.cuh"

/* The address of one height's taps. `number` counts the block's filters. */
VOX_INLINE u32 filter_row(const chanwise_arguments &a, int number, int th) {
    return dynamic_shared() + a.filter + (number * FILTER_PITCH + th * FILTER_ROW) * SUM_BYTES;
}

/* The caller's next barrier publishes them. */
VOX_INLINE void stage_filters(const chanwise_arguments &a, const block_place &block) {
    constexpr int BATCH = TAPS > 32 ? 16 : 8; /* loads in flight, since a block waits for them */
    const vox_conv &conv = a.conv;
    const u32 count =
        min(a.lanes.value * CHANNELS, output_channels(conv) - block.channel) * SUMMED * TAPS;
#pragma unroll 1
    for (u32 first = threadIdx.x; first < count; first += BATCH * blockDim.x) {
        sum_t value[BATCH];
#pragma unroll
        for (u32 i = 0; i < BATCH; i++) {
            const u32 at = min(first + i * blockDim.x, count - 1), tap = at % TAPS;
            const u32 k = block.channel * SUMMED + at / TAPS;
            value[i] = load_value<IN_DTYPE>(
                conv.w.data, k / MULTIPLIER * conv.w_group_stride +
                                 view_offset(conv.w, k % MULTIPLIER, 0, tap / (TAPS_H * TAPS_W),
                                             tap / TAPS_W % TAPS_H, tap % TAPS_W));
        }
#pragma unroll
        for (u32 i = 0; i < BATCH; i++) {
            const u32 at = first + i * blockDim.x,
                      tap = BACKWARD ? TAPS - 1 - at % TAPS : at % TAPS;
            const u32 in_row = tap / (TAPS_H * TAPS_W) * TAPS_W + tap % TAPS_W;
            if (at < count)
                shared<sum_t>(filter_row(a, at / TAPS, tap / TAPS_W % TAPS_H) +
                              in_row * SUM_BYTES) = value[i];
        }
    }
}

#endif
