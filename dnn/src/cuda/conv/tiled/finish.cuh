/* Brings the epilogue's operands to the tiled kernel's sums, ahead of their use. */
#ifndef VOX_CUDA_CONV_TILED_FINISH_CUH
#define VOX_CUDA_CONV_TILED_FINISH_CUH

#include "cuda/conv/tiled/output.cuh"

enum {
    FINISHES = !S.partial,
    ADDS_RESIDUAL = FINISHES && HAS_RESIDUAL,
    /* A long sum's own loads lose more to the prefetch than the epilogue gains. */
    PREFETCHES = ADDS_RESIDUAL && !GRADIENT && 1LL * TAPS * S.channels < 1024,
    STAGES_RESIDUAL = ADDS_RESIDUAL && !residual::DIRECT,
};

/* Brings a consumer's share of the residual into L2. */
VOX_INLINE void prefetch_residual(const tiled_argument &arg, const tile &t, int first_row) {
    enum {
        LINE = 128 / STORED_BYTES,
        ROW_STEP = S.residual.across ? 1 : LINE,
        COLUMN_STEP = S.residual.across ? LINE : 1,
        ROW_COUNT = 64 * S.atoms / ROW_STEP,
        COUNT = ROW_COUNT * ((COLUMNS + COLUMN_STEP - 1) / COLUMN_STEP)
    };
#pragma unroll 1
    for (int i = threadIdx.x % 128; i < COUNT; i += 128) {
        const char *row = residual::row(arg, t, first_row + i % ROW_COUNT * ROW_STEP);
        const int column = t.column + i / ROW_COUNT * COLUMN_STEP;
        if (row && has_column(column))
            prefetch_l2(row + residual::column(arg, column) * STORED_BYTES);
    }
}

/* A consumer's copy of the terms of its tile's columns, which the next tile often shares. */
struct tile_terms {
    int warpgroup, first_column = -1; /* over all groups */

    __device__ __forceinline__ staged_terms staged() const {
        return {terms_address(warpgroup), COLUMNS};
    }

    __device__ __forceinline__ void update(const tiled_argument &arg, const tile &t) {
        if (!S.has_terms || first_column == t.group * S.columns + t.column) return;
        first_column = t.group * S.columns + t.column;
        barrier_sync(1 + warpgroup, 128);
        for (int i = threadIdx.x % 128; i < COLUMNS && t.column + i < S.columns; i += 128)
            staged().write(i, load_channel_terms(arg.conv, output_channel(arg, t, t.column + i)));
        barrier_sync(1 + warpgroup, 128);
    }
};

/* Slabs are numbered through a consumer's atoms. The residual of the next AHEAD is on its way. */
enum { ATOM_SLABS = COLUMNS / SLAB, SLABS = S.atoms * ATOM_SLABS, AHEAD = WIDEST_SLAB / SLAB };

struct finisher {
    const tiled_argument &arg;
    const tile &t;
    const int first_row;
    const staged_terms terms;
    residual source;
    u32 words[AHEAD][residual::VECTORS][residual::WORDS];

    __device__ __forceinline__ void fetch(int slab) {
        if (!ADDS_RESIDUAL || slab >= SLABS) return;
        if (slab % ATOM_SLABS == 0) source.aim(arg, t, first_row + slab / ATOM_SLABS * 64);
        auto &to = words[slab % AHEAD];
#pragma unroll
        for (int i = 0; i < residual::VECTORS * residual::WORDS; i++)
            to[i / residual::WORDS][i % residual::WORDS] = 0;
        source.for_each_vector(arg, t.column + slab % ATOM_SLABS * SLAB,
                               [&](int i, const char *from) {
                                   load_words<STORED_BYTES * residual::VECTOR>(to[i], from);
                               });
    }

    /* Applies the epilogue to a slab's sums, and asks for a later slab's residual. */
    __device__ __forceinline__ void finish_slab(float *sums, int slab, slab_memory memory) {
        if (!FINISHES) return;
        const auto &own = words[slab % AHEAD];
        if constexpr (STAGES_RESIDUAL) {
            /* A thread writes just the places that it read for the last slab's output. */
#pragma unroll
            for (int i = 0; i < residual::VECTORS; i++)
                store_words<2 * residual::VECTOR>(memory.vector(i), own[i]);
            memory.share();
            fetch(slab + AHEAD);
        }
        u32 turned[4];
        channel_terms pair[2];
#pragma unroll
        for (int i = 0; i < SLAB / 2; i++) {
            if (STAGES_RESIDUAL && i % 8 == 0)
                load_matrices<!BY_ROWS>(turned, memory.matrices(i / 8));
            if (i % 4 == 0) terms.read<2>(pair, slab % ATOM_SLABS * SLAB + column_of_sum(i));
            const float added =
                STAGES_RESIDUAL ? unpack<OUT_DTYPE>(turned, i % 8)
                : ADDS_RESIDUAL ? unpack<OUT_DTYPE>(own[i / residual::VECTOR], i % residual::VECTOR)
                                : 0;
            sums[i] = finish(arg.conv, sums[i], pair[i % 2], added);
        }
        if (!STAGES_RESIDUAL) fetch(slab + AHEAD);
    }
};

#endif
