/* The tiled kernel's epilogue. In a block of 64 rows, sums 4j to 4j + 3 of a thread are columns
 * 8j + 2 (lane % 4) and the next, in rows 16 warp + lane / 4 and eight below. */
#ifndef VOX_CUDA_TILED_STORE_CUH
#define VOX_CUDA_TILED_STORE_CUH

#include "cuda/kernel/epilogue.cuh"
#include "cuda/kernel/exact.cuh"
#include "cuda/tiled/tile.cuh"

enum {
    FINISHES = !S.partial,
    ADDS_RESIDUAL = FINISHES && HAS_RESIDUAL,
    STORED_DTYPE = S.partial ? VOX_F32 : OUT_DTYPE,
    STORED_BYTES = bytes_of(STORED_DTYPE),
    SLAB = COLUMNS % 64 == 0   ? 64
           : COLUMNS % 32 == 0 ? 32
                               : 16, /* columns finished together */
    /* The pieces of an Inf make NaN. A filter gradient's sums are too long to do again. */
    RECOMPUTES = S.pieces > 1 && !GRADIENT,
};

/* What a row of the tile is in the output. */
struct output_row {
    bool exists;
    pixel p;
    int channel; /* in the filter gradient */
};

VOX_INLINE output_row row_of(const tiled_argument &args, const tile &t, int row) {
    if (GRADIENT) {
        const u32 number = t.row_tile * (ROWS / S.a.width) + row / S.a.width;
        const int channel = number % CHUNKS * S.a.width + row % S.a.width;
        return {number < TAPS * CHUNKS && channel < S.channels, tap_of(number / CHUNKS), channel};
    }
    output_row r = {row < USEFUL_ROWS && t.pixels.first + row < t.pixels.end,
                    pixel_of(args.schedule, t.pixels.first + row), 0};
    const int phases[3] = {axis<0>::PHASES, axis<1>::PHASES, axis<2>::PHASES};
#pragma unroll
    for (int i = 0; i < 3; i++) {
        r.p.at[i] = r.p.at[i] * phases[i] + t.taps[i].phase;
        if (phases[i] > 1 || (i == 2 && S.fold > 1)) r.exists &= r.p.at[i] < args.out_size[i];
    }
    return r;
}

/* The output or the residual. */
template <bool RESIDUAL> struct target {
    static constexpr tiled_access ACCESS = RESIDUAL ? S.residual : S.out;
    enum { LINEAR = ACCESS.linear, VECTOR = ACCESS.vector };

    /* Column 0 of a row; NULL if the output has no such row. */
    VOX_INLINE char *row(const tiled_argument &args, const tile &t, int number) {
        const tiled_matrix &matrix = RESIDUAL ? args.residual : args.out;
        const output_row r = row_of(args, t, number);
        i64 offset = pixel_offset(matrix, t.group, r.p);
        if (GRADIENT) offset += channel_offset<LINEAR>(matrix, r.channel);
        if (S.partial) offset += t.split * args.split_stride;
        return r.exists ? matrix.data + offset * STORED_BYTES : nullptr;
    }

    /* Elements from there. */
    VOX_INLINE i64 column(const tiled_argument &args, u32 number) {
        const tiled_matrix &matrix = RESIDUAL ? args.residual : args.out;
        if (GRADIENT) return number * matrix.pixel_stride[0];
        if (LINEAR && VECTOR > 1 && ACCESS.mode != TILED_BY_COLUMNS) return number;
        return channel_offset<LINEAR>(matrix, number);
    }
};

typedef target<false> output;
typedef target<true> residual;

VOX_INLINE bool has_column(int column) { return S.columns % COLUMNS == 0 || column < S.columns; }

/* The digit of a data gradient's column that steps along an axis of x. */
template <int AXIS> VOX_INLINE int digit_along(u32 column) {
    return (int)digit_of<(S.digit_axis[1] == AXIS) + 2 * (S.digit_axis[2] == AXIS) +
                         3 * (S.digit_axis[3] == AXIS)>(column);
}

VOX_INLINE int output_channel(const tiled_argument &args, const tile &t, int column) {
    return TURNED ? t.group * args.conv.c + digit_along<1>(column) : t.group * S.columns + column;
}

VOX_INLINE int fragment_row() { return threadIdx.x % 128 / 32 * 16 + threadIdx.x % 32 / 4; }
VOX_INLINE int fragment_column() { return threadIdx.x % 4 * 2; }

/* Brings a consumer's share of the residual into L2 while its sums are made. */
VOX_INLINE void prefetch_residual(const tiled_argument &args, const tile &t, int first_row) {
    enum {
        LINE = 128 / STORED_BYTES,
        ROW_STEP = S.residual.across ? 1 : LINE,
        COLUMN_STEP = S.residual.across ? LINE : 1,
        ROW_COUNT = 64 * S.blocks / ROW_STEP,
        COUNT = ROW_COUNT * ((COLUMNS + COLUMN_STEP - 1) / COLUMN_STEP)
    };
#pragma unroll 1
    for (int i = threadIdx.x % 128; i < COUNT; i += 128) {
        const char *row = residual::row(args, t, first_row + i % ROW_COUNT * ROW_STEP);
        const int column = t.column + i / ROW_COUNT * COLUMN_STEP;
        if (row && has_column(column))
            prefetch_l2(row + residual::column(args, column) * STORED_BYTES);
    }
}

/* Applies the epilogue to a thread's sums in the slab from column `first`. */
VOX_INLINE void finish_slab(const tiled_argument &args, const tile &t, float *sums, int first,
                            const char *const *residual_rows) {
    if (!FINISHES) return;
    float added[SLAB / 2] = {};
#pragma unroll
    for (int i = 0; i < (ADDS_RESIDUAL ? SLAB / 2 : 0); i += residual::VECTOR) {
        const int column = first + i / 4 * 8 + fragment_column() + i % 2;
        const char *row = residual_rows[i / 2 % 2];
        if (row && has_column(column))
            load_values<OUT_DTYPE, residual::VECTOR>(added + i, row,
                                                     residual::column(args, column));
    }
#pragma unroll
    for (int i = 0; i < SLAB / 2; i++) {
        const int column = first + i / 4 * 8 + fragment_column() + i % 2;
        const int channel = output_channel(args, t, has_column(column) ? column : 0);
        sums[i] = finish(args.conv, sums[i], load_channel_terms(args.conv, channel), added[i]);
    }
}

/* Leaves out the sums whose bit is set in `skipped`. */
VOX_INLINE void store_direct(const tiled_argument &args, const float *sums, int first,
                             char *const *rows, u32 skipped) {
    enum { VECTOR = output::VECTOR < 2 ? 1 : 2 };
#pragma unroll
    for (int i = 0; i < SLAB / 2; i += VECTOR) {
        const int column = first + i / 4 * 8 + fragment_column() + i % 2;
        char *row = rows[i / 2 % 2];
        if (row && has_column(column) && !(skipped >> i & 1))
            store_values<STORED_DTYPE, VECTOR>(row, output::column(args, column), sums + i);
    }
}

VOX_INLINE void move_vector(char *to, u32 from) {
    u32 words[words_of(OUT_DTYPE, output::VECTOR)];
    load_words<2 * output::VECTOR>(words, shared_pointer(from));
    store_words<2 * output::VECTOR>(to, words);
}

/* Each warp turns its own 16 rows. `own_row` is row lane % 16 of them. */
VOX_INLINE void store_by_rows(const tiled_argument &args, const float *sums, int first,
                              char *own_row, u32 slab) {
    enum { LANES = SLAB / output::VECTOR, PITCH = TILED_SLAB_PITCH };
    const int lane = threadIdx.x % 32, within = lane % LANES * output::VECTOR;
    slab += threadIdx.x % 128 / 32 * 16 * PITCH;
    u32 words[SLAB / 4];
    pack<OUT_DTYPE, SLAB / 2>(words, sums);
    __syncwarp();
#pragma unroll
    for (int i = 0; i < SLAB / 16; i++)
        store_matrices<false>(slab + lane % 16 * PITCH + lane / 16 * 16 + 32 * i, words + 4 * i);
    __syncwarp();
    const i64 offset = 2 * output::column(args, first + within);
#pragma unroll
    for (int i = 0; i < LANES / 2; i++) {
        const int line = i * (32 / LANES) + lane / LANES;
        char *row = (char *)__shfl_sync(~0u, (u64)own_row, line);
        if (row && has_column(first + within))
            move_vector(row + offset, slab + line * PITCH + 2 * within);
    }
}

enum { COLUMN_THREADS = 64 / output::VECTOR };

/* The warpgroup turns its block. `own_row` is the first row of this thread's vector. */
VOX_INLINE void store_by_columns(const tiled_argument &args, const float *sums, int first,
                                 char *own_row, u32 slab, int warpgroup) {
    enum { PITCH = TILED_SLAB_PITCH, TOGETHER = 128 / COLUMN_THREADS };
    const int thread = threadIdx.x % 128, lane = thread % 32;
    u32 words[SLAB / 4];
    pack<OUT_DTYPE, SLAB / 2>(words, sums);
    barrier_sync(1 + warpgroup, 128);
#pragma unroll
    for (int i = 0; i < SLAB / 16; i++)
        store_matrices<true>(slab + (16 * i + lane / 16 * 8 + lane % 8) * PITCH + thread / 32 * 32 +
                                 lane / 8 % 2 * 16,
                             words + 4 * i);
    barrier_sync(1 + warpgroup, 128);
#pragma unroll
    for (int i = 0; i < SLAB / TOGETHER; i++) {
        const int line = i * TOGETHER + thread / COLUMN_THREADS;
        if (own_row && has_column(first + line))
            move_vector(own_row + 2 * output::column(args, first + line),
                        slab + line * PITCH + thread % COLUMN_THREADS * 2 * output::VECTOR);
    }
}

/* Two bits for each pair of sums of which one is not finite. */
VOX_INLINE u64 find_non_finite(const float *sums) {
    float probe = 0;
#pragma unroll
    for (int i = 0; i < S.blocks * SUMS; i++) probe = probe_finite(probe, sums[i]);
    u64 found = 0;
    if (probe != 0)
#pragma unroll
        for (int i = 0; i < S.blocks * SUMS; i += 2)
            if (probe_finite(probe_finite(0, sums[i]), sums[i + 1]) != 0) found |= 3ull << i % 64;
    return found;
}

/* A split stores the whole sum where that is not finite, which the other splits cannot change.
 * Where it is finite, the split has stored its own part already. */
VOX_INLINE void recompute(const tiled_argument &args, const tile &t, int first_row, u64 which) {
#pragma unroll 1
    for (int i = 0; which; i++, which >>= 1) {
        const int row = first_row + i / SUMS * 64 + fragment_row() + i / 2 % 2 * 8;
        const int column = t.column + i % SUMS / 4 * 8 + fragment_column() + i % 2;
        const output_row r = row_of(args, t, row);
        if (!(which & 1) || !r.exists || !has_column(column)) continue;
        const int channel = output_channel(args, t, column), *stride = args.conv.stride;
        int d = r.p.at[0], h = r.p.at[1], w = r.p.at[2];
        if (TURNED && S.columns != args.conv.c) {
            d = d * stride[0] + digit_along<2>(column);
            h = h * stride[1] + digit_along<3>(column);
            w = w * stride[2] + digit_along<4>(column);
        }
        const float sum = exact_sum(args.conv, r.p.n, channel, d, h, w);
        if (FINISHES)
            store_output(args.conv, sum, r.p.n, channel, d, h, w);
        else if (probe_finite(0, sum) != 0)
            store_values<VOX_F32, 1>(output::row(args, t, row), output::column(args, column), &sum);
    }
}

VOX_INLINE void store_tile(const tiled_argument &args, const tile &t, float *sums, int warpgroup) {
    const int first_row = 64 * S.blocks * (warpgroup % S.consumers), thread = threadIdx.x % 128;
    const u64 non_finite = RECOMPUTES ? find_non_finite(sums) : 0;
#pragma unroll
    for (int block = 0; block < S.blocks; block++) {
        const int top = first_row + 64 * block;
        const int own = S.out.mode == TILED_DIRECT    ? fragment_row()
                        : S.out.mode == TILED_BY_ROWS ? thread / 32 * 16 + thread % 16
                                                      : thread % COLUMN_THREADS * output::VECTOR;
        char *const rows[2] = {output::row(args, t, top + own),
                               output::row(args, t, top + own + 8)};
        const char *const residual_rows[2] = {residual::row(args, t, top + fragment_row()),
                                              residual::row(args, t, top + fragment_row() + 8)};
#pragma unroll
        for (int slab = 0; slab < COLUMNS / SLAB; slab++) {
            const int first = t.column + slab * SLAB, index = block * SUMS + slab * SLAB / 2;
            if (!has_column(first)) break;
            finish_slab(args, t, sums + index, first, residual_rows);
            if constexpr (S.out.mode == TILED_DIRECT)
                store_direct(args, sums + index, first, rows,
                             FINISHES ? (u32)(non_finite >> index % 64) : 0);
            else if constexpr (S.out.mode == TILED_BY_ROWS)
                store_by_rows(args, sums + index, first, rows[0], slab_address(warpgroup));
            else
                store_by_columns(args, sums + index, first, rows[0], slab_address(warpgroup),
                                 warpgroup);
        }
    }
    if constexpr (RECOMPUTES) recompute(args, t, first_row, non_finite);
}

#endif
