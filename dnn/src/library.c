/* The one file that knows every operator and every backend. */
#include "planner/catalogue.h"

#include <string.h>

#include "cpu/runtime/device.h"
#include "cuda/runtime/device.h"
#include "planner/operation.h"

extern const vox_operation vox_conv_forward, vox_conv_data_gradient, vox_conv_filter_gradient;
extern const vox_algorithm *const vox_cpu_algorithms[], *const vox_cuda_algorithms[];
extern const vox_algorithm vox_group, vox_turned, vox_phases, vox_split;

const vox_operation *const vox_operations[VOX_MOST_PASSES] = {
    [VOX_FORWARD] = &vox_conv_forward,
    [VOX_BACKWARD_DATA] = &vox_conv_data_gradient,
    [VOX_BACKWARD_FILTER] = &vox_conv_filter_gradient,
};

static vox_status open_device(const char *name, vox_device **device) {
    if (name) return strcmp(name, "cpu") == 0 ? vox_cpu_open(device) : vox_cuda_open(name, device);
    const vox_status status = vox_cuda_open("cuda", device);
    return status == VOX_DEVICE_ERROR ? vox_cpu_open(device) : status;
}

const struct vox_catalogue vox_catalogue = {
    .open_device = open_device,
    .packs = (const vox_algorithm *const *const[]){vox_cpu_algorithms, vox_cuda_algorithms, NULL},
    .wrappers =
        (const vox_algorithm *const[]){&vox_group, &vox_turned, &vox_phases, &vox_split, NULL},
    .parse = vox_problem_parse,
    .create_trial = vox_trial_create,
    .verify = vox_trial_verify,
    .time = vox_trial_time,
    .destroy_trial = vox_trial_destroy,
};
