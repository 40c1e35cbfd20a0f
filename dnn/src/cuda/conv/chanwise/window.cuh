/* The products of one step, for kernels whose workers are threads. A thread reads each source value
 * of its window once, and uses it for every tap and output that meets it. */
#ifndef VOX_CUDA_CONV_CHANWISE_WINDOW_CUH
#define VOX_CUDA_CONV_CHANWISE_WINDOW_CUH

#include "cuda/conv/chanwise/ring.cuh"

/* Reads COUNT adjacent columns of CHANNELS channels from rows of a staged tile. Neighbouring
 * threads' first columns are STEP apart. With SHARED, all channels are one source channel. */
template <typename Format, int COUNT, int STEP, bool SHARED> struct row_reader {
    const chanwise_tile &tile;
    u32 offset;                       /* of the thread's first row and column in the tile */
    u32 skew, row_skew, channel_skew; /* the same in the tensor, and its strides, modulo 16 bytes */
    int first_row, height;            /* in the tensor */
    u32 is_inside[COUNT]; /* masks for skewed rows, which bring no zero padding with them */

    __device__ row_reader(const chanwise_tile &tile_, const vox_view &view, const tile_place &at,
                          int channel, int row, int column)
        : tile(tile_), first_row(at.h + row), height(at.height) {
        offset =
            channel * channel_pitch() + row * tile.row_pitch.value + column * Format::COLUMN_BYTES;
        row_skew = Format::JOINED ? 0 : (u32)view.stride[3] * IN_BYTES;
        channel_skew = (u32)view.stride[1] * IN_BYTES;
        skew = channel * channel_skew + row * row_skew;
#pragma unroll
        for (int i = 0; i < COUNT && Format::SKEWED; i++)
            is_inside[i] = (u32)(at.w + Format::MARGIN + column + i) < (u32)at.width ? ~0u : 0;
    }

    __device__ u32 channel_pitch() const {
        return Format::PIXEL ? (u32)IN_BYTES : tile.channel_pitch.value;
    }

    /* `plane` is the staged tile, and `from` is where it was copied from. `row` and `channel` count
     * from the thread's first. */
    __device__ void read(sum_t (&values)[COUNT][CHANNELS], u32 plane, const char *from, int row,
                         int channel = 0) const {
        const u32 first = plane + offset + channel * channel_pitch() + row * tile.row_pitch.value;
        const bool is_padding = Format::JOINED && (u32)(first_row + row) >= (u32)height;
        if constexpr (Format::SKEWED)
            read_skewed(values, is_padding ? plane + tile.zeros
                                           : first + ((u32)(u64)from + skew +
                                                      channel * channel_skew + row * row_skew) %
                                                         16);
        else if constexpr (Format::PIXEL != 0)
            read_pixels(values, first);
        else
            read_planar(values, first);
#pragma unroll
        for (int i = 0; i < COUNT * CHANNELS && SHARED; i++)
            values[i / CHANNELS][i % CHANNELS] = values[i / CHANNELS][0];
    }

    __device__ void read_pixels(sum_t (&values)[COUNT][CHANNELS], u32 first) const {
        const char *row = (const char *)shared_pointer(first);
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            load_values<IN_DTYPE, SHARED ? 1 : CHANNELS>(values[i], row,
                                                         (Format::MARGIN + i) * Format::PIXEL);
    }

    __device__ void read_planar(sum_t (&values)[COUNT][CHANNELS], u32 first) const {
        constexpr int WIDEST = 16 / IN_BYTES, WIDTH = (STEP | WIDEST) & -(STEP | WIDEST);
        const char *row = (const char *)shared_pointer(first);
#pragma unroll
        for (int at = Format::MARGIN / WIDTH * WIDTH; at < Format::MARGIN + COUNT; at += WIDTH) {
            sum_t loaded[WIDTH];
            load_values<IN_DTYPE, WIDTH>(loaded, row, at);
#pragma unroll
            for (int i = 0, column = at - Format::MARGIN; i < WIDTH; i++, column++)
                if (column >= 0 && column < COUNT) values[column][0] = loaded[i];
        }
    }

    __device__ void read_skewed(sum_t (&values)[COUNT][CHANNELS], u32 first) const {
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            const u32 bits = shared<u16>(first + 2 * (Format::MARGIN + i));
            if (IN_DTYPE == VOX_BF16) { /* one multiplication both masks and widens */
                values[i][0] = __uint_as_float(bits * (is_inside[i] & 0x10000));
            } else {
                const u32 masked = bits & is_inside[i];
                values[i][0] = unpack<IN_DTYPE>(&masked, 0);
            }
        }
    }
};

/* One product's place: the output by slot, row, column and channel, and the tap. `th` counts
 * within the part. */
struct term {
    int slot, h, w, channel, td, th, tw;
};

struct window {
    static constexpr int ROWS = reach(with_taps(axis_h(), PART_TAPS), TILE_H);
    static constexpr int COLUMNS = reach(axis_w(), TILE_W);
    const ring &planes;
    const row_reader<source_format, COLUMNS, advance(axis_w(), TILE_W),
                     (!BACKWARD && MULTIPLIER > 1)>
        reader;

    __device__ window(const ring &planes_, const worker_place &worker)
        : planes(planes_),
          reader(planes.arg.source, planes.source.view, place_source(planes.arg, planes.block),
                 source_channel(worker.channel), advance(axis_h(), worker.h),
                 advance(axis_w(), worker.w)) {}

    template <typename Use>
    static __device__ __forceinline__ void use_row(const sum_t (&values)[COLUMNS][CHANNELS],
                                                   term at, Use use) {
#pragma unroll
        for (int tw = 0; tw < TAPS_W; tw++)
#pragma unroll
            for (int w = 0; w < TILE_W; w++) {
                const int column = source_at(axis_w(), w, tw);
#pragma unroll
                for (int channel = 0; channel < CHANNELS; channel++)
                    if (column >= 0)
                        use(term{at.slot, at.h, w, channel, at.td, at.th, tw},
                            values[column][channel]);
            }
    }

    /* Calls use(term, source value) for each product of one part of the taps with a stage. */
    template <typename Use>
    __device__ __forceinline__ void for_each_term(u32 stage, int step, int channel, int part,
                                                  Use use) const {
        const int first_row = part * (PART_TAPS / axis_h().up) * axis_h().dilation;
#pragma unroll
        for (int p = 0; p < PLANES_IN; p++) {
            const char *from = planes.source.plane(planes.source_plane(step, p));
#pragma unroll
            for (int row = 0; row < ROWS; row++) {
                sum_t values[COLUMNS][CHANNELS];
                reader.read(values, stage + p * planes.arg.source.bytes, from, first_row + row,
                            channel);
#pragma unroll
                for (int i = 0; i < SLOTS * TILE_H; i++) {
                    const int slot = i / TILE_H, h = i % TILE_H;
                    const int td = tap_at(axis_d(), slot, LAG * PLANES_IN + p);
                    const int th = tap_at(with_taps(axis_h(), PART_TAPS), h, row);
                    const bool exists = TAPS_H % PART_TAPS == 0 || part * PART_TAPS + th < TAPS_H;
                    if (td >= 0 && th >= 0 && exists)
                        use_row(values, term{slot, h, 0, 0, td, th, 0}, use);
                }
            }
        }
    }
};

/* A thread's outputs, or their gradients, in the planes under way. */
struct slots {
    static constexpr int PLANE = TILE_H * TILE_W * CHANNELS;
    sum_t at[SLOTS][TILE_H][TILE_W][CHANNELS] = {};

    /* Drops the oldest planes and opens new ones, as zeros. */
    __device__ __forceinline__ void roll() {
#pragma unroll
        for (int slot = 0; slot < SLOTS; slot++)
#pragma unroll
            for (int i = 0; i < PLANE; i++) {
                const int h = i / (TILE_W * CHANNELS), w = i / CHANNELS % TILE_W, c = i % CHANNELS;
                at[slot][h][w][c] = slot + PLANES_OUT < SLOTS ? at[slot + PLANES_OUT][h][w][c] : 0;
            }
    }

    /* Calls use(own, other's) for each sum. */
    template <typename Use> __device__ __forceinline__ void pair_with(slots &other, Use use) {
#pragma unroll
        for (int i = 0; i < SLOTS * PLANE; i++) {
            const int h = i / (TILE_W * CHANNELS) % TILE_H, w = i / CHANNELS % TILE_W;
            use(at[i / PLANE][h][w][i % CHANNELS], other.at[i / PLANE][h][w][i % CHANNELS]);
        }
    }

    __device__ __forceinline__ sum_t &operator[](const term &t) {
        return at[t.slot][t.h][t.w][t.channel];
    }
};

#endif
