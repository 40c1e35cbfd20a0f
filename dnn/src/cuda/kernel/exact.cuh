/* The slow path of kernels that multiply data by added zero weights. 0 x Inf is NaN, so such a
 * kernel recomputes each sum that comes out non-finite, from the window alone.
 * Call it from one place, in a rolled loop: it is large, and a real call would serialise wgmma. */
#ifndef VOX_CUDA_KERNEL_EXACT_CUH
#define VOX_CUDA_KERNEL_EXACT_CUH

#include "cuda/kernel/element.cuh"
#include "naive/reference.cuh"

/* Folds a sum into a probe that starts at 0 and becomes NaN with the first non-finite sum. */
VOX_INLINE float probe_finite(float probe, float sum) { return fmaf(sum, 0.0f, probe); }

/* Restating what is constant lets the compiler drop the reference's other cases. */
VOX_INLINE vox_conv constant_conv(const vox_conv &problem) {
    vox_conv conv = problem;
    conv.pass = PASS;
    conv.x.dtype = conv.w.dtype = conv.y.dtype = conv.frames.dtype = IN_DTYPE;
    conv.padding[0] = PADDING_D, conv.padding[1] = PADDING_H, conv.padding[2] = PADDING_W;
    if (!HAS_FRAMES) conv.frame_count = 0;
    return conv;
}

/* One output's sum, before the epilogue. For the filter gradient the place is [k, c, d, h, w],
 * with k counted over all groups. */
VOX_INLINE sum_t exact_sum(const vox_conv &problem, int n, int channel, int d, int h, int w) {
    const vox_conv conv = constant_conv(problem);
    const vox_place place = {{n, channel, d, h, w}, 0};
    return (sum_t)vox_reference_sum(&conv, &place, 0, 1).value;
}

#endif
