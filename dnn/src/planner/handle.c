#include "planner/handle.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/error.h"
#include "base/lock.h"
#include "base/store.h"
#include "planner/policy.h"

extern const vox_algorithm *const vox_common_algorithms[];

static vox_status read_strategy(vox_strategy *strategy) {
    static const char *const names[] = {NULL, "heuristic", "profile", "cached"};
    const char *text = vox_variable("VOXDNN_STRATEGY");
    for (int i = VOX_STRATEGY_HEURISTIC; i <= VOX_STRATEGY_CACHED; i++) {
        *strategy = (vox_strategy)i;
        if (!text || strcasecmp(text, names[i]) == 0) return VOX_OK;
    }
    return vox_fail(VOX_BAD_ARGUMENT,
                    "VOXDNN_STRATEGY: '%.64s' is none of heuristic, profile and cached", text);
}

static vox_status read_environment(vox_environment *environment) {
    static const char *const by_pass[] = {"VOXDNN_ALGO_FWD", "VOXDNN_ALGO_BWD_DATA",
                                          "VOXDNN_ALGO_BWD_FILTER"};
    for (int pass = 0; pass < 3; pass++) {
        environment->policy_source[pass] =
            vox_variable(by_pass[pass]) ? by_pass[pass] : "VOXDNN_ALGO";
        const char *policy = vox_variable(environment->policy_source[pass]);
        environment->policy[pass] = policy ? strdup(policy) : NULL;
        if (policy && !environment->policy[pass]) return vox_no_memory();
    }
    const char *limit = vox_variable("VOXDNN_WORKSPACE_LIMIT");
    environment->workspace_limit = VOX_NO_LIMIT;
    if (limit && vox_bytes_parse(limit, &environment->workspace_limit))
        return vox_fail(VOX_BAD_ARGUMENT, "VOXDNN_WORKSPACE_LIMIT: %s", vox_last_error());
    return read_strategy(&environment->strategy);
}

static vox_status register_all(vox_handle *handle, const vox_algorithm *const *algorithms) {
    vox_status status = VOX_OK;
    for (; *algorithms && !status; algorithms++)
        status = vox_register_algorithm(handle, *algorithms);
    return status;
}

vox_status vox_handle_create(const char *device, vox_handle **handle) {
    if (!handle) return vox_null_argument("handle");
    *handle = NULL;
    vox_handle *made = calloc(1, sizeof *made);
    if (!made) return vox_no_memory();
    atomic_init(&made->references, 1);
    vox_status status = read_environment(&made->environment);
    if (!status) status = vox_device_open(device, &made->device);
    if (!status) status = vox_log_open(&made->device->log);
    if (!status) status = register_all(made, made->device->backend->algorithms);
    if (!status) status = register_all(made, vox_common_algorithms);
    if (status)
        vox_handle_release(made);
    else
        *handle = made;
    return status;
}

void vox_handle_retain(vox_handle *handle) { atomic_fetch_add(&handle->references, 1); }

void vox_handle_release(vox_handle *handle) {
    if (atomic_fetch_sub(&handle->references, 1) > 1) return;
    if (handle->device) {
        vox_log_close(&handle->device->log);
        handle->device->backend->close(handle->device);
    }
    for (int pass = 0; pass < 3; pass++) free(handle->environment.policy[pass]);
    free(handle);
}

void vox_handle_destroy(vox_handle *handle) {
    if (!handle) return;
    vox_plan_cache_clear(&handle->plans);
    vox_handle_release(handle);
}

vox_device *vox_device_of(const vox_handle *handle) { return handle->device; }

const vox_device_info *vox_handle_device(const vox_handle *handle) {
    return handle ? &handle->device->info : NULL;
}

size_t vox_handle_describe(vox_handle *handle, char *text, size_t capacity) {
    vox_text lines = {0};
    vox_append(&lines, "voxdnn: %s\n", vox_version());
    if (handle) handle->device->backend->describe(handle->device, &lines);
    vox_append(&lines, "cache: ");
    vox_store_describe(&lines);
    vox_append(&lines, "\n");
    const int length = snprintf(text, text ? capacity : 0, "%s", lines.data ? lines.data : "");
    vox_text_free(&lines);
    return (size_t)length;
}

static bool has_name(const vox_handle *handle, const char *name, uint32_t passes) {
    for (int i = 0, count = handle->algorithm_count; i < count; i++) {
        const vox_algorithm *algorithm = &handle->algorithms[i];
        if (algorithm->passes & passes && strcmp(algorithm->name, name) == 0) return true;
    }
    return false;
}

bool vox_handle_knows(const vox_handle *handle, const char *name) {
    return has_name(handle, name, VOX_ALL_PACKS) || vox_backends_know(name);
}

static vox_status check_algorithm(const vox_algorithm *algorithm) {
    if (!algorithm->name || !vox_is_algorithm_name(algorithm->name))
        return vox_fail(VOX_BAD_ARGUMENT,
                        "name: must be 1 to %d lower-case letters, digits and '_', and not 'auto'",
                        VOX_NAME_BYTES - 1);
    if (!algorithm->passes || algorithm->passes & ~(uint32_t)VOX_ALL_PACKS)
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
    return handle->device->backend->synchronize(handle->device, stream);
}
