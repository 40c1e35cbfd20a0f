/* The stand-in for libcuda. All work is done before a call returns, so streams mean nothing. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "driver_api.h"
#include "machine.h"

enum { DEFAULT_SHARED_LIMIT = 48 << 10 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local char error_text[sizeof last_fault];
static _Thread_local int contexts;

static int fail(int result, const char *reason) {
    snprintf(error_text, sizeof error_text, "%s", reason);
    return result;
}

int refuse(const char *reason) { return fail(INVALID_VALUE, reason); }

int cuGetErrorString(int error, const char **text) {
    *text = error == NOT_SUPPORTED ? "not emulated" : error_text;
    return 0;
}

static int setting(const char *name, int fallback) {
    const char *text = getenv(name);
    return text ? (int)strtol(text, NULL, 10) : fallback;
}

int architecture(void) { return setting("VOXDNN_EMULATOR_SM", 90); }

static int shared_limit(void) {
    const int sm = architecture();
    return (sm == 90 || sm == 100 ? 227 : sm == 80 ? 163 : sm > 80 ? 99 : 64) << 10;
}

static int give(int *out, int value) {
    *out = value;
    return 0;
}

int cuInit(unsigned flags) { return 0; }
int cuDriverGetVersion(int *version) {
    return give(version, setting("VOXDNN_EMULATOR_DRIVER", 13000));
}
int cuDeviceGetCount(int *count) { return give(count, 1); }
int cuDeviceGet(int *device, int ordinal) { return give(device, ordinal); }

int cuDeviceGetName(char *name, int capacity, int device) {
    snprintf(name, (size_t)capacity, "emulated sm_%d", architecture());
    return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    switch (attribute) {
    case VOX_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
        return give(value, setting("VOXDNN_EMULATOR_PROCESSORS", 4));
    case VOX_CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: return give(value, 1 << 20);
    case VOX_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return give(value, architecture() / 10);
    case VOX_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return give(value, architecture() % 10);
    case VOX_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
        return give(value, shared_limit());
    default: return NOT_SUPPORTED;
    }
}

int cuDevicePrimaryCtxRetain(void **context, int device) {
    *context = &lock;
    return 0;
}

int cuDevicePrimaryCtxRelease_v2(int device) { return 0; }
int cuCtxPushCurrent_v2(void *context) { return give(&contexts, contexts + 1); }

int cuCtxPopCurrent_v2(void **context) {
    return contexts > 0 ? give(&contexts, contexts - 1) : refuse("no context is current");
}

int cuThreadExchangeStreamCaptureMode(int *mode) { return 0; }
int cuStreamSynchronize(void *stream) { return 0; }

int cuMemAlloc_v2(void **memory, size_t bytes) {
    pthread_mutex_lock(&lock);
    *memory = allocate_global(bytes);
    pthread_mutex_unlock(&lock);
    return *memory ? 0 : fail(VOX_CUDA_ERROR_OUT_OF_MEMORY, "out of memory");
}

int cuMemFree_v2(void *memory) {
    pthread_mutex_lock(&lock);
    const bool freed = free_global(memory);
    pthread_mutex_unlock(&lock);
    return freed ? 0 : refuse("not an allocation");
}

int cuMemcpy(void *to, const void *from, size_t bytes) {
    memcpy(to, from, bytes);
    return 0;
}

int cuMemsetD8Async(void *memory, unsigned char value, size_t bytes, void *stream) {
    pthread_mutex_lock(&lock);
    const bool inside = bytes == 0 || is_global(memory, bytes);
    if (inside) memset(memory, value, bytes);
    pthread_mutex_unlock(&lock);
    return inside ? 0 : refuse("outside every allocation");
}

int cuModuleLoadData(void **loaded, const void *image) {
    pthread_mutex_lock(&lock);
    snprintf(last_fault, sizeof last_fault, "not a kernel from the emulator's NVRTC");
    *loaded = load_module(image);
    const int result = *loaded ? 0 : fail(INVALID_IMAGE, last_fault);
    pthread_mutex_unlock(&lock);
    return result;
}

int cuModuleUnload(void *loaded) {
    unload_module(loaded);
    return 0;
}

int cuModuleGetFunction(void **found, void *loaded, const char *name) {
    module *m = loaded;
    char symbol[128];
    snprintf(symbol, sizeof symbol, "emu_run_%s", name);
    void *run = dlsym(m->handle, symbol);
    if (!run) return fail(NOT_FOUND, "no such kernel");
    pthread_mutex_lock(&lock);
    function *f = m->functions;
    while (f && strcmp(f->name, name) != 0) f = f->next;
    if (!f && (f = malloc(sizeof *f))) {
        *f = (function){.module = m, .shared_limit = DEFAULT_SHARED_LIMIT, .next = m->functions};
        memcpy(&f->run, &run, sizeof run);
        snprintf(f->name, sizeof f->name, "%s", name);
        m->functions = f;
    }
    pthread_mutex_unlock(&lock);
    *found = f;
    return f ? 0 : fail(NOT_FOUND, "no memory for the kernel");
}

int cuFuncGetAttribute(int *value, int attribute, void *kernel) {
    return attribute == VOX_CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES ? give(value, 0) : NOT_SUPPORTED;
}

int cuFuncSetAttribute(void *kernel, int attribute, int value) {
    if (attribute != VOX_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) return 0;
    if (value > shared_limit()) return refuse("more shared memory than the device has");
    return give(&((function *)kernel)->shared_limit, value);
}

static const char *launch_refusal(const launch *l) {
    if (contexts == 0) return "no context is current";
    if (l->size.x == 0 || l->size.x > MAX_THREADS || l->size.y * l->size.z != 1)
        return "a block has 1 to 1024 threads, along x";
    if (l->grid.x - 1 >= INT32_MAX || l->grid.y - 1 >= UINT16_MAX || l->grid.z - 1 >= UINT16_MAX)
        return "the grid is out of range";
    if (l->shared_bytes > (u32)l->function->shared_limit) return "too much shared memory";
    if (l->cluster.x * l->cluster.y * l->cluster.z - 1 >= (architecture() >= 90 ? MAX_CLUSTER : 1U))
        return "the cluster is too large";
    if (l->grid.x % l->cluster.x || l->grid.y % l->cluster.y || l->grid.z % l->cluster.z)
        return "the grid is not made of whole clusters";
    return NULL;
}

static emu_triple triple(const unsigned *v) { return (emu_triple){v[0], v[1], v[2]}; }

int cuLaunchKernelEx(const vox_cu_launch_config *config, void *kernel, void **arguments,
                     void **extra) {
    launch request = {kernel,    arguments[0],        triple(config->grid), triple(config->block),
                      {1, 1, 1}, config->shared_bytes};
    for (unsigned i = 0; i < config->attribute_count; i++) {
        const vox_cu_launch_attribute *a = &config->attributes[i];
        if (a->id == VOX_CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) request.cluster = triple(a->value);
        if (a->id == VOX_CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
            request.overlaps_previous = a->value[0];
    }
    const char *refusal = launch_refusal(&request);
    if (refusal) return refuse(refusal);
    pthread_mutex_lock(&lock);
    const int result = run_launch(&request) ? 0 : fail(LAUNCH_FAILED, last_fault);
    pthread_mutex_unlock(&lock);
    return result;
}

int cuEventCreate(void **event, unsigned flags) {
    *event = calloc(1, sizeof(struct timespec));
    return *event ? 0 : fail(VOX_CUDA_ERROR_OUT_OF_MEMORY, "out of memory");
}

int cuEventDestroy_v2(void *event) {
    free(event);
    return 0;
}

int cuEventRecord(void *event, void *stream) { return clock_gettime(CLOCK_MONOTONIC, event); }
int cuEventSynchronize(void *event) { return 0; }

int cuEventElapsedTime(float *milliseconds, void *start, void *stop) {
    const struct timespec *from = start, *to = stop;
    *milliseconds =
        (float)(to->tv_sec - from->tv_sec) * 1e3F + (float)(to->tv_nsec - from->tv_nsec) * 1e-6F;
    return 0;
}
