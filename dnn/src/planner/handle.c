#include "planner/handle.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/lock.h"
#include "planner/catalogue.h"
#include "planner/policy.h"

void vox_handle_retain(vox_handle *handle) { atomic_fetch_add(&handle->references, 1); }

void vox_handle_release(vox_handle *handle) {
    if (atomic_fetch_sub(&handle->references, 1) > 1) return;
    if (handle->device) {
        vox_log_close(&handle->device->log);
        handle->device->backend->close(handle->device);
    }
    for (int pass = 0; pass < VOX_MOST_PASSES; pass++) free(handle->environment.policy[pass]);
    free(handle);
}

vox_device *vox_device_of(const vox_handle *handle) { return handle->device; }

const vox_device_info *vox_handle_device(const vox_handle *handle) {
    return handle ? &handle->device->info : NULL;
}

static bool has_name(const vox_handle *handle, const char *name, uint32_t passes) {
    for (int i = 0, count = handle->algorithm_count; i < count; i++) {
        const vox_algorithm *algorithm = &handle->algorithms[i];
        if (algorithm->passes & passes && strcmp(algorithm->name, name) == 0) return true;
    }
    return false;
}

bool vox_handle_knows(const vox_handle *handle, const char *name) {
    for (const vox_algorithm *const *const *pack = vox_catalogue.packs; *pack; pack++)
        for (const vox_algorithm *const *algorithm = *pack; *algorithm; algorithm++)
            if (strcmp((*algorithm)->name, name) == 0) return true;
    return has_name(handle, name, UINT32_MAX);
}

static vox_status check_algorithm(const vox_algorithm *algorithm) {
    if (!algorithm->name || !vox_is_algorithm_name(algorithm->name))
        return vox_fail(VOX_BAD_ARGUMENT,
                        "name: must be 1 to %d lower-case letters, digits and '_', and not 'auto'",
                        VOX_NAME_BYTES - 1);
    if (!algorithm->passes || !vox_is_pass(31 - __builtin_clz(algorithm->passes)))
        return vox_fail(VOX_BAD_ARGUMENT, "passes: must have bit 1 << pass for each pass of %s",
                        algorithm->name);
    if (!algorithm->offer || !algorithm->run)
        return vox_null_argument(algorithm->offer ? "run" : "offer");
    return VOX_OK;
}

vox_status vox_register_algorithm(vox_handle *handle, const vox_algorithm *algorithm) {
    vox_algorithm own = {0};
    vox_status status = handle ? vox_read_struct("algorithm", algorithm, &own, sizeof own)
                               : vox_null_argument("handle");
    if (!status) status = check_algorithm(&own);
    if (status) return status;
    vox_lock();
    const int count = handle->algorithm_count;
    if (has_name(handle, own.name, own.passes)) {
        status = vox_fail(VOX_BAD_ARGUMENT, "name: the pack already has '%s'", own.name);
    } else if (count == VOX_MAX_ALGORITHMS) {
        status = vox_fail(VOX_BAD_ARGUMENT, "a handle holds at most %d algorithms", count);
    } else {
        handle->algorithms[count] = own;
        handle->algorithm_count = count + 1;
    }
    vox_unlock();
    return status;
}

vox_status vox_allocate(vox_handle *handle, size_t bytes, void **memory) {
    if (!handle || !memory) return vox_null_argument(handle ? "memory" : "handle");
    *memory = NULL;
    return handle->device->backend->allocate(handle->device, bytes, memory);
}

void vox_free(vox_handle *handle, void *memory) {
    if (handle && memory) handle->device->backend->free(handle->device, memory);
}

vox_status vox_copy(vox_handle *handle, void *to, const void *from, size_t bytes) {
    if (!handle) return vox_null_argument("handle");
    if (bytes && (!to || !from)) return vox_null_argument(to ? "from" : "to");
    return handle->device->backend->copy(handle->device, to, from, bytes);
}

vox_status vox_synchronize(vox_handle *handle, void *stream) {
    if (!handle) return vox_null_argument("handle");
    const vox_backend *backend = handle->device->backend;
    return backend->synchronize ? backend->synchronize(handle->device, stream) : VOX_OK;
}
