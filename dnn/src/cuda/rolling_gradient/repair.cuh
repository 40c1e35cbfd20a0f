/* The slow path, for a block whose sums are not all finite. Tiles multiply x by zeros beyond y's
 * edge, which spreads an Inf to taps that miss it. They also skip some of x's zero padding, where a
 * non-finite y must still give NaN. This puts both right, and rests on two facts: a non-finite y is
 * in every sum of its channel, and a non-finite x is in the same taps' sums for every k. */
#ifndef VOX_CUDA_ROLLING_GRADIENT_REPAIR_CUH
#define VOX_CUDA_ROLLING_GRADIENT_REPAIR_CUH

#include "cuda/kernel/exact.cuh"
#include "cuda/rolling_gradient/work.cuh"

enum { READ_X = 1, READ_Y = 2 };

VOX_INLINE bool is_finite(float value) { return probe_finite(0, value) == 0; }

/* The term of index `at` of y. x counts as zero where the term belongs to another item. */
VOX_INLINE float term_at(const vox_conv &conv, const item &it, const element &e, const int *at,
                         int read) {
    int source[3];
    bool has_x = read & READ_X;
#pragma unroll
    for (int axis = 0; axis < 3; axis++) {
        const int reach = e.tap[axis] * dilation_of(axis);
        const int position = at[axis] + (is_shifted(axis) ? reach : 0);
        source[axis] = vox_padded_source(at[axis] * stride_of(axis) + reach - conv.pad[axis],
                                         axis == DEPTH ? -conv.frame_count : 0, conv.in[axis],
                                         along(axis, PADDING_D, PADDING_H, PADDING_W));
        has_x &= position >= it.first[axis] && position < it.end[axis] &&
                 source[axis] != VOX_ZERO_SOURCE;
    }
    const bool in_frames = HAS_FRAMES && source[DEPTH] < 0;
    const vox_view &x = in_frames ? conv.frames : conv.x;
    float x_value = 0, y_value = 0;
    if (has_x)
        x_value = load_value<IN_DTYPE>(
            x.data, view_offset(x, it.n, e.group * C + e.c,
                                source[DEPTH] + (in_frames ? conv.frame_count : 0), source[HEIGHT],
                                source[WIDTH]));
    if (read & READ_Y)
        y_value = load_value<IN_DTYPE>(
            conv.y.data, view_offset(conv.y, it.n, e.group * K + e.k, at[0], at[1], at[2]));
    return x_value * y_value;
}

/* A warp's sum of this block's terms of one element, given up at the first that is not finite. An
 * operand that is not in `read` counts as zero, so the result then only tests the other. */
VOX_INLINE float sum_terms(const argument &arg, const element &part, const element &e, int read) {
    double sum = 0;
    bool finite = true;
    for (unsigned number = blockIdx.y; number < arg.walk.items && finite; number += gridDim.y) {
        const item it = item_at(arg.walk, number);
        int low[3], size[3];
#pragma unroll
        for (int axis = 0; axis < 3; axis++) {
            const int end =
                it.end[axis] - (is_shifted(axis) ? part.tap[axis] * dilation_of(axis) : 0);
            low[axis] = max(origin(arg, part, true, axis, it.first[axis]), 0);
            size[axis] = max(min(end, arg.conv.out[axis]) - low[axis], 0);
        }
        const unsigned count = size[0] * size[1] * size[2];
#pragma unroll 1
        for (unsigned first = 0; first < count && finite; first += 32) {
            const unsigned i = first + threadIdx.x % 32, row = i / size[2];
            const int at[3] = {low[0] + (int)(row / size[1]), low[1] + (int)(row % size[1]),
                               low[2] + (int)(i % size[2])};
            if (i < count) sum += term_at(arg.conv, it, e, at, read);
            finite = __all_sync(~0u, is_finite((float)sum));
        }
    }
    for (int step = 16; step > 0; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
    return (float)sum;
}

/* The part's elements, k fastest. */
VOX_INLINE element element_of_part(element e, int number) {
    e.k += number % PART_K, number /= PART_K;
    e.c += number % PART_C, number /= PART_C;
#pragma unroll
    for (int axis = WIDTH; axis >= DEPTH; axis--)
        e.tap[axis] += number % part_taps(axis), number /= part_taps(axis);
    e.group += number;
    return e;
}

VOX_INLINE bool partial_is_finite(const argument &arg, const element &e) {
    bool finite = true;
    for (int share = 0; share < SHARES; share++) finite &= is_finite(*partial_sum(arg, share, e));
    return finite;
}

VOX_INLINE void replace_partial(const argument &arg, const element &e, float sum) {
    for (int share = 0; share < SHARES; share++) *partial_sum(arg, share, e) = share ? 0 : sum;
}

/* For all consumers, once their sums are stored. `y_tests` has room for a float for each k. */
VOX_INLINE void repair(const argument &arg, const element &part, float *y_tests) {
    enum { WARPS = 4 * CONSUMERS, PER_GROUP = PART_TAPS * PART_C * PART_K };
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    for (int i = warp; i < PART_GROUPS * PART_K; i += WARPS) {
        const element e = element_of_part(part, i / PART_K * PER_GROUP + i % PART_K);
        const float test = exists(e) ? sum_terms(arg, part, e, READ_Y) : 0;
        if (lane == 0) y_tests[i] = test;
    }
    barrier_sync(1, 32 * WARPS);
    for (int first = warp * PART_K; first < PART_GROUPS * PER_GROUP; first += WARPS * PART_K) {
        int read = READ_X; /* until x is known to be finite here; 0 if it is not */
#pragma unroll 1
        for (int k = 0; k < PART_K;) {
            const element e = element_of_part(part, first + k);
            if (!exists(e)) break;
            const bool finite = __all_sync(~0u, partial_is_finite(arg, e));
            float sum = y_tests[first / PER_GROUP * PART_K + k];
            const bool recompute = !finite && is_finite(sum) && read;
            if (recompute) sum = sum_terms(arg, part, e, read);
            if (recompute && read == READ_X) {
                read = is_finite(sum) ? READ_X | READ_Y : 0;
                continue;
            }
            if (lane == 0 && (recompute || (finite && !is_finite(sum))))
                replace_partial(arg, e, sum);
            k++;
        }
    }
}

#endif
