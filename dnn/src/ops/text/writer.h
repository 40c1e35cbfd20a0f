/* Writes problem strings. A key at its default is left out, but for dtype, layout and pass. The
 * stride of an axis of size 1 addresses nothing, so it never makes a tensor count as a view. */
#ifndef VOX_OPS_TEXT_WRITER_H
#define VOX_OPS_TEXT_WRITER_H

#include "ops/text/words.h"
#include "planner/operation.h"

typedef struct vox_writer {
    char text[VOX_PROBLEM_TEXT];
    int length;
} vox_writer;

void vox_put(vox_writer *out, const char *format, ...) VOX_PRINTF(2, 3);
void vox_put_list(vox_writer *out, const char *key, const int64_t *values, int count);

/* The fewest digits that read back as the same number, with a point whatever the locale. */
void vox_put_number(vox_writer *out, const char *key, double number);

/* The output's type, and the scale, bias, residual and activation. */
void vox_put_epilogue(vox_writer *out, const vox_problem *p, vox_dtype output);

vox_layout vox_nearest_layout(const vox_problem *p);

/* Each operand's strides and alignment, where the layout does not give them. */
void vox_put_views(vox_writer *out, const vox_problem *p, vox_layout layout);

#endif
