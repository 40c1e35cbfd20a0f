/* The data gradient under replicate, reflect or circular padding. A child gives the gradient of
 * the padded volume in the workspace, in f32 or f64. Each backend then runs vox_fold_element over
 * dx, which also applies the epilogue and rounds once. */
#ifndef VOX_OPS_CONV_WRAPPERS_FOLD_H
#define VOX_OPS_CONV_WRAPPERS_FOLD_H

#include "ops/conv/wrappers/part.h"

void vox_offer_fold(vox_query *query, const vox_problem *problem, double seconds_per_element);

/* Runs the child, and says what is left to fold. */
vox_status vox_start_fold(const vox_plan *plan, const vox_buffers *buffers, void *stream,
                          vox_fold *fold);

#endif
