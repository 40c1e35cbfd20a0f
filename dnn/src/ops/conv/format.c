/* Writes problem strings. A key at its default is left out, but for dtype, layout and pass. The
 * stride of an axis of size 1 addresses nothing, so it never makes a tensor count as a view. */
#include <inttypes.h>
#include <locale.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "ops/conv/conv.h"
#include "ops/conv/words.h"
#include "voxdnn/multiplier.h"

const char *const vox_pass_words[] = {"fwd", "bwd_data", "bwd_filter", NULL};
const char *const vox_dtype_words[] = {"no", "f16", "bf16", "f32", "f64", NULL};
const char *const vox_layout_words[] = {"ncdhw", "ndhwc", "nchw", "nhwc", NULL};
const char *const vox_mode_words[] = {"correlate", "convolve", NULL};
const char *const vox_padding_words[] = {"zeros", "replicate", "reflect", "circular", NULL};
const char *const vox_activation_words[] = {"identity", "relu", "leaky_relu", "silu", "gelu", NULL};

typedef struct writer {
    char text[VOX_PROBLEM_TEXT];
    int length;
} writer;

VOX_PRINTF(2, 3) static void put(writer *out, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    out->length +=
        vsnprintf(out->text + out->length, sizeof out->text - out->length, format, arguments);
    va_end(arguments);
}

static void put_list(writer *out, const char *key, const int64_t *values, int count) {
    put(out, "%s=", key);
    for (int i = 0; i < count; i++) put(out, "%s%" PRId64, i ? "x" : "", values[i]);
}

static bool all_equal(const int64_t *values, int count) {
    return values[0] == values[count / 2] && values[0] == values[count - 1];
}

static void put_steps(writer *out, const char *key, const int64_t *values, int rank) {
    if (!all_equal(values, rank))
        put_list(out, key, values, rank);
    else if (values[0] != 1)
        put_list(out, key, values, 1);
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

static void put_padding(writer *out, const vox_problem *p, int first) {
    const int rank = 3 - first;
    const bool one_pad =
        all_equal(p->pad_before + first, rank) && all_equal(p->pad_after + first, rank);
    if (!one_pad || p->pad_before[2] || p->pad_after[2])
        for (int axis = one_pad ? 2 : first, start = axis; axis < 3; axis++) {
            put(out, "%s%" PRId64, axis == start ? ",pad=" : "x", p->pad_before[axis]);
            if (p->pad_after[axis] != p->pad_before[axis])
                put(out, ":%" PRId64, p->pad_after[axis]);
        }
    const int64_t modes[] = {p->padding[0], p->padding[1], p->padding[2]};
    const bool one_mode = all_equal(modes + first, rank);
    if (!one_mode || modes[2] != VOX_PAD_ZEROS)
        for (int axis = one_mode ? 2 : first, start = axis; axis < 3; axis++)
            put(out, "%s%s", axis == start ? ",padding=" : "/", vox_padding_words[modes[axis]]);
}

/* The fewest digits that read back as the same number, with a point whatever the locale. */
static void put_slope(writer *out, double slope) {
    const locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    const locale_t previous = uselocale(plain);
    char digits[32];
    for (int count = 1; count <= 17; count++) {
        snprintf(digits, sizeof digits, "%.*g", count, slope);
        if (strtod(digits, NULL) == slope) break;
    }
    uselocale(previous);
    if (plain) freelocale(plain);
    put(out, ",slope=%s", digits);
}

static void put_epilogue(writer *out, const vox_problem *p) {
    const vox_dtype output = p->operand[vox_problem_output(p)].dtype;
    if (output != vox_input_dtype(p)) put(out, ",out_dtype=%s", vox_dtype_words[output]);
    for (int role = VOX_SCALE; role <= VOX_BIAS; role++)
        if (p->operand[role].dtype)
            put(out, ",%s=%s", vox_role_name(p, role), vox_dtype_words[p->operand[role].dtype]);
    if (p->operand[VOX_RESIDUAL].dtype) put(out, ",residual=yes");
    if (p->activation) put(out, ",activation=%s", vox_activation_words[p->activation]);
    if (p->activation == VOX_LEAKY_RELU) put_slope(out, p->slope);
}

/* How far the operands are from a layout. Axes of size 1 only break ties. */
static int distance(const vox_problem *p, vox_layout layout) {
    int sum = 0;
    for (int role = 0; role < VOX_NAMED_ROLES; role++) {
        const vox_tensor *tensor = &p->operand[role];
        if (!tensor->dtype) continue;
        const vox_tensor dense = vox_tensor_dense(tensor->dtype, layout, tensor->size);
        if (!vox_tensor_is_dense(tensor, layout)) sum += role == VOX_W ? 100 : 200;
        for (int axis = 0; axis < 5; axis++) sum += dense.stride[axis] != tensor->stride[axis];
    }
    return sum;
}

static void put_views(writer *out, const vox_problem *p, vox_layout layout) {
    const vox_layout other = layout == VOX_NCDHW ? VOX_NDHWC : VOX_NCDHW;
    for (int role = 0; role < VOX_NAMED_ROLES; role++) {
        const vox_tensor *tensor = &p->operand[role];
        if (!tensor->dtype) continue;
        if (!vox_tensor_is_dense(tensor, layout)) {
            put(out, ",%s", vox_role_name(p, role));
            if (vox_tensor_is_dense(tensor, other))
                put(out, "_strides=%s", vox_layout_words[other]);
            else
                put_list(out, "_strides", tensor->stride, 5);
        }
        if (tensor->alignment != VOX_DEFAULT_ALIGNMENT)
            put(out, ",%s_align=%d", vox_role_name(p, role), tensor->alignment);
    }
    if (p->has_filter_group_stride)
        put_list(out, ",filter_group_stride", &p->filter_group_stride, 1);
}

size_t vox_conv_format(const vox_problem *p, char *text, size_t capacity) {
    const vox_tensor *x = &p->operand[VOX_X], *w = &p->operand[VOX_W];
    const vox_layout layout =
        distance(p, VOX_NDHWC) < distance(p, VOX_NCDHW) ? VOX_NDHWC : VOX_NCDHW;
    const int first = first_axis(p), rank = 3 - first;
    writer out = {.length = 0};
    put(&out, "n=%" PRId64 ",c=%" PRId64 ",k=%" PRId64, x->size[0], x->size[1], w->size[0]);
    put_list(&out, ",in", x->size + 2 + first, rank);
    put_list(&out, ",filter", w->size + 2 + first, rank);
    put_steps(&out, ",stride", p->stride + first, rank);
    put_steps(&out, ",dilation", p->dilation + first, rank);
    put_padding(&out, p, first);
    put_steps(&out, ",groups", &p->groups, 1);
    put(&out, ",dtype=%s,layout=%s,pass=%s", vox_dtype_words[vox_input_dtype(p)],
        vox_layout_words[layout], vox_pass_words[p->pass]);
    if (p->mode) put(&out, ",mode=%s", vox_mode_words[p->mode]);
    if (p->operand[VOX_FRAMES].dtype) put_list(&out, ",frames", &p->operand[VOX_FRAMES].size[2], 1);
    if (p->multiplier) put(&out, ",multiplier=%s", vox_multiplier_name(p->multiplier));
    put_epilogue(&out, p);
    put_views(&out, p, layout);
    return (size_t)snprintf(text, capacity, "%s", out.text);
}
