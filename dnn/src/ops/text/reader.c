#include "ops/text/reader.h"

#include <errno.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define SPACES " \t\r\n"

bool vox_has_key(const char *text, const char *key) {
    const size_t length = strlen(key);
    for (; text; text = strchr(text, ',')) {
        text += strspn(text, SPACES ",");
        if (!strncasecmp(text, key, length) && text[length + strspn(text + length, SPACES)] == '=')
            return true;
    }
    return false;
}

void vox_reject(vox_reader *r, int key, const char *cause) {
    if (!r->status)
        r->status = vox_fail(VOX_BAD_ARGUMENT, "%s=%.80s: %s", r->keys[key], r->value[key], cause);
}

char *vox_trimmed(char *text) {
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

static vox_status unknown_key(const vox_reader *r, const char *word) {
    char known[1024];
    list_words(r->keys, known, sizeof known);
    return vox_fail(VOX_BAD_ARGUMENT, "unknown key \"%.40s\"; the keys are %s", word, known);
}

/* Notes each pair of `text`, whose lower-case copy in `copy` the values then point into. */
static vox_status split_pairs(vox_reader *r, const char *text, char copy[VOX_PROBLEM_TEXT]) {
    const size_t length = strnlen(text, VOX_PROBLEM_TEXT);
    if (length == VOX_PROBLEM_TEXT)
        return vox_fail(VOX_BAD_ARGUMENT, "a problem string may have at most %d characters",
                        VOX_PROBLEM_TEXT - 1);
    for (size_t i = 0; i <= length; i++)
        copy[i] = (char)(text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i]);
    bool seen[VOX_MOST_KEYS] = {false};
    for (char *rest = copy; rest;) {
        char *value = vox_trimmed(strsep(&rest, ","));
        if (!*value) continue;
        const char *word = vox_trimmed(strsep(&value, "="));
        if (!value) return vox_fail(VOX_BAD_ARGUMENT, "\"%.80s\" is not key=value", word);
        const int key = find_word(r->keys, word);
        if (key < 0) return unknown_key(r, word);
        if (seen[key]) return vox_fail(VOX_BAD_ARGUMENT, "%s is given twice", word);
        seen[key] = true;
        r->value[key] = vox_trimmed(value);
    }
    return VOX_OK;
}

int vox_choose_word(vox_reader *r, int key, const char *word, const char *const *words) {
    const int index = find_word(words, word);
    if (index >= 0) return index;
    char cause[128] = "expected one of ";
    list_words(words, cause + strlen(cause), sizeof cause - strlen(cause));
    vox_reject(r, key, cause);
    return 0;
}

int vox_read_word(vox_reader *r, int key, const char *const *words) {
    return r->value[key] ? vox_choose_word(r, key, r->value[key], words) : 0;
}

vox_layout vox_read_layout(vox_reader *r, int key) {
    return vox_read_word(r, key, vox_layout_words) % 2 ? VOX_NDHWC : VOX_NCDHW;
}

vox_dtype vox_read_dtype(vox_reader *r, int key, vox_dtype usual) {
    return r->value[key] ? (vox_dtype)(VOX_F16 + vox_read_word(r, key, vox_dtype_words + VOX_F16))
                         : usual;
}

vox_dtype vox_read_presence(vox_reader *r, int key, vox_dtype usual) {
    static const char *const switches[] = {"0", "1", "no", "yes", "false", "true", NULL};
    if (!r->value[key]) return VOX_ABSENT;
    const int index = find_word(switches, r->value[key]);
    if (index >= 0) return index % 2 ? usual : VOX_ABSENT;
    const int dtype = find_word(vox_dtype_words, r->value[key]);
    if (dtype < 0) vox_reject(r, key, "expected yes, no or a type such as f32");
    return dtype < 0 ? VOX_ABSENT : (vox_dtype)dtype;
}

static int64_t next_integer(vox_reader *r, int key, const char **at) {
    char *end;
    errno = 0;
    const int64_t value = strtoll(*at, &end, 10);
    if (end == *at) vox_reject(r, key, "expected a whole number");
    if (errno == ERANGE) vox_reject(r, key, "the number is too large");
    *at = end + strspn(end, SPACES);
    return value;
}

int vox_read_list(vox_reader *r, int key, int most, int64_t *values, int64_t *after) {
    const char *at = r->value[key];
    for (int i = 0; i < most; i++) {
        values[i] = next_integer(r, key, &at);
        if (after) after[i] = *at == ':' ? (at++, next_integer(r, key, &at)) : values[i];
        if (!*at) return i + 1;
        if (*at++ != 'x') {
            vox_reject(r, key,
                       most > 1 ? "expected whole numbers joined by x" : "expected a whole number");
            return 1;
        }
    }
    vox_reject(r, key, most > 1 ? "too many values" : "expected one whole number");
    return 1;
}

int64_t vox_checked_size(vox_reader *r, int key, int64_t size) {
    if (size < 0) vox_reject(r, key, "may not be negative");
    if (size > INT32_MAX) vox_reject(r, key, "too large: the limit is 2147483647");
    return r->status ? 1 : size;
}

int64_t vox_read_size(vox_reader *r, int key, int64_t usual) {
    if (!r->value[key]) return usual;
    int64_t size;
    vox_read_list(r, key, 1, &size, NULL);
    return vox_checked_size(r, key, size);
}

int vox_read_input(vox_reader *r, int key, int64_t size[3]) {
    int64_t given[3];
    const int count = vox_read_list(r, key, 3, given, NULL);
    for (int i = 0; i < count; i++) size[3 - count + i] = vox_checked_size(r, key, given[i]);
    return count;
}

double vox_read_number(vox_reader *r, int key, double usual) {
    if (!r->value[key]) return usual;
    const locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    const locale_t previous = uselocale(plain);
    char *end;
    const double number = strtod(r->value[key], &end);
    uselocale(previous);
    if (plain) freelocale(plain);
    if (end == r->value[key] || *end) vox_reject(r, key, "expected a number such as 0.01");
    return number;
}

vox_status vox_reader_open(vox_reader *r, const char *text, const char *overrides, int needed,
                           const char *wanted) {
    r->status = split_pairs(r, text, r->copies[0]);
    if (!r->status && overrides) r->status = split_pairs(r, overrides, r->copies[1]);
    for (int key = 0; key < needed && !r->status; key++)
        if (!r->value[key])
            r->status = vox_fail(VOX_BAD_ARGUMENT, "%s is missing: %s", r->keys[key], wanted);
    return r->status;
}

void vox_read_activation(vox_reader *r, vox_problem *p) {
    const int slope = find_word(r->keys, "slope");
    p->activation =
        (vox_activation)vox_read_word(r, find_word(r->keys, "activation"), vox_activation_words);
    if (p->activation == VOX_LEAKY_RELU)
        p->slope = vox_read_number(r, slope, 0.01);
    else if (r->value[slope])
        vox_reject(r, slope, "needs activation=leaky_relu");
}

/* The operand that a key such as "x_align" is for, or NULL if the problem has none. */
static vox_tensor *operand_of(vox_problem *p, const char *key, const char *suffix) {
    for (vox_role role = 0; role < VOX_ROLES; role++) {
        const char *name = vox_role_name(p, role);
        if (p->operand[role].dtype && key + strlen(name) == suffix &&
            !strncmp(key, name, strlen(name)))
            return &p->operand[role];
    }
    return NULL;
}

/* Gives each operand's key that ends in `suffix`, in turn. */
static vox_tensor *next_view(vox_reader *r, vox_problem *p, const char *suffix, int *key) {
    while (r->keys[++*key]) {
        const char *end = strrchr(r->keys[*key], '_');
        if (!r->value[*key] || !end || strcmp(end, suffix) != 0) continue;
        vox_tensor *tensor = operand_of(p, r->keys[*key], end);
        if (!tensor) vox_reject(r, *key, "the problem has no such operand");
        return tensor;
    }
    return NULL;
}

void vox_read_views(vox_reader *r, vox_problem *p) {
    vox_tensor *tensor;
    for (int key = -1; (tensor = next_view(r, p, "_strides", &key));)
        if (r->value[key][0] == 'n')
            *tensor = vox_tensor_dense(tensor->dtype, vox_read_layout(r, key), tensor->size);
        else if (vox_read_list(r, key, 5, tensor->stride, NULL) != 5)
            vox_reject(r, key, "expected five strides (NxCxDxHxW) or a layout");
    const int64_t usual = vox_read_size(r, find_word(r->keys, "align"), VOX_DEFAULT_ALIGNMENT);
    for (vox_role role = 0; role < VOX_ROLES; role++)
        if (p->operand[role].dtype) p->operand[role].alignment = (int32_t)usual;
    for (int key = -1; (tensor = next_view(r, p, "_align", &key));)
        tensor->alignment = (int32_t)vox_read_size(r, key, usual);
}
