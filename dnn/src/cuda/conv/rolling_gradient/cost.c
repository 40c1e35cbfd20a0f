#include "cuda/conv/rolling_gradient/family.h"

static const double SHARED_BYTES_PER_CYCLE = 128;

/* The next three are for one tile and one strip. */

static double tensor_cycles(const gradient_fit *fit, const gradient_product *product) {
    return product->multiplications *
           fmax(product->n / 2.0 / fit->tensor_share, fit->least_wgmma_cycles);
}

static double fragment_cycles(const gradient_fit *fit, const gradient_choice *choice) {
    return choice->pieces * (choice->gather ? fit->gather_cycles : fit->matrix_load_cycles);
}

static double shared_cycles(const gradient_fit *fit, const gradient_choice *choice,
                            const gradient_product *product) {
    return fragment_cycles(fit, choice) +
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

/* Bytes a cycle, by whether TMA is likely to load that many channels. */
static double rough_rate(const gradient_fit *fit, const vox_tensor *tensor, int channels) {
    const bool boxed = channels >= 16 && !vox_runs_along_width(tensor) &&
                       vox_widest_access(tensor, false, channels) == 8;
    return boxed ? fit->tma_bytes_per_cycle : fit->l2_bytes_per_cycle;
}

double gradient_rough_seconds(const vox_device *device, const vox_problem *problem,
                              const gradient_choice *choice) {
    const gradient_fit *fit = vox_fitted_row(&gradient_fitted, device);
    const vox_device_info *gpu = &device->info;
    const gradient_product product = gradient_product_of(problem, choice);
    const vox_tensor *a = &problem->operand[choice->y_is_a ? VOX_Y : VOX_X];
    const vox_tensor *b = &problem->operand[choice->y_is_a ? VOX_X : VOX_Y];
    const double blocks = (double)vox_max(gpu->processors / product.parts, 1);
    const double waves = ceil((double)product.parts / gpu->processors);
    const double strips = positions_of(b) / 16 * ceil(product.m / 64.0);
    const double a_bytes = positions_of(a) * position_bytes(a, product.a_channels);
    const double b_bytes = positions_of(b) * position_bytes(b, product.b_channels);
    const double accesses = positions_of(a) * narrow_values(a, product.a_channels, choice->gather) +
                            positions_of(b) * narrow_values(b, product.b_channels, false);
    const double limits[] = {
        strips * tensor_cycles(fit, &product),
        strips * shared_cycles(fit, choice, &product) +
            (a_bytes + b_bytes) / SHARED_BYTES_PER_CYCLE,
        a_bytes / rough_rate(fit, a, choice->gather ? 0 : product.a_channels) +
            b_bytes / rough_rate(fit, b, product.b_channels),
        accesses / 128 * fit->access_cycles,
    };
    const double sums = 4 * blocks * (double)vox_tensor_elements(&problem->operand[VOX_W]);
    return vox_overlapped(limits, 4) * waves / blocks * vox_cycle_seconds(gpu) +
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
static double loader_cycles(const gradient_fit *fit, const vox_stage *stage) {
    const int units = stage->asynchronous ? 0 : vox_stage_rounds(stage) * stage->run / stage->fold;
    return vox_stage_rounds(stage) * fit->aim_cycles +
           vox_stage_accesses(stage) * fit->access_cycles +
           units * (fit->deposit_cycles + (stage->pieces - 1) * fit->split_cycles);
}

static double stage_passes(const vox_stage *stage) {
    return vox_stage_bytes(stage) / SHARED_BYTES_PER_CYCLE * (stage->asynchronous ? 1 : 2);
}

/* An asynchronous copy is slow where it scatters a line of global memory over the stage. */
static double copy_cycles(const gradient_fit *fit, const vox_stage *stage) {
    const double each = stage->octets * stage->phases == 1 ? fit->whole_copy
                        : stage->along_width               ? 1
                                                           : fit->scattered_copy;
    return stage->asynchronous
               ? each * stage->rows * stage->columns * stage->channels / stage->vector
               : 0;
}

/* What one plane of a stage asks of the producer warps, of the copying unit and of L2. */
typedef struct load {
    double issue, copy, traffic;
} load;

static load load_of(const gradient_fit *fit, const vox_stage *stage, const vox_tensor *tensor,
                    int line, int lead) {
    /* However short a planar f32 row is, it holds a line of L1 while it is read. */
    const int held_rows =
        stage->along_width && stage->pieces > 1 ? stage->rows * stage->channels : 0;
    if (!line)
        return (load){loader_cycles(fit, stage), copy_cycles(fit, stage),
                      fmax(stage_traffic(stage, tensor, lead) / fit->l2_bytes_per_cycle,
                           held_rows * fit->held_row)};
    const double lines = stage->rows * stage->columns * ceil(2.0 * stage->channels / line);
    return (load){0, lines, lines * line / fit->tma_bytes_per_cycle};
}

/* The cycles of one item. */
static double item_cycles(const gradient_fit *fit, const vox_problem *problem,
                          const gradient_tiling *t, double memory_cycles) {
    const gradient_choice *choice = &t->choice;
    const gradient_walk *walk = &t->walk;
    const vox_tensor *a = &problem->operand[choice->y_is_a ? VOX_Y : VOX_X];
    const vox_tensor *b = &problem->operand[choice->y_is_a ? VOX_X : VOX_Y];
    const double run = walk->run, steps = run + t->warm_steps, planes = steps * t->new_planes;
    const double pairs = ceil(fmin(choice->rows, walk->end[1] - walk->first[1]) / 2);
    const double fragments = t->tiles * choice->strips;
    const double strips = run * pairs * choice->teams * fragments;
    const double own_pair =
        fragments * (tensor_cycles(fit, &t->product) + fragment_cycles(fit, choice)) +
        ceil(fragments / t->batch) * fit->batch_cycles;
    const bool copies_only = t->a.asynchronous && t->b.asynchronous;
    const load a_load = load_of(fit, &t->a, a, t->a_line, t->a_lead),
               b_load = load_of(fit, &t->b, b, t->b_line, 0);
    const double issue = planes * a_load.issue + run * b_load.issue + steps * fit->step_cycles;
    const double limits[] = {
        strips * tensor_cycles(fit, &t->product),
        strips * shared_cycles(fit, choice, &t->product) + planes * stage_passes(&t->a) +
            run * stage_passes(&t->b),
        run * ceil(pairs / choice->shares) * own_pair + steps * fit->step_cycles,
        issue * sqrt(choice->producers) + (copies_only ? 0 : steps * fit->held_latency),
        planes * a_load.copy + run * b_load.copy,
        steps * fit->memory_cycles / (t->stages - 1),
        planes * a_load.traffic + run * b_load.traffic,
        memory_cycles,
    };
    return vox_overlapped(limits, sizeof limits / sizeof *limits);
}

double gradient_seconds(const vox_device *device, const vox_problem *problem,
                        const gradient_tiling *t) {
    const gradient_fit *fit = vox_fitted_row(&gradient_fitted, device);
    const vox_device_info *gpu = &device->info;
    const double cycle = vox_cycle_seconds(gpu), turns = ceil((double)t->walk.items / t->splits);
    const double waves = ceil((double)t->product.parts / gpu->processors);
    const bool boxed = t->a.channels > t->b.channels ? t->a_line : t->b_line;
    const double memory = vox_problem_bytes(problem) /
                          ((boxed ? 1 : fit->bandwidth_share) * gpu->bytes_per_s) / cycle / turns /
                          waves;
    const double store =
        4.0 * t->product.m * t->product.n * t->choice.shares / fit->store_bytes_per_cycle;
    const double block = turns * item_cycles(fit, problem, t, memory) + fit->memory_cycles +
                         (2 * ceil(turns / t->walk.items_per_store) - 1) * store;
    const vox_partials partials = gradient_partials(problem, t);
    return fit->start_seconds + waves * block * cycle +
           vox_reduce_seconds(device, problem, &partials);
}
