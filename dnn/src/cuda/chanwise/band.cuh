/* What the two banded kernels share. A worker is a warp with one channel of 16 rows and TILE_W
 * columns. Tensor cores need a channel's columns side by side, so a tile whose channels are
 * adjacent is first transposed, into one of two buffers, a step ahead of its use. */
#ifndef VOX_CUDA_CHANWISE_BAND_CUH
#define VOX_CUDA_CHANWISE_BAND_CUH

#include "cuda/chanwise/ring.cuh"

constexpr int STRIPS = TILE_W / 8; /* of 8 outputs, each of which reads 16 columns */

template <typename Format> struct planar_tile {
    static constexpr int DELAY = Format::PIXEL != 0; /* in steps */
    const chanwise_tile &tile;
    const u32 offset; /* of the row of a matrix that this lane points to */

    __device__ planar_tile(const chanwise_tile &tile_, int channel, const worker_place &worker)
        : tile(tile_), offset(opaque(channel * tile.planar_channel_pitch +
                                     (worker.h + threadIdx.x % 16) * tile.planar_row_pitch +
                                     (worker.w + threadIdx.x % 32 / 16 * 8) * IN_BYTES)) {}

    __device__ u32 buffer(int step) const {
        return dynamic_shared() + tile.planar +
               (step & 1) * Format::PIXEL * tile.planar_channel_pitch;
    }

    /* A warp turns 8 channels of 32 pixels at a time. */
    __device__ __forceinline__ void transpose(u32 staged, int step) const {
        if constexpr (DELAY != 0) {
            constexpr u32 GROUPS = Format::PIXEL / 8;
            const u32 lane = threadIdx.x % 32, pieces = (u32)tile.bytes / (32 * 16);
            const u32 to = buffer(step) + lane / 4 * tile.planar_channel_pitch + lane % 4 * 4;
#pragma unroll 1
            for (u32 piece = threadIdx.x / 32; piece < pieces; piece += blockDim.x / 32) {
                const u32 group = piece % GROUPS, pixel = piece / GROUPS * 32;
                u32 turned[4];
                load_matrices<true>(turned,
                                    staged + (pixel + lane) * Format::COLUMN_BYTES + 16 * group);
#pragma unroll
                for (int i = 0; i < 4; i++)
                    shared<u32>(to + 8 * group * tile.planar_channel_pitch + 2 * pixel + 16 * i) =
                        turned[i];
            }
        }
    }

    /* Loads COUNT blocks of 16 rows and 8 columns, in two registers each, from `row` down. */
    template <bool TRANSPOSE, int COUNT>
    __device__ __forceinline__ void load(u32 *blocks, u32 staged, int step, int row) const {
        const u32 first = (DELAY ? buffer(step) : staged) + offset + row * tile.planar_row_pitch;
#pragma unroll
        for (int i = 0; i + 1 < COUNT; i += 2)
            load_matrices<TRANSPOSE>(blocks + 2 * i, first + 16 * i);
        if (COUNT % 2)
            load_two_matrices<TRANSPOSE>(blocks + 2 * COUNT - 2, first + 16 * COUNT - 16);
    }
};

#endif
