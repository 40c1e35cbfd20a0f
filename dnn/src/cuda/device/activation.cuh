/* The activation that the constant ACTIVATION names. */
#ifndef VOX_CUDA_DEVICE_ACTIVATION_CUH
#define VOX_CUDA_DEVICE_ACTIVATION_CUH

#include "cuda/device/element.cuh"

VOX_INLINE sum_t activate(sum_t v, sum_t slope) {
    if (ACTIVATION == VOX_RELU) return v < 0 ? 0 : v;
    if (ACTIVATION == VOX_LEAKY_RELU) return v < 0 ? v * slope : v;
    if (ACTIVATION == VOX_SILU && OUT_BYTES == 2)
        return v * quick_reciprocal(1 + quick_exp2((float)v * -1.44269504F));
    if (ACTIVATION == VOX_SILU) return v / (1 + exp(-v));
    if (ACTIVATION == VOX_GELU) return v / 2 * erfc(v * (sum_t)-0.70710678118654752440);
    return v;
}

/* The derivative of SiLU or GELU. */
VOX_INLINE sum_t smooth_slope(sum_t v) {
    if (ACTIVATION == VOX_GELU)
        return erfc(v * (sum_t)-0.70710678118654752440) / 2 +
               v * exp(-v * v / 2) * (sum_t)0.39894228040143267794;
    const sum_t sigmoid = 1 / (1 + exp(-v));
    return sigmoid * (1 + v * (1 - sigmoid));
}

#endif
