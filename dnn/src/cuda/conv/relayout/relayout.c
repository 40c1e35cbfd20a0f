/* `relayout`, a wrapper: copies operands to channels-last with channels rounded up to 16 bytes, the
 * form that TMA reads, and runs a child on the copies. Under a workspace limit it goes slab by
 * slab. It wins where the child does much arithmetic on each element. */
#include <stdio.h>
#include <string.h>

#include "cuda/primitives/rearrange.h"
#include "cuda/primitives/reduce.h"
#include "ops/conv/wrappers/slab.h"

enum { MOST_KINDS = 6, MOST_SLABS = 4096, LEAST_CHANNELS = 8, COPIED = 4, MIB = 1 << 20 };

/* What the copies of one slab may take. Each leaves room for the child under a round limit. */
static const int64_t budgets[] = {768L * MIB, 160L * MIB, 44L * MIB, 8L * MIB};

static const vox_role copied_roles[COPIED] = {VOX_X, VOX_Y, VOX_FRAMES, VOX_W};

typedef struct choice {
    uint32_t roles; /* bit 1 << role for each operand that is copied */
    vox_cut cut;
} choice;

/* Slabs of one kind share a child. */
typedef struct kind {
    vox_slab slab;
    bool adds; /* to the filter gradient of earlier slabs */
} kind;

typedef struct arrangement {
    choice choice;
    int64_t slabs;
    bool sums; /* the filter gradient gathers in f32 at offset[VOX_W], and is finished at the end */
    int kind_count;
    kind kinds[MOST_KINDS];
    size_t offset[VOX_ROLES], workspace;
} arrangement;

static bool is_copied(const choice *c, vox_role role) { return c->roles >> role & 1; }

static vox_tensor channels_last(const vox_tensor *tensor) {
    int64_t size[5];
    memcpy(size, tensor->size, sizeof size);
    size[1] = vox_round_up(size[1], 16 / (int64_t)vox_dtype_size(tensor->dtype));
    vox_tensor copy = vox_tensor_dense(tensor->dtype, VOX_NDHWC, size);
    copy.size[1] = tensor->size[1];
    return copy;
}

static size_t copy_bytes(const vox_tensor *tensor) {
    const int64_t elements = channels_last(tensor).stride[0] * tensor->size[0];
    return vox_whole_blocks((size_t)elements * vox_dtype_size(tensor->dtype));
}

/* The copy into the workspace or, for the output, out of it. */
static vox_rearrangement rearrangement_of(const vox_problem *slab, vox_role role) {
    const int64_t groups = role == VOX_W ? slab->groups : 1;
    vox_tensor own = slab->operand[role], copy = channels_last(&own);
    own.size[0] = copy.size[0] = own.size[0] / groups;
    const int64_t own_step = vox_group_stride(slab, role),
                  copy_step = copy.size[0] * copy.stride[0];
    if (role == vox_problem_output(slab))
        return (vox_rearrangement){copy, own, groups, copy_step, own_step};
    return (vox_rearrangement){own, copy, groups, own_step, copy_step, .padded = own.size[1] > 1};
}

static vox_partials sums_of(const vox_problem *problem) {
    return vox_partials_dense(problem, VOX_NDHWC, 1, 0);
}

static vox_problem child_of(const vox_problem *problem, const arrangement *a, const kind *k) {
    vox_problem child = vox_slab_problem(problem, a->choice.cut, &k->slab);
    vox_tensor *operand = child.operand;
    for (int role = 0; role < VOX_ROLES; role++)
        if (is_copied(&a->choice, role)) operand[role] = channels_last(&operand[role]);
    if (a->sums || is_copied(&a->choice, VOX_W))
        child.filter_group_stride = child.has_filter_group_stride = 0;
    if (a->sums) {
        operand[VOX_W] = vox_tensor_dense(VOX_F32, VOX_NDHWC, operand[VOX_W].size);
        operand[VOX_BIAS] = (vox_tensor){0};
        operand[VOX_RESIDUAL] = k->adds ? operand[VOX_W] : (vox_tensor){0};
        child.mode = VOX_CORRELATE;
    }
    return child;
}

static kind kind_at(const vox_problem *problem, const arrangement *a, int64_t number) {
    return (kind){vox_slab_at(problem, a->choice.cut, number), a->sums && number > 0};
}

/* The kind's number, or kind_count if it is new. */
static int find_kind(const arrangement *a, const kind *k) {
    int number = 0;
    for (const kind *known = a->kinds; number < a->kind_count; number++, known++)
        if (known->adds == k->adds && vox_slabs_are_alike(&known->slab, &k->slab)) break;
    return number;
}

static void place_copies(const vox_problem *problem, arrangement *a) {
    size_t bytes[VOX_ROLES] = {0};
    for (int number = 0; number < a->kind_count; number++) {
        const vox_problem slab = vox_slab_problem(problem, a->choice.cut, &a->kinds[number].slab);
        for (int role = 0; role < VOX_ROLES; role++)
            if (is_copied(&a->choice, role) && copy_bytes(&slab.operand[role]) > bytes[role])
                bytes[role] = copy_bytes(&slab.operand[role]);
    }
    if (a->sums) {
        const vox_partials sums = sums_of(problem);
        bytes[VOX_W] = vox_whole_blocks(vox_partials_bytes(problem, &sums));
    }
    for (int role = 0; role < VOX_ROLES; role++) {
        a->offset[role] = a->workspace;
        a->workspace += bytes[role];
    }
}

/* False if the cut gives too many slabs or kinds, or a slab of padding alone. */
static bool arrange(const vox_problem *problem, choice c, arrangement *a) {
    *a = (arrangement){.choice = c, .slabs = vox_slab_count(problem, c.cut)};
    a->sums = problem->pass == VOX_BACKWARD_FILTER && a->slabs > 1;
    if (a->slabs > MOST_SLABS) return false;
    if (a->sums) a->choice.roles &= ~(1U << VOX_W);
    for (int64_t number = 0; number < a->slabs; number++) {
        const kind k = kind_at(problem, a, number);
        const int found = find_kind(a, &k);
        if (k.slab.x_size < 1 || k.slab.y_size < 1 || found == MOST_KINDS) return false;
        if (found == a->kind_count) a->kinds[a->kind_count++] = k;
    }
    place_copies(problem, a);
    return true;
}

/* Copies of one slab run side by side, so only the first pays for its launch. */
static double seconds_of(const vox_device *device, const vox_problem *problem,
                         const arrangement *a) {
    const vox_problem slab = vox_slab_problem(problem, a->choice.cut, &a->kinds[0].slab);
    const vox_rearrangement nothing = {0};
    const double launch = vox_rearrange_seconds(device, &nothing);
    double seconds = launch * (double)a->slabs;
    for (int role = 0; role < VOX_ROLES; role++) {
        if (!is_copied(&a->choice, role)) continue;
        const vox_rearrangement copy = rearrangement_of(&slab, role);
        const bool follows = role == (int)vox_problem_output(problem);
        seconds += (vox_rearrange_seconds(device, &copy) - (follows ? 0 : launch)) *
                   (role == VOX_W ? 1 : (double)a->slabs);
    }
    if (!a->sums) return seconds;
    const vox_partials sums = sums_of(problem);
    return seconds + vox_reduce_seconds(device, problem, &sums);
}

/* The fewest slabs of equal length along `axis` whose copies fit the budget. */
static bool cut_to_fit(const vox_problem *problem, choice c, int64_t budget, arrangement *a) {
    const int64_t extent = vox_cut_extent(problem, c.cut.axis);
    const bool phased = problem->pass == VOX_BACKWARD_DATA && c.cut.axis > 0;
    const int64_t step = phased ? problem->stride[c.cut.axis - 2] : 1;
    for (int64_t parts = 1;;) {
        c.cut.length = (int32_t)vox_min(vox_round_up(vox_ceil_div(extent, parts), step), extent);
        if (!arrange(problem, c, a)) return false;
        if ((int64_t)a->workspace <= budget) return true;
        if (c.cut.length <= step) return false;
        /* At least as many as make the slabs shorter, and then a good few more where there are
         * many. */
        const int64_t shorter = vox_ceil_div(extent, (c.cut.length - 1) / step * step);
        parts = vox_max(vox_max(shorter, parts + parts / 16),
                        parts * (int64_t)(a->workspace / (size_t)budget));
    }
}

static void offer_arrangement(vox_query *query, const vox_problem *problem, const arrangement *a,
                              double seconds) {
    vox_problem children[MOST_KINDS];
    for (int i = 0; i < a->kind_count; i++) children[i] = child_of(problem, a, &a->kinds[i]);
    vox_variant variant = {.attributes = VOX_REPRODUCIBLE,
                           .workspace = a->workspace,
                           .seconds = seconds,
                           .child_count = a->kind_count,
                           .children = children,
                           .child_runs = (double)a->slabs / a->kind_count};
    static const int64_t same_filter[MOST_KINDS] = {0};
    const choice *c = &a->choice;
    if (!is_copied(c, VOX_W) && !a->sums) variant.child_filter_offsets = same_filter;
    const int length = snprintf(variant.name, sizeof variant.name, "%s%s%s",
                                is_copied(c, VOX_X) || is_copied(c, VOX_FRAMES) ? "x" : "",
                                is_copied(c, VOX_W) ? "w" : "", is_copied(c, VOX_Y) ? "y" : "");
    if (a->slabs > 1)
        snprintf(variant.name + length, sizeof variant.name - (size_t)length, "_%c%d",
                 "ncdhw"[c->cut.axis], c -> cut.length);
    memcpy(variant.choice, c, sizeof *c);
    vox_offer(query, &variant);
}

/* Offers the cheapest cut under each budget that the one before exceeds. */
static bool offer_cuts(vox_query *query, const vox_problem *problem, uint32_t roles) {
    size_t offered = SIZE_MAX;
    for (size_t i = 0; i < sizeof budgets / sizeof *budgets; i++) {
        arrangement best = {0}, a;
        double least = 0;
        if (offered <= (size_t)budgets[i]) continue;
        for (int axis = 0; axis < 5 && (axis < 2 || best.choice.cut.axis > 0 || !best.slabs);
             axis++) {
            if (axis == 4 && best.slabs) break; /* short rows slow the child too */
            if (axis == 1 || !vox_can_cut(problem, axis) ||
                !cut_to_fit(problem, (choice){roles, {axis}}, budgets[i], &a))
                continue;
            const double seconds = seconds_of(vox_query_device(query), problem, &a);
            if (!best.slabs || seconds < least) best = a, least = seconds;
        }
        if (!best.slabs || !best.choice.roles) break;
        offer_arrangement(query, problem, &best, least);
        offered = best.workspace;
    }
    return offered != SIZE_MAX;
}

/* Bit 1 << role for the operands that a copy would improve. f32 filters are packed in any case. */
static uint32_t awkward_roles(const vox_problem *problem) {
    uint32_t roles = 0;
    for (int i = 0; i < COPIED; i++) {
        const vox_role role = copied_roles[i];
        const vox_tensor *tensor = &problem->operand[role];
        const int64_t bytes = (int64_t)vox_dtype_size(tensor->dtype);
        if (vox_tensor_is_empty(tensor) || tensor->size[1] < LEAST_CHANNELS) continue;
        const int64_t *size = tensor->size;
        const bool serves =
            role == vox_problem_output(problem)
                ? tensor->stride[1] == 1
                : vox_tensor_vector(tensor, 1) * bytes == 16 || (role == VOX_W && bytes == 4);
        const bool stays = role == VOX_W && problem->pass == VOX_BACKWARD_FILTER &&
                           (problem->has_filter_group_stride || size[2] * size[3] * size[4] == 1);
        roles |= (uint32_t)(!serves && !stays) << role;
    }
    return roles;
}

static void offer(vox_query *query, const vox_problem *problem) {
    if (vox_cuda_refuses(query, 0)) return;
    const uint32_t awkward = awkward_roles(problem), output = 1U << vox_problem_output(problem);
    const uint32_t inputs = awkward & ~output, y = 1U << VOX_Y;
    if (vox_refuses_unless(
            query, inputs && !vox_tensor_is_empty(&problem->operand[VOX_X]),
            "needs an input of %d channels or more that is not aligned and channels-last",
            LEAST_CHANNELS))
        return;
    bool offered = offer_cuts(query, problem, inputs);
    const bool whole = problem->pass == VOX_BACKWARD_FILTER;
    arrangement a;
    const choice all = {awkward, {0, (int32_t)problem->operand[VOX_X].size[0]}};
    if (awkward & output && !whole) offered |= offer_cuts(query, problem, awkward);
    if (awkward & output && whole && arrange(problem, all, &a) &&
        (int64_t)a.workspace <= budgets[0])
        offer_arrangement(query, problem, &a, seconds_of(vox_query_device(query), problem, &a));
    /* The filter gradient reads y's planes as they are, having no taps to shift them by. */
    if (whole && inputs & y && inputs != y) offered |= offer_cuts(query, problem, inputs & ~y);
    if (!offered) vox_refuse(query, "cannot cut the problem into slabs of under 768 MiB");
}

typedef struct relayout_state {
    arrangement arrangement;
    vox_rearrange copies[MOST_KINDS][COPIED];
    vox_reduce reduce;
} relayout_state;

static vox_status prepare(vox_plan *plan, const vox_variant *variant, void *memory) {
    relayout_state *state = memory;
    const vox_problem *problem = vox_plan_problem(plan);
    arrangement *a = &state->arrangement;
    choice c;
    memcpy(&c, variant->choice, sizeof c);
    arrange(problem, c, a);
    vox_status status = VOX_OK;
    for (int i = 0; i < a->kind_count * COPIED && status == VOX_OK; i++) {
        if (!is_copied(&c, copied_roles[i % COPIED])) continue;
        const vox_problem slab = vox_slab_problem(problem, c.cut, &a->kinds[i / COPIED].slab);
        const vox_rearrangement copy = rearrangement_of(&slab, copied_roles[i % COPIED]);
        status = vox_rearrange_prepare(plan, &copy, &state->copies[i / COPIED][i % COPIED]);
    }
    if (status != VOX_OK || !a->sums) return status;
    const vox_partials sums = sums_of(problem);
    return vox_reduce_prepare(plan, &sums, &state->reduce);
}

static vox_status run_slab(const vox_plan *plan, const relayout_state *state,
                           const vox_buffers *buffers, int64_t number, void *stream) {
    const vox_problem *problem = vox_plan_problem(plan);
    const arrangement *a = &state->arrangement;
    const kind k = kind_at(problem, a, number);
    const int child = find_kind(a, &k);
    const vox_role output = vox_problem_output(problem);
    void *own[VOX_ROLES], *given[VOX_ROLES];
    vox_slab_operands(problem, a->choice.cut, &k.slab, buffers->operand, own);
    for (int role = 0; role < VOX_ROLES; role++)
        given[role] =
            is_copied(&a->choice, role) ? (char *)buffers->workspace + a->offset[role] : own[role];
    if (a->sums) given[VOX_W] = given[VOX_RESIDUAL] = (char *)buffers->workspace + a->offset[VOX_W];

    vox_status status = VOX_OK;
    const vox_rearrange *back = NULL;
    for (int i = 0, started = 0; i < COPIED && status == VOX_OK; i++) {
        const vox_role role = copied_roles[i];
        const vox_rearrange *copy = &state->copies[child][i];
        if (!copy->kernel) continue;
        if (role == output)
            back = copy;
        else if (role != VOX_W || number == 0)
            status = vox_rearrange_run(copy, own[role], given[role], started++ > 0, stream);
    }
    if (status == VOX_OK) status = vox_run_child(plan, child, given, buffers, stream);
    if (status != VOX_OK || !back) return status;
    return vox_rearrange_run(back, given[output], own[output], false, stream);
}

static vox_status run(const vox_plan *plan, const void *memory, const vox_buffers *buffers,
                      void *stream) {
    const relayout_state *state = memory;
    const arrangement *a = &state->arrangement;
    vox_status status = VOX_OK;
    for (int64_t number = 0; number < a->slabs && status == VOX_OK; number++)
        status = run_slab(plan, state, buffers, number, stream);
    if (status != VOX_OK || !a->sums) return status;
    return vox_reduce_run(plan, &state->reduce, buffers,
                          (char *)buffers->workspace + a->offset[VOX_W], stream);
}

const vox_algorithm vox_cuda_relayout = {
    VOX_ALGORITHM("relayout", VOX_ALL_PACKS, VOX_EXACT_FEATURES),
    .state_size = sizeof(relayout_state),
    .offer = offer,
    .prepare = prepare,
    .run = run,
};
