/* The one loader: brings a window of a plane, in any layout, type and padding mode, into a stage
 * (stage.cuh). Its template arguments are a vox_stage's fields, as vox_define_ints writes them.
 *
 *   aim       once for each window and view
 *   fetch     starts reading a plane
 *   deposit   finishes it; an asynchronous loader needs copy_commit and copy_wait instead
 *
 * Then fence_async_proxy and a barrier make the stage ready for wgmma. */
#ifndef VOX_CUDA_DEVICE_LOADER_CUH
#define VOX_CUDA_DEVICE_LOADER_CUH

#include "cuda/device/pieces.cuh"
#include "cuda/device/stage.cuh"

template <bool WIDE> struct offset_of { typedef int type; };
template <> struct offset_of<true> { typedef i64 type; };

/* Rounds or splits eight values into a unit of each piece, `piece_bytes` apart. `bits` are f32
 * values, or 16-bit ones in the half of the word that `halves` gives by bit. */
template <int PIECES>
VOX_INLINE void store_unit(char *to, int piece_bytes, const u32 *bits, u32 halves,
                           operand_sizes &sizes) {
    u32 words[PIECES][4];
#pragma unroll
    for (int i = 0; i < 4; i++) {
        const u32 low = bits[2 * i], high = bits[2 * i + 1];
        u32 pieces[PIECES];
        if (IN_BYTES == 2)
            pieces[0] = __byte_perm(low, high,
                                    (halves >> 2 * i & 1 ? 0x32 : 0x10) |
                                        (halves >> 2 * i & 2 ? 0x7600 : 0x5400));
        else
            split_f32<PIECES>(pieces, __uint_as_float(low), __uint_as_float(high), sizes);
#pragma unroll
        for (int piece = 0; piece < PIECES; piece++) words[piece][i] = pieces[piece];
    }
#pragma unroll
    for (int piece = 0; piece < PIECES; piece++)
        store_words<16>(to + piece * piece_bytes, words[piece]);
}

template <int... FIELDS> struct loader {
    VOX_INLINE constexpr vox_stage stage() { return {FIELDS...}; }

    enum {
        UNIT_CHANNELS = 8 / stage().fold,
        COLUMN_VECTOR = stage().along_width ? stage().vector : 1,
        CHANNEL_VECTOR = stage().along_width ? 1 : stage().vector,
        SPANS = stage().run / COLUMN_VECTOR,    /* accesses of an item along the width */
        READS = UNIT_CHANNELS / CHANNEL_VECTOR, /* and along the channels */
        ACCESS_BYTES = stage().vector * IN_BYTES,
        ITEMS = stage().octets * stage().rows * (stage().columns / stage().run),
        ROUNDS = (ITEMS + stage().threads - 1) / stage().threads,
        BYTES = stage().pieces * stage().piece_pitch * 16,
        ASYNCHRONOUS = stage().asynchronous,
    };
    typedef typename offset_of<stage().wide != 0>::type offset_t;
    static constexpr offset_t NOWHERE = (offset_t)1 << (8 * sizeof(offset_t) - 1);

    int thread; /* set this first */
    offset_t from[ROUNDS][SPANS];
    u32 held[ROUNDS][SPANS][READS][(ACCESS_BYTES + 3) / 4];

    __device__ __forceinline__ bool has_item(int round) const {
        return (round + 1) * stage().threads <= ITEMS || round * stage().threads + thread < ITEMS;
    }

    __device__ __forceinline__ vox_stage_item item_of(int round) const {
        return vox_stage_item_at(stage(), round * stage().threads + thread);
    }

    /* The window starts at `row` and `column` of a plane of that height and width. With an access
     * along the width, `column` is a multiple of the vector. */
    __device__ __forceinline__ void aim(const vox_view &view, int row, int column, int height,
                                        int width) {
#pragma unroll
        for (int i = 0; i < ROUNDS * SPANS; i++) {
            const vox_stage_item item = item_of(i / SPANS);
            const int h = vox_padded_source(row + item.row, 0, height, stage().row_padding);
            const int w = vox_padded_source(column + item.column + i % SPANS * COLUMN_VECTOR, 0,
                                            width, stage().column_padding);
            const bool inside = has_item(i / SPANS) && h >= 0 && w >= 0;
            from[i / SPANS][i % SPANS] =
                inside ? UNIT_CHANNELS * item.octet * (offset_t)view.stride[1] +
                             h * (offset_t)view.stride[3] + w * (offset_t)view.stride[4]
                       : NOWHERE;
        }
    }

    /* `plane` addresses row 0, column 0 of the first channel, and `channels` exist from there.
     * A plane that is not `present` reads as zeros. */
    __device__ __forceinline__ void fetch(u32 to, const char *plane, i64 channel_stride,
                                          int channels, bool present = true) {
        if (!stage().ragged || channels > stage().channels) channels = stage().channels;
        plane = opaque(plane);
        const char *starts[READS];
#pragma unroll
        for (int i = 0; i < READS; i++)
            starts[i] =
                plane + i * (CHANNEL_VECTOR > 1 ? CHANNEL_VECTOR : channel_stride) * IN_BYTES;
#pragma unroll
        for (int i = 0; i < ROUNDS * SPANS * READS; i++) {
            const int round = i / (SPANS * READS), span = i / READS % SPANS;
            const int channel = i % READS * CHANNEL_VECTOR;
            const vox_stage_item item = item_of(round);
            const bool whole =
                !stage().ragged && UNIT_CHANNELS * stage().octets == stage().channels;
            const bool valid = present && from[round][span] != NOWHERE &&
                               channel < stage().channels &&
                               (whole || UNIT_CHANNELS * item.octet + channel < channels);
            const char *at = starts[i % READS] + (i64)from[round][span] * IN_BYTES;
            if constexpr (ASYNCHRONOUS) {
                if (has_item(round))
                    copy_async_or_zero<ACCESS_BYTES>(
                        to + unit_bytes(item, 0) +
                            (span * COLUMN_VECTOR * UNIT_CHANNELS + channel) * 2,
                        at, valid);
            } else {
                u32 *words = held[round][span][i % READS];
#pragma unroll
                for (int word = 0; word < (ACCESS_BYTES + 3) / 4; word++) words[word] = 0;
                if (valid) load_words<ACCESS_BYTES>(words, at);
            }
        }
    }

    __device__ __forceinline__ void deposit(u32 to, operand_sizes &sizes) const {
        enum { UNITS = stage().run / stage().fold, PER_WORD = 4 / IN_BYTES };
#pragma unroll
        for (int i = 0; i < (ASYNCHRONOUS ? 0 : ROUNDS * UNITS); i++) {
            u32 bits[8], halves = 0;
#pragma unroll
            for (int e = 0; e < 8; e++) {
                const int column = i % UNITS * stage().fold + e / UNIT_CHANNELS;
                const int channel = e % UNIT_CHANNELS;
                const int element = column % COLUMN_VECTOR + channel % CHANNEL_VECTOR;
                bits[e] = held[i / UNITS][column / COLUMN_VECTOR][channel / CHANNEL_VECTOR]
                              [element / PER_WORD];
                halves |= element % PER_WORD << e;
            }
            if (has_item(i / UNITS))
                store_unit<stage().pieces>(
                    (char *)shared_pointer(to + unit_bytes(item_of(i / UNITS), i % UNITS)),
                    stage().piece_pitch * 16, bits, halves, sizes);
        }
    }

    VOX_INLINE u32 unit_bytes(vox_stage_item item, int unit) {
        const unsigned column = (unsigned)item.column / stage().fold + unit;
        return 16 *
               vox_stage_swizzled(stage(), vox_stage_place(stage(), item.octet, item.row, column));
    }
};

#endif
