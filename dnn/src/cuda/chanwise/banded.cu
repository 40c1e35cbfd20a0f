/* The channel-wise forward pass and data gradient on tensor cores, for 16-bit types and stride 1.
 * The taps along width become a banded 16 x 8 matrix, which turns 16 columns of a channel into 8
 * outputs. A warp keeps one such matrix for each depth and height of the filter in registers.
 *
 * A step's sums go to one of two buffers in shared memory, and the block stores them in the next.
 *
 * Constant: LANES, the block's channels where those are adjacent in the output. */
#include "cuda/chanwise/band.cuh"
#include "cuda/chanwise/filter.cuh"
#include "cuda/chanwise/output.cuh"
#include "cuda/kernel/exact.cuh"

struct banded_filter {
    u32 at[TAPS_D][TAPS_H][2];

    __device__ __forceinline__ void load(const chanwise_arguments &a, int number) {
        const int lane = threadIdx.x % 32;
#pragma unroll
        for (int half = 0; half < 2; half++) {
            const int column = 8 * half + lane % 4 * 2 - source_format::MARGIN;
            const int tw[2] = {tap_at(axis_w(), lane / 4, column),
                               tap_at(axis_w(), lane / 4, column + 1)};
#pragma unroll
            for (int i = 0; i < TAPS_D * TAPS_H; i++) {
                const float *row = &shared<float>(filter_row(a, number, i % TAPS_H));
                const float pair[2] = {tw[0] < 0 ? 0 : row[i / TAPS_H * TAPS_W + tw[0]],
                                       tw[1] < 0 ? 0 : row[i / TAPS_H * TAPS_W + tw[1]]};
                pack<IN_DTYPE, 2>(&at[i / TAPS_H][i % TAPS_H][half], pair);
            }
        }
    }
};

VOX_INLINE u32 sum_address(const chanwise_arguments &a, int step, int channel, int h, int w) {
    return dynamic_shared() + a.out + ((step & 1) * a.lanes.value + channel) * a.out_channel_pitch +
           h * a.out_row_pitch + w * SUM_BYTES;
}

VOX_INLINE void leave_sums(const chanwise_arguments &a, const worker_place &worker, int step,
                           const float *sums) {
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int i = 0; i < 2 * STRIPS; i++)
        shared<float2>(sum_address(a, step, worker.channel, worker.h + i % 2 * 8 + lane / 4,
                                   worker.w + i / 2 * 8 + lane % 4 * 2)) =
            make_float2(sums[2 * i], sums[2 * i + 1]);
}

constexpr int STEP_CHANNEL = CHANNELS_FIRST ? OUT_VECTOR : 1;
constexpr int STEP_W = CHANNELS_FIRST ? 1 : OUT_VECTOR;

/* The place in the block of output vector `number`, in the order of memory. */
VOX_INLINE worker_place place_vector(const chanwise_arguments &a, u32 number) {
    worker_place at = {};
    if constexpr (CHANNELS_FIRST) at.channel = take(number, LANES / STEP_CHANNEL) * STEP_CHANNEL;
    at.w = take(number, TILE_W / STEP_W) * STEP_W;
    int rest = (int)number;
    at.w += take(rest, a.columns) * TILE_W;
    at.h = rest % TILE_H;
    rest /= TILE_H;
    at.h += take(rest, a.rows) * TILE_H;
    at.channel += CHANNELS_FIRST ? rest * LANES : rest;
    return at;
}

VOX_INLINE float read_vector(const chanwise_arguments &a, float *sums, u32 address) {
    if (!CHANNELS_FIRST) load_values<VOX_F32, OUT_VECTOR>(sums, &shared<char>(address), 0);
    float probe = 0;
#pragma unroll
    for (int i = 0; i < OUT_VECTOR; i++) {
        if (CHANNELS_FIRST) sums[i] = shared<float>(address + i * a.out_channel_pitch);
        probe = probe_finite(probe, sums[i]);
    }
    return probe;
}

VOX_INLINE void store_plane(const chanwise_arguments &a, const block_place &block, int step) {
    constexpr int ROUNDS = ceil_div(TILE_H * TILE_W / 32, OUT_VECTOR);
    const vox_conv &conv = a.conv;
    const int d = block.d + (step - LAG) * SPACING;
#pragma unroll 1
    for (int round = 0; round < ROUNDS; round++) {
        const worker_place at = place_vector(a, threadIdx.x + round * blockDim.x);
        const int channel = block.channel + at.channel, h = block.h + at.h, w = block.w + at.w;
        if (at.channel >= a.lanes.value || channel >= output_channels(conv) ||
            !is_wanted(a, 0, d) || !is_wanted(a, 1, h) || !is_wanted(a, 2, w))
            continue;
        output_vector vector;
        vector.load_residual(conv, view_offset(conv.residual, block.n, channel, d, h, w));
        const u32 address = sum_address(a, step, at.channel, at.h, at.w);
        float sums[OUT_VECTOR];
        if (read_vector(a, sums, address) != 0) {
#pragma unroll 1
            for (int i = 0; i < OUT_VECTOR; i++) {
                const int across = CHANNELS_FIRST ? i : 0, along = i - across;
                float &sum = shared<float>(address + across * a.out_channel_pitch + along * 4);
                if (probe_finite(0, sum) != 0)
                    sum = exact_sum(conv, block.n, channel + across, d, h, w + along);
            }
            read_vector(a, sums, address);
        }
        channel_terms terms[STEP_CHANNEL];
#pragma unroll
        for (int i = 0; i < STEP_CHANNEL; i++) terms[i] = load_channel_terms(conv, channel + i);
        const vox_view &out = output_of(conv);
        vector.store(conv, out.data + view_offset(out, block.n, channel, d, h, w) * OUT_BYTES, sums,
                     terms);
    }
}

CHANWISE_KERNEL(chanwise_banded) {
    const block_place block = place_block(a);
    ring planes(a, block);
    planes.skip_padding();
    planes.start();
    stage_filters(a, block);

    const worker_place worker = place_worker(a, threadIdx.x / 32);
    const bool works = has_outputs(a, block, worker);
    const planar_tile<source_format> source(a.source, source_channel(worker.channel), worker);
    banded_filter filter;
    __syncthreads();
    filter.load(a, worker.channel);

    float sums[SLOTS][4 * STRIPS] = {};
    const int steps = block.steps + LAG;
#pragma unroll 1
    for (int loaded = planes.begin; loaded <= steps + source.DELAY; loaded++) {
        const u32 stage = planes.acquire(loaded);
        const int step = loaded - source.DELAY;
        if (loaded < planes.end) source.transpose(stage, loaded);
        if (step > LAG) store_plane(a, block, step - 1);
        if (!works || step < planes.begin || step >= steps) continue;
        roll(sums);
#pragma unroll
        for (int th = 0; th < TAPS_H && step < planes.end; th++) {
            u32 columns[2 * STRIPS + 2];
            source.load<false, STRIPS + 1>(columns, stage, step, th * axis_h().dilation);
#pragma unroll
            for (int i = 0; i < STRIPS * SLOTS; i++) {
                const int strip = i / SLOTS, slot = i % SLOTS;
                mma_16x8x16(sums[slot] + 4 * strip, columns + 2 * strip, filter.at[LAG - slot][th]);
            }
        }
        leave_sums(a, worker, step, sums[0]);
    }
}
