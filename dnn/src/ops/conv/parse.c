/* Reads problem strings: comma-separated key=value pairs, in any order and case, with spaces
 * allowed round every word and number. docs/command.md lists the keys. */
#include <errno.h>
#include <inttypes.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ops/conv/conv.h"
#include "ops/conv/words.h"
#include "voxdnn/multiplier.h"

#define SPACES " \t\r\n"

/* The two runs of per-operand keys are in the order of vox_role. */
// clang-format off
enum key {
    N, C, K, GROUPS, IN, FILTER, STRIDE, DILATION, PAD, PADDING, DTYPE, LAYOUT, PASS, MODE, FRAMES,
    OUT_DTYPE, SCALE, BIAS, RESIDUAL, ACTIVATION, SLOPE, FILTER_GROUP_STRIDE, MULTIPLIER, ALIGN,
    ROLE_STRIDES, ROLE_ALIGN = ROLE_STRIDES + VOX_NAMED_ROLES, KEYS = ROLE_ALIGN + VOX_NAMED_ROLES
};
static const char *const key_words[KEYS + 1] = {
    "n", "c", "k", "groups", "in", "filter", "stride", "dilation", "pad", "padding", "dtype",
    "layout", "pass", "mode", "frames", "out_dtype", "scale", "bias", "residual", "activation",
    "slope", "filter_group_stride", "multiplier", "align",
    "x_strides", "w_strides", "y_strides", "scale_strides", "bias_strides", "residual_strides",
    "frames_strides",
    "x_align", "w_align", "y_align", "scale_align", "bias_align", "residual_align", "frames_align",
};
// clang-format on

/* The first failure sticks, and later reads give harmless values, so callers check once. */
typedef struct reader {
    const char *value[KEYS]; /* NULL if not given */
    int rank;
    vox_status status;
} reader;

static void reject(reader *r, int key, const char *cause) {
    if (!r->status)
        r->status =
            vox_fail(VOX_BAD_ARGUMENT, "%s=%.80s: %s", key_words[key], r->value[key], cause);
}

static char *trimmed(char *text) {
    text += strspn(text, SPACES);
    size_t length = strlen(text);
    while (length && strchr(SPACES, text[length - 1])) text[--length] = 0;
    return text;
}

static int find_word(const char *const *words, const char *word) {
    for (int i = 0; words[i]; i++)
        if (!strcmp(words[i], word)) return i;
    return -1;
}

static void list_words(const char *const *words, char *text, size_t capacity) {
    size_t length = 0;
    for (int i = 0; words[i] && length < capacity; i++)
        length += snprintf(text + length, capacity - length, "%s%s", i ? ", " : "", words[i]);
}

static vox_status unknown_key(const char *word) {
    char known[512];
    list_words(key_words, known, sizeof known);
    return vox_fail(VOX_BAD_ARGUMENT, "unknown key \"%.40s\"; the keys are %s", word, known);
}

/* Notes each pair of `text`, whose lower-case copy in `copy` the values then point into. */
static vox_status split_pairs(reader *r, const char *text, char copy[VOX_PROBLEM_TEXT]) {
    const size_t length = strnlen(text, VOX_PROBLEM_TEXT);
    if (length == VOX_PROBLEM_TEXT)
        return vox_fail(VOX_BAD_ARGUMENT, "a problem string may have at most %d characters",
                        VOX_PROBLEM_TEXT - 1);
    for (size_t i = 0; i <= length; i++)
        copy[i] = (char)(text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i]);
    bool seen[KEYS] = {false};
    for (char *rest = copy; rest;) {
        char *value = trimmed(strsep(&rest, ","));
        if (!*value) continue;
        const char *word = trimmed(strsep(&value, "="));
        if (!value) return vox_fail(VOX_BAD_ARGUMENT, "\"%.80s\" is not key=value", word);
        const int key = find_word(key_words, word);
        if (key < 0) return unknown_key(word);
        if (seen[key]) return vox_fail(VOX_BAD_ARGUMENT, "%s is given twice", word);
        seen[key] = true;
        r->value[key] = trimmed(value);
    }
    return VOX_OK;
}

static int choice(reader *r, int key, const char *word, const char *const *words) {
    const int index = find_word(words, word);
    if (index >= 0) return index;
    char cause[128] = "expected one of ";
    list_words(words, cause + strlen(cause), sizeof cause - strlen(cause));
    reject(r, key, cause);
    return 0;
}

static int read_word(reader *r, int key, const char *const *words) {
    return r->value[key] ? choice(r, key, r->value[key], words) : 0;
}

static vox_layout read_layout(reader *r, int key) {
    return read_word(r, key, vox_layout_words) % 2 ? VOX_NDHWC : VOX_NCDHW;
}

static vox_dtype read_dtype(reader *r, int key, vox_dtype usual) {
    return r->value[key] ? (vox_dtype)(VOX_F16 + read_word(r, key, vox_dtype_words + VOX_F16))
                         : usual;
}

/* An optional operand's type: "no", "yes" for the usual one, or a type's name. */
static vox_dtype read_presence(reader *r, int key, vox_dtype usual) {
    static const char *const switches[] = {"0", "1", "no", "yes", "false", "true", NULL};
    if (!r->value[key]) return VOX_ABSENT;
    const int index = find_word(switches, r->value[key]);
    if (index >= 0) return index % 2 ? usual : VOX_ABSENT;
    const int dtype = find_word(vox_dtype_words, r->value[key]);
    if (dtype < 0) reject(r, key, "expected yes, no or a type such as f32");
    return dtype < 0 ? VOX_ABSENT : (vox_dtype)dtype;
}

static int64_t next_integer(reader *r, int key, const char **at) {
    char *end;
    errno = 0;
    const int64_t value = strtoll(*at, &end, 10);
    if (end == *at) reject(r, key, "expected a whole number");
    if (errno == ERANGE) reject(r, key, "the number is too large");
    *at = end + strspn(end, SPACES);
    return value;
}

/* Reads "AxBxC" and returns the count. If `after` is not NULL, each item may be "before:after". */
static int read_list(reader *r, int key, int most, int64_t *values, int64_t *after) {
    const char *at = r->value[key];
    for (int i = 0; i < most; i++) {
        values[i] = next_integer(r, key, &at);
        if (after) after[i] = *at == ':' ? (at++, next_integer(r, key, &at)) : values[i];
        if (!*at) return i + 1;
        if (*at++ != 'x') {
            reject(r, key,
                   most > 1 ? "expected whole numbers joined by x" : "expected a whole number");
            return 1;
        }
    }
    reject(r, key, most > 1 ? "too many values" : "expected one whole number");
    return 1;
}

static int64_t checked_size(reader *r, int key, int64_t size) {
    if (size < 0) reject(r, key, "may not be negative");
    if (size > INT32_MAX) reject(r, key, "too large: the limit is 2147483647");
    return r->status ? 1 : size;
}

static int64_t read_size(reader *r, int key, int64_t usual) {
    if (!r->value[key]) return usual;
    int64_t size;
    read_list(r, key, 1, &size, NULL);
    return checked_size(r, key, size);
}

/* Reads `in` into the last of three axes, and returns how many there are. */
static int read_input(reader *r, int64_t size[3]) {
    int64_t given[3];
    const int count = read_list(r, IN, 3, given, NULL);
    for (int i = 0; i < count; i++) size[3 - count + i] = checked_size(r, IN, given[i]);
    return count;
}

static bool fits_axes(reader *r, int key, int count) {
    if (count != 1 && count != r->rank)
        reject(r, key, "give one value, or one for each axis of in");
    return !r->status;
}

static void read_per_axis(reader *r, int key, int64_t values[3], int64_t after[3]) {
    if (!r->value[key]) return;
    int64_t first[3], second[3];
    const int count = read_list(r, key, 3, first, after ? second : NULL);
    if (!fits_axes(r, key, count)) return;
    for (int i = 0; i < r->rank; i++) {
        values[3 - r->rank + i] = first[i % count];
        if (after) after[3 - r->rank + i] = second[i % count];
    }
}

static void read_padding(reader *r, vox_padding padding[3]) {
    if (!r->value[PADDING]) return;
    char copy[VOX_PROBLEM_TEXT], *rest = copy;
    snprintf(copy, sizeof copy, "%s", r->value[PADDING]);
    int modes[4], count = 0;
    do modes[count++] = choice(r, PADDING, trimmed(strsep(&rest, "/x")), vox_padding_words);
    while (rest && count < 4);
    if (!fits_axes(r, PADDING, count)) return;
    for (int i = 0; i < r->rank; i++) padding[3 - r->rank + i] = (vox_padding)modes[i % count];
}

static double read_slope(reader *r, double usual) {
    if (!r->value[SLOPE]) return usual;
    const locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    const locale_t previous = uselocale(plain);
    char *end;
    const double slope = strtod(r->value[SLOPE], &end);
    uselocale(previous);
    if (plain) freelocale(plain);
    if (end == r->value[SLOPE] || *end) reject(r, SLOPE, "expected a number such as 0.01");
    return slope;
}

static void read_geometry(reader *r, vox_problem *p, vox_dtype dtype, vox_layout layout) {
    int64_t x[5] = {read_size(r, N, 1), read_size(r, C, 0), 1, 1, 1};
    p->groups = read_size(r, GROUPS, 1);
    if (p->groups < 1) reject(r, GROUPS, "must be at least 1");
    if (r->status || p->groups < 1) return;
    int64_t w[5] = {read_size(r, K, 0), x[1] / p->groups, 1, 1, 1};
    if (x[1] % p->groups || w[0] % p->groups) reject(r, GROUPS, "must divide both c and k");
    r->rank = read_input(r, x + 2);
    read_per_axis(r, FILTER, w + 2, NULL);
    for (int axis = 2; axis < 5; axis++) w[axis] = checked_size(r, FILTER, w[axis]);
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

static void read_extras(reader *r, vox_problem *p, vox_dtype dtype, vox_layout layout) {
    vox_tensor *output = &p->operand[vox_problem_output(p)];
    output->dtype = read_dtype(r, OUT_DTYPE, dtype);
    const int64_t *x = p->operand[VOX_X].size;
    const int64_t channels[5] = {
        1, p->operand[p->pass == VOX_BACKWARD_DATA ? VOX_X : VOX_Y].size[1], 1, 1, 1};
    const int64_t frames[5] = {x[0], x[1], read_size(r, FRAMES, 0), x[3], x[4]};
    const struct {
        vox_role role;
        vox_dtype dtype;
        const int64_t *size;
    } extras[] = {
        {VOX_SCALE, read_presence(r, SCALE, dtype), channels},
        {VOX_BIAS, read_presence(r, BIAS, dtype), channels},
        {VOX_RESIDUAL, read_presence(r, RESIDUAL, output->dtype), output->size},
        {VOX_FRAMES, r->value[FRAMES] ? dtype : VOX_ABSENT, frames},
    };
    for (size_t i = 0; i < sizeof extras / sizeof *extras; i++)
        if (extras[i].dtype)
            p->operand[extras[i].role] = vox_tensor_dense(extras[i].dtype, layout, extras[i].size);
    p->activation = (vox_activation)read_word(r, ACTIVATION, vox_activation_words);
    if (p->activation == VOX_LEAKY_RELU)
        p->slope = read_slope(r, 0.01);
    else if (r->value[SLOPE])
        reject(r, SLOPE, "needs activation=leaky_relu");
}

static void read_view(reader *r, vox_tensor *tensor, int strides, int align) {
    if (!tensor->dtype) {
        if (r->value[strides] || r->value[align])
            reject(r, r->value[strides] ? strides : align, "the problem has no such operand");
        return;
    }
    if (r->value[strides] && r->value[strides][0] == 'n')
        *tensor = vox_tensor_dense(tensor->dtype, read_layout(r, strides), tensor->size);
    else if (r->value[strides] && read_list(r, strides, 5, tensor->stride, NULL) != 5)
        reject(r, strides, "expected five strides (NxCxDxHxW) or a layout");
    tensor->alignment = (int32_t)read_size(r, align, read_size(r, ALIGN, VOX_DEFAULT_ALIGNMENT));
}

static void read_problem(reader *r, vox_problem *p) {
    const vox_dtype dtype = read_dtype(r, DTYPE, VOX_F32);
    const vox_layout layout = read_layout(r, LAYOUT);
    p->pass = (vox_pass)read_word(r, PASS, vox_pass_words);
    p->mode = (vox_mode)read_word(r, MODE, vox_mode_words);
    read_geometry(r, p, dtype, layout);
    if (r->status) return;
    read_extras(r, p, dtype, layout);
    for (int role = 0; role < VOX_NAMED_ROLES; role++)
        read_view(r, &p->operand[role], ROLE_STRIDES + role, ROLE_ALIGN + role);
    p->has_filter_group_stride = r->value[FILTER_GROUP_STRIDE] != NULL;
    if (p->has_filter_group_stride)
        read_list(r, FILTER_GROUP_STRIDE, 1, &p->filter_group_stride, NULL);
    if (r->value[MULTIPLIER] && !r->status)
        r->status = vox_multiplier_find(r->value[MULTIPLIER], &p->multiplier);
}

vox_status vox_problem_parse(const char *text, const char *overrides, vox_problem *problem) {
    if (!text || !problem) return vox_fail(VOX_BAD_ARGUMENT, "text and problem may not be NULL");
    reader r = {.status = VOX_OK};
    char copies[2][VOX_PROBLEM_TEXT];
    r.status = split_pairs(&r, text, copies[0]);
    if (!r.status && overrides) r.status = split_pairs(&r, overrides, copies[1]);
    if (r.status) return r.status;
    const int required[] = {C, K, IN, FILTER};
    for (int i = 0; i < 4; i++)
        if (!r.value[required[i]])
            return vox_fail(VOX_BAD_ARGUMENT, "%s is missing: a problem needs c, k, in and filter",
                            key_words[required[i]]);
    vox_problem parsed = vox_problem_default();
    read_problem(&r, &parsed);
    if (!r.status) r.status = vox_problem_validate(&parsed);
    if (!r.status) *problem = parsed;
    return r.status;
}
