/* VOXDNN_LOG=2 prints each module's constants and ptxas's report on it, as comment lines.
 * VOXDNN_DUMP_DIR names a folder that receives each module's cubin and constants. */
#include "cuda/runtime/module.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/lock.h"
#include "base/store.h"
#include "cuda/runtime/driver.h"
#include "cuda/runtime/nvrtc.h"

enum { MAX_IDLE_MODULES = 256 }; /* kept loaded though no plan holds them */

struct vox_module {
    TAILQ_ENTRY(vox_module) link;
    uint64_t hash; /* of the file and the constants */
    int references;
    bool ready; /* else its one holder is still building it */
    void *handle;
    char *file, *constants, *report;
};

struct vox_module_cache {
    TAILQ_HEAD(module_list, vox_module) modules; /* the latest used first */
};

static void destroy_module(vox_module *module) {
    if (module->handle) {
        const int mode = vox_capture_relax();
        vox_cu.cuModuleUnload(module->handle);
        vox_capture_restore(mode);
    }
    free(module->file);
    free(module->constants);
    free(module->report);
    free(module);
}

static void destroy_modules(struct module_list *modules) {
    for (vox_module *module = TAILQ_FIRST(modules), *next; module; module = next) {
        next = TAILQ_NEXT(module, link);
        destroy_module(module);
    }
}

vox_module_cache *vox_module_cache_create(void) {
    vox_module_cache *cache = malloc(sizeof *cache);
    if (!cache) return NULL;
    TAILQ_INIT(&cache->modules);
    return cache;
}

void vox_module_cache_destroy(vox_module_cache *cache) {
    if (!cache) return;
    destroy_modules(&cache->modules);
    free(cache);
}

static void log_module(const vox_cuda_device *device, const vox_module *module, const char *report,
                       const char *origin) {
    if (device->base.log.level < VOX_LOG_KERNELS) return;
    vox_text lines = {0};
    vox_append(&lines, "# %s %08x, %s\n", module->file, (unsigned)module->hash, origin);
    vox_append_comments(&lines, module->constants);
    vox_append_comments(&lines, report);
    vox_log_write(&device->base.log, &lines);
}

static void dump(const vox_module *module, const char *suffix, const char *data, size_t size) {
    const char *folder = vox_variable("VOXDNN_DUMP_DIR"), *slash = strrchr(module->file, '/');
    if (!folder) return;
    const char *name = slash ? slash + 1 : module->file;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%.*s-%08x.%s", folder, (int)strcspn(name, "."), name,
             (unsigned)module->hash, suffix);
    FILE *file = fopen(path, "wbe");
    if (!file) return;
    fwrite(data, 1, size, file);
    fclose(file);
}

/* Loads the binary into the module, and frees it. */
static vox_status adopt(vox_cuda_device *device, vox_module *module, vox_binary binary,
                        const char *origin) {
    const size_t report_size = strlen(binary.data) + 1;
    vox_status status = VOX_OK;
    free(module->report);
    module->report = strdup(binary.data);
    if (!module->report)
        status = vox_fail(VOX_OUT_OF_MEMORY, "out of memory for a kernel");
    else if (report_size >= binary.size)
        status = vox_fail(VOX_DEVICE_ERROR, "the binary of %s is empty", module->file);
    if (status == VOX_OK) {
        const size_t cubin_size = binary.size - report_size;
        const char *cubin =
            memmove(binary.data, binary.data + report_size, cubin_size); /* aligns */
        log_module(device, module, module->report, origin);
        dump(module, "cubin", cubin, cubin_size);
        dump(module, "h", module->constants, strlen(module->constants));
        if (device->context) {
            void *handle;
            const int mode = vox_capture_relax();
            status = vox_cu_check(vox_cu.cuModuleLoadData(&handle, cubin), "load a kernel");
            vox_capture_restore(mode);
            if (status == VOX_OK) module->handle = handle;
        }
    }
    free(binary.data);
    return status;
}

static vox_status build_under(vox_cuda_device *device, vox_module *module, const char *key) {
    vox_binary binary;
    binary.data = vox_store_get(VOX_SHELF_KERNELS, key, &binary.size);
    if (binary.data && adopt(device, module, binary, "from the disk cache") == VOX_OK)
        return VOX_OK;
    const vox_status status =
        vox_nvrtc_compile(module->file, module->constants, device->target, &binary);
    if (status != VOX_OK) {
        log_module(device, module, vox_last_error(), "failed");
        return status;
    }
    vox_store_put(VOX_SHELF_KERNELS, key, binary.data, binary.size);
    return adopt(device, module, binary, "compiled");
}

static vox_status build(vox_cuda_device *device, vox_module *module) {
    vox_text key = {0};
    vox_nvrtc_key(module->file, module->constants, device->target, &key);
    const vox_status status = key.failed ? vox_fail(VOX_OUT_OF_MEMORY, "out of memory for a kernel")
                                         : build_under(device, module, key.data);
    vox_text_free(&key);
    return status;
}

static vox_module *find(vox_module_cache *cache, uint64_t hash, const char *file,
                        const char *constants) {
    vox_module *module;
    TAILQ_FOREACH(module, &cache->modules, link) {
        if (module->hash == hash && strcmp(module->file, file) == 0 &&
            strcmp(module->constants, constants) == 0)
            break;
    }
    return module;
}

static vox_module *create_module(uint64_t hash, const char *file, const char *constants) {
    vox_module *module = malloc(sizeof *module);
    if (!module) return NULL;
    *module = (vox_module){.hash = hash, .file = strdup(file), .constants = strdup(constants)};
    if (module->file && module->constants) return module;
    destroy_module(module);
    return NULL;
}

/* Holds the module of that key: a ready one, or a new one that this thread must build. */
static vox_module *claim(vox_module_cache *cache, const char *file, const char *constants) {
    const uint64_t hash =
        XXH3_64bits_withSeed(constants, strlen(constants), XXH3_64bits(file, strlen(file)));
    vox_lock();
    vox_hold_forks(); /* NVRTC has locks of its own */
    vox_module *module;
    while ((module = find(cache, hash, file, constants)) && !module->ready) vox_wait();
    if (module)
        TAILQ_REMOVE(&cache->modules, module, link);
    else
        module = create_module(hash, file, constants);
    if (module) {
        module->references++;
        TAILQ_INSERT_HEAD(&cache->modules, module, link);
    }
    if (!module || module->ready) vox_release_forks();
    vox_unlock();
    return module;
}

/* Ends a build, and drops the idle modules that are past the bound. */
static void settle(vox_module_cache *cache, vox_module *built, bool succeeded) {
    struct module_list dropped = TAILQ_HEAD_INITIALIZER(dropped);
    vox_lock();
    built->ready = succeeded;
    int idle = 0;
    for (vox_module *module = TAILQ_FIRST(&cache->modules), *next; module; module = next) {
        next = TAILQ_NEXT(module, link);
        if (module == built ? succeeded : module->references > 0 || ++idle <= MAX_IDLE_MODULES)
            continue;
        TAILQ_REMOVE(&cache->modules, module, link);
        TAILQ_INSERT_HEAD(&dropped, module, link);
    }
    vox_release_forks(); /* which also wakes those who wait for the module */
    vox_unlock();
    destroy_modules(&dropped);
}

vox_status vox_module_acquire(vox_cuda_device *device, const char *file, const char *constants,
                              vox_module **module) {
    vox_module *claimed = claim(device->modules, file, constants);
    if (!claimed) return vox_fail(VOX_OUT_OF_MEMORY, "out of memory for a kernel");
    vox_status status = VOX_OK;
    if (!claimed->ready) {
        status = build(device, claimed);
        settle(device->modules, claimed, status == VOX_OK);
    }
    if (status == VOX_OK) *module = claimed;
    return status;
}

void vox_module_release(vox_module *module) {
    vox_lock();
    module->references--;
    vox_unlock();
}

void *vox_module_handle(const vox_module *module) { return module->handle; }

/* ptxas writes ", N bytes spill stores" for each function, and C7510 to C7519 about wgmma. */
static bool is_faulty(const char *report) {
    static const char spill[] = " bytes spill stores";
    for (const char *at = strstr(report, spill); at; at = strstr(at + 1, spill))
        if (at - report < 2 || memcmp(at - 2, " 0", 2) != 0) return true;
    return strstr(report, "(C751") != NULL;
}

int vox_cuda_compiler_faults(vox_device *device, vox_text *faults) {
    vox_module_cache *cache = vox_cuda_device_of(device)->modules;
    int count = 0;
    vox_lock();
    vox_module *module;
    TAILQ_FOREACH(module, &cache->modules, link) {
        count += module->ready;
        if (module->ready && is_faulty(module->report))
            vox_append(faults, "%s\n%s%s\n", module->file, module->constants, module->report);
    }
    vox_unlock();
    return count;
}
