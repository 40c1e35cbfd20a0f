#include "cuda/runtime/device.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "cuda/frame/frame.h"
#include "cuda/runtime/driver.h"
#include "cuda/runtime/module.h"
#include "cuda/vendor/session.h"
#include "measure/trial.h"

/* The packs: each FAMILY is a vox_family, and each OTHER a vox_algorithm. Of two that tie, the
 * earlier wins. */
#define ALGORITHMS(FAMILY, OTHER)                                                                  \
    FAMILY(vox_cuda_chanwise)                                                                      \
    OTHER(vox_cuda_fold)                                                                           \
    FAMILY(vox_cuda_inplace_matmul)                                                                \
    FAMILY(vox_cuda_table_matmul)                                                                  \
    OTHER(vox_cuda_naive)                                                                          \
    OTHER(vox_cuda_relayout)                                                                       \
    FAMILY(vox_cuda_rolling)                                                                       \
    FAMILY(vox_cuda_rolling_gradient)                                                              \
    FAMILY(vox_cuda_tiled)                                                                         \
    FAMILY(vox_cuda_matmul_1x1x1)                                                                  \
    OTHER(vox_cublaslt_matmul)                                                                     \
    OTHER(vox_cudnn_implicit_gemm)                                                                 \
    OTHER(vox_cudnn_implicit_precomp_gemm)                                                         \
    OTHER(vox_cudnn_fft_tiling)                                                                    \
    OTHER(vox_cudnn_algo0)                                                                         \
    OTHER(vox_cudnn_algo1)                                                                         \
    OTHER(vox_cudnn_algo3)                                                                         \
    OTHER(vox_cudnn_graph)                                                                         \
    OTHER(vox_cuda_norm_naive)                                                                     \
    OTHER(vox_cuda_norm_tiled)

#define DECLARE_FAMILY(name) extern const vox_family name;
#define DECLARE_OTHER(name) extern const vox_algorithm name;
#define LIST_FAMILY(name) &(name).algorithm,
#define LIST_OTHER(name) &(name),
ALGORITHMS(DECLARE_FAMILY, DECLARE_OTHER)
const vox_algorithm *const vox_cuda_algorithms[] = {ALGORITHMS(LIST_FAMILY, LIST_OTHER) NULL};

const vox_family *vox_family_of(const vox_algorithm *algorithm) {
    for (const vox_algorithm *const *own = vox_cuda_algorithms; *own; own++)
        if ((*own)->run == vox_program_run && (*own)->offer == algorithm->offer)
            return (const vox_family *)*own;
    return NULL;
}

static const double REACHED_BANDWIDTH = 0.895; /* of the memory bus's peak, on an H100 */
static const double LAUNCH_SECONDS = 2.5e-6;

/* A real GPU takes its architecture's rates for each multiprocessor. */
static void set_architecture(vox_cuda_device *device, int sm, int processors) {
    const vox_architecture *model = vox_architecture_near(sm);
    vox_device_info *info = &device->base.info;
    *info = (vox_device_info){.kind = VOX_DEVICE_CUDA,
                              .sm = sm,
                              .processors = processors,
                              .shared_bytes = (size_t)model->shared_kib << 10,
                              .cache_bytes = (size_t)model->cache_mib << 20,
                              .bytes_per_s = model->bytes_per_s};
    for (int i = 0; i < 3; i++)
        info->flops_per_s[i] = model->flops_per_s[i] * processors / model->processors;
    device->target.sm = sm;
    device->features = vox_architecture_features(sm);
}

static vox_status describe_card(vox_cuda_device *device, int sm) {
    const vox_architecture *model = vox_architecture_near(sm);
    if (sm < model->sm)
        return vox_fail(VOX_BAD_ARGUMENT, "device: sm_%d is too old; the oldest is sm_%d", sm,
                        model->sm);
    set_architecture(device, sm, model->processors);
    vox_device_info *info = &device->base.info;
    info->described = 1;
    snprintf(info->name, sizeof info->name, "sm_%d, described as %s", sm, model->card);
    return VOX_OK;
}

/* 0 if the driver does not know it. */
static int attribute(const vox_cuda_device *device, int which) {
    int value;
    return vox_cu.cuDeviceGetAttribute(&value, which, device->handle) == 0 ? value : 0;
}

static vox_status inspect(vox_cuda_device *device, int index) {
    const int sm = 10 * attribute(device, VOX_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                   attribute(device, VOX_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    const int processors = attribute(device, VOX_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    if (!sm || processors <= 0)
        return vox_fail(VOX_DEVICE_ERROR, "the driver does not describe GPU %d", index);
    vox_device_info *info = &device->base.info;
    set_architecture(device, sm, processors);
    info->index = index;
    vox_cu.cuDriverGetVersion(&device->target.driver);
    info->shared_bytes =
        (size_t)attribute(device, VOX_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
    info->cache_bytes = (size_t)attribute(device, VOX_CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
    const double transfers = 2e3 * attribute(device, VOX_CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE);
    const double bus_bytes =
        attribute(device, VOX_CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) / 8.0;
    if (transfers * bus_bytes > 0) info->bytes_per_s = REACHED_BANDWIDTH * transfers * bus_bytes;
    return vox_cu_check(vox_cu.cuDeviceGetName(info->name, sizeof info->name, device->handle),
                        "read the GPU's name");
}

static vox_status open_gpu(vox_cuda_device *device, int index) {
    int count = 0;
    vox_status status = vox_driver_load();
    if (status == VOX_OK) status = vox_cu_check(vox_cu.cuDeviceGetCount(&count), "count the GPUs");
    if (status != VOX_OK) return status;
    if (index >= count)
        return vox_fail(VOX_DEVICE_ERROR, "there is no GPU %d: the driver sees %d", index, count);
    status = vox_cu_check(vox_cu.cuDeviceGet(&device->handle, index), "open the GPU");
    if (status == VOX_OK) status = inspect(device, index);
    if (status != VOX_OK) return status;
    void *context;
    const int mode = vox_capture_relax();
    status =
        vox_cu_check(vox_cu.cuDevicePrimaryCtxRetain(&context, device->handle), "open the GPU");
    vox_capture_restore(mode);
    if (status == VOX_OK) device->context = context;
    return status;
}

static vox_status enter(vox_device *device) {
    void *context = vox_cuda_device_of(device)->context;
    return context ? vox_cu_check(vox_cu.cuCtxPushCurrent_v2(context), "use the GPU") : VOX_OK;
}

static void leave(vox_device *device) {
    void *context = vox_cuda_device_of(device)->context;
    if (context) vox_cu.cuCtxPopCurrent_v2(&context);
}

static vox_status enter_real(vox_device *device) {
    if (!device->info.described) return enter(device);
    return vox_fail(VOX_DEVICE_ERROR,
                    "sm_%d is a described device: it has no memory and cannot run",
                    device->info.sm);
}

static void close_device(vox_device *base) {
    vox_cuda_device *device = vox_cuda_device_of(base);
    const bool entered = enter(base) == VOX_OK;
    vox_vendors_destroy(device->vendors);
    vox_module_cache_destroy(device->modules);
    if (entered) leave(base);
    if (device->context) vox_cu.cuDevicePrimaryCtxRelease_v2(device->handle);
    free(device);
}

static void describe(vox_device *device, vox_text *lines) {
    const vox_device_info *info = &device->info;
    vox_append(lines, "device: %s\narchitecture: sm_%d\nmultiprocessors: %d\n", info->name,
               info->sm, info->processors);
    const vox_target target = vox_cuda_device_of(device)->target;
    if (target.driver)
        vox_append(lines, "driver: CUDA %d.%d\n", target.driver / 1000, target.driver % 1000 / 10);
    vox_append(lines, "nvrtc: ");
    vox_nvrtc_describe(target, lines);
    vox_append(lines, "\n");
    if (!info->described) vox_vendors_describe(lines);
}

static vox_status allocate(vox_device *device, size_t bytes, void **memory) {
    const vox_status status = enter_real(device);
    if (status != VOX_OK) return status;
    const int mode = vox_capture_relax();
    const int result = vox_cu.cuMemAlloc_v2(memory, bytes ? bytes : 1);
    vox_capture_restore(mode);
    leave(device);
    char action[64];
    snprintf(action, sizeof action, "allocate %zu bytes on the GPU", bytes);
    return vox_cu_check(result, action);
}

static void release(vox_device *device, void *memory) {
    if (!memory || enter_real(device) != VOX_OK) return;
    const int mode = vox_capture_relax();
    vox_cu.cuMemFree_v2(memory);
    vox_capture_restore(mode);
    leave(device);
}

static vox_status copy(vox_device *device, void *to, const void *from, size_t bytes) {
    const vox_status status = enter_real(device);
    if (status != VOX_OK) return status;
    /* cuMemcpy returns early from a copy within the device, or from pageable memory. */
    int result = bytes ? vox_cu.cuMemcpy(to, from, bytes) : 0;
    if (result == 0) result = vox_cu.cuStreamSynchronize(NULL);
    leave(device);
    return vox_cu_check(result, "copy");
}

static vox_status synchronize(vox_device *device, void *stream) {
    const vox_status status = enter_real(device);
    if (status != VOX_OK) return status;
    const int result = vox_cu.cuStreamSynchronize(stream);
    leave(device);
    return vox_cu_check(result, "finish the stream's work");
}

static const vox_backend backend = {
    .algorithms = vox_cuda_algorithms,
    .close = close_device,
    .describe = describe,
    .allocate = allocate,
    .free = release,
    .copy = copy,
    .synchronize = synchronize,
    .enter = enter,
    .leave = leave,
    .trial = &vox_cuda_trial,
};

/* The number that makes up the rest of `name` after `prefix`, or -1. */
static int number_after(const char *prefix, const char *name) {
    if (strncmp(name, prefix, strlen(prefix)) != 0) return -1;
    const char *digits = name + strlen(prefix);
    char *end;
    const long number = strtol(digits, &end, 10);
    return isdigit((unsigned char)*digits) && !*end && number < 1000 ? (int)number : -1;
}

vox_status vox_cuda_open(const char *name, vox_device **device) {
    const int index = strcmp(name, "cuda") == 0 ? 0 : number_after("cuda:", name);
    const int sm = number_after("sm_", name);
    if (index < 0 && sm < 0)
        return vox_fail(VOX_BAD_ARGUMENT, "device: '%.64s' is none of cpu, cuda, cuda:N and sm_NN",
                        name);
    vox_cuda_device *made = calloc(1, sizeof *made);
    if (!made) return vox_no_memory();
    made->base.backend = &backend;
    made->base.launch_seconds = LAUNCH_SECONDS;
    made->modules = vox_module_cache_create();
    made->vendors = vox_vendors_create();
    vox_status status = made->modules && made->vendors ? VOX_OK : vox_no_memory();
    if (!status) status = index >= 0 ? open_gpu(made, index) : describe_card(made, sm);
    if (status == VOX_OK)
        *device = &made->base;
    else
        close_device(&made->base);
    return status;
}
