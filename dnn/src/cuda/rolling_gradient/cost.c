#include "cuda/rolling_gradient/cost.h"

#include <math.h>

#include "cuda/reduce/reduce.h"

/* Cycles of one multiprocessor, at the clock that a large matrix product holds. */

static const double FLOPS_PER_CYCLE = 4096, SHARED_BYTES_PER_CYCLE = 128, L2_BYTES_PER_CYCLE = 28;
static const double LEAST_WGMMA_CYCLES = 16, MATRIX_LOAD_CYCLES = 16, GATHER_CYCLES = 36;
static const double BATCH_CYCLES = 120, STEP_CYCLES = 150, MEMORY_CYCLES = 1000;
static const double ACCESS_CYCLES = 16, DEPOSIT_CYCLES = 10, SPLIT_CYCLES = 20, AIM_CYCLES = 40;
static const double START_SECONDS = 5e-6;

static double cycle_seconds(const vox_device_info *gpu) {
    return FLOPS_PER_CYCLE * gpu->processors / gpu->flops_per_s[0];
}

/* Limits that overlap, but never perfectly. */
static double overlapped(const double *limits, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++) sum += limits[i] * limits[i] * limits[i] * limits[i];
    return sqrt(sqrt(sum));
}

/* The next three are for one tile and one strip. */

static double tensor_cycles(const vox_gradient_product *product) {
    return product->multiplications * fmax(product->n / 2.0, LEAST_WGMMA_CYCLES);
}

static double fragment_cycles(const vox_gradient_choice *choice) {
    return choice->pieces * (choice->gather ? GATHER_CYCLES : MATRIX_LOAD_CYCLES);
}

static double shared_cycles(const vox_gradient_choice *choice,
                            const vox_gradient_product *product) {
    return fragment_cycles(choice) +
           product->multiplications * 32 * product->n / SHARED_BYTES_PER_CYCLE;
}

static double positions_of(const vox_tensor *tensor) {
    return (double)vox_tensor_elements(tensor) / (double)tensor->size[1];
}

/* The bytes of whole sectors that a part's channels take at one position. */
static double position_bytes(const vox_tensor *tensor, int channels) {
    const double bytes = channels * (double)vox_dtype_size(tensor->dtype);
    return vox_runs_along_width(tensor) || channels == tensor->size[1] ? bytes
                                                                       : 32 * ceil(bytes / 32);
}

/* Values that cannot be copied in wide accesses cost instructions. */
static double narrow_values(const vox_tensor *tensor, int channels, bool as_rows) {
    if (vox_runs_along_width(tensor) || (as_rows && channels == tensor->size[1])) return 0;
    return as_rows ? channels : (double)channels / vox_widest_access(tensor, false, channels);
}

double vox_gradient_rough_seconds(const vox_device *device, const vox_problem *problem,
                                  const vox_gradient_choice *choice) {
    const vox_device_info *gpu = &device->info;
    const vox_gradient_product product = vox_gradient_product_of(problem, choice);
    const vox_tensor *a = &problem->operand[choice->y_is_a ? VOX_Y : VOX_X];
    const vox_tensor *b = &problem->operand[choice->y_is_a ? VOX_X : VOX_Y];
    const double blocks = (double)vox_max(gpu->processors / product.parts, 1);
    const double waves = ceil((double)product.parts / gpu->processors);
    const double strips = positions_of(b) / 16 * ceil(product.m / 64.0);
    const double bytes = positions_of(a) * position_bytes(a, product.a_channels) +
                         positions_of(b) * position_bytes(b, product.b_channels);
    const double accesses = positions_of(a) * narrow_values(a, product.a_channels, choice->gather) +
                            positions_of(b) * narrow_values(b, product.b_channels, false);
    const double limits[] = {
        strips * tensor_cycles(&product),
        strips * shared_cycles(choice, &product) + bytes / SHARED_BYTES_PER_CYCLE,
        bytes / L2_BYTES_PER_CYCLE,
        accesses / 128 * ACCESS_CYCLES,
    };
    const double sums = 4 * blocks * (double)vox_tensor_elements(&problem->operand[VOX_W]);
    return overlapped(limits, 4) * waves / blocks * cycle_seconds(gpu) +
           2 * sums / gpu->bytes_per_s;
}

/* The bytes of whole sectors that one plane of a stage takes. */
static double stage_traffic(const vox_stage *stage, const vox_tensor *tensor, int lead) {
    if (!stage->along_width)
        return stage->rows * stage->columns * position_bytes(tensor, stage->channels);
    const double line = stage->columns * (double)vox_dtype_size(tensor->dtype);
    return stage->rows * stage->channels * 32 * (ceil(line / 32) + (lead > 0));
}

/* The cycles in which one producer warp issues a plane's loads and stores. */
static double loader_cycles(const vox_stage *stage) {
    const int units = stage->asynchronous ? 0 : vox_stage_rounds(stage) * stage->run / stage->fold;
    return vox_stage_rounds(stage) * AIM_CYCLES + vox_stage_accesses(stage) * ACCESS_CYCLES +
           units * (DEPOSIT_CYCLES + (stage->pieces - 1) * SPLIT_CYCLES);
}

static double stage_passes(const vox_stage *stage) {
    return vox_stage_bytes(stage) / SHARED_BYTES_PER_CYCLE * (stage->asynchronous ? 1 : 2);
}

/* The cycles of one item. */
static double item_cycles(const vox_problem *problem, const vox_gradient_tiling *t,
                          double memory_cycles) {
    const vox_gradient_choice *choice = &t->choice;
    const vox_gradient_walk *walk = &t->walk;
    const vox_tensor *a = &problem->operand[choice->y_is_a ? VOX_Y : VOX_X];
    const vox_tensor *b = &problem->operand[choice->y_is_a ? VOX_X : VOX_Y];
    const double run = walk->run, steps = run + t->warm_steps, planes = steps * t->new_planes;
    const double pairs = ceil(fmin(choice->rows, walk->end[1] - walk->first[1]) / 2);
    const double fragments = t->tiles * choice->strips;
    const double strips = run * pairs * choice->teams * fragments;
    const double own_pair = fragments * (tensor_cycles(&t->product) + fragment_cycles(choice)) +
                            ceil(fragments / t->batch) * BATCH_CYCLES;
    const bool copies_only = t->a.asynchronous && t->b.asynchronous;
    const double issue =
        planes * loader_cycles(&t->a) + run * loader_cycles(&t->b) + steps * STEP_CYCLES;
    const double limits[] = {
        strips * tensor_cycles(&t->product),
        strips * shared_cycles(choice, &t->product) + planes * stage_passes(&t->a) +
            run * stage_passes(&t->b),
        run * ceil(pairs / choice->shares) * own_pair + steps * STEP_CYCLES,
        issue * sqrt(choice->producers) + (copies_only ? 0 : steps * MEMORY_CYCLES),
        steps * MEMORY_CYCLES / (t->stages - 1),
        (planes * stage_traffic(&t->a, a, t->a_lead) + run * stage_traffic(&t->b, b, 0)) /
            L2_BYTES_PER_CYCLE,
        memory_cycles,
    };
    return overlapped(limits, sizeof limits / sizeof *limits);
}

double vox_gradient_seconds(const vox_device *device, const vox_problem *problem,
                            const vox_gradient_tiling *t) {
    const vox_device_info *gpu = &device->info;
    const double cycle = cycle_seconds(gpu), turns = ceil((double)t->walk.items / t->splits);
    const double waves = ceil((double)t->product.parts / gpu->processors);
    const double memory = vox_problem_bytes(problem) / gpu->bytes_per_s / cycle / turns / waves;
    const double store = 4.0 * t->product.m * t->product.n * t->choice.shares / L2_BYTES_PER_CYCLE;
    const double block = turns * item_cycles(problem, t, memory) + MEMORY_CYCLES +
                         (2 * ceil(turns / t->walk.items_per_store) - 1) * store;
    const vox_partials partials = vox_gradient_partials(problem, t);
    return START_SECONDS + waves * block * cycle + vox_reduce_seconds(device, problem, &partials);
}
