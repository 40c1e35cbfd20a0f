/* Estimates a tiling's time from what one block does in its set-up and in each step. */
#include "cuda/conv/chanwise/family.h"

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
    if (format->pixel) return tile->box_bytes * job->fit->pixel_time / (format->pixel * job->bytes);
    const bool splits = job->problem.operand[role].stride[3] * job->bytes % SECTOR != 0;
    return tile->box_bytes * (job->fit->row_time / tile->row_pitch.value +
                              (job->fit->piece_time + splits * job->fit->split_piece_time) / 16);
}

static void add_staging(const chanwise_job *job, const chanwise_choice *c, const chanwise_tiling *t,
                        work *w) {
    const chanwise_argument *a = &t->argument;
    const double source = (double)a->source.batches * CHANWISE_BATCH / WARP;
    const double gradient = (double)a->gradient.batches * CHANWISE_BATCH / WARP;
    const double warps = (double)t->threads / WARP, planes = job->axis[0].down;
    const double scattered = t->source.pixel && a->source.channels < job->channels
                                 ? 16.0 / (t->source.pixel * job->bytes)
                                 : 0;
    const double copies = planes * source + gradient;
    const double taps = taps_of(job) * c->lanes * c->channels * job->summed;
    w->step += warps * (c->uses_tma ? job->fit->tma_step_work : job->fit->step_work) *
                   (1 + (planes - 1 + job->gradient) / 3) +
               copies * (job->fit->copy_work + t->source.skewed * job->fit->skew_work +
                         scattered * job->fit->pixel_work);
    w->step += c->uses_tma * job->fit->tma_work;
    w->step_boxes = planes * box_time(job, job->source, &a->source, &t->source) +
                    box_time(job, VOX_Y, &a->gradient, &t->gradient);
    w->step_shared += a->stage_bytes / 128.0 + 2 * copies;
    w->setup += warps * job->fit->setup_work + (source + gradient) * job->fit->table_work;
    w->setup_time += c->uses_tma ? job->fit->tma_setup_time : job->fit->setup_time;
    if (job->gradient) {
        const double positions = c->rows * c->columns;
        w->setup += taps / WARP * job->fit->sum_work * (8 + positions * (c->banded ? 8 : 1));
        w->setup_time += 10 * positions;
    } else {
        w->setup += taps / WARP * job->fit->filter_work;
        w->setup_time += ceil(taps / t->threads / 8) * job->fit->filter_time;
    }
}

/* The passes that shared memory makes when each thread of the first warp reads `bytes`. */
static int read_passes(const chanwise_job *job, const chanwise_choice *c, const chanwise_tiling *t,
                       int bytes) {
    const chanwise_tile *tile = &t->argument.source;
    const int pixel = t->source.pixel, rows_first = t->argument.rows_first;
    const int lane = job->channels_last ? 0 : 2, first = job->channels_last;
    int count[3], pitch[3], at[3] = {0};
    count[lane] = c->lanes;
    pitch[lane] = pixel ? c->channels * job->bytes : (int)tile->channel_pitch.value;
    count[first + !rows_first] = c->rows;
    pitch[first + !rows_first] = advance(job->axis[1], c->height) * (int)tile->row_pitch.value;
    count[first + rows_first] = c->columns;
    pitch[first + rows_first] = advance(job->axis[2], c->width) * (pixel ? pixel : 1) * job->bytes;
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
    return job->fit->finish_work * vox_finishing_instructions(&job->problem);
}

static void add_direct(const chanwise_job *job, const chanwise_choice *c, const chanwise_tiling *t,
                       work *w) {
    const chanwise_axis *axis = job->axis;
    const double turns = job->summed * (job->gradient ? 1 : t->parts);
    const double outputs = (double)c->channels * c->height * c->width;
    const double taps = turns * axis[0].taps * t->part_taps * axis[2].taps;
    const double products = outputs * taps / (axis[1].up * axis[2].up);
    const double rows = turns * axis[0].down * reach(with_taps(axis[1], t->part_taps), c->height);
    const int columns = (int)vox_min(reach(axis[2], c->width), (int64_t)c->width * axis[2].taps);
    const int width = read_width(job, &t->source, advance(axis[2], c->width));
    double reads = rows * ceil_div(t->source.margin % width + columns, width);
    double other = job->bytes == 2 ? rows * columns * c->channels * job->fit->widen_work : 0;
    if (job->gradient) {
        reads += (double)c->height * c->width / read_width(job, &t->gradient, c->width);
        other += outputs * (lag_of(axis[0]) + (job->bytes == 2) * job->fit->widen_work);
    }
    double passes = reads * read_passes(job, c, t, width * c->channels * job->bytes);
    if (!job->gradient) {
        const double filter_reads = t->resident ? 0 : taps * c->channels * job->sum_bytes / 16;
        other += outputs * axis[0].up *
                 (job->fit->store_work / t->out_vector + 0.5 + finishing_work(job));
        reads += filter_reads;
        passes += filter_reads * (job->channels_last ? 4 : 2);
    }
    const double *rate = job->device->info.flops_per_s;
    const double product = job->bytes == 8 ? rate[1] / rate[2] : job->fit->product_work;
    const double warps = (double)t->threads / WARP;
    w->step += warps * (products * product + reads * job->fit->read_work + other + rows);
    w->step_shared += warps * passes;
}

static void add_banded(const chanwise_job *job, const chanwise_choice *c, const chanwise_tiling *t,
                       work *w) {
    const double warps = (double)t->threads / WARP, strips = c->width / 8.0;
    const double depth = job->axis[0].taps, height = job->axis[1].taps;
    const double turned = t->source.pixel ? t->argument.stage_bytes / 512.0 : 0;
    const double *rate = job->device->info.flops_per_s;
    double matrices = strips * depth * height;
    if (job->gradient) {
        w->step += warps * strips * (height + 2 * depth) * job->fit->banded_gradient_work;
        w->step_shared += warps * strips * (4 * height + 2);
    } else {
        matrices += strips * depth * (job->axis[1].taps % 2) / 2;
        w->step += warps * (ceil(4 * strips / t->out_vector) * job->fit->drain_work +
                            4 * strips * finishing_work(job) +
                            t->overlaid * job->fit->overlay_work * depth * height);
        w->step_shared += warps * (2 * height * (strips + 1) + 10 * strips);
        w->setup += warps * job->fit->band_work * depth * height;
    }
    w->step += warps * (matrices + job->fit->banded_step_work) + turned * job->fit->turn_work;
    w->step_matrices += warps * matrices * fmax(1, 14 * rate[1] / rate[0]);
    w->step_shared = (w->step_shared + 8 * turned) * job->fit->banded_shared;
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
static double wave_time(const chanwise_job *job, const chanwise_choice *c, const chanwise_tiling *t,
                        const work *w, double blocks, double steps) {
    const double warps = (double)t->threads / WARP;
    const double share = soft_ceil(blocks * warps / SCHEDULERS, job->fit->even_schedulers) / warps;
    const double issue = w->step * share,
                 matrices = w->step_matrices * job->fit->matrix_time * share;
    const double lone =
        (w->step * job->fit->lone_work_time + w->step_matrices * job->fit->lone_matrix_time) /
            warps +
        (c->uses_tma ? job->fit->tma_step_time : job->fit->step_time) +
        job->fit->barrier_time * warps;
    const double moving =
        blend(issue, w->step_shared * blocks * job->fit->shared_time, job->fit->unit_wait);
    const double busy = blend(moving, matrices, job->fit->matrix_wait) +
                        job->fit->lockstep * fmin(moving, matrices) / blocks;
    const double fed = blend(busy, fmax(lone, w->step_boxes * blocks), job->fit->lone_wait);
    const double step = fmax(fed, job->fit->load_time / (c->stages - 1));
    return steps * step + w->setup * (share + job->fit->ramp / warps) + w->setup_time +
           job->fit->fill_time * blocks * fmin(c->stages - 1, steps) * t->argument.stage_bytes;
}

static double block_steps(const chanwise_job *job, const chanwise_tiling *t) {
    const chanwise_argument *a = &t->argument;
    const double runs = (double)a->blocks[3].value / job->spacing;
    const double skipped = job->gradient ? 0 : 1 / runs;
    return a->run + lag_of(job->axis[0]) * (1 - skipped);
}

static double resident_blocks(const chanwise_job *job, const chanwise_tiling *t) {
    const int64_t by_memory =
        (int64_t)(job->device->info.shared_bytes + 1024) / (t->shared_bytes + 1024);
    return (double)vox_min(vox_min(by_memory, 32), t->most_threads / t->threads);
}

static double compute_time(const chanwise_job *job, const chanwise_choice *c,
                           const chanwise_tiling *t) {
    work w = {0};
    add_staging(job, c, t, &w);
    (c->banded ? add_banded : add_direct)(job, c, t, &w);
    const vox_device_info *info = &job->device->info;
    const double resident = resident_blocks(job, t);
    const double blocks = (double)vox_ceil_div(t->blocks, info->processors);
    const double full = floor(blocks / resident), rest = blocks - full * resident;
    const double steps = block_steps(job, t);
    const double time = (full > 0 ? full * wave_time(job, c, t, &w, resident, steps) : 0) +
                        (rest > 0 ? wave_time(job, c, t, &w, rest, steps) : 0);
    return time * soft_ceil((double)t->blocks / info->processors, job->fit->even_processors) /
           blocks;
}

/* Whether even the nearest elements of a block lie apart. */
static bool has_gaps(const vox_tensor *tensor) {
    return llabs(tensor->stride[chanwise_is_channels_last(tensor) ? 1 : 4]) > 1;
}

/* The bytes in a row that a block touches together. */
static double run_bytes(const vox_tensor *tensor, int channels, int columns) {
    const double size = (double)vox_dtype_size(tensor->dtype);
    if (has_gaps(tensor)) return size / 2;
    if (!chanwise_is_channels_last(tensor))
        return size * (columns >= tensor->size[4] ? 8.0 * columns : columns);
    return size * channels * (channels >= tensor->size[1] ? columns : 1);
}

static double tensor_bytes(const vox_tensor *tensor) {
    return (double)vox_tensor_elements(tensor) * (double)vox_dtype_size(tensor->dtype);
}

/* The sectors that one warp's store touches, over the least that its bytes could. */
static double store_spread(const chanwise_job *job, const chanwise_choice *c,
                           const chanwise_tiling *t) {
    const double size = (double)vox_dtype_size(job->problem.operand[job->output].dtype);
    if (has_gaps(&job->problem.operand[job->output])) return SECTOR / size;
    const int inner = job->channels_last ? job->channels : job->size[2];
    const int taken = job->channels_last ? c->lanes * c->channels : c->columns * c->width;
    const double run = size * fmin(taken, inner);
    const bool aligned = ((int64_t)run | (int64_t)(inner * size)) % SECTOR == 0;
    const double ends = aligned ? 1 : fmax(1 + SECTOR / 2.0 / run, SECTOR / run);
    if (job->channels_last || c->banded) return ends;
    return ends * fmin(c->width * size, SECTOR) / (t->out_vector * size);
}

/* The share of the output's sectors that two blocks divide between them. */
static double shared_sectors(const chanwise_job *job, const chanwise_choice *c, double run) {
    const bool divides = job->channels_last && c->lanes * c->channels < job->channels;
    const bool aligned =
        (int)run % SECTOR == 0 && (int64_t)job->channels * job->bytes % SECTOR == 0;
    return divides && !aligned ? fmin(SECTOR / run, 1) : 0;
}

static double memory_time(const chanwise_job *job, const chanwise_choice *c,
                          const chanwise_tiling *t) {
    const vox_device_info *info = &job->device->info;
    const chanwise_tile *tile = &t->argument.source;
    const vox_tensor *source = &job->problem.operand[job->source];
    const vox_tensor *output = &job->problem.operand[job->output];
    const double read = tensor_bytes(source), written = tensor_bytes(output);
    const double staged =
        fmax(read, (double)t->blocks * block_steps(job, t) * job->axis[0].down * tile->channels *
                       fmin(tile->rows, (double)source->size[3]) *
                       fmin(tile->columns, (double)source->size[4]) * job->bytes);
    const double read_run = run_bytes(source, tile->channels, tile->columns);
    const double written_run = run_bytes(output, c->lanes * c->channels, c->columns * c->width);
    /* Some outputs are still in the cache when the kernel ends. */
    const double kept =
        job->gradient ? 0 : job->fit->kept_share * fmin(written, (double)info->cache_bytes);
    const double bytes = vox_problem_bytes(&job->problem) - kept +
                         job->fit->halo_share * (staged - read) +
                         written * shared_sectors(job, c, written_run) +
                         job->fit->short_run_bytes * (read / read_run + written / written_run);
    const double split = job->gradient ? SECTOR / 2.0 / written_run
                                       : job->fit->split_store_time * (store_spread(job, c, t) - 1);
    const double sectors = (staged * (1 + SECTOR / 2.0 / read_run) + written) *
                               (c->uses_tma ? job->fit->tma_memory : 1) +
                           written * split;
    const double waves = (double)t->blocks / info->processors;
    const double balance = 1 + job->fit->whole_waves * (ceil(waves) / waves - 1);
    /* Memory needs enough loads in flight, but a long queue lets halos drop out of the cache. */
    const double in_flight = fmin(resident_blocks(job, t), ceil(waves)) * t->argument.stage_bytes *
                             fmin(c->stages - 1, block_steps(job, t));
    const double queueing = 1 + (c->stages == 2) * job->fit->short_ring_share +
                            job->fit->flight_bytes / in_flight +
                            job->fit->ring_share * in_flight / (double)info->shared_bytes;
    return balance *
           blend(queueing * bytes * CLOCK_RATE / (info->bytes_per_s * job->fit->bandwidth),
                 sectors / SECTOR / info->processors, job->fit->sector_wait);
}

double chanwise_seconds(const chanwise_job *job, const chanwise_choice *c,
                        const chanwise_tiling *t) {
    const double time = job->fit->launch + blend(compute_time(job, c, t), memory_time(job, c, t),
                                                 job->fit->memory_wait);
    if (!job->gradient) return time / CLOCK_RATE;
    const vox_partials partials = chanwise_partials(job, t);
    return (time + job->fit->reduce_launch + job->fit->reduce_split * (double)t->splits) /
               CLOCK_RATE +
           vox_reduce_seconds(job->device, &job->problem, &partials);
}
