/* Estimates a tiling's time from what one block does in its set-up and in each step. */
#include <math.h>

#include "cuda/chanwise/tiling.h"

/* Fitted to timings of many tilings of real layers on an H100. */
static const struct {
    double launch_us, step_instructions, copy_instructions, read_instructions, store_instructions;
    double setup_instructions, table_instructions, filter_instructions, sum_instructions;
    double warps_to_hide, product_clocks, setup_latency, load_latency, step_latency;
    double halo_share, sector_clocks, short_run_bytes, bandwidth, overlap, whole_waves;
    double turn_instructions, drain_instructions, filter_latency, shared_share;
} vox_chanwise_fit = {3,    50,  12,   1.5, 3, 300,  50, 30,  4,  0.5, 3.3, 1500,
                      1300, 150, 0.15, 0.7, 8, 0.95, 3,  0.5, 14, 70,  900, 1.1};
#define FIT vox_chanwise_fit

enum { WARP = 32, SCHEDULERS = 4, SECTOR = 32 };

/* One block's work. Instructions count per warp. */
typedef struct work {
    double setup_instructions, setup_latency;
    double step_instructions;
    double step_arithmetic; /* clocks of one scheduler's f64 or tensor unit */
    double step_shared;     /* clocks of shared memory */
} work;

static double taps_of(const chanwise_job *job) {
    return (double)job->axis[0].taps * job->axis[1].taps * job->axis[2].taps;
}

static double copies_of(const chanwise_job *job, const chanwise_tile *tile,
                        const chanwise_format *format) {
    return (double)tile->bytes / (format->vector * job->bytes);
}

static double clock_rate(const vox_device_info *info) {
    (void)info;
    return 1.75e9;
}

static void add_staging(const chanwise_job *job, const chanwise_tiling *t, const chanwise_layout *l,
                        work *w) {
    const chanwise_arguments *a = &l->arguments;
    const double source = copies_of(job, &a->source, &l->source) / WARP;
    const double gradient = copies_of(job, &a->gradient, &l->gradient) / WARP;
    const double warps = (double)l->threads / WARP, planes = job->axis[0].down;
    const double rounds = planes * ceil(source / warps / 4) + ceil(gradient / warps / 4);
    const double taps = taps_of(job) * t->lanes * t->channels * job->summed;
    w->step_instructions +=
        warps * (FIT.step_instructions + 2 * rounds * FIT.copy_instructions) +
        (planes * source + gradient) * FIT.copy_instructions * (l->source.skewed ? 1 : 0.5);
    w->step_shared += 2.0 * a->stage_bytes / 128 + 2 * (planes * source + gradient);
    w->setup_instructions +=
        warps * FIT.setup_instructions + (source + gradient) * FIT.table_instructions;
    w->setup_latency += FIT.setup_latency;
    if (job->is_gradient) {
        w->setup_instructions +=
            taps * t->rows * t->columns / (is_banded(t) ? 2 : WARP) * FIT.sum_instructions;
        w->setup_latency += 10.0 * t->rows * t->columns;
    } else {
        w->setup_instructions += taps / WARP * FIT.filter_instructions;
        w->setup_latency += ceil(taps / l->threads / 16) * FIT.filter_latency;
    }
}

/* The accesses with which a thread reads `columns` of a row; neighbours start `step` apart. */
static double row_reads(const chanwise_job *job, const chanwise_format *format, int columns,
                        int step, double *bytes) {
    const int bits = step | 16 / job->bytes;
    const int width = format->pixel || format->skewed ? 1 : bits & -bits;
    const int reads = ceil_div(format->margin % width + columns, width);
    *bytes += reads * fmax(4, (format->pixel ? 1 : step) * job->bytes);
    return reads;
}

static void add_direct(const chanwise_job *job, const chanwise_tiling *t, const chanwise_layout *l,
                       work *w) {
    const chanwise_axis *axis = job->axis;
    const double turns = job->summed * (job->is_gradient ? 1 : l->parts);
    const double outputs = (double)t->channels * t->height * t->width;
    const double taps = turns * axis[0].taps * l->part_taps * axis[2].taps;
    const double products = outputs * taps / (axis[1].up * axis[2].up);
    const double rows = turns * axis[0].down * reach(with_taps(axis[1], l->part_taps), t->height);
    const int columns = reach(axis[2], t->width);
    double bytes = 0;
    double reads = rows * row_reads(job, &l->source, columns, advance(axis[2], t->width), &bytes);
    bytes *= rows * fmax(1, t->channels * job->bytes / 4.0);
    double other = job->bytes == 2 ? rows * columns * t->channels : 0;
    if (job->is_gradient) {
        reads += t->height * row_reads(job, &l->gradient, t->width, t->width, &bytes);
        other += outputs * (lag_of(axis[0]) + (job->bytes == 2));
    } else {
        other += outputs * axis[0].up * (FIT.store_instructions / l->out_vector + 0.5);
        if (t->kind == CHANWISE_STAGED) other += axis[0].up * (30 + outputs * job->bytes);
        const double filter_reads = l->resident ? 0 : taps * t->channels * job->sum_bytes / 16;
        reads += filter_reads;
        bytes += filter_reads * (job->channels_first ? 16 : 4);
    }
    const double warps = (double)l->threads / WARP;
    const double *rate = job->device->info.flops_per_s;
    w->step_instructions += warps * (products + reads * FIT.read_instructions + other + rows);
    w->step_arithmetic += job->bytes == 8 ? warps * products * rate[1] / rate[2] : 0;
    w->step_shared += warps * bytes * WARP / 128;
}

static void add_banded(const chanwise_job *job, const chanwise_tiling *t, const chanwise_layout *l,
                       work *w) {
    const double warps = (double)l->threads / WARP, strips = t->width / 8.0;
    const double depth = job->axis[0].taps, height = job->axis[1].taps;
    const double turned = l->source.pixel ? l->arguments.stage_bytes / 512.0 : 0;
    const double stores = job->is_gradient ? 0 : ceil(4 * strips / l->out_vector);
    const double *rate = job->device->info.flops_per_s;
    w->step_instructions += warps * (strips * (depth * height + 3 * height + 2 * depth) +
                                     stores * FIT.drain_instructions) +
                            turned * FIT.turn_instructions;
    w->step_arithmetic +=
        warps * strips * depth * height * FIT.product_clocks * fmax(1, 14 * rate[1] / rate[0]);
    w->step_shared += warps * (2 * height * (strips + 1) + 10 * strips) + 10 * turned;
    w->setup_instructions += warps * 8 * depth * height;
}

static double blend(double a, double b) {
    return pow(pow(a, FIT.overlap) + pow(b, FIT.overlap), 1 / FIT.overlap);
}

/* The clocks in which a multiprocessor finishes that many blocks side by side. */
static double wave_clocks(const chanwise_tiling *t, const chanwise_layout *l, const work *w,
                          double blocks, double steps) {
    const double warps = blocks * l->threads / WARP;
    const double share = (ceil(warps / SCHEDULERS) + FIT.warps_to_hide) * blocks / warps;
    const double busy = blend(fmax(w->step_instructions, w->step_arithmetic) * share,
                              w->step_shared * blocks * FIT.shared_share);
    const double step = blend(busy + FIT.step_latency / blocks, FIT.load_latency / (t->stages - 1));
    return steps * step + w->setup_instructions * share + w->setup_latency / sqrt(blocks);
}

static double block_steps(const chanwise_job *job, const chanwise_layout *l) {
    const chanwise_arguments *a = &l->arguments;
    const double runs = (double)a->blocks[3].value / job->spacing;
    const double skipped = job->is_gradient ? 0 : 1 / runs;
    return a->run + lag_of(job->axis[0]) * (1 - skipped);
}

static double compute_clocks(const chanwise_job *job, const chanwise_tiling *t,
                             const chanwise_layout *l) {
    work w = {0};
    add_staging(job, t, l, &w);
    (is_banded(t) ? add_banded : add_direct)(job, t, l, &w);
    const vox_device_info *info = &job->device->info;
    const int64_t by_memory = (int64_t)(info->shared_bytes + 1024) / (l->shared_bytes + 1024);
    const double resident = (double)vox_min(vox_min(by_memory, 32), l->most_threads / l->threads);
    const double blocks = (double)vox_ceil_div(l->blocks, info->processors);
    const double full = floor(blocks / resident), rest = blocks - full * resident;
    const double steps = block_steps(job, l);
    return full * wave_clocks(t, l, &w, resident, steps) +
           (rest > 0 ? wave_clocks(t, l, &w, rest, steps) : 0);
}

/* The bytes in a row that a block touches together. */
static double run_bytes(const vox_tensor *tensor, int channels, int columns) {
    const double size = (double)vox_dtype_size(tensor->dtype);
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
    if (job->is_gradient || t->kind == CHANWISE_STAGED) return 1;
    if (job->channels_first) {
        const double run = size * t->lanes * t->channels;
        const bool joined = t->lanes * t->channels >= job->channels && t->width == 1;
        const bool aligned = (int)run % SECTOR == 0 && (int)(job->channels * size) % SECTOR == 0;
        return joined || aligned ? 1 : 1 + SECTOR / run;
    }
    return is_banded(t) ? 1 : fmin(t->width * size, SECTOR) / (l->out_vector * size);
}

static double memory_seconds(const chanwise_job *job, const chanwise_tiling *t,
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
    const double bytes = vox_problem_bytes(&job->problem) + FIT.halo_share * (staged - read) +
                         FIT.short_run_bytes * (read / read_run + written / written_run);
    const double sectors =
        (staged * (1 + SECTOR / 2.0 / read_run) + written * store_spread(job, t, l)) / SECTOR;
    const double waves = (double)l->blocks / info->processors;
    const double balance = 1 + FIT.whole_waves * (ceil(waves) / waves - 1);
    return balance * blend(bytes / (info->bytes_per_s * FIT.bandwidth),
                           sectors * FIT.sector_clocks / info->processors / clock_rate(info));
}

double vox_chanwise_seconds(const chanwise_job *job, const chanwise_tiling *t,
                            const chanwise_layout *l) {
    const double compute = compute_clocks(job, t, l) / clock_rate(&job->device->info);
    const double seconds = 1e-6 * FIT.launch_us + blend(compute, memory_seconds(job, t, l));
    if (!job->is_gradient) return seconds;
    const vox_partials partials = vox_chanwise_partials(job, l);
    return seconds + vox_reduce_seconds(job->device, &job->problem, &partials);
}
