/* `rolling` in the filter gradient's pack: Hopper's tensor cores with a part of the gradient held
 * in registers, while x and y pass through shared memory once. It wins where channels are few. */
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "cuda/conv/rolling_gradient/search.h"
#include "cuda/primitives/reduce.h"

enum { OFFERED = 4, LARGEST_EXTENT = INT_MAX / 4 };

_Static_assert(sizeof(vox_gradient_choice) <= sizeof(((vox_variant *)0)->choice),
               "a variant holds the choice");

typedef struct gradient_plan {
    const vox_kernel *kernel;
    vox_launch launch;
    vox_gradient_argument argument;
    vox_tensor_map_shape maps[2];
    vox_conv conv; /* in the caller's order of axes */
    vox_reduce reduce;
} gradient_plan;

static vox_problem tile(const vox_device *device, const vox_problem *problem,
                        const vox_gradient_choice *choice, vox_gradient_tiling *tiling) {
    const vox_problem arranged = vox_gradient_arrange(problem, choice->turned);
    vox_gradient_tile(&device->info, &arranged, choice, tiling);
    return arranged;
}

/* As "xb_c32k32t3x3_511_8x32": A's operand and the flags, the part, the warpgroups, the tile. */
static void name_choice(const vox_gradient_choice *c, vox_variant *variant) {
    vox_text name = {0};
    vox_append(&name, "%c%s%s%s%s_c%dk%dt%dx%d_%d%d%d_%dx%d", c->y_is_a ? 'y' : 'x',
               c->turned ? "t" : "", c->taps_on_b ? "b" : "", c->gather ? "g" : "",
               c->pieces == 2 ? "r" : "", c->part_groups * c->part_c, c->part_groups * c->part_k,
               c->part_taps[0], c->part_taps[1], c->teams, c->shares, c->producers, c->rows,
               8 * c->strips);
    snprintf(variant->name, sizeof variant->name, "%s", name.failed ? "" : name.data);
    vox_text_free(&name);
}

static void offer_choice(vox_query *query, const vox_problem *problem,
                         const vox_gradient_choice *choice, double seconds) {
    vox_gradient_tiling tiling;
    tile(vox_query_device(query), problem, choice, &tiling);
    const vox_partials partials = vox_gradient_partials(problem, &tiling);
    vox_variant variant = {
        .attributes = VOX_REPRODUCIBLE | VOX_USABLE_DEPEND_ON_SHAPE | VOX_ACCURACY_DEPEND_ON_BATCH |
                      (choice->pieces == 2 ? VOX_REDUCED_PRECISION : 0),
        .workspace = vox_partials_bytes(problem, &partials),
        .seconds = seconds,
    };
    name_choice(choice, &variant);
    memcpy(variant.choice, choice, sizeof *choice);
    vox_offer(query, &variant);
}

static int offer_pieces(vox_query *query, const vox_problem *problem, int pieces) {
    const vox_gradient_ranking found =
        vox_gradient_search(vox_query_device(query), problem, pieces);
    for (int i = 0; i < found.count && i < OFFERED; i++)
        offer_choice(query, problem, &found.place[i].choice, found.place[i].seconds);
    return found.count;
}

/* The kernel counts positions, and tiles that overhang them, in 32 bits. */
static bool has_small_extents(const vox_problem *problem) {
    for (int axis = 0; axis < 3; axis++)
        if (problem->operand[VOX_X].size[2 + axis] + problem->pad_before[axis] +
                    vox_max(problem->pad_after[axis], 0) >
                LARGEST_EXTENT ||
            vox_max(problem->stride[axis], problem->dilation[axis]) > SHRT_MAX)
            return false;
    return problem->operand[VOX_X].size[0] <= LARGEST_EXTENT;
}

static void offer(vox_query *query, const vox_problem *problem) {
    const vox_dtype dtype = vox_input_dtype(problem);
    if (vox_cuda_refuses_hopper(query)) return;
    if (dtype == VOX_F64) {
        vox_refuse(query, "needs f16, bf16 or f32");
    } else if (!has_small_extents(problem)) {
        vox_refuse(query, "needs padded axes below 2^29, and strides and dilations below 2^15");
    } else {
        int count = offer_pieces(query, problem, dtype == VOX_F32 ? 3 : 1);
        if (dtype == VOX_F32 && vox_query_wants(query, VOX_REDUCED_PRECISION))
            count += offer_pieces(query, problem, 2);
        if (!count) vox_refuse(query, "the filter's width does not fit one multiprocessor");
    }
}

static void define_axes(vox_text *constants, const char *name, const int *values) {
    for (int axis = 0; axis < 3; axis++)
        vox_append(constants, "#define %s_%c %d\n", name, "DHW"[axis], values[axis]);
}

static void define_kernel(vox_text *constants, const vox_conv *conv, const vox_gradient_tiling *t) {
    const vox_gradient_choice *choice = &t->choice;
    const struct {
        const char *name;
        int value;
    } table[] = {
        {"GROUPS", conv->groups},
        {"C", conv->c},
        {"K", conv->k},
        {"PART_GROUPS", choice->part_groups},
        {"PART_C", choice->part_c},
        {"PART_K", choice->part_k},
        {"PART_TAPS_D", choice->part_taps[0]},
        {"PART_TAPS_H", choice->part_taps[1]},
        {"Y_IS_A", choice->y_is_a},
        {"TAPS_ON_B", choice->taps_on_b},
        {"TEAMS", choice->teams},
        {"SHARES", choice->shares},
        {"PRODUCERS", choice->producers},
        {"ROWS", choice->rows},
        {"STRIPS", choice->strips},
        {"A_LINE", t->a_line},
        {"B_LINE", t->b_line},
        {"A_MERGED", t->a_merged},
        {"A_LEAD", t->a_lead},
        {"STAGES", t->stages},
        {"BATCH", t->batch},
        {"LAUNCH_REGISTERS", t->launch_registers},
        {"CONSUMER_REGISTERS", t->consumer_registers},
        {"PRODUCER_REGISTERS", t->producer_registers},
    };
    for (size_t i = 0; i < sizeof table / sizeof *table; i++)
        vox_define(constants, table[i].name, table[i].value);
    define_axes(constants, "TAPS", conv->taps);
    define_axes(constants, "STRIDE", conv->stride);
    define_axes(constants, "DILATION", conv->dilation);
    vox_define_ints(constants, "A_STAGE", &t->a, sizeof t->a);
    vox_define_ints(constants, "B_STAGE", &t->b, sizeof t->b);
}

static vox_status prepare(vox_plan *plan, const vox_variant *variant, void *state) {
    const vox_problem *problem = vox_plan_problem(plan);
    const vox_device *device = vox_plan_device(plan);
    vox_gradient_choice choice;
    memcpy(&choice, variant->choice, sizeof choice);
    vox_gradient_tiling tiling;
    const vox_problem arranged = tile(device, problem, &choice, &tiling);
    vox_gradient_finish(&device->info, &tiling);

    const vox_partials partials = vox_gradient_partials(problem, &tiling);
    gradient_plan *self = state;
    self->conv = vox_conv_of(problem);
    self->argument = (vox_gradient_argument){
        .conv = vox_conv_of(&arranged), .partials = partials, .walk = tiling.walk};
    const vox_tensor *operands[2] = {&arranged.operand[VOX_X], &arranged.operand[VOX_Y]};
    const int a = choice.y_is_a;
    self->maps[a] = vox_gradient_map(&tiling.a, operands[a], tiling.a_line);
    self->maps[!a] = vox_gradient_map(&tiling.b, operands[!a], tiling.b_line);
    self->argument.partials.stride[2] = partials.stride[2 + choice.turned];
    self->argument.partials.stride[3] = partials.stride[3 - choice.turned];
    self->launch = (vox_launch){
        .grid = {(unsigned)tiling.product.parts, (unsigned)tiling.splits},
        .threads = 128U * (choice.teams * choice.shares + choice.producers),
        .shared_bytes = (unsigned)tiling.shared_bytes,
    };

    vox_text constants = {0};
    vox_define_problem(&constants, &arranged);
    define_kernel(&constants, &self->argument.conv, &tiling);
    const vox_status status = vox_cuda_kernel(plan, "cuda/conv/rolling_gradient/kernel.cu",
                                              "rolling_gradient", &constants, &self->kernel);
    vox_text_free(&constants);
    return status == VOX_OK ? vox_reduce_prepare(plan, &partials, &self->reduce) : status;
}

static vox_status run(const vox_plan *plan, const void *state, const vox_buffers *buffers,
                      void *stream) {
    const gradient_plan *self = state;
    vox_conv conv = self->conv;
    vox_conv_bind(&conv, vox_plan_problem(plan), buffers->operand);
    vox_gradient_argument argument = self->argument;
    argument.conv.x.data = conv.x.data;
    argument.conv.y.data = conv.y.data;
    argument.conv.frames.data = conv.frames.data;
    argument.sums = buffers->workspace;
    vox_status status = VOX_OK;
    for (int i = 0; i < 2 && status == VOX_OK; i++)
        if (self->maps[i].rank)
            status = vox_cuda_tensor_map(plan, &self->maps[i], i ? conv.y.data : conv.x.data,
                                         &argument.maps[i]);
    if (status == VOX_OK) status = vox_cuda_launch(self->kernel, &self->launch, &argument, stream);
    return status == VOX_OK ? vox_reduce_run(&self->reduce, &conv, buffers->workspace, stream)
                            : status;
}

const vox_algorithm vox_cuda_rolling_gradient = {
    .struct_size = sizeof(vox_algorithm),
    .name = "rolling",
    .passes = VOX_FILTER_PACK,
    .features = VOX_EXACT_FEATURES,
    .state_size = sizeof(gradient_plan),
    .offer = offer,
    .prepare = prepare,
    .run = run,
};
