/* `rolling` in the filter gradient's pack: Hopper's tensor cores with a part of the gradient held
 * in registers, while x and y pass through shared memory once. It wins where channels are few. */
#include <limits.h>

#include "cuda/conv/rolling_gradient/family.h"

enum { LARGEST_EXTENT = INT_MAX / 4 };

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

static bool refuses(vox_query *query, const vox_problem *problem) {
    return vox_refuses_unless(query, has_small_extents(problem),
                              "needs padded axes below 2^29, and strides and dilations below 2^15");
}

/* As "xb_c32k32t3x3_511_8x32": A's operand and the flags, the part, the warpgroups, the tile. */
static void describe(const vox_device *device, const vox_problem *problem, const int32_t *stored,
                     vox_variant *variant) {
    const gradient_choice *c = (const gradient_choice *)stored;
    const vox_problem arranged = gradient_arrange(problem, c->turned);
    gradient_tiling t;
    if (!gradient_settle(&device->info, &arranged, c, &t)) return;
    variant->seconds = gradient_seconds(device, &arranged, &t);
    vox_name_variant(variant, "%c%s%s%s%s_c%dk%dt%dx%d_%d%d%d_%dx%d", c->y_is_a ? 'y' : 'x',
                     c->turned ? "t" : "", c->taps_on_b ? "b" : "", c->gather ? "g" : "",
                     c->pieces == 2 ? "r" : "", c->part_groups * c->part_c,
                     c->part_groups * c->part_k, c->part_taps[0], c->part_taps[1], c->teams,
                     c->shares, c->producers, c->rows, 8 * c->strips);
    variant->attributes |= VOX_USABLE_DEPEND_ON_SHAPE | VOX_ACCURACY_DEPEND_ON_BATCH;
    const vox_partials partials = gradient_partials(problem, &t);
    variant->workspace = vox_partials_bytes(problem, &partials);
}

static void define_axes(vox_text *constants, const char *name, const int *values) {
    for (int axis = 0; axis < 3; axis++)
        vox_append(constants, "#define %s_%c %d\n", name, "DHW"[axis], values[axis]);
}

static void define_kernel(vox_text *constants, const vox_conv *conv, const gradient_tiling *t) {
    const gradient_choice *choice = &t->choice;
    vox_define(constants, "GROUPS", conv->groups);
    vox_define(constants, "C", conv->c);
    vox_define(constants, "K", conv->k);
    vox_define(constants, "PART_GROUPS", choice->part_groups);
    vox_define(constants, "PART_C", choice->part_c);
    vox_define(constants, "PART_K", choice->part_k);
    vox_define(constants, "PART_TAPS_D", choice->part_taps[0]);
    vox_define(constants, "PART_TAPS_H", choice->part_taps[1]);
    vox_define(constants, "Y_IS_A", choice->y_is_a);
    vox_define(constants, "TAPS_ON_B", choice->taps_on_b);
    vox_define(constants, "TEAMS", choice->teams);
    vox_define(constants, "SHARES", choice->shares);
    vox_define(constants, "PRODUCERS", choice->producers);
    vox_define(constants, "ROWS", choice->rows);
    vox_define(constants, "STRIPS", choice->strips);
    vox_define(constants, "A_LINE", t->a_line);
    vox_define(constants, "B_LINE", t->b_line);
    vox_define(constants, "A_MERGED", t->a_merged);
    vox_define(constants, "A_LEAD", t->a_lead);
    vox_define(constants, "STAGES", t->stages);
    vox_define(constants, "BATCH", t->batch);
    vox_define(constants, "LAUNCH_REGISTERS", t->launch_registers);
    vox_define(constants, "CONSUMER_REGISTERS", t->consumer_registers);
    vox_define(constants, "PRODUCER_REGISTERS", t->producer_registers);
    define_axes(constants, "TAPS", conv->taps);
    define_axes(constants, "STRIDE", conv->stride);
    define_axes(constants, "DILATION", conv->dilation);
    vox_define_ints(constants, "A_STAGE", &t->a, sizeof t->a);
    vox_define_ints(constants, "B_STAGE", &t->b, sizeof t->b);
}

static void prepare(const vox_device *device, const vox_problem *problem, const int32_t *stored,
                    vox_program *program) {
    const gradient_choice *choice = (const gradient_choice *)stored;
    const vox_problem arranged = gradient_arrange(problem, choice->turned);
    gradient_tiling t;
    gradient_settle(&device->info, &arranged, choice, &t);
    gradient_finish(&device->info, &t);
    program->partials = gradient_partials(problem, &t);

    gradient_argument *argument = (gradient_argument *)program->argument;
    *argument = (gradient_argument){.partials = program->partials, .walk = t.walk};
    argument->partials.stride[2] = program->partials.stride[2 + choice->turned];
    argument->partials.stride[3] = program->partials.stride[3 - choice->turned];
    const vox_role a = choice->y_is_a ? VOX_Y : VOX_X, b = choice->y_is_a ? VOX_X : VOX_Y;
    vox_bind_problem(program, &argument->conv, &arranged);
    vox_bind(program, &argument->sums, VOX_WORKSPACE, 0);
    vox_bind_map(program, &argument->maps[a == VOX_Y], a, 0,
                 gradient_map(&t.a, &arranged.operand[a], t.a_line));
    vox_bind_map(program, &argument->maps[b == VOX_Y], b, 0,
                 gradient_map(&t.b, &arranged.operand[b], t.b_line));

    program->file = "cuda/conv/rolling_gradient/kernel.cu";
    program->entry = "rolling_gradient";
    define_kernel(&program->constants, &argument->conv, &t);
    program->launch =
        (vox_launch){.grid = {(unsigned)t.product.parts, (unsigned)t.splits},
                     .threads = 128U * (choice->teams * choice->shares + choice->producers),
                     .shared_bytes = (unsigned)t.shared_bytes};
}

VOX_FAMILY(vox_cuda_rolling_gradient, "rolling", VOX_FILTER_PACK, VOX_EXACT_FEATURES,
           gradient_choice, gradient_argument,
           .needs = VOX_GPU_WGMMA | VOX_GPU_ASYNC_COPY | VOX_GPU_TMA, .splits_f32 = true,
           .shortlisted = 4, .misfit = "the filter's width does not fit one multiprocessor",
           .fitted = &gradient_fitted, .refuses = refuses, .search = gradient_search,
           .describe = describe, .prepare = prepare);
