/* Runs a problem in pieces: a few samples at a time, or slabs of one sample along depth. That lets
 * a child with 32-bit indices take a huge problem, and one whose workspace grows with the problem
 * meet a limit. The filter gradient is left out, as its pieces' sums would each be rounded. */
#include <stdio.h>

#include "ops/conv/wrappers/slab.h"

enum { MOST_KINDS = 8, MOST_SLABS = 1 << 16 };

/* Cuts lose some reuse and leave partial waves, which the children's costs may not show. */
static const double PIECE_PENALTY = 1.1;

typedef struct cutting {
    vox_cut cut;
    int kinds;
    vox_slab shapes[MOST_KINDS + 1];
} cutting;

/* cuts->kinds if the shape is new. */
static int kind_of(const cutting *cuts, const vox_slab *own) {
    int kind = 0;
    while (kind < cuts->kinds && !vox_slabs_are_alike(&cuts->shapes[kind], own)) kind++;
    return kind;
}

/* The first and last samples show every shape. False if there are too many, or an empty one. */
static bool find_shapes(const vox_problem *problem, cutting *cuts) {
    const int64_t all = vox_slab_count(problem, cuts->cut);
    const int64_t slabs = cuts->cut.axis ? all / problem->operand[VOX_X].size[0] : 1;
    if (slabs > MOST_SLABS) return false;
    for (int64_t i = 0; i <= slabs && cuts->kinds <= MOST_KINDS; i++) {
        const vox_slab own = vox_slab_at(problem, cuts->cut, i < slabs ? i : all - 1);
        if (own.x_size <= 0) return false;
        if (kind_of(cuts, &own) == cuts->kinds) cuts->shapes[cuts->kinds++] = own;
    }
    return cuts->kinds <= MOST_KINDS;
}

static void offer_cut(vox_query *query, const vox_problem *problem, const char *name, vox_cut cut,
                      uint32_t attributes) {
    static const int64_t same_filter[MOST_KINDS];
    cutting cuts = {cut};
    if (!find_shapes(problem, &cuts)) return;
    vox_problem children[MOST_KINDS];
    for (int kind = 0; kind < cuts.kinds; kind++)
        children[kind] = vox_slab_problem(problem, cut, &cuts.shapes[kind]);
    const double pieces = (double)vox_slab_count(problem, cut);
    vox_variant variant = {
        .attributes = VOX_REPRODUCIBLE | VOX_USABLE_DEPEND_ON_SHAPE | attributes,
        .seconds = VOX_WRAPPER_SECONDS * pieces,
        .choice = {cut.axis, cut.length},
        .child_count = cuts.kinds,
        .children = children,
        .child_runs = PIECE_PENALTY * pieces / cuts.kinds,
        .child_filter_offsets = same_filter,
    };
    (void)snprintf(variant.name, sizeof variant.name, "%s", name);
    vox_offer(query, &variant);
}

/* The size of the fewest near-equal parts of `whole` that have at most `most` each. */
static int32_t even_part(int64_t whole, int64_t most) {
    return (int32_t)vox_ceil_div(whole, vox_ceil_div(whole, vox_max(most, 1)));
}

void vox_offer_pieces(vox_query *query, const vox_problem *problem, const char *name,
                      int64_t most_elements) {
    const vox_tensor *x = &problem->operand[VOX_X], *y = &problem->operand[VOX_Y];
    const int64_t sample = vox_max(vox_tensor_elements(x), vox_tensor_elements(y)) / x->size[0];
    const int64_t rows = vox_cut_extent(problem, 2);
    vox_cut cut = {0, even_part(x->size[0], most_elements / sample)};
    if (sample > most_elements && !problem->padding[0] && !problem->operand[VOX_FRAMES].dtype)
        cut = (vox_cut){2, even_part(rows, most_elements / vox_ceil_div(sample, rows))};
    /* Pieces of different shapes may get different children. */
    if (cut.axis ? cut.length < rows : cut.length > 1 && cut.length < x->size[0])
        offer_cut(query, problem, name, cut, VOX_ACCURACY_DEPEND_ON_BATCH);
}

static void offer(vox_query *query, const vox_problem *problem) {
    vox_refuse(query, "needs several samples, or a large volume with zero padding along depth");
    if (problem->operand[VOX_X].size[0] > 1)
        offer_cut(query, problem, "samples", (vox_cut){0, 1}, 0);
    vox_offer_pieces(query, problem, "8m", 8 << 20);
    vox_offer_pieces(query, problem, "1g", 1 << 30);
}

static vox_status prepare(vox_plan *plan, const vox_variant *variant, void *state) {
    cutting *cuts = state;
    *cuts = (cutting){{variant->choice[0], variant->choice[1]}};
    find_shapes(vox_plan_problem(plan), cuts);
    return VOX_OK;
}

static vox_status run(const vox_plan *plan, const void *state, const vox_buffers *buffers,
                      void *stream) {
    const vox_problem *problem = vox_plan_problem(plan);
    vox_status status = VOX_OK;
    const vox_cut cut = ((const cutting *)state)->cut;
    for (int64_t number = 0; number < vox_slab_count(problem, cut) && !status; number++) {
        const vox_slab own = vox_slab_at(problem, cut, number);
        void *operand[VOX_ROLES];
        vox_slab_operands(problem, cut, &own, buffers->operand, operand);
        status = vox_run_child(plan, kind_of(state, &own), operand, buffers, stream);
    }
    return status;
}

const vox_algorithm vox_split = {
    VOX_ALGORITHM("split", VOX_FORWARD_PACK | VOX_DATA_PACK, VOX_PASSED_FEATURES),
    .state_size = sizeof(cutting),
    .offer = offer,
    .prepare = prepare,
    .run = run,
    .only_widens = 1,
};
