/* `tiled`, an implicit GEMM on Hopper's tensor cores for any dense or grouped layer, and
 * `matmul_1x1x1`, the same kernel where windows do not overlap. They win on wide layers, patches
 * and small volumes. */
#include "cuda/conv/tiled/family.h"

enum { FEW_CHANNELS = 16, MOST_PHASES = 1 << 16 };

static bool refuses(vox_query *query, const vox_problem *problem) {
    const double phases =
        (double)problem->stride[0] * (double)problem->stride[1] * (double)problem->stride[2];
    return vox_refuses_unless(query, problem->pass != VOX_BACKWARD_DATA || phases <= MOST_PHASES,
                              "needs strides whose product is at most %d", MOST_PHASES);
}

static bool windows_are_apart(const vox_problem *problem) {
    for (int i = 0; i < 3; i++) {
        const int64_t taps = problem->operand[VOX_W].size[2 + i];
        if (taps > 1 && (taps != problem->stride[i] || problem->dilation[i] > 1)) return false;
    }
    return true;
}

static bool matmul_refuses(vox_query *query, const vox_problem *problem) {
    return vox_refuses_unless(query, windows_are_apart(problem),
                              "needs a 1x1x1 filter, or one equal to its stride") ||
           refuses(query, problem);
}

/* A stage holds at least 16 channels of one tap, so fewer do better with the taps among them. */
static void search(vox_offers *offers) {
    const bool few = offers->problem->operand[VOX_W].size[1] < FEW_CHANNELS;
    tiled_search(offers, few && tiled_can_unfold(offers->problem));
}

static void matmul_search(vox_offers *offers) {
    tiled_search(offers, tiled_can_unfold(offers->problem));
}

static int64_t pieces_bytes(const vox_rearrangement *packing, const tiled_shape *shape) {
    return packing->piece_stride * shape->pieces * TILED_TERM_BYTES(*shape);
}

static void describe(const vox_device *device, const vox_problem *problem, const int32_t *stored,
                     vox_variant *variant) {
    const tiled_choice *c = (const tiled_choice *)stored;
    const tiled_job job = tiled_job_of(problem, c->unfolded);
    tiled_tiling t;
    if (!tiled_settle(device, &job, c, &t) || c->splits < t.least_splits) return;
    variant->seconds = tiled_seconds(device, &job, &t);
    const char *precision = t.shape.tf32 ? "_tf32" : c->pieces == 2 ? "_fast" : "";
    vox_name_variant(variant, "%dx%dx%d%s%s%s%s%s%.0d", c->rows, c->columns, c->tile_k,
                     c->box_taps > 1 ? "f" : "", c->cluster > 1 ? "c" : "", c->sets > 1 ? "a" : "",
                     precision, t.shape.partial ? "_s" : "", t.shape.partial ? c->splits : 0);
    if (t.shape.partial) variant->attributes |= VOX_ACCURACY_DEPEND_ON_BATCH;
    variant->workspace = vox_partials_bytes(problem, &t.partials);
    if (!t.packs) return;
    const vox_rearrangement packing = tiled_packing(&job, &t.shape);
    variant->packed_size =
        (size_t)(pieces_bytes(&packing, &t.shape) + vox_rearrange_marks(&packing));
}

/* B is the packed filter if there is one. TMA starts a flipped filter at its lowest tap. */
static void bind_b(const tiled_job *job, const tiled_tiling *t, vox_program *program) {
    tiled_argument *argument = (tiled_argument *)program->argument;
    const int buffer = t->packs ? VOX_PACKED_FILTER : (int)tiled_role_of(job, true);
    tiled_tensor b = job->b;
    if (t->packs) {
        program->packing = tiled_packing(job, &t->shape);
        b = tiled_packed_tensor(job, &program->packing);
        argument->large_mark_count = (int)vox_rearrange_marks(&program->packing);
        vox_bind(program, &argument->large_marks, buffer,
                 pieces_bytes(&program->packing, &t->shape));
    }
    const bool flipped = !job->gradient && tiled_tap_stride(&b) < 0;
    argument->b = b.matrix;
    argument->first_tap = flipped ? (int)job->taps - 1 : 0;
    argument->tap_step = flipped ? -1 : 1;
    const int64_t offset = 2 * tiled_tap_stride(&b) * argument->first_tap;
    vox_bind(program, &argument->b.data, buffer, offset);
    vox_bind_map(program, &argument->b_map, buffer, offset, tiled_map_of(job, &t->shape, true, &b));
}

static void prepare(const vox_device *device, const vox_problem *problem, const int32_t *stored,
                    vox_program *program) {
    const tiled_choice *choice = (const tiled_choice *)stored;
    const tiled_job job = tiled_job_of(problem, choice->unfolded);
    tiled_tiling t;
    tiled_settle(device, &job, choice, &t);

    tiled_argument *argument = (tiled_argument *)program->argument;
    *argument = (tiled_argument){.a = job.a.matrix,
                                 .out = t.out.matrix,
                                 .residual = job.residual.matrix,
                                 .schedule = t.schedule,
                                 .split_stride = t.partials.split_stride};
    for (int i = 0; i < 3; i++) {
        argument->a_size[i] = (int)job.a.pixels[1 + i];
        argument->out_size[i] = (int)job.out.pixels[1 + i];
        argument->lower[i] = job.lower[i];
    }
    const int a = tiled_role_of(&job, false), out = vox_problem_output(problem);
    vox_bind_problem(program, &argument->conv, problem);
    vox_bind(program, &argument->a.data, a, 0);
    vox_bind_map(program, &argument->a_map, a, 0, tiled_map_of(&job, &t.shape, false, &job.a));
    bind_b(&job, &t, program);
    vox_bind(program, &argument->out.data, t.shape.partial ? VOX_WORKSPACE : out, 0);
    vox_bind(program, &argument->residual.data, VOX_RESIDUAL, 0);

    program->file = "cuda/conv/tiled/kernel.cu";
    program->entry = "tiled";
    vox_define(&program->constants, "TF32", t.shape.tf32);
    vox_define_ints(&program->constants, "SHAPE", &t.shape, sizeof t.shape);
    program->launch = t.launch;
    program->partials = t.partials;
}

#define SHARED_STEPS                                                                               \
    .needs = VOX_GPU_WGMMA | VOX_GPU_ASYNC_COPY | VOX_GPU_TMA | VOX_GPU_CLUSTERS,                  \
    .splits_f32 = true, .needs_zero_padding = true, .shortlisted = 6,                              \
    .misfit = "needs fewer than 2^31 output positions, tiles and terms", .fitted = &tiled_fitted,  \
    .describe = describe, .prepare = prepare

VOX_FAMILY(vox_cuda_tiled, "tiled", VOX_ALL_PACKS, VOX_EXACT_FEATURES, tiled_choice, tiled_argument,
           SHARED_STEPS, .refuses = refuses, .search = search);

VOX_FAMILY(vox_cuda_matmul_1x1x1, "matmul_1x1x1", VOX_ALL_PACKS, VOX_EXACT_FEATURES, tiled_choice,
           tiled_argument, SHARED_STEPS, .refuses = matmul_refuses, .search = matmul_search);
