/* The direct method, for any layer. Vectors run across filters where there are enough to fill
 * them, and across positions where there are few. One or two filters leave a product waiting for
 * its loads, so those also get a stencil. */
#include "cpu/filter_gradient.h"
#include "cpu/forward.h"

enum { PRODUCTS = 2, FEW_FILTERS = 3 };

static const vox_candidate candidates[] = {
    {"filters", &vox_filter_vectors},      {"positions", &vox_position_vectors},
    {"stencil", &vox_position_stencil, 0}, {"stencil", &vox_position_stencil, 1},
    {"stencil", &vox_position_stencil, 2}, {"stencil", &vox_position_stencil, 3},
};

static void offer(vox_query *query, const vox_problem *problem) {
    const vox_geometry g = vox_geometry_of(vox_query_handle(query), problem);
    const bool stencils =
        g.size[VOX_FILTER] <= FEW_FILTERS && g.size[VOX_CHANNEL] > 1 && g.taps > 1;
    vox_offer_forward(query, &g, candidates,
                      ((1U << PRODUCTS) - 1) | (stencils ? vox_sliding_axes(&g) << PRODUCTS : 0));
}

static vox_status prepare(vox_plan *plan, const vox_variant *variant, void *state) {
    return vox_prepare_forward(plan, variant, state, candidates);
}

const vox_algorithm vox_cpu_direct = {
    VOX_FORWARD_FRAME, .name = "direct",   .features = VOX_EXACT_FEATURES,
    .offer = offer,    .prepare = prepare,
};

/* The filter gradient has vectors across filters or, for few of those, across taps and channels. */
static void offer_gradient(vox_query *query, const vox_problem *problem) {
    vox_offer_gradient(query, problem, 1U << VOX_PACKED_VECTORS | 1U << VOX_SCATTERED_VECTORS);
}

const vox_algorithm vox_cpu_direct_gradient = {
    VOX_GRADIENT_FRAME,
    .name = "direct",
    .features = VOX_EXACT_FEATURES,
    .offer = offer_gradient,
};
