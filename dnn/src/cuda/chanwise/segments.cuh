/* Stores a block's outputs through shared memory, where threads' own stores would split sectors.
 *
 * A segment is a stretch of outputs with no gaps: a row of whole pixels if CHANNELS_FIRST, else one
 * channel's whole rows. It may start anywhere, so it lies in shared memory at the same distance
 * from a multiple of 16 bytes as in the tensor. Steps fill two buffers in turn.
 *
 * Constant: WHOLE_PIECES, if all segments start and end at multiples of 16 bytes. */
#ifndef VOX_CUDA_CHANWISE_SEGMENTS_CUH
#define VOX_CUDA_CHANWISE_SEGMENTS_CUH

#include "cuda/chanwise/block.cuh"

struct segments {
    const chanwise_arguments &a;
    char *first; /* the first segment of the next plane to store */
    u32 count, bytes;

    __device__ segments(const chanwise_arguments &a_, const block_place &block) : a(a_) {
        const vox_view &out = output_of(a.conv);
        first = out.data +
                view_offset(out, block.n, block.channel, block.d, block.h, block.w) * OUT_BYTES;
        count = CHANNELS_FIRST ? rows_in(a, block) : channels_in(a, block);
        bytes = offset_of(CHANNELS_FIRST ? 0 : rows_in(a, block),
                          CHANNELS_FIRST ? columns_in(a, block) : 0, 0);
    }

    /* Of an output within its segment, in bytes. */
    __device__ u32 offset_of(int h, int w, int channel) const {
        return (CHANNELS_FIRST ? w * OUT_STRIDE_W + channel : h * a.size[2] + w) * OUT_BYTES;
    }

    __device__ u32 buffer(int step, int slot) const {
        return dynamic_shared() + a.out + ((step & 1) * PLANES_OUT + slot) * a.out_bytes;
    }

    /* Where in a buffer the output at `address` lies, given its place in the block. */
    __device__ u32 place_of(const char *address, int channel, int h, int w) const {
        const u32 offset = offset_of(h, w, channel);
        return (CHANNELS_FIRST ? h : channel) * 16 * a.segment_pieces.value + offset +
               ((u32)(u64)address - offset) % 16;
    }

    __device__ char *start_of(u32 segment) const {
        return first + segment * (output_of(a.conv).stride[CHANNELS_FIRST ? 3 : 1] * OUT_BYTES);
    }

    __device__ __forceinline__ void store_whole_pieces(u32 from) const {
#pragma unroll 1
        for (u32 piece = threadIdx.x; piece < count * a.segment_pieces.value; piece += blockDim.x) {
            const uint4 values = shared<uint4>(from + 16 * piece);
            u32 segment = piece;
            const int byte = 16 * take(segment, a.segment_pieces);
            char *start = start_of(segment);
            const int at = byte - (int)((u64)start % 16);
            if (at >= 0 && at + 16 <= (int)bytes) *(uint4 *)(start + at) = values;
        }
    }

    /* The outputs before a segment's first whole piece, and after its last. */
    __device__ __forceinline__ void store_ends(u32 from) const {
        constexpr u32 PER_PIECE = 16 / OUT_BYTES;
#pragma unroll 1
        for (u32 i = threadIdx.x; i < count * 2 * PER_PIECE; i += blockDim.x) {
            const u32 segment = i / (2 * PER_PIECE), byte = i % PER_PIECE * OUT_BYTES;
            char *start = start_of(segment);
            const u32 skew = (u32)((u64)start % 16), end = i / PER_PIECE % 2 ? skew + bytes : skew;
            const u32 at = end / 16 * 16 + byte;
            if (end % 16 == 0 || at - skew >= bytes) continue;
            u32 words[words_of(OUT_DTYPE, 1)];
            load_words<OUT_BYTES>(words,
                                  &shared<char>(from + 16 * segment * a.segment_pieces.value + at));
            store_words<OUT_BYTES>(start + (at - skew), words);
        }
    }

    /* A barrier lies between the buffer's filling and this. */
    __device__ __forceinline__ void store_plane(int step, int slot) {
        store_whole_pieces(buffer(step, slot));
        if (!WHOLE_PIECES) store_ends(buffer(step, slot));
        first += output_of(a.conv).stride[2] * (SPACING * OUT_BYTES);
    }
};

#endif
