/* The one file that knows every backend. */
#include <string.h>

#include "cpu/runtime/device.h"
#include "cuda/runtime/device.h"
#include "planner/handle.h"

extern const vox_algorithm *const vox_cpu_algorithms[], *const vox_cuda_algorithms[];

extern const vox_algorithm vox_group, vox_turned, vox_phases, vox_split;

/* The wrappers that serve any device. */
const vox_algorithm *const vox_common_algorithms[] = {&vox_group, &vox_turned, &vox_phases,
                                                      &vox_split, NULL};

vox_status vox_device_open(const char *name, vox_device **device) {
    if (name) return strcmp(name, "cpu") == 0 ? vox_cpu_open(device) : vox_cuda_open(name, device);
    const vox_status status = vox_cuda_open("cuda", device);
    return status == VOX_DEVICE_ERROR ? vox_cpu_open(device) : status;
}

static bool lists(const vox_algorithm *const *algorithms, const char *name) {
    for (; *algorithms; algorithms++)
        if (strcmp((*algorithms)->name, name) == 0) return true;
    return false;
}

bool vox_backends_know(const char *name) {
    return lists(vox_cpu_algorithms, name) || lists(vox_cuda_algorithms, name);
}
