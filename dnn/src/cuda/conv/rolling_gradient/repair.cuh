/* The slow path, for a block whose sums are not all finite. Tiles multiply x by zeros beyond y's
 * edge, which spreads an Inf to taps that miss it. They also skip some of x's zero padding, where a
 * non-finite y must still give NaN. Both happen only at the volume's border, so this looks there
 * first, and recomputes no sum of a channel that is finite there, unless f32 may have overflowed.
 */
#ifndef VOX_CUDA_CONV_ROLLING_GRADIENT_REPAIR_CUH
#define VOX_CUDA_CONV_ROLLING_GRADIENT_REPAIR_CUH

#include "cuda/conv/rolling_gradient/work.cuh"
#include "cuda/device/non_finite.cuh"

enum {
    REPAIRERS = 128 * CONSUMERS,
    X_CHANNELS = PART_GROUPS * PART_C,
    Y_CHANNELS = PART_GROUPS * PART_K
};

/* x at an index of the padded volume, counted from the data's first. `c` is over all groups. */
VOX_INLINE float x_at(const vox_conv &conv, int n, int c, const int *index) {
    int source[3];
#pragma unroll
    for (int axis = 0; axis < 3; axis++)
        source[axis] =
            vox_padded_source(index[axis], axis == DEPTH ? -conv.frame_count : 0, conv.in[axis],
                              along(axis, PADDING_D, PADDING_H, PADDING_W));
    if (min(source[DEPTH], min(source[HEIGHT], source[WIDTH])) == VOX_ZERO_SOURCE) return 0;
    const bool in_frames = HAS_FRAMES && source[DEPTH] < 0;
    const vox_view &x = in_frames ? conv.frames : conv.x;
    return load_value<IN_DTYPE>(
        x.data, view_offset(x, n, c, source[DEPTH] + (in_frames ? conv.frame_count : 0),
                            source[HEIGHT], source[WIDTH]));
}

VOX_INLINE float y_at(const vox_conv &conv, int n, int k, const int *at) {
    return load_value<IN_DTYPE>(conv.y.data, view_offset(conv.y, n, k, at[0], at[1], at[2]));
}

/* Indices of one operand. */
struct box {
    int low[3], size[3];

    __device__ __forceinline__ unsigned count() const { return size[0] * size[1] * size[2]; }

    __device__ __forceinline__ void locate(int *at, unsigned number) const {
#pragma unroll
        for (int axis = WIDTH; axis >= DEPTH; number /= size[axis--])
            at[axis] = low[axis] + (int)(axis == DEPTH ? number : number % size[axis]);
    }

    __device__ __forceinline__ void clip(int axis, int first, int end) {
        end = min(end, low[axis] + size[axis]);
        low[axis] = max(low[axis], first);
        size[axis] = max(end - low[axis], 0);
    }
};

/* What an item's tiles read of y, or of the padded x. */
VOX_INLINE box window_of(const argument &arg, const element &part, const item &it, bool of_y) {
    box window;
#pragma unroll
    for (int axis = 0; axis < 3; axis++) {
        const int positions = of_y || axis == DEPTH ? it.end[axis] - it.first[axis]
                                                    : along(axis, 0, ROWS, 8 * STRIPS);
        const int reach = is_shifted(axis) == of_y ? (part_taps(axis) - 1) * dilation_of(axis) : 0;
        window.low[axis] = origin(arg, part, of_y, axis, it.first[axis]);
        window.size[axis] = (positions - 1) * (of_y ? 1 : stride_of(axis)) + reach + 1;
        if (of_y) window.clip(axis, 0, arg.conv.out[axis]);
    }
    return window;
}

/* Cuts a window down to one side's border: where y may meet skipped padding, or x a zero that
 * stands for y. */
VOX_INLINE void clip_to_border(box &window, const vox_conv &conv, bool of_y, int axis,
                               bool at_end) {
    const int reach = (conv.taps[axis] - 1) * dilation_of(axis), pad = conv.pad[axis];
    const int inner_first = of_y ? pad : reach - pad;
    const int inner_end =
        of_y ? conv.in[axis] + pad - reach : conv.out[axis] * stride_of(axis) - pad;
    if (!is_shifted(axis) && (of_y || !at_end)) window.size[axis] = 0;
    window.clip(axis, at_end ? inner_end : -0x3fffffff, at_end ? 0x7fffffff : inner_first);
}

/* Sets the mark of each of the part's channels of an operand that is not finite in the box. */
template <bool OF_Y>
VOX_INLINE void mark_box(const vox_conv &conv, const element &part, int n, const box &b,
                         bool *marks) {
    enum {
        OWN = OF_Y ? PART_K : PART_C,
        ALL = OF_Y ? K : C,
        CHANNELS = PART_GROUPS * OWN,
        AHEAD = 4
    };
    const bool across = (OF_Y ? conv.y : conv.x).stride[1] == 1;
    const unsigned count = b.count();
#pragma unroll 1
    for (unsigned first = threadIdx.x; first < count * CHANNELS; first += AHEAD * REPAIRERS) {
        unsigned channel[AHEAD];
        float value[AHEAD];
#pragma unroll
        for (int j = 0; j < AHEAD; j++) {
            const unsigned i = min(first + j * REPAIRERS, count * CHANNELS - 1);
            int at[3];
            b.locate(at, across ? i / CHANNELS : i % count);
            channel[j] = across ? i % CHANNELS : i / count;
            const int group = part.group + channel[j] / OWN,
                      own = (OF_Y ? part.k : part.c) + channel[j] % OWN;
            value[j] = group >= GROUPS || own >= ALL ? 0
                       : OF_Y                        ? y_at(conv, n, group * K + own, at)
                                                     : x_at(conv, n, group * C + own, at);
        }
#pragma unroll
        for (int j = 0; j < AHEAD; j++)
            if (!is_finite(value[j])) marks[channel[j]] = true;
    }
}

template <bool OF_Y>
VOX_INLINE void mark_borders(const argument &arg, const element &part, bool *marks) {
    enum { MOST_PLANES = 4096 }; /* so that a box's elements can be counted in 32 bits */
    for (unsigned number = blockIdx.y; number < arg.walk.items; number += gridDim.y) {
        const item it = item_at(arg.walk, number);
#pragma unroll 1
        for (int side = 0; side < 6; side++) {
            box border = window_of(arg, part, it, OF_Y);
#pragma unroll
            for (int axis = 0; axis < 3; axis++)
                if (axis == side / 2) clip_to_border(border, arg.conv, OF_Y, axis, side % 2);
            for (int planes = border.size[DEPTH]; planes > 0; planes -= MOST_PLANES) {
                border.size[DEPTH] = min(planes, (int)MOST_PLANES);
                mark_box<OF_Y>(arg.conv, part, it.n, border, marks);
                border.low[DEPTH] += MOST_PLANES;
            }
        }
    }
}

/* The term of index `at` of y; zero if it belongs to another item. Without `with_y`, it only tests
 * x. */
VOX_INLINE float term_at(const vox_conv &conv, const item &it, const element &e, const int *at,
                         bool with_y) {
    int index[3];
    bool is_own = true;
#pragma unroll
    for (int axis = 0; axis < 3; axis++) {
        const int reach = e.tap[axis] * dilation_of(axis);
        const int position = at[axis] + (is_shifted(axis) ? reach : 0);
        index[axis] = at[axis] * stride_of(axis) + reach - conv.pad[axis];
        is_own &= position >= it.first[axis] && position < it.end[axis];
    }
    return (is_own ? x_at(conv, it.n, e.group * C + e.c, index) : 0) *
           (with_y ? y_at(conv, it.n, e.group * K + e.k, at) : 0);
}

/* A warp's sum of this block's terms of one element, given up at the first that is not finite. */
VOX_INLINE float sum_terms(const argument &arg, const element &part, const element &e,
                           bool with_y) {
    double sum = 0;
    bool finite = true;
    for (unsigned number = blockIdx.y; number < arg.walk.items && finite; number += gridDim.y) {
        const item it = item_at(arg.walk, number);
        const box window = window_of(arg, part, it, true);
#pragma unroll 1
        for (unsigned first = 0; first < window.count() && finite; first += 32) {
            int at[3];
            window.locate(at, first + threadIdx.x % 32);
            if (first + threadIdx.x % 32 < window.count())
                sum += term_at(arg.conv, it, e, at, with_y);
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

/* Mends the sums of all k for one tap and c, by a warp. A non-finite x is in each of them. */
VOX_INLINE void repair_row(const argument &arg, const element &part, element e,
                           const bool *y_marks) {
    bool x_is_finite = false;
#pragma unroll 1
    for (int k = 0; k < PART_K && exists(e);) {
        if (!y_marks[k] && !__all_sync(~0u, partial_is_finite(arg, e))) {
            const float sum = sum_terms(arg, part, e, x_is_finite);
            if (!x_is_finite && !is_finite(sum)) return;
            if (!x_is_finite) {
                x_is_finite = true;
                continue;
            }
            if (threadIdx.x % 32 == 0) replace_partial(arg, e, sum);
        }
        k++, e.k++;
    }
}

/* For all consumers, once their sums are stored. `marks` has room for each channel of x and y. */
VOX_INLINE void repair(const argument &arg, const element &part, bool has_large, bool *marks) {
    enum {
        GROUP_ROWS = PART_TAPS * PART_C,
        ALL_ROWS = PART_GROUPS * GROUP_ROWS,
        WARPS = REPAIRERS / 32
    };
    bool *y_marks = marks + X_CHANNELS;
    for (int i = threadIdx.x; i < X_CHANNELS + Y_CHANNELS; i += REPAIRERS)
        marks[i] = has_large && i < X_CHANNELS;
    barrier_sync(1, REPAIRERS);
    mark_borders<true>(arg, part, y_marks);
    barrier_sync(1, REPAIRERS);
    bool is_open = false; /* some k is not known to be NaN throughout */
#pragma unroll 1
    for (int i = threadIdx.x; i < ALL_ROWS * PART_K; i += REPAIRERS) {
        const element e = element_of_part(part, i);
        if (!exists(e)) continue;
        if (y_marks[i / (GROUP_ROWS * PART_K) * PART_K + i % PART_K])
            replace_partial(arg, e, __uint_as_float(0x7fffffff));
        else
            is_open = true;
    }
    if (!barrier_any(1, REPAIRERS, is_open)) return;
    mark_borders<false>(arg, part, marks);
    barrier_sync(1, REPAIRERS);
    /* Taps count fastest, so that the rows of one channel go to all warps. */
#pragma unroll 1
    for (int i = threadIdx.x / 32; i < ALL_ROWS; i += WARPS) {
        const int channel = i / PART_TAPS, group = channel / PART_C;
        const int row = (group * PART_TAPS + i % PART_TAPS) * PART_C + channel % PART_C;
        if (marks[channel])
            repair_row(arg, part, element_of_part(part, row * PART_K), y_marks + group * PART_K);
    }
}

#endif
