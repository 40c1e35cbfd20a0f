/* Reads a convolution's problem string. */
#include <stdio.h>
#include <string.h>

#include "ops/conv/conv.h"
#include "ops/text/reader.h"
#include "voxdnn/multiplier.h"

// clang-format off
enum key {
    C, K, IN, FILTER, N, GROUPS, STRIDE, DILATION, PAD, PADDING, DTYPE, LAYOUT, PASS, MODE, FRAMES,
    OUT_DTYPE, SCALE, BIAS, RESIDUAL, FILTER_GROUP_STRIDE, MULTIPLIER
};
static const char *const keys[] = {
    "c", "k", "in", "filter", "n", "groups", "stride", "dilation", "pad", "padding", "dtype",
    "layout", "pass", "mode", "frames", "out_dtype", "scale", "bias", "residual",
    "filter_group_stride", "multiplier", "activation", "slope", "align",
    "x_strides", "w_strides", "y_strides", "scale_strides", "bias_strides", "residual_strides",
    "frames_strides",
    "x_align", "w_align", "y_align", "scale_align", "bias_align", "residual_align", "frames_align",
    NULL
};
// clang-format on

static bool fits_axes(vox_reader *r, int key, int count) {
    if (count != 1 && count != r->rank)
        vox_reject(r, key, "give one value, or one for each axis of in");
    return !r->status;
}

static void read_per_axis(vox_reader *r, int key, int64_t values[3], int64_t after[3]) {
    if (!r->value[key]) return;
    int64_t first[3], second[3];
    const int count = vox_read_list(r, key, 3, first, after ? second : NULL);
    if (!fits_axes(r, key, count)) return;
    for (int i = 0; i < r->rank; i++) {
        values[3 - r->rank + i] = first[i % count];
        if (after) after[3 - r->rank + i] = second[i % count];
    }
}

static void read_padding(vox_reader *r, vox_padding padding[3]) {
    if (!r->value[PADDING]) return;
    char copy[VOX_PROBLEM_TEXT], *rest = copy;
    snprintf(copy, sizeof copy, "%s", r->value[PADDING]);
    int modes[4], count = 0;
    do
        modes[count++] =
            vox_choose_word(r, PADDING, vox_trimmed(strsep(&rest, "/x")), vox_padding_words);
    while (rest && count < 4);
    if (!fits_axes(r, PADDING, count)) return;
    for (int i = 0; i < r->rank; i++) padding[3 - r->rank + i] = (vox_padding)modes[i % count];
}

static void read_geometry(vox_reader *r, vox_problem *p, vox_dtype dtype, vox_layout layout) {
    int64_t x[5] = {vox_read_size(r, N, 1), vox_read_size(r, C, 0), 1, 1, 1};
    p->groups = vox_read_size(r, GROUPS, 1);
    if (p->groups < 1) vox_reject(r, GROUPS, "must be at least 1");
    if (r->status || p->groups < 1) return;
    int64_t w[5] = {vox_read_size(r, K, 0), x[1] / p->groups, 1, 1, 1};
    if (x[1] % p->groups || w[0] % p->groups) vox_reject(r, GROUPS, "must divide both c and k");
    r->rank = vox_read_input(r, IN, x + 2);
    read_per_axis(r, FILTER, w + 2, NULL);
    for (int axis = 2; axis < 5; axis++) w[axis] = vox_checked_size(r, FILTER, w[axis]);
    read_per_axis(r, STRIDE, p->stride, NULL);
    read_per_axis(r, DILATION, p->dilation, NULL);
    read_per_axis(r, PAD, p->pad_before, p->pad_after);
    read_padding(r, p->padding);
    p->operand[VOX_X] = vox_tensor_dense(dtype, layout, x);
    p->operand[VOX_W] = vox_tensor_dense(dtype, layout, w);
    int64_t y[5];
    if (!r->status) r->status = vox_problem_y_size(p, y);
    if (!r->status) p->operand[VOX_Y] = vox_tensor_dense(dtype, layout, y);
}

static void read_extras(vox_reader *r, vox_problem *p, vox_dtype dtype, vox_layout layout) {
    vox_tensor *output = &p->operand[vox_problem_output(p)];
    output->dtype = vox_read_dtype(r, OUT_DTYPE, dtype);
    const int64_t *x = p->operand[VOX_X].size;
    const int64_t channels[5] = {
        1, p->operand[p->pass == VOX_BACKWARD_DATA ? VOX_X : VOX_Y].size[1], 1, 1, 1};
    const int64_t frames[5] = {x[0], x[1], vox_read_size(r, FRAMES, 0), x[3], x[4]};
    const struct {
        vox_role role;
        vox_dtype dtype;
        const int64_t *size;
    } extras[] = {
        {VOX_SCALE, vox_read_presence(r, SCALE, dtype), channels},
        {VOX_BIAS, vox_read_presence(r, BIAS, dtype), channels},
        {VOX_RESIDUAL, vox_read_presence(r, RESIDUAL, output->dtype), output->size},
        {VOX_FRAMES, r->value[FRAMES] ? dtype : VOX_ABSENT, frames},
    };
    for (size_t i = 0; i < sizeof extras / sizeof *extras; i++)
        if (extras[i].dtype)
            p->operand[extras[i].role] = vox_tensor_dense(extras[i].dtype, layout, extras[i].size);
    vox_read_activation(r, p);
}

static void read_problem(vox_reader *r, vox_problem *p) {
    const vox_dtype dtype = vox_read_dtype(r, DTYPE, VOX_F32);
    const vox_layout layout = vox_read_layout(r, LAYOUT);
    p->pass = (vox_pass)vox_read_word(r, PASS, vox_pass_words);
    p->mode = (vox_mode)vox_read_word(r, MODE, vox_mode_words);
    read_geometry(r, p, dtype, layout);
    if (r->status) return;
    read_extras(r, p, dtype, layout);
    vox_read_views(r, p);
    p->has_filter_group_stride = r->value[FILTER_GROUP_STRIDE] != NULL;
    if (p->has_filter_group_stride)
        vox_read_list(r, FILTER_GROUP_STRIDE, 1, &p->filter_group_stride, NULL);
    if (r->value[MULTIPLIER] && !r->status)
        r->status = vox_multiplier_find(r->value[MULTIPLIER], &p->multiplier);
}

vox_status vox_conv_parse(const char *text, const char *overrides, vox_problem *problem) {
    vox_reader r = {keys};
    *problem = vox_problem_default();
    if (!vox_reader_open(&r, text, overrides, FILTER + 1, "a problem needs c, k, in and filter"))
        read_problem(&r, problem);
    return r.status;
}
