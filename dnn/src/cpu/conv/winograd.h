/* What the two Winograd methods share. */
#ifndef VOX_CPU_CONV_WINOGRAD_H
#define VOX_CPU_CONV_WINOGRAD_H

#include "cpu/conv/forward.h"

enum {
    VOX_WINOGRAD_STEPS = 384, /* the most in one product */
    VOX_WINOGRAD_CHAIN = 64,  /* shorter, since the points of a tile on a border cancel in part */
    VOX_PIECE_TAPS = 16 * 27, /* vectors of weights that are transformed together */
};

/* Transforms the outermost axis that has taps, and sums over the others directly. */
extern const vox_method vox_winograd_line;

/* That axis, or -1 if the method does not apply. */
int vox_winograd_line_axis(const vox_geometry *geometry);

/* On fewer than three positions, the points would be twice as large as any output. */
static inline bool vox_suits_winograd(const vox_axis *axis) {
    return axis->taps == 3 && axis->stride == 1 && axis->dilation == 1 &&
           axis->in + axis->frames >= 3;
}

#endif
