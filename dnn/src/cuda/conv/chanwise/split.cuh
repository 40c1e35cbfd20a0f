/* The end of a filter gradient's block: its workers leave their sums in shared memory, where the
 * ring was, and they are added in a fixed order into the block's split of partial sums. */
#ifndef VOX_CUDA_CONV_CHANWISE_SPLIT_CUH
#define VOX_CUDA_CONV_CHANWISE_SPLIT_CUH

#include "cuda/conv/chanwise/ring.cuh"

constexpr bool HAS_BIAS_GRADIENT = BIAS_DTYPE != VOX_ABSENT;
constexpr int ENTRIES = TAPS + HAS_BIAS_GRADIENT; /* per channel; the bias comes last */

VOX_INLINE int positions_of(const chanwise_argument &arg) {
    return arg.rows.value * arg.columns.value;
}

VOX_INLINE sum_t &worker_sum(const chanwise_argument &arg, int entry, int position) {
    return shared<sum_t>(dynamic_shared() +
                         (entry * (positions_of(arg) | 1) + position) * SUM_BYTES);
}

/* Whether a warp finds a y of the block that is not finite, which is then in all of k's sums. */
VOX_INLINE bool has_non_finite_y(const chanwise_argument &arg, const block_place &block, int k) {
    constexpr int AHEAD = 8;
    const int columns = columns_in(arg, block), count = rows_in(arg, block) * columns;
#pragma unroll 1
    for (int first = 0; first < count; first += 32)
#pragma unroll 1
        for (int step = 0; step < block.steps; step += AHEAD) {
            const int at = min(first + (int)threadIdx.x % 32, count - 1);
            const i64 offset = view_offset(arg.conv.y, block.n, k, block.d, block.h + at / columns,
                                           block.w + at % columns);
            sum_t probe = 0;
#pragma unroll
            for (int i = 0; i < AHEAD; i++)
                probe += 0 * load_value<IN_DTYPE>(arg.conv.y.data,
                                                  offset + min(step + i, block.steps - 1) *
                                                               (SPACING * arg.conv.y.stride[2]));
            if (__any_sync(~0u, probe != 0)) return true;
        }
    return false;
}

/* Workers also multiply x by the zeros that stand for y beyond the block's outputs, and 0 x Inf is
 * NaN. So a warp takes such a sum again from its true terms, up to the first that is not finite. */
VOX_INLINE sum_t recompute(const chanwise_argument &arg, const block_place &block, int k, int tap) {
    const int columns = columns_in(arg, block), count = rows_in(arg, block) * columns;
    double sum = 0;
#pragma unroll 1
    for (int first = 0; first < count; first += 32) {
        const int at = first + threadIdx.x % 32, h = block.h + at / columns,
                  w = block.w + at % columns;
#pragma unroll 1
        for (int step = 0; step < block.steps && !__any_sync(~0u, sum - sum != 0); step++) {
            const int d = block.d + step * SPACING;
            if (at < count)
                sum += (double)source_value(arg.conv, block.n, k, d, h, w, tap) *
                       load_value<IN_DTYPE>(arg.conv.y.data,
                                            view_offset(arg.conv.y, block.n, k, d, h, w));
        }
    }
    for (int lanes = 16; lanes > 0; lanes /= 2) sum += __shfl_xor_sync(~0u, sum, lanes);
    return (sum_t)sum;
}

VOX_INLINE sum_t add_positions(const chanwise_argument &arg, int entry) {
    const sum_t *sums = &worker_sum(arg, entry, 0), *end = sums + positions_of(arg);
    sum_t sum = 0;
#pragma unroll 1
    for (; sums + 4 <= end; sums += 4) sum += sums[0] + sums[1] + (sums[2] + sums[3]);
#pragma unroll 1
    for (; sums < end; sums++) sum += *sums;
    return sum;
}

VOX_INLINE void write_split(const chanwise_argument &arg, const block_place &block) {
    const int channels = output_channels(arg.conv), lane = threadIdx.x % 32;
    const int count = channels_in(arg, block) * ENTRIES;
    const i64 first_channel = (i64)block.split * channels + block.channel;
    sum_t *taps = opaque((sum_t *)arg.sums + first_channel * TAPS);
    __syncthreads();
#pragma unroll 1
    for (int first = threadIdx.x - lane; first < count; first += blockDim.x) {
        const int entry = first + lane, tap = (u32)entry % ENTRIES;
        sum_t sum = entry < count ? add_positions(arg, entry) : 0;
        u32 doubtful = __ballot_sync(~0u, tap < TAPS && sum - sum != 0);
        for (int tested = -1; doubtful;) {
            const int other = first + __ffs(doubtful) - 1, channel = other / ENTRIES;
            if (channel != tested && has_non_finite_y(arg, block, block.channel + channel)) {
                doubtful &= __ballot_sync(~0u, entry / ENTRIES != channel);
                continue;
            }
            const sum_t exact = recompute(arg, block, block.channel + channel, other % ENTRIES);
            if (other == entry) sum = exact;
            tested = channel, doubtful &= doubtful - 1;
        }
        if (entry >= count) continue;
        if (tap < TAPS)
            taps[entry - entry / ENTRIES * HAS_BIAS_GRADIENT] = sum;
        else
            ((sum_t *)arg.sums)[arg.bias_offset + first_channel + entry / ENTRIES] = sum;
    }
}

#endif
