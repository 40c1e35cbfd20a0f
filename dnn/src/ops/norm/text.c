/* A normalisation's problem string. */
#include <inttypes.h>
#include <stdio.h>

#include "ops/norm/norm.h"
#include "ops/text/reader.h"
#include "ops/text/writer.h"
#include "voxdnn/norm.h"

// clang-format off
enum key {
    NORM, C, IN, N, GROUPS, DTYPE, LAYOUT, PASS, EPS, FROZEN, STATISTICS, RUNNING, MOMENTUM,
    OUT_DTYPE, SCALE, BIAS, RESIDUAL, DPARAMETERS, DRESIDUAL
};
static const char *const keys[] = {
    "norm", "c", "in", "n", "groups", "dtype", "layout", "pass", "eps", "frozen", "statistics",
    "running", "momentum", "out_dtype", "scale", "bias", "residual", "dparameters", "dresidual",
    "activation", "slope", "align",
    "x_strides", "y_strides", "scale_strides", "bias_strides", "residual_strides", "mean_strides",
    "rstd_strides", "variance_strides", "running_mean_strides", "running_variance_strides",
    "dx_strides", "dparameters_strides", "dresidual_strides",
    "x_align", "y_align", "scale_align", "bias_align", "residual_align", "mean_align", "rstd_align",
    "variance_align", "running_mean_align", "running_variance_align", "dx_align",
    "dparameters_align", "dresidual_align",
    NULL
};
// clang-format on

static vox_dtype wide_type(const vox_problem *p) {
    return p->operand[VOX_X].dtype == VOX_F64 ? VOX_F64 : VOX_F32;
}

/* The parameters' gradients go with the parameters. */
static vox_dtype usual_dparameters(const vox_problem *p) {
    const vox_dtype scale = p->operand[VOX_SCALE].dtype;
    return scale ? scale : p->operand[VOX_BIAS].dtype;
}

static void add(vox_problem *p, vox_role role, vox_dtype dtype, vox_layout layout) {
    if (dtype) p->operand[role] = vox_norm_operand(p, role, dtype, layout);
}

/* An operand that is there by default if `usual` is a type, and that "yes" gives `yes`. */
static vox_dtype read_optional(vox_reader *r, int key, vox_dtype usual, vox_dtype yes) {
    return r->value[key] ? vox_read_presence(r, key, usual ? usual : yes) : usual;
}

static void read_operands(vox_reader *r, vox_problem *p, vox_dtype dtype, vox_layout layout) {
    const vox_dtype output = vox_read_dtype(r, OUT_DTYPE, dtype);
    const vox_dtype statistics = read_optional(r, STATISTICS, wide_type(p), VOX_ABSENT);
    add(p, VOX_Y, output, layout);
    add(p, VOX_SCALE, vox_read_presence(r, SCALE, dtype), layout);
    add(p, VOX_BIAS, vox_read_presence(r, BIAS, dtype), layout);
    add(p, VOX_RESIDUAL, vox_read_presence(r, RESIDUAL, output), layout);
    add(p, VOX_RSTD, statistics, layout);
    if (p->norm.kind != VOX_RMS_NORM) add(p, VOX_MEAN, statistics, layout);
    const vox_dtype running = vox_read_presence(r, RUNNING, wide_type(p));
    if (r->value[MOMENTUM] && !running) vox_reject(r, MOMENTUM, "needs running=yes");
    /* Keys of the other pass are ignored, so that `pass` alone can be replaced. */
    if (p->pass == VOX_NORM_FORWARD) {
        add(p, VOX_RUNNING_MEAN, running, layout);
        add(p, VOX_RUNNING_VARIANCE, running, layout);
        p->norm.momentum = vox_read_number(r, MOMENTUM, p->norm.momentum);
        return;
    }
    add(p, VOX_DX, dtype, layout);
    add(p, VOX_DPARAMETERS, read_optional(r, DPARAMETERS, usual_dparameters(p), dtype), layout);
    add(p, VOX_DRESIDUAL, read_optional(r, DRESIDUAL, p->operand[VOX_RESIDUAL].dtype, output),
        layout);
}

vox_status vox_norm_parse(const char *text, const char *overrides, vox_problem *p) {
    static const char *const switches[] = {"no", "yes", "0", "1", "false", "true", NULL};
    vox_reader reader = {keys}, *r = &reader;
    if (vox_reader_open(r, text, overrides, IN + 1, "a normalisation needs norm, c and in"))
        return r->status;
    const vox_dtype dtype = vox_read_dtype(r, DTYPE, VOX_F32);
    const vox_layout layout = vox_read_layout(r, LAYOUT);
    int64_t size[5] = {vox_read_size(r, N, 1), vox_read_size(r, C, 0), 1, 1, 1};
    vox_read_input(r, IN, size + 2);
    const vox_tensor x = vox_tensor_dense(dtype, layout, size);
    const vox_pass pass = VOX_NORM_FORWARD + vox_read_word(r, PASS, vox_norm_pass_words);
    const vox_norm_kind kind = vox_read_word(r, NORM, vox_norm_words);
    *p = vox_norm_problem(pass, kind, &x, vox_read_size(r, GROUPS, 1));
    p->norm.frozen = vox_read_word(r, FROZEN, switches) % 2;
    p->norm.eps = vox_read_number(r, EPS, p->norm.eps);
    read_operands(r, p, dtype, layout);
    vox_read_activation(r, p);
    vox_read_views(r, p);
    return r->status;
}

static void put_unusual(vox_writer *out, int key, vox_dtype dtype, vox_dtype usual) {
    if (dtype != usual) vox_put(out, ",%s=%s", keys[key], vox_dtype_words[dtype]);
}

size_t vox_norm_format(const vox_problem *p, char *text, size_t capacity) {
    const vox_tensor *operand = p->operand, *x = &operand[VOX_X];
    const vox_norm usual = vox_norm_problem(p->pass, p->norm.kind, NULL, 1).norm;
    const vox_layout layout = vox_nearest_layout(p);
    const int first = x->size[2] != 1 ? 2 : x->size[3] != 1 ? 3 : 4;
    vox_writer out = {.length = 0};
    vox_put(&out, "norm=%s,n=%" PRId64 ",c=%" PRId64, vox_norm_words[p->norm.kind], x->size[0],
            x->size[1]);
    vox_put_list(&out, ",in", x->size + first, 5 - first);
    if (p->groups != 1) vox_put_list(&out, ",groups", &p->groups, 1);
    vox_put(&out, ",dtype=%s,layout=%s,pass=%s", vox_dtype_words[x->dtype],
            vox_layout_words[layout], vox_norm_pass_words[p->pass - VOX_NORM_FORWARD]);
    if (p->norm.eps != usual.eps) vox_put_number(&out, ",eps", p->norm.eps);
    if (p->norm.frozen) vox_put(&out, ",frozen=yes");
    put_unusual(&out, STATISTICS, operand[VOX_RSTD].dtype, wide_type(p));
    vox_put_epilogue(&out, p, operand[VOX_Y].dtype);
    if (p->pass == VOX_NORM_BACKWARD) {
        put_unusual(&out, DPARAMETERS, operand[VOX_DPARAMETERS].dtype, usual_dparameters(p));
        put_unusual(&out, DRESIDUAL, operand[VOX_DRESIDUAL].dtype, operand[VOX_RESIDUAL].dtype);
    } else if (operand[VOX_RUNNING_MEAN].dtype) {
        put_unusual(&out, RUNNING, operand[VOX_RUNNING_MEAN].dtype, VOX_ABSENT);
        if (p->norm.momentum != usual.momentum) vox_put_number(&out, ",momentum", p->norm.momentum);
    }
    vox_put_views(&out, p, layout);
    return (size_t)snprintf(text, capacity, "%s", out.text);
}
