/* Failures that many calls share. */
#ifndef VOX_COMMON_ERROR_H
#define VOX_COMMON_ERROR_H

#include "voxdnn/status.h"

static inline vox_status vox_no_memory(void) {
    vox_fail(VOX_OUT_OF_MEMORY, "out of host memory");
    return VOX_OUT_OF_MEMORY;
}

static inline vox_status vox_null_argument(const char *name) {
    vox_fail(VOX_BAD_ARGUMENT, "%s: is NULL", name);
    return VOX_BAD_ARGUMENT;
}

/* Checks a public struct that starts with its struct_size. One from a later header is accepted if
 * the fields that this library does not know are zero. */
vox_status vox_check_struct(const char *name, const void *given, size_t known_size);

#endif
