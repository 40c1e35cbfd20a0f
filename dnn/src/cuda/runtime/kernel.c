#include "cuda/runtime/kernel.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "cuda/runtime/driver.h"
#include "cuda/runtime/module.h"
#include "cuda/runtime/nvrtc.h"

struct vox_kernel {
    vox_cuda_device *device;
    vox_module *module;
    void *function; /* NULL on a described device */
    char name[64];
};

bool vox_cuda_refuses(vox_query *query, uint32_t features) {
    if (!vox_gpu_has(vox_query_device(query), features)) {
        vox_refuse_architecture(query, features);
        return true;
    }
    const char *refusal = vox_nvrtc_refusal(vox_cuda_device_of(vox_query_device(query))->target);
    return vox_refuses_unless(query, !refusal, "needs NVRTC: %s", refusal) ||
           vox_refuses_untried(query);
}

void vox_define(vox_text *constants, const char *name, long long value) {
    vox_append(constants, "#define %s %lld\n", name, value);
}

void vox_define_ints(vox_text *constants, const char *name, const void *ints, size_t bytes) {
    vox_append(constants, "#define %s ", name);
    for (size_t i = 0; i < bytes / sizeof(int); i++)
        vox_append(constants, "%s%d", i ? "," : "", ((const int *)ints)[i]);
    vox_append(constants, "\n");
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
    if (!made) return vox_no_memory();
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

vox_status vox_cuda_kernel(vox_plan *plan, const char *file, const char *entry, vox_text *constants,
                           const vox_kernel **kernel) {
    vox_kernel *made = NULL;
    const char *text = constants && constants->data ? constants->data : "";
    vox_status status = constants && constants->failed ? vox_no_memory() : VOX_OK;
    if (!status) status = vox_kernel_create(vox_plan_device(plan), file, entry, text, &made);
    if (constants) vox_text_free(constants);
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
    if (launch->overlaps_previous && vox_gpu_has(&kernel->device->base, VOX_GPU_OVERLAPPING_LAUNCH))
        attributes[config.attribute_count++] = (vox_cu_launch_attribute){
            VOX_CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, {1}};
    void *arguments[] = {(void *)argument};
    return check(kernel, vox_cu.cuLaunchKernelEx(&config, kernel->function, arguments, NULL),
                 "launch");
}
