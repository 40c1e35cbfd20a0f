/* Settling a stage (stage.cuh) on the host. The caller sets what it holds, and the threads. */
#ifndef VOX_CUDA_DEVICE_STAGE_H
#define VOX_CUDA_DEVICE_STAGE_H

#include "cuda/device/stage.cuh"
#include "ops/conv/conv.h"

/* True if a tensor's width is nearer to contiguous than its channels. */
bool vox_runs_along_width(const vox_tensor *tensor);

/* The most elements in one access along a tensor's inner axis, if windows start at multiples of
 * `channel_step` channels. Whole vectors are then either inside the tensor or outside it. */
int vox_widest_access(const vox_tensor *tensor, bool along_width, int64_t channel_step);

/* The same for the loader of role VOX_X, with its frames and padding, or VOX_Y. */
int vox_stage_widest_vector(const vox_problem *problem, vox_role role, int64_t channel_step);

/* Sets how the stage is read, with at most `vector` elements an access, and rounds `columns` up.
 * Gives tight pitches. Needs rows, columns, channels, fold, pieces, phases and threads. */
void vox_stage_settle(vox_stage *stage, const vox_problem *problem, vox_role role, int vector);

/* Widens the pitches, to at most `most_bytes` in all, so that the loader's writes miss each other's
 * banks. */
void vox_stage_spread(vox_stage *stage, int most_bytes);

static inline int vox_stage_bytes(const vox_stage *stage) {
    return stage->pieces * stage->piece_pitch * 16;
}

/* The rounds that a fetch takes, and the accesses and registers of one thread. */
int vox_stage_rounds(const vox_stage *stage);
int vox_stage_accesses(const vox_stage *stage);
int vox_stage_registers(const vox_stage *stage);

#endif
