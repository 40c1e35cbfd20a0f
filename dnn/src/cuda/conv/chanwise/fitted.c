/* The constants of cost.c, for each architecture that has been timed. */
#include "cuda/conv/chanwise/family.h"

/* clang-format off */
static const int timed[] = {90};
static chanwise_fit rows[] = {
    {.launch = 8530, .reduce_launch = 1270, .reduce_split = 7.21, .setup_work = 42.4,
     .table_work = 10.2, .filter_work = 15.5, .sum_work = 10.8, .band_work = 10.2, .ramp = 2.28,
     .setup_time = 843, .tma_setup_time = 226, .filter_time = 323, .fill_time = 0.0216,
     .step_work = 78.6, .copy_work = 12.3, .skew_work = 44.9, .pixel_work = 9.32, .step_time = 261,
     .load_time = 1100, .tma_work = 119, .tma_step_work = 1.36, .tma_step_time = 12.1,
     .pixel_time = 0.809, .row_time = 4.86, .piece_time = 0.193, .split_piece_time = 0.503,
     .product_work = 1.17, .read_work = 1.75, .widen_work = 0.51, .store_work = 3.1,
     .finish_work = 1.8, .banded_step_work = 70.5, .banded_gradient_work = 2.55, .turn_work = 25.5,
     .drain_work = 108, .overlay_work = 4.2, .banded_shared = 1.81, .matrix_time = 8.47,
     .shared_time = 0.348, .barrier_time = 48.6, .lone_work_time = 0.857, .lone_matrix_time = 3.88,
     .bandwidth = 1.06, .halo_share = 0.115, .kept_share = 0.199, .short_run_bytes = 10.1,
     .flight_bytes = 385, .ring_share = 0.167, .short_ring_share = 0.0355, .split_store_time = 2.29,
     .tma_memory = 0.752, .unit_wait = 1.28, .matrix_wait = 0.188, .lone_wait = 0.333,
     .sector_wait = 0.179, .memory_wait = 0.135, .lockstep = 0.114, .even_schedulers = 0.166,
     .even_processors = 0.12, .whole_waves = 0.227},
};
/* clang-format on */

const vox_fitted chanwise_fitted = VOX_FITTED("chanwise", timed, rows);
