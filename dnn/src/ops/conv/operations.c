/* Convolution's three passes, as the planner sees them. */
#include "ops/conv/conv.h"

static vox_extent extent_of(const vox_problem *problem, vox_role role) {
    const bool grouped = problem->has_filter_group_stride && vox_is_filter_shaped(problem, role);
    return vox_extent_of(&problem->operand[role], grouped ? problem->groups : 1,
                         problem->filter_group_stride);
}

static const char *const feature_names[] = {"scale, bias, residual or activation",
                                            "bias gradient",
                                            "padding other than zeros",
                                            "cached frames",
                                            "f32 output from 16-bit inputs",
                                            "filter group stride",
                                            "multiplier table"};

uint32_t vox_problem_features(const vox_problem *problem) {
    const vox_tensor *operand = problem->operand;
    uint32_t features = 0;
    if (operand[VOX_SCALE].dtype || operand[VOX_RESIDUAL].dtype || problem->activation)
        features |= VOX_FEATURE_EPILOGUE;
    if (operand[VOX_BIAS].dtype)
        features |=
            problem->pass == VOX_BACKWARD_FILTER ? VOX_FEATURE_BIAS_GRADIENT : VOX_FEATURE_EPILOGUE;
    if (problem->padding[0] || problem->padding[1] || problem->padding[2])
        features |= VOX_FEATURE_PADDING_MODES;
    if (operand[VOX_FRAMES].dtype) features |= VOX_FEATURE_FRAMES;
    if (operand[vox_problem_output(problem)].dtype != vox_input_dtype(problem))
        features |= VOX_FEATURE_F32_OUTPUT;
    if (problem->has_filter_group_stride) features |= VOX_FEATURE_FILTER_GROUP_STRIDE;
    if (problem->multiplier) features |= VOX_FEATURE_MULTIPLIER;
    return features;
}

/* Padding included. */
static double terms_of(const vox_problem *problem) {
    const int64_t *w = problem->operand[VOX_W].size, *y = problem->operand[VOX_Y].size;
    if (problem->pass == VOX_BACKWARD_FILTER) return (double)(y[0] * y[2] * y[3] * y[4]);
    const int64_t channels = problem->pass == VOX_FORWARD ? w[1] : w[0] / problem->groups;
    return (double)(channels * w[2] * w[3] * w[4]);
}

static double flops_of(const vox_problem *problem) {
    const int64_t *w = problem->operand[VOX_W].size;
    return 2.0 * (double)vox_tensor_elements(&problem->operand[VOX_Y]) * (double)w[1] *
           (double)w[2] * (double)w[3] * (double)w[4];
}

enum {
    IN = VOX_NEEDED | VOX_READ,
    OUT = VOX_NEEDED | VOX_WRITTEN,
    ADDED = VOX_READ | VOX_IN_PLACE
};

#define CONVOLUTION                                                                                \
    .shared_variable = "VOXDNN_ALGO", .packed = VOX_W, .feature_names = feature_names,             \
    .sample_by_sample = "split[samples]/", .validate = vox_conv_validate, .extent = extent_of,     \
    .format = vox_conv_format, .features = vox_problem_features, .terms = terms_of,                \
    .flops = flops_of

const vox_operation vox_conv_forward = {
    .title = "the forward pass",
    .variable = "VOXDNN_ALGO_FWD",
    .roles = {{"x", VOX_X, IN | VOX_BATCHED},
              {"w", VOX_W, IN},
              {"y", VOX_Y, OUT | VOX_BATCHED},
              {"scale", VOX_BIAS, VOX_READ},
              {"bias", VOX_BIAS, VOX_READ},
              {"residual", VOX_Y, ADDED | VOX_BATCHED},
              {"frames", VOX_X, VOX_READ | VOX_BATCHED}},
    .output = VOX_Y,
    .input = VOX_X,
    .factor = VOX_W,
    CONVOLUTION,
};

const vox_operation vox_conv_data_gradient = {
    .title = "the data gradient",
    .variable = "VOXDNN_ALGO_BWD_DATA",
    .roles = {{"x", VOX_X, OUT | VOX_BATCHED},
              {"w", VOX_W, IN},
              {"y", VOX_Y, IN | VOX_BATCHED},
              {"scale", VOX_BIAS, VOX_READ},
              {"bias", VOX_BIAS, VOX_READ},
              {"residual", VOX_X, ADDED | VOX_BATCHED},
              {"frames"}},
    .output = VOX_X,
    .input = VOX_Y,
    .factor = VOX_W,
    CONVOLUTION,
};

const vox_operation vox_conv_filter_gradient = {
    .title = "the filter gradient",
    .variable = "VOXDNN_ALGO_BWD_FILTER",
    .roles = {{"x", VOX_X, IN | VOX_BATCHED},
              {"w", VOX_W, OUT},
              {"y", VOX_Y, IN | VOX_BATCHED},
              {"scale"},
              {"bias", VOX_BIAS, VOX_WRITTEN},
              {"residual", VOX_W, ADDED},
              {"frames", VOX_X, VOX_READ | VOX_BATCHED}},
    .output = VOX_W,
    .mixes_samples = true,
    .input = VOX_X,
    .factor = VOX_Y,
    CONVOLUTION,
};
