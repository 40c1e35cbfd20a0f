/* Where the tiled kernel's sums go. In an atom of 64 rows, sums 4j to 4j + 3 of a thread are
 * columns 8j + 2 (lane % 4) and the next, in rows 16 warp + lane / 4 and eight below. They are
 * finished a slab of columns at a time, and 16-bit ones are turned in shared memory. */
#ifndef VOX_CUDA_CONV_TILED_OUTPUT_CUH
#define VOX_CUDA_CONV_TILED_OUTPUT_CUH

#include "cuda/conv/tiled/tile.cuh"
#include "cuda/device/epilogue.cuh"

enum {
    STORED_DTYPE = S.partial ? VOX_F32 : OUT_DTYPE,
    STORED_BYTES = bytes_of(STORED_DTYPE),
    /* Many sums leave few registers for a residual. */
    WIDEST_SLAB = HAS_RESIDUAL && S.atoms * SUMS * (S.pieces > 1 ? 2 : 1) > 128 ? 32 : 64,
    SLAB = COLUMNS % WIDEST_SLAB == 0 ? WIDEST_SLAB
           : COLUMNS % 32 == 0        ? 32
                                      : 16,
    BY_ROWS = S.out.mode == TILED_BY_ROWS,
};

/* What a row of the tile is in the output. */
struct output_row {
    bool exists;
    pixel p;
    int channel; /* in the filter gradient */
};

VOX_INLINE output_row row_of(const tiled_argument &arg, const tile &t, int row) {
    if (GRADIENT) {
        const u32 number = t.row_tile * (ROWS / S.a.width) + row / S.a.width;
        const int channel = number % CHUNKS * S.a.width + row % S.a.width;
        return {number < TAPS * CHUNKS && channel < S.channels, tap_of(number / CHUNKS), channel};
    }
    output_row r = {row < USEFUL_ROWS && t.pixels.first + row < t.pixels.end,
                    pixel_of(arg.schedule, t.pixels.first + row), 0};
    const int phases[3] = {axis<0>::PHASES, axis<1>::PHASES, axis<2>::PHASES};
#pragma unroll
    for (int i = 0; i < 3; i++) {
        r.p.at[i] = r.p.at[i] * phases[i] + t.taps[i].phase;
        if (phases[i] > 1 || (i == 2 && S.box_taps > 1)) r.exists &= r.p.at[i] < arg.out_size[i];
    }
    return r;
}

VOX_INLINE bool has_column(int column) { return S.columns % COLUMNS == 0 || column < S.columns; }

/* The digit of a channel of x that steps along an axis of x. */
template <int AXIS> VOX_INLINE int digit_along(u32 column) {
    return (int)digit_of<(S.digit_axis[1] == AXIS) + 2 * (S.digit_axis[2] == AXIS) +
                         3 * (S.digit_axis[3] == AXIS)>(column);
}

VOX_INLINE int output_channel(const tiled_argument &arg, const tile &t, int column) {
    return TURNED ? t.group * arg.conv.c + digit_along<1>(column) : t.group * S.columns + column;
}

VOX_INLINE int fragment_row() { return threadIdx.x % 128 / 32 * 16 + threadIdx.x % 32 / 4; }
VOX_INLINE int column_of_sum(int i) { return i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2; }

/* The first output of one of a thread's vectors, in a slab that is turned. By rows, each warp
 * turns its own 16. By columns, the warpgroup turns them together. */
struct slab_place {
    int row, column;
};

VOX_INLINE slab_place vector_place(int thread, int number) {
    enum { VECTOR = S.out.vector, LANES = (BY_ROWS ? SLAB : 64) / VECTOR };
    const int within = thread % LANES * VECTOR;
    if (BY_ROWS) return {thread / 32 * 16 + number * (32 / LANES) + thread % 32 / LANES, within};
    return {within, number * (128 / LANES) + thread / LANES};
}

/* A warpgroup's slab in shared memory. */
struct slab_memory {
    int warpgroup, thread;

    __device__ __forceinline__ u32 address(slab_place at) const {
        return slab_address(warpgroup) + (BY_ROWS ? at.row : at.column) * TILED_SLAB_PITCH +
               2 * (BY_ROWS ? at.column : at.row);
    }

    __device__ __forceinline__ void *vector(int number) const {
        return shared_pointer(address(vector_place(thread, number)));
    }

    /* This lane's line of the four matrices that hold sums 8 number to 8 number + 7. */
    __device__ __forceinline__ u32 matrices(int number) const {
        const int line = thread % 8;
        return address({thread / 32 * 16 + (thread & 8) + (BY_ROWS ? line : 0),
                        16 * number + thread % 32 / 16 * 8 + (BY_ROWS ? 0 : line)});
    }

    __device__ __forceinline__ void share() const {
        if (BY_ROWS)
            __syncwarp();
        else
            barrier_sync(1 + warpgroup, 128);
    }
};

/* A thread's accesses to an atom of the output or the residual. */
template <bool RESIDUAL> struct target {
    static constexpr tiled_access ACCESS = RESIDUAL ? S.residual : S.out;
    enum {
        LINEAR = ACCESS.linear,
        VECTOR = ACCESS.vector,
        VECTORS = SLAB / 2 / VECTOR, /* in a slab */
        WORDS = words_of(STORED_DTYPE, VECTOR),
        DIRECT = ACCESS.mode == TILED_DIRECT,
    };
    int thread;
    char *rows[1 + DIRECT];

    /* Column 0 of a row; NULL if the output has no such row. */
    VOX_INLINE char *row(const tiled_argument &arg, const tile &t, int number) {
        const tiled_matrix &matrix = RESIDUAL ? arg.residual : arg.out;
        const output_row r = row_of(arg, t, number);
        i64 offset = pixel_offset(matrix, t.group, r.p);
        if (GRADIENT) offset += channel_offset<LINEAR>(matrix, r.channel);
        if (S.partial) offset += t.split * arg.split_stride;
        return r.exists ? matrix.data + offset * STORED_BYTES : nullptr;
    }

    /* Elements from there. */
    VOX_INLINE i64 column(const tiled_argument &arg, u32 number) {
        const tiled_matrix &matrix = RESIDUAL ? arg.residual : arg.out;
        if (GRADIENT) return number * matrix.pixel_stride[0];
        if (LINEAR && VECTOR > 1 && ACCESS.mode != TILED_BY_COLUMNS) return number;
        return channel_offset<LINEAR>(matrix, number);
    }

    __device__ __forceinline__ void aim(const tiled_argument &arg, const tile &t, int top) {
        const int own = DIRECT    ? fragment_row()
                        : BY_ROWS ? thread / 32 * 16 + thread % 16
                                  : vector_place(thread, 0).row;
#pragma unroll
        for (int i = 0; i <= DIRECT; i++) rows[i] = row(arg, t, top + own + 8 * i);
    }

    /* Calls use(number, address) for each vector that exists in the slab from column `first`. */
    template <typename Use>
    __device__ __forceinline__ void for_each_vector(const tiled_argument &arg, int first,
                                                    Use use) const {
        if (HAS_RESIDUAL)
            first = (int)opaque(first); /* keeps other atoms' offsets out of registers */
#pragma unroll
        for (int i = 0; i < VECTORS; i++) {
            const int sum = i * VECTOR;
            const int at = first + (DIRECT ? column_of_sum(sum) : vector_place(thread, i).column);
            char *start = rows[DIRECT ? sum / 2 % 2 : 0];
            if (!DIRECT && BY_ROWS)
                start = (char *)__shfl_sync(~0u, (u64)start, vector_place(thread, i).row % 16);
            const i64 offset = column(arg, at) * STORED_BYTES;
            if (start && has_column(at)) use(i, as_global(start + offset));
        }
    }
};

typedef target<false> output;
typedef target<true> residual;

#endif
