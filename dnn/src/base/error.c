/* Each thread's latest error message, and the version. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/printable.h"

enum { MESSAGE_BYTES = 8192 }; /* a problem string and every algorithm's reason */

static _Thread_local char message[MESSAGE_BYTES];

const char *vox_last_error(void) { return message; }

vox_status vox_fail(vox_status status, const char *format, ...) {
    char fresh[MESSAGE_BYTES]; /* an argument may be the previous message */
    va_list arguments;
    va_start(arguments, format);
    if (!format || vsnprintf(fresh, sizeof fresh, format, arguments) < 0) fresh[0] = '\0';
    va_end(arguments);
    vox_copy_printable(message, sizeof message, fresh, "\t\n");
    return status;
}

vox_status vox_read_struct(const char *name, const void *given, void *whole, size_t whole_size) {
    enum { LARGEST_STRUCT = 1 << 14 };
    if (!given) return vox_null_argument(name);
    uint32_t size;
    memcpy(&size, given, sizeof size);
    if (size <= sizeof size || size % sizeof size || size > LARGEST_STRUCT)
        return vox_fail(VOX_BAD_ARGUMENT, "%s: struct_size is %u; set it to the struct's size, %zu",
                        name, size, whole_size);
    for (size_t i = whole_size; i < size; i++)
        if (((const char *)given)[i])
            return vox_fail(VOX_BAD_ARGUMENT, "%s: sets a field that voxdnn %s does not have", name,
                            VOX_VERSION);
    memcpy(whole, given, size < whole_size ? size : whole_size);
    size = (uint32_t)whole_size;
    memcpy(whole, &size, sizeof size);
    return VOX_OK;
}

const char *vox_version(void) { return VOX_VERSION; }
