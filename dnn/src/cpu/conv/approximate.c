/* The direct method with each product taken from a multiplier's table. A scalar of x picks the
 * table's row, and a vector of filters, or of y, picks entries from it. The data gradient comes
 * through the rewrites, which put y in the place of x. */
#include "cpu/conv/methods/filter_gradient.h"
#include "cpu/conv/methods/forward.h"

enum { FEATURES = VOX_EXACT_FEATURES | VOX_FEATURE_MULTIPLIER };

static const vox_candidate candidates[] = {{"filters", &vox_filter_vectors}};

static void offer(vox_query *query, const vox_problem *problem) {
    if (!problem->multiplier) {
        vox_refuse(query, "needs a multiplier");
    } else if (problem->pass == VOX_BACKWARD_FILTER) {
        vox_offer_gradient(query, problem, 1U << VOX_TABLE_VECTORS);
    } else {
        const vox_geometry g = vox_geometry_of(vox_query_handle(query), problem);
        vox_offer_forward(query, &g, candidates, 1);
    }
}

const vox_algorithm vox_cpu_approximate = VOX_FORWARD_ALGORITHM("approximate", FEATURES, offer);
const vox_algorithm vox_cpu_approximate_gradient =
    VOX_GRADIENT_ALGORITHM("approximate", FEATURES, offer);
