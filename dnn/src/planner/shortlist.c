#include "planner/shortlist.h"

#include <string.h>

static bool is_among_best(const vox_shortlist *list, double seconds) {
    return list->count < VOX_SHORTLISTED || seconds < list->best[VOX_SHORTLISTED - 1].seconds;
}

static bool is_best_plain(const vox_shortlist *list, double seconds, bool plain) {
    return plain && (!list->has_plain || seconds < list->plain.seconds);
}

bool vox_shortlist_wants(const vox_shortlist *list, double seconds, bool plain) {
    return is_among_best(list, seconds) || is_best_plain(list, seconds, plain);
}

void vox_shortlist_add(vox_shortlist *list, const vox_variant *variant, bool plain) {
    if (is_best_plain(list, variant->seconds, plain)) {
        list->plain = *variant;
        list->has_plain = true;
    }
    if (!is_among_best(list, variant->seconds)) return;
    int place = list->count < VOX_SHORTLISTED ? list->count++ : VOX_SHORTLISTED - 1;
    for (; place > 0 && list->best[place - 1].seconds > variant->seconds; place--)
        list->best[place] = list->best[place - 1];
    list->best[place] = *variant;
}

bool vox_shortlist_offer(const vox_shortlist *list, vox_query *query) {
    bool owes_plain = list->has_plain;
    for (int i = 0; i < list->count; i++) {
        vox_offer(query, &list->best[i]);
        if (strcmp(list->best[i].name, list->plain.name) == 0) owes_plain = false;
    }
    if (owes_plain) vox_offer(query, &list->plain);
    return list->count > 0;
}
