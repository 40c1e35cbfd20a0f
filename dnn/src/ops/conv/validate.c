/* Checks a problem once, in 64 bits, so that algorithms can trust it: every size, padded extent
 * and filter extent fits an int, and every element count and byte offset fits 60 bits. */
#include <string.h>

#include "base/error.h"
#include "ops/conv/conv.h"
#include "ops/text/words.h"
#include "planner/operands.h"

static const char *const AXES[] = {"depth", "height", "width"};

static vox_status check_range(const char *field, int axis, int64_t value, int64_t least) {
    if (value >= least && value <= INT32_MAX) return VOX_OK;
    return VOX_BAD("%s: %" PRId64 " along %s is outside %" PRId64 " to 2^31 - 1", field, value,
                   AXES[axis], least);
}

static vox_status output_size(const vox_problem *problem, int axis, int64_t *size) {
    const int64_t in = problem->operand[VOX_X].size[2 + axis];
    const int64_t taps = problem->operand[VOX_W].size[2 + axis];
    const int64_t before = problem->pad_before[axis], after = problem->pad_after[axis];
    vox_status status = check_range("filter", axis, taps, 1);
    if (!status) status = check_range("stride", axis, problem->stride[axis], 1);
    if (!status) status = check_range("dilation", axis, problem->dilation[axis], 1);
    if (!status) status = check_range("pad", axis, before, 0);
    if (!status) status = check_range("pad", axis, after, -(in + before));
    if (status) return status;
    if (in + before + vox_max(after, 0) > INT32_MAX)
        return VOX_BAD("pad: the padded %s, %" PRId64 ", overflows 2^31 - 1", AXES[axis],
                       in + before + vox_max(after, 0));
    const int64_t padded = in + before + after, window = (taps - 1) * problem->dilation[axis] + 1;
    if (window > padded)
        return VOX_BAD("filter: its %s, %" PRId64 "%s, is larger than the padded input's, %" PRId64,
                       AXES[axis], window, window == taps ? "" : " with dilation", padded);
    *size = (padded - window) / problem->stride[axis] + 1;
    return VOX_OK;
}

static vox_status y_size_of(const vox_problem *problem, int64_t size[5]) {
    vox_status status = vox_check_sizes(problem, VOX_X);
    if (!status) status = vox_check_sizes(problem, VOX_W);
    if (status) return status;
    int64_t result[5] = {problem->operand[VOX_X].size[0], problem->operand[VOX_W].size[0]};
    for (int axis = 0; axis < 3 && !status; axis++)
        status = output_size(problem, axis, &result[2 + axis]);
    if (!status) memcpy(size, result, sizeof result);
    return status;
}

vox_status vox_problem_y_size(const vox_problem *problem, int64_t size[5]) {
    vox_problem whole;
    const vox_status status = size ? vox_problem_read(problem, &whole) : vox_null_argument("size");
    return status ? status : y_size_of(&whole, size);
}

static vox_status check_options(const vox_problem *problem) {
    if ((unsigned)problem->mode > VOX_CONVOLVE)
        return VOX_BAD("mode: %d is not a vox_mode", (int)problem->mode);
    if (problem->activation != VOX_IDENTITY && problem->pass == VOX_BACKWARD_FILTER)
        return VOX_BAD("activation: the filter gradient takes none");
    if (problem->multiplier && vox_input_dtype(problem) != VOX_F32)
        return VOX_BAD("multiplier: needs dtype f32");
    if (problem->has_filter_group_stride && (problem->filter_group_stride > VOX_MOST_ELEMENTS ||
                                             problem->filter_group_stride < -VOX_MOST_ELEMENTS))
        return VOX_BAD("filter_group_stride: %" PRId64 " overflows 2^57",
                       problem->filter_group_stride);
    return VOX_OK;
}

static vox_status check_groups(const vox_problem *problem) {
    const int64_t groups = problem->groups, c = problem->operand[VOX_X].size[1];
    const int64_t *w = problem->operand[VOX_W].size;
    if (groups < 1 || groups > INT32_MAX)
        return VOX_BAD("groups: %" PRId64 " is outside 1 to 2^31 - 1", groups);
    if (c % groups)
        return VOX_BAD("groups: %" PRId64 " does not divide the input channels, c=%" PRId64, groups,
                       c);
    if (w[0] % groups)
        return VOX_BAD("groups: %" PRId64 " does not divide the output channels, k=%" PRId64,
                       groups, w[0]);
    if (w[1] != c / groups)
        return VOX_BAD("w: has %" PRId64 " input channels, but x has %" PRId64
                       " in each of %" PRId64 " groups",
                       w[1], c / groups, groups);
    return VOX_OK;
}

static vox_status check_dtype(const vox_problem *problem, vox_role role) {
    const vox_role output = vox_problem_output(problem);
    const vox_dtype dtype = problem->operand[role].dtype;
    const vox_dtype wanted =
        role == VOX_RESIDUAL ? problem->operand[output].dtype : vox_input_dtype(problem);
    const bool may_widen =
        (role == output || role == VOX_SCALE || role == VOX_BIAS) && vox_dtype_size(wanted) == 2;
    if (dtype == wanted || (may_widen && dtype == VOX_F32)) return VOX_OK;
    return VOX_BAD("%s: dtype is %s, but must be %s%s to go with the %s",
                   vox_role_name(problem, role), vox_dtype_words[dtype], vox_dtype_words[wanted],
                   may_widen ? " or f32" : "", role == VOX_RESIDUAL ? "output" : "inputs");
}

static vox_status check_shape(const vox_problem *problem, vox_role role, const int64_t y_size[5]) {
    const int64_t *size = problem->operand[role].size;
    const int64_t *output = problem->operand[vox_problem_output(problem)].size;
    int64_t wanted[5] = {1, problem->pass == VOX_BACKWARD_FILTER ? output[0] : output[1], 1, 1, 1};
    if (role == VOX_X || role == VOX_W) return VOX_OK;
    if (role == VOX_Y) memcpy(wanted, y_size, sizeof wanted);
    if (role == VOX_RESIDUAL) memcpy(wanted, output, sizeof wanted);
    if (role == VOX_FRAMES) {
        if (size[2] > problem->pad_before[0])
            return VOX_BAD("frames: there are %" PRId64
                           ", but the pad before depth is only %" PRId64,
                           size[2], problem->pad_before[0]);
        memcpy(wanted, problem->operand[VOX_X].size, sizeof wanted);
        wanted[2] = size[2];
    }
    if (memcmp(size, wanted, sizeof wanted) == 0) return VOX_OK;
    return VOX_BAD("%s: sizes are " VOX_SIZES_FORMAT ", but the geometry needs " VOX_SIZES_FORMAT,
                   vox_role_name(problem, role), VOX_SIZES(size), VOX_SIZES(wanted));
}

static vox_status check_operand(const vox_problem *problem, vox_role role,
                                const int64_t y_size[5]) {
    if (problem->operand[role].dtype == VOX_ABSENT) return VOX_OK;
    vox_status status = vox_check_sizes(problem, role);
    if (!status) status = check_dtype(problem, role);
    if (!status) status = check_shape(problem, role, y_size);
    return status ? status : vox_check_memory(problem, role);
}

static vox_status check_padding(const vox_problem *problem, int axis) {
    const vox_padding padding = problem->padding[axis];
    if ((unsigned)padding > VOX_PAD_CIRCULAR)
        return VOX_BAD("padding: %d along %s is not a vox_padding", (int)padding, AXES[axis]);
    const int64_t frames = axis == 0 ? vox_frame_count(problem) : 0;
    const int64_t size = problem->operand[VOX_X].size[2 + axis] + frames;
    const int64_t pad = vox_max(problem->pad_before[axis] - frames, problem->pad_after[axis]);
    if (padding == VOX_PAD_ZEROS || pad <= 0 || size) return VOX_OK;
    return VOX_BAD("pad: %s padding has nothing to repeat, since the %s is 0",
                   vox_padding_words[padding], AXES[axis]);
}

vox_status vox_conv_validate(const vox_problem *problem) {
    int64_t y_size[5] = {0};
    vox_status status = vox_check_activation(problem);
    if (!status) status = check_options(problem);
    for (int role = 0; role < VOX_ROLES && !status; role++)
        status = vox_check_presence(problem, role);
    if (!status) status = y_size_of(problem, y_size);
    if (!status) status = check_groups(problem);
    for (int role = 0; role < VOX_ROLES && !status; role++)
        status = check_operand(problem, role, y_size);
    for (int axis = 0; axis < 3 && !status; axis++) status = check_padding(problem, axis);
    return status;
}
