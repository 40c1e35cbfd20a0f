#include "planner/tuning/count.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"

static const uint64_t LIMIT = 1000000000000000000;

/* From here up, a spreadsheet's usual format rounds a number to six digits and an exponent. */
static const uint64_t LEAST_ROUNDED = 100000000000;

/* Anything too large ends as LIMIT or more. */
static void append_digit(uint64_t *value, int digit) {
    if (*value < LIMIT) *value = 10 * *value + (uint64_t)digit;
}

/* Reads digits, with `mark` between thousands unless it is 0. Returns what follows, or NULL. */
static const char *read_whole_part(const char *text, char mark, uint64_t *value) {
    size_t digits = strspn(text, DIGITS);
    if (!digits || (mark && (digits > 3 || *text == '0'))) return NULL;
    for (*value = 0;; text++, digits = 3) {
        while (digits--) append_digit(value, *text++ - '0');
        if (!mark || *text != mark) return text;
        if (strspn(text + 1, DIGITS) != 3) return NULL;
    }
}

/* False if the text is no whole number under that mark for thousands. */
static bool read_with(const char *text, char mark, uint64_t *value, bool *is_rounded) {
    const char *fraction = read_whole_part(text, mark, value);
    if (!fraction) return false;
    fraction += *fraction == '.' || *fraction == ',';
    const long decimals = (long)strspn(fraction, DIGITS);
    char *end = (char *)fraction + decimals;
    long exponent = 0;
    if (!mark && (*end == 'e' || *end == 'E') && strpbrk(end, DIGITS))
        exponent = strtol(end + 1, &end, 10);
    if (*end || exponent < 0 || exponent > 99) return false;
    for (long i = 0; i < exponent; i++) append_digit(value, i < decimals ? fraction[i] - '0' : 0);
    *is_rounded = exponent > decimals && *value >= LEAST_ROUNDED;
    return exponent >= decimals || (long)strspn(fraction + exponent, "0") == decimals - exponent;
}

vox_status vox_count_parse(const char *name, const char *text, uint64_t *count) {
    static const char marks[] = {0, ',', '.', ' ', '\''};
    const char *cause = "is not a count";
    bool found = false;
    for (size_t i = 0; i < sizeof marks; i++) {
        uint64_t value;
        bool is_rounded;
        if (!read_with(text, marks[i], &value, &is_rounded)) continue;
        if (!found) {
            *count = value;
            cause = value >= LIMIT ? "is too large"
                    : is_rounded   ? "has lost digits; save the column as plain whole numbers"
                                   : NULL;
        } else if (value != *count) {
            cause = "may have thousands or decimals; save the column as plain whole numbers";
        }
        found = true;
    }
    return cause ? vox_fail(VOX_BAD_ARGUMENT, "%s: '%.32s' %s", name, text, cause) : VOX_OK;
}
