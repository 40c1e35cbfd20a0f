/* The direct method, for any layer. Vectors run across filters where there are enough to fill
 * them, and across positions where there are few. One or two filters leave a product waiting for
 * its loads, so those also get a stencil. */
#include "cpu/conv/methods/filter_gradient.h"
#include "cpu/conv/methods/forward.h"

enum { FEW_FILTERS = 3, FEW_FOR_ROWS = 8 };
enum { FILTERS, POSITIONS, UNPACKED, ROWS, STENCILS };

static const vox_candidate candidates[] = {
    [FILTERS] = {"filters", &vox_filter_vectors},
    [POSITIONS] = {"positions", &vox_position_vectors},
    [UNPACKED] = {"unpacked", &vox_filter_vectors, .packs_in_tasks = true},
    [ROWS] = {"rows", &vox_channel_rows},
    [STENCILS] = {"stencil", &vox_position_stencil, 0},
    {"stencil", &vox_position_stencil, 1},
    {"stencil", &vox_position_stencil, 2},
    {"stencil", &vox_position_stencil, 3},
};

static void offer(vox_query *query, const vox_problem *problem) {
    const vox_geometry g = vox_geometry_of(vox_query_handle(query), problem);
    unsigned mask = 1U << FILTERS | 1U << POSITIONS | 1U << UNPACKED;
    if (g.size[VOX_FILTER] <= FEW_FOR_ROWS && vox_can_read_rows(&g, VOX_CHANNEL))
        mask |= 1U << ROWS;
    if (g.size[VOX_FILTER] <= FEW_FILTERS && g.size[VOX_CHANNEL] > 1 && g.taps > 1)
        mask |= vox_sliding_axes(&g) << STENCILS;
    vox_offer_forward(query, &g, candidates, mask);
}

/* The filter gradient has vectors across filters or, for few of those, across taps and channels. */
static void offer_gradient(vox_query *query, const vox_problem *problem) {
    vox_offer_gradient(query, problem, 1U << VOX_PACKED_VECTORS | 1U << VOX_SCATTERED_VECTORS);
}

const vox_algorithm vox_cpu_direct = VOX_FORWARD_ALGORITHM("direct", VOX_EXACT_FEATURES, offer);
const vox_algorithm vox_cpu_direct_gradient =
    VOX_GRADIENT_ALGORITHM("direct", VOX_EXACT_FEATURES, offer_gradient);
