/* Normalisation's two passes, as the planner sees them. A batch norm's statistics belong to no one
 * sample, and a frozen one's are inputs, so each has tables of its own. */
#include "ops/norm/norm.h"

static vox_extent extent_of(const vox_problem *problem, vox_role role) {
    return vox_extent_of(&problem->operand[role], 1, 0);
}

static uint32_t features_of(const vox_problem *problem) {
    (void)problem;
    return 0;
}

/* However large a set is, sums move to f64 after about this many terms. */
static double terms_of(const vox_problem *problem) {
    (void)problem;
    return 256;
}

static double flops_of(const vox_problem *problem) {
    const double each =
        (problem->pass == VOX_NORM_FORWARD ? 3 : 6) * (problem->norm.frozen ? 1 : 2);
    return each * (double)vox_tensor_elements(&problem->operand[VOX_X]);
}

static const vox_operation *refine(const vox_problem *problem);

enum {
    IN = VOX_READ | VOX_BATCHED,
    OUT = VOX_WRITTEN | VOX_BATCHED,
    UPDATED = VOX_READ | VOX_WRITTEN,
    GIVEN = VOX_READ | VOX_NEEDED | VOX_POSITIVE,
};

#define NORMALISATION                                                                              \
    .input = VOX_X, .factor = VOX_SCALE, .refine = refine, .validate = vox_norm_validate,          \
    .extent = extent_of, .format = vox_norm_format, .features = features_of, .terms = terms_of,    \
    .flops = flops_of

/* clang-format off */
#define FORWARD(its_title, mixes, mean, spread_name, spread, running) {                            \
    .title = (its_title), .variable = "VOXDNN_ALGO_NORM_FWD", .output = VOX_Y,                     \
    .mixes_samples = (mixes), NORMALISATION,                                                       \
    .roles = {{"x", VOX_X, IN | VOX_NEEDED},                                                       \
              {"mean", VOX_MEAN, mean},                                                            \
              {"y", VOX_X, OUT | VOX_NEEDED},                                                      \
              {"scale", VOX_BIAS, VOX_READ},                                                       \
              {"bias", VOX_BIAS, VOX_READ},                                                        \
              {"residual", VOX_X, IN | VOX_IN_PLACE},                                              \
              {spread_name, VOX_MEAN, spread},                                                     \
              {"running_mean", VOX_BIAS, running},                                                 \
              {"running_variance", VOX_BIAS, (running) ? (running) | VOX_POSITIVE : 0}}}

#define BACKWARD(batched, spread_name) {                                                           \
    .title = "the backward pass", .variable = "VOXDNN_ALGO_NORM_BWD", .output = VOX_DX,            \
    .mixes_samples = !(batched), NORMALISATION,                                                    \
    .roles = {{"x", VOX_X, IN | VOX_NEEDED},                                                       \
              {"mean", VOX_MEAN, VOX_READ | (batched)},                                            \
              {"y", VOX_X, IN | VOX_NEEDED},                                                       \
              {"scale", VOX_BIAS, VOX_READ},                                                       \
              {"bias", VOX_BIAS, VOX_READ},                                                        \
              {"residual", VOX_X, IN},                                                             \
              {spread_name, VOX_MEAN, GIVEN | (batched)},                                          \
              {"dx", VOX_X, OUT | VOX_NEEDED},                                                     \
              {"dparameters", VOX_DPARAMETERS, VOX_WRITTEN},                                       \
              {"dresidual", VOX_X, OUT}}}
/* clang-format on */

const vox_operation vox_norm_forward = FORWARD("a norm of this kind", false, OUT, "rstd", OUT, 0);
const vox_operation vox_norm_backward = BACKWARD(VOX_BATCHED, "rstd");

static const vox_operation batch_norms[2][2] = {
    {FORWARD("the forward pass", true, VOX_WRITTEN, "rstd", VOX_WRITTEN, UPDATED),
     FORWARD("a frozen batch norm", false, VOX_READ, "variance", GIVEN, 0)},
    {BACKWARD(0, "rstd"), BACKWARD(0, "variance")},
};

static const vox_operation *refine(const vox_problem *problem) {
    const bool backward = problem->pass == VOX_NORM_BACKWARD;
    if (problem->norm.kind == VOX_BATCH_NORM)
        return &batch_norms[backward][problem->norm.frozen != 0];
    return backward ? &vox_norm_backward : &vox_norm_forward;
}
