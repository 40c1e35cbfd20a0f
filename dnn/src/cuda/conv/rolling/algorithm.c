/* `rolling` in the packs of the forward pass and the data gradient: Hopper's tensor cores with the
 * filter resident in shared memory. It wins where channels are few, or groups are small. */
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "cuda/conv/rolling/cost.h"
#include "cuda/conv/rolling/search.h"
#include "cuda/runtime/kernel.h"
#include "planner/shortlist.h"

enum { LARGEST_WINDOW = 256, LARGEST_EXTENT = INT_MAX / 4, PACKING_THREADS = 128 };

_Static_assert(sizeof(rolling_choice) <= sizeof(((vox_variant *)0)->choice),
               "a variant holds the choice");

typedef struct rolling_plan {
    const vox_kernel *kernel, *packer;
    vox_launch launch, packing;
    rolling_argument argument;
} rolling_plan;

/* As "c32_1x2f2_1x2p1v8_w3": the axis of a thread's stores and the slice's channels; the cell and
 * fold; the patches, parts and vector; the warpgroups. Then "h" for held loads, "p" for a packing
 * kernel, and "r" for reduced precision. */
static void name_variant(const rolling_choice *c, vox_variant *variant) {
    vox_text name = {0};
    vox_append(&name, "%c%d_%dx%df%d_%dx%dp%dv%d_w%d%s%s%s", c->planar ? 'w' : 'c', c->channels,
               c->cell_rows, c->cell_columns, c->fold, c->stacks, c->patches, c->parts, c->vector,
               c->warpgroups, c->held ? "h" : "", c->packed ? "p" : "", c->pieces == 2 ? "r" : "");
    snprintf(variant->name, sizeof variant->name, "%s", name.failed ? "" : name.data);
    vox_text_free(&name);
}

static void shortlist(void *list, const rolling_choice *choice, const rolling_tiling *tiling,
                      double seconds) {
    if (!vox_shortlist_wants(list, seconds, !choice->packed)) return;
    vox_variant variant = {
        .attributes = VOX_REPRODUCIBLE | VOX_USABLE_DEPEND_ON_SHAPE |
                      (choice->pieces == 2 ? VOX_REDUCED_PRECISION : 0),
        .packed_size = choice->packed ? (size_t)tiling->slices * tiling->filter_bytes : 0,
        .seconds = seconds,
    };
    name_variant(choice, &variant);
    memcpy(variant.choice, choice, sizeof *choice);
    vox_shortlist_add(list, &variant, !choice->packed);
}

static bool offer_pieces(vox_query *query, const rolling_job *job, int pieces) {
    vox_shortlist list = {0};
    rolling_search(job, pieces, shortlist, &list);
    return vox_shortlist_offer(&list, query);
}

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

static void offer(vox_query *query, const vox_problem *problem) {
    const vox_dtype dtype = vox_input_dtype(problem);
    if (vox_cuda_refuses_hopper(query)) return;
    if (dtype == VOX_F64) {
        vox_refuse(query, "needs f16, bf16 or f32");
    } else if (problem->pass == VOX_BACKWARD_DATA &&
               vox_problem_features(problem) & VOX_FEATURE_PADDING_MODES) {
        vox_refuse(query, "needs zero padding in the data gradient");
    } else if (vox_tensor_is_empty(&problem->operand[VOX_X])) {
        vox_refuse(query, "needs an x that is not empty");
    } else if (!has_small_extents(problem)) {
        vox_refuse(query, "needs axes below 2^29, and windows and strides of at most %d",
                   LARGEST_WINDOW);
    } else {
        const rolling_job job = rolling_job_of(vox_query_device(query), problem);
        bool fits = offer_pieces(query, &job, dtype == VOX_F32 ? 3 : 1);
        if (dtype == VOX_F32 && vox_query_wants(query, VOX_REDUCED_PRECISION))
            fits |= offer_pieces(query, &job, 2);
        if (!fits) vox_refuse(query, "the filter and its window do not fit one multiprocessor");
    }
}

static vox_status compile(vox_plan *plan, const rolling_tiling *tiling, rolling_plan *self) {
    static const char file[] = "cuda/conv/rolling/rolling.cu";
    vox_text constants = {0};
    vox_define_problem(&constants, vox_plan_problem(plan));
    vox_define_ints(&constants, "SHAPE", &tiling->shape, sizeof tiling->shape);
    vox_define_ints(&constants, "STAGE", &tiling->stage, sizeof tiling->stage);
    vox_define(&constants, "PACKS", tiling->shape.packed);
    vox_status status = vox_cuda_kernel(plan, file, "rolling", &constants, &self->kernel);
    if (status == VOX_OK && tiling->shape.packed)
        status = vox_cuda_kernel(plan, file, "pack_filter", &constants, &self->packer);
    vox_text_free(&constants);
    return status;
}

static vox_status prepare(vox_plan *plan, const vox_variant *variant, void *state) {
    const rolling_job job = rolling_job_of(vox_plan_device(plan), vox_plan_problem(plan));
    rolling_choice choice;
    memcpy(&choice, variant->choice, sizeof choice);
    rolling_tiling t;
    rolling_settle(&job, &choice, &t);
    rolling_seconds(&job, &t);
    rolling_spread(&job, &t);

    rolling_plan *self = state;
    const int64_t samples = job.problem.operand[VOX_X].size[0];
    self->argument = (rolling_argument){
        vox_conv_of(&job.problem),
        {vox_divisor_of(t.tile_columns), vox_divisor_of(t.tile_rows), vox_divisor_of(t.runs),
         (int)(samples * t.runs * t.tile_rows * t.tile_columns), t.run, t.lowest, t.steps}};
    self->launch = (vox_launch){.grid = {(unsigned)t.blocks, (unsigned)t.slices},
                                .threads = 128U * choice.warpgroups,
                                .shared_bytes = (unsigned)rolling_shared_bytes(&t),
                                .overlaps_previous = choice.packed};
    const int64_t units = t.filter_bytes / 16 / choice.pieces;
    self->packing =
        (vox_launch){.grid = {(unsigned)vox_ceil_div(units, PACKING_THREADS), (unsigned)t.slices},
                     .threads = PACKING_THREADS};
    return compile(plan, &t, self);
}

static rolling_argument bind(const vox_plan *plan, const rolling_plan *self,
                             void *const operand[VOX_ROLES], const void *packed) {
    rolling_argument argument = self->argument;
    vox_conv_bind(&argument.conv, vox_plan_problem(plan), operand);
    argument.packed = (char *)packed;
    return argument;
}

static vox_status pack(const vox_plan *plan, const void *state, const void *filter, void *packed,
                       void *stream) {
    const rolling_plan *self = state;
    void *const operand[VOX_ROLES] = {[VOX_W] = (void *)filter};
    const rolling_argument argument = bind(plan, self, operand, packed);
    return vox_cuda_launch(self->packer, &self->packing, &argument, stream);
}

static vox_status run(const vox_plan *plan, const void *state, const vox_buffers *buffers,
                      void *stream) {
    const rolling_plan *self = state;
    const rolling_argument argument = bind(plan, self, buffers->operand, buffers->packed_filter);
    return vox_cuda_launch(self->kernel, &self->launch, &argument, stream);
}

const vox_algorithm vox_cuda_rolling = {
    .struct_size = sizeof(vox_algorithm),
    .name = "rolling",
    .passes = VOX_FORWARD_PACK | VOX_DATA_PACK,
    .features = VOX_EXACT_FEATURES,
    .state_size = sizeof(rolling_plan),
    .offer = offer,
    .prepare = prepare,
    .pack = pack,
    .run = run,
};
