/* A tile of the image or the factor on its way to shared memory: LINES rows or columns by TILE_K
 * terms. Adjacent threads take adjacent terms if ALONG_TERMS, and else adjacent lines, whichever
 * are adjacent in global memory, VECTOR at a time. */
#ifndef VOX_CUDA_CONV_INPLACE_MATMUL_OPERAND_CUH
#define VOX_CUDA_CONV_INPLACE_MATMUL_OPERAND_CUH

#include "cuda/conv/inplace_matmul/indices.cuh"

enum { THREADS = 32 * ROW_WARPS * COLUMN_WARPS };

template <int LINES, bool ALONG_TERMS, int VECTOR> struct operand {
    enum {
        TERMS_ADJACENT = ALONG_TERMS && VOX_READS_EITHER_ORDER(ENGINE),
        PITCH = matmul_pitch(TERMS_ADJACENT ? TILE_K : LINES, IN_BYTES),
        BYTES = PITCH * (TERMS_ADJACENT ? LINES : TILE_K) * IN_BYTES,
        ACCESS_BYTES = VECTOR * IN_BYTES,
        ASYNCHRONOUS = __CUDA_ARCH__ >= 800 && ACCESS_BYTES >= 4,
        /* A round moves BAND runs of RUN accesses. */
        RUN = (ALONG_TERMS ? TILE_K : LINES) / VECTOR,
        RUNS = ALONG_TERMS ? LINES : TILE_K,
        BAND = THREADS / RUN,
        ROUNDS = (RUNS + BAND - 1) / BAND,
    };

    u32 held[ASYNCHRONOUS ? 1 : ROUNDS][(ACCESS_BYTES + 3) / 4];

    VOX_INLINE int byte_of(int line, int term) {
        return (TERMS_ADJACENT ? line * PITCH + term : term * PITCH + line) * IN_BYTES;
    }

    /* Calls visit(round, line, term) for each of this thread's accesses. */
    template <typename Visit> VOX_INLINE void each(Visit visit) {
        const int along = threadIdx.x % RUN * VECTOR, first = (int)opaque(threadIdx.x / RUN);
        if (THREADS % RUN != 0 && first >= BAND) return;
#pragma unroll
        for (int round = 0; round < ROUNDS; round++) {
            const int across = round * BAND + first;
            if ((round + 1) * BAND <= RUNS || across < RUNS)
                visit(round, ALONG_TERMS ? across : along, ALONG_TERMS ? along : across);
        }
    }

    __device__ __forceinline__ void start(int round, u32 to, element from) {
        if constexpr (!ASYNCHRONOUS) {
#pragma unroll
            for (int i = 0; i < (ACCESS_BYTES + 3) / 4; i++) held[round][i] = 0;
            if (from.present) load_words<ACCESS_BYTES>(held[round], from.address);
        }
#if __CUDA_ARCH__ >= 800
        /* Even a copy of nothing must be aligned, and an axis of size 1 may have any stride. */
        if constexpr (ASYNCHRONOUS)
            copy_async_or_zero<ACCESS_BYTES>(
                to, (const char *)((u64)from.address & -(u64)ACCESS_BYTES), from.present);
#endif
    }

    /* Starts to bring what find(line, term) gives. Finding all first lets the compiler share the
     * look-ups, which it cannot move past a copy. */
    template <typename Find> __device__ __forceinline__ void fetch(u32 tile, Find find) {
        element found[ROUNDS];
        each([&](int round, int line, int term) { found[round] = find(line, term); });
        each([&](int round, int line, int term) {
            start(round, tile + byte_of(line, term), found[round]);
        });
    }

    __device__ __forceinline__ void deposit(u32 tile) const {
        if constexpr (!ASYNCHRONOUS)
            each([&](int round, int line, int term) {
                store_words<ACCESS_BYTES>(shared_pointer(tile + byte_of(line, term)), held[round]);
            });
    }

    /* Passes each f32 that this thread brought through `change`, which needs no barrier. */
    template <bool WRITES, typename Change> VOX_INLINE void revise(u32 tile, Change change) {
        each([&](int, int line, int term) {
            void *at = shared_pointer(tile + byte_of(line, term));
            u32 words[VECTOR];
            load_words<4 * VECTOR>(words, at);
#pragma unroll
            for (int i = 0; i < VECTOR; i++) words[i] = change(words[i]);
            if (WRITES) store_words<4 * VECTOR>(at, words);
        });
    }

    /* COUNT adjacent elements of a tile that has arrived. */
    template <int COUNT> VOX_INLINE void read(sum_t *values, u32 tile, int line, int term) {
        load_values<IN_DTYPE, COUNT>(values,
                                     (const char *)shared_pointer(tile + byte_of(line, term)), 0);
    }
};

typedef operand<ROWS, IMAGE_ALONG_TERMS, IMAGE_VECTOR> image_tile;
typedef operand<COLUMNS, FACTOR_ALONG_TERMS, FACTOR_VECTOR> factor_tile;

enum {
    WARP_ROWS = ROWS / ROW_WARPS,
    WARP_COLUMNS = COLUMNS / COLUMN_WARPS,
    SUMS = ROWS * COLUMNS / THREADS
};

VOX_INLINE int warp_row() { return threadIdx.x / 32 % ROW_WARPS * WARP_ROWS; }
VOX_INLINE int warp_column() { return threadIdx.x / 32 / ROW_WARPS * WARP_COLUMNS; }

#endif
