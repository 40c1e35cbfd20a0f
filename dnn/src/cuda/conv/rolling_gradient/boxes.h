/* Staging by TMA, for 16-bit tensors with adjacent channels. A plane then lies as [box][row]
 * [column], in swizzled lines of 16, 32 or 64 channels, and `octet_pitch` steps to the next box. */
#ifndef VOX_CUDA_CONV_ROLLING_GRADIENT_BOXES_H
#define VOX_CUDA_CONV_ROLLING_GRADIENT_BOXES_H

#include "cuda/device/stage.h"
#include "cuda/runtime/tensor_map.h"

enum { VOX_BOX_ALIGNMENT = 1024 };

/* Lays out a settled stage for TMA and returns the bytes in a line, or returns 0 and leaves the
 * stage to threads. With `one_line`, a position's channels must fill just one line. */
int vox_gradient_box(vox_stage *stage, const vox_problem *problem, vox_role role, bool one_line);

/* Of rank 0 if `line` is 0. */
vox_tensor_map_shape vox_gradient_map(const vox_stage *stage, const vox_tensor *tensor, int line);

#endif
