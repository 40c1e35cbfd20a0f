/* The tiled kernel's producers. Each way of loading leaves the same boxes in shared memory: lines
 * of 32, 64 or 128 bytes, swizzled as TMA does it. */
#ifndef VOX_CUDA_CONV_TILED_LOAD_CUH
#define VOX_CUDA_CONV_TILED_LOAD_CUH

#include "cuda/conv/tiled/tile.cuh"
#include "cuda/device/loader.cuh"

/* A or B. A box of a tensor other than the filter is PIXELS pixels by WIDTH channels. */
template <bool IS_B> struct side {
    static constexpr tiled_access ACCESS = IS_B ? S.b : S.a;
    enum {
        WINDOWED = !IS_B,
        MODE = ACCESS.mode,
        VECTOR = ACCESS.vector,
        ACROSS = ACCESS.across,
        LINEAR = ACCESS.linear,
        WIDTH = ACCESS.width,
        CHANNELS = IS_B ? S.columns : S.channels,
        PIXELS = GRADIENT ? S.tile_k : ROWS,
        BOXES = GRADIENT ? (IS_B ? COLUMNS : ROWS) / WIDTH : 1,
        BOX_BYTES = 2 * PIXELS * WIDTH,
        PIECE_BYTES = IS_B ? B_BYTES : A_BYTES,
        START = IS_B ? S.pieces * A_BYTES : 0,
        PLANAR = MODE == TILED_PLANAR || MODE == TILED_STREAM,
        BY_THREADS = TILED_COPIES(MODE) || MODE == TILED_GATHER,
        /* The rows or columns, and not the reduction, run along a line. */
        TRANSPOSED = MODE == TILED_FILTER ? TURNED && !S.tf32 : PLANAR != (int)GRADIENT,
        LINE = !TRANSPOSED ? S.tile_k
               : PLANAR    ? 64
                           : WIDTH, /* elements */
    };

    /* From row or column `index` and term `term` of the piece at `address`. */
    VOX_INLINE u64 descriptor(u32 address, int index, int term) {
        enum { LINE_BYTES = TERM_BYTES * LINE, STEP = TRANSPOSED ? S.tile_k * LINE_BYTES : 16 };
        const u32 offset = TRANSPOSED ? index / LINE * STEP + term * LINE_BYTES
                                      : index * LINE_BYTES + TERM_BYTES * term;
        return matrix_descriptor(address, STEP, 8 * LINE_BYTES, LINE_BYTES) + (offset >> 4);
    }
};

typedef side<false> A;
typedef side<true> B;

enum {
    COPIES = TILED_COPIES(A::MODE) || TILED_COPIES(B::MODE),
    GATHERS = A::MODE == TILED_GATHER || B::MODE == TILED_GATHER,
    BY_TMA = !A::BY_THREADS || !B::BY_THREADS,
    TEAM_WARPS = 4 * S.producers / S.teams,
    FULL_ARRIVALS = BY_TMA + TEAM_WARPS * (32 * COPIES + GATHERS),
};

/* Which channels a box holds, and for which tap. */
struct box {
    bool exists;
    int channel, tap, offset[3];
};

template <int AXIS> VOX_INLINE void take_tap(box &b, const tap_range &taps, u32 &step, int pitch) {
    const u32 count = AXIS == 2 ? taps.count / S.box_taps : taps.count;
    const int number = (int)(AXIS == 0 ? step : step % count);
    step /= count;
    b.tap += (taps.first + number * axis<AXIS>::TAP_STEP) * pitch;
    b.offset[AXIS] = taps.offset + number * axis<AXIS>::OFFSET_STEP;
}

template <typename Side> VOX_INLINE box box_of(const tile &t, u32 step, int number) {
    if (!Side::WINDOWED) {
        const int channel = t.column + number * Side::WIDTH;
        return {channel < Side::CHANNELS, channel, 0, {0, 0, 0}};
    }
    const u32 index = GRADIENT ? t.row_tile * Side::BOXES + number : step;
    u32 tap = index / CHUNKS;
    box b = {!GRADIENT || tap < TAPS, (int)(index % CHUNKS) * Side::WIDTH, 0, {0, 0, 0}};
    if (GRADIENT) {
        const pixel p = tap_of(tap);
        b.offset[0] = p.at[0] * axis<0>::DILATION;
        b.offset[1] = p.at[1] * axis<1>::DILATION;
        b.offset[2] = p.at[2] * axis<2>::DILATION;
    } else {
        take_tap<2>(b, t.taps[2], tap, 1);
        take_tap<1>(b, t.taps[1], tap, axis<2>::TAPS);
        take_tap<0>(b, t.taps[0], tap, axis<2>::TAPS * axis<1>::TAPS);
    }
    return b;
}

/* Where a pixel's lowest tap lies in a side's tensor. */
template <typename Side> VOX_INLINE pixel corner_of(const tiled_argument &arg, u32 number) {
    pixel p = pixel_of(arg.schedule, number);
    if (!Side::WINDOWED) return p;
    p.at[0] = p.at[0] * axis<0>::PIXEL_STEP + arg.lower[0];
    p.at[1] = p.at[1] * axis<1>::PIXEL_STEP + arg.lower[1];
    p.at[2] = p.at[2] * axis<2>::PIXEL_STEP + arg.lower[2];
    return p;
}

/* Loading by TMA, which one thread starts. */

template <typename Side> VOX_INLINE u32 bytes_by_tma(const tile &t) {
    if (Side::BY_THREADS) return 0;
    if (!GRADIENT) return Side::WINDOWED ? A_BYTES : t.loads_b * S.pieces * S.box_taps * B_BYTES;
    const int left = Side::WINDOWED ? TAPS * CHUNKS - t.row_tile * Side::BOXES
                                    : (S.columns - t.column + Side::WIDTH - 1) / Side::WIDTH;
    return min(max(left, 0), (int)Side::BOXES) * Side::BOX_BYTES;
}

/* Loads a box of B, whose lines count along the map's axis `axis`. */
VOX_INLINE void load_shared_box(u32 to, u32 bytes, const tensor_map *map, int *at, int axis,
                                u32 stage) {
    if (S.cluster == 1) return tensor_load(to, map, at, full_barrier(stage));
    const u32 rank = blockIdx.x % S.cluster, share = bytes / S.cluster;
    at[axis] += (int)(rank * share / (TERM_BYTES * B::LINE));
    tensor_load_multicast(to + rank * share, map, at, full_barrier(stage), (1 << S.cluster) - 1);
}

template <typename Side>
VOX_INLINE void load_boxes(const tiled_argument &arg, const tile &t, const span &pixels, int step,
                           u32 stage) {
    const tensor_map *map = Side::WINDOWED ? &arg.a_map : &arg.b_map;
    const pixel p = corner_of<Side>(arg, pixels.first);
#pragma unroll
    for (int i = 0; i < Side::BOXES; i++) {
        const box b = box_of<Side>(t, step, i);
        const u32 to = stage_address(stage) + Side::START + i * Side::BOX_BYTES;
        if (!b.exists) break;
        if (Side::MODE == TILED_IM2COL) {
            const int at[5] = {t.group * Side::CHANNELS + b.channel, p.at[2], p.at[1], p.at[0],
                               p.n};
            const int offset[3] = {b.offset[2], b.offset[1], b.offset[0]};
            tensor_load_im2col(to, map, at, offset, full_barrier(stage));
            continue;
        }
#pragma unroll
        for (int first = 0; first < Side::PIXELS;
             first += TILED_BOX_PIXELS(Side::MODE, Side::PIXELS)) {
            int flat[5] = {b.channel, (int)pixels.first + first, t.group};
            int planar[5] = {(int)pixels.within + first, b.channel, t.group, (int)pixels.segment};
            int *at = Side::MODE == TILED_FLAT ? flat : planar;
            if (Side::WINDOWED)
                tensor_load(to + 2 * first * Side::WIDTH, map, at, full_barrier(stage));
            else
                load_shared_box(to, Side::BOX_BYTES, map, at, 1, stage);
        }
    }
}

VOX_INLINE void load_filter(const tiled_argument &arg, const tile &t, int step, u32 stage) {
    enum { TURNS = B::TRANSPOSED, BOXES = TURNS ? COLUMNS / B::WIDTH : 1 };
    const box b = box_of<A>(t, step, 0);
#pragma unroll
    for (int i = 0; i < S.box_taps * S.pieces * BOXES; i++) {
        const int tap = b.tap + i / (S.pieces * BOXES) * axis<2>::TAP_STEP;
        const int column = t.column + i % BOXES * B::WIDTH;
        int at[5] = {TURNS ? column : b.channel, arg.first_tap + tap * arg.tap_step,
                     TURNS ? b.channel : column, t.group, i / BOXES % S.pieces};
        load_shared_box(b_address(stage, step) + i * (B_BYTES / BOXES), B_BYTES / BOXES, &arg.b_map,
                        at, 2, stage);
    }
}

VOX_INLINE void load_by_tma(const tiled_argument &arg, const tile &t, const span &pixels, int step,
                            u32 stage) {
    mbarrier_arrive_expect(full_barrier(stage), bytes_by_tma<A>(t) + bytes_by_tma<B>(t));
    if (!A::BY_THREADS) load_boxes<A>(arg, t, pixels, step, stage);
    if (!GRADIENT && t.loads_b) load_filter(arg, t, step, stage);
    if (GRADIENT && !B::BY_THREADS) load_boxes<B>(arg, t, pixels, step, stage);
}

/* Eight TF32 terms are two units, which the swizzle may exchange. */
VOX_INLINE void store_rounded(u32 place, u32 *bits) {
#pragma unroll
    for (int i = 0; i < 8; i++) bits[i] = round_to_tf32(bits[i]);
    store_words<16>(shared_pointer(place), bits);
    store_words<16>(shared_pointer(place ^ 16), bits + 4);
}

/* NULL where the pixel reads zeros. `step` is the stride of its channels, if linear. */
template <typename Side>
VOX_INLINE const char *locate(const tiled_argument &arg, const tile &t, const span &pixels,
                              const box &b, int row, i64 &step) {
    const tiled_matrix &matrix = Side::WINDOWED ? arg.a : arg.b;
    pixel p = corner_of<Side>(arg, pixels.first + row);
    bool inside = pixels.first + row < pixels.end;
    step = matrix.digit_stride[0];
    if (Side::WINDOWED) {
        const int padding[3] = {PADDING_D, PADDING_H, PADDING_W};
#pragma unroll
        for (int i = 0; i < 3; i++) {
            const int first = HAS_FRAMES && i == 0 ? -arg.conv.frame_count : 0;
            p.at[i] = vox_padded_source(p.at[i] + b.offset[i], first, arg.a_size[i], padding[i]);
            inside = inside && p.at[i] != VOX_ZERO_SOURCE;
        }
    }
    if (!inside) return nullptr;
    if (!HAS_FRAMES || !Side::WINDOWED || p.at[0] >= 0)
        return matrix.data + pixel_offset(matrix, t.group, p) * IN_BYTES;
    const vox_view &frames = arg.conv.frames;
    if (!Side::ACROSS) step = frames.stride[1];
    return frames.data + view_offset(frames, p.n, t.group * Side::CHANNELS,
                                     p.at[0] + arg.conv.frame_count, p.at[1], p.at[2]) *
                             IN_BYTES;
}

/* Leaves boxes as TILED_PLANAR does. A thread keeps to one vector of pixels in each. */
template <typename Side>
VOX_INLINE void stream_boxes(const tiled_argument &arg, const tile &t, const span &pixels, int step,
                             u32 stage, int warp) {
    enum { VECTOR = Side::VECTOR, LANES = 64 / VECTOR, TOGETHER = 32 * TEAM_WARPS / LANES };
    const int thread = 32 * warp + threadIdx.x % 32, first = thread / LANES;
#pragma unroll
    for (int i = 0; i < Side::BOXES * Side::PIXELS / 64; i++) {
        const box b = box_of<Side>(t, step, GRADIENT ? i : 0);
        if (!b.exists) break;
        i64 stride;
        const int within = thread % LANES * VECTOR;
        const char *line =
            locate<Side>(arg, t, pixels, b, (GRADIENT ? 0 : 64 * i) + within, stride);
        const char *from = line + 2 * (b.channel + first) * stride;
#pragma unroll
        for (int j = 0; j < Side::WIDTH; j += TOGETHER, from += 2 * TOGETHER * stride) {
            const int channel = first + j;
            const u32 place = 128 * (i * Side::WIDTH + channel) + (2 * within ^ channel % 8 * 16);
            const bool present =
                line && (Side::CHANNELS % Side::WIDTH == 0 || b.channel + channel < Side::CHANNELS);
            if (Side::WIDTH % TOGETHER == 0 || channel < Side::WIDTH)
                copy_async_or_zero<2 * VECTOR>(stage_address(stage) + Side::START + place, from,
                                               present);
        }
    }
}

/* Loading by a team of warps. A warp takes a job of 32 pixels of a box at a time. Each lane works
 * out where one of them lies, and lanes that run across the channels ask it. */
template <typename Side> struct thread_loader {
    enum {
        ASYNCHRONOUS = Side::MODE == TILED_COPY,
        RUN = ASYNCHRONOUS ? Side::VECTOR : 8, /* channels that a lane moves together */
        RUNS = Side::WIDTH / RUN,
        READS = RUN / Side::VECTOR,
        BOX_JOBS = Side::PIXELS / 32,
        JOBS = Side::BY_THREADS && !Side::PLANAR ? Side::BOXES * BOX_JOBS : 0,
        ROUNDS = (JOBS + TEAM_WARPS - 1) / TEAM_WARPS,
        WORDS = words_of(IN_DTYPE, Side::VECTOR),
    };

    u32 held[ROUNDS ? ROUNDS : 1][RUNS][READS][WORDS];

    /* The job's line, and the line's channel, of a lane's run number `i`. */
    VOX_INLINE int line_of(int i) {
        const int lane = threadIdx.x % 32;
        return Side::ACROSS ? i * (32 / RUNS) + lane / RUNS : lane;
    }

    VOX_INLINE int channel_of(int i) { return (Side::ACROSS ? threadIdx.x % RUNS : i) * RUN; }

    VOX_INLINE u32 place_of(u32 stage, int job, int i) {
        const u32 offset = TERM_BYTES * ((32 * job + line_of(i)) * Side::WIDTH + channel_of(i));
        return stage_address(stage) + Side::START +
               (offset ^ (offset >> 3 & TERM_BYTES * Side::WIDTH - 16));
    }

    /* An asynchronous loader needs the stage to be empty here, and any other only in `deposit`. */
    __device__ __forceinline__ void fetch(const tiled_argument &arg, const tile &t,
                                          const span &pixels, int step, u32 stage, int warp) {
        const tiled_matrix &matrix = Side::WINDOWED ? arg.a : arg.b;
#pragma unroll
        for (int round = 0; round < ROUNDS; round++) {
            const int job = TEAM_WARPS * round + warp;
            const box b =
                box_of<Side>(t, step, (GRADIENT && !ASYNCHRONOUS ? opaque(job) : job) / BOX_JOBS);
            const bool wanted = b.exists && (TEAM_WARPS * (round + 1) <= JOBS || job < JOBS);
            if (ASYNCHRONOUS && !wanted) break;
            i64 stride;
            const char *own =
                locate<Side>(arg, t, pixels, b, job % BOX_JOBS * 32 + threadIdx.x % 32, stride);
            if (!wanted) own = nullptr;
            if (Side::VECTOR > 1) stride = 1;
            if (Side::LINEAR && own) own += b.channel * stride * IN_BYTES;
            const char *from = own;
#pragma unroll
            for (int i = 0; i < RUNS; i++) {
                const char *line =
                    Side::ACROSS ? (const char *)__shfl_sync(~0u, (u64)own, line_of(i)) : own;
#pragma unroll
                for (int read = 0; read < READS; read++) {
                    const u32 within = channel_of(i) + read * Side::VECTOR;
                    const u32 channel = b.channel + within;
                    const bool valid = line && (Side::CHANNELS % Side::WIDTH == 0 ||
                                                channel < (u32)Side::CHANNELS);
                    /* Stepping keeps a table of offsets out of the registers. */
                    if (!Side::LINEAR)
                        from = line + IN_BYTES * channel_offset<false>(matrix, channel);
                    else if (Side::ACROSS)
                        from = line + IN_BYTES * within;
                    else if (within > 0)
                        from = opaque(from + IN_BYTES * Side::VECTOR * stride);
                    if constexpr (ASYNCHRONOUS) {
                        copy_async<2 * RUN>(place_of(stage, job, i), valid ? from : matrix.data,
                                            valid ? 2 * RUN : 0);
                    } else {
                        u32 *words = held[round][i][read];
#pragma unroll
                        for (int word = 0; word < WORDS; word++) words[word] = 0;
                        if (valid) load_words<IN_BYTES * Side::VECTOR>(words, from);
                    }
                }
            }
        }
    }

    __device__ __forceinline__ void deposit(u32 stage, int warp, operand_sizes &sizes) const {
#pragma unroll
        for (int i = 0; i < (ASYNCHRONOUS ? 0 : ROUNDS * RUNS); i++) {
            const int job = TEAM_WARPS * (i / RUNS) + warp;
            u32 bits[8];
#pragma unroll
            for (int e = 0; e < 8; e++)
                bits[e] =
                    held[i / RUNS][i % RUNS][e / Side::VECTOR % READS][e % Side::VECTOR % WORDS];
            if (JOBS % TEAM_WARPS != 0 && job >= JOBS) break;
            const u32 place = place_of(stage, job, i % RUNS);
            if (S.tf32)
                store_rounded(place, bits);
            else
                store_unit<S.pieces>((char *)shared_pointer(place), Side::PIECE_BYTES, bits, 0,
                                     sizes);
        }
    }
};

VOX_INLINE void load_stage(const tiled_argument &arg, const tile &t, int step, const ring &r,
                           int warp) {
    const span pixels = GRADIENT ? span_of(arg.schedule, step) : t.pixels;
    thread_loader<A> a;
    thread_loader<B> b;
    if (A::MODE == TILED_GATHER) a.fetch(arg, t, pixels, step, r.stage, warp);
    if (B::MODE == TILED_GATHER) b.fetch(arg, t, pixels, step, r.stage, warp);
    mbarrier_wait(empty_barrier(r.stage), r.parity ^ 1);
    if (BY_TMA && warp == 0 && elect_one()) load_by_tma(arg, t, pixels, step, r.stage);
    if (A::MODE == TILED_COPY) a.fetch(arg, t, pixels, step, r.stage, warp);
    if (B::MODE == TILED_COPY) b.fetch(arg, t, pixels, step, r.stage, warp);
    if constexpr (A::MODE == TILED_STREAM) stream_boxes<A>(arg, t, pixels, step, r.stage, warp);
    if constexpr (B::MODE == TILED_STREAM) stream_boxes<B>(arg, t, pixels, step, r.stage, warp);
    if (COPIES) mbarrier_arrive_after_copies(full_barrier(r.stage));
    if (!GATHERS) return;
    operand_sizes sizes;
    a.deposit(r.stage, warp, sizes);
    b.deposit(r.stage, warp, sizes);
    if (S.pieces == 3 && sizes.has_large()) atomicMin(first_large_item(), t.item);
    fence_async_proxy();
    __syncwarp();
    if (threadIdx.x % 32 == 0) mbarrier_arrive(full_barrier(r.stage));
}

/* Two teams take the stages in turn, so that one's loads are in flight while the other's land.
 * The number of stages is then even, and each stage has one owner. */
VOX_INLINE void produce(const tiled_argument &arg, int team, int warp) {
    if (!COPIES && !GATHERS && warp > 0) return;
    ring r;
    for (u32 item = blockIdx.x / S.cluster; item < arg.schedule.items;
         item += gridDim.x / S.cluster) {
        const tile t = tile_of(arg, item);
        if (!t.exists) continue;
#pragma unroll 1
        for (int step = t.begin; step < t.end; step++, r.advance())
            if (S.teams == 1 || r.stage % 2 == (u32)team) load_stage(arg, t, step, r, warp);
    }
    if (COPIES) copy_commit(), copy_wait<0>();
}

#endif
