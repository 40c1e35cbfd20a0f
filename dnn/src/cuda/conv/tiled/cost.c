/* The tiled kernel's cost: the slowest of a multiprocessor's units in each stage, times the stages
 * of its busiest block. Figures are cycles, fitted to 500 timings of 120 problems on an H100. */
#include "cuda/conv/tiled/tiling.h"
#include "cuda/frame/cycles.h"

/* The tensor cores: their rate over the sustained one, a narrow instruction's wait for its
 * operands, and adding a short chain, with another consumer to fill the wait or alone. */
static const double TENSOR_SHARE = 1.37, OPERAND_CYCLES = 12;
static const double PIECE_CYCLES = 0.0613, LONE_CHAIN = 340, LONE_PIECE = 0.0626;
/* L2: each byte, bytes a cycle in lines that start anywhere, and one read of a filter by one block.
 */
static const double BYTE_CYCLES = 0.001, STRADDLING = 41.2, HOT_FILTER_CYCLES = 11.1;
/* From asking for a stage to having it; TRANSFER is the share of its own loading. */
static const double LOAD_LATENCY = 210, PAIR_LATENCY = 150, GATHER_LATENCY = 560, TRANSFER = 0.681;
/* A ring of three stages cannot ride out a miss in L2. */
static const double SHALLOW_RING = 1.08;
/* The producers, for each line, access, pixel or element. */
static const double TMA_LINE = 1.14, IM2COL_LINE = 1.16;
static const double COPY_ACCESS = 0.15, COPY_PIXEL = 4.32;
static const double STREAM_ACCESS = 0.225, STREAM_PIXEL = 1.75;
static const double GATHER_ELEMENT = 0.151, GATHER_PIECE = 0.0382;
/* Each stage and tile. */
static const double STAGE_CYCLES = 120, TILE_CYCLES = 22.4, PHASE_CYCLES = 650, SHIFT_CYCLES = 220;
/* Each output. */
static const double DIRECT_STORE = 0.146, SCATTERED_STORE = 1.18;
static const double SLAB_ELEMENT = 0.0464, SLAB_ACCESS = 0.153;
/* Each of its epilogue's instructions, and the share of those that another shift cannot hide. */
static const double FINISHING_INSTRUCTION = 0.02, UNHIDDEN_FINISHING = 0.25;
/* The whole call. UNHIDDEN is the share of the lesser of memory time and work that shows. */
static const double START_SECONDS = 4.6e-6, CLUSTER_SECONDS = 1.9e-6;
static const double BANDWIDTH_SHARE = 1.07, UNHIDDEN = 0.17;

static double tensor_cycles(const tiled_shape *shape) {
    const int products = shape->tf32 ? 2 : shape->pieces * (shape->pieces + 1) / 2;
    /* A narrow instruction waits for its operands from shared memory. */
    const double each =
        fmax(shape->tile_columns / 2.0 / TENSOR_SHARE, OPERAND_CYCLES + shape->tile_columns / 4.0);
    const double adding = shape->pieces == 1 ? 0
                          : shape->consumers > 1
                              ? PIECE_CYCLES * 64 * shape->tile_columns
                              : LONE_CHAIN + LONE_PIECE * 64 * shape->tile_columns;
    return (each * products * shape->fold * shape->depth / 16 + adding) * shape->blocks *
           shape->consumers;
}

/* What one side of a stage asks of the producers and of L2. */
typedef struct load {
    double tma, threads, bytes, straddling;
} load;

static load load_of(const tiled_product *product, const tiled_shape *shape, bool b) {
    const tiled_access *access = b ? &shape->b : &shape->a;
    const tiled_tensor *tensor = b ? &product->b : &product->a;
    const bool filter = access->mode == TILED_FILTER;
    const double count = b ? (double)shape->tile_columns / shape->cluster : TILED_ROWS(*shape);
    const double elements = count * shape->depth * (filter ? shape->fold * shape->pieces : 1);
    load l = {.bytes =
                  elements * (filter ? TILED_TERM_BYTES(*shape)
                                     : (double)vox_dtype_size(vox_input_dtype(product->problem)))};
    if (filter && shape->resident) return (load){0};
    if (access->mode == TILED_GATHER) {
        l.threads = elements * (GATHER_ELEMENT + GATHER_PIECE * (shape->pieces - 1));
    } else if (access->mode == TILED_COPY) {
        l.threads = elements * (COPY_ACCESS / access->vector + COPY_PIXEL / access->width);
    } else if (access->mode == TILED_STREAM) {
        l.threads = elements * (STREAM_ACCESS / access->vector + STREAM_PIXEL / access->width);
    } else {
        const bool planar = access->mode == TILED_PLANAR;
        const bool along_terms = filter && (product->conv.pass == VOX_FORWARD || shape->tf32);
        const int line = planar ? 64 : along_terms ? shape->depth : access->width;
        l.tma = elements / line * (access->mode == TILED_IM2COL ? IM2COL_LINE : TMA_LINE);
        if (!planar && tensor->channels > line && tensor->channels % 16) l.straddling = l.bytes;
    }
    return l;
}

static double stage_cycles(const tiled_product *product, const tiled_shape *shape) {
    const load a = load_of(product, shape, false), b = load_of(product, shape, true);
    const double latency = LOAD_LATENCY + (shape->cluster > 1 ? PAIR_LATENCY : 0);
    const double limits[] = {
        tensor_cycles(shape) * (shape->stages == 3 && shape->pieces == 1 ? SHALLOW_RING : 1),
        (a.straddling + b.straddling) / STRADDLING,
        a.tma + b.tma,
        a.threads + b.threads + (shape->producers > 1 ? GATHER_LATENCY / shape->teams : 0),
        (latency + TRANSFER * (a.tma + b.tma)) / (shape->stages - (shape->pieces > 1 ? 1 : 2)),
    };
    return STAGE_CYCLES + BYTE_CYCLES * (a.bytes + b.bytes) +
           vox_overlapped(limits, sizeof limits / sizeof *limits);
}

static double store_cycles(const tiled_product *product, const tiled_shape *shape) {
    const tiled_access *out = &shape->out;
    const bool scattered = product->gradient && !shape->partial && out->vector == 1 &&
                           product->out.matrix.digit_stride[0] != 1;
    const double each = scattered                   ? SCATTERED_STORE
                        : out->mode == TILED_DIRECT ? DIRECT_STORE
                                                    : SLAB_ELEMENT + SLAB_ACCESS / out->vector;
    return (3 - shape->consumers) * each * TILED_ROWS(*shape) * shape->tile_columns;
}

/* The epilogue's, for a tile. */
static double finishing_cycles(const tiled_product *product, const tiled_shape *shape) {
    if (shape->partial) return 0;
    return (3 - shape->consumers) * FINISHING_INSTRUCTION *
           vox_finishing_instructions(product->problem) * TILED_ROWS(*shape) * shape->tile_columns;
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
    const double cycle = vox_cycle_seconds(info);
    const double waves =
        ceil((double)tiling->schedule.items * shape->cluster / tiling->launch.grid[0]);
    const double longest = ceil((double)tiling->stages / tiling->schedule.splits.value);
    const double mean = longest * depth_share(product, shape) / (double)product->phases;
    const double stages = mean * waves + (product->phases > 1 ? mean : longest - mean);
    const double stage = stage_cycles(product, shape), finishing = finishing_cycles(product, shape);
    const double store = store_cycles(product, shape) + (1 - UNHIDDEN_FINISHING) * finishing;
    const double hidden = shape->shifts > 1 ? fmin(store, (mean * stage + store) / 2) : 0;
    const double overhead = TILE_CYCLES + UNHIDDEN_FINISHING * finishing +
                            (product->phases > 1 ? PHASE_CYCLES : 0) +
                            (shape->shifts > 1 ? SHIFT_CYCLES : 0);
    const double busy = stages * stage + waves * (overhead + store) - (waves - 1) * hidden;
    const double filter_reads =
        product->gradient || shape->resident ? 0 : (double)tiling->schedule.spans / shape->cluster;
    const double working = cycle * fmax(busy, filter_reads * HOT_FILTER_CYCLES);
    const double memory =
        vox_problem_bytes(product->problem) / (BANDWIDTH_SHARE * info->bytes_per_s);
    double seconds = START_SECONDS + fmax(working, memory) + UNHIDDEN * fmin(working, memory);
    if (shape->cluster > 1) seconds += CLUSTER_SECONDS;
    if (tiling->reduces) seconds += vox_reduce_seconds(device, product->problem, &tiling->partials);
    if (tiling->packs) {
        const vox_rearrangement packing = tiled_packing(product, shape);
        seconds += vox_rearrange_seconds(device, &packing);
    }
    return seconds;
}
