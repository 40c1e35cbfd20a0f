/* Copies a tensor to other strides through shared memory, so that both the reads and the writes
 * follow a contiguous axis. Constants: the types, and SHAPE, a vox_rearrange_shape. */
#include "cuda/device/pieces.cuh"
#include "cuda/primitives/rearrange.cuh"

constexpr vox_rearrange_shape S = {SHAPE};

enum {
    THREADS = VOX_REARRANGE_THREADS,
    PITCH = VOX_REARRANGE_PITCH(S, IN_BYTES),
    LINE = S.tile[0],
    LINES = S.tile[1],
};

/* The place in the tile of vector number `number`, counted along AXIS first. */
template <int AXIS, int VECTOR> VOX_INLINE bool locate(u32 number, int *at) {
    enum { ALONG = S.tile[AXIS] / VECTOR };
    at[AXIS] = (int)(number % ALONG * VECTOR);
    at[1 - AXIS] = (int)(number / ALONG);
    return number < LINE * LINES / VECTOR;
}

VOX_INLINE char *shared_place(const int *at) {
    return (char *)shared_pointer(dynamic_shared() + at[1] * PITCH + at[0] * IN_BYTES);
}

/* What lies outside the tensor becomes zero. `left` counts from the tile's corner to its end. */
VOX_INLINE void read_tile(const char *from, const i64 *stride, const int *left) {
    enum {
        BYTES = S.read_vector * IN_BYTES,
        WORDS = words_of(IN_DTYPE, S.read_vector),
        ROUNDS = (LINE * LINES / S.read_vector + THREADS - 1) / THREADS
    };
    u32 words[ROUNDS][WORDS] = {};
    int at[2];
#pragma unroll
    for (int i = 0; i < ROUNDS; i++)
        if (locate<0, S.read_vector>(i * THREADS + threadIdx.x, at) && at[0] < left[0] &&
            at[1] < left[1])
            load_words<BYTES>(words[i], from + (at[0] * stride[0] + at[1] * stride[1]) * IN_BYTES);
#pragma unroll
    for (int i = 0; i < ROUNDS * WORDS; i++)
        if (locate<0, S.read_vector>(i / WORDS * THREADS + threadIdx.x, at))
            store_words<BYTES == 2 ? 2 : 4>(shared_place(at) + i % WORDS * 4,
                                            &words[i / WORDS][i % WORDS]);
}

VOX_INLINE void write_vector(char *to, i64 piece_stride, const char *from, operand_sizes &sizes) {
    enum { VECTOR = S.write_vector, STEP = S.write_axis ? PITCH : IN_BYTES };
    u32 words[words_of(IN_DTYPE, VECTOR + 1)] = {};
#pragma unroll
    for (int i = 0; i < VECTOR; i++)
        if (IN_BYTES == 2)
            words[i / 2] |= (u32) * (const u16 *)(from + i * STEP) << i % 2 * 16;
        else if (S.tf32)
            words[i] = round_to_tf32(*(const u32 *)(from + i * STEP));
        else
            load_words<IN_BYTES>(words + i * IN_BYTES / 4, from + i * STEP);
    if constexpr (S.pieces == 1) {
        store_words<VECTOR * IN_BYTES>(to, words);
    } else {
        u32 pairs[(VECTOR + 1) / 2][S.pieces], piece[(VECTOR + 1) / 2];
#pragma unroll
        for (int i = 0; i < VECTOR; i += 2)
            split_f32<S.pieces>(pairs[i / 2], __uint_as_float(words[i]),
                                __uint_as_float(words[i + 1]), sizes);
#pragma unroll
        for (int rank = 0; rank < S.pieces; rank++) {
#pragma unroll
            for (int i = 0; i < (VECTOR + 1) / 2; i++) piece[i] = pairs[i][rank];
            store_words<2 * VECTOR>(to + 2 * rank * piece_stride, piece);
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS)
    rearrange(const __grid_constant__ vox_rearrange_argument a) {
    enum { WRITTEN_BYTES = S.pieces > 1 ? 2 : IN_BYTES, VECTORS = LINE * LINES / S.write_vector };
    u32 block = blockIdx.x;
    i64 from = 0, to = 0;
    int left[2];
#pragma unroll
    for (int place = 0; place < VOX_REARRANGE_AXES; place++) {
        const int axis = place < 2 ? 1 - place : place;
        const int first = vox_take_digit(block, a.blocks[axis]) * (axis == 0   ? LINE
                                                                   : axis == 1 ? LINES
                                                                               : 1);
        from += first * a.from_stride[axis];
        to += first * a.to_stride[axis];
        if (axis < 2) left[axis] = a.size[axis] - first;
    }
    if (!a.independent) wait_for_previous_kernel();
    let_next_kernel_start();
    read_tile(a.from + from * IN_BYTES, a.from_stride, left);
    __syncthreads();
    operand_sizes sizes;
#pragma unroll
    for (int first = 0; first < VECTORS; first += THREADS) {
        int at[2];
        if (locate<S.write_axis, S.write_vector>(first + threadIdx.x, at) && at[0] < left[0] &&
            at[1] < left[1])
            write_vector(a.to +
                             (to + at[0] * a.to_stride[0] + at[1] * a.to_stride[1]) * WRITTEN_BYTES,
                         a.piece_stride, shared_place(at), sizes);
    }
    if constexpr (S.pieces == 3) {
        const bool has_large = __syncthreads_or(sizes.has_large());
        if (threadIdx.x == 0)
            a.to[S.pieces * WRITTEN_BYTES * a.piece_stride + blockIdx.x] = has_large;
    }
    /* The next kernel waits for this one alone, which therefore ends after the one before. */
    if (a.independent && blockIdx.x == gridDim.x - 1) wait_for_previous_kernel();
}
