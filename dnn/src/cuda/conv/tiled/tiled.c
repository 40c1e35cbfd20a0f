/* `tiled`, an implicit GEMM on Hopper's tensor cores for any dense or grouped layer, and
 * `matmul_1x1x1`, the same kernel where windows do not overlap. They win on wide layers, patches
 * and small volumes. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "cuda/conv/tiled/tiling.h"
#include "cuda/device/stage.h"
#include "planner/shortlist.h"

enum { FEW_CHANNELS = 16, LEAST_SPLIT_STAGES = 2, MOST_PHASES = 1 << 16 };

typedef struct search {
    const vox_device *device;
    const tiled_product *product;
    vox_shortlist list; /* a plain variant leaves each sum whole, and so ignores the batch */
} search;

typedef struct candidate {
    tiled_choice choice;
    double seconds;
} candidate;

static int64_t pieces_bytes(const vox_rearrangement *packing, const tiled_shape *shape) {
    return packing->piece_stride * shape->pieces * TILED_TERM_BYTES(*shape);
}

static vox_variant variant_of(const tiled_product *product, const tiled_choice *choice,
                              const tiled_tiling *tiling, double seconds) {
    vox_variant variant = {.attributes = VOX_REPRODUCIBLE, .seconds = seconds};
    char split[16] = "";
    if (choice->splits > 1) {
        snprintf(split, sizeof split, "_s%d", choice->splits);
        variant.attributes |= VOX_ACCURACY_DEPEND_ON_BATCH;
    }
    if (choice->pieces == 2 || tiling->shape.tf32) variant.attributes |= VOX_REDUCED_PRECISION;
    snprintf(variant.name, sizeof variant.name, "%hux%hux%hhu%s%s%s%s%.8s", (uint16_t)choice->rows,
             (uint16_t)choice->columns, (uint8_t)choice->depth, choice->fold > 1 ? "f" : "",
             choice->cluster > 1 ? "c" : "", choice->shifts > 1 ? "a" : "",
             tiling->shape.tf32    ? "_tf32"
             : choice->pieces == 2 ? "_fast"
                                   : "",
             split);
    if (tiling->reduces)
        variant.workspace = vox_partials_bytes(product->problem, &tiling->partials);
    if (tiling->packs) {
        const vox_rearrangement packing = tiled_packing(product, &tiling->shape);
        variant.packed_size =
            (size_t)(pieces_bytes(&packing, &tiling->shape) + vox_rearrange_marks(&packing));
    }
    memcpy(variant.choice, choice, sizeof *choice);
    return variant;
}

static void shortlist(search *s, const candidate *c) {
    const bool whole = c->choice.splits == 1;
    tiled_tiling tiling;
    if (isinf(c->seconds) || !vox_shortlist_wants(&s->list, c->seconds, whole)) return;
    tiled_settle(s->device, s->product, &c->choice, &tiling);
    const vox_variant variant = variant_of(s->product, &c->choice, &tiling, c->seconds);
    vox_shortlist_add(&s->list, &variant, whole);
}

/* Makes the choice `best` if it is accurate and cheaper. False if it does not fit. */
static bool try_choice(const search *s, tiled_choice choice, tiled_tiling *tiling,
                       candidate *best) {
    if (!tiled_settle(s->device, s->product, &choice, tiling)) return false;
    if (choice.splits < tiling->least_splits) return true;
    const double seconds = tiled_seconds(s->device, s->product, tiling);
    if (seconds < best->seconds) *best = (candidate){choice, seconds};
    return true;
}

/* Tries the choice whole, and split so as to fill each of the first few waves that are allowed. */
static void try_splits(const search *s, tiled_choice choice, candidate *whole, candidate *split) {
    enum { WAVES = 3 };
    tiled_tiling tiling;
    choice.splits = 1;
    if (!try_choice(s, choice, &tiling, whole)) return;
    const int64_t tiles = tiling.tiles, stages = tiling.stages;
    const int64_t processors = s->device->info.processors;
    const int64_t first =
        tiling.least_splits > 1 ? tiling.least_splits * tiles / processors + 1 : 1;
    for (int64_t waves = first; waves < first + WAVES; waves++) {
        const int64_t most = waves * processors / tiles;
        const int64_t share = vox_max(vox_ceil_div(stages, vox_max(most, 1)), LEAST_SPLIT_STAGES);
        if (vox_ceil_div(stages, share) <= choice.splits) continue;
        choice.splits = (int32_t)vox_ceil_div(stages, share);
        try_choice(s, choice, &tiling, split);
    }
}

/* Only a tile's best depth competes, so that the list holds variants that really differ. */
static void try_depths(search *s, tiled_choice choice) {
    candidate whole = {.seconds = INFINITY}, split = whole;
    for (choice.depth = s->product->gradient ? 32 : 16; choice.depth <= 64; choice.depth *= 2) {
        try_splits(s, choice, &whole, &split);
        if (!s->product->gradient && choice.depth >= s->product->shape.channels) break;
    }
    shortlist(s, &whole);
    if (split.seconds < whole.seconds) shortlist(s, &split);
}

static void try_tile(search *s, tiled_choice choice) {
    const tiled_shape *shape = &s->product->shape;
    const bool folds = !s->product->gradient && shape->taps[2] > 1 && shape->stride[2] == 1;
    for (choice.cluster = 1; choice.cluster <= 2; choice.cluster++)
        for (choice.shifts = 1; choice.shifts <= 2; choice.shifts++) {
            choice.fold = 1;
            try_depths(s, choice);
            choice.fold = shape->taps[2];
            if (folds) try_depths(s, choice);
        }
}

/* Offers the best tilings, and says whether there were any. */
static bool offer_tilings(vox_query *query, const tiled_product *product, int pieces) {
    static const int rows[] = {64, 128, 192, 256, 384, 512};
    static const int columns[] = {16, 32, 48, 64, 80, 96, 128, 144, 160, 192, 224, 256};
    search s = {.device = vox_query_device(query), .product = product};
    for (size_t j = 0; j < sizeof columns / sizeof *columns; j++) {
        const int tile = columns[j], all = product->shape.columns;
        const bool fits = tile > 32 && vox_round_up(all, tile) - all < 16;
        if (tile % 64 != 0 && tile < all && !fits) continue;
        for (size_t i = 0; i < sizeof rows / sizeof *rows; i++)
            try_tile(&s, (tiled_choice){product->unfolded, pieces, rows[i], tile});
        if (tile >= all) break;
    }
    return vox_shortlist_offer(&s.list, query);
}

static bool refuses(vox_query *query, const vox_problem *problem) {
    const bool turned = problem->pass == VOX_BACKWARD_DATA;
    const double phases =
        (double)problem->stride[0] * (double)problem->stride[1] * (double)problem->stride[2];
    if (vox_cuda_refuses_hopper(query)) return true;
    if (vox_input_dtype(problem) == VOX_F64)
        vox_refuse(query, "needs f16, bf16 or f32");
    else if (turned && (vox_problem_features(problem) & VOX_FEATURE_PADDING_MODES))
        vox_refuse(query, "needs zero padding in the data gradient");
    else if (turned && phases > MOST_PHASES)
        vox_refuse(query, "needs strides whose product is at most %d", MOST_PHASES);
    else if (vox_tensor_is_empty(&problem->operand[VOX_X]))
        vox_refuse(query, "needs an x that is not empty");
    else
        return false;
    return true;
}

static void offer_product(vox_query *query, const vox_problem *problem, bool unfolded) {
    const tiled_product product = tiled_product_of(problem, unfolded);
    const bool f32 = vox_input_dtype(problem) == VOX_F32;
    if (!offer_tilings(query, &product, f32 ? 3 : 1))
        vox_refuse(query, "needs fewer than 2^31 output positions, tiles and terms");
    else if (f32 && vox_query_wants(query, VOX_REDUCED_PRECISION))
        /* TF32 cannot be transposed, so the filter gradient takes two pieces. */
        offer_tilings(query, &product, product.gradient ? 2 : 1);
}

static bool windows_are_apart(const vox_problem *problem) {
    for (int i = 0; i < 3; i++) {
        const int64_t taps = problem->operand[VOX_W].size[2 + i];
        if (taps > 1 && (taps != problem->stride[i] || problem->dilation[i] > 1)) return false;
    }
    return true;
}

static void offer_tiled(vox_query *query, const vox_problem *problem) {
    if (refuses(query, problem)) return;
    /* A stage holds at least 16 channels of one tap, so fewer do better with the taps among them.
     */
    const bool few = problem->operand[VOX_W].size[1] < FEW_CHANNELS;
    offer_product(query, problem, few && tiled_can_unfold(problem));
}

static void offer_matmul(vox_query *query, const vox_problem *problem) {
    if (!windows_are_apart(problem))
        vox_refuse(query, "needs a 1x1x1 filter, or one equal to its stride");
    else if (!refuses(query, problem))
        offer_product(query, problem, tiled_can_unfold(problem));
}

typedef struct tiled_state {
    tiled_argument argument;
    const vox_kernel *kernel;
    vox_launch launch;
    vox_tensor_map_shape a_map, b_map; /* of rank 0 where threads do the loading */
    int64_t filter_shift;              /* bytes from a flipped filter's first tap to its lowest */
    int64_t marks_offset;              /* in the packed filter */
    vox_rearrange packing;
    vox_reduce reduce;
} tiled_state;

static void fill_argument(tiled_state *state, const tiled_product *product,
                          const tiled_tiling *tiling, const tiled_tensor *b) {
    tiled_argument *argument = &state->argument;
    *argument = (tiled_argument){.conv = product->conv,
                                 .a = product->a.matrix,
                                 .b = b->matrix,
                                 .out = tiling->out.matrix,
                                 .residual = product->residual.matrix,
                                 .schedule = tiling->schedule,
                                 .tap_step = 1,
                                 .split_stride = tiling->partials.slice_stride};
    for (int i = 0; i < 3; i++) {
        argument->a_size[i] = (int)product->a.pixels[1 + i];
        argument->out_size[i] = (int)product->out.pixels[1 + i];
        argument->lower[i] = product->lower[i];
    }
    if (!product->gradient && tiled_tap_stride(b) < 0) {
        argument->first_tap = (int)product->taps - 1;
        argument->tap_step = -1;
        state->filter_shift = 2 * tiled_tap_stride(b) * argument->first_tap;
    }
}

static vox_status compile(vox_plan *plan, const tiled_shape *shape, const vox_kernel **kernel) {
    vox_text constants = {0};
    vox_define_problem(&constants, vox_plan_problem(plan));
    vox_define(&constants, "TF32", shape->tf32);
    vox_define_ints(&constants, "SHAPE", shape, sizeof *shape);
    const vox_status status =
        vox_cuda_kernel(plan, "cuda/conv/tiled/tiled.cu", "tiled", &constants, kernel);
    vox_text_free(&constants);
    return status;
}

static vox_status prepare(vox_plan *plan, const vox_variant *variant, void *memory) {
    tiled_state *state = memory;
    tiled_choice choice;
    memcpy(&choice, variant->choice, sizeof choice);
    const tiled_product product = tiled_product_of(vox_plan_problem(plan), choice.unfolded);
    tiled_tiling tiling;
    tiled_settle(vox_plan_device(plan), &product, &choice, &tiling);

    vox_status status = compile(plan, &tiling.shape, &state->kernel);
    tiled_tensor b = product.b;
    int64_t marks = 0;
    if (status == VOX_OK && tiling.packs) {
        const vox_rearrangement packing = tiled_packing(&product, &tiling.shape);
        b = tiled_packed_tensor(&product, &packing);
        marks = vox_rearrange_marks(&packing);
        state->marks_offset = pieces_bytes(&packing, &tiling.shape);
        status = vox_rearrange_prepare(plan, &packing, &state->packing);
    }
    if (status == VOX_OK && tiling.reduces)
        status = vox_reduce_prepare(plan, &tiling.partials, &state->reduce);
    fill_argument(state, &product, &tiling, &b);
    state->argument.large_mark_count = (int)marks;
    state->launch = tiling.launch;
    state->a_map = tiled_map_of(&product, &tiling.shape, false, &product.a);
    state->b_map = tiled_map_of(&product, &tiling.shape, true, &b);
    return status;
}

static vox_status pack(const vox_plan *plan, const void *memory, const void *filter, void *packed,
                       void *stream) {
    const tiled_state *state = memory;
    void *operand[VOX_ROLES] = {[VOX_W] = (void *)filter};
    vox_conv conv = state->argument.conv;
    vox_conv_bind(&conv, vox_plan_problem(plan), operand);
    return vox_rearrange_run(&state->packing, conv.w.data, packed, false, stream);
}

static void bind(const tiled_state *state, const vox_buffers *buffers, tiled_argument *argument) {
    const vox_conv *conv = &argument->conv;
    const bool turned = conv->pass == VOX_BACKWARD_DATA,
               gradient = conv->pass == VOX_BACKWARD_FILTER;
    argument->a.data = turned ? conv->y.data : conv->x.data;
    argument->b.data = gradient ? conv->y.data : conv->w.data + state->filter_shift;
    argument->out.data = gradient ? conv->w.data : turned ? conv->x.data : conv->y.data;
    argument->residual.data = conv->residual.data;
    if (state->packing.kernel) argument->b.data = (char *)buffers->packed_filter;
    argument->large_marks = argument->b.data + state->marks_offset;
    if (state->reduce.shape.partials.slices) argument->out.data = buffers->workspace;
}

static vox_status run(const vox_plan *plan, const void *memory, const vox_buffers *buffers,
                      void *stream) {
    const tiled_state *state = memory;
    tiled_argument argument = state->argument;
    vox_conv_bind(&argument.conv, vox_plan_problem(plan), buffers->operand);
    bind(state, buffers, &argument);
    vox_status status = VOX_OK;
    if (state->a_map.rank)
        status = vox_cuda_tensor_map(plan, &state->a_map, argument.a.data, &argument.a_map);
    if (status == VOX_OK && state->b_map.rank)
        status = vox_cuda_tensor_map(plan, &state->b_map, argument.b.data, &argument.b_map);
    if (status == VOX_OK)
        status = vox_cuda_launch(state->kernel, &state->launch, &argument, stream);
    if (status == VOX_OK && state->reduce.kernel)
        status = vox_reduce_run(&state->reduce, &argument.conv, buffers->workspace, stream);
    return status;
}

const vox_algorithm vox_cuda_tiled = {
    .struct_size = sizeof(vox_algorithm),
    .name = "tiled",
    .passes = VOX_ALL_PACKS,
    .features = VOX_EXACT_FEATURES,
    .state_size = sizeof(tiled_state),
    .offer = offer_tiled,
    .prepare = prepare,
    .pack = pack,
    .run = run,
};

const vox_algorithm vox_cuda_matmul_1x1x1 = {
    .struct_size = sizeof(vox_algorithm),
    .name = "matmul_1x1x1",
    .passes = VOX_ALL_PACKS,
    .features = VOX_EXACT_FEATURES,
    .state_size = sizeof(tiled_state),
    .offer = offer_matmul,
    .prepare = prepare,
    .pack = pack,
    .run = run,
};
