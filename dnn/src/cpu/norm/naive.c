/* The reference as an algorithm: every set in turn, on the calling thread. */
#include "naive/norm.cuh"
#include "ops/norm/norm.h"

static const double SECONDS_PER_FLOP = 10e-9;

static void offer(vox_query *query, const vox_problem *problem) {
    vox_offer(query, &(vox_variant){.attributes = vox_norm_attributes(problem) | VOX_NAIVE,
                                    .seconds = vox_problem_flops(problem) * SECONDS_PER_FLOP});
}

static vox_status run(const vox_plan *plan, const void *state, const vox_buffers *buffers,
                      void *stream) {
    (void)state, (void)stream;
    vox_norm_job job = vox_norm_job_of(vox_plan_problem(plan));
    vox_norm_bind(&job, buffers->operand);
    for (long long task = 0; task < vox_norm_task_count(&job); task++)
        vox_norm_reference(&job, task);
    return VOX_OK;
}

const vox_algorithm vox_cpu_norm_naive = {VOX_ALGORITHM("naive", VOX_NORM_PACKS, 0), .offer = offer,
                                          .run = run};
