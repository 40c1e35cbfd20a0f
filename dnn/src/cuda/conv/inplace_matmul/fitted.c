/* The constants of cost.c, for each architecture that has been timed. */
#include "cuda/conv/inplace_matmul/family.h"

/* clang-format off */
static const int timed[] = {90};
static matmul_fit rows[] = {
    {.image_access_seconds = 8.1e-11, .output_seconds = 2.2e-10, .step_seconds = 1.3e-07,
     .block_seconds = 5.5e-08, .step_latency = 1.8e-07, .block_latency = 1.2e-06,
     .line_seconds = 3.5e-10, .mma_share = 0.46, .f64_speedup = 3.16, .start_seconds = 5.2e-06,
     .unhidden = 0.0695, .table_share = 0.21, .mitchell_share = 0.7, .peak_share = 0.9},
};
/* clang-format on */

const vox_fitted matmul_fitted = VOX_FITTED("inplace_matmul", timed, rows);
