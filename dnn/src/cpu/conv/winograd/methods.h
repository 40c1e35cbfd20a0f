/* What the two Winograd methods share. */
#ifndef VOX_CPU_CONV_WINOGRAD_METHODS_H
#define VOX_CPU_CONV_WINOGRAD_METHODS_H

#include "cpu/conv/winograd/guard.h"

enum {
    VOX_WINOGRAD_STEPS = 384, /* the most in one product */
    VOX_WINOGRAD_CHAIN = 64,  /* shorter, since the points of a tile on a border cancel in part */
};

/* The part of `begin` that is the same for both. */
static inline void vox_begin_winograd(vox_forward *p, int64_t points, int64_t direct_taps) {
    const vox_geometry *g = &p->geometry;
    p->shape = vox_choose_shape(g->kernels, VOX_PACKED_VECTORS, g->size[VOX_FILTER], 24);
    p->panel_width = vox_panel_width(g->kernels, p->shape);
    p->packs_chunks = true;
    p->points = points;
    p->direct_taps = direct_taps;
    /* The sizes settle the chunks of channels, and those of 1 which axes are the finest. */
    p->attributes = VOX_ACCURACY_DEPEND_ON_BATCH | VOX_USABLE_DEPEND_ON_SHAPE;
    p->tiling.most[VOX_GROUP] = 1;
    p->tiling.most[VOX_CHANNEL] = VOX_WINOGRAD_STEPS / direct_taps;
}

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
