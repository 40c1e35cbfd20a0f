/* Finishes and stores a thread's outputs, straight from its sums. */
#ifndef VOX_CUDA_CONV_ROLLING_WRITER_CUH
#define VOX_CUDA_CONV_ROLLING_WRITER_CUH

#include "cuda/conv/rolling/tile.cuh"
#include "cuda/device/exact.cuh"

enum {
    ROW_OUTPUTS = S.patches * S.values, /* of a thread, in a row of cells */
    STEP_OUTPUTS = S.depth.outputs * S.stacks * 2 * ROW_OUTPUTS,
    RESIDUAL_WORDS = words_of(OUT_DTYPE, S.residual_vector),
    /* So few products cannot hide a trip to memory, so the residual comes to L2 a step early. */
    PREFETCHES = !S.planar && STEP_STAGES * S.chunks <= 12,
};

/* One of the outputs that a step finishes, numbered in the order in which they are stored. */
struct output_sum {
    int slot, stack, half, patch, value;
};

VOX_INLINE output_sum output_number(unsigned number) {
    enum { RUN = S.patches * S.width.outputs };
    const unsigned own = number % ROW_OUTPUTS, row = number / ROW_OUTPUTS, column = own % RUN;
    return {
        (int)(row / (2 * S.stacks)), (int)(row / 2 % S.stacks), (int)(row % 2),
        (int)(S.planar ? column / S.width.outputs : own / S.values),
        (int)(S.planar ? column % S.width.outputs * COLUMN_VALUES + own / RUN : own % S.values)};
}

VOX_INLINE float sum_of(const tile_sums &sums, int number) {
    const output_sum o = output_number(number);
    return sums[o.stack * S.patches + o.patch][sum_index(o.slot, o.value, o.half)];
}

struct writer {
    spot corner; /* the thread's first output, with the channel counted in the slice */
    int sample;
    u32 residual[HAS_RESIDUAL ? STEP_OUTPUTS / S.residual_vector : 1][RESIDUAL_WORDS];

    /* An output's distance from the corner, and whether it exists. */
    struct place : spot {
        int slot;
        bool exists;
    };

    /* What a step's accesses share. Being opaque keeps each access's address out of registers. */
    struct bounds {
        int plane, rows, columns;
    };

    __device__ __forceinline__ void aim(const work_item &item) {
        const int thread = threadIdx.x % 128;
        sample = item.sample;
        corner = {(item.row + thread / 32 * 2) * S.height.outputs,
                  (item.column + cell_column(0, thread % 32 / 4)) * S.width.outputs,
                  LANES_ONLY_ADD ? thread % 4 * LANE_RUN : 0};
    }

    __device__ __forceinline__ bounds bounds_of(const vox_conv &conv, int step) const {
        return {step * S.depth.outputs - S.depth.lead,
                (int)opaque(output_size(conv)[1] - corner.row),
                (int)opaque(output_size(conv)[2] - corner.column)};
    }

    __device__ __forceinline__ place place_of(const vox_conv &conv, bounds b, int number) const {
        const output_sum o = output_number(number);
        const spot own = spot_of(LANES_ONLY_ADD ? 0 : threadIdx.x % 4, o.value);
        const spot at = {(8 * o.stack + o.half) * S.height.outputs + own.row,
                         cell_column(o.patch, 0) * S.width.outputs + own.column, own.channel};
        const bool in_depth =
            S.depth.outputs == 1 || (unsigned)(b.plane + o.slot) < output_size(conv)[0];
        return {at, o.slot,
                in_depth && own.row < S.height.outputs && at.row < b.rows &&
                    at.column < b.columns && corner.channel + at.channel < slice_outputs().count};
    }

    __device__ __forceinline__ char *corner_of(const vox_view &view, bounds b) const {
        return (char *)opaque(view.data +
                              OUT_BYTES * view_offset(view, sample,
                                                      slice_outputs().first + corner.channel,
                                                      b.plane, corner.row, corner.column));
    }

    template <int VECTOR> VOX_INLINE i64 offset_of(const vox_view &view, place p) {
        const i64 channel = VECTOR > 1 && !S.planar ? 1 : view.stride[1];
        const i64 column = VECTOR > 1 && S.planar ? 1 : view.stride[4];
        return p.slot * view.stride[2] + p.row * view.stride[3] + p.column * column +
               p.channel * channel;
    }

    /* Calls use(number, exists, address) for each access to a step's residual. */
    template <typename Use>
    __device__ __forceinline__ void for_each_residual(const vox_conv &conv, int step,
                                                      Use use) const {
        const bounds b = bounds_of(conv, step);
        const char *from = corner_of(conv.residual, b);
#pragma unroll
        for (int i = 0; i < STEP_OUTPUTS / S.residual_vector; i++) {
            const place p = place_of(conv, b, i * S.residual_vector);
            use(i, p.exists, from + OUT_BYTES * offset_of<S.residual_vector>(conv.residual, p));
        }
    }

    __device__ __forceinline__ void prefetch_residual(const vox_conv &conv, int step) const {
        for_each_residual(conv, step, [](int, bool exists, const char *from) {
            if (exists) prefetch_l2(from);
        });
    }

    __device__ __forceinline__ void fetch_residual(const vox_conv &conv, int step) {
        for_each_residual(conv, step, [&](int i, bool exists, const char *from) {
#pragma unroll
            for (int word = 0; word < RESIDUAL_WORDS; word++) residual[i][word] = 0;
            if (exists) load_words<OUT_BYTES * S.residual_vector>(residual[i], from);
        });
    }

    __device__ __forceinline__ void store(const vox_conv &conv, const tile_sums &sums,
                                          int step) const {
        const bounds b = bounds_of(conv, step);
        char *to = corner_of(output_of(conv), b);
#pragma unroll
        for (int first = 0; first < STEP_OUTPUTS; first += S.vector) {
            const place p = place_of(conv, b, first);
            const int channel = min(corner.channel + p.channel, S.channels - LANE_RUN);
            float values[S.vector];
            channel_terms terms[LANE_RUN];
            slice_terms().read<LANE_RUN>(terms, channel);
#pragma unroll
            for (int i = 0; i < S.vector; i++) {
                const int number = first + i;
                const float added = HAS_RESIDUAL
                                        ? unpack<OUT_DTYPE>(residual[number / S.residual_vector],
                                                            number % S.residual_vector)
                                        : 0;
                values[i] = finish(conv, sum_of(sums, number), terms[i % LANE_RUN], added);
            }
            if (p.exists)
                store_values<OUT_DTYPE, S.vector>(to, offset_of<S.vector>(output_of(conv), p),
                                                  values);
        }
    }

    /* Computes the outputs of a step from their windows alone. */
    __device__ __forceinline__ void repair(const vox_conv &conv, int step) const {
#pragma unroll 1
        for (int number = 0; number < STEP_OUTPUTS; number++) {
            const bounds b = bounds_of(conv, step);
            const place p = place_of(conv, b, number);
            if (!p.exists) continue;
            const int k = slice_outputs().first + corner.channel + p.channel;
            const int d = b.plane + p.slot, h = corner.row + p.row;
            const int w = corner.column + p.column;
            store_exact(conv, 0, sample, k, d, h, w);
        }
    }
};

VOX_INLINE bool finishes_finite(const tile_sums &sums) {
    float finished[STEP_OUTPUTS];
#pragma unroll
    for (int i = 0; i < STEP_OUTPUTS; i++) finished[i] = sum_of(sums, i);
    return are_finite<STEP_OUTPUTS>(finished);
}

#endif
