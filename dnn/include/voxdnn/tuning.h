/* The tuning store: measured times that the profile and cached strategies remember, in the user's
 * cache folder. docs/tuning.md gives the rules and the format. */
#ifndef VOXDNN_TUNING_H
#define VOXDNN_TUNING_H

#include "voxdnn/operator.h"

enum { VOX_TUNING_BYTES = 256 << 20 }; /* the longest text that vox_tuning_import takes */

/* Does what planning with VOX_STRATEGY_PROFILE does to the store: verifies and times the candidates
 * that it lacks, and saves them. Unlike planning, it fails if it cannot measure or save. NULL
 * options are the defaults. */
VOX_API vox_status vox_tune(vox_handle *handle, const vox_problem *problem,
                            const vox_options *options);

/* The whole store as a tab-separated table. The caller releases `text` with free(). */
VOX_API vox_status vox_tuning_export(char **text);

/* Merges such a table into the store. A row replaces the one for the same machine, problem and
 * policy. If any line is malformed, nothing is imported. `rows`, if not NULL, gets their count. */
VOX_API vox_status vox_tuning_import(const char *text, size_t size, size_t *rows);

/* Forgets every measurement. Compiled kernels stay. */
VOX_API vox_status vox_tuning_clear(void);

#endif
