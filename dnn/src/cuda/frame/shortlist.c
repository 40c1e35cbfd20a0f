#include "cuda/frame/shortlist.h"

#include <string.h>

void vox_shortlist_add(vox_shortlist *list, const void *choice, double seconds) {
    if (!vox_shortlist_wants(list, seconds)) return;
    int place = list->count < list->length ? list->count++ : list->length - 1;
    for (; place > 0 && list->best[place - 1].seconds > seconds; place--)
        list->best[place] = list->best[place - 1];
    list->best[place] = (vox_shortlisted){.seconds = seconds};
    memcpy(list->best[place].choice, choice, list->choice_size);
}
