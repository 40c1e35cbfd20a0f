/* Problems are drawn from families like those of real networks, since uniform draws would almost
 * never suit a tuned kernel, and from one family in which anything goes. */
#include "support/draw.h"

#include <math.h>

#include "naive/sampling.cuh"
#include "ops/conv/conv.h"
#include "voxdnn/multiplier.h"

typedef enum family { NARROW, WIDE, CHANWISE, GROUPED, PATCH, SIGNAL, ANYTHING } family;

/* What the seed of constants settles, beside the problem's own fields. */
typedef struct layer {
    family family;
    int c, k; /* per group */
    int rank, taps[3];
    int width_step; /* widths are multiples of this, so that rows stay aligned */
    vox_dtype dtype;
    vox_layout layout;
} layer;

uint64_t vox_throw(vox_dice *dice) { return vox_random_bits(dice->seed, dice->throws++); }

int vox_between(vox_dice *dice, int least, int most) {
    return least + (int)(vox_throw(dice) % (uint64_t)(most - least + 1));
}

double vox_uniform(vox_dice *dice) { return ldexp((double)(vox_throw(dice) >> 11), -53); }

static int draw_width(vox_dice *d, family f) {
    switch (f) {
    case NARROW: return ONE_OF(d, 1, 2, 3, 4, 8, 8, 16, 16, 24, 32, 32, 32, 45, 48, 54, 64, 64, 96);
    case WIDE: return ONE_OF(d, 64, 72, 96, 128, 128, 144, 192, 256, 320);
    case GROUPED: return ONE_OF(d, 2, 3, 4, 4, 8, 16, 16, 32);
    case PATCH: return ONE_OF(d, 3, 8, 16, 24, 32, 54, 64, 128, 200);
    case ANYTHING: return vox_between(d, 1, 20);
    default: return 1;
    }
}

static void draw_channels(vox_dice *d, layer *l, vox_problem *p) {
    l->c = draw_width(d, l->family);
    l->k = vox_one_in(d, 3) ? l->c : draw_width(d, l->family);
    if (l->family == CHANWISE) {
        p->groups = ONE_OF(d, 2, 3, 8, 16, 17, 24, 32, 32, 48, 54, 64, 74, 136);
        l->k = ONE_OF(d, 1, 1, 1, 1, 2, 3);
    }
    if (l->family == GROUPED) p->groups = ONE_OF(d, 2, 3, 4, 8, 16, 32);
    if (l->family == ANYTHING) p->groups = ONE_OF(d, 1, 1, 2, 3);
}

static int draw_taps(vox_dice *d, const layer *l, int axis, int usual) {
    if (l->family == ANYTHING) return vox_between(d, 1, 5);
    if (l->family == SIGNAL) return vox_between(d, 1, l->rank == 1 ? 101 : l->rank == 2 ? 31 : 7);
    if (l->family == PATCH && axis == 0) return usual > 2 ? 2 : usual;
    if (l->family == PATCH) return usual;
    return vox_one_in(d, axis ? 8 : 4) ? ONE_OF(d, 1, 1, 3) : usual;
}

static void draw_padding(vox_dice *d, const layer *l, vox_problem *p, int axis, int style) {
    const int reach = (l->taps[axis] - 1) * (int)p->dilation[axis];
    if (l->family == PATCH || style == 0) return;
    p->pad_before[axis] = reach / 2;
    p->pad_after[axis] = reach - reach / 2;
    if (style == 1 && axis == 0) { /* causal */
        p->pad_before[0] = reach;
        p->pad_after[0] = 0;
    }
    if (style == 2 || l->family == ANYTHING) {
        p->pad_before[axis] = vox_between(d, 0, reach + 1);
        p->pad_after[axis] = vox_between(d, -1, reach + 1);
    }
}

/* Now and then one axis is padded so far that its input repeats several times. */
static void draw_padding_modes(vox_dice *d, const layer *l, vox_problem *p) {
    for (int axis = 3 - l->rank; axis < 3; axis++)
        p->padding[axis] = (vox_padding)vox_between(d, VOX_PAD_ZEROS, VOX_PAD_CIRCULAR);
    if (!vox_one_in(d, 2)) return;
    const int axis = vox_between(d, 3 - l->rank, 2);
    p->padding[axis] = ONE_OF(d, VOX_PAD_REFLECT, VOX_PAD_CIRCULAR);
    p->pad_before[axis] += vox_between(d, 0, 5);
    p->pad_after[axis] += vox_between(d, 0, 5);
}

static void draw_window(vox_dice *d, layer *l, vox_problem *p) {
    l->rank = l->family == SIGNAL ? vox_between(d, 1, 3) : ONE_OF(d, 3, 3, 3, 3, 3, 3, 2, 2, 1);
    int usual = l->family == PATCH ? ONE_OF(d, 1, 1, 1, 2, 2, 4, 7) : 3;
    if (l->family != PATCH && l->c * l->k <= 256) usual = ONE_OF(d, 3, 3, 3, 3, 2, 4, 5, 5, 7);
    const int stride = ONE_OF(d, 1, 1, 1, 1, 2, 2), style = vox_between(d, 0, 6);
    const int dilation = l->family != PATCH && vox_one_in(d, 10) ? 2 : 1;
    for (int axis = 3 - l->rank; axis < 3; axis++) {
        l->taps[axis] = draw_taps(d, l, axis, usual);
        p->stride[axis] = axis == 0 && vox_one_in(d, 2) ? 1 : stride;
        p->dilation[axis] = dilation;
        if (l->family == PATCH) p->stride[axis] = l->taps[axis];
        if (l->family == ANYTHING) {
            p->stride[axis] = ONE_OF(d, 1, 1, 2, 3);
            p->dilation[axis] = ONE_OF(d, 1, 1, 2, 3);
        }
        draw_padding(d, l, p, axis, style);
    }
    if (vox_one_in(d, 6)) draw_padding_modes(d, l, p);
    if (vox_one_in(d, 5)) p->mode = VOX_CONVOLVE;
}

static layer draw_layer(vox_dice *d, vox_problem *p) {
    layer l = {.taps = {1, 1, 1}};
    l.family = ONE_OF(d, NARROW, NARROW, NARROW, NARROW, WIDE, WIDE, CHANWISE, CHANWISE, GROUPED,
                      PATCH, SIGNAL, ANYTHING, ANYTHING);
    l.dtype = l.family == SIGNAL
                  ? ONE_OF(d, VOX_F32, VOX_F32, VOX_F32, VOX_F64, VOX_F16)
                  : ONE_OF(d, VOX_BF16, VOX_BF16, VOX_F16, VOX_F16, VOX_F32, VOX_F32, VOX_F64);
    l.layout = ONE_OF(d, VOX_NCDHW, VOX_NDHWC);
    l.width_step = ONE_OF(d, 1, 1, 8);
    draw_channels(d, &l, p);
    draw_window(d, &l, p);
    return l;
}

/* The input's size for about `out` outputs. */
static int64_t input_size(vox_dice *d, const layer *l, const vox_problem *p, int axis, int out) {
    if (axis < 3 - l->rank) return 1;
    const int64_t before = p->pad_before[axis], after = p->pad_after[axis];
    const int64_t spare =
        l->family == PATCH && !vox_one_in(d, 4) ? 0 : vox_between(d, 0, (int)p->stride[axis] - 1);
    const int64_t size = (out - 1) * p->stride[axis] + (l->taps[axis] - 1) * p->dilation[axis] + 1 +
                         spare - before - after;
    return vox_round_up(vox_max(size, 1), axis == 2 ? l->width_step : 1);
}

static void draw_sizes(vox_dice *d, const layer *l, vox_problem *p, double most_terms) {
    const double channels =
        (double)p->groups * fmax(l->k, l->c * (double)p->stride[1] * (double)p->stride[2]);
    const double terms = (double)p->groups * l->c * l->k * l->taps[0] * l->taps[1] * l->taps[2];
    /* Making and checking an element costs about as much as 256 terms of a tuned algorithm. */
    const double voxels = most_terms / fmax(terms, 256 * channels) * exp2(-3 * vox_uniform(d));
    const int most[4] = {l->rank > 2 ? 14 : 1, l->rank > 1 ? 40 : 1,
                         vox_one_in(d, 4) || l->rank == 1 ? 300 : 70, ONE_OF(d, 2, 3, 3, 9)};
    int out[4];
    for (int axis = 0; axis < 4; axis++) out[axis] = vox_between(d, 1, most[axis]);
    while ((double)out[0] * out[1] * out[2] * out[3] > fmax(voxels, 4)) {
        const int axis = vox_between(d, 0, 3);
        out[axis] -= (out[axis] + 2) / 4;
    }
    int64_t x[5] = {out[3], p->groups * l->c}, y[5];
    for (int axis = 0; axis < 3; axis++) x[2 + axis] = input_size(d, l, p, axis, out[axis]);
    const int64_t w[5] = {p->groups * l->k, l->c, l->taps[0], l->taps[1], l->taps[2]};
    p->operand[VOX_X] = vox_tensor_dense(l->dtype, l->layout, x);
    p->operand[VOX_W] = vox_tensor_dense(l->dtype, l->layout, w);
    ASSERT_OK(vox_problem_y_size(p, y));
    p->operand[VOX_Y] = vox_tensor_dense(l->dtype, l->layout, y);
}

static vox_dtype perhaps_wider(vox_dice *d, vox_dtype dtype, int one_in) {
    return vox_one_in(d, one_in) && vox_dtype_size(dtype) == 2 ? VOX_F32 : dtype;
}

static void draw_epilogue(vox_dice *d, const layer *l, vox_problem *p) {
    const bool is_filter = p->pass == VOX_BACKWARD_FILTER;
    vox_tensor *output = &p->operand[vox_problem_output(p)];
    const int64_t channels[5] = {1, output->size[is_filter ? 0 : 1], 1, 1, 1};
    output->dtype = perhaps_wider(d, l->dtype, is_filter ? 2 : 5);
    for (int role = is_filter ? VOX_BIAS : VOX_SCALE; role <= VOX_BIAS; role++)
        if (!vox_one_in(d, role == VOX_BIAS ? 4 : 2))
            p->operand[role] = vox_tensor_dense(perhaps_wider(d, l->dtype, 3), l->layout, channels);
    if (vox_one_in(d, 2)) p->operand[VOX_RESIDUAL] = *output;
    if (!is_filter) p->activation = (vox_activation)vox_between(d, VOX_IDENTITY, VOX_GELU);
    if (p->activation == VOX_LEAKY_RELU) p->slope = 0.125;
}

static void draw_frames(vox_dice *d, const layer *l, vox_problem *p) {
    int64_t size[5];
    memcpy(size, p->operand[VOX_X].size, sizeof size);
    size[2] = vox_between(d, 1, (int)p->pad_before[0]);
    p->operand[VOX_FRAMES] = vox_tensor_dense(l->dtype, l->layout, size);
}

/* Makes the tensor a part of a larger one, perhaps with its axes in another order. */
static void draw_gaps(vox_dice *d, vox_tensor *tensor, vox_layout layout, bool shuffled) {
    int order[5] = {4, 3, 2, 1, 0};
    if (layout == VOX_NDHWC) memcpy(order, (int[]){1, 4, 3, 2, 0}, sizeof order);
    for (int i = 4; shuffled && i > 0; i--) {
        const int other = vox_between(d, 0, i), axis = order[i];
        order[i] = order[other];
        order[other] = axis;
    }
    const int gap = ONE_OF(d, 8, 8, 16, 1, 3), widened = vox_between(d, 0, 3);
    int64_t stride = shuffled ? ONE_OF(d, 1, 1, 2) : 1;
    for (int i = 0; i < 5; i++) {
        tensor->stride[order[i]] = stride;
        stride *= tensor->size[order[i]] + (i == widened ? gap : 0);
    }
}

static void draw_view(vox_dice *d, const layer *l, vox_problem *p, vox_role role) {
    vox_tensor *tensor = &p->operand[role];
    const int axis = vox_between(d, 0, 4);
    switch (vox_between(d, 0, 11)) {
    case 0:
    case 1: draw_gaps(d, tensor, l->layout, false); break;
    case 2: draw_gaps(d, tensor, l->layout, true); break;
    case 3: *tensor = vox_tensor_dense(tensor->dtype, (vox_layout)!l->layout, tensor->size); break;
    case 4: tensor->stride[axis] *= vox_is_written(p, role) ? 1 : ONE_OF(d, 0, -1); break;
    case 5: tensor->alignment = (int32_t)vox_dtype_size(tensor->dtype) * ONE_OF(d, 1, 1, 2); break;
    default: break;
    }
}

/* Asymmetric, so that swapped operands show. */
static float lopsided_product(float a, float b, void *context) {
    (void)context;
    return a * (1 + (b - 1) / 2);
}

static const vox_multiplier *draw_multiplier(vox_dice *d) {
    const vox_multiplier *multiplier = NULL;
    const int bits = ONE_OF(d, 7, 7, 5, 2);
    if (vox_one_in(d, 3))
        ASSERT_OK(vox_multiplier_generate(VOX_MULTIPLIER_MITCHELL, bits, &multiplier));
    else
        ASSERT_OK(vox_multiplier_from_function(bits, lopsided_product, NULL, &multiplier));
    return multiplier;
}

vox_problem vox_draw_problem(vox_pass pass, uint64_t constants, uint64_t sizes, double most_terms) {
    vox_dice dice = {constants}, size_dice = {sizes}, *d = &dice;
    vox_problem p = vox_problem_default();
    p.pass = pass;
    const layer l = draw_layer(d, &p);
    draw_sizes(&size_dice, &l, &p, most_terms);
    if (vox_one_in(d, 3)) draw_epilogue(d, &l, &p);
    if (vox_one_in(d, 8) && pass != VOX_BACKWARD_DATA && p.pad_before[0]) draw_frames(d, &l, &p);
    if (vox_one_in(d, 3))
        for (int role = 0; role < VOX_ROLES; role++)
            if (p.operand[role].dtype) draw_view(d, &l, &p, (vox_role)role);
    if (vox_one_in(d, 12) && p.groups > 1 && pass != VOX_BACKWARD_FILTER) {
        p.has_filter_group_stride = true;
        p.filter_group_stride = ONE_OF(d, 0, 2) * p.operand[VOX_W].stride[0] * l.k;
    }
    if (vox_one_in(d, 12) && l.dtype == VOX_F32) p.multiplier = draw_multiplier(d);
    return p;
}
