/* Folding the gradient of a padded volume back onto the volume. Both C11 and CUDA C. */
#ifndef VOX_NAIVE_FOLD_CUH
#define VOX_NAIVE_FOLD_CUH

#include "naive/conv.cuh"

/* Writes dx's element `number`, counted in memory order: the sum over its copies in the padding. */
VOX_INLINE void vox_fold_element(const vox_fold *fold, long long number) {
    const vox_conv *conv = &fold->conv;
    const int channels = conv->groups * conv->c, inner = fold->channels_last ? channels : 1;
    const long long plane = (long long)conv->in[1] * conv->in[2], volume = plane * conv->in[0];
    const long long voxel = number / inner % volume, outer = number / inner / volume;
    const vox_place place = {{(int)(outer / (channels / inner)),
                              (int)(fold->channels_last ? number % channels : outer % channels),
                              (int)(voxel / plane), (int)(voxel % plane / conv->in[2]),
                              (int)(voxel % conv->in[2])},
                             0};
    const int *at = place.at;
    double sum = 0;
    for (int d = at[2]; d != VOX_ZERO_SOURCE; d = vox_next_copy(conv, 0, at[2], d))
        for (int h = at[3]; h != VOX_ZERO_SOURCE; h = vox_next_copy(conv, 1, at[3], h))
            for (int w = at[4]; w != VOX_ZERO_SOURCE; w = vox_next_copy(conv, 2, at[4], w))
                sum += vox_element(&fold->padded, at[0], at[1], d, h, w);
    vox_store_result(conv, &place, sum);
}

#endif
