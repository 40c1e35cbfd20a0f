/* Works out a tiling's registers, vector widths, shared memory and grid. */
#include <limits.h>

#include "cuda/conv/chanwise/family.h"

enum { WARP = 32, BANK_BYTES = 128, MOST_REGISTERS = 255, MOST_PRODUCTS = 4200 };

static int modulo(int a, int b) { return a - floor_div(a, b) * b; }
static int odd_multiple(int least, int unit) { return (ceil_div(least, unit) | 1) * unit; }

static int slots_of(const chanwise_job *job) {
    return (lag_of(job->axis[0]) + 1) * job->axis[0].up;
}

/* Registers, by ptxas's counts for sm_90 with some room. */

static int64_t direct_registers(const chanwise_job *job, const chanwise_choice *c, int64_t taps) {
    const int64_t outputs = (int64_t)c->height * c->width;
    const int64_t window = vox_min(reach(job->axis[2], c->width), 2 * c->width + 8);
    const bool has_epilogue = vox_problem_features(&job->problem) & VOX_FEATURE_EPILOGUE;
    /* A stride longer than the filter leaves some of a data gradient with no terms to sum. */
    int64_t sums = slots_of(job) * outputs;
    for (int axis = 1; axis < 3; axis++)
        sums = sums / job->axis[axis].up * vox_min(job->axis[axis].taps, job->axis[axis].up);
    const int64_t values = sums + taps + job->short_chains * (job->gradient ? taps * 3 / 2 : sums) +
                           window + (has_epilogue ? outputs + 4 : 0);
    const int64_t row_addresses = vox_max(taps / job->axis[0].taps / job->axis[2].taps - 7, 0);
    return values * c->channels * job->sum_bytes / 4 + row_addresses + 44;
}

static int64_t banded_registers(const chanwise_job *job, const chanwise_choice *c, bool overlaid) {
    const int64_t depth = job->axis[0].taps, matrices = depth * job->axis[1].taps;
    const int strips = c->width / 8;
    if (job->gradient)
        return 4 * matrices + 2 * (depth + 1) * strips + job->axis[1].taps + 19 +
               (strips > 7 ? 8 : 0);
    const int residual = job->problem.operand[VOX_RESIDUAL].dtype ? 2 * strips + 2 : 0;
    return (overlaid ? 1 : 2) * matrices + 4 * depth * strips + job->axis[1].taps +
           (c->uses_tma ? 38 : 46) + job->channels_last * strips / 4 + residual +
           (strips > 6 ? 4 * strips : 0);
}

/* Skewed rows need a mask for each column, and two-byte copies wait in registers. */
static int copy_registers(const chanwise_job *job, const chanwise_choice *c,
                          const chanwise_format *format) {
    if (format->skewed) return c->width + 2;
    return format->vector * job->bytes == 2 ? 16 : 0;
}

/* The most threads for which a multiprocessor has that many registers each; 0 if none. */
static int most_threads(int64_t registers) {
    static const int bounds[][2] = {{64, 1024}, {80, 768},  {96, 640},
                                    {128, 512}, {168, 384}, {MOST_REGISTERS, 256}};
    for (size_t i = 0; i < sizeof bounds / sizeof *bounds; i++)
        if (registers <= bounds[i][0]) return bounds[i][1];
    return 0;
}

/* Overlaying a band's halves costs instructions, so it is for blocks that would not fit otherwise.
 */
static int64_t settle_overlay(const chanwise_job *job, const chanwise_choice *c,
                              chanwise_tiling *t) {
    const int64_t threads = (int64_t)WARP * c->lanes * c->rows * c->columns;
    t->overlaid =
        reach(job->axis[2], 1) <= 8 && threads > most_threads(banded_registers(job, c, false));
    return banded_registers(job, c, t->overlaid);
}

/* Keeps the whole filter, or its gradient, in registers if it fits, and else takes it in parts. */
static int64_t settle_parts(const chanwise_job *job, const chanwise_choice *c, chanwise_tiling *t) {
    enum { STREAMED_TAPS = 24 };
    const chanwise_axis *axis = job->axis;
    const int row = axis[0].taps * axis[2].taps;
    t->part_taps = axis[1].taps;
    int64_t registers = c->banded ? settle_overlay(job, c, t)
                                  : direct_registers(job, c, (int64_t)row * t->part_taps);
    t->resident = registers <= MOST_REGISTERS && job->summed == 1;
    if (!t->resident && !c->banded) {
        if (registers > MOST_REGISTERS) t->part_taps = axis[1].up;
        const int held = row * t->part_taps;
        registers = direct_registers(job, c, job->gradient || held < 64 ? held : STREAMED_TAPS);
    }
    t->parts = ceil_div(axis[1].taps, t->part_taps);
    t->part_pitch = round_up(row * t->part_taps, 16 / job->sum_bytes);
    t->filter_pitch = odd_multiple(t->part_pitch * t->parts, 16 / job->sum_bytes);
    return registers;
}

static bool can_be_banded(const chanwise_job *job) {
    for (int axis = 0; axis < 3; axis++)
        if (job->problem.stride[axis] > 1) return false;
    const bool mixed =
        chanwise_is_channels_last(&job->problem.operand[job->source]) != job->channels_last;
    return job->bytes == 2 && job->summed == 1 && reach(job->axis[2], 8) <= 16 &&
           !(job->gradient && mixed);
}

/* Whether a worker can take its channels from one source channel or from adjacent ones. */
static bool suits_worker(const chanwise_job *job, const chanwise_choice *c) {
    if (c->banded) return can_be_banded(job);
    if (c->height % job->axis[1].up || c->width % job->axis[2].up) return false;
    if (c->channels == 1) return true;
    if (!job->channels_last || job->channels % c->channels || job->summed > 1 ||
        c->channels * job->bytes > 16)
        return false;
    if (job->multiplier > 1) return job->multiplier % c->channels == 0;
    return chanwise_is_channels_last(&job->problem.operand[job->source]);
}

/* What a block needs of each plane of one tensor, and how its workers step through that. */
typedef struct need {
    const vox_tensor *tensor, *frames; /* frames may be NULL */
    int channels, rows, columns;
    int first_column, block_columns; /* block 0's first column, and the step to the next block's */
    int worker_rows, worker_columns;
    bool spans_width;
    bool pads_h, pads_w; /* with other than zeros */
} need;

/* The widest copy along a dense row of pixels that is aligned in every row. */
static int row_vector(const vox_tensor *tensor, int64_t pixel, const need *n) {
    if (tensor->stride[4] != pixel || n->pads_w) return 1;
    vox_tensor flat = *tensor;
    flat.stride[4] = 1;
    if (pixel > 1) flat.size[1] = 1;
    return vox_lowest_bit(vox_tensor_vector(&flat, 4) | tensor->size[4] * pixel |
                          n->block_columns * pixel);
}

static int copy_vector(const vox_tensor *tensor, const need *n, int pixel, bool banded) {
    if (!pixel) return row_vector(tensor, 1, n);
    const int vector = vox_lowest_bit(vox_tensor_vector(tensor, 1) | tensor->size[1] | n->channels);
    const bool whole_pixels = !banded && tensor->stride[1] == 1 && pixel == tensor->size[1];
    return whole_pixels ? (int)vox_max(vector, row_vector(tensor, pixel, n)) : vector;
}

static bool can_skew(const need *n) {
    for (int axis = 0; axis < 5; axis++)
        if (n->tensor->stride[axis] < 0) return false;
    return n->tensor->stride[4] == 1 && n->tensor->alignment >= 16 && !n->frames && !n->pads_h &&
           !n->pads_w;
}

static bool can_join(const need *n) {
    const int64_t width = n->tensor->size[4];
    return n->tensor->stride[3] == width && n->first_column <= 0 && n->spans_width &&
           width <= 2L * n->columns;
}

static chanwise_format format_of(const chanwise_job *job, const need *n, bool banded) {
    chanwise_format format = {0};
    if (chanwise_is_channels_last(n->tensor))
        format.pixel = banded ? round_up(n->channels, 8) : n->channels;
    format.vector = copy_vector(n->tensor, n, format.pixel, banded);
    if (n->frames)
        format.vector =
            (int)vox_min(format.vector, copy_vector(n->frames, n, format.pixel, banded));
    if (!banded && !format.pixel && format.vector * job->bytes == 2 && can_skew(n))
        return (chanwise_format){.vector = 8, .skewed = true, .joined = can_join(n)};
    const int pixel = format.pixel ? format.pixel : 1;
    format.margin = modulo(n->first_column, format.vector / vox_lowest_bit(format.vector | pixel));
    return format;
}

static bool suits_tma(const chanwise_job *job, const need *n, const chanwise_format *format) {
    const bool starts_aligned =
        format->pixel
            ? format->pixel * job->bytes % 16 == 0 &&
                  (n->channels >= n->tensor->size[1] || n->channels * job->bytes % 16 == 0)
            : n->spans_width || n->block_columns * job->bytes % 16 == 0;
    return vox_gpu_has(job->device, VOX_GPU_TMA) &&
           vox_tma_can_map(n->tensor, format->pixel != 0) && !n->frames && !n->pads_h &&
           !n->pads_w && starts_aligned;
}

/* A box starts at a multiple of 16 bytes in the tensor. */
static chanwise_format tma_format(const chanwise_job *job, const need *n, int pixel) {
    const int vector = 16 / job->bytes;
    return (chanwise_format){vector, pixel, pixel ? 0 : modulo(n->first_column, vector)};
}

/* Pads a pitch a little, so that what lies `steps` pitches on starts in the banks that follow the
 * `taken` bytes before it. */
static int spread(int pitch, int steps, int taken) {
    int best = pitch, least = INT_MAX;
    for (int padded = pitch; padded <= pitch + vox_min(pitch / 4 + 16, 112); padded += 16) {
        const int gap = modulo(padded * steps - taken, BANK_BYTES);
        if (gap < least) best = padded, least = gap;
    }
    return best;
}

static void set_direct_pitches(const chanwise_job *job, const chanwise_choice *c, const need *n,
                               const chanwise_format *format, bool rows_first,
                               chanwise_tile *tile) {
    const int column_bytes = (format->pixel ? format->pixel : 1) * job->bytes;
    const int taken = rows_first ? column_bytes : c->columns * n->worker_columns * column_bytes;
    int row = round_up(tile->columns * column_bytes, 16);
    const bool is_free = !c->uses_tma || !format->pixel; /* a box has no gaps, but may be wider */
    if (is_free && c->rows > 1 &&
        (rows_first ? 1 : c->columns) * (format->pixel ? c->lanes : 1) < WARP)
        row = spread(row, n->worker_rows, taken);
    int channel = row * tile->rows;
    if (!c->uses_tma && !format->pixel && tile->channels > 1 && c->rows * c->columns < WARP)
        channel = spread(channel, 1, c->rows > 1 ? c->rows * n->worker_rows * row : taken);
    tile->row_pitch = vox_divisor_of(row);
    tile->channel_pitch = vox_divisor_of(channel);
    tile->bytes = format->pixel ? channel : channel * tile->channels;
}

static void set_joined_pitches(const need *n, chanwise_tile *tile) {
    const int row = 2 * (int)n->tensor->size[4], zeros = round_up(2 * n->columns, 16);
    const int channel = round_up(row * n->rows - 2 * n->first_column + 14, 16);
    tile->row_pitch = vox_divisor_of(row);
    tile->channel_pitch = vox_divisor_of(odd_multiple(channel, 16));
    tile->zeros = (int)tile->channel_pitch.value * tile->channels + zeros;
    tile->bytes = tile->zeros + zeros;
}

/* Matrices are read in rows of 16 bytes, and odd multiples of that miss each other's banks. */
static void set_banded_pitches(const chanwise_format *format, int columns, chanwise_tile *tile) {
    const int row = odd_multiple(columns, 8), pixels = round_up(row * tile->rows, WARP);
    tile->planar_row_pitch = 2 * row;
    tile->planar_channel_pitch = format->pixel ? 2 * pixels + 16 : 2 * row * tile->rows;
    tile->row_pitch = vox_divisor_of(2 * row * (format->pixel ? format->pixel : 1));
    tile->channel_pitch = vox_divisor_of(tile->planar_channel_pitch);
    tile->bytes =
        format->pixel ? 2 * pixels * format->pixel : tile->planar_channel_pitch * tile->channels;
}

static bool needs_wide_offsets(const vox_tensor *tensor, const need *n) {
    const int64_t rows = n->rows + (n->pads_h ? tensor->size[3] + SHRT_MAX : 0);
    const int64_t columns = n->columns + 16 + (n->pads_w ? tensor->size[4] + SHRT_MAX : 0);
    return fabs((double)tensor->stride[1]) * (n->channels - 1) +
               fabs((double)tensor->stride[3]) * (double)(rows - 1) +
               fabs((double)tensor->stride[4]) * (double)columns >=
           INT_MAX;
}

vox_tensor_map_shape chanwise_map(const vox_tensor *tensor, const chanwise_format *format,
                                  const chanwise_tile *tile) {
    const int bytes = (int)vox_dtype_size(tensor->dtype), pixel = format->pixel ? format->pixel : 1;
    const int box[5] = {1, format->pixel ? pixel : tile->channels, 1, tile->rows,
                        (int)tile->row_pitch.value / (pixel * bytes)};
    return vox_tma_map(tensor, format->pixel != 0, box);
}

static bool settle_box(const chanwise_job *job, const need *n, const chanwise_format *format,
                       chanwise_tile *tile) {
    const vox_tensor_map_shape shape = chanwise_map(n->tensor, format, tile);
    tile->box_bytes = job->bytes;
    for (int i = 0; i < 5; i++) {
        if (shape.box[i] > VOX_TMA_MOST_BOX) return false;
        tile->box_bytes *= (int)shape.box[i];
    }
    tile->bytes = round_up(tile->bytes, BANK_BYTES);
    return true;
}

static bool lay_out_tile(const chanwise_job *job, const chanwise_choice *c, const need *n,
                         chanwise_tiling *t, bool is_source) {
    if ((double)n->channels * n->rows * n->columns * job->bytes >
        (double)job->device->info.shared_bytes)
        return false;
    chanwise_format *format = is_source ? &t->source : &t->gradient;
    chanwise_tile *tile = is_source ? &t->argument.source : &t->argument.gradient;
    *format = format_of(job, n, c->banded);
    if (c->uses_tma && !suits_tma(job, n, format)) return false;
    if (c->uses_tma) *format = tma_format(job, n, format->pixel);
    *tile = (chanwise_tile){.channels = n->channels,
                            .rows = n->rows,
                            .columns = n->columns + (format->skewed ? 7 : format->margin)};
    if (format->skewed)
        tile->span = (long long)vox_operand_span(&job->problem, is_source ? job->source : VOX_Y, 0);
    if (c->banded)
        set_banded_pitches(
            format, (int)vox_max(tile->columns, n->block_columns + (is_source ? 8 : 0)), tile);
    else if (format->joined)
        set_joined_pitches(n, tile);
    else
        set_direct_pitches(job, c, n, format, t->argument.rows_first, tile);
    if (c->uses_tma) return settle_box(job, n, format, tile);
    t->wide_offsets |=
        needs_wide_offsets(n->tensor, n) || (n->frames && needs_wide_offsets(n->frames, n));
    return true;
}

static bool lay_out_tiles(const chanwise_job *job, const chanwise_choice *c, chanwise_tiling *t) {
    const vox_problem *problem = &job->problem;
    const chanwise_axis along_h = with_taps(job->axis[1], t->parts * t->part_taps);
    const chanwise_axis along_w = job->axis[2];
    const int channels = c->lanes * c->channels, rows = c->rows * c->height;
    const int columns = c->columns * c->width;
    const bool pads = job->source == VOX_X;
    const need source = {
        .tensor = &problem->operand[job->source],
        .frames = problem->operand[VOX_FRAMES].dtype ? &problem->operand[VOX_FRAMES] : NULL,
        .channels = pads ? ceil_div(channels, job->multiplier) : channels * job->summed,
        .rows = reach(along_h, rows),
        .columns = reach(along_w, columns),
        .first_column = first_source(along_w),
        .block_columns = advance(along_w, columns),
        .worker_rows = advance(along_h, c->height),
        .worker_columns = advance(along_w, c->width),
        .spans_width = columns >= job->size[2],
        .pads_h = pads && problem->padding[1],
        .pads_w = pads && problem->padding[2],
    };
    const need output = {
        .tensor = &problem->operand[job->output],
        .channels = channels,
        .rows = rows,
        .columns = columns,
        .block_columns = columns,
        .worker_rows = c->height,
        .worker_columns = c->width,
        .spans_width = source.spans_width,
    };
    t->gradient.vector = 1;
    t->wide_offsets = c->banded && (needs_wide_offsets(output.tensor, &output) ||
                                    needs_wide_offsets(&problem->operand[VOX_RESIDUAL], &output));
    return lay_out_tile(job, c, &source, t, true) &&
           (!job->gradient || lay_out_tile(job, c, &output, t, false));
}

static int out_vector(const chanwise_job *job, const chanwise_choice *c) {
    const vox_tensor *output = &job->problem.operand[job->output];
    const vox_tensor *residual = &job->problem.operand[VOX_RESIDUAL];
    const int axis = job->channels_last ? 1 : 4;
    int64_t bits = vox_tensor_vector(output, axis) | output->size[axis];
    if (residual->dtype) bits |= vox_tensor_vector(residual, axis);
    if (job->channels_last) return vox_lowest_bit(bits | (c->banded ? c->lanes : c->channels));
    return vox_lowest_bit(bits | c->width);
}

static int reserve(int64_t *used, int64_t bytes) {
    const int64_t start = *used;
    *used += vox_round_up(bytes, 32);
    return (int)start;
}

static void reserve_for_tile(const chanwise_job *job, const chanwise_tiling *t,
                             const chanwise_format *format, int tables, chanwise_tile *tile,
                             int64_t *used) {
    const int64_t copies = tile->box_bytes ? 0 : tile->bytes / (format->vector * job->bytes);
    tile->batches = (int)vox_ceil_div(copies, (int64_t)CHANWISE_BATCH * WARP) * WARP;
    tile->table =
        reserve(used, (int64_t)tables * tile->batches * CHANWISE_BATCH * (t->wide_offsets ? 8 : 4));
    tile->planar = reserve(used, 2L * format->pixel * tile->planar_channel_pitch);
}

/* A filter gradient's workers leave their sums where everything else was. */
static int64_t gradient_sum_bytes(const chanwise_job *job, const chanwise_choice *c,
                                  chanwise_tiling *t) {
    const chanwise_axis *axis = job->axis;
    const int64_t entries = (int64_t)axis[0].taps * axis[1].taps * axis[2].taps + 1;
    int64_t used = 0;
    reserve(&used, entries * c->lanes * c->channels * (c->rows * c->columns | 1) * job->sum_bytes);
    const int64_t matrices = c->banded ? t->threads / WARP * axis[1].taps : 0;
    t->argument.out = reserve(&used, matrices * CHANWISE_MATRIX_PITCH * 4);
    return used;
}

static void reserve_for_sums(const chanwise_job *job, const chanwise_choice *c, chanwise_tiling *t,
                             int64_t *used) {
    chanwise_argument *a = &t->argument;
    a->out_row_pitch = 4 * odd_multiple(c->columns * c->width, 8);
    a->out_channel_pitch = a->out_row_pitch * c->rows * c->height + (job->channels_last ? 8 : 0);
    a->out_bytes = c->lanes * a->out_channel_pitch;
    a->out = reserve(used, 2L * a->out_bytes);
    const vox_tensor *operand = job->problem.operand;
    a->terms =
        reserve(used, operand[VOX_BIAS].dtype || operand[VOX_SCALE].dtype ? 8L * c->lanes : 0);
    const int entry = (t->wide_offsets ? 16 : 8) * (operand[VOX_RESIDUAL].dtype ? 2 : 1);
    a->out_table =
        reserve(used, (int64_t)ceil_div(c->width / 2, t->out_vector) * t->threads * entry);
}

static int64_t lay_out_shared(const chanwise_job *job, const chanwise_choice *c,
                              chanwise_tiling *t) {
    chanwise_argument *a = &t->argument;
    int64_t used = 0;
    a->stages = c->stages;
    a->stage_bytes = job->axis[0].down * a->source.bytes + a->gradient.bytes;
    a->ring = reserve(&used, (int64_t)a->stages * a->stage_bytes);
    const int tables = job->problem.operand[VOX_FRAMES].dtype ? 2 : 1;
    reserve_for_tile(job, t, &t->source, tables, &a->source, &used);
    reserve_for_tile(job, t, &t->gradient, 1, &a->gradient, &used);
    if (job->gradient) return vox_max(used, gradient_sum_bytes(job, c, t));
    const int64_t filters = (int64_t)c->lanes * c->channels * job->summed;
    a->filter = reserve(&used, filters * t->filter_pitch * job->sum_bytes);
    if (c->banded) reserve_for_sums(job, c, t, &used);
    return used;
}

static void lay_out_grid(const chanwise_job *job, const chanwise_choice *c, chanwise_tiling *t) {
    chanwise_argument *a = &t->argument;
    a->lanes = vox_divisor_of(c->lanes);
    a->rows = vox_divisor_of(c->rows);
    a->columns = vox_divisor_of(c->columns);
    a->rows_first = job->channels_last && c->width % 2 == 0;
    const int steps = ceil_div(job->size[0], job->axis[0].up * job->spacing);
    a->run = ceil_div(steps, c->runs);
    const int blocks[4] = {ceil_div(job->channels, c->lanes * c->channels),
                           ceil_div(job->size[2], c->columns * c->width),
                           ceil_div(job->size[1], c->rows * c->height),
                           ceil_div(steps, a->run) * job->spacing};
    for (int i = 0; i < 4; i++) a->blocks[i] = vox_divisor_of(blocks[i]);
    t->splits = job->problem.operand[VOX_X].size[0] * blocks[1] * blocks[2] * blocks[3];
    t->blocks = t->splits * blocks[0];
    for (int axis = 0; axis < 3; axis++) a->size[axis] = job->size[axis];
}

/* What a direct kernel unrolls, which bounds its code and its time to compile. */
static double unrolled_products(const chanwise_job *job, const chanwise_choice *c, int part_taps) {
    const chanwise_axis *axis = job->axis;
    return (double)c->channels * c->height * c->width * axis[0].taps * part_taps * axis[2].taps /
           (axis[1].up * axis[2].up);
}

bool chanwise_settle(const chanwise_job *job, const chanwise_choice *c, chanwise_tiling *t) {
    const int channels = c->lanes * c->channels;
    const bool splits_group = channels % job->multiplier && job->multiplier % channels;
    if (!suits_worker(job, c) || (splits_group && job->source == VOX_X)) return false;
    *t = (chanwise_tiling){0};
    const int64_t registers = settle_parts(job, c, t);
    if (!c->banded && unrolled_products(job, c, t->part_taps) > MOST_PRODUCTS) return false;
    const int64_t workers =
        (int64_t)c->lanes * c->rows * c->columns * (job->gradient ? t->parts : 1);
    const int64_t threads = c->banded ? workers * WARP : vox_round_up(workers, WARP);
    if (threads > most_threads(registers)) return false;
    t->threads = (int)threads;
    lay_out_grid(job, c, t);
    if (t->blocks > INT_MAX || !lay_out_tiles(job, c, t)) return false;
    const int64_t in_all = registers + copy_registers(job, c, &t->source) +
                           copy_registers(job, c, &t->gradient) * job->gradient;
    t->most_threads = most_threads(
        c->banded || c->height * c->width > 4 ? in_all : vox_min(in_all, MOST_REGISTERS));
    if (threads > t->most_threads) return false;
    t->out_vector = job->gradient ? 1 : out_vector(job, c);
    int64_t shared_bytes = lay_out_shared(job, c, t);
    t->argument.barriers = reserve(&shared_bytes, c->uses_tma ? 8 * c->stages : 0);
    t->shared_bytes = (int)shared_bytes;
    return shared_bytes <= (int64_t)job->device->info.shared_bytes;
}

vox_partials chanwise_partials(const chanwise_job *job, const chanwise_tiling *tiling) {
    return vox_partials_dense(&job->problem, VOX_NCDHW, (int)tiling->splits, (int)tiling->splits);
}
