/* One axis of a channel-wise pass, for host and kernels. With tap t, output o reads the source at
 *
 *   (o * down + t * dilation - pad) / up
 *
 * if that is a whole number. A forward pass has down = stride and up = 1. A data gradient has
 * down = 1, up = stride and its taps reversed, and so multiplies no inserted zeros. */
#ifndef VOX_CUDA_CONV_CHANWISE_AXIS_CUH
#define VOX_CUDA_CONV_CHANWISE_AXIS_CUH

#include "cuda/device/divisor.cuh"

typedef struct chanwise_axis {
    int taps, down, up, dilation, pad;
} chanwise_axis;

/* The first source index that outputs from 0 on can read. */
VOX_CONSTEXPR int first_source(chanwise_axis axis) { return ceil_div(-axis.pad, axis.up); }

/* How far the source moves over `outputs` outputs, a multiple of `up`. */
VOX_CONSTEXPR int advance(chanwise_axis axis, int outputs) { return outputs / axis.up * axis.down; }

/* How many source indices, from first_source on, the first `outputs` outputs read. */
VOX_CONSTEXPR int reach(chanwise_axis axis, int outputs) {
    const int last = (outputs - 1) * axis.down + (axis.taps - 1) * axis.dilation - axis.pad;
    return floor_div(last, axis.up) - first_source(axis) + 1;
}

/* What an output reads with a tap, counted from first_source, or -1. */
VOX_CONSTEXPR int source_at(chanwise_axis axis, int output, int tap) {
    const int position = output * axis.down + tap * axis.dilation - axis.pad;
    return position % axis.up ? -1 : position / axis.up - first_source(axis);
}

/* The tap with which an output reads that source, or -1. */
VOX_CONSTEXPR int tap_at(chanwise_axis axis, int output, int source) {
    const int span = (source + first_source(axis)) * axis.up + axis.pad - output * axis.down;
    const int tap = span / axis.dilation;
    return span >= 0 && span % axis.dilation == 0 && tap < axis.taps ? tap : -1;
}

/* The steps of a walk along the axis from an output's first term to its last. A step takes `down`
 * source planes and completes `up` output planes. */
VOX_CONSTEXPR int lag_of(chanwise_axis axis) { return (reach(axis, axis.up) - 1) / axis.down; }

/* The axis with only `taps` of its taps. */
VOX_CONSTEXPR chanwise_axis with_taps(chanwise_axis axis, int taps) {
    axis.taps = taps;
    return axis;
}

#endif
