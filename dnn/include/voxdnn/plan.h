/* A plan is an algorithm made ready for a problem. It is immutable, and any number of threads may
 * run it at once, each with its own output and workspace. */
#ifndef VOXDNN_PLAN_H
#define VOXDNN_PLAN_H

#include "voxdnn/operator.h"

typedef struct vox_plan vox_plan;

enum { VOX_WORKSPACE_ALIGNMENT = 256 };

typedef struct vox_buffers {
    uint32_t struct_size;
    void *operand[VOX_ROLES]; /* by vox_role, on the plan's device */
    void *workspace;          /* aligned to VOX_WORKSPACE_ALIGNMENT; may hold anything */
    size_t workspace_size;
    const void *packed_filter; /* NULL, or what vox_plan_pack_filter made of operand[VOX_W] */
} vox_buffers;

/* Chooses an algorithm as vox_operator_choose does, and compiles what it needs. NULL options are
 * the defaults. The handle remembers up to 1,024 recent plans, so
 * asking again is cheap. */
VOX_API vox_status vox_plan_create(vox_handle *handle, const vox_problem *problem,
                                   const vox_options *options, vox_plan **plan);

/* Releases a plan. Keep it while a CUDA graph that captured it may still run. NULL is ignored. */
VOX_API void vox_plan_destroy(vox_plan *plan);

/* The plan's policy, attributes and workspace. Valid as long as the plan. */
VOX_API const vox_algo_info *vox_plan_info(const vox_plan *plan);

/* The plan's problem. Valid as long as the plan. */
VOX_API const vox_problem *vox_plan_problem(const vox_plan *plan);

/* On a GPU, queues the work on `stream` (a CUstream or cudaStream_t): it allocates nothing, never
 * synchronises and can be captured in a CUDA graph. On the CPU, does the work and ignores `stream`.
 * A missing or misaligned pointer or a short workspace is an error, and nothing is written. */
VOX_API vox_status vox_plan_run(const vox_plan *plan, const vox_buffers *buffers, void *stream);

/* Bytes that the plan's packed filter takes; 0 if it reads the filter as it is. */
VOX_API size_t vox_plan_packed_size(const vox_plan *plan);

/* Does once the rearranging of a constant filter that each run would otherwise repeat. `packed` is
 * aligned as a workspace is, and serves this plan alone. Runs still need the filter itself. */
VOX_API vox_status vox_plan_pack_filter(const vox_plan *plan, const void *filter, void *packed,
                                        size_t packed_size, void *stream);

#endif
