#include "cuda/conv/inplace_matmul/family.h"
#include "ops/conv/multiplier.cuh"

enum { REGISTERS = 1 << 16, MOST_REGISTERS = 255, RESERVED_SHARED_BYTES = 1024 };

static const matmul_tile half_tiles[] = {
    {128, 8, 4, 1},   {128, 16, 4, 1}, {128, 32, 4, 1}, {128, 64, 4, 2},
    {128, 128, 2, 4}, {64, 64, 2, 2},  {32, 32, 2, 2},  {0}};
static const matmul_tile double_tiles[] = {{128, 8, 4, 1},  {128, 16, 4, 1}, {128, 32, 4, 1},
                                           {128, 48, 4, 2}, {128, 64, 4, 2}, {128, 128, 2, 4},
                                           {64, 64, 2, 2},  {32, 32, 2, 2},  {0}};
static const matmul_tile fma_tiles[] = {{128, 8, 4, 1},
                                        {128, 16, 2, 2},
                                        {128, 32, 1, 4},
                                        {128, 64, 1, 8},
                                        {64, 64, 1, 8},
                                        {32, 32, 1, 4},
                                        {0}};
static const matmul_tile table_tiles[] = {{128, 8, 4, 1},  {128, 32, 1, 4}, {128, 64, 1, 8},
                                          {192, 64, 1, 8}, {32, 32, 1, 4},  {0}};

static const matmul_tile mitchell_tiles[] = {{128, 8, 4, 1},  {128, 32, 2, 2}, {128, 64, 2, 4},
                                             {192, 64, 4, 2}, {32, 32, 1, 4},  {0}};

static bool uses_table(const matmul_job *job) { return job->engine >= VOX_ENGINE_TABLE; }
static int sum_bytes(const matmul_job *job) { return job->element_bytes == 8 ? 8 : 4; }

const matmul_tile *matmul_tiles(const matmul_job *job) {
    if (job->engine == VOX_ENGINE_MMA) return matmul_is_half_mma(job) ? half_tiles : double_tiles;
    if (job->engine == VOX_ENGINE_MITCHELL) return mitchell_tiles;
    return uses_table(job) ? table_tiles : fma_tiles;
}

static int tile_k_of(const matmul_job *job) {
    if (!matmul_is_half_mma(job)) return 16;
    return job->image.vector == 8 && job->factor.vector == 8 && job->terms > 128 ? 64 : 32;
}

/* f32 always keeps its chains short. The others have bits to spare up to a few thousand terms. */
static int flush_steps_of(const matmul_job *job, const matmul_tiling *t) {
    const bool f32_output =
        job->problem->operand[vox_problem_output(job->problem)].dtype == VOX_F32;
    if (job->element_bytes == 8) return 0;
    if (f32_output && !uses_table(job)) return (matmul_is_half_mma(job) ? 256 : 64) / t->tile_k;
    return job->terms / t->splits > (uses_table(job) ? 4096 : 16384) ? 512 / t->tile_k : 0;
}

static int staged_bytes(const matmul_job *job, matmul_access access, int lines, int tile_k) {
    const int bytes = job->element_bytes;
    return bytes * (access.along_terms && VOX_READS_EITHER_ORDER(job->engine)
                        ? matmul_pitch(tile_k, bytes) * lines
                        : matmul_pitch(lines, bytes) * tile_k);
}

/* At least the kernel's shared_memory, which it asserts. */
static int shared_bytes_of(const matmul_job *job, const matmul_tiling *t) {
    const int rows = t->tile.rows, columns = t->tile.columns, index = job->wide ? 8 : 4;
    const int share = job->wide || job->argument.conv.frames.dtype ? 32 : 16;
    const int stage = staged_bytes(job, job->image, rows, t->tile_k) +
                      staged_bytes(job, job->factor, columns, t->tile_k);
    const int pipeline = t->stages * stage + rows * share + 2 * t->threads * (share + index);
    const int results = (rows + 2) * (columns + 1) * sum_bytes(job);
    return (uses_table(job) ? VOX_TABLE_BYTES : 0) + rows * 3 * index +
           (int)vox_max(pipeline, results);
}

static int accesses(const matmul_tiling *t, matmul_access access, int lines) {
    return (int)vox_ceil_div((int64_t)lines * t->tile_k, (int64_t)access.vector * t->threads);
}

/* A bound on the registers that a thread needs so as not to spill. */
static int registers_of(const matmul_job *job, const matmul_tiling *t) {
    const uint32_t features = vox_problem_features(job->problem);
    const int sums = t->tile.rows * t->tile.columns / t->threads * sum_bytes(job) / 4;
    const int loads =
        accesses(t, job->image, t->tile.rows) + accesses(t, job->factor, t->tile.columns);
    const bool plain = !job->wide && !(features & (VOX_FEATURE_PADDING_MODES | VOX_FEATURE_FRAMES));
    if (!plain || !vox_gpu_has(job->device, VOX_GPU_ASYNC_COPY)) return MOST_REGISTERS;
    return (int)vox_min(MOST_REGISTERS, sums * (t->flush_steps ? 2 : 1) +
                                            (job->engine == VOX_ENGINE_FMA        ? 96
                                             : job->engine == VOX_ENGINE_MITCHELL ? 80
                                                                                  : 64) +
                                            (loads > 16 ? 2 * loads : 0));
}

static int resident_of(const matmul_job *job, const matmul_tiling *t) {
    const int64_t shared = (int64_t)job->device->info.shared_bytes + RESERVED_SHARED_BYTES;
    return (int)vox_min(REGISTERS / (t->threads * vox_round_up(registers_of(job, t), 8)),
                        shared / (t->shared_bytes + RESERVED_SHARED_BYTES));
}

matmul_tiling matmul_settle(const matmul_job *job, matmul_choice choice) {
    const matmul_tile tile = matmul_tiles(job)[choice.tile];
    const matmul_argument *a = &job->argument;
    matmul_tiling t = {
        .tile = tile,
        .splits = choice.splits,
        .threads = 32 * tile.row_warps * tile.column_warps,
        .tile_k = tile_k_of(job),
        .stages = 2,
        .blocks = vox_ceil_div(a->rows, tile.rows) * vox_ceil_div(a->columns, tile.columns) *
                  job->phases * a->conv.groups,
    };
    t.flush_steps = flush_steps_of(job, &t);
    t.shared_bytes = shared_bytes_of(job, &t);
    t.resident = resident_of(job, &t);

    /* A third stage is worth having unless it leaves too few warps. */
    matmul_tiling deeper = t;
    deeper.stages = 3;
    deeper.shared_bytes = shared_bytes_of(job, &deeper);
    deeper.resident = resident_of(job, &deeper);
    return deeper.resident == t.resident || deeper.resident * t.threads >= 512 ? deeper : t;
}

vox_partials matmul_partials(const matmul_job *job, int splits) {
    const bool channels_last = job->problem->pass == VOX_BACKWARD_FILTER ? job->channels_innermost
                                                                         : !job->target_along_rows;
    return vox_partials_dense(job->problem, channels_last ? VOX_NDHWC : VOX_NCDHW, splits, splits);
}
