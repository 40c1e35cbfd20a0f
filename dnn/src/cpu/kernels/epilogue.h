/* Scale, bias, residual and activation on a tile of sums. See vox_epilogue. */
#ifndef VOX_CPU_KERNELS_EPILOGUE_H
#define VOX_CPU_KERNELS_EPILOGUE_H

#include "cpu/kernels/product.h"
#include "naive/conv.cuh"

#if REAL_BYTES == 4
INLINE vector polynomial(vector x, const float *coefficients, int count) {
    vector value = splat(coefficients[0]);
    UNROLLED for (int i = 1; i < count; i++) value = multiply_add(value, x, splat(coefficients[i]));
    return value;
}

/* e^x for x <= 0, and 0 where that would be subnormal. */
INLINE vector exp_negative(vector x) {
    static const float taylor[] = {1.F / 5040, 1.F / 720, 1.F / 120, 1.F / 24, 1.F / 6, 0.5F, 1, 1};
    const float to_integer = 0x1.8p23F; /* adding it leaves a whole number in the low bits */
    const vector shifted = multiply_add(x, splat((float)M_LOG2E), splat(to_integer));
    const vector twos = shifted - to_integer;
    /* ln 2 in two parts, of which the first is short enough to multiply exactly. */
    const vector rest =
        multiply_add(twos, splat(2.12194440e-4F), multiply_add(twos, splat(-0.693359375F), x));
    const vector power = (vector)(((words)shifted + 127) << 23);
    return select_lanes((words)(x < -87.F), splat(0), polynomial(rest, taylor, 8) * power);
}

INLINE vector silu(vector v) {
    const vector e = exp_negative(-magnitude(v));
    return select_lanes((words)(v < 0), v * e, v) / (1 + e);
}

/* The normal tail beyond |v| is t p(t) exp(-v^2 / 2) with t = 1 / (1 + 0.3 |v|), where p is a
 * least-squares fit with a relative error below 1e-7 for |v| <= 14. */
INLINE vector normal_below(vector v) {
    static const float fit[] = {-0.0208758544F, 0.113794371F,  -0.231373861F, 0.195941716F,
                                -0.0828227848F, 0.0979435667F, 0.0777876675F, 0.110360451F,
                                0.119557321F,   0.119687401F};
    const vector t = 1 / multiply_add(magnitude(v), splat(0.3F), splat(1));
    const vector tail =
        t * polynomial(t, fit, sizeof fit / sizeof *fit) * exp_negative(v * v * -0.5F);
    return select_lanes((words)(v < 0), tail, 1 - tail);
}
#endif

INLINE vector activate(vector v, vox_activation activation, double slope) {
    if (activation == VOX_IDENTITY) return v;
    if (activation == VOX_RELU) return select_lanes((words)(v < 0), splat(0), v);
    if (activation == VOX_LEAKY_RELU) return select_lanes((words)(v < 0), v * (real)slope, v);
#if REAL_BYTES == 4
    return activation == VOX_SILU ? silu(v) : v * normal_below(v);
#else
    for (int lane = 0; lane < LANES; lane++) v[lane] = vox_activate(v[lane], activation, slope);
    return v;
#endif
}

/* The derivative of SiLU or GELU. */
INLINE vector smooth_slope(vector v, vox_activation activation) {
#if REAL_BYTES == 4
    if (activation == VOX_GELU)
        return normal_below(v) + v * exp_negative(v * v * -0.5F) * 0.398942280F;
    const vector e = exp_negative(-magnitude(v)), larger_side = 1 / (1 + e),
                 smaller_side = e * larger_side;
    return select_lanes((words)(v < 0), smaller_side, larger_side) + v * larger_side * smaller_side;
#else
    for (int lane = 0; lane < LANES; lane++) v[lane] = vox_smooth_slope(v[lane], activation);
    return v;
#endif
}

KERNEL void epilogue(const vox_epilogue *given) {
    const vox_epilogue job = *given;
    const real *scale = job.scale, *bias = job.bias, *residual = job.residual;
    for (int64_t row = 0; row < job.rows; row++)
        for (int64_t column = 0; column < job.columns; column += LANES) {
            const int64_t at = row * job.pitch + column, channel = job.channels_last ? column : row;
            vector v = load((real *)job.sums + at);
            if (scale) v *= operand(scale + channel, job.channels_last);
            if (bias) v += operand(bias + channel, job.channels_last);
            if (residual) v += load(residual + at);
            store((real *)job.sums + at, activate(v, job.activation, job.slope));
        }
}

#endif
