/* One input channel per group, as a stencil that slides along one axis. Vectors run across
 * positions, which suits NCDHW and signals, or across groups, which suits NDHWC and short rows. */
#include "cpu/conv/filter_gradient.h"
#include "cpu/conv/forward.h"

static const vox_candidate candidates[] = {
    {"positions", &vox_position_stencil, 0},
    {"positions", &vox_position_stencil, 1},
    {"positions", &vox_position_stencil, 2},
    {"positions", &vox_position_stencil, 3},
    {"groups", &vox_group_stencil, 0},
    {"groups", &vox_group_stencil, 1},
    {"groups", &vox_group_stencil, 2},
    {"groups", &vox_group_stencil, 3},
    {"rows", &vox_group_rows},
};

static bool refuse(vox_query *query, const vox_problem *problem) {
    if (problem->operand[VOX_W].size[1] == 1) return false;
    vox_refuse(query, "needs one input channel per group");
    return true;
}

static void offer(vox_query *query, const vox_problem *problem) {
    if (refuse(query, problem)) return;
    const vox_geometry g = vox_geometry_of(vox_query_handle(query), problem);
    const unsigned axes = vox_sliding_axes(&g);
    const bool across_groups = g.size[VOX_GROUP] > 1 && g.size[VOX_FILTER] == 1;
    const unsigned rows = vox_can_read_rows(&g, VOX_GROUP) << VOX_AXES;
    vox_offer_forward(query, &g, candidates,
                      axes | (across_groups ? (axes | rows) << VOX_AXES : 0));
}

static vox_status prepare(vox_plan *plan, const vox_variant *variant, void *state) {
    return vox_prepare_forward(plan, variant, state, candidates);
}

const vox_algorithm vox_cpu_chanwise = {
    VOX_FORWARD_FRAME, .name = "chanwise", .features = VOX_EXACT_FEATURES,
    .offer = offer,    .prepare = prepare,
};

static void offer_gradient(vox_query *query, const vox_problem *problem) {
    if (!refuse(query, problem)) vox_offer_gradient(query, problem, 1U << VOX_PAIRED_VECTORS);
}

const vox_algorithm vox_cpu_chanwise_gradient = {
    VOX_GRADIENT_FRAME,
    .name = "chanwise",
    .features = VOX_EXACT_FEATURES,
    .offer = offer_gradient,
};
