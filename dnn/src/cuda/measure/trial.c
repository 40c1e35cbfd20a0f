/* Trials on the GPU. Only counts cross to the host. */
#include "measure/trial.h"

#include <stdlib.h>

#include "base/error.h"
#include "cuda/runtime/driver.h"
#include "cuda/runtime/kernel.h"

enum { FILL, COUNT, FLUSH, KERNELS };
enum { THREADS = 256, BLOCKS_PER_PROCESSOR = 8, FLUSHED_CACHES = 4 };

static const char *const entries[KERNELS] = {"vox_trial_fill", "vox_trial_count",
                                             "vox_trial_flush"};

typedef struct gpu_tools {
    vox_device *device;
    vox_kernel *kernel[KERNELS];
    void *start, *stop; /* events */
    void *total;        /* one 64-bit word */
    vox_array flush;    /* of 16-byte words; allocated by the first timing */
} gpu_tools;

static void close_tools(void *opened) {
    gpu_tools *tools = opened;
    vox_device *device = tools->device;
    device->backend->free(device, tools->flush.data);
    device->backend->free(device, tools->total);
    for (int i = 0; i < KERNELS; i++) vox_kernel_destroy(tools->kernel[i]);
    if (tools->start) vox_cu.cuEventDestroy_v2(tools->start);
    if (tools->stop) vox_cu.cuEventDestroy_v2(tools->stop);
    free(tools);
}

static vox_status open_tools(vox_device *device, void **opened) {
    gpu_tools *tools = *opened = calloc(1, sizeof *tools);
    if (!tools) return vox_no_memory();
    tools->device = device;
    vox_status status = device->backend->allocate(device, sizeof(long long), &tools->total);
    for (int i = 0; i < KERNELS && status == VOX_OK; i++)
        status =
            vox_kernel_create(device, "cuda/measure/trial.cu", entries[i], "", &tools->kernel[i]);
    if (status == VOX_OK)
        status = vox_cu_check(vox_cu.cuEventCreate(&tools->start, 0), "create an event");
    if (status == VOX_OK)
        status = vox_cu_check(vox_cu.cuEventCreate(&tools->stop, 0), "create an event");
    return status;
}

static vox_status set_bytes(void *memory, unsigned char value, size_t bytes) {
    return vox_cu_check(vox_cu.cuMemsetD8Async(memory, value, bytes, NULL), "fill memory");
}

static vox_status launch(const gpu_tools *tools, int kernel, const void *argument) {
    const unsigned blocks = (unsigned)tools->device->info.processors * BLOCKS_PER_PROCESSOR;
    return vox_cuda_launch(tools->kernel[kernel], &(vox_launch){{blocks}, THREADS}, argument, NULL);
}

static vox_status poison(void *tools, void *memory, size_t bytes) {
    (void)tools;
    return set_bytes(memory, 0xff, bytes);
}

static vox_status fill_array(void *tools, const vox_fill *fill) {
    return launch(tools, FILL, fill);
}

static vox_status count_finite(void *opened, const vox_array *array, long long *count) {
    gpu_tools *tools = opened;
    vox_status status = set_bytes(tools->total, 0, sizeof *count);
    if (status == VOX_OK)
        status = launch(tools, COUNT, &(vox_scan_arguments){*array, tools->total});
    if (status != VOX_OK) return status;
    return tools->device->backend->copy(tools->device, count, tools->total, sizeof *count);
}

static vox_status allocate_flush(gpu_tools *tools) {
    const size_t bytes = FLUSHED_CACHES * tools->device->info.cache_bytes;
    void *memory;
    const vox_status status = tools->device->backend->allocate(tools->device, bytes, &memory);
    if (status != VOX_OK) return status;
    tools->flush = (vox_array){.data = memory, .count = (long long)(bytes / 16)};
    return set_bytes(memory, 0, bytes);
}

/* The flushes also keep the GPU busy while the host queues the plan's kernels. */
static vox_status flush_cache(gpu_tools *tools) {
    vox_status status = tools->flush.data ? VOX_OK : allocate_flush(tools);
    const vox_scan_arguments scan = {tools->flush, tools->total};
    for (int pass = 0; pass < 2 && status == VOX_OK; pass++) status = launch(tools, FLUSH, &scan);
    return status;
}

static vox_status time_run(void *opened, const vox_plan *plan, const vox_buffers *buffers,
                           double *seconds) {
    gpu_tools *tools = opened;
    vox_status status = flush_cache(tools);
    int result = vox_cu.cuEventRecord(tools->start, NULL);
    if (status == VOX_OK) status = vox_plan_run(plan, buffers, NULL);
    if (status != VOX_OK) return status;
    float milliseconds = 0;
    if (result == 0) result = vox_cu.cuEventRecord(tools->stop, NULL);
    if (result == 0) result = vox_cu.cuEventSynchronize(tools->stop);
    if (result == 0) result = vox_cu.cuEventElapsedTime(&milliseconds, tools->start, tools->stop);
    *seconds = 1e-3 * milliseconds;
    return vox_cu_check(result, "time a run");
}

extern vox_referee vox_cuda_conv_referee, vox_norm_referee;

const vox_trial_backend vox_cuda_trial = {
    .referees = {[VOX_FORWARD... VOX_BACKWARD_FILTER] = vox_cuda_conv_referee,
                 [VOX_NORM_FORWARD... VOX_NORM_BACKWARD] = vox_norm_referee},
    .timing_seconds = 2e-3,
    .open = open_tools,
    .close = close_tools,
    .poison = poison,
    .fill = fill_array,
    .count_finite = count_finite,
    .time = time_run,
};
