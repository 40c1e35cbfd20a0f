/* Writes a convolution's problem string. */
#include <inttypes.h>
#include <stdio.h>

#include "ops/conv/conv.h"
#include "ops/text/writer.h"
#include "voxdnn/multiplier.h"

static bool all_equal(const int64_t *values, int count) {
    return values[0] == values[count / 2] && values[0] == values[count - 1];
}

static void put_steps(vox_writer *out, const char *key, const int64_t *values, int rank) {
    if (!all_equal(values, rank))
        vox_put_list(out, key, values, rank);
    else if (values[0] != 1)
        vox_put_list(out, key, values, 1);
}

/* The first spatial axis that does anything. */
static int first_axis(const vox_problem *p) {
    int axis = 0;
    while (axis < 2 && p->operand[VOX_X].size[2 + axis] == 1 &&
           p->operand[VOX_W].size[2 + axis] == 1 && p->stride[axis] == 1 &&
           p->dilation[axis] == 1 && !p->pad_before[axis] && !p->pad_after[axis] &&
           p->padding[axis] == VOX_PAD_ZEROS)
        axis++;
    return axis;
}

static void put_padding(vox_writer *out, const vox_problem *p, int first) {
    const int rank = 3 - first;
    const bool one_pad =
        all_equal(p->pad_before + first, rank) && all_equal(p->pad_after + first, rank);
    if (!one_pad || p->pad_before[2] || p->pad_after[2])
        for (int axis = one_pad ? 2 : first, start = axis; axis < 3; axis++) {
            vox_put(out, "%s%" PRId64, axis == start ? ",pad=" : "x", p->pad_before[axis]);
            if (p->pad_after[axis] != p->pad_before[axis])
                vox_put(out, ":%" PRId64, p->pad_after[axis]);
        }
    const int64_t modes[] = {p->padding[0], p->padding[1], p->padding[2]};
    const bool one_mode = all_equal(modes + first, rank);
    if (!one_mode || modes[2] != VOX_PAD_ZEROS)
        for (int axis = one_mode ? 2 : first, start = axis; axis < 3; axis++)
            vox_put(out, "%s%s", axis == start ? ",padding=" : "/", vox_padding_words[modes[axis]]);
}

size_t vox_conv_format(const vox_problem *p, char *text, size_t capacity) {
    const vox_tensor *x = &p->operand[VOX_X], *w = &p->operand[VOX_W];
    const vox_layout layout = vox_nearest_layout(p);
    const int first = first_axis(p), rank = 3 - first;
    vox_writer out = {.length = 0};
    vox_put(&out, "n=%" PRId64 ",c=%" PRId64 ",k=%" PRId64, x->size[0], x->size[1], w->size[0]);
    vox_put_list(&out, ",in", x->size + 2 + first, rank);
    vox_put_list(&out, ",filter", w->size + 2 + first, rank);
    put_steps(&out, ",stride", p->stride + first, rank);
    put_steps(&out, ",dilation", p->dilation + first, rank);
    put_padding(&out, p, first);
    put_steps(&out, ",groups", &p->groups, 1);
    vox_put(&out, ",dtype=%s,layout=%s,pass=%s", vox_dtype_words[vox_input_dtype(p)],
            vox_layout_words[layout], vox_pass_words[p->pass]);
    if (p->mode) vox_put(&out, ",mode=%s", vox_mode_words[p->mode]);
    if (p->operand[VOX_FRAMES].dtype)
        vox_put_list(&out, ",frames", &p->operand[VOX_FRAMES].size[2], 1);
    if (p->multiplier) vox_put(&out, ",multiplier=%s", vox_multiplier_name(p->multiplier));
    vox_put_epilogue(&out, p, p->operand[vox_problem_output(p)].dtype);
    vox_put_views(&out, p, layout);
    if (p->has_filter_group_stride)
        vox_put_list(&out, ",filter_group_stride", &p->filter_group_stride, 1);
    return (size_t)snprintf(text, capacity, "%s", out.text);
}
