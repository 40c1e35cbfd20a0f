/* The GPU's half of ops/conv/wrappers/fold.h. */
#include "ops/conv/wrappers/fold.h"

#include "cuda/runtime/kernel.h"
#include "naive/fold.cuh"

enum { THREADS = 256, MOST_BLOCKS = 1 << 20 };

static const double PROCESSOR_SECONDS_PER_ELEMENT = 3e-9; /* H100 */

static void offer(vox_query *query, const vox_problem *problem) {
    if (vox_cuda_refuses(query, 0)) return;
    vox_offer_fold(query, problem,
                   PROCESSOR_SECONDS_PER_ELEMENT / vox_query_device(query)->info.processors);
}

static vox_status prepare(vox_plan *plan, const vox_variant *variant, void *state) {
    (void)variant;
    return vox_cuda_kernel(plan, "cuda/conv/fold/fold.cu", "vox_fold_padding", NULL, state);
}

static vox_status run(const vox_plan *plan, const void *state, const vox_buffers *buffers,
                      void *stream) {
    vox_fold fold;
    const vox_status status = vox_start_fold(plan, buffers, stream, &fold);
    if (status) return status;
    const int64_t blocks = vox_ceil_div(vox_output_count(&fold.conv), THREADS);
    const vox_launch launch = {{(unsigned)vox_min(blocks, MOST_BLOCKS)}, THREADS};
    return vox_cuda_launch(*(const vox_kernel *const *)state, &launch, &fold, stream);
}

const vox_algorithm vox_cuda_fold = {
    VOX_ALGORITHM("fold", VOX_DATA_PACK, VOX_PASSED_FEATURES),
    .state_size = sizeof(const vox_kernel *),
    .offer = offer,
    .prepare = prepare,
    .run = run,
};
