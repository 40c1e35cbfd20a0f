/* Convolution's referee on the GPU. Only the sampled comparisons cross to the host. */
#include "cuda/runtime/kernel.h"
#include "naive/conv_referee.h"

static vox_status run(vox_device *device, const char *entry, vox_launch shape,
                      const vox_sampling *sampling) {
    vox_kernel *kernel = NULL;
    vox_status status = vox_kernel_create(device, "cuda/conv/naive/referee.cu", entry, "", &kernel);
    if (!status) status = vox_cuda_launch(kernel, &shape, sampling, NULL);
    if (!status) status = device->backend->synchronize(device, NULL);
    vox_kernel_destroy(kernel);
    return status;
}

static vox_status sum_samples(vox_device *device, const vox_sampling *sampling) {
    const unsigned slices = (unsigned)(sampling->slices[0] * sampling->slices[1]);
    const vox_launch shape = {.grid = {(unsigned)sampling->samples, slices}, .threads = 32};
    return run(device, "vox_referee_sum", shape, sampling);
}

static vox_status compare(vox_device *device, const vox_sampling *sampling) {
    const vox_launch shape = {.grid = {(unsigned)vox_ceil_div(sampling->samples, 32)},
                              .threads = 32};
    return run(device, "vox_referee_compare", shape, sampling);
}

vox_status vox_cuda_conv_referee(vox_bout *bout) {
    return vox_referee_conv(&(vox_conv_sampler){1 << 27, 1 << 14, sum_samples, compare}, bout);
}
