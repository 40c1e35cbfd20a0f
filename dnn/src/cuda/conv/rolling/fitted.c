/* The constants of cost.c, for each architecture that has been timed. */
#include "cuda/conv/rolling/family.h"

/* clang-format off */
static const int timed[] = {90};
static rolling_fit rows[] = {
    {.product = 0.828, .operand = 0.775, .line = 0.751, .store_line = 0.2, .store_sector = 0.786,
     .deposit = 0.118, .stage_issue = 27.2, .copy_issue = 4.71, .load_issue = 7.81,
     .unit_issue = 39.6, .store_issue = 21.1, .sum_issue = 0.203, .item_issue = 13,
     .aim_issue = 10.5, .finish_issue = 1.81, .product_issue = 16.9, .read_sector = 0.654,
     .read_line = 0.107, .scattered_copy = 1.56, .line_in_flight = 491, .write_sector = 0.0322,
     .write_line = 2.3, .shared_sector = 2.8, .shared_line = 0.0686, .stage_latency = 34.1,
     .load_latency = 805, .issue_latency = 1.32, .tensor_latency = 0.805, .shared_latency = 0.346,
     .cache_latency = 1.65, .reread = 0.0425, .unit_softness = 6.53, .softness = 3.37,
     .start = 7460, .packed_start = 3200, .packed_byte = 0.0108, .pack_unit = 2.02,
     .pack_round = 488},
};
/* clang-format on */

const vox_fitted rolling_fitted = VOX_FITTED("rolling", timed, rows);
