#include "planner/tuning/record.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/error.h"
#include "base/store.h"
#include "planner/options.h"
#include "planner/policy.h"
#include "planner/tuning/count.h"
#include "voxdnn/tuning.h"

static atomic_uint_fast64_t epoch;

uint64_t vox_tuning_epoch(void) { return epoch; }

/* A stored policy is one tree with nothing left to choose. */
static vox_status check_policy(const char *text) {
    vox_pool pool = {0};
    vox_policy_list list;
    vox_status status = vox_policy_parse(&pool, "policy", text, &list);
    if (!status && (!list.choices->name[0] || list.choices->next || list.excluded))
        status = vox_fail(VOX_BAD_ARGUMENT, "policy: must name one algorithm");
    vox_pool_free(&pool);
    return status;
}

vox_status vox_timing_parse(char *line, vox_timing *timing) {
    *timing = (vox_timing){.policy = strsep(&line, "\t"), .nanoseconds = VOX_WRONG_RESULT};
    const char *time = strsep(&line, "\t"), *attributes = strsep(&line, "\t");
    if (!line) return vox_fail(VOX_BAD_ARGUMENT, "has too few columns");
    uint64_t workspace = 0;
    vox_status status = vox_count_parse("workspace", line, &workspace);
    timing->workspace = workspace;
    if (!status && strcasecmp(time, "wrong") != 0)
        status = vox_count_parse("nanoseconds", time, &timing->nanoseconds);
    if (!status) status = check_policy(timing->policy);
    if (status || strcmp(attributes, "-") == 0) return status;
    return vox_attributes_parse(attributes, &timing->attributes);
}

vox_record vox_record_load(vox_pool *pool, const char *key) {
    vox_record record = {key};
    size_t size;
    char *value = vox_store_get(VOX_SHELF_TUNING, key, &size);
    char *rest = value ? vox_pool_copy(pool, value, size + 1) : NULL;
    free(value);
    for (int count = 0; rest && *rest && count < VOX_MOST_TIMINGS; count++) {
        vox_timing timing;
        if (vox_timing_parse(strsep(&rest, "\n"), &timing)) return (vox_record){key};
        vox_record_add(pool, &record, timing);
    }
    return record;
}

const vox_timing *vox_record_find(const vox_record *record, const char *policy) {
    const vox_timing *timing = record->timings;
    while (timing && strcmp(timing->policy, policy) != 0) timing = timing->next;
    return timing;
}

void vox_record_add(vox_pool *pool, vox_record *record, vox_timing timing) {
    vox_timing **link = &record->timings;
    while (*link && strcmp((*link)->policy, timing.policy) != 0) link = &(*link)->next;
    if (*link) *link = (*link)->next;
    link = &record->timings;
    while (*link && (*link)->nanoseconds <= timing.nanoseconds) link = &(*link)->next;
    timing.next = *link;
    vox_timing *kept = vox_pool_copy(pool, &timing, sizeof timing);
    if (kept) *link = kept;
}

static void append_timing(vox_text *text, const vox_timing *timing) {
    if (timing->nanoseconds == VOX_WRONG_RESULT)
        vox_append(text, "%s\twrong\t", timing->policy);
    else
        vox_append(text, "%s\t%" PRIu64 "\t", timing->policy, timing->nanoseconds);
    vox_append_attributes(text, timing->attributes);
    vox_append(text, "%s\t%zu\n", timing->attributes ? "" : "-", timing->workspace);
}

vox_status vox_record_save(const vox_record *record) {
    vox_text value = {0};
    vox_append(&value, "%s", "");
    const vox_timing *timing = record->timings;
    for (int count = 0; timing && count < VOX_MOST_TIMINGS; count++, timing = timing->next)
        append_timing(&value, timing);
    const vox_status status =
        value.failed ? vox_no_memory()
                     : vox_store_put(VOX_SHELF_TUNING, record->key, value.data, value.length);
    vox_text_free(&value);
    epoch++;
    return status;
}

vox_status vox_tuning_clear(void) {
    const vox_status status = vox_store_clear(VOX_SHELF_TUNING);
    epoch++;
    return status;
}
