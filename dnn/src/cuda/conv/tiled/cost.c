/* The tiled kernel's cost: the slowest of a multiprocessor's units in each stage, times the stages
 * of its busiest block. */
#include "cuda/conv/tiled/family.h"

static double tensor_cycles(const tiled_fit *fit, const tiled_shape *shape) {
    const int products = shape->tf32 ? 2 : shape->pieces * (shape->pieces + 1) / 2;
    /* A narrow instruction waits for its operands from shared memory. */
    const double each = fmax(shape->tile_columns / 2.0 / fit->tensor_share,
                             fit->operand_cycles + shape->tile_columns / 4.0);
    const double adding = shape->pieces == 1 ? 0
                          : shape->consumers > 1
                              ? fit->piece_cycles * 64 * shape->tile_columns
                              : fit->lone_chain + fit->lone_piece * 64 * shape->tile_columns;
    return (each * products * shape->box_taps * shape->tile_k / 16 + adding) * shape->atoms *
           shape->consumers;
}

/* What one side of a stage asks of the producers and of L2. */
typedef struct load {
    double tma, threads, bytes, straddling;
} load;

static load load_of(const tiled_fit *fit, const tiled_job *job, const tiled_shape *shape, bool b) {
    const tiled_access *access = b ? &shape->b : &shape->a;
    const tiled_tensor *tensor = b ? &job->b : &job->a;
    const bool filter = access->mode == TILED_FILTER;
    const double count = b ? (double)shape->tile_columns / shape->cluster : TILED_ROWS(*shape);
    const double elements = count * shape->tile_k * (filter ? shape->box_taps * shape->pieces : 1);
    load l = {.bytes = elements * (filter ? TILED_TERM_BYTES(*shape)
                                          : (double)vox_dtype_size(vox_input_dtype(job->problem)))};
    if (filter && shape->resident) return (load){0};
    if (access->mode == TILED_GATHER) {
        l.threads = elements * (fit->gather_element + fit->gather_piece * (shape->pieces - 1));
    } else if (access->mode == TILED_COPY) {
        l.threads =
            elements * (fit->copy_access / access->vector + fit->copy_pixel / access->width);
    } else if (access->mode == TILED_STREAM) {
        l.threads =
            elements * (fit->stream_access / access->vector + fit->stream_pixel / access->width);
    } else {
        const bool planar = access->mode == TILED_PLANAR;
        const bool along_terms = filter && (job->conv.pass == VOX_FORWARD || shape->tf32);
        const int line = planar ? 64 : along_terms ? shape->tile_k : access->width;
        l.tma = elements / line * (access->mode == TILED_IM2COL ? fit->im2col_line : fit->tma_line);
        if (!planar && tensor->channels > line && tensor->channels % 16) l.straddling = l.bytes;
    }
    return l;
}

static double stage_cycles(const tiled_fit *fit, const tiled_job *job, const tiled_shape *shape) {
    const load a = load_of(fit, job, shape, false), b = load_of(fit, job, shape, true);
    const double latency = fit->load_latency + (shape->cluster > 1 ? fit->pair_latency : 0);
    const double limits[] = {
        tensor_cycles(fit, shape) *
            (shape->stages == 3 && shape->pieces == 1 ? fit->shallow_ring : 1),
        (a.straddling + b.straddling) / fit->straddling,
        a.tma + b.tma,
        a.threads + b.threads + (shape->producers > 1 ? fit->gather_latency / shape->teams : 0),
        (latency + fit->transfer * (a.tma + b.tma)) / (shape->stages - (shape->pieces > 1 ? 1 : 2)),
    };
    return fit->stage_cycles + fit->byte_cycles * (a.bytes + b.bytes) +
           vox_overlapped(limits, sizeof limits / sizeof *limits);
}

static double store_cycles(const tiled_fit *fit, const tiled_job *job, const tiled_shape *shape) {
    const tiled_access *out = &shape->out;
    const bool scattered = job->gradient && !shape->partial && out->vector == 1 &&
                           job->out.matrix.digit_stride[0] != 1;
    const double each = scattered ? fit->scattered_store
                        : out->mode == TILED_DIRECT
                            ? fit->direct_store
                            : fit->slab_element + fit->slab_access / out->vector;
    return (3 - shape->consumers) * each * TILED_ROWS(*shape) * shape->tile_columns;
}

/* The epilogue's, for a tile. */
static double finishing_cycles(const tiled_fit *fit, const tiled_job *job,
                               const tiled_shape *shape) {
    if (shape->partial) return 0;
    return (3 - shape->consumers) * fit->finishing_instruction *
           vox_finishing_instructions(job->problem) * TILED_ROWS(*shape) * shape->tile_columns;
}

/* The share of the depth taps that tiles do not skip as padding. */
static double depth_share(const tiled_job *job, const tiled_shape *shape) {
    const int64_t *grid = job->grid, taps = shape->taps[0];
    if (job->gradient || grid[2] * grid[3] < TILED_ROWS(*shape) || shape->stride[0] > 1 ||
        job->conv.padding[0] != VOX_PAD_ZEROS)
        return 1;
    double met = 0;
    for (int64_t tap = 0; tap < taps; tap++) {
        const int64_t first = job->lower[0] + tap * shape->dilation[0];
        met += (double)vox_max(
            vox_min(first + grid[1], job->a.pixels[1]) - vox_max(first, -job->conv.frame_count), 0);
    }
    return met / (double)(taps * grid[1]);
}

double tiled_seconds(const vox_device *device, const tiled_job *job, const tiled_tiling *tiling) {
    const tiled_shape *shape = &tiling->shape;
    const tiled_fit *fit = vox_fitted_row(&tiled_fitted, device);
    const vox_device_info *info = &device->info;
    const double cycle = vox_cycle_seconds(info);
    const double waves =
        ceil((double)tiling->schedule.items * shape->cluster / tiling->launch.grid[0]);
    const double longest = ceil((double)tiling->k_tiles / tiling->schedule.splits.value);
    const double mean = longest * depth_share(job, shape) / (double)job->phases;
    const double stages = mean * waves + (job->phases > 1 ? mean : longest - mean);
    const double stage = stage_cycles(fit, job, shape),
                 finishing = finishing_cycles(fit, job, shape);
    const double store = store_cycles(fit, job, shape) + (1 - fit->unhidden_finishing) * finishing;
    const double hidden = shape->sets > 1 ? fmin(store, (mean * stage + store) / 2) : 0;
    const double overhead = fit->unhidden_finishing * finishing +
                            (job->phases > 1 ? fit->phase_cycles : 0) +
                            (shape->sets > 1 ? fit->pingpong_cycles : 0);
    const double busy = stages * stage + waves * (overhead + store) - (waves - 1) * hidden;
    const double working = cycle * busy;
    const double memory =
        vox_problem_bytes(job->problem) / (fit->bandwidth_share * info->bytes_per_s);
    double seconds =
        fit->start_seconds + fmax(working, memory) + fit->unhidden * fmin(working, memory);
    if (shape->cluster > 1) seconds += fit->cluster_seconds;
    if (tiling->reduces) seconds += vox_reduce_seconds(device, job->problem, &tiling->partials);
    if (tiling->packs) {
        const vox_rearrangement packing = tiled_packing(job, shape);
        seconds += vox_rearrange_seconds(device, &packing);
    }
    return seconds;
}
