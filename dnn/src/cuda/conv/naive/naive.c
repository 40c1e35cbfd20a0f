/* The reference as an algorithm: a thread for each output, or a warp for each of a filter
 * gradient's long sums. */
#include <math.h>

#include "cuda/conv/naive/lanes.cuh"
#include "cuda/runtime/kernel.h"
#include "ops/conv/conv.h"
#include "ops/conv/multiplier.h"

enum { THREADS = 128, MOST_BLOCKS = 1 << 20 };

/* H100: a term's share of a full multiprocessor, and its latency in one thread. */
static const double BUSY_TERM_SECONDS = 0.5e-9, LONE_TERM_SECONDS = 150e-9;

typedef struct naive_state {
    const vox_kernel *kernel;
    vox_naive_arguments arguments;
    vox_launch launch;
    vox_device *device;
    void *table; /* the multiplier's, on the device */
} naive_state;

static int lanes_for(const vox_problem *problem) {
    return problem->pass == VOX_BACKWARD_FILTER ? 32 : 1;
}

static void offer(vox_query *query, const vox_problem *problem) {
    if (vox_cuda_refuses(query, 0)) return;
    const vox_device *device = vox_query_device(query);
    const vox_conv conv = vox_conv_of(problem);
    const double threads = (double)vox_reference_count(&conv) * lanes_for(problem);
    const double terms = vox_problem_flops(problem) / 2 + 8 * threads;
    vox_offer(query, &(vox_variant){
                         .attributes = VOX_REPRODUCIBLE | VOX_NAIVE,
                         .seconds = 2 * device->launch_seconds +
                                    terms * fmax(BUSY_TERM_SECONDS / device->info.processors,
                                                 LONE_TERM_SECONDS / fmax(threads, 1)),
                     });
}

static vox_status upload_table(naive_state *naive, const vox_multiplier *multiplier) {
    vox_device *device = naive->device;
    if (!multiplier || device->info.described) return VOX_OK;
    const vox_status status =
        device->backend->allocate(device, sizeof multiplier->table, &naive->table);
    if (status != VOX_OK) return status;
    naive->arguments.conv.table = naive->table;
    return device->backend->copy(device, naive->table, multiplier->table, sizeof multiplier->table);
}

static void release(void *state) {
    const naive_state *naive = state;
    if (naive->table) naive->device->backend->free(naive->device, naive->table);
}

static vox_status prepare(vox_plan *plan, const vox_variant *variant, void *state) {
    (void)variant;
    naive_state *naive = state;
    const vox_problem *problem = vox_plan_problem(plan);
    naive->arguments = (vox_naive_arguments){vox_conv_of(problem), lanes_for(problem)};
    const int64_t blocks =
        vox_ceil_div(vox_reference_count(&naive->arguments.conv), THREADS / lanes_for(problem));
    naive->launch =
        (vox_launch){.grid = {(unsigned)vox_min(blocks, MOST_BLOCKS)}, .threads = THREADS};
    naive->device = vox_plan_device(plan);
    const vox_status status = upload_table(naive, problem->multiplier);
    if (status != VOX_OK) return status;
    return vox_cuda_kernel(plan, "cuda/conv/naive/naive.cu", "vox_naive", NULL, &naive->kernel);
}

static vox_status run(const vox_plan *plan, const void *state, const vox_buffers *buffers,
                      void *stream) {
    const naive_state *naive = state;
    vox_naive_arguments arguments = naive->arguments;
    vox_conv_bind(&arguments.conv, vox_plan_problem(plan), buffers->operand);
    return vox_cuda_launch(naive->kernel, &naive->launch, &arguments, stream);
}

const vox_algorithm vox_cuda_naive = {
    VOX_ALGORITHM("naive", VOX_ALL_PACKS, VOX_EXACT_FEATURES | VOX_FEATURE_MULTIPLIER),
    .state_size = sizeof(naive_state),
    .offer = offer,
    .prepare = prepare,
    .run = run,
    .release = release,
};
