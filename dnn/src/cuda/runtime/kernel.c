#include "cuda/runtime/kernel.h"

#include <stdio.h>
#include <stdlib.h>

#include "cuda/runtime/driver.h"
#include "cuda/runtime/module.h"
#include "cuda/runtime/nvrtc.h"

struct vox_kernel {
    vox_cuda_device *device;
    vox_module *module;
    void *function; /* NULL on a described device */
    char name[64];
};

bool vox_cuda_refuses(vox_query *query, int least_sm) {
    const int sm = vox_query_device(query)->info.sm;
    if (sm < least_sm) {
        vox_refuse(query, "needs sm_%d or newer", least_sm);
        return true;
    }
    const char *refusal = vox_nvrtc_refusal(vox_cuda_device_of(vox_query_device(query))->target);
    if (refusal) vox_refuse(query, "needs NVRTC: %s", refusal);
    return refusal != NULL;
}

bool vox_cuda_refuses_hopper(vox_query *query) {
    if (vox_query_device(query)->info.sm == 90) return vox_cuda_refuses(query, 90);
    vox_refuse(query, "needs a Hopper GPU (sm_90)");
    return true;
}

void vox_define(vox_text *constants, const char *name, long long value) {
    vox_append(constants, "#define %s %lld\n", name, value);
}

void vox_define_problem(vox_text *constants, const vox_problem *problem) {
    const vox_tensor *operand = problem->operand;
    vox_define(constants, "PASS", problem->pass);
    vox_define(constants, "IN_DTYPE", vox_input_dtype(problem));
    vox_define(constants, "OUT_DTYPE", operand[vox_problem_output(problem)].dtype);
    vox_define(constants, "SCALE_DTYPE", operand[VOX_SCALE].dtype);
    vox_define(constants, "BIAS_DTYPE", operand[VOX_BIAS].dtype);
    vox_define(constants, "HAS_RESIDUAL", operand[VOX_RESIDUAL].dtype != VOX_ABSENT);
    vox_define(constants, "HAS_FRAMES", operand[VOX_FRAMES].dtype != VOX_ABSENT);
    vox_define(constants, "ACTIVATION", problem->activation);
    vox_define(constants, "PADDING_D", problem->padding[0]);
    vox_define(constants, "PADDING_H", problem->padding[1]);
    vox_define(constants, "PADDING_W", problem->padding[2]);
}

static vox_status check(const vox_kernel *kernel, int result, const char *verb) {
    if (result == 0) return VOX_OK;
    char action[96];
    snprintf(action, sizeof action, "%s kernel %s", verb, kernel->name);
    return vox_cu_check(result, action);
}

/* Finds the function, and lets it have all the shared memory that its static arrays leave. */
static vox_status find_function(vox_kernel *kernel, const char *entry) {
    void *module = vox_module_handle(kernel->module);
    if (!module) return VOX_OK;
    const int mode = vox_capture_relax();
    int fixed = 0, result = vox_cu.cuModuleGetFunction(&kernel->function, module, entry);
    if (result == 0)
        result = vox_cu.cuFuncGetAttribute(&fixed, VOX_CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
                                           kernel->function);
    if (result == 0)
        result = vox_cu.cuFuncSetAttribute(kernel->function,
                                           VOX_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                           (int)kernel->device->base.info.shared_bytes - fixed);
    vox_capture_restore(mode);
    return check(kernel, result, "load");
}

vox_status vox_kernel_create(vox_device *device, const char *file, const char *entry,
                             const char *constants, vox_kernel **kernel) {
    vox_kernel *made = calloc(1, sizeof *made);
    if (!made) return vox_fail(VOX_OUT_OF_MEMORY, "out of memory for a kernel");
    made->device = vox_cuda_device_of(device);
    snprintf(made->name, sizeof made->name, "%s", entry);
    vox_status status = vox_module_acquire(made->device, file, constants, &made->module);
    if (status == VOX_OK) status = find_function(made, entry);
    if (status == VOX_OK)
        *kernel = made;
    else
        vox_kernel_destroy(made);
    return status;
}

void vox_kernel_destroy(void *kernel) {
    vox_kernel *k = kernel;
    if (k && k->module) vox_module_release(k->module);
    free(k);
}

vox_status vox_cuda_kernel(vox_plan *plan, const char *file, const char *entry,
                           const vox_text *constants, const vox_kernel **kernel) {
    if (constants && constants->failed)
        return vox_fail(VOX_OUT_OF_MEMORY, "out of memory for the constants of %s", file);
    vox_kernel *made = NULL;
    vox_status status =
        vox_kernel_create(vox_plan_device(plan), file, entry,
                          constants && constants->data ? constants->data : "", &made);
    if (status == VOX_OK) status = vox_plan_keep(plan, vox_kernel_destroy, made);
    if (status == VOX_OK) *kernel = made;
    return status;
}

static unsigned at_least_one(unsigned count) { return count ? count : 1; }

vox_status vox_cuda_launch(const vox_kernel *kernel, const vox_launch *launch, const void *argument,
                           void *stream) {
    if (!kernel->function) return vox_fail(VOX_DEVICE_ERROR, "a described device cannot run");
    vox_cu_launch_attribute attributes[2];
    vox_cu_launch_config config = {.block = {launch->threads, 1, 1},
                                   .shared_bytes = launch->shared_bytes,
                                   .stream = stream,
                                   .attributes = attributes};
    unsigned cluster[3];
    for (int axis = 0; axis < 3; axis++) {
        config.grid[axis] = at_least_one(launch->grid[axis]);
        cluster[axis] = at_least_one(launch->cluster[axis]);
    }
    if (cluster[0] * cluster[1] * cluster[2] > 1)
        attributes[config.attribute_count++] = (vox_cu_launch_attribute){
            VOX_CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, {cluster[0], cluster[1], cluster[2]}};
    if (launch->overlaps_previous && kernel->device->base.info.sm >= 90)
        attributes[config.attribute_count++] = (vox_cu_launch_attribute){
            VOX_CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, {1}};
    void *arguments[] = {(void *)argument};
    return check(kernel, vox_cu.cuLaunchKernelEx(&config, kernel->function, arguments, NULL),
                 "launch");
}
