/* The one file that knows every backend. */
#include <string.h>

#include "common/handle.h"
#include "cpu/device.h"
#include "cuda/runtime/device.h"

extern const vox_algorithm *const vox_cpu_algorithms[], *const vox_cuda_algorithms[];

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
