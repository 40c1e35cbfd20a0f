/* Tiles: boxes of an operand, held as reals in scratch memory in whatever order suits a kernel.
 * Every type and layout is dealt with here, on the way in and out. */
#ifndef VOX_CPU_FRAME_TILE_H
#define VOX_CPU_FRAME_TILE_H

#include "cpu/frame/geometry.h"

typedef struct vox_tile {
    void *data;
    int64_t pitch[VOX_DIMS];
} vox_tile;

/* A strided copy. Dimensions of size 1 do not count. */
typedef struct vox_region {
    char *memory;
    vox_dtype dtype;
    int64_t size[VOX_DIMS], stride[VOX_DIMS];
    vox_tile tile;
} vox_region;

/* A box of an operand, without the dimensions that the operand lacks. */
vox_region vox_region_of(const vox_operands *operands, vox_role role, const vox_box *box,
                         const vox_tile *tile);

void vox_move_region(const vox_kernels *kernels, const vox_region *region, bool storing);

void vox_load_box(const vox_operands *operands, vox_role role, const vox_box *box,
                  const vox_tile *tile);

void vox_store_box(const vox_operands *operands, vox_role role, const vox_box *box,
                   const vox_tile *tile);

/* Calls `visit` on matrices that make up a region's memory, by rising address. */
void vox_visit_memory(const vox_region *region, void (*visit)(void *context, const vox_move *rows),
                      void *context);

/* What loading or storing a region costs, the memory traffic included. */
double vox_region_cycles(const vox_kernels *kernels, const vox_region *region, bool storing);

/* The part of that which remains if a kernel works on the memory where it lies. */
#define VOX_IN_PLACE_SHARE 0.33

/* The cycles for a box of that size, stored if the pass writes the operand. */
double vox_box_cycles(const vox_geometry *geometry, vox_role role, const int64_t size[VOX_DIMS],
                      const vox_tile *tile);

/* Lays out the axes densely, with positions `pitch` apart. Returns the reals that they take. */
int64_t vox_lay_out_axes(vox_tile *tile, const int64_t size[VOX_AXES], int64_t pitch);

/* At least `count` reals, in whole vectors, and never a multiple of four cache lines, so that rows
 * spread over the cache's sets. It never falls as `count` grows: a smaller box must fit the room
 * that was laid out for a whole one. */
int64_t vox_spread_pitch(const vox_kernels *kernels, int64_t count);

/* Nested loops, of which the last is innermost. */
typedef struct vox_walk {
    int rank;
    int64_t count[VOX_AXES + 1], pitch[VOX_AXES + 1];
} vox_walk;

int64_t vox_walk_length(const vox_walk *walk);

/* Lists the walk's offsets, then VOX_MAX_ITEMS repeats of the last. Returns the walk's length. */
int64_t vox_list_offsets(const vox_walk *walk, int64_t *offsets);

/* Elements, covered by runs of whole vectors. Where rows are short, a run goes on through the gaps
 * between them, and the lanes that fall in a gap compute nothing of use. */
typedef struct vox_cover {
    vox_walk data;               /* the starts of the pieces */
    int64_t pitch[VOX_AXES + 1]; /* of the elements, with the pieces laid end to end */
    int64_t elements;            /* in all pieces */
} vox_cover;

/* Covers a walk whose last pitch is 1 with pieces of `piece` elements. Runs cross only the loops
 * from `outermost` on. */
vox_cover vox_cover_of(const vox_walk *elements, int outermost, int64_t piece);

#endif
