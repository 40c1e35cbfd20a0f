/* Layers whose windows do not overlap, 1x1x1 filters and patch embeddings, as a matrix product.
 * No element of x serves two outputs, so f32 and f64 data can be read where it lies. */
#include "cpu/conv/methods/forward.h"

enum { SHORTEST_RUN = 4 };

static const vox_candidate candidates[] = {
    {"filters", &vox_filter_vectors},
    {"positions", &vox_position_vectors},
    {"in_place", &vox_filter_vectors, true},
};

static void offer(vox_query *query, const vox_problem *problem) {
    for (int axis = 0; axis < 3; axis++) {
        const int64_t taps = problem->operand[VOX_W].size[2 + axis];
        if ((taps - 1) * problem->dilation[axis] < problem->stride[axis]) continue;
        vox_refuse(query, "needs a filter of 1x1x1, or one no larger than its stride");
        return;
    }
    const vox_geometry g = vox_geometry_of(vox_query_handle(query), problem);
    /* Steps that each land on another cache line would cost more than the copy. */
    const bool has_runs = vox_has_channels_last(&g) || g.axis[VOX_AXES - 1].taps >= SHORTEST_RUN;
    vox_offer_forward(query, &g, candidates, has_runs && vox_can_read_in_place(&g) ? 7 : 3);
}

const vox_algorithm vox_cpu_matmul_1x1x1 =
    VOX_FORWARD_ALGORITHM("matmul_1x1x1", VOX_EXACT_FEATURES, offer);
