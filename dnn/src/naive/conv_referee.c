#include "naive/conv_referee.h"

#include "ops/conv/conv.h"

enum { FEWEST_SAMPLES = 96 };

static vox_sampling sampling_for(const vox_conv_sampler *sampler, const vox_bout *bout) {
    vox_sampling sampling = {
        .conv = vox_conv_of(bout->problem), .seed = bout->seed, .slices = {1, 1}};
    const vox_conv *conv = &sampling.conv;
    vox_conv_bind(&sampling.conv, bout->problem, bout->operand);
    const double terms = vox_operation_of(bout->problem)->terms(bout->problem);
    sampling.samples =
        (int)fmin(fmin(fmax(sampler->terms / fmax(terms, 1), FEWEST_SAMPLES), VOX_MOST_SAMPLES),
                  (double)vox_reference_count(conv));
    if (conv->pass == VOX_BACKWARD_FILTER && sampling.samples > 0) {
        const int64_t slices = vox_ceil_div(sampler->parallel_sums, sampling.samples);
        sampling.slices[0] = (int)vox_max(vox_min(conv->batch, slices), 1);
        sampling.slices[1] = (int)vox_max(vox_min(conv->out[0], slices / sampling.slices[0]), 1);
    }
    return sampling;
}

/* Its memory holds the comparisons, the shares, which are summed once, and a multiplier's table. */
vox_status vox_referee_conv(const vox_conv_sampler *sampler, vox_bout *bout) {
    vox_device *device = bout->device;
    vox_sampling s = sampling_for(sampler, bout);
    bout->samples = s.samples;
    if (s.samples == 0) return VOX_OK;
    const size_t compared = (size_t)s.samples * sizeof(vox_comparison);
    const size_t shares = (size_t)s.samples * s.slices[0] * s.slices[1] * sizeof(vox_share);
    const bool is_first = !bout->memory;
    vox_status status =
        is_first
            ? device->backend->allocate(device, compared + shares + VOX_TABLE_BYTES, &bout->memory)
            : VOX_OK;
    if (status) return status;
    s.comparisons = bout->memory;
    s.shares = (vox_share *)(s.comparisons + s.samples);
    if (s.conv.table) {
        unsigned char *copy = (unsigned char *)s.shares + shares;
        status = device->backend->copy(device, copy, s.conv.table, VOX_TABLE_BYTES);
        s.conv.table = copy;
    }
    if (!status && is_first) status = sampler->sum(device, &s);
    if (!status) status = sampler->compare(device, &s);
    return status ? status
                  : device->backend->copy(device, bout->comparisons, s.comparisons, compared);
}
