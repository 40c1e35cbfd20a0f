/* The channel-wise forward pass and data gradient in plain multiply-adds. A thread keeps the sums
 * of all output planes under way in registers, and its filters too if they fit.
 *
 * Constants: RESIDENT (the filters are in registers), and OUT_STRIDE_W, the output's stride along
 * width, which makes store offsets immediate. */
#include "cuda/chanwise/filter.cuh"
#include "cuda/chanwise/output.cuh"
#include "cuda/chanwise/window.cuh"

struct filter_part {
    sum_t at[CHANNELS][PART_TAPS][FILTER_ROW];

    __device__ __forceinline__ void load(const chanwise_arguments &a, int number, int part) {
#pragma unroll
        for (int i = 0; i < CHANNELS * PART_TAPS; i++) {
            const u32 row = filter_row(a, number + i / PART_TAPS, part * PART_TAPS + i % PART_TAPS);
            load_values<SUM_DTYPE, FILTER_ROW>(at[i / PART_TAPS][i % PART_TAPS],
                                               (const char *)shared_pointer(row), 0);
        }
    }
};

struct writer {
    static constexpr int STEP_W = CHANNELS_FIRST ? 1 : OUT_VECTOR;
    static constexpr int PER_COLUMN = CHANNELS_FIRST ? CHANNELS / OUT_VECTOR : CHANNELS;
    static constexpr int PER_ROW = TILE_W / STEP_W * PER_COLUMN;
    const chanwise_arguments &a;
    const int n, channel, first_d, h, w;
    channel_terms terms[CHANNELS];

    __device__ writer(const chanwise_arguments &a_, const block_place &block,
                      const worker_place &worker)
        : a(a_), n(block.n), channel(block.channel + worker.channel), first_d(block.d),
          h(block.h + worker.h), w(block.w + worker.w) {}

    __device__ __forceinline__ void load_terms() {
#pragma unroll
        for (int i = 0; i < CHANNELS; i++) terms[i] = load_channel_terms(a.conv, channel + i);
    }

    /* Calls use(number, row, column, channel) for each vector of a plane that is wanted. */
    template <typename Use> __device__ __forceinline__ void for_each_vector(Use use) const {
#pragma unroll
        for (int i = 0; i < TILE_H * PER_ROW; i++) {
            const int row = i / PER_ROW, column = i % PER_ROW / PER_COLUMN * STEP_W;
            if (is_wanted(a, 1, h + row) && is_wanted(a, 2, w + column))
                use(i, row, column, i % PER_COLUMN * (CHANNELS / PER_COLUMN));
        }
    }

    /* The residual may be the output, so the compiler would not move its loads ahead of stores. */
    __device__ __forceinline__ void write_plane(const sum_t (&sums)[TILE_H][TILE_W][CHANNELS],
                                                int d) const {
        const vox_view &out = output_of(a.conv);
        output_vector vectors[TILE_H * PER_ROW];
        for_each_vector([&](int i, int row, int column, int c) {
            vectors[i].load_residual(a.conv,
                                     view_offset(a.conv.residual, n, channel, d, h, w) +
                                         view_offset(a.conv.residual, 0, c, 0, row, column));
        });
        char *first = out.data + view_offset(out, n, channel, d, h, w) * OUT_BYTES;
        for_each_vector([&](int i, int row, int column, int c) {
            sum_t values[OUT_VECTOR];
#pragma unroll
            for (int j = 0; j < OUT_VECTOR; j++)
                values[j] = CHANNELS_FIRST ? sums[row][column][c + j] : sums[row][column + j][c];
            const i64 offset = row * out.stride[3] + c * out.stride[1] + column * (i64)OUT_STRIDE_W;
            vectors[i].store(a.conv, first + offset * OUT_BYTES, values, terms + c);
        });
    }

    /* Writes the planes that a step has completed. */
    __device__ __forceinline__ void write(const slots &sums, int step) const {
#pragma unroll
        for (int slot = 0; slot < PLANES_OUT; slot++) {
            const int d = first_d + ((step - LAG) * PLANES_OUT + slot) * SPACING;
            if (step >= LAG && is_wanted(a, 0, d)) write_plane(sums.at[slot], d);
        }
    }
};

CHANWISE_KERNEL(chanwise_direct) {
    const block_place block = place_block(a);
    ring planes(a, block);
    planes.skip_padding();
    planes.start();
    stage_filters(a, block);

    const worker_place worker = place_worker(a, threadIdx.x);
    const bool works = worker.part == 0 && has_outputs(a, block, worker);
    const window source(planes, worker);
    const int channel_bytes = source_format::PIXEL ? (int)IN_BYTES : a.source.channel_pitch.value;
    writer output(a, block, worker);
    if (works) output.load_terms();
    filter_part filter;
    __syncthreads();
    if (RESIDENT) filter.load(a, worker.channel, 0);

    slots sums;
#pragma unroll 1
    for (int step = planes.begin; step < planes.end; step++) {
        const u32 stage = planes.acquire(step);
        if (!works) continue;
        sums.roll();
#pragma unroll 1
        for (int i = 0; i < SUMMED * PARTS; i++) {
            const int summed = i / PARTS, part = i % PARTS;
            if (!RESIDENT) filter.load(a, worker.channel * SUMMED + summed, part);
            source.for_each_term(
                stage + summed * channel_bytes, step, part, [&](const term &t, sum_t value) {
                    sums[t] += value * filter.at[t.channel][t.th][t.td * TAPS_W + t.tw];
                });
        }
        output.write(sums, step);
    }
#pragma unroll 1
    for (int step = planes.end; step < block.steps + LAG && works; step++) {
        sums.roll();
        output.write(sums, step);
    }
}
