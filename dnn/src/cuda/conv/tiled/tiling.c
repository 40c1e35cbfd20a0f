#include "cuda/conv/tiled/family.h"

/* Registers: of four threads together, of one, and what each role needs beside its data. */
enum {
    REGISTERS = 512,
    MOST_REGISTERS = 240,
    SPARE = 40,
    SPARE_FOR_PIECES = 16,
    TMA_REGISTERS = 40,
    COPYING_REGISTERS = 88,
    GATHERING_REGISTERS = 40,
    MOST_GATHERED = 64,
};

enum {
    LEAST_WIDTH = 16,
    MOST_LINE_BYTES = 128,
    MOST_HALO = 16,
    MOST_GATHERED_STAGES = 4,
    MOST_RESIDENT_BYTES = 96 << 10,
    MOST_ATOMS = 4,
    BARRIER_BYTES = 16 * TILED_MOST_STAGES + 16,
    MOST_COUNT = INT32_MAX - 4096,
};

/* The widest box that wastes no more channels than a narrower one would. */
static int box_width(int channels) {
    int width = 64;
    while (width > 16 && vox_round_up(channels, width) > vox_round_up(channels, 16) * 9 / 8)
        width /= 2;
    return width;
}

static void settle_accesses(const tiled_job *job, tiled_tiling *tiling) {
    tiled_shape *shape = &tiling->shape;
    const int b_width = vox_lowest_bit(shape->tile_columns | 64);
    const int a_width = job->gradient ? box_width(shape->channels) : shape->tile_k;
    shape->a = tiled_reading(job, shape, false, a_width);
    shape->b = job->gradient ? tiled_reading(job, shape, true, b_width)
                             : (tiled_access){.mode = TILED_FILTER, .vector = 8, .width = b_width};
    /* Narrow boxes spread a gather over all the producers' warps. */
    if (job->gradient && shape->a.mode == TILED_GATHER) shape->a.width = LEAST_WIDTH;
    if (shape->b.mode == TILED_GATHER) shape->b.width = LEAST_WIDTH;
    shape->out = tiled_writing(job, shape, &tiling->out);
    shape->residual = (tiled_access){.mode = TILED_DIRECT, .vector = 1, .linear = 1};
    if (job->conv.residual.dtype != VOX_ABSENT) shape->residual = tiled_adding(job, shape);
    tiling->packs =
        !job->gradient && (shape->pieces > 1 || shape->tf32 || !tiled_filter_is_readable(&job->b));
}

/* Elements of one side that each thread of a team of that many warps holds while it loads. */
static int gathered(const tiled_shape *shape, bool b, int warps) {
    const tiled_access *access = b ? &shape->b : &shape->a;
    const int elements =
        (b ? TILED_B_BYTES(*shape) : TILED_A_BYTES(*shape)) / TILED_TERM_BYTES(*shape);
    const int jobs = elements / (32 * access->width);
    return access->mode == TILED_GATHER ? (int)vox_ceil_div(jobs, warps) * access->width : 0;
}

/* Gives the consumers what their sums need, and fits the producers' work to the rest. */
static bool settle_registers(tiled_shape *shape) {
    const bool gathers = shape->a.mode == TILED_GATHER || shape->b.mode == TILED_GATHER;
    const bool copies = TILED_COPIES(shape->a.mode) || TILED_COPIES(shape->b.mode);
    const int sums = shape->atoms * shape->tile_columns / 2;
    const int held = shape->pieces > 1 ? 2 * sums + SPARE_FOR_PIECES : sums;
    shape->producers = gathers ? 2 : 1;
    const int consumers = shape->sets * shape->consumers;
    const int warpgroups = consumers + shape->producers;
    const int even = (int)vox_min(REGISTERS / warpgroups / 8 * 8, MOST_REGISTERS);
    const int least_left = gathers  ? GATHERING_REGISTERS + 16
                           : copies ? COPYING_REGISTERS
                                    : TMA_REGISTERS;
    const int most = (even * warpgroups - shape->producers * least_left) / consumers / 8 * 8;
    const int wanted = (int)vox_round_up(held + (gathers ? SPARE : 2 * SPARE), 8);
    const int consumer = (int)vox_max(vox_min(vox_min(wanted, most), MOST_REGISTERS), even);
    const int producer = (even * warpgroups - consumers * consumer) / shape->producers / 8 * 8;
    if (consumer > even) shape->consumer_registers = consumer, shape->producer_registers = producer;
    /* Storing by columns or from registers keeps addresses for each atom. */
    const int spare =
        SPARE + (shape->atoms == MOST_ATOMS && shape->out.mode != TILED_BY_ROWS ? 8 : 0);
    /* One instruction must also fit in the registers that a thread starts with. */
    if (held + spare > consumer || shape->tile_columns / 2 + SPARE > even) return false;
    for (shape->teams = shape->producers; shape->teams > 0; shape->teams--) {
        const int warps = 4 * shape->producers / shape->teams;
        const int elements = gathered(shape, false, warps) + gathered(shape, true, warps);
        if (!gathers || (elements <= MOST_GATHERED && elements + GATHERING_REGISTERS <= producer))
            return true;
    }
    return false;
}

/* All blocks would fetch a small filter from the same few slices of L2, which cannot keep up. It
 * stays in shared memory if every tile takes the same steps through it. */
static int resident_steps(const tiled_job *job, const tiled_shape *shape) {
    if (job->gradient || shape->partial || shape->cluster > 1 || shape->taps[0] > 1 ||
        job->phases > 1 || job->conv.groups > 1 || shape->columns > shape->tile_columns)
        return 0;
    const int64_t steps =
        job->taps / shape->box_taps * vox_ceil_div(shape->channels, shape->tile_k);
    return steps <= MOST_RESIDENT_BYTES / TILED_STEP_BYTES(*shape) ? (int)steps : 0;
}

static bool settle_stages(const vox_device *device, const tiled_job *job, tiled_tiling *tiling) {
    tiled_shape *shape = &tiling->shape;
    shape->resident = resident_steps(job, shape);
    const int fixed = shape->resident * TILED_STEP_BYTES(*shape) + TILED_SLABS_BYTES(*shape) +
                      TILED_TERMS_BYTES(*shape) + BARRIER_BYTES;
    shape->stages = (int)vox_min(
        ((int)device->info.shared_bytes - fixed) / TILED_STAGE_BYTES(*shape), TILED_MOST_STAGES);
    /* Loads through registers gain nothing from a deep ring, and need room in L1. */
    if (shape->producers > 1) shape->stages = (int)vox_min(shape->stages, MOST_GATHERED_STAGES);
    shape->stages -= shape->stages % shape->teams;
    tiling->launch = (vox_launch){
        .threads = 128U * (unsigned)(shape->sets * shape->consumers + shape->producers),
        .shared_bytes = (unsigned)(shape->stages * TILED_STAGE_BYTES(*shape) + fixed),
        .overlaps_previous = true,
    };
    return shape->stages >= (shape->pieces > 1 ? 2 : 3); /* one chain holds two stages at once */
}

/* Where the planes that a tile reads outgrow L2, tiles at one place in successive planes run
 * together. */
static int64_t planes_together(const vox_device *device, const tiled_job *job) {
    const tiled_tensor *a = &job->a;
    const int64_t bytes = a->pixels[2] * a->pixels[3] * a->channels * job->shape.taps[0] *
                          (int64_t)vox_dtype_size(vox_input_dtype(job->problem));
    const bool outgrows = job->shape.taps[0] > 1 && bytes > (int64_t)device->info.cache_bytes / 4;
    return outgrows && !job->gradient ? job->grid[0] * job->grid[1] : 1;
}

static bool settle_schedule(const vox_device *device, const tiled_job *job, int splits,
                            tiled_tiling *tiling) {
    const tiled_shape *shape = &tiling->shape;
    const int64_t *grid = job->grid, width = grid[3] + TILED_HALO(*shape);
    if ((double)grid[0] * (double)grid[1] * (double)grid[2] * (double)width > MOST_COUNT)
        return false;
    const bool planar = shape->a.mode == TILED_PLANAR || shape->b.mode == TILED_PLANAR;
    const int64_t segments = planar ? grid[0] : 1;
    const int64_t segment_pixels = grid[0] / segments * grid[1] * grid[2] * width;
    const int64_t segment_spans = vox_ceil_div(
        segment_pixels, job->gradient ? shape->tile_k : TILED_ROWS(*shape) - TILED_HALO(*shape));
    const int64_t spans = segments * segment_spans, planes = planes_together(device, job);
    const int64_t boxes = job->taps * vox_ceil_div(shape->channels, shape->a.width);
    const int64_t row_tiles =
        job->gradient ? vox_ceil_div(boxes * shape->a.width, TILED_ROWS(*shape)) : spans;
    const int64_t plane_tiles = vox_ceil_div(row_tiles, planes * shape->cluster);
    const int64_t column_tiles = vox_ceil_div(shape->columns, shape->tile_columns);
    const double items = (double)(column_tiles * job->conv.groups) * (double)job->phases *
                         (double)(planes * plane_tiles) * splits;
    if (items > MOST_COUNT || boxes * shape->a.width > MOST_COUNT) return false;
    tiling->tiles = (int64_t)items / splits * shape->cluster;
    tiling->k_tiles = job->gradient ? spans : boxes / shape->box_taps;
    tiling->schedule = (tiled_schedule){
        .items = (unsigned)items,
        .column_tiles = vox_divisor_of(column_tiles),
        .planes = vox_divisor_of(planes),
        .plane_tiles = vox_divisor_of(plane_tiles),
        .groups = vox_divisor_of(job->conv.groups),
        .splits = vox_divisor_of(splits),
        .grid = {vox_divisor_of(grid[1]), vox_divisor_of(grid[2]), vox_divisor_of(width)},
        .segment_spans = vox_divisor_of(segment_spans),
        .segment_pixels = (unsigned)segment_pixels,
        .spans = (unsigned)spans,
    };
    return true;
}

static bool share_a_factor(int64_t a, int64_t b) {
    for (int64_t factor = 2; factor <= a; factor++)
        if (a % factor == 0 && b % factor == 0) return true;
    return false;
}

/* Phases, and planes beside padding, differ in length. Each block meets all of them in turn if
 * their number and that of the blocks have no factor in common. */
static unsigned cluster_count(const vox_device *device, const tiled_job *job,
                              const tiled_tiling *tiling) {
    const tiled_schedule *schedule = &tiling->schedule;
    int64_t blocks = device->info.processors / tiling->shape.cluster;
    if (schedule->items <= blocks) return schedule->items;
    const bool skips = job->lower[0] < 0 && schedule->planes.value > 1;
    const int64_t period = job->phases * (skips ? schedule->planes.value : 1);
    while (period > 1 && share_a_factor(blocks, period * schedule->column_tiles.value)) blocks--;
    return (unsigned)blocks;
}

/* The tensor core truncates, which loses about 2^-25 of a sum with each instruction. A chain ends
 * before that rivals the output's own rounding, or the error of a plain f32 sum of all the terms.
 */
static int64_t longest_chain(const tiled_job *job, const tiled_tiling *tiling) {
    const tiled_shape *shape = &tiling->shape;
    const vox_dtype dtype = job->problem->operand[vox_problem_output(job->problem)].dtype;
    const int stage_terms = shape->tile_k * shape->box_taps;
    if (shape->pieces > 1) return tiling->k_tiles;
    const double rounding = dtype == VOX_BF16                 ? 16384
                            : dtype == VOX_F16 || shape->tf32 ? 4096
                                                              : 1024;
    const double instructions = fmax(rounding, 2 * sqrt((double)tiling->k_tiles * stage_terms));
    return vox_max((int64_t)instructions * 32 / TILED_TERM_BYTES(*shape) / stage_terms, 1);
}

bool tiled_settle(const vox_device *device, const tiled_job *job, const tiled_choice *choice,
                  tiled_tiling *tiling) {
    *tiling = (tiled_tiling){.shape = job->shape, .out = job->out};
    tiled_shape *shape = &tiling->shape;
    shape->sets = choice->sets;
    shape->consumers = choice->rows > 64 ? 2 / choice->sets : 1;
    shape->atoms = choice->rows / 64 / shape->consumers;
    if (TILED_ROWS(*shape) != choice->rows || shape->atoms > MOST_ATOMS) return false;
    shape->tile_columns = choice->columns;
    shape->tile_k = choice->tile_k;
    shape->box_taps = choice->box_taps;
    shape->pieces = choice->pieces;
    shape->tf32 = choice->pieces == 1 && vox_input_dtype(job->problem) == VOX_F32;
    shape->cluster = choice->cluster;
    if (TILED_TERM_BYTES(*shape) * shape->tile_k > MOST_LINE_BYTES) return false;
    shape->partial = choice->splits > 1;
    tiling->reduces =
        shape->partial || (vox_problem_features(job->problem) & VOX_FEATURE_BIAS_GRADIENT);
    shape->has_terms = !tiling->reduces && (job->conv.bias.dtype || job->conv.scale.dtype);
    if ((int64_t)(shape->box_taps - 1) * shape->dilation[2] > MOST_HALO) return false;
    if (tiling->reduces)
        tiling->partials = tiled_partials(job, shape->partial ? choice->splits : 0);
    tiling->partials.recomputes = shape->partial && shape->pieces == 3;
    if (shape->partial) tiling->out = tiled_partial_tensor(job, &tiling->partials);
    settle_accesses(job, tiling);
    const int b = shape->b.mode;
    const bool shares =
        (b == TILED_FILTER || b == TILED_FLAT || b == TILED_PLANAR) && device->info.processors > 1;
    if (shape->cluster > 1 && !shares) return false;
    if (!settle_registers(shape) || !settle_stages(device, job, tiling) ||
        !settle_schedule(device, job, choice->splits, tiling))
        return false;
    if (shape->sets > 1 && shape->pieces > 1) return false; /* short chains need company */
    tiling->least_splits = vox_ceil_div(tiling->k_tiles, longest_chain(job, tiling));
    tiling->launch.cluster[0] = (unsigned)shape->cluster;
    tiling->launch.grid[0] = cluster_count(device, job, tiling) * tiling->launch.cluster[0];
    return true;
}
