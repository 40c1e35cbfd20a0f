/* Who computes what. A block takes some channels of a tile of rows and columns, and walks along
 * depth for a run of steps. Each of its workers owns CHANNELS x TILE_H x TILE_W outputs a plane.
 *
 * In a filter gradient, "output" means y, whose gradient is read.
 *
 * Constants: AXIS_D, _H and _W (chanwise_axis), SPACING, MULTIPLIER, CHANNELS, TILE_H, TILE_W,
 * CHANNELS_LAST (neighbouring workers differ in channel), MOST_THREADS, OFFSET_TYPE, and
 * PART_TAPS, the taps along height that are taken together. That is all of them where the filter,
 * or its gradient, fits in registers. */
#ifndef VOX_CUDA_CONV_CHANWISE_BLOCK_CUH
#define VOX_CUDA_CONV_CHANWISE_BLOCK_CUH

#include "cuda/conv/chanwise/argument.cuh"
#include "cuda/device/epilogue.cuh"

#define CHANWISE_KERNEL(name)                                                                      \
    extern "C" __global__ void __launch_bounds__(MOST_THREADS, 1)                                  \
        name(const __grid_constant__ chanwise_argument arg)

VOX_INLINE constexpr chanwise_axis axis_d() { return {AXIS_D}; }
VOX_INLINE constexpr chanwise_axis axis_h() { return {AXIS_H}; }
VOX_INLINE constexpr chanwise_axis axis_w() { return {AXIS_W}; }

constexpr bool BACKWARD = PASS == VOX_BACKWARD_DATA;
constexpr int TAPS_D = axis_d().taps, TAPS_H = axis_h().taps, TAPS_W = axis_w().taps;
constexpr int TAPS = TAPS_D * TAPS_H * TAPS_W, PARTS = ceil_div(TAPS_H, PART_TAPS);
constexpr int PLANES_IN = axis_d().down, PLANES_OUT = axis_d().up, LAG = lag_of(axis_d());
constexpr int SLOTS = (LAG + 1) * PLANES_OUT; /* output planes under way, oldest first */
/* The source channels that add up in one output channel. */
constexpr int SUMMED = BACKWARD ? MULTIPLIER : 1;

typedef OFFSET_TYPE offset_t; /* in elements, within a block's part of a plane */
constexpr offset_t NOWHERE = (offset_t)(1ull << (8 * sizeof(offset_t) - 1));

/* Divides x and returns the remainder. */
VOX_INLINE int take(u32 &x, const vox_divisor &by) { return (int)vox_take_digit(x, by); }

VOX_INLINE int take(u32 &x, int by) {
    const u32 whole = x;
    x /= by;
    return (int)(whole - x * by);
}

template <typename T> VOX_INLINE T &shared(u32 address) { return *(T *)shared_pointer(address); }

VOX_INLINE int output_channels(const vox_conv &conv) { return conv.groups * MULTIPLIER / SUMMED; }
VOX_INLINE int source_channel(int channel) {
    return BACKWARD ? channel * MULTIPLIER : channel / MULTIPLIER;
}

struct tap_place {
    int d, h, w;
};

VOX_INLINE tap_place place_tap(u32 tap) {
    const int w = take(tap, TAPS_W), h = take(tap, TAPS_H);
    return {(int)tap, h, w};
}

struct block_place {
    int n, channel, d, h, w; /* its first output */
    int steps;               /* that complete outputs; LAG more come first */
    int split;               /* its number among the blocks of these channels */
};

/* A dilated depth axis is SPACING interleaved walks, each of them undilated. */
VOX_INLINE block_place place_block(const chanwise_argument &arg) {
    block_place block;
    u32 rest = blockIdx.x;
    block.channel = take(rest, arg.blocks[0]) * arg.lanes.value * CHANNELS;
    block.split = (int)rest;
    block.w = take(rest, arg.blocks[1]) * arg.columns.value * TILE_W;
    block.h = take(rest, arg.blocks[2]) * arg.rows.value * TILE_H;
    const int walk = take(rest, arg.blocks[3]);
    block.d = walk / SPACING * arg.run * PLANES_OUT * SPACING + walk % SPACING;
    block.n = (int)rest;
    block.steps = (int)opaque(min(arg.run, ceil_div(arg.size[0] - block.d, PLANES_OUT * SPACING)));
    return block;
}

struct worker_place {
    int channel, h, w; /* its first output, from the block's */
    int position;      /* its number among the workers of these channels */
    int part;          /* which share of the taps it takes; too large in a spare worker */
};

VOX_INLINE worker_place place_worker(const chanwise_argument &arg, u32 number) {
    int lane = 0, row, column;
    if (CHANNELS_LAST) lane = take(number, arg.lanes);
    if (arg.rows_first) {
        row = take(number, arg.rows);
        column = take(number, arg.columns);
    } else {
        column = take(number, arg.columns);
        row = take(number, arg.rows);
    }
    if (!CHANNELS_LAST) lane = take(number, arg.lanes);
    return {lane * CHANNELS, row * TILE_H, column * TILE_W, row * (int)arg.columns.value + column,
            (int)number};
}

/* The block's channels, rows and columns that lie inside the output. */
VOX_INLINE int channels_in(const chanwise_argument &arg, const block_place &block) {
    return min((int)arg.lanes.value * CHANNELS, output_channels(arg.conv) - block.channel);
}

VOX_INLINE int rows_in(const chanwise_argument &arg, const block_place &block) {
    return min((int)arg.rows.value * TILE_H, arg.size[1] - block.h);
}

VOX_INLINE int columns_in(const chanwise_argument &arg, const block_place &block) {
    return min((int)arg.columns.value * TILE_W, arg.size[2] - block.w);
}

VOX_INLINE bool has_outputs(const chanwise_argument &arg, const block_place &block,
                            const worker_place &worker) {
    return worker.channel < output_channels(arg.conv) - block.channel &&
           worker.h < arg.size[1] - block.h && worker.w < arg.size[2] - block.w;
}

#endif
