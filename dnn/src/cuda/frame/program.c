#include "cuda/frame/program.h"

#include <string.h>

void vox_bind_problem(vox_program *program, vox_conv *field, const vox_problem *problem) {
    *field = vox_conv_of(problem);
    program->argument_conv = field;
    vox_define_problem(&program->constants, problem);
}

void vox_bind(vox_program *program, void *field, int buffer, int64_t offset) {
    if (program->binding_count++ < VOX_MOST_BINDINGS)
        program->bindings[program->binding_count - 1] = (vox_binding){field, buffer, offset};
}

void vox_bind_map(vox_program *program, void *field, int buffer, int64_t offset,
                  vox_tensor_map_shape map) {
    if (map.rank && program->binding_count++ < VOX_MOST_BINDINGS)
        program->bindings[program->binding_count - 1] = (vox_binding){field, buffer, offset, map};
}

vox_status vox_program_compile(vox_plan *plan, vox_program *p) {
    vox_status status = VOX_OK;
    if (!p->argument_conv || p->binding_count > VOX_MOST_BINDINGS)
        status = vox_fail(VOX_BAD_ARGUMENT, "%s binds no problem, or too many fields", p->file);
    if (status == VOX_OK && p->packer_entry) {
        vox_text same = {.failed = p->constants.failed};
        if (!same.failed) vox_append(&same, "%s", p->constants.data);
        status = vox_cuda_kernel(plan, p->file, p->packer_entry, &same, &p->packer);
    }
    if (status == VOX_OK)
        status = vox_cuda_kernel(plan, p->file, p->entry, &p->constants, &p->kernel);
    vox_text_free(&p->constants);
    if (status == VOX_OK && p->packing.groups)
        status = vox_rearrange_prepare(plan, &p->packing, &p->rearrange);
    if (status == VOX_OK && (p->partials.splits || p->partials.bias_splits))
        status = vox_reduce_prepare(plan, &p->partials, &p->reduce);
    return status;
}

/* Where a field of the program's argument lies in a copy of it. */
static void *in_copy(const vox_program *p, const void *field, char *copy) {
    return copy + ((const char *)field - p->argument);
}

/* Launches a kernel on a copy of the argument, so that threads can share a plan. */
static vox_status launch(const vox_plan *plan, const vox_program *p, const vox_kernel *kernel,
                         vox_launch shape, const vox_buffers *buffers, void *stream) {
    _Alignas(128) char argument[VOX_ARGUMENT_BYTES];
    memcpy(argument, p->argument, p->argument_size);
    vox_conv *conv = in_copy(p, p->argument_conv, argument);
    vox_conv_bind(conv, vox_plan_problem(plan), buffers->operand);
    const char *const data[VOX_BUFFERS] = {
        conv->x.data,          conv->w.data,
        conv->y.data,          conv->scale.data,
        conv->bias.data,       conv->residual.data,
        conv->frames.data,     [VOX_WORKSPACE] = buffers->workspace,
        buffers->packed_filter};
    vox_status status = VOX_OK;
    for (const vox_binding *b = p->bindings; b < p->bindings + p->binding_count; b++) {
        const char *pointer = data[b->buffer] ? data[b->buffer] + b->offset : NULL;
        void *field = in_copy(p, b->field, argument);
        if (!b->map.rank)
            memcpy(field, &pointer, sizeof pointer);
        else if (pointer && status == VOX_OK)
            status = vox_cuda_tensor_map(plan, &b->map, pointer, field);
    }
    if (status != VOX_OK) return status;
    if (!p->first_block) return vox_cuda_launch(kernel, &shape, argument, stream);
    long long *first = in_copy(p, p->first_block, argument);
    for (; *first < p->blocks && status == VOX_OK; *first += INT32_MAX) {
        shape.grid[0] = (unsigned)vox_min(p->blocks - *first, INT32_MAX);
        status = vox_cuda_launch(kernel, &shape, argument, stream);
    }
    return status;
}

vox_status vox_program_pack(const vox_plan *plan, const void *state, const void *filter,
                            void *packed, void *stream) {
    const vox_program *p = state;
    const vox_buffers buffers = {.operand[VOX_W] = (void *)filter, .packed_filter = packed};
    if (p->packer) return launch(plan, p, p->packer, p->packer_launch, &buffers, stream);
    vox_conv conv = *p->argument_conv;
    vox_conv_bind(&conv, vox_plan_problem(plan), buffers.operand);
    return vox_rearrange_run(&p->rearrange, conv.w.data, packed, false, stream);
}

vox_status vox_program_run(const vox_plan *plan, const void *state, const vox_buffers *buffers,
                           void *stream) {
    const vox_program *p = state;
    const vox_status status = launch(plan, p, p->kernel, p->launch, buffers, stream);
    if (status != VOX_OK || !p->reduce.kernel) return status;
    return vox_reduce_run(plan, &p->reduce, buffers, buffers->workspace, stream);
}
