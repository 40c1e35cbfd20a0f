/* The slowest path: one sum from its window alone, in f64.
 * Call it from one place, in a rolled loop: it is large, and a real call would serialise wgmma. */
#ifndef VOX_CUDA_DEVICE_EXACT_CUH
#define VOX_CUDA_DEVICE_EXACT_CUH

#include "cuda/device/epilogue.cuh"
#include "cuda/device/non_finite.cuh"
#include "naive/conv.cuh"

/* Restating what is constant lets the compiler drop the reference's other cases. */
VOX_INLINE vox_conv constant_conv(const vox_conv &problem) {
    vox_conv conv = problem;
    conv.pass = PASS;
    conv.x.dtype = conv.w.dtype = conv.y.dtype = conv.frames.dtype = IN_DTYPE;
    conv.padding[0] = PADDING_D, conv.padding[1] = PADDING_H, conv.padding[2] = PADDING_W;
    if (!HAS_FRAMES) conv.frame_count = 0;
    return conv;
}

/* Computes, finishes and stores the output at [i, j, d, h, w]. Those are a sample and a channel,
 * or else the filter gradient's k and c within `group`. */
VOX_INLINE void store_exact(const vox_conv &problem, int group, int i, int j, int d, int h, int w) {
    const vox_conv conv = constant_conv(problem);
    const vox_place place = {{group * conv.k + i, j, d, h, w}, 0};
    const sum_t sum = (sum_t)vox_reference_sum(&conv, &place, 0, 1).value;
    store_sum(problem, sum, group, i, j, d, h, w);
}

#endif
