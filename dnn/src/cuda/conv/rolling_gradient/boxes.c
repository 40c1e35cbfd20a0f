/* Staging by TMA, for 16-bit tensors with adjacent channels. A plane then lies as [box][row]
 * [column], in swizzled lines of 16, 32 or 64 channels, and `octet_pitch` steps to the next box. */
#include "cuda/conv/rolling_gradient/family.h"

enum { LEAST_CHANNELS = 16, VECTOR = 8 };

static bool suits_tma(const vox_stage *stage, const vox_problem *problem, vox_role role) {
    const uint32_t by_threads = VOX_FEATURE_PADDING_MODES | VOX_FEATURE_FRAMES;
    return stage->asynchronous && !stage->along_width && stage->vector == VECTOR &&
           stage->channels >= LEAST_CHANNELS &&
           vox_max(stage->rows, stage->columns) <= VOX_TMA_MOST_BOX &&
           vox_tma_can_map(&problem->operand[role], true) &&
           !(role == VOX_X && vox_problem_features(problem) & by_threads);
}

int gradient_box(vox_stage *stage, const vox_problem *problem, vox_role role, bool one_line) {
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

vox_tensor_map_shape gradient_map(const vox_stage *stage, const vox_tensor *tensor, int line) {
    if (!line) return (vox_tensor_map_shape){0};
    const int box[5] = {1, line / 2, 1, stage->rows, stage->columns};
    vox_tensor_map_shape map = vox_tma_map(tensor, true, box);
    map.swizzle_bytes = line;
    return map;
}
