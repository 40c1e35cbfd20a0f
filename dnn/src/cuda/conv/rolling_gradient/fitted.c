/* The constants of cost.c, for each architecture that has been timed. */
#include "cuda/conv/rolling_gradient/family.h"

/* clang-format off */
static const int timed[] = {90};
static gradient_fit rows[] = {
    {.l2_bytes_per_cycle = 25.6, .least_wgmma_cycles = 12.5, .matrix_load_cycles = 18.9,
     .gather_cycles = 34.3, .batch_cycles = 84.6, .step_cycles = 190, .memory_cycles = 3300,
     .access_cycles = 5.36, .deposit_cycles = 100, .split_cycles = 45.9, .aim_cycles = 41.7,
     .scattered_copy = 1.32, .whole_copy = 0.388, .held_latency = 420, .held_row = 5,
     .tensor_share = 1.2, .bandwidth_share = 0.74, .store_bytes_per_cycle = 17.4,
     .tma_bytes_per_cycle = 45, .start_seconds = 5.8e-06},
};
/* clang-format on */

const vox_fitted gradient_fitted = VOX_FITTED("rolling_gradient", timed, rows);
