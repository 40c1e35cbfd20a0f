/* `tiled`: normalisation in which each thread moves 16 bytes at a time, on any GPU. No cut depends
 * on the count of samples, but for a batch norm's. */
#include "cuda/norm/argument.cuh"
#include "cuda/runtime/kernel.h"
#include "ops/norm/norm.h"

enum { LONGEST_CHAIN = 64, FEWEST_STEPS = 4, BLOCKS_PER_PROCESSOR = 8, MOST_BOTH_WAYS = 4 };
enum { SUM, FINISH, WRITE, KERNELS };

static const double BANDWIDTH_SHARE = 0.9;

typedef struct tiling {
    norm_argument argument;
    norm_shape shape;
    int64_t blocks[KERNELS]; /* 0: it does not run */
    const vox_kernel *kernels[KERNELS];
} tiling;

/* The most elements along the channels or the positions that one aligned access can take. */
static int widest_access(const vox_norm_job *job, const vox_problem *problem, vox_role role,
                         int axis) {
    const vox_view *view = &job->operand[role];
    if (!view->dtype || view->stride[axis] != 1) return 1;
    const int64_t bytes = (int64_t)vox_dtype_size(view->dtype);
    int64_t bits = job->size[axis] | 8;
    for (int other = 0; other < 5; other++) bits |= other == axis ? 0 : view->stride[other];
    if (problem->operand[role].alignment < 16) bits |= problem->operand[role].alignment / bytes;
    return vox_lowest_bit(bits);
}

static int power_above(int64_t count, int most) {
    int power = 1;
    while (power < count && power < most) power *= 2;
    return power;
}

static norm_shape accesses_of(const vox_norm_job *job, const vox_problem *problem) {
    norm_shape s = {0};
    int channels = 1, positions = 1, least_bytes = 8;
    for (vox_role role = 0; role < VOX_ROLES; role++) {
        s.dtype[role] = job->operand[role].dtype;
        if (!s.dtype[role] || vox_role_of(problem, role)->like != VOX_X) continue;
        channels = (int)vox_max(channels, widest_access(job, problem, role, 1));
        positions = (int)vox_max(positions, widest_access(job, problem, role, 4));
        least_bytes = (int)vox_min(least_bytes, (int64_t)vox_dtype_size(s.dtype[role]));
    }
    const int most =
        (int)vox_min(16 / least_bytes, channels > 1 && positions > 1 ? MOST_BOTH_WAYS : 8);
    s.channels = (int)vox_min(channels, most);
    s.positions = (int)vox_min(positions, most);
    for (vox_role role = 0; role < VOX_ROLES; role++) {
        if (s.channels > 1 && widest_access(job, problem, role, 1) >= s.channels)
            s.access[role] = NORM_BY_CHANNELS;
        if (s.positions > 1 && widest_access(job, problem, role, 4) >= s.positions)
            s.access[role] = NORM_BY_POSITIONS;
    }
    return s;
}

/* A warp runs along x's finer axis. A voxel's threads each take a few of its channels. */
static int channel_lanes_of(const vox_norm_job *job, const norm_shape *s) {
    const int64_t channels = job->size[1] / s->channels,
                  positions = vox_positions(job) / s->positions;
    const int lanes =
        s->channels_last
            ? power_above(channels, 32)
            : power_above(channels,
                          NORM_THREADS /
                              power_above(vox_ceil_div(positions, FEWEST_STEPS), NORM_THREADS));
    if (!vox_is_by_voxel(job))
        return s->channels_last ? lanes : (int)vox_min(lanes, positions < 32 ? NORM_THREADS : 8);
    return (int)vox_max(s->channels_last ? lanes : power_above(channels / 8, 8),
                        power_above(job->size[1] / LONGEST_CHAIN, NORM_THREADS));
}

static tiling tiling_of(const vox_device *device, const vox_problem *problem) {
    tiling t = {{vox_norm_job_of(problem)}};
    norm_argument *a = &t.argument;
    const vox_norm_job *job = &a->job;
    norm_shape *s = &t.shape;
    *s = accesses_of(job, problem);
    s->channels_last = vox_norm_is_channels_last(job);
    s->is_one_line = job->size[2] == 1 && job->size[3] == 1;
    s->channel_lanes = channel_lanes_of(job, s);
    a->blocks = (int)vox_ceil_div(job->size[1], (int64_t)s->channel_lanes * s->channels);
    const int64_t all_steps =
        vox_ceil_div(vox_positions(job), (int64_t)NORM_THREADS / s->channel_lanes * s->positions);
    const int64_t filling =
        all_steps * a->blocks / ((int64_t)BLOCKS_PER_PROCESSOR * device->info.processors);
    a->steps = (int)vox_min(vox_max(filling, FEWEST_STEPS), LONGEST_CHAIN / s->positions);
    a->sums.chunks = vox_ceil_div(all_steps, a->steps);
    const int64_t tasks = vox_finishing_tasks(job), all = job->size[0] * a->sums.chunks * a->blocks;
    t.blocks[SUM] = tasks ? all : 0;
    t.blocks[FINISH] = vox_ceil_div(tasks, NORM_THREADS / 32);
    t.blocks[WRITE] = vox_is_by_voxel(job) ? job->size[0] * all_steps : all;
    return t;
}

/* True if the gaps between samples narrow the accesses, and so change the order of sums. */
static bool differs_alone(const vox_problem *problem, const tiling *t) {
    vox_norm_job alone = t->argument.job;
    for (int role = 0; role < VOX_ROLES; role++) alone.operand[role].stride[0] = 0;
    const norm_shape shape = accesses_of(&alone, problem);
    return shape.channels != t->shape.channels || shape.positions != t->shape.positions;
}

static void offer(vox_query *query, const vox_problem *problem) {
    if (vox_cuda_refuses(query, 0)) return;
    const vox_device *device = vox_query_device(query);
    const tiling t = tiling_of(device, problem);
    const int64_t most = vox_max(vox_max(t.blocks[SUM], t.blocks[FINISH]), t.blocks[WRITE]);
    if (vox_refuses_unless(query, most <= INT32_MAX, "needs fewer than 2^31 blocks")) return;
    const bool sums = t.blocks[SUM] > 0;
    const bool rereads = sums && vox_problem_bytes(problem) > (double)device->info.cache_bytes;
    vox_offer(query,
              &(vox_variant){
                  .attributes = vox_norm_attributes(problem) |
                                (differs_alone(problem, &t) ? VOX_ACCURACY_DEPEND_ON_BATCH : 0),
                  .workspace = vox_norm_sums_bytes(&t.argument.job, t.argument.sums.chunks),
                  .seconds = (1 + 2 * sums) * device->launch_seconds +
                             vox_norm_bytes(problem, 1 + rereads) /
                                 (BANDWIDTH_SHARE * device->info.bytes_per_s),
              });
}

static vox_status prepare(vox_plan *plan, const vox_variant *variant, void *state) {
    (void)variant;
    tiling *t = state;
    *t = tiling_of(vox_plan_device(plan), vox_plan_problem(plan));
    const vox_norm_job *job = &t->argument.job;
    const char *const entries[] = {"norm_sum", "norm_finish",
                                   vox_is_by_voxel(job) ? "norm_voxels" : "norm_write"};
    vox_status status = VOX_OK;
    for (int i = 0; i < KERNELS && !status; i++) {
        vox_text constants = {0};
        vox_define(&constants, "KIND", vox_is_by_voxel(job) ? job->kind : VOX_GROUP_NORM);
        vox_define(&constants, "BACKWARD", job->backward);
        vox_define(&constants, "FROZEN", job->frozen);
        vox_define(&constants, "ACTIVATION", job->activation);
        vox_define(&constants, "IN_DTYPE", job->operand[VOX_X].dtype);
        vox_define(&constants, "OUT_DTYPE", job->operand[VOX_Y].dtype);
        vox_define_ints(&constants, "SHAPE", &t->shape, sizeof t->shape);
        status =
            vox_cuda_kernel(plan, "cuda/norm/kernel.cu", entries[i], &constants, &t->kernels[i]);
    }
    return status;
}

static vox_status run(const vox_plan *plan, const void *state, const vox_buffers *buffers,
                      void *stream) {
    (void)plan;
    const tiling *t = state;
    norm_argument a = t->argument;
    vox_norm_bind(&a.job, buffers->operand);
    a.sums = vox_norm_sums_in(&a.job, a.sums.chunks, buffers->workspace);
    const int sums = 2 * (int)vox_max(t->shape.channels, t->shape.positions);
    vox_status status = VOX_OK;
    for (int i = 0; i < KERNELS && !status; i++) {
        const bool by_voxel = i == WRITE && vox_is_by_voxel(&a.job);
        const bool adds_lanes = i == SUM || by_voxel;
        const vox_launch launch = {{(unsigned)t->blocks[i]},
                                   NORM_THREADS,
                                   .shared_bytes =
                                       adds_lanes * sums * NORM_THREADS * sizeof(double),
                                   .overlaps_previous = !adds_lanes && t->blocks[SUM]};
        if (t->blocks[i]) status = vox_cuda_launch(t->kernels[i], &launch, &a, stream);
    }
    return status;
}

const vox_algorithm vox_cuda_norm_tiled = {VOX_ALGORITHM("tiled", VOX_NORM_PACKS, 0),
                                           .state_size = sizeof(tiling), .offer = offer,
                                           .prepare = prepare, .run = run};
