/* The rolling kernel's constants, and where a warpgroup's work lies. */
#ifndef VOX_CUDA_CONV_ROLLING_TILE_CUH
#define VOX_CUDA_CONV_ROLLING_TILE_CUH

#include "cuda/conv/rolling/argument.cuh"
#include "cuda/device/epilogue.cuh"
#include "cuda/device/loader.cuh"
#include "cuda/device/non_finite.cuh"

constexpr rolling_shape S = {SHAPE};
constexpr vox_stage WINDOW = {STAGE};
typedef loader<STAGE> window_loader;

enum {
    FORWARD = PASS == VOX_FORWARD,
    PIECES = WINDOW.pieces,
    PATCHES = S.patches * S.stacks,
    SUMS = S.columns / 2, /* of a thread, in a patch */
    WARM_UP = (S.slots - 1) / S.depth.outputs,
    STEP_STAGES = S.depth.count * S.parts,
    INSTRUCTIONS = (S.chunks + 1) / 2,
    DEFUSES = S.repairs && !NEEDS_TRUE_INF,
    RECOMPUTES = S.repairs && (NEEDS_TRUE_INF || PIECES == 3),
    /* The filter is [plane][part][piece][instruction][2 chunks][column], in 16-byte units. */
    PIECE_UNITS = INSTRUCTIONS * 2 * S.columns,
    FILTER_UNITS = STEP_STAGES * PIECES * PIECE_UNITS,
    /* Shared memory holds the filter, each warpgroup's stages, and each channel's terms. */
    STAGE_ALIGNMENT = 128 << WINDOW.swizzle,
    STAGES_START = (16 * FILTER_UNITS + STAGE_ALIGNMENT - 1) / STAGE_ALIGNMENT * STAGE_ALIGNMENT,
    TERMS_START = STAGES_START + S.warpgroups * S.stages * window_loader::BYTES,
};

/* A slice's first channel and its channel count, over all groups. */
struct channel_range {
    int first, count;
};

VOX_INLINE int first_group() { return (int)(blockIdx.y / S.cuts) * S.bundle; }

VOX_INLINE int bundled_groups() {
    return S.groups % S.bundle == 0 ? S.bundle : min(S.bundle, S.groups - first_group());
}

VOX_INLINE channel_range slice_sources() {
    return {first_group() * S.source_channels, bundled_groups() * S.source_channels};
}

VOX_INLINE channel_range slice_outputs() {
    const int before = (int)(blockIdx.y % S.cuts) * S.channels;
    const bool even = S.cuts * S.channels == S.bundle * S.output_channels;
    const int left = bundled_groups() * S.output_channels - (even ? 0 : before);
    return {first_group() * S.output_channels + before, min(S.channels, left)};
}

VOX_INLINE staged_terms slice_terms() { return {dynamic_shared() + TERMS_START, S.channels}; }

/* An instruction multiplies chunks far apart, so that the second always lies after the first. An
 * odd chunk is paired with itself. */
VOX_INLINE int chunk_of(int instruction, int half) {
    const int chunk = instruction + half * INSTRUCTIONS;
    return chunk < S.chunks ? chunk : instruction;
}

/* A chunk's unit in the first cell's window. A swizzled stage pairs adjacent octets. */
VOX_INLINE vox_stage_item chunk_unit(unsigned chunk) {
    enum { POSITIONS = S.width.count * S.height.count };
    return {(int)(WINDOW.swizzle ? chunk % INSTRUCTIONS / POSITIONS * 2 + chunk / INSTRUCTIONS
                                 : chunk / POSITIONS),
            S.height.first + (int)(chunk / S.width.count % S.height.count) * S.height.step,
            S.width.first + (int)(chunk % S.width.count) * S.width.step};
}

/* Planar patches take turns along the width, so that a thread's cells are adjacent. */
VOX_INLINE int cell_column(int patch, int row_of_core) {
    return S.planar ? row_of_core * S.patches + patch : 8 * patch + row_of_core;
}

/* Where a chunk lies for a patch's first cell, in units. */
VOX_INLINE int chunk_place(int chunk, int patch) {
    const vox_stage_item unit = chunk_unit(chunk);
    return vox_stage_place(
        window_loader::stage(), unit.octet, unit.row + patch / S.patches * 8 * S.height.inputs,
        unit.column + cell_column(patch % S.patches, 0) * (S.width.inputs / WINDOW.fold));
}

/* Units from one row of cells to the next. */
enum { CELL_ROW_PITCH = S.height.inputs * WINDOW.row_pitch << WINDOW.swizzle };

typedef float tile_sums[PATCHES][SUMS];

/* Calls multiply(window, filter) with the addresses of each pair of pieces. The smallest products
 * come first, so that the tensor core's truncation costs them nothing. */
template <typename Multiply>
VOX_INLINE void for_each_product(u32 window, u32 filter, Multiply multiply) {
    enum { WINDOW_PIECES = 0x210100, FILTER_PIECES = 0x012010 }; /* a digit for each product */
#pragma unroll 1
    for (int product = PIECES * (PIECES + 1) / 2 - 1; product >= 0; product--)
        multiply(window + 16 * WINDOW.piece_pitch * (WINDOW_PIECES >> 4 * product & 3),
                 filter + 16 * PIECE_UNITS * (FILTER_PIECES >> 4 * product & 3));
}

/* An output's place in its cell and slice. */
struct spot {
    int row, column, channel;
};

/* The four lanes of a cell take turns, in runs of LANE_RUN, over its channels and then its other
 * outputs. Where they never wrap, a lane's number only adds to the channel. */
enum {
    LANE_RUN = S.planar ? 1 : S.vector,
    SPREAD_COLUMNS = S.planar ? 1 : S.width.outputs,
    COLUMN_VALUES = S.values * SPREAD_COLUMNS / S.width.outputs,
    ONE_PLACE = S.height.outputs * SPREAD_COLUMNS == 1,
    LANES_ONLY_ADD = ONE_PLACE || S.channels % (4 * LANE_RUN) == 0,
};

VOX_INLINE spot spot_of(unsigned lane, unsigned value) {
    const unsigned own = value % COLUMN_VALUES;
    const unsigned flat = (own / LANE_RUN * 4 + lane) * LANE_RUN + own % LANE_RUN;
    const unsigned place = ONE_PLACE ? 0 : flat / S.channels;
    return {(int)(place / SPREAD_COLUMNS), (int)(place % SPREAD_COLUMNS + value / COLUMN_VALUES),
            (int)(flat - place * S.channels)};
}

/* The register of a value in the upper or lower half of a warp's rows. */
VOX_INLINE constexpr int sum_index(int slot, int value, int half) {
    const int pairwise = slot * S.values + value;
    return pairwise / 2 * 4 + 2 * half + pairwise % 2;
}

/* The steps from `first` warm the sums up, and those from `begin` to `end` finish planes. */
struct work_item {
    int sample, row, column; /* of the first cell */
    int first, begin, end;
};

VOX_INLINE work_item item_of(const rolling_walk &walk, unsigned number) {
    work_item item;
    item.column = (int)vox_take_digit(number, walk.tile_columns) * 8 * S.patches;
    item.row = (int)vox_take_digit(number, walk.tile_rows) * 8 * S.stacks;
    item.begin = (int)vox_take_digit(number, walk.runs) * walk.run;
    item.sample = (int)number;
    item.first = max(item.begin - WARM_UP, walk.lowest);
    item.end = min(item.begin + walk.run, walk.steps);
    return item;
}

VOX_INLINE const int *source_size(const vox_conv &conv) { return FORWARD ? conv.in : conv.out; }
VOX_INLINE const int *output_size(const vox_conv &conv) { return FORWARD ? conv.out : conv.in; }

/* The plane that a step's stage reads: negative in the frames, or VOX_ZERO_SOURCE. */
VOX_INLINE int source_plane(const vox_conv &conv, int step, unsigned stage) {
    return vox_padded_source(step * S.depth.inputs + S.depth.origin + (int)(stage / S.parts),
                             HAS_FRAMES ? -conv.frame_count : 0, source_size(conv)[0], PADDING_D);
}

#endif
