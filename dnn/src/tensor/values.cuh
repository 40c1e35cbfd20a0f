/* Loads and stores whose type is known at run time, in portable C11 that is also CUDA C. */
#ifndef VOX_TENSOR_VALUES_CUH
#define VOX_TENSOR_VALUES_CUH

#ifndef __CUDACC__
#include <math.h>
#endif

#include "tensor/view.cuh"

VOX_INLINE float vox_float_from_bits(unsigned bits) {
    union {
        unsigned bits;
        float value;
    } word = {bits};
    return word.value;
}

VOX_INLINE float vox_widen_f16(unsigned bits) {
    const unsigned exponent = bits >> 10 & 31, mantissa = bits & 1023;
    const unsigned rebiased = exponent == 31 ? 255 : exponent + 112;
    const float magnitude = exponent ? vox_float_from_bits(rebiased << 23 | mantissa << 13)
                                     : (float)mantissa / (1 << 24);
    return bits >> 15 ? -magnitude : magnitude;
}

/* The nearest 16-bit float that has `mantissa` stored bits, ties to even. */
VOX_INLINE unsigned short vox_narrow(double value, int mantissa) {
    const int bias = (1 << (14 - mantissa)) - 1, infinity = 0x7fff >> mantissa << mantissa;
    const int sign = copysign(1.0, value) < 0 ? 0x8000 : 0;
    const double magnitude = fabs(value);
    if (value != value) return 0x7fff;
    if (magnitude >= ldexp(1.0, bias + 1)) return (unsigned short)(sign | infinity);
    const int exponent = magnitude < ldexp(1.0, 1 - bias) ? 1 - bias : ilogb(magnitude);
    /* The leading one, and any carry from rounding, add to the exponent field. */
    const int units = (int)rint(ldexp(magnitude, mantissa - exponent));
    return (unsigned short)(sign | (((exponent + bias - 1) << mantissa) + units));
}

/* Element number `at` of an array of that type. */
VOX_INLINE double vox_load(const char *data, int dtype, long long at) {
    if (dtype == VOX_F64) return ((const double *)data)[at];
    if (dtype == VOX_F32) return ((const float *)data)[at];
    const unsigned bits = ((const unsigned short *)data)[at];
    return dtype == VOX_BF16 ? vox_float_from_bits(bits << 16) : vox_widen_f16(bits);
}

/* Rounds once. */
VOX_INLINE void vox_store(char *data, int dtype, long long at, double value) {
    if (dtype == VOX_F64)
        ((double *)data)[at] = value;
    else if (dtype == VOX_F32)
        ((float *)data)[at] = (float)value;
    else
        ((unsigned short *)data)[at] = vox_narrow(value, dtype == VOX_F16 ? 10 : 7);
}

VOX_INLINE long long vox_offset(const vox_view *view, int n, int c, int d, int h, int w) {
    const long long *stride = view->stride;
    return n * stride[0] + c * stride[1] + d * stride[2] + h * stride[3] + w * stride[4];
}

VOX_INLINE double vox_element(const vox_view *view, int n, int c, int d, int h, int w) {
    return vox_load(view->data, view->dtype, vox_offset(view, n, c, d, h, w));
}

VOX_INLINE double vox_activate(double v, int activation, double slope) {
    if (activation == VOX_RELU) return v < 0 ? 0 : v;
    if (activation == VOX_LEAKY_RELU) return v < 0 ? v * slope : v;
    if (activation == VOX_SILU) return v / (1 + exp(-v));
    if (activation == VOX_GELU) return v / 2 * erfc(v * -0.70710678118654752440);
    return v;
}

/* The derivative of SiLU or GELU. */
VOX_INLINE double vox_smooth_slope(double v, int activation) {
    if (activation == VOX_GELU)
        return erfc(v * -0.70710678118654752440) / 2 + v * exp(-v * v / 2) * 0.39894228040143267794;
    const double sigmoid = 1 / (1 + exp(-v));
    return sigmoid * (1 + v * (1 - sigmoid));
}

#endif
