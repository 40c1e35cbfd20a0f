#include "ops/text/writer.h"

#include <inttypes.h>
#include <locale.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void vox_put(vox_writer *out, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    out->length +=
        vsnprintf(out->text + out->length, sizeof out->text - out->length, format, arguments);
    va_end(arguments);
}

void vox_put_list(vox_writer *out, const char *key, const int64_t *values, int count) {
    vox_put(out, "%s=", key);
    for (int i = 0; i < count; i++) vox_put(out, "%s%" PRId64, i ? "x" : "", values[i]);
}

void vox_put_number(vox_writer *out, const char *key, double number) {
    const locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    const locale_t previous = uselocale(plain);
    char digits[32];
    for (int count = 1; count <= 17; count++) {
        snprintf(digits, sizeof digits, "%.*g", count, number);
        if (strtod(digits, NULL) == number) break;
    }
    uselocale(previous);
    if (plain) freelocale(plain);
    vox_put(out, "%s=%s", key, digits);
}

void vox_put_epilogue(vox_writer *out, const vox_problem *p, vox_dtype output) {
    if (output != vox_input_dtype(p)) vox_put(out, ",out_dtype=%s", vox_dtype_words[output]);
    for (int role = VOX_SCALE; role <= VOX_BIAS; role++)
        if (p->operand[role].dtype)
            vox_put(out, ",%s=%s", vox_role_name(p, role), vox_dtype_words[p->operand[role].dtype]);
    if (p->operand[VOX_RESIDUAL].dtype) vox_put(out, ",residual=yes");
    if (p->activation) vox_put(out, ",activation=%s", vox_activation_words[p->activation]);
    if (p->activation == VOX_LEAKY_RELU) vox_put_number(out, ",slope", p->slope);
}

/* How far the operands are from a layout. Axes of size 1 only break ties. */
static int distance(const vox_problem *p, vox_layout layout) {
    int sum = 0;
    for (int role = 0; role < VOX_ROLES; role++) {
        const vox_tensor *tensor = &p->operand[role];
        if (!tensor->dtype) continue;
        const vox_tensor dense = vox_tensor_dense(tensor->dtype, layout, tensor->size);
        if (!vox_tensor_is_dense(tensor, layout)) sum += role == VOX_W ? 100 : 200;
        for (int axis = 0; axis < 5; axis++) sum += dense.stride[axis] != tensor->stride[axis];
    }
    return sum;
}

vox_layout vox_nearest_layout(const vox_problem *p) {
    return distance(p, VOX_NDHWC) < distance(p, VOX_NCDHW) ? VOX_NDHWC : VOX_NCDHW;
}

void vox_put_views(vox_writer *out, const vox_problem *p, vox_layout layout) {
    const vox_layout other = layout == VOX_NCDHW ? VOX_NDHWC : VOX_NCDHW;
    for (int role = 0; role < VOX_ROLES; role++) {
        const vox_tensor *tensor = &p->operand[role];
        if (!tensor->dtype) continue;
        if (!vox_tensor_is_dense(tensor, layout)) {
            vox_put(out, ",%s", vox_role_name(p, role));
            if (vox_tensor_is_dense(tensor, other))
                vox_put(out, "_strides=%s", vox_layout_words[other]);
            else
                vox_put_list(out, "_strides", tensor->stride, 5);
        }
        if (tensor->alignment != VOX_DEFAULT_ALIGNMENT)
            vox_put(out, ",%s_align=%d", vox_role_name(p, role), tensor->alignment);
    }
}
