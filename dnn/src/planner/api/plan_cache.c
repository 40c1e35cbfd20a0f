#include "planner/api/plan_cache.h"

#include <stdlib.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/lock.h"
#include "planner/plan.h"

typedef struct vox_cached_plan {
    vox_plan *plan;
    vox_plan_key key; /* points into the plan and at `policy` */
    char policy[];
} entry;

vox_plan_key vox_plan_key_of(const vox_problem *problem, const vox_options *options,
                             uint64_t epoch) {
    const char *policy = options->policy ? options->policy : "";
    const uint64_t seed = XXH3_64bits_withSeed(policy, strlen(policy), options->workspace_limit);
    return (vox_plan_key){problem, *options, epoch, XXH3_64bits(problem, sizeof *problem) ^ seed};
}

static bool options_match(const vox_options *a, const vox_options *b) {
    return a->strategy == b->strategy && a->require == b->require && a->forbid == b->forbid &&
           a->allow == b->allow && a->workspace_limit == b->workspace_limit &&
           a->shared_batch == b->shared_batch && a->batch_invariant == b->batch_invariant &&
           a->profile_seconds == b->profile_seconds &&
           (a->policy && b->policy ? strcmp(a->policy, b->policy) == 0 : a->policy == b->policy);
}

static bool holds(const vox_plan_slot *slot, const vox_plan_key *key) {
    if (slot->hash != key->hash || !slot->entry) return false;
    const vox_plan_key *own = &slot->entry->key;
    /* Equal problems with unequal bytes only cost a miss. */
    const char *bytes = (const char *)own->problem, *other = (const char *)key->problem;
    return own->epoch == key->epoch && options_match(&own->options, &key->options) &&
           memcmp(bytes, other, sizeof(vox_problem)) == 0;
}

vox_plan *vox_plan_cache_find(vox_plan_cache *cache, const vox_plan_key *key) {
    vox_plan_slot *set = cache->slots[key->hash % VOX_PLAN_SETS];
    vox_plan *plan = NULL;
    vox_lock();
    for (int way = 0; way < VOX_PLAN_WAYS && !plan; way++) {
        if (!holds(&set[way], key)) continue;
        set[way].used = ++cache->clock;
        plan = vox_plan_retain(set[way].entry->plan);
    }
    vox_unlock();
    return plan;
}

static void drop(entry *old) {
    if (old) vox_plan_destroy(old->plan);
    free(old);
}

void vox_plan_cache_add(vox_plan_cache *cache, const vox_plan_key *key, vox_plan *plan) {
    const char *policy = key->options.policy;
    const size_t policy_bytes = policy ? strlen(policy) + 1 : 0;
    entry *fresh = malloc(sizeof *fresh + policy_bytes);
    if (!fresh) return;
    *fresh = (entry){vox_plan_retain(plan), *key};
    fresh->key.problem = vox_plan_problem(plan);
    if (policy) fresh->key.options.policy = memcpy(fresh->policy, policy, policy_bytes);

    vox_plan_slot *set = cache->slots[key->hash % VOX_PLAN_SETS], *oldest = set;
    vox_lock();
    for (int way = 1; way < VOX_PLAN_WAYS; way++)
        if (set[way].used < oldest->used) oldest = &set[way];
    entry *old = oldest->entry;
    *oldest = (vox_plan_slot){key->hash, ++cache->clock, fresh};
    vox_unlock();
    drop(old); /* may wait for the GPU, so not under the lock */
}

void vox_plan_cache_destroy(vox_plan_cache *cache) {
    for (int set = 0; cache && set < VOX_PLAN_SETS; set++)
        for (int way = 0; way < VOX_PLAN_WAYS; way++) drop(cache->slots[set][way].entry);
    free(cache);
}
