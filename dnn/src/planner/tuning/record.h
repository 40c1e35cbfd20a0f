/* What has been measured for one problem on one kind of machine. Its key in the store is
 * "machine TAB problem", and its value a line for each candidate, fastest first:
 *
 *   policy TAB nanoseconds or "wrong" TAB attributes or "-" TAB workspace */
#ifndef VOX_PLANNER_TUNING_RECORD_H
#define VOX_PLANNER_TUNING_RECORD_H

#include "base/pool.h"

enum { VOX_MOST_TIMINGS = 1024 }; /* in a record; the slowest give way */

#define VOX_WRONG_RESULT UINT64_MAX

typedef struct vox_timing {
    const char *policy;
    uint64_t nanoseconds;
    uint32_t attributes;
    size_t workspace;
    struct vox_timing *next;
} vox_timing;

typedef struct vox_record {
    const char *key;
    vox_timing *timings;
} vox_record;

/* Reads one line, which it changes and which `timing` then points into. */
vox_status vox_timing_parse(char *line, vox_timing *timing);

/* Empty if the store has nothing sound under the key. */
vox_record vox_record_load(vox_pool *pool, const char *key);

const vox_timing *vox_record_find(const vox_record *record, const char *policy);

/* Replaces any timing of the same policy. */
void vox_record_add(vox_pool *pool, vox_record *record, vox_timing timing);

vox_status vox_record_save(const vox_record *record);

/* How often this process has changed the store. */
uint64_t vox_tuning_epoch(void);

#endif
