#include "cuda/device/stage.h"

#include <limits.h>
#include <stdlib.h>

bool vox_runs_along_width(const vox_tensor *tensor) {
    if (tensor->size[1] == 1 || tensor->size[4] == 1) return tensor->size[1] == 1;
    return llabs(tensor->stride[4]) < llabs(tensor->stride[1]);
}

int vox_widest_access(const vox_tensor *tensor, bool along_width, int64_t channel_step) {
    const int axis = along_width ? 4 : 1;
    int vector = vox_tensor_vector(tensor, axis);
    while (tensor->size[axis] % vector || (!along_width && channel_step % vector)) vector /= 2;
    return vector;
}

int vox_stage_widest_vector(const vox_problem *problem, vox_role role, int64_t channel_step) {
    const bool along_width = vox_runs_along_width(&problem->operand[role]);
    const int vector = vox_widest_access(&problem->operand[role], along_width, channel_step);
    if (role != VOX_X) return vector;
    if (along_width && problem->padding[2] != VOX_PAD_ZEROS) return 1;
    if (!vox_frame_count(problem)) return vector;
    return (int)vox_min(
        vector, vox_widest_access(&problem->operand[VOX_FRAMES], along_width, channel_step));
}

static bool needs_wide_offsets(const vox_tensor *tensor, int channels) {
    if (vox_tensor_is_empty(tensor)) return false;
    const double reach = (double)llabs(tensor->stride[1]) * channels +
                         (double)llabs(tensor->stride[3]) * (double)tensor->size[3] +
                         (double)llabs(tensor->stride[4]) * (double)tensor->size[4];
    return reach >= INT_MAX;
}

static void set_pitches(vox_stage *stage, int phase_gap, int row_gap, int octet_gap) {
    stage->phase_pitch = (int)vox_ceil_div(stage->columns / stage->fold, stage->phases) + phase_gap;
    stage->row_pitch = stage->phases * stage->phase_pitch + row_gap;
    stage->octet_pitch = (stage->rows * stage->row_pitch + octet_gap) << stage->swizzle;
    stage->piece_pitch = (int)vox_round_up(
        vox_ceil_div(stage->octets, 1 << stage->swizzle) * stage->octet_pitch, 8 << stage->swizzle);
}

void vox_stage_settle(vox_stage *stage, const vox_problem *problem, vox_role role, int vector) {
    const vox_tensor *tensor = &problem->operand[role];
    stage->octets = (int)vox_ceil_div(stage->channels, 8 / stage->fold);
    stage->row_padding = role == VOX_X ? (int)problem->padding[1] : VOX_PAD_ZEROS;
    stage->column_padding = role == VOX_X ? (int)problem->padding[2] : VOX_PAD_ZEROS;
    stage->along_width = vox_runs_along_width(tensor);
    stage->vector = stage->along_width ? vector : (int)vox_min(vector, 8 / stage->fold);
    stage->run = stage->along_width ? (int)vox_max(vector, stage->fold) : stage->fold;
    stage->asynchronous = vox_dtype_size(tensor->dtype) == 2 &&
                          (!stage->along_width || stage->fold == 8) && stage->vector > 1;
    stage->wide =
        needs_wide_offsets(tensor, 8 * stage->octets) ||
        (role == VOX_X && needs_wide_offsets(&problem->operand[VOX_FRAMES], 8 * stage->octets));
    stage->columns = (int)vox_round_up(stage->columns, stage->run);
    set_pitches(stage, 0, 0, 0);
}

static int item_count(const vox_stage *stage) {
    return stage->octets * stage->rows * (stage->columns / stage->run);
}

/* Shared memory serves eight 16-byte writes at once if their places differ modulo 8. */
static int write_turns(const vox_stage *stage, const vox_stage_item *items, int count) {
    int turns = 0;
    for (int first = 0; first < count; first += 8) {
        int hits[8] = {0}, most = 0;
        for (int i = first; i < first + 8 && i < count; i++) {
            const int place = vox_stage_place(*stage, items[i].octet, items[i].row,
                                              items[i].column / stage->fold);
            most = (int)vox_max(most, ++hits[vox_stage_swizzled(*stage, place) % 8]);
        }
        turns += most;
    }
    return turns;
}

void vox_stage_spread(vox_stage *stage, int most_bytes) {
    enum { SAMPLE = 128 };
    vox_stage_item items[SAMPLE];
    const int count = (int)vox_min(SAMPLE, item_count(stage));
    for (int i = 0; i < count; i++) items[i] = vox_stage_item_at(*stage, i);
    vox_stage trial = *stage;
    int fewest = write_turns(stage, items, count);
    for (int gaps = 1; gaps < (stage->phases > 1 ? 4 : 1) * 64; gaps++) {
        set_pitches(&trial, gaps / 64, gaps / 8 % 8, gaps % 8);
        if (vox_stage_bytes(&trial) > most_bytes) continue;
        const int turns = write_turns(&trial, items, count);
        if (turns < fewest) fewest = turns, *stage = trial;
    }
}

int vox_stage_rounds(const vox_stage *stage) {
    return (int)vox_ceil_div(item_count(stage), stage->threads);
}

int vox_stage_accesses(const vox_stage *stage) {
    const int elements = stage->run * (int)vox_min(stage->channels, 8 / stage->fold);
    return vox_stage_rounds(stage) * (int)vox_ceil_div(elements, stage->vector);
}

int vox_stage_registers(const vox_stage *stage) {
    const int spans = stage->along_width ? stage->run / stage->vector : stage->run;
    const int offsets = vox_stage_rounds(stage) * (spans * (1 + stage->wide) + 1);
    const int words = stage->pieces > 1 ? stage->vector : (stage->vector + 1) / 2;
    return offsets + (stage->asynchronous ? 0 : vox_stage_accesses(stage) * words);
}
