/* Leaves to Winograd's method only the sums that it gets right, and computes the rest directly.
 *
 * The transforms mix a window's values and taps, so every value meets the largest weight M. The
 * rounding error therefore scales with M * A, where A is the sum of |x| over the window. That of a
 * direct sum scales with S, the sum of |w x|. The guard proves S >= M * A / 1024 without computing
 * S. For a threshold T, let a weight's lack be max(0, 1 - |w| / T). By Cauchy and Schwarz,
 *
 *   S >= T * (A - sqrt(L * Q)),
 *
 * where L is the sum of the squared lacks and Q that of the squared values. So it is enough that
 * the window's spread A^2 / Q, about the number of values that matter in it, reaches a figure that
 * depends on the weights alone. Packing works that out for each panel and chunk of channels.
 *
 * The choice for a sum depends on nothing outside its window. A weight of zero rules the method
 * out, so that the data under it cannot change even the rounding. A window of zeros, or one that
 * holds a NaN, suits any weights that the method takes at all. */
#ifndef VOX_CPU_CONV_WINOGRAD_GUARD_H
#define VOX_CPU_CONV_WINOGRAD_GUARD_H

#include "cpu/conv/methods/forward.h"

enum { VOX_PIECE_TAPS = 16 * 27 }; /* vectors of weights that are transformed together */

/* A method's `panel_elements`: the points, then reals that hold the needed spreads. */
int64_t vox_guarded_panel_elements(const vox_forward *plan, int64_t channels);

/* From point to point, in a panel. */
int64_t vox_point_pitch(const vox_forward *plan);

/* Transforms a box of one vector of filters, which `tile` holds, into their place in a panel. The
 * box begins `done` channels into a chunk of `channels`, which begins at the panel's `start`. */
typedef void vox_piece_transform(const vox_forward *plan, const vox_box *box, const vox_tile *tile,
                                 void *panel, int64_t start, int64_t done, int64_t channels);

/* A method's `pack`, for a whole chunk. `tile` gives the pitches for one vector of filters, and
 * must leave no gaps. */
void vox_pack_guarded(const vox_forward *plan, const vox_operands *operands, const vox_box *box,
                      void *panel, int64_t start, vox_tile tile, vox_piece_transform *transform);

/* For a method's `lay_out`. `size` is that of the largest box, in whole tiles. */
void vox_lay_out_guard(vox_forward *plan, const int64_t size[VOX_DIMS]);

typedef struct vox_guard {
    const vox_task *task;
    vox_range spreads;
    bool any_transformed, any_direct;
} vox_guard;

/* Starts a chunk, once the task's window is loaded. That lacks the first `skipped` planes of axis
 * 1, and any past its length, which must all be zeros. */
vox_guard vox_begin_guard(vox_task *task, int64_t skipped);

/* True if any sum of the panel is left to the transforms. */
bool vox_wants_transforms(const vox_guard *guard, int64_t filter);

/* Replaces the chunk's part of the other sums with a direct one. */
void vox_end_guard(const vox_guard *guard);

#endif
