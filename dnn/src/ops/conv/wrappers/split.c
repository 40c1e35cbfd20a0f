/* Runs a problem in pieces: a few samples at a time, or slabs of one sample along depth. That lets
 * a child with 32-bit indices take a huge problem, and one whose workspace grows with the problem
 * meet a limit. The filter gradient is left out, as its pieces' sums would each be rounded. */
#include <stdio.h>
#include <string.h>

#include "ops/conv/wrappers/part.h"

enum { MOST_KINDS = 8, MOST_SLABS = 1 << 16 };
enum { SAMPLES, ROWS }; /* of a piece's output, in vox_variant.choice */

/* Cuts lose some reuse and leave partial waves, which the children's costs may not show. */
static const double PIECE_PENALTY = 1.1;

typedef struct shape {
    int64_t samples, x_rows, y_rows, before, after;
} shape;

typedef struct piece {
    shape shape;
    int64_t sample, x_row, y_row; /* where it starts */
} piece;

typedef struct cutting {
    int64_t samples, rows; /* of the output, in all pieces but the last */
    int kinds;
    shape shapes[MOST_KINDS + 1];
} cutting;

static int64_t output_rows(const vox_problem *problem) {
    return problem->operand[vox_problem_output(problem)].size[2];
}

static int64_t piece_count(const vox_problem *problem, const cutting *cuts) {
    return vox_ceil_div(problem->operand[VOX_X].size[0], cuts->samples) *
           vox_ceil_div(output_rows(problem), cuts->rows);
}

/* Finds the input rows that output rows [first, end) read. */
static void cut_depth(const vox_problem *problem, int64_t first, int64_t end, piece *own) {
    const int64_t stride = problem->stride[0], pad = problem->pad_before[0];
    const int64_t window = (problem->operand[VOX_W].size[2] - 1) * problem->dilation[0] + 1;
    int64_t x_first = first, x_end = end, y_first = first, y_end = end;
    if (problem->pass == VOX_FORWARD) {
        x_first = vox_max(first * stride - pad, 0);
        x_end = vox_min((end - 1) * stride - pad + window, problem->operand[VOX_X].size[2]);
    } else {
        const int64_t last = problem->operand[VOX_Y].size[2] - 1;
        y_first = vox_min(vox_max(first + pad - window + 1, 0) / stride, last);
        y_end = vox_min((end - 1 + pad) / stride, last) + 1;
    }
    own->x_row = x_first;
    own->y_row = y_first;
    own->shape.x_rows = x_end - x_first;
    own->shape.y_rows = y_end - y_first;
    own->shape.before = x_first + pad - y_first * stride;
    own->shape.after = (y_end - 1) * stride + window - pad - x_end;
}

static piece piece_of(const vox_problem *problem, const cutting *cuts, int64_t number) {
    const int64_t *x = problem->operand[VOX_X].size, rows = output_rows(problem);
    const int64_t slabs = vox_ceil_div(rows, cuts->rows), first = number % slabs * cuts->rows;
    const int64_t sample = number / slabs * cuts->samples;
    piece own = {{vox_min(cuts->samples, x[0] - sample), x[2], problem->operand[VOX_Y].size[2],
                  problem->pad_before[0], problem->pad_after[0]},
                 sample};
    if (slabs > 1) cut_depth(problem, first, vox_min(first + cuts->rows, rows), &own);
    return own;
}

/* cuts->kinds if the shape is new. */
static int kind_of(const cutting *cuts, const shape *own) {
    int kind = 0;
    while (kind < cuts->kinds && memcmp(&cuts->shapes[kind], own, sizeof *own) != 0) kind++;
    return kind;
}

/* The first and last samples show every shape. False if there are too many, or an empty one. */
static bool find_shapes(const vox_problem *problem, cutting *cuts) {
    const int64_t slabs = vox_ceil_div(output_rows(problem), cuts->rows);
    if (slabs > MOST_SLABS) return false;
    for (int64_t i = 0; i <= slabs && cuts->kinds <= MOST_KINDS; i++) {
        const shape own =
            piece_of(problem, cuts, i < slabs ? i : piece_count(problem, cuts) - 1).shape;
        if (own.x_rows <= 0) return false;
        if (kind_of(cuts, &own) == cuts->kinds) cuts->shapes[cuts->kinds++] = own;
    }
    return cuts->kinds <= MOST_KINDS;
}

static bool has_x_rows(const vox_problem *problem, vox_role role) {
    return vox_role_of(problem, role)->like == VOX_X;
}

static vox_problem child_of(const vox_problem *problem, const cutting *cuts, const shape *own) {
    vox_problem child = *problem;
    for (vox_role role = 0; role < VOX_ROLES; role++) {
        if (!vox_has_samples(problem, role)) continue;
        vox_tensor *tensor = &child.operand[role];
        if (tensor->size[0] > own->samples) vox_narrow_axis(tensor, 0, cuts->samples, own->samples);
        if (cuts->rows < output_rows(problem))
            vox_narrow_axis(tensor, 2, 1, has_x_rows(problem, role) ? own->x_rows : own->y_rows);
    }
    child.pad_before[0] = own->before;
    child.pad_after[0] = own->after;
    return child;
}

static void offer_cuts(vox_query *query, const vox_problem *problem, const char *name, cutting cuts,
                       uint32_t attributes) {
    static const int64_t same_filter[MOST_KINDS];
    if (!find_shapes(problem, &cuts)) return;
    vox_problem children[MOST_KINDS];
    for (int kind = 0; kind < cuts.kinds; kind++)
        children[kind] = child_of(problem, &cuts, &cuts.shapes[kind]);
    const double pieces = (double)piece_count(problem, &cuts);
    vox_variant variant = {
        .attributes = VOX_REPRODUCIBLE | VOX_USABLE_DEPEND_ON_SHAPE | attributes,
        .seconds = VOX_WRAPPER_SECONDS * pieces,
        .choice = {[SAMPLES] = (int32_t)cuts.samples, [ROWS] = (int32_t)cuts.rows},
        .child_count = cuts.kinds,
        .children = children,
        .child_runs = PIECE_PENALTY * pieces / cuts.kinds,
        .child_filter_offsets = same_filter,
    };
    (void)snprintf(variant.name, sizeof variant.name, "%s", name);
    vox_offer(query, &variant);
}

/* The size of the fewest near-equal parts of `whole` that have at most `most` each. */
static int64_t even_part(int64_t whole, int64_t most) {
    return vox_ceil_div(whole, vox_ceil_div(whole, vox_max(most, 1)));
}

void vox_offer_pieces(vox_query *query, const vox_problem *problem, const char *name,
                      int64_t most_elements) {
    const vox_tensor *x = &problem->operand[VOX_X], *y = &problem->operand[VOX_Y];
    const int64_t sample = vox_max(vox_tensor_elements(x), vox_tensor_elements(y)) / x->size[0];
    cutting cuts = {even_part(x->size[0], most_elements / sample), output_rows(problem)};
    const bool may_cut_depth = !problem->padding[0] && !problem->operand[VOX_FRAMES].dtype;
    if (sample > most_elements && may_cut_depth)
        cuts.rows = even_part(cuts.rows, most_elements / vox_ceil_div(sample, cuts.rows));
    /* Pieces of different shapes may get different children. */
    if (cuts.samples > 1 ? cuts.samples < x->size[0] : cuts.rows < output_rows(problem))
        offer_cuts(query, problem, name, cuts, VOX_ACCURACY_DEPEND_ON_BATCH);
}

static void offer(vox_query *query, const vox_problem *problem) {
    vox_refuse(query, "needs several samples, or a large volume with zero padding along depth");
    if (problem->operand[VOX_X].size[0] > 1)
        offer_cuts(query, problem, "samples", (cutting){1, output_rows(problem)}, 0);
    vox_offer_pieces(query, problem, "8m", 8 << 20);
    vox_offer_pieces(query, problem, "1g", 1 << 30);
}

static vox_status prepare(vox_plan *plan, const vox_variant *variant, void *state) {
    cutting *cuts = state;
    *cuts = (cutting){variant->choice[SAMPLES], variant->choice[ROWS]};
    find_shapes(vox_plan_problem(plan), cuts);
    return VOX_OK;
}

static vox_status run(const vox_plan *plan, const void *state, const vox_buffers *buffers,
                      void *stream) {
    const vox_problem *problem = vox_plan_problem(plan);
    vox_status status = VOX_OK;
    for (int64_t number = 0; number < piece_count(problem, state) && !status; number++) {
        const piece own = piece_of(problem, state, number);
        void *operand[VOX_ROLES];
        for (vox_role role = 0; role < VOX_ROLES; role++) {
            const int64_t *stride = problem->operand[role].stride;
            const int64_t row = has_x_rows(problem, role) ? own.x_row : own.y_row;
            const bool moves = vox_has_samples(problem, role) && problem->operand[role].dtype;
            operand[role] = vox_element_after(problem, role, buffers->operand[role],
                                              moves ? own.sample * stride[0] + row * stride[2] : 0);
        }
        status = vox_run_child(plan, kind_of(state, &own.shape), operand, buffers, stream);
    }
    return status;
}

const vox_algorithm vox_split = {
    .struct_size = sizeof(vox_algorithm),
    .name = "split",
    .passes = VOX_FORWARD_PACK | VOX_DATA_PACK,
    .features = VOX_PASSED_FEATURES,
    .state_size = sizeof(cutting),
    .offer = offer,
    .prepare = prepare,
    .run = run,
    .only_widens = 1,
};
