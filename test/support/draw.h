/* Seeded random numbers and problems. */
#ifndef VOX_TEST_SUPPORT_DRAW_H
#define VOX_TEST_SUPPORT_DRAW_H

#include "support/test.h"

typedef struct vox_dice {
    uint64_t seed, throws;
} vox_dice;

uint64_t vox_throw(vox_dice *dice);
int vox_between(vox_dice *dice, int least, int most);
double vox_uniform(vox_dice *dice); /* in [0, 1) */
static inline bool vox_one_in(vox_dice *dice, int n) { return vox_throw(dice) % n == 0; }

#define ONE_OF(dice, ...)                                                                          \
    ((const int[]){__VA_ARGS__}[vox_throw(dice) % COUNT(((const int[]){__VA_ARGS__}))])

/* A valid problem with about `most_terms` multiply-adds at most. The seed `constants` settles all
 * that kernels are compiled for, and the seed `sizes` the batch and spatial sizes. */
vox_problem vox_draw_problem(vox_pass pass, uint64_t constants, uint64_t sizes, double most_terms);

#endif
