#include <string.h>

#include "cuda/conv/rolling/family.h"

enum {
    MOST_COLUMNS = 256,
    MOST_SLICES = 65535,     /* a grid's height */
    MOST_INSTRUCTIONS = 256, /* of a stage's product; more take too long to compile */
    MOST_ACCESSES = 64,      /* the same for a thread's loads */
    MOST_F32_CHUNKS = 56,    /* the tensor core's truncation allows no longer a chain */
    MOST_REGISTERS = 240,    /* of 255; large tiles need more spare */
};

rolling_job rolling_job_of(const vox_device *device, const vox_problem *problem) {
    const bool forward = problem->pass == VOX_FORWARD;
    const int64_t *w = problem->operand[VOX_W].size, c = w[1], k = w[0] / problem->groups;
    rolling_job job = {device,
                       vox_fitted_row(&rolling_fitted, device),
                       *problem,
                       forward ? VOX_X : VOX_Y,
                       forward ? VOX_Y : VOX_X,
                       (int)(forward ? c : k),
                       (int)(forward ? k : c)};
    vox_tensor *operand = job.problem.operand;
    if (w[2] == 1 && operand[VOX_X].size[2] == 1 && operand[VOX_Y].size[2] == 1 &&
        !problem->pad_before[0] && !vox_frame_count(problem)) {
        const vox_role batched[] = {VOX_X, VOX_Y, VOX_RESIDUAL};
        for (int i = 0; i < 3; i++) vox_swap_axes(&operand[batched[i]], 0, 2);
        job.problem.stride[0] = 1;
    }
    memcpy(job.size, operand[job.output].size, sizeof job.size);
    job.bytes = vox_problem_bytes(problem);
    return job;
}

static int reach_of(const rolling_axis *axis) { return (axis->taps - 1) * axis->dilation; }

static rolling_axis bare_axis(const vox_problem *problem, int index, int outputs) {
    rolling_axis axis = {(int)problem->operand[VOX_W].size[2 + index],
                         (int)problem->stride[index],
                         (int)problem->dilation[index],
                         (int)problem->pad_before[index],
                         outputs,
                         .step = 1};
    axis.inputs = problem->pass == VOX_FORWARD ? outputs * axis.stride : outputs / axis.stride;
    return axis;
}

static void settle_depth(const vox_problem *problem, rolling_shape *s) {
    const bool forward = problem->pass == VOX_FORWARD;
    rolling_axis *axis = &s->depth;
    *axis = bare_axis(problem, 0, forward ? 1 : (int)problem->stride[0]);
    const int reach = reach_of(axis);
    s->slots = forward ? reach / axis->stride + 1 : (int)vox_max(reach + 1, axis->stride);
    axis->count = (int)vox_min(axis->inputs, reach + 1);
    axis->origin =
        forward ? (s->slots - 1) * axis->stride - axis->pad : floor_div(axis->pad, axis->stride);
    axis->lead = forward ? 0 : axis->pad - axis->origin * axis->stride;
}

/* The window starts at a multiple of `alignment`. */
static rolling_axis plane_axis(const vox_problem *problem, int index, int outputs, int fold,
                               int alignment) {
    rolling_axis axis = bare_axis(problem, index, outputs);
    const bool forward = problem->pass == VOX_FORWARD;
    const int reach = reach_of(&axis);
    const int lowest = forward ? -axis.pad : -floor_div(reach - axis.pad, axis.stride);
    const int highest = forward ? (outputs - 1) * axis.stride + reach - axis.pad
                                : floor_div(outputs - 1 + axis.pad, axis.stride);
    axis.origin = floor_div(lowest, alignment) * alignment;
    axis.first = (lowest - axis.origin) / fold;
    if (outputs == 1 && fold == 1) axis.step = axis.dilation;
    axis.count = ((highest - axis.origin) / fold - axis.first) / axis.step + 1;
    return axis;
}

/* The source positions that `cells` cells read. */
static int window_extent(const rolling_axis *axis, int cells, int fold) {
    return (cells - 1) * axis->inputs + (axis->first + (axis->count - 1) * axis->step + 1) * fold;
}

static int part_channels(const rolling_job *job, const rolling_choice *choice) {
    const int all = choice->bundle * job->source_channels;
    if (choice->parts == 1) return all;
    return (int)vox_round_up(vox_ceil_div(all, choice->parts), 8 / choice->fold);
}

int rolling_widest_vector(const rolling_job *job, const rolling_choice *choice) {
    const int between_slices = job->problem.groups > 1 ? choice->bundle * job->source_channels : 0;
    const int between_parts = choice->parts > 1 ? part_channels(job, choice) : 0;
    return vox_stage_widest_vector(&job->problem, job->source, between_slices | between_parts);
}

int rolling_widest_swizzle(const rolling_job *job, const rolling_choice *choice) {
    if (choice->fold > 1 || vox_runs_along_width(&job->problem.operand[job->source])) return 0;
    return __builtin_ctz((unsigned)vox_ceil_div(part_channels(job, choice), 8) | 8);
}

/* The widest access, up to `most`, that suits both the tensor and a thread's runs of outputs. */
static int output_vector(const rolling_job *job, const rolling_shape *s, vox_role role, int most) {
    const int run = s->planar ? s->patches * s->width.outputs : s->channels;
    const int between_slices = s->channels | (s->groups > 1 ? s->bundle * s->output_channels : 0);
    int vector = vox_widest_access(&job->problem.operand[role], s->planar, between_slices);
    while (vector > most || run % vector) vector /= 2;
    return vector;
}

/* A cell's four lanes hold equally many values, and a wide access may not add to them. */
static void settle_columns(const rolling_job *job, rolling_shape *s) {
    const int spread = s->height.outputs * s->channels * (s->planar ? 1 : s->width.outputs);
    const int fewest = (int)vox_ceil_div(spread, 4);
    s->values = fewest * (s->planar ? s->width.outputs : 1);
    s->vector = output_vector(job, s, job->output, s->planar ? 8 : vox_lowest_bit(fewest));
    s->residual_vector = job->problem.operand[VOX_RESIDUAL].dtype
                             ? output_vector(job, s, VOX_RESIDUAL, s->vector)
                             : 1;
    s->columns = (int)vox_round_up(4 * (int64_t)s->slots * s->values, 8);
}

static bool multiplies_by_added_zeros(const rolling_shape *s, const vox_stage *stage) {
    const rolling_axis *depth = &s->depth;
    return s->height.outputs * s->width.outputs * stage->fold * s->bundle > 1 || s->chunks % 2 ||
           s->slots * depth->count > depth->taps;
}

/* As ptxas allots them. */
static int registers_of(const rolling_job *job, const rolling_tiling *t) {
    enum { BASE = 44, EPILOGUE = 12, REPAIR = 48 };
    const rolling_shape *s = &t->shape;
    const vox_tensor *operand = job->problem.operand;
    const int bytes = (int)vox_dtype_size(operand[job->output].dtype);
    const int residual = rolling_step_outputs(s) / s->residual_vector *
                         (int)vox_ceil_div((int64_t)bytes * s->residual_vector, 4);
    const bool finishes = operand[VOX_BIAS].dtype || operand[VOX_SCALE].dtype ||
                          job->problem.activation != VOX_IDENTITY;
    const int run = s->planar ? 1 : s->vector;
    const int places = s->channels % (4 * run) ? 3 * s->values / run : 0;
    const int computing = rolling_sums(s) * (t->stage.pieces == 3 ? 2 : 1) + places +
                          (operand[VOX_RESIDUAL].dtype ? residual : 0) + (finishes ? EPILOGUE : 0);
    return BASE + vox_stage_registers(&t->stage) * 9 / 8 +
           (s->repairs ? (int)vox_max(computing + (t->stage.pieces == 3 ? 12 : 6), REPAIR)
                       : computing);
}

int rolling_shared_bytes(const rolling_tiling *t) {
    return (int)vox_round_up(t->filter_bytes, 128 << t->stage.swizzle) +
           t->shape.warpgroups * t->shape.stages * vox_stage_bytes(&t->stage) +
           (int)vox_round_up(2 * sizeof(float) * t->shape.channels, 16);
}

static bool settle_stage(const rolling_job *job, const rolling_choice *choice, rolling_tiling *t) {
    rolling_shape *s = &t->shape;
    if (s->width.inputs % choice->fold || s->height.count < 1 || s->width.count < 1) return false;
    t->stage = (vox_stage){
        .rows = window_extent(&s->height, 8 * s->stacks, 1),
        .columns = window_extent(&s->width, 8 * s->patches, choice->fold),
        .channels = part_channels(job, choice),
        .fold = choice->fold,
        .pieces = choice->pieces,
        .phases = s->width.inputs / choice->fold * (s->planar ? s->patches : 1),
        .threads = 128,
        .swizzle = choice->swizzle,
    };
    const int all = s->bundle * s->source_channels;
    if ((s->parts - 1) * t->stage.channels >= all ||
        2.0 * t->stage.rows * t->stage.columns * t->stage.channels >
            (double)job->device->info.shared_bytes)
        return false;
    t->stage.ragged = s->parts * t->stage.channels > all || s->groups % s->bundle;
    vox_stage_settle(&t->stage, &job->problem, job->source, choice->vector);
    if (choice->held) t->stage.asynchronous = 0;
    s->chunks = t->stage.octets * s->height.count * s->width.count;
    /* An instruction's second chunk must lie after its first, which phases upset within a row. */
    const bool in_order = t->stage.phases == 1 || s->chunks == 1 || s->chunks > s->width.count;
    return in_order && (t->stage.asynchronous ? s->stages >= 2 : s->stages <= 2) &&
           vox_stage_accesses(&t->stage) <= MOST_ACCESSES;
}

bool rolling_settle(const rolling_job *job, const rolling_choice *choice, rolling_tiling *t) {
    const vox_problem *problem = &job->problem;
    rolling_shape *s = &t->shape;
    const bool along_width = vox_runs_along_width(&problem->operand[job->source]);
    *s = (rolling_shape){
        .height = plane_axis(problem, 1, choice->cell_rows, 1, 1),
        .width = plane_axis(problem, 2, choice->cell_columns, choice->fold,
                            along_width ? choice->vector : 1),
        .groups = (int)problem->groups,
        .source_channels = job->source_channels,
        .output_channels = job->output_channels,
        .bundle = choice->bundle,
        .cuts = (int)vox_ceil_div(job->output_channels, choice->channels),
        .channels = choice->channels,
        .parts = choice->parts,
        .patches = choice->patches,
        .stacks = choice->stacks,
        .planar = choice->planar,
        .warpgroups = choice->warpgroups,
        .stages = choice->stages,
        .packed = choice->packed,
    };
    settle_depth(problem, s);
    settle_columns(job, s);
    if (s->columns > MOST_COLUMNS || !settle_stage(job, choice, t)) return false;
    s->repairs = choice->pieces > 1 || multiplies_by_added_zeros(s, &t->stage);

    const int64_t instructions = (s->chunks + 1) / 2;
    const int64_t slices = vox_ceil_div(s->groups, s->bundle) * s->cuts;
    const int64_t filter_bytes =
        32 * instructions * s->columns * s->depth.count * s->parts * choice->pieces;
    const int64_t shared_bytes = (int64_t)job->device->info.shared_bytes;
    if (slices > MOST_SLICES || filter_bytes > shared_bytes ||
        instructions * s->patches * s->stacks > MOST_INSTRUCTIONS ||
        (choice->pieces == 3 && s->chunks > MOST_F32_CHUNKS))
        return false;
    t->slices = (int)slices;
    t->filter_bytes = (int)filter_bytes;
    return rolling_shared_bytes(t) <= shared_bytes &&
           registers_of(job, t) <= vox_min(MOST_REGISTERS, 64 / s->warpgroups * 8);
}

void rolling_spread(const rolling_job *job, rolling_tiling *t) {
    const int spare = (int)job->device->info.shared_bytes - rolling_shared_bytes(t);
    vox_stage_spread(&t->stage,
                     vox_stage_bytes(&t->stage) + spare / (t->shape.warpgroups * t->shape.stages));
}
