/* The channel-wise forward pass and data gradient on tensor cores, for 16-bit types and stride 1.
 * The taps along width become a banded 16 x 8 matrix, which turns 16 columns of a channel into 8
 * outputs. A warp keeps one such matrix for each depth and height of the filter in registers.
 *
 * A step's sums go to one of two buffers in shared memory, and the block stores them in the next.
 *
 * The band's zeros would turn a NaN or Inf anywhere in 16 columns into NaN in all 8 sums. A block
 * that meets one goes back, and defuses each plane from there on.
 *
 * Constants: LANES, the block's channels where those are adjacent in the output, and OVERLAID. */
#include "cuda/conv/chanwise/defuse.cuh"
#include "cuda/conv/chanwise/filter.cuh"
#include "cuda/conv/chanwise/output.cuh"

/* Where a matrix's upper half holds a tap, its lower half holds zero, and the other way round. So
 * both can be OVERLAID into one register, and masked apart for each use. */
struct banded_filter {
    u32 at[TAPS_D][TAPS_H][OVERLAID ? 1 : 2] = {};
    u32 is_upper = 0;

    __device__ __forceinline__ void load(const chanwise_argument &arg, int number) {
        const int lane = threadIdx.x % 32;
        const float *taps = &shared<float>(part_address(arg, number, 0));
        int tw[2][2]; /* by half of the matrix, and of the register */
#pragma unroll
        for (int i = 0; i < 4; i++) tw[i / 2][i % 2] = band_tap(lane, i / 2, i % 2);
#pragma unroll
        for (int i = 0; i < 2 && OVERLAID; i++) {
            if (tw[0][i] >= 0) is_upper |= 0xffffu << 16 * i;
            tw[0][i] = max(tw[0][i], tw[1][i]);
        }
#pragma unroll
        for (int half = 0; half < (OVERLAID ? 1 : 2); half++)
#pragma unroll
            for (int i = 0; i < TAPS_D * TAPS_H; i++) {
                const float pair[2] = {tw[half][0] < 0 ? 0 : taps[i * TAPS_W + tw[half][0]],
                                       tw[half][1] < 0 ? 0 : taps[i * TAPS_W + tw[half][1]]};
                pack<IN_DTYPE, 2>(&at[i / TAPS_H][i % TAPS_H][half], pair);
            }
    }

    __device__ __forceinline__ u32 half_of(int td, int th, int half, u32 upper) const {
        return OVERLAID ? at[td][th][0] & (half ? ~upper : upper) : at[td][th][OVERLAID ? 0 : half];
    }
};

struct plane_sums : planes_under_way<float, 4 * STRIPS> {
    /* One instruction takes 8 columns at two heights of the filter, and the same half of both
     * heights' matrices. So neighbouring strips share operands in the very same registers. */
    template <int HEIGHTS>
    __device__ __forceinline__ void add_heights(const banded_filter &filter, u32 mask, int th,
                                                u32 address) {
        u32 columns[BLOCKS][2 * HEIGHTS];
#pragma unroll
        for (int i = 0; i < BLOCKS; i++)
            if (HEIGHTS == 2)
                load_matrices<false>(columns[i], address + 16 * i);
            else
                load_two_matrices<false>(columns[i], address + 16 * i);
        u32 first[STRIPS][2 * HEIGHTS];
#pragma unroll
        for (int i = 0; i < STRIPS * 2 * HEIGHTS; i++) {
            const int strip = i / (2 * HEIGHTS), j = i % (2 * HEIGHTS);
            first[strip][j] = first_places(columns[strip][j], columns[strip + 2 * WRAPS][j]);
        }
#pragma unroll
        for (int i = 0; i < HALVES * SLOTS; i++) {
            const int half = i / SLOTS, slot = i % SLOTS;
            const u32 taps[2] = {filter.half_of(LAG - slot, th, half, mask),
                                 filter.half_of(LAG - slot, th + HEIGHTS - 1, half, mask)};
#pragma unroll
            for (int strip = 0; strip < STRIPS; strip++)
                if (HEIGHTS == 2)
                    mma_16x8x16(at[slot] + 4 * strip, half ? columns[strip + half] : first[strip],
                                taps);
                else
                    mma_16x8x8(at[slot] + 4 * strip, half ? columns[strip + half] : first[strip],
                               taps[0]);
        }
    }

    __device__ __forceinline__ void add_products(const banded_filter &filter,
                                                 const planar_tile<source_format> &source,
                                                 u32 stage, int step) {
        /* No step is negative, but the compiler must not unfold the filter ahead of the loop. */
        const u32 mask = filter.is_upper | (u32)((int)opaque(step) >> 31);
        const auto address = [&](int th) {
            return source.address(stage, step, th * axis_h().dilation, 0);
        };
#pragma unroll
        for (int th = 0; th + 1 < TAPS_H; th += 2) add_heights<2>(filter, mask, th, address(th));
        if (TAPS_H % 2) add_heights<1>(filter, mask, TAPS_H - 1, address(TAPS_H - 1));
    }

    /* Moves the complete plane to shared memory. */
    __device__ __forceinline__ void leave(const chanwise_argument &arg, u32 to) const {
#pragma unroll
        for (int i = 0; i < 2 * STRIPS; i++)
            shared<float2>(to + i % 2 * 8 * arg.out_row_pitch + i / 2 * 8 * SUM_BYTES) =
                make_float2(at[0][2 * i], at[0][2 * i + 1]);
    }
};

/* In the first buffer. */
VOX_INLINE u32 sum_address(const chanwise_argument &arg, int channel, int h, int w) {
    return dynamic_shared() + arg.out + channel * arg.out_channel_pitch + h * arg.out_row_pitch +
           w * SUM_BYTES;
}

VOX_INLINE u32 buffer_of(const chanwise_argument &arg, int step) {
    return (step & 1) * arg.out_bytes;
}

VOX_INLINE staged_terms block_terms(const chanwise_argument &arg) {
    return {dynamic_shared() + arg.terms, (int)arg.lanes.value};
}

constexpr int STEP_CHANNEL = CHANNELS_LAST ? OUT_VECTOR : 1;
constexpr int STEP_W = CHANNELS_LAST ? 1 : OUT_VECTOR;

/* The place in the block of output vector `number`, in the order of memory. */
VOX_INLINE worker_place place_vector(const chanwise_argument &arg, u32 number) {
    worker_place at = {};
    if constexpr (CHANNELS_LAST) at.channel = take(number, LANES / STEP_CHANNEL) * STEP_CHANNEL;
    at.w = take(number, TILE_W / STEP_W) * STEP_W;
    at.w += take(number, arg.columns) * TILE_W;
    at.h = take(number, TILE_H);
    at.h += take(number, arg.rows) * TILE_H;
    at.channel += CHANNELS_LAST ? number * LANES : number;
    return at;
}

VOX_INLINE float read_vector(const chanwise_argument &arg, float *sums, u32 address) {
    if (!CHANNELS_LAST) load_values<VOX_F32, OUT_VECTOR>(sums, &shared<char>(address), 0);
    float probe = 0;
#pragma unroll
    for (int i = 0; i < OUT_VECTOR; i++) {
        if (CHANNELS_LAST) sums[i] = shared<float>(address + i * arg.out_channel_pitch);
        probe = probe_finite(probe, sums[i]);
    }
    return probe;
}

/* Stores the block's outputs. What each thread takes in each round is kept in a table. */
struct writer {
    static constexpr int ROUNDS = ceil_div(TILE_H * TILE_W / 32, OUT_VECTOR);
    static constexpr int UNROLLED = ROUNDS < 4 ? ROUNDS : 4;
    struct alignas(sizeof(offset_t) * (HAS_RESIDUAL ? 4 : 2)) entry {
        offset_t offset[1 + HAS_RESIDUAL]; /* in the output and the residual */
        u16 word, channel;                 /* of its first sum, in the first buffer */
    };
    const chanwise_argument &arg;
    const block_place &block;
    char *plane; /* the block's first output in the next plane */
    const char *residual;
    int unwritten = LAG; /* the steps before this one complete nothing that is still to be stored */
    /* Where rounds are few, each one's residual is asked for a step ahead. */
    static constexpr bool AHEAD = HAS_RESIDUAL && UNROLLED == ROUNDS;
    output_vector ahead[AHEAD ? ROUNDS : 1];

    __device__ entry &entry_at(int round) const {
        return shared<entry>(dynamic_shared() + arg.out_table +
                             (threadIdx.x + round * blockDim.x) * sizeof(entry));
    }

    __device__ __forceinline__ writer(const chanwise_argument &a_, const block_place &block_)
        : arg(a_), block(block_) {
        const vox_view &out = output_of(arg.conv), &added = arg.conv.residual;
        plane = out.data +
                view_offset(out, block.n, block.channel, block.d, block.h, block.w) * OUT_BYTES;
        residual =
            added.data +
            view_offset(added, block.n, block.channel, block.d, block.h, block.w) * OUT_BYTES;
#pragma unroll 1
        for (int round = 0; round < ROUNDS; round++) {
            worker_place at = place_vector(arg, threadIdx.x + round * blockDim.x);
            const bool inside = at.channel < (int)arg.lanes.value && has_outputs(arg, block, at);
            if (!inside) at = {};
            entry made = {{}, (u16)(sum_address(arg, at.channel, at.h, at.w) / 4), (u16)at.channel};
            made.offset[HAS_RESIDUAL] = (offset_t)view_offset(added, 0, at.channel, 0, at.h, at.w);
            made.offset[0] =
                inside ? (offset_t)view_offset(out, 0, at.channel, 0, at.h, at.w) : NOWHERE;
            entry_at(round) = made;
        }
    }

    /* Takes the sums that are not finite again, where defusing them would not do. */
    __device__ __forceinline__ void recompute(int round, int step) const {
        const worker_place at = place_vector(arg, threadIdx.x + round * blockDim.x);
#pragma unroll 1
        for (int i = 0; i < OUT_VECTOR; i++) {
            const int channel = at.channel + (CHANNELS_LAST ? i : 0),
                      w = at.w + (CHANNELS_LAST ? 0 : i);
            float &sum = shared<float>(sum_address(arg, channel, at.h, w) + buffer_of(arg, step));
            if (probe_finite(0, sum) == 0) continue;
            sum = 0;
#pragma unroll 1
            for (int tap = 0; tap < TAPS; tap++)
                sum += shared<float>(tap_address(arg, channel, tap)) *
                       source_value(arg.conv, block.n, block.channel + channel,
                                    block.d + (step - LAG) * SPACING, block.h + at.h, block.w + w,
                                    tap);
        }
    }

    /* Has no branch, so that the compiler can spread it among the products. */
    template <bool AGAIN> __device__ __forceinline__ bool write_if_finite(int round, int step) {
        const entry at = entry_at(round);
        const bool inside = at.offset[0] != NOWHERE, wanted = step >= unwritten && inside;
        output_vector vector;
        if (AHEAD && !AGAIN)
            vector = ahead[round];
        else if (wanted)
            vector.load_residual(residual, at.offset[HAS_RESIDUAL]);
        float sums[OUT_VECTOR];
        const bool is_finite =
            read_vector(arg, sums, buffer_of(arg, step) + 4 * at.word) == 0 || !NEEDS_TRUE_INF;
        channel_terms terms[STEP_CHANNEL];
        block_terms(arg).read<STEP_CHANNEL>(terms, at.channel);
        vector.store(arg.conv, plane, at.offset[0], sums, terms, wanted && (is_finite || AGAIN));
        if (AHEAD && !AGAIN && inside && step + 1 >= unwritten && step + 1 < block.steps + LAG)
            ahead[round].load_residual(step < unwritten ? residual : next_residual(),
                                       at.offset[HAS_RESIDUAL]);
        return is_finite || !wanted;
    }

    __device__ __forceinline__ const char *next_residual() const {
        return residual + arg.conv.residual.stride[2] * (SPACING * OUT_BYTES);
    }

    /* Returns a bit for each round that is still to be written. */
    __device__ __forceinline__ u32 write(int step) {
        u32 doubtful = 0;
        plane = opaque(plane);
#pragma unroll UNROLLED
        for (int round = 0; round < ROUNDS; round++)
            if (!write_if_finite<false>(round, step)) doubtful |= 1u << round;
        return doubtful;
    }

    __device__ __forceinline__ void finish_plane(int step, u32 doubtful) {
#pragma unroll 1
        for (; doubtful; doubtful &= doubtful - 1) {
            recompute(__ffs(doubtful) - 1, step);
            write_if_finite<true>(__ffs(doubtful) - 1, step);
        }
        if (step < unwritten) return;
        plane += output_of(arg.conv).stride[2] * (SPACING * OUT_BYTES);
        residual = next_residual();
    }
};

CHANWISE_KERNEL(chanwise_banded) {
    const block_place block = place_block(arg);
    ring planes(arg, block);
    planes.skip_padding();
    planes.start();
    stage_filters(arg, block);
    block_terms(arg).stage(arg.conv, block.channel, channels_in(arg, block));

    const worker_place worker = place_worker(arg, threadIdx.x / 32);

    const planar_tile<source_format> source(
        arg.source, source_channel(worker.channel), worker,
        threadIdx.x % 16 + threadIdx.x / 16 % 2 * (TAPS_H > 1 ? axis_h().dilation : 0), 0);
    writer output(arg, block);
    banded_filter filter;
    __syncthreads();
    filter.load(arg, worker.channel);

    plane_sums sums;
    const u32 own_sums = opaque(sum_address(arg, worker.channel, worker.h + threadIdx.x % 32 / 4,
                                            worker.w + threadIdx.x % 4 * 2));
    const bool works = !NEEDS_TRUE_INF && has_outputs(arg, block, worker);
    bool is_spoiled = false; /* by the latest plane, which alone is in the newest sums */
    bool defusing = false;
    int step = planes.begin;
    if (source.DELAY) source.transpose(planes.acquire(step), step);
#pragma unroll 1
    for (;; step++) {
        const u32 stage =
            planes.acquire(step + source.DELAY, [&] { is_spoiled = __syncthreads_or(is_spoiled); });
        if (!NEEDS_TRUE_INF && is_spoiled) {
            output.unwritten = max(step - 1, LAG);
            planes.restart(step + 1 + source.DELAY, output.unwritten - LAG);
            if (source.DELAY) source.transpose(planes.acquire(planes.begin), planes.begin);
            step = planes.begin - 1, is_spoiled = false, defusing = true;
            sums = {};
            continue;
        }
        if (step >= planes.end) break;
        plane_marks marks;
        if (defusing) marks.take_from(source, stage, step);
        if (!is_late()) source.transpose(stage, step + 1);
        const u32 doubtful = output.write(step - 1);
        sums.roll();
        sums.add_products(filter, source, stage, step);
        if (defusing) marks.apply(sums);
        sums.leave(arg, own_sums + buffer_of(arg, step));
        is_spoiled = !are_finite<4 * STRIPS>(sums.at[LAG]) && works && !defusing;
        output.finish_plane(step - 1, doubtful);
        if (is_late()) source.transpose(stage, step + 1);
    }
#pragma unroll 1
    for (; step <= block.steps + LAG; step++) {
        __syncthreads();
        output.finish_plane(step - 1, output.write(step - 1));
        sums.roll();
        sums.leave(arg, own_sums + buffer_of(arg, step));
    }
}
