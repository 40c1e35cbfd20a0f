/* The channel-wise forward pass and data gradient in plain multiply-adds. A thread keeps the sums
 * of all output planes under way in registers, and its filters too if they fit.
 *
 * Constants: RESIDENT (the filters are in registers), SHORT_CHAINS (terms are summed a few dozen at
 * a time, for accuracy), and OUT_STRIDE_W and RESIDUAL_STRIDE_W, strides along width,
 * which make offsets immediate. */
#include "cuda/conv/chanwise/filter.cuh"
#include "cuda/conv/chanwise/output.cuh"
#include "cuda/conv/chanwise/window.cuh"

struct filter_part {
    sum_t at[CHANNELS][PART_PITCH];

    __device__ __forceinline__ void load(const chanwise_argument &arg, int number, int part) {
#pragma unroll
        for (int c = 0; c < CHANNELS; c++)
            load_values<SUM_DTYPE, PART_PITCH>(
                at[c], &shared<char>(part_address(arg, number + c, part)), 0);
    }
};

/* Stores a thread's outputs, in vectors. */
struct writer {
    static constexpr int STEP_W = CHANNELS_LAST ? 1 : OUT_VECTOR;
    static constexpr int PER_COLUMN = CHANNELS_LAST ? CHANNELS / OUT_VECTOR : CHANNELS;
    static constexpr int PER_ROW = TILE_W / STEP_W * PER_COLUMN, VECTORS = TILE_H * PER_ROW;
    const vox_conv &conv;
    char *plane, *residual; /* the thread's first output in the next plane */
    int planes_left;
    u32 is_inside[ceil_div(VECTORS, 32)] = {}; /* a bit for each vector */
    channel_terms terms[CHANNELS];
    output_vector vectors[VECTORS];

    static __device__ constexpr int column_of(int i) { return i % PER_ROW / PER_COLUMN * STEP_W; }
    static __device__ constexpr int channel_of(int i) {
        return i % PER_COLUMN * (CHANNELS / PER_COLUMN);
    }

    __device__ __forceinline__ writer(const chanwise_argument &arg, const block_place &block,
                                      const worker_place &worker)
        : conv(arg.conv), planes_left(ceil_div(arg.size[0] - block.d, SPACING)) {
        const int channel = block.channel + worker.channel, h = block.h + worker.h,
                  w = block.w + worker.w;
        const vox_view &out = output_of(conv);
        plane = out.data + view_offset(out, block.n, channel, block.d, h, w) * OUT_BYTES;
        residual = conv.residual.data +
                   view_offset(conv.residual, block.n, channel, block.d, h, w) * OUT_BYTES;
#pragma unroll
        for (int i = 0; i < VECTORS; i++)
            if (i / PER_ROW < arg.size[1] - h && column_of(i) < arg.size[2] - w)
                is_inside[i / 32] |= 1u << i % 32;
#pragma unroll
        for (int i = 0; i < CHANNELS; i++)
            terms[i] = load_channel_terms(conv, min(channel + i, output_channels(conv) - 1));
    }

    /* Calls use(number, inside, row, column, channel) for each vector of a plane. `row` points into
     * `view`, whose plane starts at `first`. None is inside unless the plane `exists`. */
    template <typename Use>
    __device__ __forceinline__ void for_each_vector(const vox_view &view, char *first, bool exists,
                                                    Use use) const {
        char *rows[TILE_H];
#pragma unroll
        for (int h = 0; h < TILE_H; h++)
            rows[h] = opaque(h == 0 ? first : rows[h - 1] + view.stride[3] * OUT_BYTES);
        u32 bits = 0;
#pragma unroll
        for (int i = 0; i < VECTORS; i++) {
            if (i % 32 == 0) bits = opaque(exists ? is_inside[i / 32] : 0);
            use(i, bits & 1u << i % 32, rows[i / PER_ROW], column_of(i), channel_of(i));
        }
    }

    __device__ __forceinline__ void fetch_residual(bool exists) {
        if (!HAS_RESIDUAL) return;
#pragma unroll
        for (int i = 0; i < VECTORS; i++) vectors[i] = {};
        for_each_vector(conv.residual, residual, exists,
                        [&](int i, bool inside, const char *row, int w, int c) {
                            if (inside)
                                vectors[i].load_residual(row, c * conv.residual.stride[1] +
                                                                  w * (i64)RESIDUAL_STRIDE_W);
                        });
        if (exists) residual += conv.residual.stride[2] * (SPACING * OUT_BYTES);
    }

    __device__ __forceinline__ void write_plane(const sum_t (&sums)[TILE_H][TILE_W][CHANNELS]) {
        const vox_view &out = output_of(conv);
        for_each_vector(out, plane, true, [&](int i, bool inside, char *row, int w, int c) {
            const int h = i / PER_ROW;
            sum_t values[OUT_VECTOR];
#pragma unroll
            for (int j = 0; j < OUT_VECTOR; j++)
                values[j] = CHANNELS_LAST ? sums[h][w][c + j] : sums[h][w + j][c];
            vectors[i].store(conv, row, c * out.stride[1] + w * (i64)OUT_STRIDE_W, values,
                             terms + c, inside);
        });
        plane += out.stride[2] * (SPACING * OUT_BYTES);
    }

    /* Comes before a step's barrier, past which ptxas cannot put off the loads. */
    __device__ __forceinline__ void prepare(int step) { fetch_residual(step >= LAG); }

    /* Writes the planes that a step has completed. */
    __device__ __forceinline__ void write(const slots &sums, int step) {
        if (step < LAG) return;
#pragma unroll
        for (int slot = 0; slot < PLANES_OUT; slot++) {
            if (slot > 0 && (step - LAG) * PLANES_OUT + slot >= planes_left) continue;
            if (slot > 0) fetch_residual(true);
            write_plane(sums.at[slot]);
        }
    }
};

/* A short chain ends within a long part of the filter, or after some short ones. Where a sum has
 * many chains, their rounding is carried on too. */
constexpr int CHAIN = 64, PART_TERMS = PLANES_IN * ceil_div(PART_TAPS, axis_h().up) *
                                       ceil_div(TAPS_W, axis_w().up);
constexpr int CHAIN_PARTS = PART_TERMS < CHAIN ? CHAIN / PART_TERMS : 1;
constexpr bool CARRIES =
    SHORT_CHAINS &&
    (LAG + 1) * ceil_div(SUMMED * PARTS, CHAIN_PARTS) * ceil_div(PART_TERMS, CHAIN) > 32;

VOX_INLINE bool ends_chain(const term &t) {
    const int row = t.td % PLANES_IN * ceil_div(PART_TAPS, axis_h().up) + t.th / axis_h().up;
    return (row * ceil_div(TAPS_W, axis_w().up) + t.tw / axis_w().up) % CHAIN == CHAIN - 1;
}

VOX_INLINE void end_chain(sum_t &total, sum_t &chain) {
    if (CARRIES) return carry(total, chain);
    total += chain;
    chain = 0;
}

CHANWISE_KERNEL(chanwise_direct) {
    const block_place block = place_block(arg);
    ring planes(arg, block);
    planes.skip_padding();
    planes.start();
    stage_filters(arg, block);

    const worker_place worker = place_worker(arg, threadIdx.x);
    const bool works = worker.part == 0 && has_outputs(arg, block, worker);
    const window source(planes, worker);
    writer output(arg, block, worker);

    filter_part filter;
    __syncthreads();
    if (RESIDENT) filter.load(arg, worker.channel, 0);

    slots sums;
#pragma unroll 1
    for (int step = planes.begin; step < planes.end; step++) {
        output.prepare(works ? step : -1);
        const u32 stage = planes.acquire(step);
        if (!works) continue;
        sums.roll();
        slots chains;
#pragma unroll 1
        for (int i = 0; i < SUMMED * PARTS; i++) {
            const int summed = i / PARTS, part = i % PARTS;
            if (!RESIDENT) filter.load(arg, worker.channel * SUMMED + summed, part);
            source.for_each_term(stage, step, summed, part, [&](const term &t, sum_t value) {
                (SHORT_CHAINS ? chains : sums)[t] +=
                    value * filter.at[t.channel][place_in_part(t.td, t.th, t.tw)];
                if (SHORT_CHAINS && ends_chain(t)) end_chain(sums[t], chains[t]);
            });
            if (SHORT_CHAINS && ((i + 1) % CHAIN_PARTS == 0 || i + 1 == SUMMED * PARTS))
                sums.pair_with(chains, [](sum_t &total, sum_t &chain) { end_chain(total, chain); });
        }
        output.write(sums, step);
    }
#pragma unroll 1
    for (int step = planes.end; step < block.steps + LAG && works; step++) {
        output.prepare(step);
        sums.roll();
        output.write(sums, step);
    }
}
