/* A step loads each unit of a multiprocessor, and is a chain of latencies for its warpgroup. The
 * time is a soft maximum of those and of the memory's. Figures are cycles of an H100. */
#include "cuda/rolling/cost.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

typedef struct step_cost {
    double tensor, shared, issue, cache; /* of the multiprocessor's units */
    double chain;
    double item; /* what starting an item adds to `issue` and `chain` */
} step_cost;

typedef struct rolling_fit {
    double line, store_line, store_sector, deposit, stage_issue, copy_issue, load_issue, unit_issue,
        store_issue, sum_issue, item_issue, aim_issue, cache_read, cache_write, cache_line,
        stage_latency, issue_latency, load_latency, tensor_latency, shared_latency, tensor, shared,
        issue, memory, softness, start, packed_start, packed_byte, pack_unit, pack_round;
} rolling_fit;

rolling_fit FIT = {
    .line = 1,
    .store_line = 1,
    .store_sector = 1,
    .deposit = 1,
    .stage_issue = 60,
    .copy_issue = 6,
    .load_issue = 5,
    .unit_issue = 8,
    .store_issue = 5,
    .sum_issue = 1,
    .item_issue = 100,
    .aim_issue = 20,
    .cache_read = 28,
    .cache_write = 20,
    .cache_line = 0.5,
    .stage_latency = 250,
    .issue_latency = 2.5,
    .load_latency = 1100,
    .tensor_latency = 1,
    .shared_latency = 0.5,
    .tensor = 1,
    .shared = 1,
    .issue = 1.3,
    .memory = 1.0,
    .softness = 4,
    .start = 4000,
    .packed_start = 2500,
    .packed_byte = 0.03,
    .pack_unit = 5,
    .pack_round = 400,
};

/* A window or tile as runs of adjacent bytes, each of which starts anywhere. */
typedef struct footprint {
    double runs, bytes;
} footprint;

static footprint footprint_of(const vox_tensor *tensor, double channels, double rows,
                              double columns) {
    const double bytes = (double)vox_dtype_size(tensor->dtype);
    const bool planar = vox_runs_along_width(tensor);
    const double inner = (double)llabs(tensor->stride[planar ? 4 : 1]);
    if (inner != 1) return (footprint){channels * rows * columns, bytes};
    if (planar) return (footprint){channels * rows, columns * bytes};
    if (tensor->stride[4] == (int64_t)channels)
        return (footprint){rows, channels * columns * bytes};
    return (footprint){rows * columns, channels * bytes};
}

/* The blocks of that size that the runs touch, if they start at multiples of `alignment`. */
static double blocks_touched(footprint f, double size, double alignment) {
    return f.runs * (f.bytes + size - fmin(alignment, size)) / size;
}

static double alignment_of(const vox_tensor *tensor, int64_t offset_elements) {
    const int64_t offsets = offset_elements | tensor->stride[3] | 128;
    return (double)((offsets & -offsets) * (int64_t)vox_dtype_size(tensor->dtype));
}

static step_cost cost_of_step(const rolling_job *job, const rolling_tiling *t) {
    const rolling_shape *s = &t->shape;
    const vox_stage *stage = &t->stage;
    const vox_tensor *source = &job->problem.operand[job->source];
    const vox_tensor *output = &job->problem.operand[job->output];
    const int stages = s->depth.count * s->parts,
              products = stage->pieces * (stage->pieces + 1) / 2;
    const int instructions = stages * products * ((s->chunks + 1) / 2) * s->patches * s->stacks;
    const double operands = 16 + s->columns / 4.0;

    const footprint in = footprint_of(source, stage->channels, stage->rows, stage->columns);
    const double in_alignment = alignment_of(
        source,
        (s->width.origin | 8 * s->patches * s->width.inputs) * source->stride[4] |
            (stage->along_width ? 0 : stage->channels * (s->parts > 1 || t->slices > s->cuts)));
    const double accesses = vox_stage_accesses(stage);
    const double passes = stage->along_width ? (double)stage->run / stage->vector
                                             : accesses / vox_stage_rounds(stage);
    const double in_lines = stages * blocks_touched(in, 128, in_alignment);
    const double in_sectors = stages * blocks_touched(in, 32, in_alignment);
    const int units = stages * stage->octets * stage->rows * (stage->columns / stage->fold);

    const int uses = job->problem.operand[VOX_RESIDUAL].dtype ? 2 : 1;
    const double stores = (double)rolling_step_outputs(s) / s->vector * uses;
    const double access = (double)vox_dtype_size(output->dtype) * s->vector;
    const bool along_width = vox_runs_along_width(output);
    const double cell = (double)llabs(output->stride[4]) * s->width.outputs *
                        (s->planar ? s->patches : 1) * access / s->vector;
    const footprint warp = along_width          ? (footprint){4, 7 * cell + access}
                           : cell <= 4 * access ? (footprint){1, 8 * cell}
                                                : (footprint){8, 4 * access};
    const int64_t out_step = along_width ? 8 * s->patches * s->width.outputs : s->channels;
    const double out_alignment = fmin(alignment_of(output, out_step), fmax(warp.bytes, access));
    const double out_sectors = 4 * stores * blocks_touched(warp, 32, out_alignment);
    const double out_lines =
        4 * stores *
        fmin(blocks_touched(warp, 128, out_alignment), along_width ? 32 : cell / 16 + 1);

    step_cost c = {.tensor = FIT.tensor * instructions * fmax(s->columns / 2.0, operands)};
    const double moves = FIT.line * in_lines * passes + FIT.deposit * units * stage->pieces / 8 +
                         FIT.store_line * out_lines + FIT.store_sector * out_sectors / 4;
    c.shared = FIT.shared * instructions * operands + moves;
    const double issue =
        stages *
            (FIT.stage_issue + accesses * (stage->asynchronous ? FIT.copy_issue : FIT.load_issue)) +
        (stage->asynchronous ? 0 : FIT.unit_issue * units / 128 * (2 * stage->pieces - 1)) +
        FIT.store_issue * stores +
        FIT.sum_issue * (rolling_sums(s) * (stage->pieces == 3 ? 1 + 2 * stages : 1) +
                         rolling_step_outputs(s) * (0.5 + s->repairs));
    c.issue = FIT.issue * (issue + 3 * instructions);
    c.cache = 32 * in_sectors / FIT.cache_read + 32 * out_sectors / FIT.cache_write +
              FIT.cache_line * (in_lines + out_lines);
    const int in_flight = stage->asynchronous ? s->stages - 1 : 1;
    c.chain = hypot(FIT.tensor_latency * c.tensor + FIT.shared_latency * moves +
                        FIT.issue_latency * issue + FIT.stage_latency * stages,
                    FIT.load_latency * stages / in_flight);
    c.item = FIT.item_issue +
             FIT.aim_issue * vox_stage_rounds(stage) * (stage->along_width ? passes : stage->run);
    return c;
}

static double soft_maximum(const double *values, int count) {
    double sum = 0;
    for (int i = 0; i < count; i++) sum += pow(values[i], FIT.softness);
    return pow(sum, 1 / FIT.softness);
}

static void count_tiles(const rolling_job *job, rolling_tiling *t) {
    const rolling_shape *s = &t->shape;
    const int64_t *size = job->size;
    t->tile_rows = vox_ceil_div(size[3], 8 * (int64_t)s->stacks * s->height.outputs);
    t->tile_columns = vox_ceil_div(size[4], 8 * (int64_t)s->patches * s->width.outputs);
    t->steps = (int)vox_ceil_div(size[2] + s->depth.lead, s->depth.outputs);
    const int warm_up = (s->slots - 1) / s->depth.outputs;
    const int64_t idle = s->depth.origin + s->depth.count - 1 + vox_frame_count(&job->problem);
    t->lowest = job->problem.padding[0] != VOX_PAD_ZEROS
                    ? -warm_up
                    : -(int)vox_min(warm_up, vox_max(idle, 0) / s->depth.inputs);
}

static double cycles_to_start(const rolling_tiling *t) {
    if (t->shape.packed) return FIT.start + FIT.packed_start + FIT.packed_byte * t->filter_bytes;
    const double units = t->filter_bytes / 16.0 / t->stage.pieces;
    return FIT.start + FIT.pack_unit * units + FIT.pack_round * units / (128 * t->shape.warpgroups);
}

double rolling_seconds(const rolling_job *job, rolling_tiling *t) {
    enum { TRIES = 7, FLOPS_PER_CYCLE = 4096 };
    const vox_device_info *info = &job->device->info;
    const double clock = info->flops_per_s[0] / FLOPS_PER_CYCLE / info->processors;
    const int groups = t->shape.warpgroups, warm_up = (t->shape.slots - 1) / t->shape.depth.outputs;
    count_tiles(job, t);
    const int64_t tiles = job->size[0] * t->tile_rows * t->tile_columns;
    const int64_t most_blocks = vox_max(info->processors / t->slices, 1);
    const int64_t fewest_runs = t->shape.repairs ? vox_ceil_div(t->steps, ROLLING_REPAIRED_RUN) : 1;
    const step_cost c = cost_of_step(job, t);
    const double memory = FIT.memory * job->bytes / info->bytes_per_s * clock;
    const double unit = soft_maximum((double[]){c.tensor, c.shared, c.issue, c.cache}, 4);

    /* Cuts the depth so as to fill the blocks once, or each warpgroup a few times. */
    double least = INFINITY;
    for (int64_t i = 0, previous = 0; i < TRIES; i++) {
        const int64_t wanted = i < 2 ? i * most_blocks : (i - 1) * most_blocks * groups;
        const int64_t run = vox_ceil_div(t->steps, vox_max(wanted / tiles, fewest_runs));
        const int64_t runs = vox_ceil_div(t->steps, run), items = tiles * runs;
        if (run == previous || items > INT_MAX / 2) continue;
        previous = run;
        const int64_t blocks = vox_min(items, most_blocks), each = vox_ceil_div(items, blocks);
        const double length =
            (double)run + (double)(warm_up * (runs - 1) - t->lowest) / (double)runs;
        const double waves = (double)vox_ceil_div(blocks * t->slices, info->processors);
        const double busy = (double)each * (length * unit + FIT.issue * c.item);
        const double chain =
            (double)vox_ceil_div(each, groups) * (length * c.chain + FIT.issue_latency * c.item);
        const double cycles = waves * cycles_to_start(t) +
                              soft_maximum((double[]){waves * busy, waves * chain, memory}, 3);
        if (cycles >= least) continue;
        least = cycles;
        t->run = (int)run, t->runs = runs, t->blocks = blocks;
    }
    return least / clock;
}
