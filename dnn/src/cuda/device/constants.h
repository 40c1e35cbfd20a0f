/* The constants that this folder's device code is compiled with. */
#ifndef VOX_CUDA_DEVICE_CONSTANTS_H
#define VOX_CUDA_DEVICE_CONSTANTS_H

#include "cuda/runtime/kernel.h"
#include "ops/conv/conv.h"

/* Appends what cuda/device/element.cuh and epilogue.cuh need: PASS, IN_DTYPE, OUT_DTYPE,
 * SCALE_DTYPE, BIAS_DTYPE, HAS_RESIDUAL, HAS_FRAMES, ACTIVATION and PADDING_D, _H and _W. */
void vox_define_problem(vox_text *constants, const vox_problem *problem);

#endif
