/* Approximate multipliers. With one in an f32 problem, every product goes through its table: the
 * top M mantissa bits of the operands a and b look up the product's mantissa and a carry into its
 * exponent. The operands (a, b) are (x, w) forward, (y, w) in the data gradient and (x, y) in the
 * filter gradient. docs/multiplier.md gives the rules in full.
 *
 * A multiplier is an immutable value. The library keeps each distinct table, 16 KiB, for the life
 * of the process, so there is nothing to free, and equal tables are the same pointer. */
#ifndef VOXDNN_MULTIPLIER_H
#define VOXDNN_MULTIPLIER_H

#include "voxdnn/problem.h"

typedef enum vox_multiplier_design {
    VOX_MULTIPLIER_EXACT,    /* the true product of the truncated operands, truncated */
    VOX_MULTIPLIER_MITCHELL, /* adds the operands' approximate logarithms */
    VOX_MULTIPLIER_MINIMALLY_BIASED,
} vox_multiplier_design;

/* One of the built-in designs, for `bits` mantissa bits from 1 to 7. */
VOX_API vox_status vox_multiplier_generate(vox_multiplier_design design, int bits,
                                           const vox_multiplier **multiplier);

/* Tabulates `product`, which is called with each pair of values in [1, 2) that have `bits` mantissa
 * bits. Its result must lie in [1, 4), and is truncated to `bits` mantissa bits. */
VOX_API vox_status vox_multiplier_from_function(int bits,
                                                float (*product)(float a, float b, void *context),
                                                void *context, const vox_multiplier **multiplier);

/* Reads the contents of a table file: ApproxTrain's 4^M bytes, or its older 128x128 table of 32-bit
 * words in either layout. Any other size, or a stray bit, is refused. */
VOX_API vox_status vox_multiplier_from_bytes(const void *bytes, size_t size,
                                             const vox_multiplier **multiplier);

/* The same from a file. */
VOX_API vox_status vox_multiplier_load(const char *path, const vox_multiplier **multiplier);

/* Writes ApproxTrain's 4^M bytes if they fit in `capacity`. Returns their count. */
VOX_API size_t vox_multiplier_to_bytes(const vox_multiplier *multiplier, void *bytes,
                                       size_t capacity);

/* Writes them to a file. */
VOX_API vox_status vox_multiplier_save(const vox_multiplier *multiplier, const char *path);

/* M, the mantissa bits that it looks at. */
VOX_API int vox_multiplier_bits(const vox_multiplier *multiplier);

/* Its name in problem strings: "exact_7", "mitchell_5", "mbm_7", or "table_" and a hash. */
VOX_API const char *vox_multiplier_name(const vox_multiplier *multiplier);

/* The multiplier of that name. A "table_" one must have been loaded or built in this process. */
VOX_API vox_status vox_multiplier_find(const char *name, const vox_multiplier **multiplier);

/* One product, as a convolution computes it. */
VOX_API float vox_multiplier_product(const vox_multiplier *multiplier, float a, float b);

#endif
