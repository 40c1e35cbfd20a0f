/* A stage is a window of one plane in shared memory, made of 16-byte units of eight 16-bit values:
 * [piece][octet][row][column phase][column]. Eight units in a row are a wgmma core matrix, so a
 * filter tap is only an offset. Both C11 and CUDA C. */
#ifndef VOX_CUDA_DEVICE_STAGE_CUH
#define VOX_CUDA_DEVICE_STAGE_CUH

#include "ops/conv/conv.cuh"

typedef struct vox_stage {
    /* What it holds. */
    int rows, columns; /* of the plane; `columns` is a multiple of `run` */
    int channels;      /* at most */
    int fold;   /* a unit is `fold` adjacent columns of 8 / fold channels, channels fastest */
    int octets; /* units along the channels */
    int pieces; /* 1, or the 2 or 3 bf16 pieces of an f32 */
    int phases; /* unit column i lies at place i / phases of phase i % phases */
    int ragged; /* a fetch may find fewer than `channels` */
    int row_padding, column_padding;
    /* How it is read. A thread takes `run` columns of one octet at a time. */
    int threads, run;
    int along_width;  /* the width, and not the channels, is the tensor's inner axis */
    int vector;       /* elements in one access along the inner axis */
    int asynchronous; /* copied without passing through registers */
    int wide;         /* offsets within a window's planes need 64 bits */
    /* Where it lies, in units. */
    int phase_pitch, row_pitch, octet_pitch, piece_pitch;
    /* If not 0, each place holds 2^swizzle octets side by side, in wgmma's swizzled layout of that
     * width. The phase and row pitches then count places. */
    int swizzle;
} vox_stage;

/* One thread's share of one round of loading. */
typedef struct vox_stage_item {
    int octet, row, column;
} vox_stage_item;

/* Items follow the tensor's inner axis, so that a warp's accesses coalesce. */
VOX_INLINE vox_stage_item vox_stage_item_at(vox_stage stage, unsigned number) {
    const unsigned runs = stage.columns / stage.run;
    const unsigned in_plane = stage.along_width ? number : number / stage.octets;
    const vox_stage_item item = {
        (int)(stage.along_width ? number / (runs * stage.rows) : number % stage.octets),
        (int)(in_plane / runs % stage.rows), (int)(in_plane % runs * stage.run)};
    return item;
}

/* The place, in units, of a unit of the first piece. `column` counts units. */
VOX_INLINE int vox_stage_place(vox_stage stage, int octet, int row, unsigned column) {
    const int place = row * stage.row_pitch +
                      (int)(column % stage.phases * stage.phase_pitch + column / stage.phases);
    return (octet >> stage.swizzle) * stage.octet_pitch + (place << stage.swizzle) +
           (octet & ((1 << stage.swizzle) - 1));
}

/* Where the unit of that place is kept, if the stage starts at a multiple of 8 << swizzle units. */
VOX_INLINE int vox_stage_swizzled(vox_stage stage, int place) {
    return place ^ (place >> 3 & ((1 << stage.swizzle) - 1));
}

#endif
