/* What a plan of a family runs: perhaps a packing of the filter, then one kernel, then perhaps a
 * split reduction. The family's `prepare` fills in the first half, which starts as zeros. */
#ifndef VOX_CUDA_FRAME_PROGRAM_H
#define VOX_CUDA_FRAME_PROGRAM_H

#include "cuda/primitives/rearrange.h"
#include "cuda/primitives/reduce.h"
#include "cuda/runtime/tensor_map.h"

/* The buffers of a run are numbered: the operands by their roles, and then these. */
enum { VOX_WORKSPACE = VOX_ROLES, VOX_PACKED_FILTER, VOX_BUFFERS };

enum { VOX_ARGUMENT_BYTES = 2048, VOX_MOST_BINDINGS = 8 };

/* A pointer or tensor map in the argument, which each run sets. */
typedef struct vox_binding {
    void *field;
    int buffer;
    int64_t offset;           /* bytes into the buffer */
    vox_tensor_map_shape map; /* of rank 0 for a pointer */
} vox_binding;

typedef struct vox_program {
    _Alignas(128) char argument[VOX_ARGUMENT_BYTES];
    const char *file, *entry;
    vox_text constants;
    vox_launch launch;
    /* Optional. More blocks than a grid's width can hold, and where each launch's first is told. */
    int64_t blocks;
    long long *first_block;
    vox_partials partials; /* optional: what the kernel leaves in the workspace, to be added up */
    /* A filter is packed by another entry of the file, with the same argument, or by a copy. */
    const char *packer_entry;
    vox_launch packer_launch;
    vox_rearrangement packing;

    size_t argument_size;
    vox_conv *argument_conv;
    int binding_count;
    vox_binding bindings[VOX_MOST_BINDINGS];
    const vox_kernel *kernel, *packer;
    vox_rearrange rearrange;
    vox_reduce reduce;
} vox_program;

/* Each `field` lies in the argument. This sets it to the plan's problem, whose axes may have
 * changed places, has each run point it at the operands, and adds vox_define_problem's constants.
 */
void vox_bind_problem(vox_program *program, vox_conv *field, const vox_problem *problem);

/* Has each run set a pointer, or a tensor map if it has a rank, to `offset` bytes into a buffer. */
void vox_bind(vox_program *program, void *field, int buffer, int64_t offset);
void vox_bind_map(vox_program *program, void *field, int buffer, int64_t offset,
                  vox_tensor_map_shape map);

vox_status vox_program_compile(vox_plan *plan, vox_program *program);

/* A vox_algorithm's `pack` and `run`, whose state is a program. */
vox_status vox_program_pack(const vox_plan *plan, const void *state, const void *filter,
                            void *packed, void *stream);
vox_status vox_program_run(const vox_plan *plan, const void *state, const vox_buffers *buffers,
                           void *stream);

#endif
