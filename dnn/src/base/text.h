/* A growing string. Start from {0}. Running out of memory is sticky, so check once, at the end. */
#ifndef VOX_BASE_TEXT_H
#define VOX_BASE_TEXT_H

#include <stdbool.h>

#include "voxdnn/status.h"

typedef struct vox_text {
    char *data; /* NULL until something is appended */
    size_t length, capacity;
    bool failed;
} vox_text;

void vox_append(vox_text *text, const char *format, ...) VOX_PRINTF(2, 3);
void vox_text_free(vox_text *text);

/* An environment variable's value; NULL if it is unset or empty. */
const char *vox_variable(const char *name);

#endif
