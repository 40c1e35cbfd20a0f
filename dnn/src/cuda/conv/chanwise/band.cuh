/* What the two banded kernels share. A worker is a warp with one channel of 16 rows and TILE_W
 * columns. Tensor cores need a channel's columns side by side, so a tile whose channels are
 * adjacent is first transposed, into one of two buffers, a step ahead of its use. */
#ifndef VOX_CUDA_CONV_CHANWISE_BAND_CUH
#define VOX_CUDA_CONV_CHANWISE_BAND_CUH

#include "cuda/conv/chanwise/ring.cuh"

constexpr int STRIPS = TILE_W / 8; /* of 8 outputs, each of which reads 16 columns */

/* Where the margin pushes a strip's last columns into a third block of 8, they take the places of
 * the unused columns in the first. */
constexpr bool WRAPS = source_format::MARGIN + reach(axis_w(), 8) > 16;

/* Which column of its window a strip has in place `place` of 16. */
VOX_INLINE int column_at(int place) {
    return place - source_format::MARGIN + (WRAPS && place < source_format::MARGIN ? 16 : 0);
}

constexpr int HALVES = source_format::MARGIN + reach(axis_w(), 8) > 8 ? 2 : 1; /* that hold taps */
constexpr int BLOCKS = STRIPS + HALVES - 1 + WRAPS;                            /* of 8 columns */

/* The tap that half `i` of a lane's register holds, in a half of the banded matrix; or -1. */
VOX_INLINE int band_tap(int lane, int half, int i) {
    return tap_at(axis_w(), lane / 4, column_at(half * 8 + lane % 4 * 2 + i));
}

/* A strip's first 8 places, from its first and third blocks. */
VOX_INLINE u32 first_places(u32 first, u32 third) {
    const int spare = source_format::MARGIN - threadIdx.x % 4 * 2;
    const u32 wrapped = !WRAPS || spare <= 0 ? 0 : spare == 1 ? 0xffff : ~0u;
    return (first & ~wrapped) | (third & wrapped);
}

/* Half of each scheduler's warps multiply first and move data afterwards, so that the tensor cores
 * have work throughout a step. */
VOX_INLINE bool is_late() { return CHANNELS_LAST && threadIdx.x & 128; }

/* A lane's COUNT registers of each, oldest first. */
template <typename T, int COUNT> struct planes_under_way {
    T at[SLOTS][COUNT] = {};

    __device__ __forceinline__ void roll() {
#pragma unroll
        for (int i = 0; i < SLOTS * COUNT; i++) {
            const int slot = i / COUNT, j = i % COUNT;
            at[slot][j] = slot < LAG ? at[slot + 1][j] : 0;
        }
    }
};

template <typename Format> struct planar_tile {
    static constexpr int DELAY = Format::PIXEL != 0; /* in steps */
    const chanwise_tile &tile;
    const u32 offset; /* of the row of a matrix that this lane points to */

    /* `row` and `column` are this lane's, from the worker's first. */
    __device__ planar_tile(const chanwise_tile &tile_, int channel, const worker_place &worker,
                           int row, int column)
        : tile(tile_), offset(opaque(channel * tile.planar_channel_pitch +
                                     (worker.h + row) * tile.planar_row_pitch +
                                     (worker.w + column) * IN_BYTES)) {}

    __device__ u32 buffer(int step) const {
        return dynamic_shared() + tile.planar +
               (step & 1) * Format::PIXEL * tile.planar_channel_pitch;
    }

    /* A warp turns 8 channels of 32 pixels at a time. Where pixels would meet in the same banks, it
     * takes another group of channels from each. */
    __device__ __forceinline__ void transpose(u32 staged, int step) const {
        if constexpr (DELAY != 0) {
            constexpr u32 GROUPS = Format::PIXEL / 8, SPREAD = (GROUPS | 4) & -(GROUPS | 4);
            const u32 lane = threadIdx.x % 32, pieces = (u32)tile.bytes / (32 * 16);
#pragma unroll 1
            for (u32 piece = threadIdx.x / 32; piece < pieces; piece += blockDim.x / 32) {
                const u32 pixel = piece / GROUPS * 32;
                const auto group_of = [&](u32 row) { return piece % GROUPS ^ row * SPREAD / 8; };
                u32 turned[4];
                load_matrices<true>(turned, staged + (pixel + lane) * Format::COLUMN_BYTES +
                                                16 * group_of(lane % 8));
                const u32 channel = 8 * group_of(lane % 4 * 2) + lane / 4;
                const u32 to =
                    buffer(step) + channel * tile.planar_channel_pitch + 2 * pixel + lane % 4 * 4;
#pragma unroll
                for (int i = 0; i < 4; i++) shared<u32>(to + 16 * i) = turned[i];
            }
        }
    }

    /* For load_matrices, that many rows down and strips across. */
    __device__ u32 address(u32 staged, int step, int row, int strip) const {
        return (DELAY ? buffer(step) : staged) + offset + row * tile.planar_row_pitch + 16 * strip;
    }
};

#endif
