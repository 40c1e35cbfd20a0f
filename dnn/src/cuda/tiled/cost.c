/* The tiled kernel's cost: the slowest of a multiprocessor's units in each stage, times the stages
 * of its busiest block. Figures are cycles of an H100, at the clock that it holds under load. */
#include <math.h>

#include "cuda/tiled/tiling.h"

static const double FLOPS_PER_CYCLE = 4096;
static const double L2_BYTES_PER_CYCLE = 40;
static const double LOAD_LATENCY = 1400;
static const double STAGE_CYCLES = 40, TILE_CYCLES = 500;
static const double START_SECONDS = 4.5e-6, CLUSTER_SECONDS = 1e-6;
static const double BANDWIDTH_SHARE = 0.95;

static double tensor_cycles(const tiled_shape *shape) {
    const int products = shape->tf32 ? 2 : shape->pieces * (shape->pieces + 1) / 2;
    /* A narrow instruction waits for its operands from shared memory. */
    const double each = fmax(shape->tile_columns / 2.0, 20 + shape->tile_columns / 4.0);
    return each * products * shape->fold * shape->depth / 16 * shape->blocks * shape->consumers;
}

/* What the producers spend on one side's elements. */
static double loading_cycles(const tiled_access *access, double elements) {
    switch (access->mode) {
    case TILED_COPY:
    case TILED_STREAM: return elements / access->vector * 0.25;
    case TILED_GATHER: return elements * (0.06 + 0.08 / access->vector);
    default: return elements / access->width;
    }
}

static double stage_cycles(const tiled_product *product, const tiled_shape *shape) {
    const double a = TILED_ROWS(*shape) * shape->depth, b = shape->tile_columns * shape->depth;
    const double element_bytes = (double)vox_dtype_size(vox_input_dtype(product->problem));
    const double bytes =
        a * element_bytes + b *
                                (product->gradient
                                     ? element_bytes
                                     : TILED_TERM_BYTES(*shape) * shape->pieces * shape->fold) /
                                shape->cluster;
    const double loading =
        loading_cycles(&shape->a, a) + loading_cycles(&shape->b, b * shape->fold);
    const double latency = LOAD_LATENCY / (shape->producers > 1 ? shape->teams : shape->stages - 1);
    return STAGE_CYCLES +
           fmax(fmax(tensor_cycles(shape), bytes / L2_BYTES_PER_CYCLE), fmax(loading, latency));
}

static double store_cycles(const tiled_product *product, const tiled_shape *shape) {
    const tiled_access *out = &shape->out;
    const bool scattered = product->gradient && !shape->partial && out->vector == 1 &&
                           product->out.matrix.digit_stride[0] != 1;
    const double each = scattered ? 1 : out->mode == TILED_DIRECT ? 0.13 : 0.04 + 0.1 / out->vector;
    return TILE_CYCLES + (3 - shape->consumers) * each * TILED_ROWS(*shape) * shape->tile_columns;
}

/* The share of the depth taps that tiles do not skip as padding. */
static double depth_share(const tiled_product *product, const tiled_shape *shape) {
    const int64_t *grid = product->grid, taps = shape->taps[0];
    if (product->gradient || grid[2] * grid[3] < TILED_ROWS(*shape) || shape->stride[0] > 1 ||
        product->conv.padding[0] != VOX_PAD_ZEROS)
        return 1;
    double met = 0;
    for (int64_t tap = 0; tap < taps; tap++) {
        const int64_t first = product->lower[0] + tap * shape->dilation[0];
        met += (double)vox_max(vox_min(first + grid[1], product->a.pixels[1]) -
                                   vox_max(first, -product->conv.frame_count),
                               0);
    }
    return met / (double)(taps * grid[1]);
}

double tiled_seconds(const vox_device *device, const tiled_product *product,
                     const tiled_tiling *tiling) {
    const tiled_shape *shape = &tiling->shape;
    const vox_device_info *info = &device->info;
    const double cycle = FLOPS_PER_CYCLE * info->processors / info->flops_per_s[0];
    const double waves =
        ceil((double)tiling->schedule.items * shape->cluster / tiling->launch.grid[0]);
    const double longest = ceil((double)tiling->stages / tiling->schedule.splits.value);
    const double mean = longest * depth_share(product, shape) / (double)product->phases;
    const double stages = mean * waves + (product->phases > 1 ? mean : longest - mean);
    const double stage = stage_cycles(product, shape), store = store_cycles(product, shape);
    const double hidden = shape->shifts > 1 ? fmin(store, (mean * stage + store) / 2) : 0;
    const double busy = cycle * (stages * stage + waves * store - (waves - 1) * hidden);
    const double memory =
        vox_problem_bytes(product->problem) / (BANDWIDTH_SHARE * info->bytes_per_s);
    double seconds = START_SECONDS + fmax(busy, memory) + 0.1 * fmin(busy, memory);
    if (shape->cluster > 1) seconds += CLUSTER_SECONDS;
    if (shape->partial) seconds += vox_reduce_seconds(device, product->problem, &tiling->partials);
    if (tiling->packs) {
        const vox_rearrangement packing = tiled_packing(product, shape);
        seconds += vox_rearrange_seconds(device, &packing);
    }
    return seconds;
}
