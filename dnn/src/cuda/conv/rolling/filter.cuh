/* A slice's filter as the rolling kernel multiplies it, with zeros where no tap joins an entry of
 * the window to an output. Those are +0, and where that must be told, a zero weight is -0. */
#ifndef VOX_CUDA_CONV_ROLLING_FILTER_CUH
#define VOX_CUDA_CONV_ROLLING_FILTER_CUH

#include "cuda/conv/rolling/tile.cuh"

/* The tap between the first cell's output and source position, or -1. */
VOX_INLINE int tap_between(rolling_axis axis, int output, int position) {
    const int o = output - axis.lead, i = position + axis.origin;
    const unsigned reach =
        FORWARD ? i + axis.pad - o * axis.stride : o + axis.pad - i * axis.stride;
    const unsigned tap = reach / axis.dilation;
    return reach % axis.dilation == 0 && tap < axis.taps ? (int)tap : -1;
}

/* Writes unit `number`, counted without the pieces, of each piece. */
VOX_INLINE void pack_unit(const vox_conv &conv, char *filter, unsigned number) {
    constexpr rolling_axis DEPTH = S.depth, HEIGHT = S.height, WIDTH = S.width;
    const unsigned stage = number / PIECE_UNITS, unit = number % PIECE_UNITS;
    const unsigned column = unit % S.columns, pair = unit / S.columns;
    const unsigned chunk = pair / 2 + pair % 2 * INSTRUCTIONS;
    const vox_stage_item entry = chunk_unit(chunk);

    const unsigned pairwise = column / 8 * 2 + column % 2;
    const spot output = spot_of(column % 8 / 2, pairwise % S.values);
    const int d = tap_between(DEPTH, pairwise / S.values, stage / S.parts);
    const int h = tap_between(HEIGHT, output.row, entry.row);
    const bool used = chunk < S.chunks && pairwise < S.slots * S.values && d >= 0 && h >= 0 &&
                      output.row < HEIGHT.outputs && output.channel < slice_outputs().count;

    const unsigned channel = blockIdx.y % S.cuts * S.channels + output.channel;
    const unsigned group = S.bundle > 1 ? channel / S.output_channels : 0;
    const vox_view &w = conv.w;
    const i64 start = (first_group() + group) * conv.w_group_stride + d * w.stride[2] +
                      h * w.stride[3] + (channel - group * S.output_channels) * w.stride[!FORWARD];
    u32 bits[8] = {}, taps = 0;
#pragma unroll
    for (int i = 0; i < 8; i++) {
        enum { UNIT_CHANNELS = window_loader::UNIT_CHANNELS };
        const int tap =
            tap_between(WIDTH, output.column, entry.column * WINDOW.fold + i / UNIT_CHANNELS);
        const unsigned staged = entry.octet * UNIT_CHANNELS + i % UNIT_CHANNELS;
        const unsigned source =
            stage % S.parts * WINDOW.channels + staged - group * S.source_channels;
        const bool joins =
            used && tap >= 0 && staged < WINDOW.channels && source < S.source_channels;
        if (joins)
            load_words<IN_BYTES>(&bits[i], w.data + IN_BYTES * (start + source * w.stride[FORWARD] +
                                                                tap * w.stride[4]));
        taps |= joins << i;
    }
#pragma unroll
    for (int i = 0; i < 8 && DEFUSES; i++)
        if (taps >> i & 1 && bits[i] >> (PIECES == 2 ? 16 : 0) == 0)
            bits[i] = 1u << 8 * IN_BYTES - 1;
    operand_sizes unused;
    store_unit<PIECES>(filter + 16 * (stage * PIECES * PIECE_UNITS + unit), 16 * PIECE_UNITS, bits,
                       0, unused);
}

VOX_INLINE char *packed_slice(const rolling_argument &arg) {
    return arg.packed + (i64)blockIdx.y * 16 * FILTER_UNITS;
}

/* Starts to bring the filter and the channels' terms into shared memory. */
VOX_INLINE void load_filter(const rolling_argument &arg) {
    enum { THREADS = 128 * S.warpgroups };
    if constexpr (S.packed) {
        for (unsigned i = threadIdx.x; i < FILTER_UNITS; i += THREADS)
            copy_async<16>(dynamic_shared() + 16 * i, packed_slice(arg) + 16 * i, 16);
    } else {
#pragma unroll 2
        for (unsigned i = threadIdx.x; i < FILTER_UNITS / PIECES; i += THREADS)
            pack_unit(arg.conv, (char *)shared_pointer(dynamic_shared()), i);
    }
    slice_terms().stage(arg.conv, slice_outputs().first, slice_outputs().count);
}

#endif
