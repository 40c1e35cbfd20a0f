/* A stage's products where the source holds a NaN or an Inf. The filter's added zeros would carry
 * it to outputs whose window misses it. So each warp multiplies twice, through registers: the
 * finite values by the filter, and huge marks in place of the others by huge marks in place of the
 * taps. That overflows exactly the sums that must not be finite. */
#ifndef VOX_CUDA_CONV_ROLLING_DEFUSE_CUH
#define VOX_CUDA_CONV_ROLLING_DEFUSE_CUH

#include "cuda/conv/rolling/tile.cuh"

/* Calls use(patch, instruction, data, marks) for each of the warp's fragments of a window's piece.
 * `window` is the first piece. */
template <typename Use> VOX_INLINE void for_each_fragment(u32 window, u32 piece, Use use) {
    const int thread = (int)(opaque(threadIdx.x) % 128), lane = thread % 32;
    const int cell =
        (thread / 32 * 2 + lane / 8 % 2) * CELL_ROW_PITCH + (lane % 8 << WINDOW.swizzle);
#pragma unroll 1
    for (int i = 0; i < INSTRUCTIONS; i++)
#pragma unroll
        for (int patch = 0; patch < PATCHES; patch++) {
            const u32 offset =
                16 * vox_stage_swizzled(window_loader::stage(),
                                        chunk_place(chunk_of(i, lane / 16), patch) + cell);
            u32 data[4], marks[4];
            load_matrices<false>(data, piece + offset);
            if (PIECES > 1) load_matrices<false>(marks, window + 16 * WINDOW.piece_pitch + offset);
#pragma unroll
            for (int j = 0; j < 4; j++)
                marks[j] = PIECES > 1 ? nan_marks(marks[j]) : non_finite_marks(data[j]);
            use(patch, i, data, marks);
        }
}

/* Calls use(sums, weights) for each eight columns of an instruction's part of the filter. */
template <typename Use>
VOX_INLINE void for_each_octet(float *sums, u32 filter, int instruction, Use use) {
    const int lane = threadIdx.x % 32;
    const u32 first = filter + 16 * ((2 * instruction + lane / 8 % 2) * S.columns + lane % 8);
#pragma unroll
    for (int octet = 0; octet < S.columns / 8; octet++) {
        u32 weights[2];
        load_two_matrices<false>(weights, first + 128 * octet);
        use(sums + 4 * octet, weights);
    }
}

VOX_INLINE void add_finite_products(tile_sums &sums, u32 window, u32 filter) {
    for_each_product(window, filter, [&](u32 window_piece, u32 filter_piece) {
        for_each_fragment(window, window_piece, [&](int patch, int i, u32 *data, const u32 *marks) {
            if (__all_sync(~0u, (marks[0] & marks[1] & marks[2] & marks[3]) == SIGNS)) return;
#pragma unroll
            for (int j = 0; j < 4; j++) data[j] = zeroed_where(marks[j], data[j]);
            for_each_octet(sums[patch], filter_piece, i,
                           [&](float *d, const u32 *weights) { mma_16x8x16(d, data, weights); });
        });
    });
}

/* Makes NaN of the sums that meet a value that is not finite. With three pieces that includes a
 * weight that is NaN, so that any other sum that is not finite has overflowed. */
VOX_INLINE void mark_sums(tile_sums &sums, u32 window, u32 filter) {
    bool has_marked = false;
    for_each_fragment(window, window, [&](int patch, int i, const u32 *, u32 *marks) {
        if (PIECES < 3 && !__any_sync(~0u, marks[0] | marks[1] | marks[2] | marks[3])) return;
        has_marked = true;
#pragma unroll
        for (int j = 0; j < 4; j++) marks[j] = huge_where(marks[j]);
        for_each_octet(sums[patch], filter, i, [&](float *d, u32 *weights) {
#pragma unroll
            for (int j = 0; j < 2; j++)
                weights[j] = huge_unless_zero_bits(weights[j]) |
                             (PIECES == 3 ? nan_where(nan_marks(weights[j])) : 0);
            mma_16x8x16_bf16(d, marks, weights);
        });
    });
    if (!has_marked) return;
#pragma unroll
    for (int i = 0; i < PATCHES * SUMS; i++)
        sums[i / SUMS][i % SUMS] = nan_if_inf(sums[i / SUMS][i % SUMS]);
}

#endif
