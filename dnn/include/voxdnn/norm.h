/* Normalisation. A problem whose pass is VOX_NORM_FORWARD computes, and rounds once,
 *
 *   y = activation((x - mean) * rstd * scale[channel] + bias[channel] + residual)
 *
 * where rstd = 1 / sqrt(variance + eps). VOX_NORM_BACKWARD reads y's gradient as VOX_Y, and works
 * out the activation's input again. Of vox_problem they use `norm`, `groups`, `activation`, `slope`
 * and the operands. Operators, plans, trials and tuning take them as they take a convolution.
 *
 *   Role                  Sizes            Forward             Backward
 *   VOX_X                 [n, c, d, h, w]  read                read
 *   VOX_Y                 x's              written             read
 *   VOX_SCALE, VOX_BIAS   [1, c, 1, 1, 1]  may be read         as in the forward pass
 *   VOX_RESIDUAL          x's              may be read         as in the forward pass
 *   VOX_MEAN, VOX_RSTD    see below        may be written      read
 *   VOX_RUNNING_MEAN and  [1, c, 1, 1, 1]  may be updated
 *   VOX_RUNNING_VARIANCE
 *   VOX_DX                x's                                  written
 *   VOX_DPARAMETERS       [2, c, 1, 1, 1]                      may be written
 *   VOX_DRESIDUAL         x's                                  may be written
 *
 * The statistics are [1, c, 1, 1, 1] in a batch norm, [n, c, 1, 1, 1] in an instance norm,
 * [n, groups, 1, 1, 1] in a group norm, and else [n, 1, d, h, w]. An RMS norm has no mean. Both
 * passes of a frozen batch norm read VOX_MEAN and VOX_VARIANCE, and take them as constants.
 * VOX_DPARAMETERS is the gradient of the scale and then that of the bias.
 *
 * Only a batch norm has running statistics. Each becomes (1 - momentum) times itself plus momentum
 * times the batch's, whose variance is the unbiased one.
 *
 * Either all operands are f64 or none is. dx has x's type, the residual and its gradient have y's,
 * and each pair of statistics has one type. The residual may be y itself in the forward pass. */
#ifndef VOXDNN_NORM_H
#define VOXDNN_NORM_H

#include "voxdnn/problem.h"

/* A problem with eps 1e-5, momentum 0.1 and that x, and with no other operand yet. `groups` is 1
 * but for a group norm. */
VOX_API vox_problem vox_norm_problem(vox_pass pass, vox_norm_kind kind, const vox_tensor *x,
                                     int64_t groups);

/* A dense tensor that has the sizes of that role in the problem. */
VOX_API vox_tensor vox_norm_operand(const vox_problem *problem, vox_role role, vox_dtype dtype,
                                    vox_layout layout);

#endif
