/* Finishes and stores a tile. */
#ifndef VOX_CUDA_TILED_STORE_CUH
#define VOX_CUDA_TILED_STORE_CUH

#include "cuda/kernel/exact.cuh"
#include "cuda/tiled/finish.cuh"

/* The pieces of an Inf make NaN. A filter gradient's sums are too long to do again. */
enum { RECOMPUTES = S.pieces > 1 && !GRADIENT };

/* Leaves out the sums whose bit is set in `skipped`. */
VOX_INLINE void store_direct(const tiled_argument &args, const output &to, const float *sums,
                             int first, u32 skipped) {
    to.for_each_vector(args, first, [&](int i, char *at) {
        if (!(skipped >> i * output::VECTOR & 1))
            store_values<STORED_DTYPE, output::VECTOR>(at, 0, sums + i * output::VECTOR);
    });
}

VOX_INLINE void store_turned(const tiled_argument &args, const output &to, const float *sums,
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
    to.for_each_vector(args, first, [&](int i, char *at) {
        u32 vector[output::WORDS];
        load_words<2 * output::VECTOR>(vector, memory.vector(i));
        store_words<2 * output::VECTOR>(at, vector);
    });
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
        const int column = t.column + column_of_sum(i % SUMS);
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

VOX_INLINE void store_tile(const tiled_argument &args, const tile &t, float *sums, int warpgroup,
                           staged_terms terms) {
    const int first_row = 64 * S.blocks * (warpgroup % S.consumers);
    const int thread =
        (int)(opaque(threadIdx.x) % 128); /* keeps its offsets out of the products' loop */
    finisher epilogue = {args, t, first_row, terms, {thread}};
#pragma unroll
    for (int slab = 0; slab < AHEAD; slab++) epilogue.fetch(slab);
    const u64 non_finite = RECOMPUTES ? find_non_finite(sums) : 0;
    output to = {thread};
#pragma unroll
    for (int slab = 0; slab < SLABS; slab++) {
        const int first = t.column + slab % BLOCK_SLABS * SLAB, index = slab * SLAB / 2;
        if (slab % BLOCK_SLABS == 0) to.aim(args, t, first_row + slab / BLOCK_SLABS * 64);
        if (slab % BLOCK_SLABS > 0 && !has_column(first)) {
            epilogue.fetch(slab + AHEAD);
            continue;
        }
        epilogue.finish_slab(sums + index, slab, {warpgroup, thread});
        if constexpr (output::DIRECT)
            store_direct(args, to, sums + index, first,
                         FINISHES ? (u32)(non_finite >> index % 64) : 0);
        else
            store_turned(args, to, sums + index, first, {warpgroup, thread});
    }
    if constexpr (RECOMPUTES) recompute(args, t, first_row, non_finite);
}

#endif
