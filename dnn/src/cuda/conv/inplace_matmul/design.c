#include "cuda/conv/inplace_matmul/design.h"

#include <math.h>

#include "ops/conv/multiplier.cuh"

enum { REGISTERS = 1 << 16, MOST_REGISTERS = 255, RESERVED_SHARED_BYTES = 1024 };

static const vox_matmul_tile half_tiles[] = {
    {128, 8, 4, 1},   {128, 16, 4, 1}, {128, 32, 4, 1}, {128, 64, 4, 2},
    {128, 128, 2, 4}, {64, 64, 2, 2},  {32, 32, 2, 2},  {0}};
static const vox_matmul_tile double_tiles[] = {{128, 8, 4, 1},  {128, 16, 4, 1}, {128, 32, 4, 1},
                                               {128, 48, 4, 2}, {128, 64, 4, 2}, {128, 128, 2, 4},
                                               {64, 64, 2, 2},  {32, 32, 2, 2},  {0}};
static const vox_matmul_tile fma_tiles[] = {{128, 8, 4, 1},
                                            {128, 16, 2, 2},
                                            {128, 32, 1, 4},
                                            {128, 64, 1, 8},
                                            {64, 64, 1, 8},
                                            {32, 32, 1, 4},
                                            {0}};
static const vox_matmul_tile table_tiles[] = {{128, 8, 4, 1},  {128, 32, 1, 4}, {128, 64, 1, 8},
                                              {192, 64, 1, 8}, {32, 32, 1, 4},  {0}};

static const vox_matmul_tile mitchell_tiles[] = {{128, 8, 4, 1},  {128, 32, 2, 2}, {128, 64, 2, 4},
                                                 {192, 64, 4, 2}, {32, 32, 1, 4},  {0}};

static bool uses_table(const vox_matmul_shape *shape) { return shape->engine >= VOX_ENGINE_TABLE; }
static int sum_bytes(const vox_matmul_shape *shape) { return shape->element_bytes == 8 ? 8 : 4; }

static bool is_half_mma(const vox_matmul_shape *shape) {
    return shape->engine == VOX_ENGINE_MMA && shape->element_bytes == 2;
}

const vox_matmul_tile *vox_matmul_tiles(const vox_matmul_shape *shape) {
    if (shape->engine == VOX_ENGINE_MMA) return is_half_mma(shape) ? half_tiles : double_tiles;
    if (shape->engine == VOX_ENGINE_MITCHELL) return mitchell_tiles;
    return uses_table(shape) ? table_tiles : fma_tiles;
}

static int step_of(const vox_matmul_shape *shape) {
    if (!is_half_mma(shape)) return 16;
    return shape->image.vector == 8 && shape->factor.vector == 8 && shape->terms > 128 ? 64 : 32;
}

/* f32 always keeps its chains short. The others have bits to spare up to a few thousand terms. */
static int flush_steps_of(const vox_matmul_shape *shape, const vox_matmul_design *d) {
    const bool f32_output =
        shape->problem->operand[vox_problem_output(shape->problem)].dtype == VOX_F32;
    if (shape->element_bytes == 8) return 0;
    if (f32_output && !uses_table(shape)) return (is_half_mma(shape) ? 256 : 64) / d->step;
    return shape->terms / d->slices > (uses_table(shape) ? 4096 : 16384) ? 512 / d->step : 0;
}

static int staged_bytes(const vox_matmul_shape *shape, vox_matmul_access access, int lines,
                        int step) {
    const int bytes = shape->element_bytes;
    return bytes * (access.along_terms && VOX_READS_EITHER_ORDER(shape->engine)
                        ? vox_matmul_pitch(step, bytes) * lines
                        : vox_matmul_pitch(lines, bytes) * step);
}

/* At least the kernel's shared_memory, which it asserts. */
static int shared_bytes_of(const vox_matmul_shape *shape, const vox_matmul_design *d) {
    const int rows = d->tile.rows, columns = d->tile.columns, index = shape->wide ? 8 : 4;
    const int share = shape->wide || shape->argument.conv.frames.dtype ? 32 : 16;
    const int stage = staged_bytes(shape, shape->image, rows, d->step) +
                      staged_bytes(shape, shape->factor, columns, d->step);
    const int pipeline = d->stages * stage + rows * share + 2 * d->threads * (share + index);
    const int results = (rows + 2) * (columns + 1) * sum_bytes(shape);
    return (uses_table(shape) ? VOX_TABLE_BYTES : 0) + rows * 3 * index +
           (int)vox_max(pipeline, results);
}

static int accesses(const vox_matmul_design *d, vox_matmul_access access, int lines) {
    return (int)vox_ceil_div((int64_t)lines * d->step, (int64_t)access.vector * d->threads);
}

/* A bound on the registers that a thread needs so as not to spill. */
static int registers_of(const vox_matmul_shape *shape, const vox_matmul_design *d) {
    const uint32_t features = vox_problem_features(shape->problem);
    const int sums = d->tile.rows * d->tile.columns / d->threads * sum_bytes(shape) / 4;
    const int loads =
        accesses(d, shape->image, d->tile.rows) + accesses(d, shape->factor, d->tile.columns);
    const bool plain =
        !shape->wide && !(features & (VOX_FEATURE_PADDING_MODES | VOX_FEATURE_FRAMES));
    if (!plain || shape->device->info.sm < 80) return MOST_REGISTERS;
    return (int)vox_min(MOST_REGISTERS, sums * (d->flush_steps ? 2 : 1) +
                                            (shape->engine == VOX_ENGINE_FMA        ? 96
                                             : shape->engine == VOX_ENGINE_MITCHELL ? 80
                                                                                    : 64) +
                                            (loads > 16 ? 2 * loads : 0));
}

static int resident_of(const vox_matmul_shape *shape, const vox_matmul_design *d) {
    const int64_t shared = (int64_t)shape->device->info.shared_bytes + RESERVED_SHARED_BYTES;
    return (int)vox_min(REGISTERS / (d->threads * vox_round_up(registers_of(shape, d), 8)),
                        shared / (d->shared_bytes + RESERVED_SHARED_BYTES));
}

vox_matmul_design vox_matmul_design_of(const vox_matmul_shape *shape, vox_matmul_tile tile,
                                       int slices) {
    const vox_matmul_argument *a = &shape->argument;
    vox_matmul_design d = {
        .tile = tile,
        .slices = slices,
        .threads = 32 * tile.row_warps * tile.column_warps,
        .step = step_of(shape),
        .stages = 2,
        .blocks = vox_ceil_div(a->rows, tile.rows) * vox_ceil_div(a->columns, tile.columns) *
                  shape->phases * a->conv.groups,
    };
    d.flush_steps = flush_steps_of(shape, &d);
    d.shared_bytes = shared_bytes_of(shape, &d);
    d.resident = resident_of(shape, &d);

    /* A third stage is worth having unless it leaves too few warps. */
    vox_matmul_design deeper = d;
    deeper.stages = 3;
    deeper.shared_bytes = shared_bytes_of(shape, &deeper);
    deeper.resident = resident_of(shape, &deeper);
    return deeper.resident == d.resident || deeper.resident * d.threads >= 512 ? deeper : d;
}

vox_partials vox_matmul_partials(const vox_matmul_shape *shape, int slices) {
    const bool channels_last = shape->problem->pass == VOX_BACKWARD_FILTER
                                   ? shape->channels_innermost
                                   : !shape->target_along_rows;
    return vox_partials_dense(shape->problem, channels_last ? VOX_NDHWC : VOX_NCDHW, slices,
                              slices);
}

/* Times on one multiprocessor of an H100. */
static const double IMAGE_ACCESS_SECONDS = 8.1e-11, FACTOR_ACCESS_SECONDS = 1e-11;
static const double OUTPUT_SECONDS = 2.2e-10, STEP_SECONDS = 1.3e-7, BLOCK_SECONDS = 5.5e-8;
static const double STEP_LATENCY = 1.8e-7, BLOCK_LATENCY = 1.2e-6;
static const double LINE_SECONDS = 3.5e-10,
                    SCATTER_SECONDS = 2e-9; /* of 128 bytes, and one write */
static const double MMA_SHARE = 0.46, F64_SPEEDUP = 3.16;
static const double START_SECONDS = 5.2e-6, BANDWIDTH_SHARE = 0.977, UNHIDDEN = 0.0695;

/* Multiply-adds a second on one multiprocessor. */
static double product_rate(const vox_matmul_shape *shape) {
    const vox_device_info *info = &shape->device->info;
    const double *peak = info->flops_per_s, each = 0.5 / info->processors;
    if (shape->engine == VOX_ENGINE_TABLE) return 0.21 * peak[1] * each;
    if (shape->engine == VOX_ENGINE_MITCHELL) return 0.7 * peak[1] * each;
    if (is_half_mma(shape)) return (info->sm == 90 ? MMA_SHARE : 0.9) * peak[0] * each;
    if (shape->element_bytes < 8) return 0.9 * peak[1] * each;
    return (info->sm == 80 || info->sm == 90 ? F64_SPEEDUP : 1) * peak[2] * each;
}

/* Reading one element, with its share of the lines of memory that a warp touches. */
static double element_seconds(const vox_matmul_shape *shape, vox_matmul_access access,
                              double access_seconds) {
    const double apart = access.step < INT64_MAX ? (double)access.step * shape->element_bytes : 0;
    return access_seconds / access.vector + LINE_SECONDS * fmin(apart / 128, 1);
}

double vox_matmul_seconds(const vox_matmul_shape *shape, const vox_matmul_design *d) {
    const vox_device *device = shape->device;
    const double rows = d->tile.rows, columns = d->tile.columns;
    const double steps = ceil(shape->mean_terms / d->step / d->slices);
    const double step =
        STEP_SECONDS +
        d->step * (rows * columns / product_rate(shape) +
                   rows * element_seconds(shape, shape->image, IMAGE_ACCESS_SECONDS) +
                   columns * element_seconds(shape, shape->factor, FACTOR_ACCESS_SECONDS));
    const double output =
        shape->scatters ? SCATTER_SECONDS / d->slices + OUTPUT_SECONDS : OUTPUT_SECONDS;
    const double busy = BLOCK_SECONDS + rows * columns * output + steps * step;
    const double alone = busy + BLOCK_LATENCY + steps * STEP_LATENCY / (d->stages - 1);

    /* Blocks that share a multiprocessor fill each other's waits. */
    const int64_t each = vox_ceil_div(d->blocks * d->slices, device->info.processors);
    const int64_t waves = each / d->resident, rest = each % d->resident;
    const double working = (double)waves * fmax(d->resident * busy, alone) +
                           (rest ? fmax((double)rest * busy, alone) : 0);
    const double memory =
        vox_problem_bytes(shape->problem) / (BANDWIDTH_SHARE * device->info.bytes_per_s);
    double seconds = START_SECONDS + fmax(working, memory) + UNHIDDEN * fmin(working, memory);
    if (d->slices > 1) {
        const vox_partials partials = vox_matmul_partials(shape, d->slices);
        seconds += vox_reduce_seconds(device, shape->problem, &partials);
    }
    return seconds;
}
