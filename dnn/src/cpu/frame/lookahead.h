/* Loading and storing a tile would leave the arithmetic idle while memory answers. So a task lists
 * the cache lines that it is about to need, and the kernels pause now and then to ask for a few. */
#ifndef VOX_CPU_FRAME_LOOKAHEAD_H
#define VOX_CPU_FRAME_LOOKAHEAD_H

#include "cpu/frame/window.h"

/* Room for the lines of that many bytes of tiles, or 0 if looking ahead would not pay. */
int64_t vox_lookahead_bytes(const vox_geometry *geometry, int64_t tile_bytes);

/* Lists a box of y, or of an operand like it, as far as there is room. */
void vox_look_at_box(vox_lookahead *lines, const vox_operands *operands, vox_role role,
                     const vox_box *box);

/* Lists the part of x that a box of outputs reads. */
void vox_look_at_window(vox_lookahead *lines, const vox_operands *operands, const vox_box *box);

#endif
