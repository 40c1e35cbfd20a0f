/* Facts about a valid problem that many algorithms need. */
#ifndef VOX_OPS_CONV_CONV_H
#define VOX_OPS_CONV_CONV_H

#include "ops/conv/conv.cuh"
#include "planner/device.h"
#include "planner/operation.h"

enum {
    VOX_FORWARD_PACK = 1 << VOX_FORWARD,
    VOX_DATA_PACK = 1 << VOX_BACKWARD_DATA,
    VOX_FILTER_PACK = 1 << VOX_BACKWARD_FILTER,
    VOX_ALL_PACKS = VOX_FORWARD_PACK | VOX_DATA_PACK | VOX_FILTER_PACK,
    VOX_EXACT_FEATURES = VOX_FEATURE_EPILOGUE | VOX_FEATURE_BIAS_GRADIENT |
                         VOX_FEATURE_PADDING_MODES | VOX_FEATURE_FRAMES | VOX_FEATURE_F32_OUTPUT |
                         VOX_FEATURE_FILTER_GROUP_STRIDE,
};

/* Equal f32 terms, added in turn, round the same way each time: this many can err by 1.5e-6. */
enum { VOX_LONGEST_CHAIN = 100 };

static inline int64_t vox_frame_count(const vox_problem *problem) {
    const vox_tensor *frames = &problem->operand[VOX_FRAMES];
    return frames->dtype == VOX_ABSENT ? 0 : frames->size[2];
}

/* True for w and the filter gradient's residual, whose first axis holds the groups. */
static inline bool vox_is_filter_shaped(const vox_problem *problem, vox_role role) {
    return vox_role_of(problem, role)->like == VOX_W;
}

/* Elements from one group's part of an operand to the next group's. */
int64_t vox_group_stride(const vox_problem *problem, vox_role role);

/* The problem's geometry. Each view's `data` is NULL. */
vox_conv vox_conv_of(const vox_problem *problem);

/* Sets the views' pointers from operands by role. Cheap enough for each run. */
void vox_conv_bind(vox_conv *conv, const vox_problem *problem, void *const operand[VOX_ROLES]);

/* The vox_feature bits that the problem uses. */
uint32_t vox_problem_features(const vox_problem *problem);

/* Reads a problem string, and leaves validating it to the caller. */
vox_status vox_conv_parse(const char *text, const char *overrides, vox_problem *problem);

/* For the tables of operations.c. */
vox_status vox_conv_validate(const vox_problem *problem);
size_t vox_conv_format(const vox_problem *problem, char *text, size_t capacity);

#endif
