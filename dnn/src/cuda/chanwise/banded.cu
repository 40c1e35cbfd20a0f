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

VOX_INLINE void add_products(float (&sums)[SLOTS][4 * STRIPS], int oldest,
                             const banded_filter &filter, const planar_tile<source_format> &source,
                             u32 stage, int step) {
#pragma unroll
    for (int th = 0; th < TAPS_H; th++) {
        u32 columns[2 * STRIPS + 2];
        source.load<false, STRIPS + 1>(columns, stage, step, th * axis_h().dilation);
#pragma unroll
        for (int i = 0; i < STRIPS * SLOTS; i++) {
            const int strip = i / SLOTS, slot = i % SLOTS;
            mma_16x8x16(sums[(oldest + slot) % SLOTS] + 4 * strip, columns + 2 * strip,
                        filter.at[LAG - slot][th]);
        }
    }
}

/* In the first buffer. */
VOX_INLINE u32 sum_address(const chanwise_arguments &a, int channel, int h, int w) {
    return dynamic_shared() + a.out + channel * a.out_channel_pitch + h * a.out_row_pitch +
           w * SUM_BYTES;
}

VOX_INLINE u32 buffer_of(const chanwise_arguments &a, int step) {
    return (step & 1) * a.lanes.value * a.out_channel_pitch;
}

/* Moves a complete plane to shared memory, and starts the next from zero. */
VOX_INLINE void leave_sums(const chanwise_arguments &a, u32 to, float *sums) {
#pragma unroll
    for (int i = 0; i < 2 * STRIPS; i++) {
        shared<float2>(to + i % 2 * 8 * a.out_row_pitch + i / 2 * 8 * SUM_BYTES) =
            make_float2(sums[2 * i], sums[2 * i + 1]);
        sums[2 * i] = sums[2 * i + 1] = 0;
    }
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

/* Stores the block's outputs. What each thread takes in each round is kept in a table. */
struct writer {
    static constexpr int ROUNDS = ceil_div(TILE_H * TILE_W / 32, OUT_VECTOR);
    struct alignas(sizeof(offset_t) * (HAS_RESIDUAL ? 4 : 2)) entry {
        offset_t offset[1 + HAS_RESIDUAL]; /* in the output and the residual */
        u32 sums : 24, channel : 8;
    };
    const chanwise_arguments &a;
    const block_place &block;
    char *plane; /* the block's first output in the next plane */
    const char *residual;

    __device__ entry &entry_at(int round) const {
        return shared<entry>(dynamic_shared() + a.out_table +
                             (threadIdx.x + round * blockDim.x) * sizeof(entry));
    }

    __device__ __forceinline__ writer(const chanwise_arguments &a_, const block_place &block_)
        : a(a_), block(block_) {
        const vox_view &out = output_of(a.conv), &added = a.conv.residual;
        plane = out.data +
                view_offset(out, block.n, block.channel, block.d, block.h, block.w) * OUT_BYTES;
        residual =
            added.data +
            view_offset(added, block.n, block.channel, block.d, block.h, block.w) * OUT_BYTES;
#pragma unroll 1
        for (int round = 0; round < ROUNDS; round++) {
            const worker_place at = place_vector(a, threadIdx.x + round * blockDim.x);
            entry made = {{}, sum_address(a, at.channel, at.h, at.w), (u32)at.channel};
            made.offset[HAS_RESIDUAL] = (offset_t)view_offset(added, 0, at.channel, 0, at.h, at.w);
            made.offset[0] = at.channel < a.lanes.value && has_outputs(a, block, at)
                                 ? (offset_t)view_offset(out, 0, at.channel, 0, at.h, at.w)
                                 : NOWHERE;
            entry_at(round) = made;
        }
    }

    /* The band's zeros turn a NaN or Inf anywhere in 16 columns into NaN in all 8 sums. */
    __device__ __forceinline__ void recompute(int round, int step) const {
        const worker_place at = place_vector(a, threadIdx.x + round * blockDim.x);
#pragma unroll 1
        for (int i = 0; i < OUT_VECTOR; i++) {
            const int channel = at.channel + (CHANNELS_FIRST ? i : 0),
                      w = at.w + (CHANNELS_FIRST ? 0 : i);
            float &sum = shared<float>(sum_address(a, channel, at.h, w) + buffer_of(a, step));
            if (probe_finite(0, sum) != 0)
                sum = exact_sum(a.conv, block.n, block.channel + channel,
                                block.d + (step - LAG) * SPACING, block.h + at.h, block.w + w);
        }
    }

    __device__ __forceinline__ void write(int step) {
        const u32 buffer = buffer_of(a, step);
        plane = opaque(plane);
#pragma unroll 1
        for (int round = 0; round < ROUNDS; round++) {
            const entry at = entry_at(round);
            if (at.offset[0] == NOWHERE) continue;
            output_vector vector;
            vector.load_residual(residual, at.offset[HAS_RESIDUAL]);
            float sums[OUT_VECTOR];
            if (read_vector(a, sums, buffer + at.sums) != 0) {
                recompute(round, step);
                read_vector(a, sums, buffer + at.sums);
            }
            channel_terms terms[STEP_CHANNEL];
#pragma unroll
            for (int i = 0; i < STEP_CHANNEL; i++)
                terms[i] = load_channel_terms(a.conv, block.channel + at.channel + i);
            vector.store(a.conv, plane, at.offset[0], sums, terms);
        }
        plane += output_of(a.conv).stride[2] * (SPACING * OUT_BYTES);
        residual += a.conv.residual.stride[2] * (SPACING * OUT_BYTES);
    }
};

CHANWISE_KERNEL(chanwise_banded) {
    const block_place block = place_block(a);
    ring planes(a, block);
    planes.skip_padding();
    planes.start();
    stage_filters(a, block);

    const worker_place worker = place_worker(a, threadIdx.x / 32);
    const bool works = has_outputs(a, block, worker);
    const planar_tile<source_format> source(a.source, source_channel(worker.channel), worker);
    writer output(a, block);
    banded_filter filter;
    __syncthreads();
    filter.load(a, worker.channel);

    /* The planes under way take turns in `sums`. Each turn has its own code, which moves nothing.
     */
    float sums[SLOTS][4 * STRIPS] = {};
    int oldest = 0;
    const u32 own_sums = opaque(sum_address(a, worker.channel, worker.h + threadIdx.x % 32 / 4,
                                            worker.w + threadIdx.x % 4 * 2));
    const int steps = block.steps + LAG;
#pragma unroll 1
    for (int loaded = planes.begin; loaded <= steps + source.DELAY; loaded++) {
        const u32 stage = planes.acquire(loaded);
        const int step = loaded - source.DELAY;
        if (loaded < planes.end) source.transpose(stage, loaded);
        if (step > LAG) output.write(step - 1);
        if (!works || step < planes.begin || step >= steps) continue;
#pragma unroll
        for (int phase = 0; phase < SLOTS; phase++) {
            if (phase != oldest) continue;
            if (step < planes.end) add_products(sums, phase, filter, source, stage, step);
            leave_sums(a, own_sums + buffer_of(a, step), sums[phase]);
        }
        oldest = oldest < LAG ? oldest + 1 : 0;
    }
}
