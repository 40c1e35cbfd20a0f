/* A handle's recent plans: a set-associative table, in which each set drops its least recently
 * used plan. A key holds everything that can change the choice. */
#ifndef VOX_PLANNER_API_PLAN_CACHE_H
#define VOX_PLANNER_API_PLAN_CACHE_H

#include "voxdnn/plan.h"

enum { VOX_PLAN_SETS = 32, VOX_PLAN_WAYS = 32 };

typedef struct vox_plan_key {
    const vox_problem *problem;
    vox_options options;
    uint64_t epoch; /* changes when an algorithm is registered, or a tuning record that counts */
    uint64_t hash;
} vox_plan_key;

typedef struct vox_plan_slot {
    uint64_t hash, used;
    struct vox_cached_plan *entry;
} vox_plan_slot;

typedef struct vox_plan_cache {
    uint64_t clock;
    vox_plan_slot slots[VOX_PLAN_SETS][VOX_PLAN_WAYS];
} vox_plan_cache;

vox_plan_key vox_plan_key_of(const vox_problem *problem, const vox_options *options,
                             uint64_t epoch);

/* A new reference to the key's plan, or NULL. */
vox_plan *vox_plan_cache_find(vox_plan_cache *cache, const vox_plan_key *key);

/* Takes a reference of its own. Without memory it remembers nothing. */
void vox_plan_cache_add(vox_plan_cache *cache, const vox_plan_key *key, vox_plan *plan);

/* Releases the plans and frees the cache. NULL is ignored. */
void vox_plan_cache_destroy(vox_plan_cache *cache);

#endif
