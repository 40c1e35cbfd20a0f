/* A step loads each unit of a multiprocessor, and is a chain of latencies for its warpgroup. The
 * time is a soft maximum of those and of the memory's. */
#include <limits.h>

#include "cuda/conv/rolling/family.h"

/* What a step, or a part of it, asks of each unit. */
typedef struct demand {
    double tensor, shared, issue, cache;
} demand;

/* A window or tile as runs of adjacent bytes, each of which starts at a multiple of `alignment`. */
typedef struct footprint {
    double runs, bytes, alignment;
} footprint;

static double blocks_touched(footprint f, double size) {
    return f.runs * (f.bytes + size - fmin(f.alignment, size)) / size;
}

/* The share of those blocks that the runs leave to others. */
static double blocks_shared(footprint f, double size) {
    return blocks_touched(f, size) - f.runs * f.bytes / size;
}

/* Windows start at sums of `column` and multiples of the window's channels. */
static footprint footprint_of(const vox_tensor *tensor, int channels, int rows, int columns,
                              int column) {
    const double bytes = (double)vox_dtype_size(tensor->dtype);
    const bool planar = vox_runs_along_width(tensor);
    const bool whole_rows = planar || tensor->stride[4] == channels;
    const int64_t starts = tensor->stride[3] | 128 |
                           (whole_rows ? column * tensor->stride[4] : channels | tensor->stride[4]);
    const double alignment = vox_lowest_bit(starts) * bytes,
                 all = (double)channels * rows * columns;
    const double run = llabs(tensor->stride[planar ? 4 : 1]) != 1 ? 1
                       : planar                                   ? columns
                       : whole_rows                               ? (double)channels * columns
                                                                  : channels;
    return (footprint){all / run, run * bytes, run > 1 ? alignment : bytes};
}

static footprint window_of(const rolling_job *job, const rolling_tiling *t) {
    const rolling_shape *s = &t->shape;
    return footprint_of(&job->problem.operand[job->source], t->stage.channels, t->stage.rows,
                        t->stage.columns, s->width.origin | 8 * s->patches * s->width.inputs);
}

/* L1 is what shared memory leaves, and each line in flight takes a place in it. */
static double cache_lines(const rolling_tiling *t) {
    enum { BOTH = 256 << 10, STEP = 32 << 10, SPARE = 4 << 10, RESERVED = 1 << 10 };
    const int64_t shared = vox_round_up(rolling_shared_bytes(t) + RESERVED - SPARE, STEP) + SPARE;
    return (double)(BOTH - shared) / 128;
}

static demand demand_of_load(const rolling_job *job, const rolling_tiling *t) {
    const vox_stage *stage = &t->stage;
    const footprint window = window_of(job, t);
    const double lines = blocks_touched(window, 128), accesses = vox_stage_accesses(stage);
    const double passes = stage->along_width ? (double)stage->run / stage->vector
                                             : accesses / vox_stage_rounds(stage);
    const int units = stage->octets * stage->rows * (stage->columns / stage->fold);
    const bool direct = stage->asynchronous && stage->vector == 8;
    demand d = {
        .shared = job->fit->line * lines * passes + job->fit->deposit * units * stage->pieces,
        .issue = job->fit->stage_issue +
                 accesses * (stage->asynchronous ? job->fit->copy_issue : job->fit->load_issue),
        .cache = job->fit->read_sector * blocks_touched(window, 32) + job->fit->read_line * lines};
    if (!stage->asynchronous)
        d.issue += job->fit->unit_issue * units / 128 * (2 * stage->pieces - 1);
    d.cache =
        hypot(d.cache, direct ? job->fit->scattered_copy * units / rolling_adjacent_units(stage)
                              : job->fit->line_in_flight * lines / cache_lines(t));
    return d;
}

static demand demand_of_stores(const rolling_job *job, const rolling_tiling *t) {
    const rolling_shape *s = &t->shape;
    const vox_tensor *output = &job->problem.operand[job->output];
    const int columns = 8 * s->patches * s->width.outputs, outputs = rolling_step_outputs(s);
    const footprint tile =
        footprint_of(output, s->channels, 8 * s->stacks * s->height.outputs * s->depth.outputs,
                     columns, columns);

    const bool along_width = vox_runs_along_width(output);
    const double bytes = (double)vox_dtype_size(output->dtype), access = bytes * s->vector;
    const double cell =
        (double)llabs(output->stride[4]) * s->width.outputs * (s->planar ? s->patches : 1) * bytes;
    footprint warp = along_width          ? (footprint){4, 7 * cell + access}
                     : cell <= 4 * access ? (footprint){1, 8 * cell}
                                          : (footprint){8, 4 * access};
    warp.alignment = fmin(tile.alignment, warp.bytes);
    const double stores =
        (double)outputs / s->vector * (job->problem.operand[VOX_RESIDUAL].dtype ? 2 : 1);
    const double sectors = 4 * stores * fmin(blocks_touched(warp, 32), 32);
    const double lines =
        4 * stores * fmin(blocks_touched(warp, 128), along_width ? 32 : cell / 16 + 1);
    return (demand){.shared = job->fit->store_line * lines + job->fit->store_sector * sectors,
                    .issue = job->fit->store_issue * stores +
                             job->fit->sum_issue * outputs * (0.5 + s->repairs) +
                             job->fit->finish_issue * outputs *
                                 vox_finishing_instructions(&job->problem),
                    .cache = job->fit->write_sector * sectors + job->fit->write_line * lines +
                             job->fit->shared_sector * blocks_shared(tile, 32) +
                             job->fit->shared_line * blocks_shared(tile, 64)};
}

static double soft_maximum(const double *values, int count, double softness) {
    double sum = 0;
    for (int i = 0; i < count; i++) sum += pow(values[i], softness);
    return pow(sum, 1 / softness);
}

typedef struct step_cost {
    double busy, chain; /* for the multiprocessor, and for the warpgroup */
    double item;        /* instructions that start an item */
} step_cost;

static step_cost cost_of_step(const rolling_job *job, const rolling_tiling *t) {
    const rolling_shape *s = &t->shape;
    const vox_stage *stage = &t->stage;
    const int stages = s->depth.count * s->parts;
    const int products = stage->pieces * (stage->pieces + 1) / 2;
    const int instructions = stages * products * ((s->chunks + 1) / 2) * s->patches * s->stacks;
    /* An instruction reads both operands from shared memory, at 128 bytes a cycle. */
    const double operands = job->fit->operand * instructions * (16 + s->columns / 4.0);
    const double tensor = fmax(job->fit->product * instructions * s->columns / 2, operands);

    const demand load = demand_of_load(job, t), stores = demand_of_stores(job, t);
    const double moves = stages * load.shared + stores.shared;
    const double issue =
        stages * load.issue + stores.issue +
        job->fit->sum_issue * rolling_sums(s) * (stage->pieces == 3 ? 1 + 2 * stages : 1);
    const double units[] = {tensor, operands + moves,
                            issue + job->fit->product_issue * instructions,
                            stages * load.cache + stores.cache};
    const int spans = stage->along_width ? stage->run / stage->vector : stage->run;
    return (step_cost){
        .busy = soft_maximum(units, 4, job->fit->unit_softness),
        .chain =
            hypot(job->fit->tensor_latency * tensor + job->fit->shared_latency * moves +
                      job->fit->issue_latency * issue + job->fit->stage_latency * stages +
                      job->fit->cache_latency * (stage->asynchronous ? 0 : stages * load.cache),
                  job->fit->load_latency * stages),
        .item = job->fit->item_issue + job->fit->aim_issue * vox_stage_rounds(stage) * spans};
}

static int warm_up_steps(const rolling_shape *s) { return (s->slots - 1) / s->depth.outputs; }

static void count_tiles(const rolling_job *job, rolling_tiling *t) {
    const rolling_shape *s = &t->shape;
    t->tile_rows = vox_ceil_div(job->size[3], 8 * (int64_t)s->stacks * s->height.outputs);
    t->tile_columns = vox_ceil_div(job->size[4], 8 * (int64_t)s->patches * s->width.outputs);
    t->steps = (int)vox_ceil_div(job->size[2] + s->depth.lead, s->depth.outputs);
    const int64_t ahead = s->depth.origin + s->depth.count - 1 + vox_frame_count(&job->problem);
    t->lowest = job->problem.padding[0] != VOX_PAD_ZEROS
                    ? -warm_up_steps(s)
                    : -(int)vox_min(warm_up_steps(s), vox_max(ahead, 0) / s->depth.inputs);
}

static double cycles_to_load_filter(const rolling_job *job, const rolling_tiling *t) {
    if (t->shape.packed) return job->fit->packed_byte * t->filter_bytes;
    const double units = t->filter_bytes / 16.0 / t->stage.pieces;
    return job->fit->pack_unit * units + job->fit->pack_round * units / (128 * t->shape.warpgroups);
}

/* Most of what neighbouring windows and slices read again is still in L2. */
static double memory_seconds(const rolling_job *job, const rolling_tiling *t, double steps) {
    const double read = steps * t->slices * t->shape.depth.count * t->shape.parts * 64 *
                        blocks_touched(window_of(job, t), 64);
    return (job->bytes + job->fit->reread * read) / job->device->info.bytes_per_s;
}

double rolling_seconds(const rolling_job *job, rolling_tiling *t) {
    enum { TRIES = 7 };
    const vox_device_info *info = &job->device->info;
    const double clock = 1 / vox_cycle_seconds(info);
    const int groups = t->shape.warpgroups;
    count_tiles(job, t);
    const int64_t tiles = job->size[0] * t->tile_rows * t->tile_columns;
    const int64_t most_blocks = vox_max(info->processors / t->slices, 1);
    const int64_t fewest_runs = t->shape.repairs ? vox_ceil_div(t->steps, ROLLING_REPAIRED_RUN) : 0;
    const step_cost step = cost_of_step(job, t);

    /* Cuts the depth so as to fill the blocks once, or each warpgroup a few times. */
    double least = INFINITY, limits[3] = {0};
    for (int64_t i = 0; i < TRIES; i++) {
        const int64_t wanted = i < 2 ? i * most_blocks : (i - 1) * most_blocks * groups;
        const int64_t run =
            vox_ceil_div(t->steps, vox_max(vox_max(wanted / tiles, 1), fewest_runs));
        const int64_t runs = vox_ceil_div(t->steps, run), items = tiles * runs;
        if (items > INT_MAX / 2) continue;
        const int64_t blocks = vox_min(items, most_blocks), each = vox_ceil_div(items, blocks);
        const double length =
            (double)run +
            (double)(warm_up_steps(&t->shape) * (runs - 1) - t->lowest) / (double)runs;
        const double busy = (double)each * (length * step.busy + step.item);
        const double chain = (double)vox_ceil_div(each, groups) *
                             (length * step.chain + job->fit->issue_latency * step.item);
        const double rough = vox_overlapped((double[]){busy, chain}, 2);
        if (rough >= least) continue;
        least = rough;
        limits[0] = busy, limits[1] = chain, limits[2] = (double)items * length;
        t->run = (int)run, t->runs = runs, t->blocks = blocks;
    }
    if (!isfinite(least)) return least;
    const double waves = (double)vox_ceil_div(t->blocks * t->slices, info->processors);
    limits[2] = memory_seconds(job, t, limits[2]) * clock / waves;
    return (job->fit->start + t->shape.packed * job->fit->packed_start +
            waves * (cycles_to_load_filter(job, t) + soft_maximum(limits, 3, job->fit->softness))) /
           clock;
}
