/* Options and the names of attributes. */
#ifndef VOX_PLANNER_OPTIONS_H
#define VOX_PLANNER_OPTIONS_H

#include "base/text.h"
#include "voxdnn/operator.h"

/* A caller's options, or the defaults for NULL, checked and as this library's struct. */
vox_status vox_options_read(const vox_options *given, vox_options *options);

/* Appends attribute names with commas between them. */
void vox_append_attributes(vox_text *text, uint32_t attributes);

#endif
