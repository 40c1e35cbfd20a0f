/* A transposed convolution is the data gradient, with its output's sizes left to work out. */
#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "ops/conv/conv.h"

static bool is_size(int64_t value, int64_t least) { return value >= least && value <= INT32_MAX; }

static vox_status size_axis(vox_problem *problem, int axis, int64_t extra, int64_t *size) {
    static const char *const axes[] = {"depth", "height", "width"};
    const int64_t in = problem->operand[VOX_Y].size[2 + axis];
    const int64_t taps = problem->operand[VOX_W].size[2 + axis];
    const int64_t stride = problem->stride[axis], dilation = problem->dilation[axis];
    const int64_t before = problem->pad_before[axis], after = problem->pad_after[axis];
    if (!is_size(in, 1) || !is_size(taps, 1) || !is_size(stride, 1) || !is_size(dilation, 1) ||
        !is_size(before, 0) || !is_size(after, 0))
        return vox_fail(VOX_BAD_ARGUMENT,
                        "along %s, y's size, filter, stride and dilation must be from 1, and pad "
                        "from 0, to 2^31 - 1",
                        axes[axis]);
    if (extra < 0 || extra >= vox_max(stride, dilation))
        return vox_fail(VOX_BAD_ARGUMENT,
                        "output_padding: %" PRId64
                        " along %s must be at least 0, and less than the stride or the dilation",
                        extra, axes[axis]);
    *size = (in - 1) * stride + (taps - 1) * dilation + 1 + extra - before - after;
    if (*size < 1)
        return vox_fail(VOX_BAD_ARGUMENT, "pad: leaves the output a %s of %" PRId64, axes[axis],
                        *size);
    /* A forward pass would fit one more window into that much, so it must not see it. */
    if (extra >= stride) problem->pad_after[axis] -= extra;
    return VOX_OK;
}

vox_status vox_problem_transpose(vox_problem *problem, const int64_t output_padding[3],
                                 vox_dtype dtype, vox_layout layout) {
    vox_problem made;
    vox_status status = vox_problem_read(problem, &made);
    if (status) return status;
    int64_t size[5] = {made.operand[VOX_Y].size[0]};
    if (__builtin_mul_overflow(made.operand[VOX_W].size[1], made.groups, &size[1]))
        return vox_fail(VOX_BAD_ARGUMENT, "groups: the output's channels overflow");
    for (int axis = 0; axis < 3 && !status; axis++)
        status = size_axis(&made, axis, output_padding ? output_padding[axis] : 0, &size[2 + axis]);
    if (status) return status;
    made.pass = VOX_BACKWARD_DATA;
    made.operand[VOX_X] = vox_tensor_dense(dtype, layout, size);
    status = vox_problem_validate(&made);
    made.struct_size = problem->struct_size;
    if (!status) memcpy(problem, &made, (size_t)vox_min(made.struct_size, sizeof made));
    return status;
}
