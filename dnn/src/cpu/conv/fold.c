/* The CPU's half of ops/conv/wrappers/fold.h. */
#include "ops/conv/wrappers/fold.h"

#include "cpu/runtime/threads.h"
#include "naive/fold.cuh"

enum { TASK_ELEMENTS = 4096 };

static const double CORE_SECONDS_PER_ELEMENT = 25e-9; /* Zen 5 */

static void offer(vox_query *query, const vox_problem *problem) {
    vox_offer_fold(query, problem,
                   CORE_SECONDS_PER_ELEMENT / vox_query_device(query)->info.processors);
}

static void fold_some(const void *context, int64_t task, int slot) {
    (void)slot;
    const vox_fold *fold = context;
    const int64_t end = vox_min((task + 1) * TASK_ELEMENTS, vox_output_count(&fold->conv));
    for (int64_t number = task * TASK_ELEMENTS; number < end; number++)
        vox_fold_element(fold, number);
}

static vox_status run(const vox_plan *plan, const void *state, const vox_buffers *buffers,
                      void *stream) {
    (void)state;
    vox_fold fold;
    const vox_status status = vox_start_fold(plan, buffers, stream, &fold);
    if (status) return status;
    const vox_cpu *cpu = vox_cpu_of(vox_plan_handle(plan));
    vox_run_tasks(cpu, vox_ceil_div(vox_output_count(&fold.conv), TASK_ELEMENTS),
                  cpu->base.info.processors, fold_some, &fold);
    return VOX_OK;
}

const vox_algorithm vox_cpu_fold = {
    VOX_ALGORITHM("fold", VOX_DATA_PACK, VOX_PASSED_FEATURES),
    .offer = offer,
    .run = run,
};
