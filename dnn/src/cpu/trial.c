/* Trials on the CPU. All but the plan itself runs on the calling thread. */
#include "measure/trial.h"

#include <string.h>
#include <time.h>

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

static vox_status sum_samples(void *tools, const vox_sampling *sampling) {
    (void)tools;
    for (int sample = 0; sample < sampling->samples; sample++) {
        const vox_place place = vox_sample_place(sampling, sample);
        const vox_sum sum = vox_reference_sum(&sampling->conv, &place, 0, 1);
        sampling->shares[sample] = (vox_share){sum.value, sum.magnitude};
    }
    return VOX_OK;
}

static vox_status compare(void *tools, const vox_sampling *sampling) {
    (void)tools;
    for (int sample = 0; sample < sampling->samples; sample++) vox_compare_sample(sampling, sample);
    return VOX_OK;
}

static vox_status time_run(void *tools, const vox_plan *plan, const vox_buffers *buffers,
                           double *seconds) {
    (void)tools;
    struct timespec start, stop;
    clock_gettime(CLOCK_MONOTONIC, &start);
    const vox_status status = vox_plan_run(plan, buffers, NULL);
    clock_gettime(CLOCK_MONOTONIC, &stop);
    *seconds = (double)(stop.tv_sec - start.tv_sec) + 1e-9 * (double)(stop.tv_nsec - start.tv_nsec);
    return status;
}

const vox_trial_backend vox_cpu_trial = {
    .reference_terms = 1 << 23,
    .parallel_sums = 1,
    .timing_seconds = 0.15,
    .poison = poison,
    .fill = fill_array,
    .count_finite = count_finite,
    .sum = sum_samples,
    .compare = compare,
    .time = time_run,
};
