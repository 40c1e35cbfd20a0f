/* Whole numbers, in the spellings that spreadsheets give them. */
#ifndef VOX_PLANNER_TUNING_COUNT_H
#define VOX_PLANNER_TUNING_COUNT_H

#include "voxdnn/status.h"

/* Reads 1500, 1500.0, 1,500, 1.500, 1 500 and 1.5E+03 alike. A number that could be two counts, or
 * that has lost digits, is refused with a message that starts with `name`. */
vox_status vox_count_parse(const char *name, const char *text, uint64_t *count);

#endif
