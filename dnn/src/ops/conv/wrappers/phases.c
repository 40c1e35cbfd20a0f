/* The data gradient as forward passes over dy, with the filter turned by its strides.
 *
 * Along an axis, dx[i] sums w[t] dy[o] over o*stride + t*dilation - pad = i. The indices
 * i = phase + stride*j all meet the same evenly spaced taps, and o then moves with j: a stride-1
 * forward pass that writes every stride-th element. So no inserted zero is ever multiplied.
 * `turned` is the case of one phase, and `phases` the rest. Phases of equal shape share a child. */
#include <string.h>

#include "ops/conv/wrappers/part.h"

enum { MOST_PHASES = 32 }; /* along one axis */

/* One axis of a forward pass. With no taps, the phase meets no dy. */
typedef struct shape {
    int32_t taps, in, out, before, after;
} shape;

typedef struct phase {
    int32_t first_tap, first_in; /* indices in w and dy */
    int32_t kind;                /* which of the axis's shapes it has */
} phase;

typedef struct axis_phases {
    int count, kinds;
    int64_t tap_step, dilation;
    phase phases[MOST_PHASES];
    shape shapes[MOST_PHASES];
} axis_phases;

typedef struct phase_table {
    axis_phases axis[3];
} phase_table;

static shape place_phase(const vox_problem *problem, int axis, const axis_phases *along,
                         int64_t number, phase *placed) {
    const int64_t stride = problem->stride[axis], reach = number + problem->pad_before[axis];
    const int64_t all_taps = problem->operand[VOX_W].size[2 + axis];
    const int64_t out = vox_ceil_div(problem->operand[VOX_X].size[2 + axis] - number, stride);
    const shape idle = {.out = (int32_t)out};
    int64_t tap = 0;
    while (tap < along->tap_step && (reach - tap * problem->dilation[axis]) % stride) tap++;
    if (tap == along->tap_step || tap >= all_taps) return idle;

    const int64_t taps = vox_ceil_div(all_taps - tap, along->tap_step);
    const int64_t span = (taps - 1) * along->dilation;
    const int64_t lowest = (reach - tap * problem->dilation[axis]) / stride - span;
    const int64_t first = vox_max(lowest, 0), highest_end = lowest + span + out;
    const int64_t end = vox_min(highest_end, problem->operand[VOX_Y].size[2 + axis]);
    if (end <= first) return idle;
    const int64_t last_tap = tap + (taps - 1) * along->tap_step;
    placed->first_tap = (int32_t)(problem->mode == VOX_CONVOLVE ? all_taps - 1 - last_tap : tap);
    placed->first_in = (int32_t)first;
    return (shape){(int32_t)taps, (int32_t)(end - first), (int32_t)out, (int32_t)(first - lowest),
                   (int32_t)(highest_end - end)};
}

static void list_phases(const vox_problem *problem, int axis, axis_phases *along) {
    const int64_t divisor = vox_common_divisor(problem->stride[axis], problem->dilation[axis]);
    *along = (axis_phases){
        .count = (int)vox_min(problem->stride[axis], problem->operand[VOX_X].size[2 + axis]),
        .tap_step = problem->stride[axis] / divisor,
        .dilation = problem->dilation[axis] / divisor,
    };
    for (int number = 0; number < along->count; number++) {
        phase *one = &along->phases[number];
        along->shapes[along->kinds] = place_phase(problem, axis, along, number, one);
        while (memcmp(&along->shapes[one->kind], &along->shapes[along->kinds], sizeof(shape)) != 0)
            one->kind++;
        along->kinds += one->kind == along->kinds;
    }
}

static phase_table table_of(const vox_problem *problem) {
    phase_table table;
    for (int axis = 0; axis < 3; axis++) list_phases(problem, axis, &table.axis[axis]);
    return table;
}

/* The forward pass from dy to dx, with the spatial axes still to be set. */
static vox_problem turn(const vox_problem *problem) {
    vox_problem child = *problem;
    child.pass = VOX_FORWARD;
    child.mode = problem->mode == VOX_CONVOLVE ? VOX_CORRELATE : VOX_CONVOLVE;
    child.operand[VOX_X] = problem->operand[VOX_Y];
    child.operand[VOX_Y] = problem->operand[VOX_X];
    const vox_tensor *w = &problem->operand[VOX_W];
    const int64_t group_stride = vox_group_stride(problem, VOX_W);
    vox_tensor *turned = &child.operand[VOX_W];
    turned->size[0] = w->size[1] * problem->groups;
    turned->size[1] = w->size[0] / problem->groups;
    turned->stride[0] = w->size[1] == 1 ? group_stride : w->stride[1];
    turned->stride[1] = w->stride[0];
    child.has_filter_group_stride =
        problem->groups > 1 && turned->stride[0] * w->size[1] != group_stride;
    child.filter_group_stride = child.has_filter_group_stride ? group_stride : 0;
    return child;
}

static void set_axis(vox_problem *child, int axis, const axis_phases *along, int kind, shape own) {
    vox_tensor *operand = child->operand;
    for (int number = 0; number < along->count; number++) {
        const phase *one = &along->phases[number];
        if (one->kind != kind) continue;
        vox_narrow_axis(&operand[VOX_X], 2 + axis, one->first_in, own.in);
        vox_narrow_axis(&operand[VOX_W], 2 + axis, one->first_tap, own.taps);
        vox_narrow_axis(&operand[VOX_Y], 2 + axis, number, own.out);
        vox_narrow_axis(&operand[VOX_RESIDUAL], 2 + axis, number, own.out);
    }
    if (own.taps > 1) operand[VOX_W].stride[2 + axis] *= along->tap_step;
    if (own.out > 1) {
        operand[VOX_Y].stride[2 + axis] *= child->stride[axis];
        if (operand[VOX_RESIDUAL].dtype)
            operand[VOX_RESIDUAL].stride[2 + axis] *= child->stride[axis];
    }
    child->stride[axis] = 1;
    child->dilation[axis] = own.taps > 1 ? along->dilation : 1;
    child->pad_before[axis] = own.before;
    child->pad_after[axis] = own.after;
}

/* Outputs that no tap reaches still need their epilogue. The least work that gives a zero sum is
 * one tap of one channel, in a window that sees only the padding round a single element. */
static void leave_only_epilogue(vox_problem *child, shape shapes[3]) {
    vox_tensor *x = &child->operand[VOX_X], *w = &child->operand[VOX_W];
    x->size[1] = child->groups;
    w->size[1] = 1;
    for (int axis = 0; axis < 3; axis++)
        shapes[axis] = (shape){1, 1, shapes[axis].out, 0, shapes[axis].out - 1};
    shapes[0].before = shapes[0].out;
    shapes[0].after = -1;
}

static int child_number(const phase_table *table, const int kind[3]) {
    return (kind[0] * table->axis[1].kinds + kind[1]) * table->axis[2].kinds + kind[2];
}

static vox_problem child_of(const vox_problem *problem, const phase_table *table,
                            const int kind[3]) {
    vox_problem child = turn(problem);
    shape shapes[3];
    for (int axis = 0; axis < 3; axis++) shapes[axis] = table->axis[axis].shapes[kind[axis]];
    if (!shapes[0].taps || !shapes[1].taps || !shapes[2].taps) leave_only_epilogue(&child, shapes);
    for (int axis = 0; axis < 3; axis++)
        set_axis(&child, axis, &table->axis[axis], kind[axis], shapes[axis]);
    return child;
}

static int phase_count(const phase_table *table) {
    return table->axis[0].count * table->axis[1].count * table->axis[2].count;
}

/* A phase's child, and where its part of each operand starts, in elements. */
typedef struct step {
    int kind[3];
    int64_t start[VOX_ROLES];
} step;

static step step_of(const vox_problem *problem, const phase_table *table, int number) {
    const vox_tensor *operand = problem->operand;
    step own = {{0}};
    for (int axis = 2; axis >= 0; axis--) {
        const int at = number % table->axis[axis].count;
        const phase *one = &table->axis[axis].phases[at];
        number /= table->axis[axis].count;
        own.kind[axis] = one->kind;
        own.start[VOX_X] += at * operand[VOX_X].stride[2 + axis];
        own.start[VOX_RESIDUAL] += at * operand[VOX_RESIDUAL].stride[2 + axis];
        own.start[VOX_W] += one->first_tap * operand[VOX_W].stride[2 + axis];
        own.start[VOX_Y] += one->first_in * operand[VOX_Y].stride[2 + axis];
    }
    return own;
}

static void offer_table(vox_query *query, const vox_problem *problem) {
    const phase_table table = table_of(problem);
    const int phases = phase_count(&table);
    const int count = table.axis[0].kinds * table.axis[1].kinds * table.axis[2].kinds;
    if (vox_refuses_unless(query, count <= VOX_MAX_CHILDREN,
                           "needs phases of at most %d shapes, not %d", VOX_MAX_CHILDREN, count))
        return;
    vox_problem children[VOX_MAX_CHILDREN];
    int64_t filter_offsets[VOX_MAX_CHILDREN];
    uint64_t made = 0;
    for (int number = 0; number < phases; number++) {
        const step own = step_of(problem, &table, number);
        const int child = child_number(&table, own.kind);
        if (made >> child & 1) continue;
        made |= UINT64_C(1) << child;
        children[child] = child_of(problem, &table, own.kind);
        filter_offsets[child] =
            own.start[VOX_W] * (int64_t)vox_dtype_size(problem->operand[VOX_W].dtype);
    }
    const bool may_overflow =
        problem->stride[0] * problem->stride[1] * problem->stride[2] > VOX_MAX_CHILDREN;
    vox_offer(query,
              &(vox_variant){
                  .attributes = VOX_REPRODUCIBLE | (may_overflow ? VOX_USABLE_DEPEND_ON_SHAPE : 0),
                  .seconds = VOX_WRAPPER_SECONDS * phases,
                  .child_count = count,
                  .children = children,
                  .child_runs = (double)phases / count,
                  .child_filter_offsets = phases == count ? filter_offsets : NULL,
              });
}

static int64_t largest_stride(const vox_problem *problem) {
    return vox_max(problem->stride[0], vox_max(problem->stride[1], problem->stride[2]));
}

static void offer_turned(vox_query *query, const vox_problem *problem) {
    if (!vox_refuses_unless(query, largest_stride(problem) == 1, "needs stride 1"))
        offer_table(query, problem);
}

static void offer_phases(vox_query *query, const vox_problem *problem) {
    if (largest_stride(problem) > 1 && largest_stride(problem) <= MOST_PHASES)
        offer_table(query, problem);
    else
        vox_refuse(query, "needs the largest stride to be from 2 to %d", MOST_PHASES);
}

static vox_status prepare(vox_plan *plan, const vox_variant *variant, void *state) {
    (void)variant;
    *(phase_table *)state = table_of(vox_plan_problem(plan));
    return VOX_OK;
}

static vox_status run(const vox_plan *plan, const void *state, const vox_buffers *buffers,
                      void *stream) {
    const vox_problem *problem = vox_plan_problem(plan);
    vox_status status = VOX_OK;
    for (int number = 0; number < phase_count(state) && !status; number++) {
        const step own = step_of(problem, state, number);
        void *operand[VOX_ROLES];
        for (vox_role role = 0; role < VOX_ROLES; role++) {
            const vox_role from = role == VOX_X ? VOX_Y : role == VOX_Y ? VOX_X : role;
            operand[role] =
                vox_element_after(problem, from, buffers->operand[from], own.start[from]);
        }
        status = vox_run_child(plan, child_number(state, own.kind), operand, buffers, stream);
    }
    return status;
}

enum { FEATURES = VOX_PASSED_FEATURES & ~VOX_FEATURE_PADDING_MODES };

const vox_algorithm vox_turned = {
    VOX_ALGORITHM("turned", VOX_DATA_PACK, FEATURES),
    .state_size = sizeof(phase_table),
    .offer = offer_turned,
    .prepare = prepare,
    .run = run,
    .only_widens = 1,
};

const vox_algorithm vox_phases = {
    VOX_ALGORITHM("phases", VOX_DATA_PACK, FEATURES),
    .state_size = sizeof(phase_table),
    .offer = offer_phases,
    .prepare = prepare,
    .run = run,
};
