/* The reference as an algorithm. */
#include "cuda/runtime/kernel.h"
#include "naive/norm.cuh"
#include "ops/norm/norm.h"

enum { WARPS = 4, MOST_BLOCKS = 1 << 20, BUSY_WARPS = 16 };

static const double WARP_SECONDS_PER_FLOP = 10e-9;

static void offer(vox_query *query, const vox_problem *problem) {
    if (vox_cuda_refuses(query, 0)) return;
    const vox_device *device = vox_query_device(query);
    const vox_norm_job job = vox_norm_job_of(problem);
    const double warps =
        fmin((double)vox_set_count(&job) + 1, BUSY_WARPS * device->info.processors);
    vox_offer(query, &(vox_variant){.attributes = vox_norm_attributes(problem) | VOX_NAIVE,
                                    .seconds = 4 * device->launch_seconds +
                                               vox_problem_flops(problem) * WARP_SECONDS_PER_FLOP /
                                                   warps});
}

static vox_status prepare(vox_plan *plan, const vox_variant *variant, void *state) {
    (void)variant;
    return vox_cuda_kernel(plan, "cuda/norm/naive.cu", "norm_naive", NULL, state);
}

static vox_status run(const vox_plan *plan, const void *state, const vox_buffers *buffers,
                      void *stream) {
    vox_norm_job job = vox_norm_job_of(vox_plan_problem(plan));
    vox_norm_bind(&job, buffers->operand);
    const int64_t blocks = vox_min(vox_ceil_div(vox_norm_task_count(&job), WARPS), MOST_BLOCKS);
    return vox_cuda_launch(*(const vox_kernel *const *)state,
                           &(vox_launch){{(unsigned)blocks}, 32 * WARPS}, &job, stream);
}

const vox_algorithm vox_cuda_norm_naive = {VOX_ALGORITHM("naive", VOX_NORM_PACKS, 0),
                                           .state_size = sizeof(const vox_kernel *), .offer = offer,
                                           .prepare = prepare, .run = run};
