/* A window is the tile of x that a box of outputs reads, with its padding and frames filled in.
 * Kernels find tap t of output o at a sum of two offsets, and never test a bound. */
#ifndef VOX_CPU_FRAME_WINDOW_H
#define VOX_CPU_FRAME_WINDOW_H

#include "cpu/frame/tile.h"

/* An axis is held as one or more phases: evenly spaced positions from different starts. */
typedef struct vox_phases {
    enum { VOX_ONE_PHASE, VOX_PHASE_PER_REMAINDER, VOX_PHASE_PER_TAP } kind;
    int64_t count, length, pitch;
} vox_phases;

typedef struct vox_window {
    vox_tile tile; /* with no data */
    vox_phases phases[VOX_AXES];
    int64_t output_pitch[VOX_AXES];
    int64_t elements; /* 0 if the window is x itself */
} vox_window;

typedef enum vox_window_order {
    VOX_PLANAR,         /* channels first */
    VOX_PLANAR_VECTORS, /* and strided rows split, so that outputs read neighbouring elements */
    VOX_INTERLEAVED,    /* channels last, with no gaps */
    VOX_CHANNEL_VECTORS /* channels last, in whole vectors */
} vox_window_order;

/* Scalars can be read from anywhere, so their window keeps the order of x. */
vox_window_order vox_order_for_scalars(const vox_geometry *geometry, const int64_t size[VOX_DIMS]);

/* The window for boxes up to that size. */
vox_window vox_window_of(const vox_geometry *geometry, const int64_t size[VOX_DIMS],
                         vox_window_order order);

/* True if x holds reals and no output reads padding. */
bool vox_can_read_in_place(const vox_geometry *geometry);

/* x itself, as a window. */
vox_window vox_window_in_place(const vox_geometry *geometry);

/* The offset of a tap along one axis. */
int64_t vox_tap_offset(const vox_geometry *geometry, const vox_window *window, int axis,
                       int64_t tap);

/* The offset of a tap, by its number in row-major order of the axes. */
int64_t vox_numbered_tap_offset(const vox_geometry *geometry, const vox_window *window,
                                int64_t tap);

/* Lists the offsets of the first `taps` taps of one channel after another. */
void vox_list_steps(const vox_geometry *geometry, const vox_window *window, int64_t channels,
                    int64_t taps, int64_t *steps);

/* The offsets of a box's outputs. */
vox_walk vox_output_walk(const vox_window *window, const int64_t size[VOX_AXES]);

/* Fills `scratch` with the box's window and returns it, or returns the place in x. */
void *vox_load_window(const vox_operands *operands, const vox_window *window, const vox_box *box,
                      void *scratch);

double vox_window_cycles(const vox_geometry *geometry, const vox_window *window,
                         const int64_t size[VOX_DIMS]);

#endif
