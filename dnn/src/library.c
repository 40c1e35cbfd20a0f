/* The one file that knows every operator and every backend. */
#include "planner/catalogue.h"

#include <string.h>

#include "cpu/runtime/device.h"
#include "cuda/runtime/device.h"
#include "ops/conv/conv.h"
#include "ops/norm/norm.h"
#include "ops/text/reader.h"

extern const vox_operation vox_conv_forward, vox_conv_data_gradient, vox_conv_filter_gradient,
    vox_norm_forward, vox_norm_backward;
extern const vox_algorithm *const vox_cpu_algorithms[], *const vox_cuda_algorithms[];
extern const vox_algorithm vox_group, vox_turned, vox_phases, vox_split;

const vox_operation *const vox_operations[] = {
    [VOX_FORWARD] = &vox_conv_forward,
    [VOX_BACKWARD_DATA] = &vox_conv_data_gradient,
    [VOX_BACKWARD_FILTER] = &vox_conv_filter_gradient,
    [VOX_NORM_FORWARD] = &vox_norm_forward,
    [VOX_NORM_BACKWARD] = &vox_norm_backward,
};
const unsigned vox_pass_count = sizeof vox_operations / sizeof(void *);
_Static_assert(sizeof vox_operations <= VOX_MOST_PASSES * sizeof(void *), "each has a policy");

vox_status vox_problem_parse(const char *text, const char *overrides, vox_problem *problem) {
    if (!text || !problem) return vox_fail(VOX_BAD_ARGUMENT, "text and problem may not be NULL");
    vox_problem parsed;
    const bool is_norm = vox_has_key(text, "norm") || vox_has_key(overrides, "norm");
    vox_status status = (is_norm ? vox_norm_parse : vox_conv_parse)(text, overrides, &parsed);
    if (!status) status = vox_problem_validate(&parsed);
    if (!status) *problem = parsed;
    return status;
}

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
