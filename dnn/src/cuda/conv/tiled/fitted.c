/* The constants of cost.c, for each architecture that has been timed. */
#include "cuda/conv/tiled/family.h"

/* clang-format off */
static const int timed[] = {90};
static tiled_fit rows[] = {
    {.tensor_share = 1.37, .operand_cycles = 12, .piece_cycles = 0.0613, .lone_chain = 340,
     .lone_piece = 0.0626, .byte_cycles = 0.001, .straddling = 41.2, .load_latency = 210,
     .pair_latency = 150, .gather_latency = 560, .transfer = 0.681, .shallow_ring = 1.08,
     .tma_line = 1.14, .im2col_line = 1.16, .copy_access = 0.15, .copy_pixel = 4.32,
     .stream_access = 0.225, .stream_pixel = 1.75, .gather_element = 0.151, .gather_piece = 0.0382,
     .stage_cycles = 120, .phase_cycles = 650, .pingpong_cycles = 220, .direct_store = 0.146,
     .scattered_store = 1.18, .slab_element = 0.0464, .slab_access = 0.153,
     .finishing_instruction = 0.02, .unhidden_finishing = 0.25, .start_seconds = 4.6e-06,
     .cluster_seconds = 1.9e-06, .bandwidth_share = 1.07, .unhidden = 0.17},
};
/* clang-format on */

const vox_fitted tiled_fitted = VOX_FITTED("tiled", timed, rows);
