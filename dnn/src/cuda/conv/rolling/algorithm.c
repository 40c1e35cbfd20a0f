/* `rolling` in the packs of the forward pass and the data gradient: Hopper's tensor cores with the
 * filter resident in shared memory. It wins where channels are few, or groups are small. */
#include <limits.h>

#include "cuda/conv/rolling/family.h"

enum { LARGEST_WINDOW = 256, LARGEST_EXTENT = INT_MAX / 4, PACKING_THREADS = 128 };

/* The kernel counts positions, and tiles that overhang them, in 32 bits. */
static bool has_small_extents(const vox_problem *problem) {
    const vox_tensor *operand = problem->operand;
    for (int axis = 0; axis < 5; axis++)
        if (vox_max(operand[VOX_X].size[axis], operand[VOX_Y].size[axis]) > LARGEST_EXTENT)
            return false;
    for (int axis = 0; axis < 3; axis++)
        if (operand[VOX_W].size[2 + axis] * problem->dilation[axis] > LARGEST_WINDOW ||
            problem->stride[axis] > LARGEST_WINDOW ||
            vox_max(problem->pad_before[axis], problem->pad_after[axis]) > LARGEST_EXTENT)
            return false;
    return true;
}

static bool refuses(vox_query *query, const vox_problem *problem) {
    return vox_refuses_unless(query, has_small_extents(problem),
                              "needs axes below 2^29, and windows and strides of at most %d",
                              LARGEST_WINDOW);
}

/* As "c32_1x2f2_1x2p1v8_w3": the axis of a thread's stores and the slice's channels; the cell and
 * fold; the patches, parts and vector; the warpgroups. Then "h" for held loads, "p" for a packing
 * kernel, and "r" for reduced precision. */
static void describe(const vox_device *device, const vox_problem *problem, const int32_t *stored,
                     vox_variant *variant) {
    const rolling_choice *c = (const rolling_choice *)stored;
    const rolling_job job = rolling_job_of(device, problem);
    rolling_tiling t;
    if (!rolling_settle(&job, c, &t)) return;
    variant->seconds = rolling_seconds(&job, &t);
    vox_name_variant(variant, "%c%d_%dx%df%d_%dx%dp%dv%d_w%d%s%s%s", c->planar ? 'w' : 'c',
                     c->channels, c->cell_rows, c->cell_columns, c->fold, c->stacks, c->patches,
                     c->parts, c->vector, c->warpgroups, c->held ? "h" : "", c->packed ? "p" : "",
                     c->pieces == 2 ? "r" : "");
    variant->attributes |= VOX_USABLE_DEPEND_ON_SHAPE;
    variant->packed_size = c->packed ? (size_t)t.slices * t.filter_bytes : 0;
}

static void prepare(const vox_device *device, const vox_problem *problem, const int32_t *stored,
                    vox_program *program) {
    const rolling_choice *choice = (const rolling_choice *)stored;
    const rolling_job job = rolling_job_of(device, problem);
    rolling_tiling t;
    rolling_settle(&job, choice, &t);
    rolling_seconds(&job, &t);
    rolling_spread(&job, &t);

    rolling_argument *argument = (rolling_argument *)program->argument;
    const int64_t items =
        job.problem.operand[VOX_X].size[0] * t.runs * t.tile_rows * t.tile_columns;
    argument->walk = (rolling_walk){vox_divisor_of(t.tile_columns),
                                    vox_divisor_of(t.tile_rows),
                                    vox_divisor_of(t.runs),
                                    (int)items,
                                    t.run,
                                    t.lowest,
                                    t.steps};
    vox_bind_problem(program, &argument->conv, &job.problem);
    vox_bind(program, &argument->packed, VOX_PACKED_FILTER, 0);

    program->file = "cuda/conv/rolling/kernel.cu";
    program->entry = "rolling";
    vox_define_ints(&program->constants, "SHAPE", &t.shape, sizeof t.shape);
    vox_define_ints(&program->constants, "STAGE", &t.stage, sizeof t.stage);
    vox_define(&program->constants, "PACKS", choice->packed);
    program->launch = (vox_launch){.grid = {(unsigned)t.blocks, (unsigned)t.slices},
                                   .threads = 128U * choice->warpgroups,
                                   .shared_bytes = (unsigned)rolling_shared_bytes(&t),
                                   .overlaps_previous = choice->packed};
    if (!choice->packed) return;
    const int64_t blocks = vox_ceil_div(t.filter_bytes / 16 / choice->pieces, PACKING_THREADS);
    program->packer_entry = "pack_filter";
    program->packer_launch = (vox_launch){{(unsigned)blocks, (unsigned)t.slices}, PACKING_THREADS};
}

VOX_FAMILY(vox_cuda_rolling, "rolling", VOX_FORWARD_PACK | VOX_DATA_PACK, VOX_EXACT_FEATURES,
           rolling_choice, rolling_argument, .needs = VOX_GPU_WGMMA | VOX_GPU_ASYNC_COPY,
           .splits_f32 = true, .needs_zero_padding = true, .shortlisted = 6,
           .misfit = "the filter and its window do not fit one multiprocessor",
           .fitted = &rolling_fitted, .refuses = refuses, .search = rolling_search,
           .describe = describe, .prepare = prepare);
