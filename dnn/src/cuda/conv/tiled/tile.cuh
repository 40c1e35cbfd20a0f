/* The tiled kernel's constants, and what a work item stands for. Needs SHAPE, a tiled_shape. */
#ifndef VOX_CUDA_CONV_TILED_TILE_CUH
#define VOX_CUDA_CONV_TILED_TILE_CUH

#include "cuda/conv/tiled/argument.cuh"
#include "cuda/device/element.cuh"

constexpr tiled_shape S = {SHAPE};

enum {
    GRADIENT = PASS == VOX_BACKWARD_FILTER,
    TURNED = PASS == VOX_BACKWARD_DATA,
    ROWS = TILED_ROWS(S),
    COLUMNS = S.tile_columns,
    SUMS = COLUMNS / 2, /* a thread's accumulators in one atom */
    USEFUL_ROWS = ROWS - TILED_HALO(S),
    CHUNKS = (S.channels + S.a.width - 1) / S.a.width, /* A's boxes in one tap */
    TAPS = S.taps[0] * S.taps[1] * S.taps[2],
    TERM_BYTES = TILED_TERM_BYTES(S),
    A_BYTES = TILED_A_BYTES(S),
    B_BYTES = TILED_B_BYTES(S),
    STEP_BYTES = TILED_STEP_BYTES(S),
    STAGE_BYTES = TILED_STAGE_BYTES(S),
};

VOX_INLINE constexpr int common_factor(int a, int b) { return b ? common_factor(b, a % b) : a; }

/* A data gradient's pixels fall into a phase for each residue of the stride. A phase meets every
 * TAP_STEP-th tap, from the last down, and reads y with stride 1. */
template <int AXIS> struct axis {
    enum {
        TAPS = S.taps[AXIS],
        STRIDE = S.stride[AXIS],
        DILATION = S.dilation[AXIS],
        PHASES = TURNED ? STRIDE : 1,
        PIXEL_STEP = TURNED ? 1 : STRIDE,
        TAP_STEP = TURNED ? -(STRIDE / common_factor(STRIDE, DILATION)) : 1,
        OFFSET_STEP = TURNED ? DILATION / common_factor(STRIDE, DILATION) : DILATION,
    };
};

/* The taps that a tile meets along one axis, and the first one's offset from `lower`. */
struct tap_range {
    int phase, first, count, offset;
};

template <int AXIS> VOX_INLINE tap_range taps_of(const tiled_argument &arg, u32 &item) {
    typedef axis<AXIS> A;
    if (A::PHASES == 1) return {0, TURNED ? A::TAPS - 1 : 0, A::TAPS, 0};
    tap_range range = {(int)(item % A::PHASES), 0, 0, 0};
    item /= A::PHASES;
    for (int tap = A::TAPS - 1; tap >= 0 && tap >= A::TAPS + A::TAP_STEP; tap--) {
        const int position = range.phase + arg.conv.pad[AXIS] - tap * A::DILATION;
        if (position % A::STRIDE == 0)
            range = {range.phase, tap, tap / -A::TAP_STEP + 1,
                     position / A::STRIDE - arg.lower[AXIS]};
    }
    return range;
}

struct pixel {
    int n, at[3];
};

VOX_INLINE pixel pixel_of(const tiled_schedule &schedule, u32 number) {
    pixel p;
#pragma unroll
    for (int i = 2; i >= 0; i--) p.at[i] = (int)vox_take_digit(number, schedule.grid[i]);
    p.n = (int)number;
    return p;
}

/* Consecutive pixels from `first`, of which those from `end` on do not count. */
struct span {
    u32 segment, within, first, end;
};

VOX_INLINE span span_of(const tiled_schedule &schedule, u32 number) {
    enum { PITCH = GRADIENT ? S.tile_k : USEFUL_ROWS };
    const u32 within = vox_take_digit(number, schedule.segment_spans) * PITCH;
    const u32 start = number * schedule.segment_pixels;
    return {number, within, start + within, start + schedule.segment_pixels};
}

struct tile {
    u32 item;
    int row_tile, column, group, split;
    span pixels;       /* not in the filter gradient */
    tap_range taps[3]; /* likewise */
    int begin, end;    /* its stages of the reduction */
    bool exists;
    bool loads_b; /* a resident filter comes with the block's first tile */
};

/* Drops the depth taps that meet only zero padding in all of the cluster's tiles. */
VOX_INLINE void skip_empty_planes(const tiled_argument &arg, tile &t) {
    typedef axis<0> A;
    if (A::TAPS == 1 || PADDING_D != VOX_PAD_ZEROS) return;
    const span all = span_of(arg.schedule, t.row_tile / S.cluster * S.cluster);
    const pixel first = pixel_of(arg.schedule, all.first);
    const pixel last =
        pixel_of(arg.schedule, min(all.first + S.cluster * USEFUL_ROWS, all.end) - 1);
    if (first.n != last.n) return;
    tap_range &taps = t.taps[0];
    const int lowest = first.at[0] * A::PIXEL_STEP + arg.lower[0];
    const int highest = last.at[0] * A::PIXEL_STEP + arg.lower[0];
    while (taps.count > 0 && highest + taps.offset < -arg.conv.frame_count)
        taps.count--, taps.first += A::TAP_STEP, taps.offset += A::OFFSET_STEP;
    while (taps.count > 0 &&
           lowest + taps.offset + (taps.count - 1) * A::OFFSET_STEP >= arg.a_size[0])
        taps.count--;
}

VOX_INLINE tile tile_of(const tiled_argument &arg, u32 item) {
    const tiled_schedule &schedule = arg.schedule;
    tile t;
    t.item = item;
    t.loads_b = !S.resident || item == blockIdx.x;
    t.column = (int)vox_take_digit(item, schedule.column_tiles) * COLUMNS;
    t.taps[2] = taps_of<2>(arg, item);
    t.taps[1] = taps_of<1>(arg, item);
    t.taps[0] = taps_of<0>(arg, item);
    const u32 plane = vox_take_digit(item, schedule.planes);
    const u32 first_tile = S.cluster * (plane * schedule.plane_tiles.value +
                                        vox_take_digit(item, schedule.plane_tiles));
    t.row_tile = (int)(first_tile + blockIdx.x % S.cluster);
    t.group = (int)vox_take_digit(item, schedule.groups);
    t.split = (int)item;
    t.exists = GRADIENT || first_tile < schedule.spans;
    t.pixels = span_of(schedule, t.row_tile);
    if (S.cluster > 1 && (u32)t.row_tile >= schedule.spans) t.pixels.end = 0;
    if (!GRADIENT) skip_empty_planes(arg, t);
    const u32 steps =
        GRADIENT ? schedule.spans
                 : t.taps[0].count * t.taps[1].count * (t.taps[2].count / S.box_taps) * CHUNKS;
    const u32 share =
        S.partial ? vox_quotient(steps + schedule.splits.value - 1, schedule.splits) : steps;
    t.begin = S.partial ? (int)(item * share) : 0;
    t.end = (int)min(t.begin + share, steps);
    return t;
}

/* Digit PLACE of a channel of x. */
template <int PLACE> VOX_INLINE u32 digit_of(u32 channel) {
    enum {
        BELOW = (PLACE > 0 ? S.radix[0] : 1) * (PLACE > 1 ? S.radix[1] : 1) *
                (PLACE > 2 ? S.radix[2] : 1),
        RADIX = S.radix[PLACE]
    };
    return channel / BELOW % RADIX;
}

template <bool LINEAR> VOX_INLINE i64 channel_offset(const tiled_matrix &matrix, u32 channel) {
    const i64 *stride = matrix.digit_stride;
    if (LINEAR) return channel * stride[0];
    return digit_of<0>(channel) * stride[0] + digit_of<1>(channel) * stride[1] +
           digit_of<2>(channel) * stride[2] + digit_of<3>(channel) * stride[3];
}

VOX_INLINE i64 pixel_offset(const tiled_matrix &matrix, int group, const pixel &p) {
    const i64 *stride = matrix.pixel_stride;
    return group * matrix.group_stride + p.n * stride[0] + p.at[0] * stride[1] +
           p.at[1] * stride[2] + p.at[2] * stride[3];
}

VOX_INLINE pixel tap_of(u32 number) {
    enum { HEIGHT = S.taps[1], WIDTH = S.taps[2] };
    return {
        0,
        {(int)(number / (HEIGHT * WIDTH)), (int)(number / WIDTH % HEIGHT), (int)(number % WIDTH)}};
}

/* Goes round the stages. */
struct ring {
    u32 stage = 0, parity = 0;

    __device__ __forceinline__ void advance() {
        if (++stage == S.stages) stage = 0, parity ^= 1;
    }

    __device__ __forceinline__ void skip(u32 count) {
        parity ^= (stage + count) / S.stages & 1;
        stage = (stage + count) % S.stages;
    }
};

VOX_INLINE u32 stage_address(u32 stage) { return dynamic_shared() + stage * STAGE_BYTES; }

VOX_INLINE u32 b_address(u32 stage, int step) {
    return S.resident ? stage_address(S.stages) + step * STEP_BYTES
                      : stage_address(stage) + S.pieces * A_BYTES;
}

VOX_INLINE u32 slab_address(int warpgroup) {
    return stage_address(S.stages) + S.resident * STEP_BYTES + warpgroup * TILED_SLAB_BYTES;
}

VOX_INLINE u32 terms_address(int warpgroup) {
    return slab_address(0) + TILED_SLABS_BYTES(S) + warpgroup * 8 * COLUMNS;
}

/* Completes when a stage has been loaded. */
VOX_INLINE u32 full_barrier(u32 stage) {
    return terms_address(0) + TILED_TERMS_BYTES(S) + 8 * stage;
}

/* Completes when every consumer has multiplied it. */
VOX_INLINE u32 empty_barrier(u32 stage) { return full_barrier(TILED_MOST_STAGES + stage); }

/* Completes when the other set has started the last stage of a tile. */
VOX_INLINE u32 order_barrier(u32 set) { return empty_barrier(TILED_MOST_STAGES + set); }

/* The first of the block's items in which a producer met a large f32 (pieces.cuh). Such a kernel
 * has one set, so this takes the place of the second's barrier. */
VOX_INLINE u32 *first_large_item() { return (u32 *)shared_pointer(order_barrier(1)); }

#endif
