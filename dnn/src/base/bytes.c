/* Byte counts as people write them. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/error.h"
#include "voxdnn/operator.h"

/* 0 if there is no such unit. */
static uint64_t unit_named(const char *name) {
    static const struct {
        const char *name;
        uint64_t bytes;
    } units[] = {{"", 1},          {"B", 1},        {"KiB", 1 << 10},   {"K", 1 << 10},
                 {"MiB", 1 << 20}, {"M", 1 << 20},  {"GiB", 1 << 30},   {"G", 1 << 30},
                 {"kB", 1000},     {"MB", 1000000}, {"GB", 1000000000}, {"TiB", 1ULL << 40}};
    for (size_t i = 0; i < sizeof units / sizeof *units; i++)
        if (strcasecmp(name, units[i].name) == 0) return units[i].bytes;
    return 0;
}

vox_status vox_bytes_parse(const char *text, size_t *bytes) {
    if (!text || !bytes) return vox_null_argument(text ? "bytes" : "text");
    char *end;
    errno = 0;
    const unsigned long long count = strtoull(text, &end, 10);
    const uint64_t unit = unit_named(end + strspn(end, " "));
    size_t product;
    if (text[0] < '0' || text[0] > '9' || !unit)
        return vox_fail(VOX_BAD_ARGUMENT, "'%.64s' is not a whole byte count such as 4096 or 64MiB",
                        text);
    if (errno || __builtin_mul_overflow(count, unit, &product))
        return vox_fail(VOX_BAD_ARGUMENT, "'%.64s' overflows a byte count", text);
    *bytes = product;
    return VOX_OK;
}
