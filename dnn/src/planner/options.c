#include "planner/options.h"

#include <string.h>
#include <strings.h>

#include "base/arithmetic.h"
#include "base/error.h"

static const char *const attribute_names[] = {
    "reproducible",
    "naive",
    "usable_depend_on_shape",
    "accuracy_depend_on_batch",
    "reduced_precision",
    "nonlocal",
    "long_chains",
};
enum { ATTRIBUTES = sizeof attribute_names / sizeof *attribute_names };

vox_options vox_options_default(void) {
    return (vox_options){
        .struct_size = sizeof(vox_options), .zero_is_a_limit = 1, .workspace_limit = VOX_NO_LIMIT};
}

const char *vox_attribute_name(uint32_t attribute) {
    for (int bit = 0; bit < ATTRIBUTES; bit++)
        if (attribute == 1U << bit) return attribute_names[bit];
    return NULL;
}

void vox_append_attributes(vox_text *text, uint32_t attributes) {
    for (int bit = 0; bit < ATTRIBUTES; bit++)
        if (attributes >> bit & 1)
            vox_append(text, "%s%s", attributes & ((1U << bit) - 1) ? "," : "",
                       attribute_names[bit]);
}

static uint32_t attribute_named(const char *name, size_t length) {
    for (int bit = 0; bit < ATTRIBUTES; bit++)
        if (strncasecmp(name, attribute_names[bit], length) == 0 && !attribute_names[bit][length])
            return 1U << bit;
    return 0;
}

vox_status vox_attributes_parse(const char *text, uint32_t *attributes) {
    if (!text || !attributes) return vox_null_argument(text ? "attributes" : "text");
    uint32_t found = 0;
    for (text += strspn(text, ", "); *text; text += strspn(text, ", ")) {
        const size_t length = strcspn(text, ", ");
        const uint32_t attribute = attribute_named(text, length);
        if (!attribute)
            return vox_fail(VOX_BAD_ARGUMENT,
                            "attribute: '%.*s' is none of reproducible, naive, "
                            "usable_depend_on_shape, accuracy_depend_on_batch, reduced_precision, "
                            "nonlocal and long_chains",
                            (int)vox_min((int64_t)length, 64), text);
        found |= attribute;
        text += length;
    }
    *attributes = found;
    return VOX_OK;
}

vox_status vox_options_read(const vox_options *given, vox_options *options) {
    *options = vox_options_default();
    const vox_status status =
        given ? vox_read_struct("options", given, options, sizeof *options) : VOX_OK;
    if (status) return status;
    if (!options->workspace_limit && !options->zero_is_a_limit)
        options->workspace_limit = VOX_NO_LIMIT;
    if ((unsigned)options->strategy > VOX_STRATEGY_CACHED)
        return vox_fail(VOX_BAD_ARGUMENT, "strategy: %d is not a vox_strategy",
                        (int)options->strategy);
    if ((options->require | options->forbid | options->allow) >> ATTRIBUTES)
        return vox_fail(VOX_BAD_ARGUMENT, "require, forbid or allow: a bit is not a vox_attribute");
    const uint32_t both = options->require & options->forbid;
    if (both)
        return vox_fail(VOX_BAD_ARGUMENT, "require and forbid: both name %s",
                        vox_attribute_name(both & -both));
    if (options->shared_batch < 0 || options->shared_batch > INT32_MAX)
        return vox_fail(VOX_BAD_ARGUMENT, "shared_batch: must be from 0 to 2^31 - 1");
    if (!(options->profile_seconds >= 0))
        return vox_fail(VOX_BAD_ARGUMENT, "profile_seconds: must be 0 or more");
    return VOX_OK;
}
