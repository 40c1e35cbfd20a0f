/* Brings a block's planes into a ring in shared memory, ahead of the steps that use them.
 *
 * Where the GPU and the tensors allow, one thread asks for each tile in a bulk copy (USES_TMA).
 * Otherwise a tile is cut into copies of VECTOR elements. Where in a plane each of them comes from,
 * padding included, is worked out once and kept in a table. Their zero padding is never written:
 * the ring starts out as zeros.
 *
 * Constants: USES_TMA, and SOURCE_FORMAT and GRADIENT_FORMAT, the arguments of tile_format. */
#ifndef VOX_CUDA_CONV_CHANWISE_RING_CUH
#define VOX_CUDA_CONV_CHANWISE_RING_CUH

#include "cuda/conv/chanwise/block.cuh"

/* PIXEL: the elements from one column to the next where channels are adjacent, and 0 if planar.
 * MARGIN: the columns before the first one needed, which align the copies.
 * SKEWED: rows that start anywhere are copied in the aligned 16-byte pieces that cover them, and so
 * lie up to 15 bytes further right, between bytes of their neighbours.
 * JOINED: skewed rows with no gaps between them are copied as one. The tile ends in a row of zeros,
 * which stands for padding. */
template <int VECTOR_, int PIXEL_, int MARGIN_, bool SKEWED_, bool JOINED_> struct tile_format {
    static constexpr int VECTOR = VECTOR_, PIXEL = PIXEL_, MARGIN = MARGIN_;
    static constexpr int COPY_BYTES = VECTOR * IN_BYTES;
    static constexpr int COLUMN_BYTES = (PIXEL ? PIXEL : 1) * IN_BYTES;
    static constexpr bool SKEWED = SKEWED_, JOINED = JOINED_;
};

using source_format = tile_format<SOURCE_FORMAT>;
using gradient_format = tile_format<GRADIENT_FORMAT>;

/* Where a tile lies in its tensor. */
struct tile_place {
    int n, channel, h, w;
    int channels, height, width; /* the tensor's */
    int padding_h, padding_w;
};

/* Serves one tensor. A warp takes 32 batches of adjacent copies at a time, so in a small tile most
 * warps have none. Each thread reads only the table entries that it wrote. */
template <typename Format> struct tile_copier {
    /* cp.async cannot move two bytes, so those wait in registers, many at a time. */
    static constexpr bool ASYNC = Format::COPY_BYTES > 2;
    struct alignas(16) batch {
        offset_t offset[CHANWISE_BATCH];
    };
    const chanwise_tile &tile;
    const vox_view &view;
    const u32 table;
    const char *const origin; /* of the tile in plane 0; it may lie outside the tensor */

    __device__ tile_copier(const chanwise_tile &tile_, const vox_view &view_, const tile_place &at,
                           int table_number = 0)
        : tile(tile_), view(view_),
          table(dynamic_shared() + tile.table + table_number * tile.batches * sizeof(batch)),
          origin(view.data + view_offset(view, at.n, at.channel, 0, at.h, at.w) * IN_BYTES) {}

    __device__ const char *plane(int d) const { return origin + d * (view.stride[2] * IN_BYTES); }

    /* The rest of a batch follow at steps of 32. */
    static __device__ u32 first_copy(u32 number) {
        return number / 32 * 32 * CHANWISE_BATCH + number % 32;
    }

    __device__ offset_t joined_offset(int channel, int element, const tile_place &at) const {
        const int first = max(-at.h, 0) * at.width - at.w;
        const int end = min(tile.rows, at.height - at.h) * at.width - at.w;
        if (channel >= min(tile.channels, at.channels - at.channel) ||
            element <= first - Format::VECTOR || element - Format::VECTOR + 1 >= end ||
            end <= first)
            return NOWHERE;
        return (offset_t)(channel * view.stride[1] + element);
    }

    __device__ offset_t offset_of(u32 copy, const tile_place &at) const {
        u32 outer = copy * Format::COPY_BYTES;
        u32 inner = Format::PIXEL ? outer : take(outer, tile.channel_pitch);
        if (Format::JOINED) return joined_offset(outer, inner / IN_BYTES, at);
        const u32 byte = take(inner, tile.row_pitch);
        const int row = (int)inner, column = byte / Format::COLUMN_BYTES;
        const int channel = Format::PIXEL ? byte % Format::COLUMN_BYTES / IN_BYTES : outer;
        const int h = vox_padded_source(at.h + row, 0, at.height, at.padding_h);
        int w = vox_padded_source(at.w + column, 0, at.width, at.padding_w);
        if (Format::SKEWED) {
            w = at.w + column;
            if (w <= -Format::VECTOR || w - Format::VECTOR + 1 >= at.width) return NOWHERE;
        }
        if (channel >= min(tile.channels, at.channels - at.channel) || row >= tile.rows ||
            column >= tile.columns || h == VOX_ZERO_SOURCE || w == VOX_ZERO_SOURCE)
            return NOWHERE;
        return (offset_t)view_offset(view, 0, channel, 0, h - at.h, w - at.w);
    }

    __device__ void write_table(const tile_place &at) const {
#pragma unroll 1
        for (int number = threadIdx.x; number < tile.batches; number += blockDim.x) {
            batch entries;
#pragma unroll
            for (int i = 0; i < CHANWISE_BATCH; i++)
                entries.offset[i] = offset_of(first_copy(number) + 32 * i, at);
            shared<batch>(table + number * sizeof(batch)) = entries;
        }
    }

    __device__ void start_copy(u32 to, const char *from) const {
        if constexpr (Format::SKEWED) {
            from -= (u64)from % 16;
            const u64 left = view.data + tile.span - from;
            if (left - 1 >= (u64)tile.span) return;
            if (left >= 16) return copy_async<16>(to, from, 16);
#pragma unroll 1
            for (int at = 0; at < (int)left; at += 2) /* the tensor ends inside this piece */
                shared<u16>(to + at) = *(const u16 *)(from + at);
        } else {
            copy_async<Format::COPY_BYTES>(to, from, Format::COPY_BYTES);
        }
    }

    __device__ void copy_plane(u32 plane_address, int d) const {
        constexpr int BATCHES = ASYNC ? 1 : 3, COUNT = BATCHES * CHANWISE_BATCH;
        int number = threadIdx.x;
        if (number >= tile.batches) return;
        const char *from = opaque(plane(d));
        const u32 step = blockDim.x * CHANWISE_BATCH * Format::COPY_BYTES;
        u32 first = plane_address + first_copy(number) * Format::COPY_BYTES;
        const auto to = [&](int i) {
            return first + i / CHANWISE_BATCH * step + i % CHANWISE_BATCH * 32 * Format::COPY_BYTES;
        };
#pragma unroll 1
        do {
            offset_t offset[COUNT];
            u16 held[COUNT];
#pragma unroll
            for (int b = 0; b < BATCHES; b++, number += blockDim.x) {
                const bool exists = b == 0 || number < tile.batches;
                const batch entries =
                    shared<batch>(table + (exists ? number : threadIdx.x) * sizeof(batch));
#pragma unroll
                for (int i = 0; i < CHANWISE_BATCH; i++)
                    offset[b * CHANWISE_BATCH + i] = exists ? entries.offset[i] : NOWHERE;
            }
#pragma unroll
            for (int i = 0; i < COUNT; i++) {
                const char *address = from + (i64)offset[i] * IN_BYTES;
                if constexpr (!ASYNC)
                    held[i] = offset[i] == NOWHERE ? 0 : *(const u16 *)address;
                else if (offset[i] != NOWHERE)
                    start_copy(to(i), address);
            }
#pragma unroll
            for (int i = 0; i < COUNT; i++)
                if (!ASYNC && offset[i] != NOWHERE) shared<u16>(to(i)) = held[i];
            first += BATCHES * step;
        } while (number < tile.batches);
    }
};

VOX_INLINE void clear_shared(u32 address, int bytes) {
#pragma unroll 1
    for (int at = 16 * threadIdx.x; at < bytes; at += 16 * blockDim.x)
        shared<uint4>(address + at) = make_uint4(0, 0, 0, 0);
}

VOX_INLINE tile_place place_source(const chanwise_argument &arg, const block_place &block) {
    const int *size = BACKWARD ? arg.conv.out : arg.conv.in;
    return {block.n,
            source_channel(block.channel),
            advance(axis_h(), block.h) + first_source(axis_h()),
            advance(axis_w(), block.w) + first_source(axis_w()) - source_format::MARGIN,
            arg.conv.groups * SUMMED,
            size[1],
            size[2],
            PADDING_H,
            PADDING_W};
}

VOX_INLINE tile_place place_gradient(const chanwise_argument &arg, const block_place &block) {
    return {
        block.n,         block.channel,   block.h,       block.w,      output_channels(arg.conv),
        arg.conv.out[1], arg.conv.out[2], VOX_PAD_ZEROS, VOX_PAD_ZEROS};
}

/* What an output meets with a tap, straight from the tensor. For slow paths that must take few
 * registers; not for a strided data gradient. */
VOX_INLINE sum_t source_value(const vox_conv &conv, int n, int channel, int d, int h, int w,
                              int tap) {
    const auto position = [](chanwise_axis axis, int output, int number) {
        return output * axis.down + number * axis.dilation - axis.pad;
    };
    const int *size = BACKWARD ? conv.out : conv.in, frames = HAS_FRAMES ? conv.frame_count : 0;
    const tap_place at = place_tap(tap);
    d = vox_padded_source(position(axis_d(), d, at.d * SPACING), -frames, size[0], PADDING_D);
    h = vox_padded_source(position(axis_h(), h, at.h), 0, size[1], PADDING_H);
    w = vox_padded_source(position(axis_w(), w, at.w), 0, size[2], PADDING_W);
    if (d == VOX_ZERO_SOURCE || h == VOX_ZERO_SOURCE || w == VOX_ZERO_SOURCE) return 0;
    const bool is_cached = HAS_FRAMES && d < 0;
    const vox_view &view = is_cached ? conv.frames : source_of(conv);
    return load_value<IN_DTYPE>(
        view.data, view_offset(view, n, source_channel(channel), is_cached ? d + frames : d, h, w));
}

/* A stage holds a step's PLANES_IN source planes and then, in a filter gradient, its plane of y:
 * zeros in the last LAG steps. */
struct ring {
    static constexpr bool HAS_GRADIENT = PASS == VOX_BACKWARD_FILTER;

    const chanwise_argument &arg;
    const block_place &block;
    const tile_copier<source_format> source, frames;
    const tile_copier<gradient_format> gradient;
    const int first_plane, depth;
    const bool in_first_warp =
        USES_TMA && __shfl_sync(~0u, threadIdx.x, 0) == 0; /* known to be uniform */
    int begin, end;                                        /* the steps to walk */
    int next = 0;                                          /* the stage of the next step */
    u32 parity = 0;                                        /* of that stage's barrier */

    __device__ ring(const chanwise_argument &a_, const block_place &block_)
        : arg(a_), block(block_), source(arg.source, source_of(arg.conv), place_source(arg, block)),
          frames(arg.source, arg.conv.frames, place_source(arg, block), 1),
          gradient(arg.gradient, arg.conv.y, place_gradient(arg, block)),
          first_plane((int)opaque(advance(axis_d(), block.d) + first_source(axis_d()))),
          depth(BACKWARD ? arg.conv.out[0] : arg.conv.in[0]), begin(0), end(block.steps + LAG) {}

    __device__ int lowest_plane() const { return HAS_FRAMES ? -arg.conv.frame_count : 0; }

    /* Leaves out the steps at either end that would read nothing but zeros. */
    __device__ void skip_padding() {
        if (PADDING_D != VOX_PAD_ZEROS) return;
        const int zeros = max(lowest_plane() - first_plane, 0);
        begin = min(ceil_div(zeros, SPACING) / PLANES_IN, LAG);
        end = (int)opaque(max(begin, min(end, ceil_div(depth - first_plane, SPACING * PLANES_IN))));
    }

    /* The index in the source of plane `p` of a step, or VOX_ZERO_SOURCE. */
    __device__ int source_plane(int step, int p) const {
        const int number = step * PLANES_IN + p;
        if (PLANES_IN > 1 && number >= (block.steps - 1) * PLANES_IN + reach(axis_d(), PLANES_OUT))
            return VOX_ZERO_SOURCE;
        return vox_padded_source(first_plane + number * SPACING, lowest_plane(), depth, PADDING_D);
    }

    __device__ int gradient_plane(int step) const { return block.d + step * SPACING; }
    __device__ u32 gradient_in(u32 stage) const { return stage + PLANES_IN * arg.source.bytes; }
    __device__ u32 stage_at(int number) const {
        return dynamic_shared() + arg.ring + number * arg.stage_bytes;
    }

    __device__ void move_on() {
        if (++next == arg.stages) next = 0, parity ^= 1;
    }

#if USES_TMA
    __device__ u32 barrier_of(int number) const {
        return dynamic_shared() + arg.barriers + 8 * number;
    }

    /* Whatever lies outside the tensor arrives as zeros. */
    template <typename Format>
    __device__ void load_tile(u32 to, const tensor_map &map, const tile_place &at, int d,
                              u32 barrier) const {
        const int planar[5] = {at.w, at.h, d, at.channel, at.n},
                  pixels[5] = {at.channel, at.w, at.h, d, at.n};
        tensor_load(to, &map, Format::PIXEL ? pixels : planar, barrier);
    }

    __device__ void fill(int step, int number) const {
        if (!in_first_warp || step >= end || !elect_one()) return;
        const u32 stage = stage_at(number), barrier = barrier_of(number);
        mbarrier_arrive_expect(barrier, PLANES_IN * arg.source.box_bytes + arg.gradient.box_bytes);
#pragma unroll
        for (int p = 0; p < PLANES_IN; p++)
            load_tile<source_format>(stage + p * arg.source.bytes, arg.source_map,
                                     place_source(arg, block), max(source_plane(step, p), -1),
                                     barrier);
        if (HAS_GRADIENT)
            load_tile<gradient_format>(gradient_in(stage), arg.gradient_map,
                                       place_gradient(arg, block),
                                       step < block.steps ? gradient_plane(step) : -1, barrier);
    }

    /* Other warps first touch the barriers after the __syncthreads in acquire. */
    __device__ void prepare() const {
        if (!in_first_warp) return;
        if (threadIdx.x < (u32)arg.stages) mbarrier_init(barrier_of(threadIdx.x), 1);
        fence_async_proxy();
        __syncwarp();
    }

    __device__ void wait_for(int step) const {
        if (step < end) mbarrier_wait(barrier_of(next), parity);
    }

    /* Waits for the stages from `step`'s on, and moves to the first that has not been asked for. */
    __device__ void drain(int step) {
#pragma unroll 1
        for (; step > end; step--) /* nothing was asked for these */
            if (next-- == 0) next = arg.stages - 1, parity ^= 1;
#pragma unroll 1
        for (int i = min(arg.stages - 1, end - step); i > 0; i--, move_on())
            mbarrier_wait(barrier_of(next), parity);
    }
#else
    __device__ void fill(int step, int number) const {
        const u32 stage = stage_at(number);
#pragma unroll 1
        for (int p = 0; p < PLANES_IN; p++) {
            if (step >= end) break;
            const int d = source_plane(step, p);
            const u32 to = stage + p * arg.source.bytes;
            if (d == VOX_ZERO_SOURCE)
                clear_shared(to, arg.source.bytes);
            else if (HAS_FRAMES && d < 0)
                frames.copy_plane(to, d + arg.conv.frame_count);
            else
                source.copy_plane(to, d);
        }
        if (HAS_GRADIENT && step < block.steps)
            gradient.copy_plane(gradient_in(stage), gradient_plane(step));
        else if (HAS_GRADIENT && step < end)
            clear_shared(gradient_in(stage), arg.gradient.bytes);
        copy_commit();
    }

    __device__ void prepare() const {
        clear_shared(stage_at(0), arg.stages * arg.stage_bytes);
        source.write_table(place_source(arg, block));
        if (HAS_FRAMES) frames.write_table(place_source(arg, block));
        if (HAS_GRADIENT) gradient.write_table(place_gradient(arg, block));
        __syncthreads();
    }

    __device__ void wait_for(int) const {
        if (arg.stages == 3)
            copy_wait<1>();
        else if (arg.stages == 2)
            copy_wait<0>();
        else if (arg.stages == 4)
            copy_wait<2>();
        else
            copy_wait<4>();
    }

    __device__ void drain(int) { copy_wait<0>(); }
#endif

    __device__ void fill_ahead() const {
#pragma unroll 1
        for (int i = 0; i < arg.stages - 1; i++)
            fill(begin + i, next + i - (next + i < arg.stages ? 0 : arg.stages));
    }

    __device__ void start() const {
        prepare();
        fill_ahead();
    }

    /* Goes back to step `from`, where `step` would have been acquired next. */
    __device__ void restart(int step, int from) {
        drain(step);
        __syncthreads();
        begin = from;
        fill_ahead();
    }

    /* Waits for a step's stage. The barrier frees the previous step's, which is refilled. */
    __device__ u32 acquire(int step) {
        return acquire(step, [] { __syncthreads(); });
    }

    template <typename Barrier> __device__ u32 acquire(int step, Barrier barrier) {
        if (!USES_TMA) wait_for(step);
        barrier();
        const int current = next;
        fill(step + arg.stages - 1, (current > 0 ? current : arg.stages) - 1);
        if (USES_TMA) wait_for(step);
        move_on();
        return stage_at(current);
    }
};

#endif
