/* Convolution's referee, but for the two loops that a backend runs. */
#ifndef VOX_NAIVE_CONV_REFEREE_H
#define VOX_NAIVE_CONV_REFEREE_H

#include "naive/conv_sampling.cuh"
#include "naive/referee.h"

typedef struct vox_conv_sampler {
    double terms;      /* how many terms of the reference it may spend */
    int parallel_sums; /* how many sums it takes to keep the device busy */
    vox_status (*sum)(vox_device *device, const vox_sampling *sampling);     /* writes the shares */
    vox_status (*compare)(vox_device *device, const vox_sampling *sampling); /* the comparisons */
} vox_conv_sampler;

vox_status vox_referee_conv(const vox_conv_sampler *sampler, vox_bout *bout);

#endif
