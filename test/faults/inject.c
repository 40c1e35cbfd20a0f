/* Stands between the library and libc, by the linker's --wrap, and between it and the driver. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "cuda/runtime/driver.h"
#include "faults/faults.h"

struct vox_faults vox_faults;

static bool strikes(bool due, int error) {
    if (!due) return false;
    vox_faults.hits++;
    errno = error;
    return true;
}

static bool runs_out(void) {
    return strikes(vox_faults.allocations_left > 0 && --vox_faults.allocations_left == 0, ENOMEM);
}

/* Declares real_NAME, and starts the definition of what callers of NAME get instead. */
#define WRAP(type, name, ...)                                                                      \
    type real_##name(__VA_ARGS__) __asm__("__real_" #name);                                        \
    type wrap_##name(__VA_ARGS__) __asm__("__wrap_" #name);                                        \
    type wrap_##name(__VA_ARGS__)

WRAP(void *, malloc, size_t size) { return runs_out() ? NULL : real_malloc(size); }
WRAP(void *, calloc, size_t n, size_t size) { return runs_out() ? NULL : real_calloc(n, size); }
WRAP(void *, realloc, void *old, size_t n) { return runs_out() ? NULL : real_realloc(old, n); }
WRAP(char *, strdup, const char *text) { return runs_out() ? NULL : real_strdup(text); }
WRAP(char *, strndup, const char *s, size_t n) { return runs_out() ? NULL : real_strndup(s, n); }

WRAP(int, posix_memalign, void **memory, size_t alignment, size_t size) {
    return runs_out() ? ENOMEM : real_posix_memalign(memory, alignment, size);
}

WRAP(void *, dlopen, const char *name, int flags) {
    const char *hidden = vox_faults.hidden_library;
    const bool is_hidden = strikes(hidden && name && strstr(name, hidden), ENOENT);
    return real_dlopen(is_hidden ? "/dev/null/hidden.so" : name, flags);
}

/* Permissions would not do, since they do not stop root. */
WRAP(int, openat, int folder, const char *name, int flags, mode_t mode) {
    if (strikes(vox_faults.disk == DISK_READ_ONLY && flags & O_CREAT, EROFS)) return -1;
    return real_openat(folder, name, flags, mode);
}

/* Half of a cache entry reaches the disk. */
WRAP(ssize_t, write, int file, const void *data, size_t size) {
    const bool is_entry = size > 8 && memcmp(data, "voxdnn1\n", 8) == 0;
    if (!is_entry || vox_faults.disk < DISK_FULL) return real_write(file, data, size);
    real_write(file, data, size / 2);
    if (vox_faults.disk == DISK_KILLS_WRITER) raise(SIGKILL);
    strikes(true, ENOSPC);
    return -1;
}

static vox_driver driver;
static long resources;

static int hold(int result) {
    resources += result == 0;
    return result;
}

static int drop(int result) {
    resources -= result == 0;
    return result;
}

enum { NO_MEMORY = VOX_CUDA_ERROR_OUT_OF_MEMORY };

static int allocate(void **memory, size_t bytes) {
    return runs_out() ? NO_MEMORY : hold(driver.cuMemAlloc_v2(memory, bytes));
}

static int load(void **module, const void *image) {
    return runs_out() ? NO_MEMORY : hold(driver.cuModuleLoadData(module, image));
}

static int create_event(void **event, unsigned flags) {
    return runs_out() ? NO_MEMORY : hold(driver.cuEventCreate(event, flags));
}

static int retain(void **context, int device) {
    return runs_out() ? NO_MEMORY : hold(driver.cuDevicePrimaryCtxRetain(context, device));
}

static int free_memory(void *memory) { return drop(driver.cuMemFree_v2(memory)); }
static int unload(void *module) { return drop(driver.cuModuleUnload(module)); }
static int destroy_event(void *event) { return drop(driver.cuEventDestroy_v2(event)); }
static int release(int device) { return drop(driver.cuDevicePrimaryCtxRelease_v2(device)); }

void vox_watch_gpu(void) {
    driver = vox_cu;
    vox_cu.cuMemAlloc_v2 = allocate;
    vox_cu.cuMemFree_v2 = free_memory;
    vox_cu.cuModuleLoadData = load;
    vox_cu.cuModuleUnload = unload;
    vox_cu.cuEventCreate = create_event;
    vox_cu.cuEventDestroy_v2 = destroy_event;
    vox_cu.cuDevicePrimaryCtxRetain = retain;
    vox_cu.cuDevicePrimaryCtxRelease_v2 = release;
}

long vox_gpu_resources(void) { return resources; }
