/* The reference as an algorithm: every output in turn, on the calling thread. */
#include "base/watch.h"
#include "naive/conv.cuh"
#include "ops/conv/conv.h"

static const double seconds_per_term = 4e-9, seconds_per_output = 30e-9; /* Zen 5 */

static void offer(vox_query *query, const vox_problem *problem) {
    const double outputs = vox_tensor_elements(&problem->operand[vox_problem_output(problem)]);
    vox_offer(query, &(vox_variant){
                         .attributes = VOX_REPRODUCIBLE | VOX_NAIVE,
                         .seconds = vox_problem_flops(problem) / 2 * seconds_per_term +
                                    outputs * seconds_per_output,
                     });
}

static vox_status run(const vox_plan *plan, const void *state, const vox_buffers *buffers,
                      void *stream) {
    (void)state, (void)stream;
    vox_conv conv = vox_conv_of(vox_plan_problem(plan));
    vox_conv_bind(&conv, vox_plan_problem(plan), buffers->operand);
    const long long count = vox_reference_count(&conv);
    for (long long number = 0; number < count && !vox_is_interrupted(); number++)
        vox_reference_run(&conv, number);
    return VOX_OK;
}

const vox_algorithm vox_cpu_naive = {
    VOX_ALGORITHM("naive", VOX_ALL_PACKS, VOX_EXACT_FEATURES | VOX_FEATURE_MULTIPLIER),
    .offer = offer,
    .run = run,
};
