/* Who sums what. blockIdx.x picks a part of the filter, and blockIdx.y a share of the items.
 *
 * Along each axis, one operand is read at the position and the other at the position plus each tap.
 * Usually x carries the taps, and a position is an index of y. Along a `shifted` axis, which has
 * stride 1, y carries them in reverse, and a position is an index of the padded x. */
#ifndef VOX_CUDA_CONV_ROLLING_GRADIENT_WORK_CUH
#define VOX_CUDA_CONV_ROLLING_GRADIENT_WORK_CUH

#include "cuda/conv/rolling_gradient/argument.cuh"
#include "cuda/device/divisor.cuh"
#include "cuda/device/element.cuh"

typedef gradient_argument argument;

enum { DEPTH, HEIGHT, WIDTH };
enum { PART_TAPS = PART_TAPS_D * PART_TAPS_H * TAPS_W, CONSUMERS = TEAMS * SHARES };

VOX_INLINE constexpr int along(int axis, int depth, int height, int width) {
    return axis == DEPTH ? depth : axis == HEIGHT ? height : width;
}

VOX_INLINE constexpr bool is_shifted(int axis) { return Y_IS_A != (axis == HEIGHT && TAPS_ON_B); }
VOX_INLINE constexpr int part_taps(int axis) {
    return along(axis, PART_TAPS_D, PART_TAPS_H, TAPS_W);
}
VOX_INLINE constexpr int stride_of(int axis) { return along(axis, STRIDE_D, STRIDE_H, STRIDE_W); }

VOX_INLINE constexpr int dilation_of(int axis) {
    return along(axis, DILATION_D, DILATION_H, DILATION_W);
}

/* An element of the filter. `k` and `c` count within the group. */
struct element {
    int group, k, c, tap[3];
};

/* The first element of this block's part. */
VOX_INLINE element first_of_part() {
    unsigned rest = blockIdx.x;
    const auto next = [&rest](int whole, int part) {
        const unsigned parts = ceil_div(whole, part), index = rest % parts;
        rest /= parts;
        return (int)index * part;
    };
    element first = {};
    first.tap[HEIGHT] = next(TAPS_H, PART_TAPS_H);
    first.tap[DEPTH] = next(TAPS_D, PART_TAPS_D);
    first.c = next(C, PART_C);
    first.k = next(K, PART_K);
    first.group = next(GROUPS, PART_GROUPS);
    return first;
}

/* The last parts may overhang the filter. */
VOX_INLINE bool exists(const element &e) {
    return e.group < GROUPS && e.k < K && e.c < C && e.tap[DEPTH] < TAPS_D &&
           e.tap[HEIGHT] < TAPS_H;
}

VOX_INLINE float *partial_sum(const argument &arg, int share, const element &e) {
    const vox_partials &p = arg.partials;
    return arg.sums + (blockIdx.y * SHARES + share) * p.split_stride + e.group * p.group_stride +
           e.k * p.stride[0] + e.c * p.stride[1] + e.tap[DEPTH] * p.stride[2] +
           e.tap[HEIGHT] * p.stride[3] + e.tap[WIDTH] * p.stride[4];
}

/* The tap, counted within the part, that lies `place` steps into a staged window. */
VOX_INLINE constexpr int tap_at(int axis, int place) {
    return is_shifted(axis) ? part_taps(axis) - 1 - place : place;
}

/* The lowest index of x or of y that the part reads at a position. */
VOX_INLINE int origin(const argument &arg, const element &part, bool of_y, int axis, int position) {
    const int tap = part.tap[axis] + tap_at(axis, 0);
    if (is_shifted(axis)) return position - (of_y ? tap * dilation_of(axis) : arg.conv.pad[axis]);
    return of_y ? position
                : position * stride_of(axis) + tap * dilation_of(axis) - arg.conv.pad[axis];
}

struct item {
    int n, first[3], end[3];
};

/* Neighbouring tiles get neighbouring numbers, so that they share their halos in the L2 cache. */
VOX_INLINE item item_at(const gradient_walk &walk, unsigned number) {
    item it;
#pragma unroll
    for (int axis = WIDTH; axis >= DEPTH; axis--) {
        const int size = along(axis, walk.run, ROWS, 8 * STRIPS);
        it.first[axis] = walk.first[axis] + (int)(number % walk.cuts[axis]) * size;
        it.end[axis] = min(it.first[axis] + size, walk.end[axis]);
        number /= walk.cuts[axis];
    }
    it.n = (int)number;
    return it;
}

#endif
