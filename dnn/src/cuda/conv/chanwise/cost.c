/* Estimates a tiling's time from what one block does in its set-up and in each step. */
#include <math.h>
#include <stdlib.h>

#include "cuda/conv/chanwise/tiling.h"
#include "cuda/frame/cycles.h"

/* Fitted to timings of 5,800 tilings of real layers on an H100, within 10% on average. Work is in a
 * warp's instructions, and times are in clocks. */
static const struct {
    /* Fixed times, and the reduction's for each slice. */
    double launch, reduce_launch, reduce_slice;
    /* A block's set-up. `ramp` is the share of it that nothing hides. */
    double setup_work, table_work, filter_work, sum_work, band_work, ramp;
    double setup_time, bulk_setup_time, filter_time, fill_time;
    /* Staging a step in small copies, or in bulk. */
    double step_work, copy_work, skew_work, pixel_work, step_time, load_time;
    double bulk_work, bulk_step_work, bulk_step_time, pixel_time, row_time, piece_time,
        split_piece_time;
    /* Direct kernels. Products take more than one issue slot where registers share a bank. */
    double product_work, gradient_product_work, lone_product_work;
    double read_work, widen_work, roll_work, store_work, finish_work;
    /* Banded kernels. */
    double banded_step_work, banded_gradient_work, turn_work, drain_work, fold_work, banded_shared;
    /* A multiprocessor's units, and a warp that runs alone. */
    double matrix_time, shared_time, barrier_time, lone_work_time, lone_matrix_time;
    /* Memory. Shares add to the bytes of the tensors. */
    double bandwidth, halo_share, kept_share, shared_sector_share, short_run_bytes;
    double flight_bytes, ring_share, short_ring_share, sector_time, split_store_time, bulk_memory;
    /* How far things that could overlap wait for each other, and how evenly work spreads. */
    double unit_wait, matrix_wait, lone_wait, sector_wait, memory_wait, lockstep;
    double even_schedulers, even_processors, whole_waves;
} FIT = {
    .launch = 8530,
    .reduce_launch = 1270,
    .reduce_slice = 7.21,
    .setup_work = 42.4,
    .table_work = 10.2,
    .filter_work = 15.5,
    .sum_work = 10.8,
    .band_work = 10.2,
    .ramp = 2.28,
    .setup_time = 843,
    .bulk_setup_time = 226,
    .filter_time = 323,
    .fill_time = 0.0216,
    .step_work = 78.6,
    .copy_work = 12.3,
    .skew_work = 44.9,
    .pixel_work = 9.32,
    .step_time = 261,
    .load_time = 1100,
    .bulk_work = 119,
    .bulk_step_work = 1.36,
    .bulk_step_time = 12.1,
    .pixel_time = 0.809,
    .row_time = 4.86,
    .piece_time = 0.193,
    .split_piece_time = 0.503,
    .product_work = 1.17,
    .gradient_product_work = 1.18,
    .lone_product_work = 1.09,
    .read_work = 1.75,
    .widen_work = 0.51,
    .roll_work = 1.37,
    .store_work = 3.1,
    .finish_work = 1.8,
    .banded_step_work = 70.5,
    .banded_gradient_work = 2.55,
    .turn_work = 25.5,
    .drain_work = 108,
    .fold_work = 4.2,
    .banded_shared = 1.81,
    .matrix_time = 8.47,
    .shared_time = 0.348,
    .barrier_time = 48.6,
    .lone_work_time = 0.857,
    .lone_matrix_time = 3.88,
    .bandwidth = 1.06,
    .halo_share = 0.115,
    .kept_share = 0.199,
    .shared_sector_share = 1.59,
    .short_run_bytes = 10.1,
    .flight_bytes = 385,
    .ring_share = 0.167,
    .short_ring_share = 0.0355,
    .sector_time = 1.06,
    .split_store_time = 2.29,
    .bulk_memory = 0.752,
    .unit_wait = 1.28,
    .matrix_wait = 0.188,
    .lone_wait = 0.333,
    .sector_wait = 0.179,
    .memory_wait = 0.135,
    .lockstep = 0.114,
    .even_schedulers = 0.166,
    .even_processors = 0.12,
    .whole_waves = 0.227,
};

static const double CLOCK_RATE = 1.98e9;

enum { WARP = 32, SCHEDULERS = 4, SECTOR = 32, BANKS = 32 };

/* One block's. */
typedef struct work {
    double setup, setup_time;
    double step;
    double step_matrices; /* tensor-core instructions */
    double step_boxes;    /* the time of its bulk copies */
    double step_shared;   /* accesses to all banks of shared memory */
} work;

static double taps_of(const chanwise_job *job) {
    return (double)job->axis[0].taps * job->axis[1].taps * job->axis[2].taps;
}

/* The copy engine takes a box row by row, and is slower on rows that start inside a sector. */
static double box_time(const chanwise_job *job, vox_role role, const chanwise_tile *tile,
                       const chanwise_format *format) {
    if (!tile->box_bytes) return 0;
    if (format->pixel) return tile->box_bytes * FIT.pixel_time / (format->pixel * job->bytes);
    const bool splits = job->problem.operand[role].stride[3] * job->bytes % SECTOR != 0;
    return tile->box_bytes * (FIT.row_time / tile->row_pitch.value +
                              (FIT.piece_time + splits * FIT.split_piece_time) / 16);
}

static void add_staging(const chanwise_job *job, const chanwise_tiling *t, const chanwise_layout *l,
                        work *w) {
    const chanwise_arguments *a = &l->arguments;
    const double source = (double)a->source.batches * CHANWISE_BATCH / WARP;
    const double gradient = (double)a->gradient.batches * CHANWISE_BATCH / WARP;
    const double warps = (double)l->threads / WARP, planes = job->axis[0].down;
    const double scattered = l->source.pixel && a->source.channels < job->channels
                                 ? 16.0 / (l->source.pixel * job->bytes)
                                 : 0;
    const double copies = planes * source + gradient;
    const double taps = taps_of(job) * t->lanes * t->channels * job->summed;
    w->step +=
        warps * (t->bulk ? FIT.bulk_step_work : FIT.step_work) *
            (1 + (planes - 1 + job->is_gradient) / 3) +
        copies * (FIT.copy_work + l->source.skewed * FIT.skew_work + scattered * FIT.pixel_work);
    w->step += t->bulk * FIT.bulk_work;
    w->step_boxes = planes * box_time(job, job->source, &a->source, &l->source) +
                    box_time(job, VOX_Y, &a->gradient, &l->gradient);
    w->step_shared += a->stage_bytes / 128.0 + 2 * copies;
    w->setup += warps * FIT.setup_work + (source + gradient) * FIT.table_work;
    w->setup_time += t->bulk ? FIT.bulk_setup_time : FIT.setup_time;
    if (job->is_gradient) {
        const double positions = t->rows * t->columns;
        w->setup += taps / WARP * FIT.sum_work * (8 + positions * (t->banded ? 8 : 1));
        w->setup_time += 10 * positions;
    } else {
        w->setup += taps / WARP * FIT.filter_work;
        w->setup_time += ceil(taps / l->threads / 8) * FIT.filter_time;
    }
}

/* The passes that shared memory makes when each thread of the first warp reads `bytes`. */
static int read_passes(const chanwise_job *job, const chanwise_tiling *t, const chanwise_layout *l,
                       int bytes) {
    const chanwise_tile *tile = &l->arguments.source;
    const int pixel = l->source.pixel, rows_first = l->arguments.rows_first;
    const int lane = job->channels_first ? 0 : 2, first = job->channels_first;
    int count[3], pitch[3], at[3] = {0};
    count[lane] = t->lanes;
    pitch[lane] = pixel ? t->channels * job->bytes : (int)tile->channel_pitch.value;
    count[first + !rows_first] = t->rows;
    pitch[first + !rows_first] = advance(job->axis[1], t->height) * (int)tile->row_pitch.value;
    count[first + rows_first] = t->columns;
    pitch[first + rows_first] = advance(job->axis[2], t->width) * (pixel ? pixel : 1) * job->bytes;
    const int together = WARP * 4 / (int)vox_max(bytes, 4);
    int passes = 0;
    for (int thread = 0, previous = -1; thread < WARP;) {
        char words[BANKS] = {0};
        int most = 0;
        for (const int end = thread + together; thread < end && at[2] < count[2]; thread++) {
            const int word = (at[0] * pitch[0] + at[1] * pitch[1] + at[2] * pitch[2]) / 4;
            if (word != previous) most = (int)vox_max(most, ++words[word % BANKS]);
            previous = word;
            for (int i = 0; ++at[i] == count[i] && i < 2; i++) at[i] = 0;
        }
        if (most == 0) break;
        passes += most;
    }
    return passes;
}

/* The elements in each of a thread's reads along a row, if neighbours start `step` apart. */
static int read_width(const chanwise_job *job, const chanwise_format *format, int step) {
    return format->pixel || format->skewed ? 1 : vox_lowest_bit(step | 16 / job->bytes);
}

static double finishing_work(const chanwise_job *job) {
    return FIT.finish_work * vox_finishing_instructions(&job->problem);
}

static void add_direct(const chanwise_job *job, const chanwise_tiling *t, const chanwise_layout *l,
                       work *w) {
    const chanwise_axis *axis = job->axis;
    const double turns = job->summed * (job->is_gradient ? 1 : l->parts);
    const double outputs = (double)t->channels * t->height * t->width;
    const double taps = turns * axis[0].taps * l->part_taps * axis[2].taps;
    const double products = outputs * taps / (axis[1].up * axis[2].up);
    const double rows = turns * axis[0].down * reach(with_taps(axis[1], l->part_taps), t->height);
    const int columns = (int)vox_min(reach(axis[2], t->width), (int64_t)t->width * axis[2].taps);
    const int width = read_width(job, &l->source, advance(axis[2], t->width));
    double reads = rows * ceil_div(l->source.margin % width + columns, width);
    double other = job->bytes == 2 ? rows * columns * t->channels * FIT.widen_work : 0;
    if (job->is_gradient) {
        reads += (double)t->height * t->width / read_width(job, &l->gradient, t->width);
        other += outputs * (lag_of(axis[0]) * FIT.roll_work + (job->bytes == 2) * FIT.widen_work);
    }
    double passes = reads * read_passes(job, t, l, width * t->channels * job->bytes);
    if (!job->is_gradient) {
        const double filter_reads = l->resident ? 0 : taps * t->channels * job->sum_bytes / 16;
        other +=
            outputs * axis[0].up * (FIT.store_work / l->out_vector + 0.5 + finishing_work(job));
        reads += filter_reads;
        passes += filter_reads * (job->channels_first ? 4 : 2);
    }
    const double *rate = job->device->info.flops_per_s;
    const double product = job->bytes == 8     ? rate[1] / rate[2]
                           : !job->is_gradient ? FIT.product_work
                           : width > 1         ? FIT.gradient_product_work
                                               : FIT.lone_product_work;
    const double warps = (double)l->threads / WARP;
    w->step += warps * (products * product + reads * FIT.read_work + other + rows);
    w->step_shared += warps * passes;
}

static void add_banded(const chanwise_job *job, const chanwise_tiling *t, const chanwise_layout *l,
                       work *w) {
    const double warps = (double)l->threads / WARP, strips = t->width / 8.0;
    const double depth = job->axis[0].taps, height = job->axis[1].taps;
    const double turned = l->source.pixel ? l->arguments.stage_bytes / 512.0 : 0;
    const double *rate = job->device->info.flops_per_s;
    double matrices = strips * depth * height;
    if (job->is_gradient) {
        w->step += warps * strips * (height + 2 * depth) * FIT.banded_gradient_work;
        w->step_shared += warps * strips * (4 * height + 2);
    } else {
        matrices += strips * depth * (job->axis[1].taps % 2) / 2;
        w->step +=
            warps * (ceil(4 * strips / l->out_vector) * FIT.drain_work +
                     4 * strips * finishing_work(job) + l->folded * FIT.fold_work * depth * height);
        w->step_shared += warps * (2 * height * (strips + 1) + 10 * strips);
        w->setup += warps * FIT.band_work * depth * height;
    }
    w->step += warps * (matrices + FIT.banded_step_work) + turned * FIT.turn_work;
    w->step_matrices += warps * matrices * fmax(1, 14 * rate[1] / rate[0]);
    w->step_shared = (w->step_shared + 8 * turned) * FIT.banded_shared;
}

/* The time of two things that overlap in part: the larger, plus a `share` of the smaller where
 * they are equal, and less of it as they part. */
static double blend(double a, double b, double share) {
    const double larger = a > b ? a : b, smaller = a > b ? b : a;
    return larger + share * smaller * smaller / larger;
}

/* Rounds up, less the share `even` of the difference. */
static double soft_ceil(double x, double even) { return ceil(x) - even * (ceil(x) - fmax(x, 1)); }

/* The clocks in which a multiprocessor finishes that many blocks side by side. */
static double wave_time(const chanwise_tiling *t, const chanwise_layout *l, const work *w,
                        double blocks, double steps) {
    const double warps = (double)l->threads / WARP;
    const double share = soft_ceil(blocks * warps / SCHEDULERS, FIT.even_schedulers) / warps;
    const double issue = w->step * share, matrices = w->step_matrices * FIT.matrix_time * share;
    const double lone =
        (w->step * FIT.lone_work_time + w->step_matrices * FIT.lone_matrix_time) / warps +
        (t->bulk ? FIT.bulk_step_time : FIT.step_time) + FIT.barrier_time * warps;
    const double moving = blend(issue, w->step_shared * blocks * FIT.shared_time, FIT.unit_wait);
    const double busy =
        blend(moving, matrices, FIT.matrix_wait) + FIT.lockstep * fmin(moving, matrices) / blocks;
    const double fed = blend(busy, fmax(lone, w->step_boxes * blocks), FIT.lone_wait);
    const double step = fmax(fed, FIT.load_time / (t->stages - 1));
    return steps * step + w->setup * (share + FIT.ramp / warps) + w->setup_time +
           FIT.fill_time * blocks * fmin(t->stages - 1, steps) * l->arguments.stage_bytes;
}

static double block_steps(const chanwise_job *job, const chanwise_layout *l) {
    const chanwise_arguments *a = &l->arguments;
    const double runs = (double)a->blocks[3].value / job->spacing;
    const double skipped = job->is_gradient ? 0 : 1 / runs;
    return a->run + lag_of(job->axis[0]) * (1 - skipped);
}

static double resident_blocks(const chanwise_job *job, const chanwise_layout *l) {
    const int64_t by_memory =
        (int64_t)(job->device->info.shared_bytes + 1024) / (l->shared_bytes + 1024);
    return (double)vox_min(vox_min(by_memory, 32), l->most_threads / l->threads);
}

static double compute_time(const chanwise_job *job, const chanwise_tiling *t,
                           const chanwise_layout *l) {
    work w = {0};
    add_staging(job, t, l, &w);
    (t->banded ? add_banded : add_direct)(job, t, l, &w);
    const vox_device_info *info = &job->device->info;
    const double resident = resident_blocks(job, l);
    const double blocks = (double)vox_ceil_div(l->blocks, info->processors);
    const double full = floor(blocks / resident), rest = blocks - full * resident;
    const double steps = block_steps(job, l);
    const double time = (full > 0 ? full * wave_time(t, l, &w, resident, steps) : 0) +
                        (rest > 0 ? wave_time(t, l, &w, rest, steps) : 0);
    return time * soft_ceil((double)l->blocks / info->processors, FIT.even_processors) / blocks;
}

/* Whether even the nearest elements of a block lie apart. */
static bool has_gaps(const vox_tensor *tensor) {
    return llabs(tensor->stride[vox_chanwise_is_channels_last(tensor) ? 1 : 4]) > 1;
}

/* The bytes in a row that a block touches together. */
static double run_bytes(const vox_tensor *tensor, int channels, int columns) {
    const double size = (double)vox_dtype_size(tensor->dtype);
    if (has_gaps(tensor)) return size / 2;
    if (!vox_chanwise_is_channels_last(tensor))
        return size * (columns >= tensor->size[4] ? 8.0 * columns : columns);
    return size * channels * (channels >= tensor->size[1] ? columns : 1);
}

static double tensor_bytes(const vox_tensor *tensor) {
    return (double)vox_tensor_elements(tensor) * (double)vox_dtype_size(tensor->dtype);
}

/* The sectors that one warp's store touches, over the least that its bytes could. */
static double store_spread(const chanwise_job *job, const chanwise_tiling *t,
                           const chanwise_layout *l) {
    const double size = (double)vox_dtype_size(job->problem.operand[job->output].dtype);
    if (has_gaps(&job->problem.operand[job->output])) return SECTOR / size;
    const int inner = job->channels_first ? job->channels : job->size[2];
    const int taken = job->channels_first ? t->lanes * t->channels : t->columns * t->width;
    const double run = size * fmin(taken, inner);
    const bool aligned = ((int64_t)run | (int64_t)(inner * size)) % SECTOR == 0;
    const double ends = aligned ? 1 : fmax(1 + SECTOR / 2.0 / run, SECTOR / run);
    if (job->channels_first || t->banded) return ends;
    return ends * fmin(t->width * size, SECTOR) / (l->out_vector * size);
}

/* The share of the output's sectors that two blocks divide between them. */
static double shared_sectors(const chanwise_job *job, const chanwise_tiling *t, double run) {
    const bool divides = job->channels_first && t->lanes * t->channels < job->channels;
    const bool aligned =
        (int)run % SECTOR == 0 && (int64_t)job->channels * job->bytes % SECTOR == 0;
    return divides && !aligned ? fmin(SECTOR / run, 1) : 0;
}

static double memory_time(const chanwise_job *job, const chanwise_tiling *t,
                          const chanwise_layout *l) {
    const vox_device_info *info = &job->device->info;
    const chanwise_tile *tile = &l->arguments.source;
    const vox_tensor *source = &job->problem.operand[job->source];
    const vox_tensor *output = &job->problem.operand[job->output];
    const double read = tensor_bytes(source), written = tensor_bytes(output);
    const double staged =
        fmax(read, (double)l->blocks * block_steps(job, l) * job->axis[0].down * tile->channels *
                       fmin(tile->rows, (double)source->size[3]) *
                       fmin(tile->columns, (double)source->size[4]) * job->bytes);
    const double read_run = run_bytes(source, tile->channels, tile->columns);
    const double written_run = run_bytes(output, t->lanes * t->channels, t->columns * t->width);
    /* Some outputs are still in the cache when the kernel ends. */
    const double kept =
        job->is_gradient ? 0 : FIT.kept_share * fmin(written, (double)info->cache_bytes);
    const double bytes = vox_problem_bytes(&job->problem) - kept +
                         FIT.halo_share * (staged - read) +
                         written * shared_sectors(job, t, written_run) * FIT.shared_sector_share +
                         FIT.short_run_bytes * (read / read_run + written / written_run);
    const double split = job->is_gradient ? FIT.sector_time * SECTOR / 2 / written_run
                                          : FIT.split_store_time * (store_spread(job, t, l) - 1);
    const double sectors = (staged * (1 + SECTOR / 2.0 / read_run) + written) * FIT.sector_time *
                               (t->bulk ? FIT.bulk_memory : 1) +
                           written * split;
    const double waves = (double)l->blocks / info->processors;
    const double balance = 1 + FIT.whole_waves * (ceil(waves) / waves - 1);
    /* Memory needs enough loads in flight, but a long queue lets halos drop out of the cache. */
    const double in_flight = fmin(resident_blocks(job, l), ceil(waves)) * l->arguments.stage_bytes *
                             fmin(t->stages - 1, block_steps(job, l));
    const double queueing = 1 + (t->stages == 2) * FIT.short_ring_share +
                            FIT.flight_bytes / in_flight +
                            FIT.ring_share * in_flight / (double)info->shared_bytes;
    return balance * blend(queueing * bytes * CLOCK_RATE / (info->bytes_per_s * FIT.bandwidth),
                           sectors / SECTOR / info->processors, FIT.sector_wait);
}

double vox_chanwise_seconds(const chanwise_job *job, const chanwise_tiling *t,
                            const chanwise_layout *l) {
    const double time =
        FIT.launch + blend(compute_time(job, t, l), memory_time(job, t, l), FIT.memory_wait);
    if (!job->is_gradient) return time / CLOCK_RATE;
    const vox_partials partials = vox_chanwise_partials(job, l);
    return (time + FIT.reduce_launch + FIT.reduce_slice * (double)l->slices) / CLOCK_RATE +
           vox_reduce_seconds(job->device, &job->problem, &partials);
}
