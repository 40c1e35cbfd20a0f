/* What the libFuzzer targets share. Each aborts if a property fails. */
#ifndef VOX_TEST_FUZZ_H
#define VOX_TEST_FUZZ_H

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "voxdnn/voxdnn.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline void require(bool holds, const char *property) {
    if (holds) return;
    fprintf(stderr, "does not hold: %s\nlast error: %s\n", property, vox_last_error());
    abort();
}

/* The input as a string, which the caller frees. */
static inline char *text_of(const uint8_t *data, size_t size) {
    char *text = strndup((const char *)data, size);
    require(text != NULL, "there is memory");
    return text;
}

static inline vox_handle *handle_for(vox_handle **kept, const char *device) {
    if (*kept) return *kept;
    setenv("VOXDNN_UNTRIED", "1", 1); /* so that the GPU's kernels are asked too */
    require(vox_handle_create(device, kept) == VOX_OK, "the device opens");
    return *kept;
}

#endif
