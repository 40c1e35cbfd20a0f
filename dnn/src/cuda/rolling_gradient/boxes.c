#include "cuda/rolling_gradient/boxes.h"

enum { LEAST_CHANNELS = 16, MOST_SIDE = 256, VECTOR = 8 };
static const int64_t MOST_STRIDE = INT64_C(1) << 38;

static bool suits_tma(const vox_stage *stage, const vox_problem *problem, vox_role role) {
    const vox_tensor *tensor = &problem->operand[role];
    const uint32_t by_threads = VOX_FEATURE_PADDING_MODES | VOX_FEATURE_FRAMES;
    if (!stage->asynchronous || stage->along_width || stage->vector != VECTOR ||
        stage->channels < LEAST_CHANNELS || vox_max(stage->rows, stage->columns) > MOST_SIDE ||
        vox_tensor_is_empty(tensor) ||
        (role == VOX_X && vox_problem_features(problem) & by_threads))
        return false;
    for (int axis = 0; axis < 5; axis++)
        if (tensor->size[axis] > 1 &&
            (tensor->stride[axis] < 1 || tensor->stride[axis] > MOST_STRIDE))
            return false;
    return true;
}

int vox_gradient_box(vox_stage *stage, const vox_problem *problem, vox_role role, bool one_line) {
    int width = 64;
    while (width > LEAST_CHANNELS &&
           3 * vox_round_up(stage->channels, width) > 4L * stage->channels)
        width /= 2;
    if (!suits_tma(stage, problem, role) || (one_line && width != stage->channels)) return 0;
    stage->row_pitch = stage->columns * width / VECTOR;
    stage->octet_pitch =
        (int)vox_round_up((int64_t)stage->rows * stage->row_pitch, VOX_BOX_ALIGNMENT / 16);
    stage->piece_pitch = (int)vox_ceil_div(stage->channels, width) * stage->octet_pitch;
    return 2 * width;
}

vox_tensor_map_shape vox_gradient_map(const vox_stage *stage, const vox_tensor *tensor, int line) {
    static const int axes[5] = {1, 4, 3, 2, 0};
    vox_tensor_map_shape map = {
        .element_bytes = 2,
        .rank = line ? 5 : 0,
        .box = {(uint32_t)line / 2, (uint32_t)stage->columns, (uint32_t)stage->rows, 1, 1},
        .swizzle_bytes = line,
    };
    for (int i = 0; i < 5; i++) {
        map.size[i] = (uint64_t)tensor->size[axes[i]];
        map.stride_bytes[i] = 2 * (uint64_t)(map.size[i] > 1 ? tensor->stride[axes[i]] : VECTOR);
    }
    return map;
}
