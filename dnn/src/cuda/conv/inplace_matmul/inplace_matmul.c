/* `inplace_matmul`: implicit GEMM on the caller's tensors as they are, for any pass, type, strides
 * and GPU. It needs no workspace, except in the "_split" variants, which share long sums among
 * blocks. `table_matmul` is the same kernel with a multiplier's products. */
#include <math.h>
#include <stdio.h>

#include "cuda/conv/inplace_matmul/design.h"
#include "ops/conv/multiplier.h"

enum { TILE_CHOICE, SLICES_CHOICE, MOST_TILES = 12, OLDEST_SM = 70, MOST_WAVES = 4 };

static const double WORTH_OFFERING = 2; /* times the least cost of its kind */
static const size_t MOST_PARTIAL_BYTES = 60 << 20;

typedef struct state {
    vox_matmul_argument argument;
    const vox_kernel *kernel;
    vox_launch launch;
    int64_t blocks;
    vox_reduce reduce;
} state;

static vox_variant variant_of(const vox_matmul_shape *shape, int tile, int slices) {
    const vox_matmul_design design =
        vox_matmul_design_of(shape, vox_matmul_tiles(shape)[tile], slices);
    vox_variant variant = {
        .attributes = VOX_REPRODUCIBLE, .seconds = INFINITY, .choice = {tile, slices}};
    if (slices > 1) {
        const vox_partials partials = vox_matmul_partials(shape, slices);
        variant.workspace = vox_partials_bytes(shape->problem, &partials);
    }
    if (slices > 1 || shape->problem->pass == VOX_BACKWARD_FILTER)
        variant.attributes |= VOX_ACCURACY_DEPEND_ON_BATCH;
    if (design.resident > 0 && variant.workspace <= MOST_PARTIAL_BYTES)
        variant.seconds = vox_matmul_seconds(shape, &design);
    return variant;
}

/* Tries the slice counts that just fill each number of blocks for a multiprocessor. */
static vox_variant best_split(const vox_matmul_shape *shape, int tile) {
    const vox_matmul_design whole = vox_matmul_design_of(shape, vox_matmul_tiles(shape)[tile], 1);
    const int64_t steps = vox_ceil_div(shape->terms, whole.step);
    vox_variant best = {.seconds = INFINITY};
    for (int64_t each = 1, previous = 1; each <= MOST_WAVES * vox_max(whole.resident, 2); each++) {
        const int64_t slices = vox_min(each * shape->device->info.processors / whole.blocks, steps);
        if (slices <= previous) continue;
        const vox_variant variant = variant_of(shape, tile, (int)slices);
        if (variant.seconds < best.seconds) best = variant;
        previous = slices;
    }
    return best;
}

static void offer_kind(vox_query *query, const vox_matmul_shape *shape, bool split) {
    const vox_matmul_tile *tiles = vox_matmul_tiles(shape);
    vox_variant variants[MOST_TILES];
    double least = INFINITY;
    int count = 0;
    for (; tiles[count].rows; count++) {
        variants[count] = split ? best_split(shape, count) : variant_of(shape, count, 1);
        least = fmin(least, variants[count].seconds);
    }
    for (int i = 0; i < count; i++) {
        if (!(variants[i].seconds < WORTH_OFFERING * least)) continue;
        snprintf(variants[i].name, sizeof variants[i].name, "%dx%d%s", tiles[i].rows,
                 tiles[i].columns, split ? "_split" : "");
        vox_offer(query, &variants[i]);
    }
}

static void offer(vox_query *query, const vox_problem *problem) {
    if (vox_cuda_refuses(query, OLDEST_SM)) return;
    const vox_matmul_shape shape = vox_matmul_shape_of(vox_query_device(query), problem);
    offer_kind(query, &shape, false);
    offer_kind(query, &shape, true);
}

static void offer_with_table(vox_query *query, const vox_problem *problem) {
    if (problem->multiplier)
        offer(query, problem);
    else
        vox_refuse(query, "needs a multiplier");
}

/* The table is part of the kernel, so a plan owns no device memory. */
static void define_table(vox_text *constants, const vox_multiplier *multiplier) {
    vox_define(constants, "MANTISSA_BITS", multiplier->bits);
    vox_append(constants, "#define TABLE ");
    for (int b = 0; b < VOX_TABLE_SIDE; b++)
        for (int a = 0; a < VOX_TABLE_SIDE; a += 4) {
            uint32_t word = 0;
            for (int i = 0; i < 4; i++)
                word |= (uint32_t)multiplier->table[(a + i) * VOX_TABLE_SIDE + b] << 8 * i;
            vox_append(constants, "%uu,", word);
        }
    vox_append(constants, "\n");
}

static vox_text constants_of(const vox_matmul_shape *shape, const vox_matmul_design *design) {
    vox_text text = {0};
    vox_define_problem(&text, shape->problem);
    vox_define(&text, "ENGINE", shape->engine);
    vox_define(&text, "WIDE", shape->wide);
    vox_define(&text, "CHANNELS_INNERMOST", shape->channels_innermost);
    vox_define(&text, "TARGET_ALONG_ROWS", shape->target_along_rows);
    vox_define(&text, "IMAGE_ALONG_TERMS", shape->image.along_terms);
    vox_define(&text, "IMAGE_VECTOR", shape->image.vector);
    vox_define(&text, "FACTOR_ALONG_TERMS", shape->factor.along_terms);
    vox_define(&text, "FACTOR_VECTOR", shape->factor.vector);
    vox_define(&text, "ROWS", design->tile.rows);
    vox_define(&text, "COLUMNS", design->tile.columns);
    vox_define(&text, "ROW_WARPS", design->tile.row_warps);
    vox_define(&text, "COLUMN_WARPS", design->tile.column_warps);
    vox_define(&text, "STEP", design->step);
    vox_define(&text, "STAGES", design->stages);
    vox_define(&text, "FLUSH_STEPS", design->flush_steps);
    vox_define(&text, "SPLIT", design->slices > 1);
    vox_define(&text, "BLOCKS", design->resident);
    vox_define(&text, "SHARED_BYTES", design->shared_bytes);
    if (shape->problem->multiplier) define_table(&text, shape->problem->multiplier);
    return text;
}

static vox_status aim_at_partials(vox_plan *plan, const vox_matmul_shape *shape, int slices,
                                  state *s) {
    const vox_partials partials = vox_matmul_partials(shape, slices);
    vox_matmul_argument *a = &s->argument;
    for (int axis = 0; axis < 5; axis++) a->target.stride[axis] = partials.stride[axis];
    a->target_group_stride = a->conv.pass == VOX_BACKWARD_FILTER ? partials.group_stride
                                                                 : a->columns * partials.stride[1];
    a->slice_stride = partials.slice_stride;
    a->bias_offset = partials.bias_offset;
    return vox_reduce_prepare(plan, &partials, &s->reduce);
}

static vox_status prepare(vox_plan *plan, const vox_variant *variant, void *memory) {
    state *s = memory;
    const vox_problem *problem = vox_plan_problem(plan);
    const vox_matmul_shape shape = vox_matmul_shape_of(vox_plan_device(plan), problem);
    const vox_matmul_design design =
        vox_matmul_design_of(&shape, vox_matmul_tiles(&shape)[variant->choice[TILE_CHOICE]],
                             variant->choice[SLICES_CHOICE]);
    s->argument = shape.argument;
    s->argument.row_tiles = vox_ceil_div(shape.argument.rows, design.tile.rows);
    s->argument.column_tiles = (int)vox_ceil_div(shape.argument.columns, design.tile.columns);
    s->argument.target_group_stride = vox_group_stride(problem, vox_problem_output(problem));
    s->blocks = design.blocks;
    s->launch = (vox_launch){.grid = {0, (unsigned)design.slices},
                             .threads = (unsigned)design.threads,
                             .shared_bytes = (unsigned)design.shared_bytes};
    vox_text constants = constants_of(&shape, &design);
    const vox_status status = vox_cuda_kernel(plan, "cuda/conv/inplace_matmul/kernel.cu",
                                              "inplace_matmul", &constants, &s->kernel);
    vox_text_free(&constants);
    return status == VOX_OK && design.slices > 1 ? aim_at_partials(plan, &shape, design.slices, s)
                                                 : status;
}

static vox_status run(const vox_plan *plan, const void *memory, const vox_buffers *buffers,
                      void *stream) {
    const state *s = memory;
    vox_matmul_argument a = s->argument;
    vox_launch launch = s->launch;
    vox_conv_bind(&a.conv, vox_plan_problem(plan), buffers->operand);
    if (s->reduce.kernel)
        a.target.data = buffers->workspace;
    else
        a.target = a.conv.pass == VOX_FORWARD         ? a.conv.y
                   : a.conv.pass == VOX_BACKWARD_DATA ? a.conv.x
                                                      : a.conv.w;
    vox_status status = VOX_OK;
    for (; a.first_block < s->blocks && status == VOX_OK; a.first_block += INT32_MAX) {
        launch.grid[0] = (unsigned)vox_min(s->blocks - a.first_block, INT32_MAX);
        status = vox_cuda_launch(s->kernel, &launch, &a, stream);
    }
    return status == VOX_OK && s->reduce.kernel
               ? vox_reduce_run(&s->reduce, &a.conv, buffers->workspace, stream)
               : status;
}

const vox_algorithm vox_cuda_inplace_matmul = {
    .struct_size = sizeof(vox_algorithm),
    .name = "inplace_matmul",
    .passes = VOX_ALL_PACKS,
    .features = VOX_EXACT_FEATURES,
    .state_size = sizeof(state),
    .offer = offer,
    .prepare = prepare,
    .run = run,
};

const vox_algorithm vox_cuda_table_matmul = {
    .struct_size = sizeof(vox_algorithm),
    .name = "table_matmul",
    .passes = VOX_ALL_PACKS,
    .features = VOX_EXACT_FEATURES | VOX_FEATURE_MULTIPLIER,
    .state_size = sizeof(state),
    .offer = offer_with_table,
    .prepare = prepare,
    .run = run,
};
