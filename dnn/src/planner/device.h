/* What a backend gives the planner. It knows devices through this table alone. */
#ifndef VOX_PLANNER_DEVICE_H
#define VOX_PLANNER_DEVICE_H

#include "base/log.h"
#include "tensor/tensor.h"
#include "voxdnn/algorithm.h"

/* What every vox_algorithm's table starts with. */
#define VOX_ALGORITHM(its_name, its_passes, its_features)                                          \
    .struct_size = sizeof(vox_algorithm), .name = (its_name), .passes = (its_passes),              \
    .features = (its_features)

typedef struct vox_device vox_device;

typedef struct vox_backend {
    const vox_algorithm *const *algorithms; /* ends with NULL; the operators' wrappers are added */
    void (*close)(vox_device *device);
    /* "key: value" lines on the device and its libraries, which also key tuning records. */
    void (*describe)(vox_device *device, vox_text *lines);
    vox_status (*allocate)(vox_device *device, size_t bytes, void **memory);
    void (*free)(vox_device *device, void *memory);
    vox_status (*copy)(vox_device *device, void *to, const void *from, size_t bytes);
    vox_status (*synchronize)(vox_device *device, void *stream); /* optional */
    /* Optional. Bracket each prepare, pack, run and release: the GPU's context becomes current. */
    vox_status (*enter)(vox_device *device);
    void (*leave)(vox_device *device);
    const struct vox_trial_backend *trial; /* see measure/trial.h */
} vox_backend;

/* The first member of each backend's own device. */
struct vox_device {
    const vox_backend *backend;
    vox_device_info info;
    double launch_seconds; /* what one more kernel or parallel loop costs */
    vox_log log;
};

static inline vox_status vox_device_enter(vox_device *device) {
    return device->backend->enter ? device->backend->enter(device) : VOX_OK;
}

static inline void vox_device_leave(vox_device *device) {
    if (device->backend->leave) device->backend->leave(device);
}

vox_device *vox_device_of(const vox_handle *handle);

static inline vox_device *vox_query_device(const vox_query *query) {
    return vox_device_of(vox_query_handle(query));
}

static inline vox_device *vox_plan_device(const vox_plan *plan) {
    return vox_device_of(vox_plan_handle(plan));
}

/* `bytes` rounded up to VOX_WORKSPACE_ALIGNMENT. */
static inline size_t vox_whole_blocks(size_t bytes) {
    return (size_t)vox_round_up((int64_t)bytes, VOX_WORKSPACE_ALIGNMENT);
}

/* Unless `holds`, refuses the query with these words and gives true. */
#define vox_refuses_unless(query, holds, ...)                                                      \
    ((holds) ? false : (vox_refuse(query, __VA_ARGS__), true))

/* For a kernel that has only been emulated: refuses and gives true, unless a policy names it,
 * VOXDNN_UNTRIED is 1 or a tensor is empty. */
bool vox_refuses_untried(vox_query *query);

/* False if no variant with that attribute can be taken, so that none need be looked for. */
bool vox_query_wants(const vox_query *query, uint32_t attribute);

/* Has `release(resource)` called when the plan dies. If that cannot be noted, calls it at once
 * and fails. */
vox_status vox_plan_keep(vox_plan *plan, void (*release)(void *), void *resource);

#endif
