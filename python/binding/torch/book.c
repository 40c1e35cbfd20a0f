/* An open hash table that only grows. Two threads may add one key; lookups then find the first. */
#include "recipe.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { PLACES = 1 << 15, MOST_RECIPES = PLACES / 2 };

static _Atomic(vox_recipe *) places[PLACES];
static atomic_int count;

static size_t first_place(const vox_call *call) {
    return XXH64(call->key, call->words * sizeof *call->key, 0) % PLACES;
}

vox_recipe *vox_book_find(const vox_call *call) {
    for (size_t place = first_place(call);; place = (place + 1) % PLACES) {
        vox_recipe *recipe = places[place];
        if (!recipe || (recipe->words == call->words &&
                        memcmp(recipe->key, call->key, call->words * sizeof *call->key) == 0))
            return recipe;
    }
}

bool vox_book_is_full(void) { return count >= MOST_RECIPES; }

void vox_book_add(const vox_call *call, vox_recipe *recipe) {
    recipe->words = call->words;
    memcpy(recipe->key, call->key, sizeof recipe->key);
    count++;
    for (size_t place = first_place(call);; place = (place + 1) % PLACES) {
        vox_recipe *none = NULL;
        if (atomic_compare_exchange_strong(&places[place], &none, recipe)) return;
    }
}

vox_recipe *vox_book_next(size_t *position) {
    vox_recipe *recipe = NULL;
    while (!recipe && *position < PLACES) recipe = places[(*position)++];
    return recipe;
}
