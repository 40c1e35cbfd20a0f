/* The second half of a split reduction, for any pass: adds splits of partial sums in a fixed order,
 * applies the epilogue and writes the output and the bias gradient. It overlaps the kernel before
 * it, which should call let_next_kernel_start() early. */
#ifndef VOX_CUDA_PRIMITIVES_REDUCE_H
#define VOX_CUDA_PRIMITIVES_REDUCE_H

#include "cuda/device/constants.h"
#include "cuda/primitives/reduce.cuh"

/* Splits with no gaps, in the output's sizes and that layout; for a filter VOX_NDHWC is
 * [group][k][depth][height][width][c]. Change `stride` afterwards for another order. If the problem
 * has a bias gradient, `bias_splits` splits of it follow. 0 leaves the bias gradient to
 * vox_reduce_run, which then reads y once more. With no `splits`, it makes the bias gradient alone.
 */
vox_partials vox_partials_dense(const vox_problem *problem, vox_layout layout, int splits,
                                int bias_splits);

/* The workspace that the partial sums take. */
size_t vox_partials_bytes(const vox_problem *problem, const vox_partials *partials);

/* What vox_reduce_run adds to the time of the kernel that writes the partial sums. */
double vox_reduce_seconds(const vox_device *device, const vox_problem *problem,
                          const vox_partials *partials);

/* Part of a plan's state. */
typedef struct vox_reduce {
    const vox_kernel *kernel, *bias_kernel;
    vox_launch launch, bias_launch;
    vox_reduce_argument argument;
} vox_reduce;

vox_status vox_reduce_prepare(vox_plan *plan, const vox_partials *partials, vox_reduce *reduce);

/* `sums` is aligned to 16 bytes. */
vox_status vox_reduce_run(const vox_plan *plan, const vox_reduce *reduce,
                          const vox_buffers *buffers, void *sums, void *stream);

#endif
