/* Finishes and stores a tile. */
#ifndef VOX_CUDA_CONV_TILED_STORE_CUH
#define VOX_CUDA_CONV_TILED_STORE_CUH

#include "cuda/conv/tiled/finish.cuh"
#include "cuda/device/exact.cuh"

/* Leaves out the pairs of sums whose bit is set in `skipped`. */
VOX_INLINE void store_direct(const tiled_argument &arg, const output &to, const float *sums,
                             int first, u32 skipped) {
    to.for_each_vector(arg, first, [&](int i, char *at) {
        if (!(skipped >> i * output::VECTOR / 2 & 1))
            store_values<STORED_DTYPE, output::VECTOR>(at, 0, sums + i * output::VECTOR);
    });
}

VOX_INLINE void store_turned(const tiled_argument &arg, const output &to, const float *sums,
                             int first, slab_memory memory) {
    u32 words[SLAB / 4];
    pack<OUT_DTYPE, SLAB / 2>(words, sums);
    if (STAGES_RESIDUAL)
        __syncwarp();
    else
        memory.share();
#pragma unroll
    for (int i = 0; i < SLAB / 16; i++) store_matrices<!BY_ROWS>(memory.matrices(i), words + 4 * i);
    memory.share();
    to.for_each_vector(arg, first, [&](int i, char *at) {
        u32 vector[output::WORDS];
        load_words<2 * output::VECTOR>(vector, memory.vector(i));
        store_words<2 * output::VECTOR>(at, vector);
    });
}

/* True if sums of three pieces that are not finite may be wrong. For a whole warp. */
VOX_INLINE bool needs_exact_sums(const tiled_argument &arg, const tile &t) {
    bool is_large = NEEDS_TRUE_INF || *(volatile u32 *)first_large_item() <= t.item;
#pragma unroll 4
    for (int i = threadIdx.x % 32; i < arg.large_mark_count; i += 32)
        is_large |= arg.large_marks[i];
    return __any_sync(~0u, is_large);
}

/* Gives a bit for each pair of sums to recompute. A split leaves that to the reduction, and asks
 * for it with +Inf: pieces make NaN of all that is truly not finite. */
VOX_INLINE u64 find_doubtful(const tiled_argument &arg, const tile &t, float *sums) {
    enum { HELD = S.atoms * SUMS };
    static_assert(S.pieces < 3 || HELD <= 128, "a bit for each pair");
    if (__all_sync(~0u, are_finite<HELD>(sums)) || !needs_exact_sums(arg, t)) return 0;
    u64 found = 0;
#pragma unroll
    for (int i = 0; i < HELD; i++) {
        if (is_finite(sums[i])) continue;
        if (FINISHES)
            found |= 1ull << i / 2;
        else
            sums[i] = __uint_as_float(0x7f800000);
    }
    return found;
}

VOX_INLINE void recompute(const tiled_argument &arg, const tile &t, int first_row, u64 pairs) {
#pragma unroll 1
    for (int i = 0; i < 128 && pairs >> i / 2; i++) {
        const int row = first_row + i / SUMS * 64 + fragment_row() + i / 2 % 2 * 8;
        const int column = t.column + column_of_sum(i % SUMS);
        const output_row r = row_of(arg, t, row);
        if (!(pairs >> i / 2 & 1) || !r.exists || !has_column(column)) continue;
        int at[3] = {r.p.at[0], r.p.at[1], r.p.at[2]};
        const int digits = GRADIENT ? r.channel : column;
        if (GRADIENT ? S.channels != arg.conv.c : TURNED && S.columns != arg.conv.c) {
            const int tap[3] = {digit_along<2>(digits), digit_along<3>(digits),
                                digit_along<4>(digits)};
#pragma unroll
            for (int axis = 0; axis < 3; axis++)
                at[axis] = at[axis] * arg.conv.stride[axis] + tap[axis];
        }
        if (GRADIENT)
            store_exact(arg.conv, t.group, column, digit_along<1>(digits), at[0], at[1], at[2]);
        else
            store_exact(arg.conv, 0, r.p.n, output_channel(arg, t, column), at[0], at[1], at[2]);
    }
}

VOX_INLINE void store_tile(const tiled_argument &arg, const tile &t, float *sums, int warpgroup,
                           staged_terms terms) {
    const int first_row = 64 * S.atoms * (warpgroup % S.consumers);
    const int thread =
        (int)(opaque(threadIdx.x) % 128); /* keeps its offsets out of the products' loop */
    finisher epilogue = {arg, t, first_row, terms, {thread}};
#pragma unroll
    for (int slab = 0; slab < AHEAD; slab++) epilogue.fetch(slab);
    u64 doubtful = 0;
    if constexpr (S.pieces == 3) doubtful = find_doubtful(arg, t, sums);
    output to = {thread};
#pragma unroll
    for (int slab = 0; slab < SLABS; slab++) {
        const int first = t.column + slab % ATOM_SLABS * SLAB, index = slab * SLAB / 2;
        if (slab % ATOM_SLABS == 0) to.aim(arg, t, first_row + slab / ATOM_SLABS * 64);
        if (slab % ATOM_SLABS > 0 && !has_column(first)) {
            epilogue.fetch(slab + AHEAD);
            continue;
        }
        epilogue.finish_slab(sums + index, slab, {warpgroup, thread});
        if constexpr (output::DIRECT)
            store_direct(arg, to, sums + index, first,
                         S.pieces == 3 ? (u32)(doubtful >> index / 2 % 64) : 0);
        else
            store_turned(arg, to, sums + index, first, {warpgroup, thread});
    }
    if constexpr (S.pieces == 3 && FINISHES) recompute(arg, t, first_row, doubtful);
}

#endif
