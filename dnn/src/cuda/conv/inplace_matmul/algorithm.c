/* `inplace_matmul`: implicit GEMM on the caller's tensors as they are, for any pass, type, strides
 * and GPU. It needs no workspace, except in the "_split" variants, which share long sums among
 * blocks. `table_matmul` is the same kernel with a multiplier's products. */
#include "cuda/conv/inplace_matmul/family.h"
#include "ops/conv/multiplier.h"

static bool table_refuses(vox_query *query, const vox_problem *problem) {
    return vox_refuses_unless(query, problem->multiplier != NULL, "needs a multiplier");
}

static void describe(const vox_device *device, const vox_problem *problem, const int32_t *stored,
                     vox_variant *variant) {
    const matmul_choice *c = (const matmul_choice *)stored;
    const matmul_job job = matmul_job_of(device, problem);
    const matmul_tile *tile = matmul_tiles(&job);
    for (int i = 0; i < c->tile && tile->rows; i++) tile++;
    if (!tile->rows) return;
    variant->seconds = matmul_seconds(&job, *c);
    vox_name_variant(variant, "%dx%d%s", tile->rows, tile->columns, c->splits > 1 ? "_split" : "");
    if (c->splits > 1 || problem->pass == VOX_BACKWARD_FILTER)
        variant->attributes |= VOX_ACCURACY_DEPEND_ON_BATCH;
    if (c->splits == 1) return;
    const vox_partials partials = matmul_partials(&job, c->splits);
    variant->workspace = vox_partials_bytes(problem, &partials);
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

static void define_kernel(vox_text *constants, const matmul_job *job, const matmul_tiling *tiling) {
    vox_define(constants, "ENGINE", job->engine);
    vox_define(constants, "WIDE", job->wide);
    vox_define(constants, "CHANNELS_INNERMOST", job->channels_innermost);
    vox_define(constants, "TARGET_ALONG_ROWS", job->target_along_rows);
    vox_define(constants, "IMAGE_ALONG_TERMS", job->image.along_terms);
    vox_define(constants, "IMAGE_VECTOR", job->image.vector);
    vox_define(constants, "FACTOR_ALONG_TERMS", job->factor.along_terms);
    vox_define(constants, "FACTOR_VECTOR", job->factor.vector);
    vox_define(constants, "ROWS", tiling->tile.rows);
    vox_define(constants, "COLUMNS", tiling->tile.columns);
    vox_define(constants, "ROW_WARPS", tiling->tile.row_warps);
    vox_define(constants, "COLUMN_WARPS", tiling->tile.column_warps);
    vox_define(constants, "TILE_K", tiling->tile_k);
    vox_define(constants, "STAGES", tiling->stages);
    vox_define(constants, "FLUSH_STEPS", tiling->flush_steps);
    vox_define(constants, "SPLIT", tiling->splits > 1);
    vox_define(constants, "BLOCKS", tiling->resident);
    vox_define(constants, "SHARED_BYTES", tiling->shared_bytes);
    if (job->problem->multiplier) define_table(constants, job->problem->multiplier);
}

static void aim_at_partials(matmul_argument *a, const vox_partials *partials) {
    for (int axis = 0; axis < 5; axis++) a->target.stride[axis] = partials->stride[axis];
    a->target_group_stride = a->conv.pass == VOX_BACKWARD_FILTER ? partials->group_stride
                                                                 : a->columns * partials->stride[1];
    a->split_stride = partials->split_stride;
    a->bias_offset = partials->bias_offset;
}

static void prepare(const vox_device *device, const vox_problem *problem, const int32_t *stored,
                    vox_program *program) {
    const matmul_job job = matmul_job_of(device, problem);
    const matmul_tiling t = matmul_settle(&job, *(const matmul_choice *)stored);
    const vox_role out = vox_problem_output(problem);

    matmul_argument *a = (matmul_argument *)program->argument;
    *a = job.argument;
    a->row_tiles = vox_ceil_div(a->rows, t.tile.rows);
    a->column_tiles = (int)vox_ceil_div(a->columns, t.tile.columns);
    a->target = out == VOX_Y ? a->conv.y : out == VOX_X ? a->conv.x : a->conv.w;
    a->target_group_stride = vox_group_stride(problem, out);
    if (t.splits > 1) {
        program->partials = matmul_partials(&job, t.splits);
        aim_at_partials(a, &program->partials);
    }
    vox_bind_problem(program, &a->conv, problem);
    vox_bind(program, &a->target.data, t.splits > 1 ? VOX_WORKSPACE : (int)out, 0);

    program->file = "cuda/conv/inplace_matmul/kernel.cu";
    program->entry = "inplace_matmul";
    define_kernel(&program->constants, &job, &t);
    program->launch = (vox_launch){
        {0, (unsigned)t.splits}, (unsigned)t.threads, .shared_bytes = (unsigned)t.shared_bytes};
    program->blocks = t.blocks;
    program->first_block = &a->first_block;
}

#define SHARED_STEPS                                                                               \
    .needs = VOX_GPU_INDEPENDENT_THREADS, .fitted = &matmul_fitted, .search = matmul_search,       \
    .describe = describe, .prepare = prepare

VOX_FAMILY(vox_cuda_inplace_matmul, "inplace_matmul", VOX_ALL_PACKS, VOX_EXACT_FEATURES,
           matmul_choice, matmul_argument, SHARED_STEPS);

VOX_FAMILY(vox_cuda_table_matmul, "table_matmul", VOX_ALL_PACKS,
           VOX_EXACT_FEATURES | VOX_FEATURE_MULTIPLIER, matmul_choice, matmul_argument,
           SHARED_STEPS, .refuses = table_refuses);
