#include "naive/conv_referee.h"

static vox_status sum_samples(vox_device *device, const vox_sampling *sampling) {
    (void)device;
    for (int sample = 0; sample < sampling->samples; sample++) {
        const vox_place place = vox_sample_place(sampling, sample);
        const vox_sum sum = vox_reference_sum(&sampling->conv, &place, 0, 1);
        sampling->shares[sample] = (vox_share){sum.value, sum.magnitude};
    }
    return VOX_OK;
}

static vox_status compare(vox_device *device, const vox_sampling *sampling) {
    (void)device;
    for (int sample = 0; sample < sampling->samples; sample++) vox_compare_sample(sampling, sample);
    return VOX_OK;
}

vox_status vox_cpu_conv_referee(vox_bout *bout) {
    return vox_referee_conv(&(vox_conv_sampler){1 << 23, 1, sum_samples, compare}, bout);
}
