/* One input channel per group, as a stencil that slides along one axis. Vectors run across
 * positions, which suits NCDHW and signals, or across groups, which suits NDHWC and short rows. */
#include "cpu/conv/methods/filter_gradient.h"
#include "cpu/conv/methods/forward.h"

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

static void offer_forward(vox_query *query, const vox_problem *problem) {
    const vox_geometry g = vox_geometry_of(vox_query_handle(query), problem);
    const unsigned axes = vox_sliding_axes(&g);
    const bool across_groups = g.size[VOX_GROUP] > 1 && g.size[VOX_FILTER] == 1;
    const unsigned rows = vox_can_read_rows(&g, VOX_GROUP) << VOX_AXES;
    vox_offer_forward(query, &g, candidates,
                      axes | (across_groups ? (axes | rows) << VOX_AXES : 0));
}

static void offer(vox_query *query, const vox_problem *problem) {
    if (problem->operand[VOX_W].size[1] != 1)
        vox_refuse(query, "needs one input channel per group");
    else if (problem->pass == VOX_BACKWARD_FILTER)
        vox_offer_gradient(query, problem, 1U << VOX_PAIRED_VECTORS);
    else
        offer_forward(query, problem);
}

const vox_algorithm vox_cpu_chanwise = VOX_FORWARD_ALGORITHM("chanwise", VOX_EXACT_FEATURES, offer);
const vox_algorithm vox_cpu_chanwise_gradient =
    VOX_GRADIENT_ALGORITHM("chanwise", VOX_EXACT_FEATURES, offer);
