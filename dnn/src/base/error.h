/* Failures that many calls share. */
#ifndef VOX_BASE_ERROR_H
#define VOX_BASE_ERROR_H

#include "voxdnn/status.h"

#define VOX_BAD(...) vox_fail(VOX_BAD_ARGUMENT, __VA_ARGS__)

static inline vox_status vox_no_memory(void) {
    vox_fail(VOX_OUT_OF_MEMORY, "out of host memory");
    return VOX_OUT_OF_MEMORY;
}

static inline vox_status vox_null_argument(const char *name) {
    vox_fail(VOX_BAD_ARGUMENT, "%s: is NULL", name);
    return VOX_BAD_ARGUMENT;
}

/* Copies a public struct, which starts with its struct_size, over `whole`, which holds the
 * defaults. One from an earlier header keeps those in the fields that it lacks. One from a later
 * header is accepted if the fields that this library does not know are zero. */
vox_status vox_read_struct(const char *name, const void *given, void *whole, size_t whole_size);

#endif
