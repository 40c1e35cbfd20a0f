#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static bool reserve(vox_text *text, size_t needed) {
    if (needed <= text->capacity) return true;
    const size_t capacity = needed < 64 ? 128 : 2 * needed;
    char *data = realloc(text->data, capacity);
    if (!data) return false;
    text->data = data;
    text->capacity = capacity;
    return true;
}

void vox_append(vox_text *text, const char *format, ...) {
    if (text->failed) return;
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    text->failed = length < 0 || !reserve(text, text->length + (size_t)length + 1);
    if (text->failed) return;
    va_start(arguments, format);
    text->length +=
        (size_t)vsnprintf(text->data + text->length, (size_t)length + 1, format, arguments);
    va_end(arguments);
}

void vox_text_free(vox_text *text) {
    free(text->data);
    *text = (vox_text){0};
}

const char *vox_variable(const char *name) {
    const char *value = secure_getenv(name);
    return value && value[0] ? value : NULL;
}
