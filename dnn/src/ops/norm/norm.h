/* Facts about a valid normalisation that its algorithms need. */
#ifndef VOX_OPS_NORM_NORM_H
#define VOX_OPS_NORM_NORM_H

#include "ops/norm/norm.cuh"
#include "planner/device.h"
#include "planner/operation.h"

enum { VOX_NORM_PACKS = 1 << VOX_NORM_FORWARD | 1 << VOX_NORM_BACKWARD };

/* The problem's geometry, with as many of its positions in one line as the strides allow. Each
 * view's `data` is NULL. */
vox_norm_job vox_norm_job_of(const vox_problem *problem);

/* Sets the views' pointers from operands by role. */
void vox_norm_bind(vox_norm_job *job, void *const operand[VOX_ROLES]);

/* True if the channels are x's finest axis. */
bool vox_norm_is_channels_last(const vox_norm_job *job);

/* Those of an algorithm whose order of sums follows from the problem alone. */
static inline uint32_t vox_norm_attributes(const vox_problem *problem) {
    return VOX_REPRODUCIBLE |
           (vox_operation_of(problem)->mixes_samples ? VOX_ACCURACY_DEPEND_ON_BATCH : 0);
}

/* The bytes that must move if x, and y's gradient, are read that many times. */
double vox_norm_bytes(const vox_problem *problem, int reads);

/* Reads a problem string, and leaves validating it to the caller. */
vox_status vox_norm_parse(const char *text, const char *overrides, vox_problem *problem);

/* For the tables of operations.c. */
vox_status vox_norm_validate(const vox_problem *problem);
size_t vox_norm_format(const vox_problem *problem, char *text, size_t capacity);

#endif
