#include "printable.h"

#include <locale.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

static bool reorders(wchar_t c) {
    return (c >= 0x202a && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
}

/* The bytes of the first character if it may be shown, or else 0. */
static size_t printable_length(const char *text) {
    if (!(*text & 0x80)) return *text >= ' ' && *text != 0x7f;
    const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    if (!utf8) return 0;
    const locale_t previous = uselocale(utf8);
    wchar_t c = 0;
    const size_t length = mbrtowc(&c, text, strnlen(text, 4), &(mbstate_t){0});
    const bool is_shown = length <= 4 && !iswcntrl(c) && !reorders(c);
    uselocale(previous);
    freelocale(utf8);
    return is_shown ? length : 0;
}

void vox_copy_printable(char *to, size_t capacity, const char *text, const char *kept) {
    for (const char *end = to + capacity; *text;) {
        const size_t length = strchr(kept, *text) ? 1 : printable_length(text);
        if ((length ? length : VOX_ESCAPE_BYTES) >= (size_t)(end - to)) break;
        if (length)
            to = mempcpy(to, text, length);
        else
            to += snprintf(to, (size_t)(end - to), "\\x%02x", (unsigned char)*text);
        text += length ? length : 1;
    }
    *to = 0;
}
