/* Trials on the CPU. All but the plan itself runs on the calling thread. */
#include "measure/trial.h"

#include <string.h>

#include "base/watch.h"

static vox_status poison(void *tools, void *memory, size_t bytes) {
    (void)tools;
    memset(memory, 0xff, bytes);
    return VOX_OK;
}

static vox_status fill_array(void *tools, const vox_fill *fill) {
    (void)tools;
    for (long long index = 0; index < fill->array.count; index++) vox_fill_element(fill, index);
    return VOX_OK;
}

static vox_status count_finite(void *tools, const vox_array *array, long long *count) {
    (void)tools;
    long long finite = 0;
    for (long long index = 0; index < array->count; index++)
        finite += vox_is_finite_element(array, index);
    *count = finite;
    return VOX_OK;
}

static vox_status time_run(void *tools, const vox_plan *plan, const vox_buffers *buffers,
                           double *seconds) {
    (void)tools;
    const double start = vox_seconds_on(CLOCK_MONOTONIC);
    const vox_status status = vox_plan_run(plan, buffers, NULL);
    *seconds = vox_seconds_on(CLOCK_MONOTONIC) - start;
    return status;
}

extern vox_referee vox_cpu_conv_referee, vox_norm_referee;

const vox_trial_backend vox_cpu_trial = {
    .referees = {[VOX_FORWARD... VOX_BACKWARD_FILTER] = vox_cpu_conv_referee,
                 [VOX_NORM_FORWARD... VOX_NORM_BACKWARD] = vox_norm_referee},
    .timing_seconds = 0.15,
    .poison = poison,
    .fill = fill_array,
    .count_finite = count_finite,
    .time = time_run,
};
