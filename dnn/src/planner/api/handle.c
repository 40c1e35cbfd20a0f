/* Opening a handle, and what it says of itself. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/error.h"
#include "base/store.h"
#include "planner/api/plan_cache.h"
#include "planner/catalogue.h"
#include "planner/handle.h"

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
    for (vox_pass pass = 0; vox_is_pass(pass); pass++) {
        const char *own = vox_operations[pass]->variable,
                   *shared = vox_operations[pass]->shared_variable;
        environment->policy_source[pass] = vox_variable(own) || !shared ? own : shared;
        const char *policy = vox_variable(environment->policy_source[pass]);
        environment->policy[pass] = policy ? strdup(policy) : NULL;
        if (policy && !environment->policy[pass]) return vox_no_memory();
    }
    const char *untried = vox_variable("VOXDNN_UNTRIED");
    environment->admits_untried = untried && strcmp(untried, "1") == 0;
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
    made->plans = calloc(1, sizeof *made->plans);
    vox_status status = made->plans ? read_environment(&made->environment) : vox_no_memory();
    if (!status) status = vox_catalogue.open_device(device, &made->device);
    if (!status) status = vox_log_open(&made->device->log);
    if (!status) status = register_all(made, made->device->backend->algorithms);
    if (!status) status = register_all(made, vox_catalogue.wrappers);
    if (status)
        vox_handle_destroy(made);
    else
        *handle = made;
    return status;
}

void vox_handle_destroy(vox_handle *handle) {
    if (!handle) return;
    vox_plan_cache_destroy(handle->plans);
    vox_handle_release(handle);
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
