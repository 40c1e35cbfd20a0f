#include "cpu/device.h"

#include <stdlib.h>
#include <string.h>

#include "common/trial.h"

extern const vox_algorithm *const vox_cpu_algorithms[];

static void close_device(vox_device *device) { free(device); }

static void describe(vox_device *device, vox_text *lines) {
    vox_append(lines, "device: %s\n", device->info.name);
}

static vox_status allocate(vox_device *device, size_t bytes, void **memory) {
    (void)device;
    if (posix_memalign(memory, VOX_WORKSPACE_ALIGNMENT, bytes ? bytes : 1) == 0) return VOX_OK;
    return vox_fail(VOX_OUT_OF_MEMORY, "cannot allocate %zu bytes of host memory", bytes);
}

static void free_memory(vox_device *device, void *memory) {
    (void)device;
    free(memory);
}

static vox_status copy(vox_device *device, void *to, const void *from, size_t bytes) {
    (void)device;
    if (bytes) memmove(to, from, bytes);
    return VOX_OK;
}

static vox_status synchronize(vox_device *device, void *stream) {
    (void)device, (void)stream;
    return VOX_OK;
}

static const vox_backend backend = {
    .algorithms = vox_cpu_algorithms,
    .close = close_device,
    .describe = describe,
    .allocate = allocate,
    .free = free_memory,
    .copy = copy,
    .synchronize = synchronize,
    .trial = &vox_cpu_trial,
};

vox_status vox_cpu_open(vox_device **device) {
    *device = malloc(sizeof **device);
    if (!*device) return vox_fail(VOX_OUT_OF_MEMORY, "no memory for the CPU device");
    **device = (vox_device){
        .backend = &backend,
        .info = {.kind = VOX_DEVICE_CPU,
                 .processors = 1,
                 .cache_bytes = 8 << 20,
                 .bytes_per_s = 20e9,
                 .flops_per_s = {100e9, 100e9, 50e9},
                 .name = "CPU"},
        .launch_seconds = 2e-6,
    };
    return VOX_OK;
}
