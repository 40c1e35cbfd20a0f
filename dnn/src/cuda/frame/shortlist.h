/* Keeps the cheapest few of many choices. Of two that tie, the earlier comes first. */
#ifndef VOX_CUDA_FRAME_SHORTLIST_H
#define VOX_CUDA_FRAME_SHORTLIST_H

#include <stdbool.h>

#include "voxdnn/algorithm.h"

enum { VOX_LONGEST_SHORTLIST = 12, VOX_CHOICE_BYTES = sizeof((vox_variant *)0)->choice };

/* Marks a family's choice, which is read in place from the words that store it. */
#define VOX_STORED __attribute__((may_alias))

typedef struct vox_shortlisted {
    int32_t choice[VOX_CHOICE_BYTES / sizeof(int32_t)];
    double seconds;
} vox_shortlisted;

/* Start from {length, choice_size}. */
typedef struct vox_shortlist {
    int length;
    size_t choice_size;
    int count;
    vox_shortlisted best[VOX_LONGEST_SHORTLIST]; /* by rising cost */
} vox_shortlist;

/* True if such a choice would be kept. */
static inline bool vox_shortlist_wants(const vox_shortlist *list, double seconds) {
    return list->count < list->length || seconds < list->best[list->length - 1].seconds;
}

void vox_shortlist_add(vox_shortlist *list, const void *choice, double seconds);

#endif
