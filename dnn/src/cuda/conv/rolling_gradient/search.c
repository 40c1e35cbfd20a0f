/* First ranks the products that a block could compute by a rough cost, then tries every tiling of
 * the best few. */
#include <limits.h>

#include "cuda/conv/rolling_gradient/family.h"

enum {
    PRODUCTS = 12, /* whose tilings are tried */
    MOST_N = 256,
    MOST_PART_CHANNELS = 256,
    MOST_PART_TAPS = 32,
    MOST_SUMS = 64 * 640, /* in the registers of one block */
    MOST_TILES = 16,      /* of 64 rows; more take too long to compile */
    MOST_CONSUMERS = 5,
    MOST_PRODUCERS = 4,
    MOST_WARPGROUPS = 8,
};

typedef struct search {
    const vox_device *device;
    vox_problem arranged[2]; /* by `turned` */
    vox_shortlist products;
} search;

/* The largest multiple of `step` up to `most` that cuts `whole` into nearly even parts, or `whole`
 * itself. 0 if there is none. */
static int16_t even_part(int64_t whole, int64_t most, int step) {
    if (whole <= most) return (int16_t)whole;
    if (most < step) return 0;
    return (int16_t)vox_round_up(vox_ceil_div(whole, vox_ceil_div(whole, most / step * step)),
                                 step);
}

/* Tries the smallest tile. */
static bool fits_at_all(const search *s, gradient_choice choice, int m) {
    gradient_tiling tiling;
    choice.shares = choice.producers = choice.strips = 1, choice.rows = 2;
    for (choice.teams = 1; choice.teams <= vox_min(vox_ceil_div(m, 64), MOST_CONSUMERS);
         choice.teams++)
        if (gradient_settle(&s->device->info, &s->arranged[choice.turned], &choice, &tiling))
            return true;
    return false;
}

static void try_product(search *s, const gradient_choice *choice) {
    const vox_problem *problem = &s->arranged[choice->turned];
    const gradient_product product = gradient_product_of(problem, choice);
    const int64_t tiles = vox_ceil_div(product.m, 64);
    if (product.n > MOST_N || tiles > MOST_TILES || 64 * tiles * product.n > MOST_SUMS ||
        product.parts > INT_MAX)
        return;
    const double seconds = gradient_rough_seconds(s->device, problem, choice);
    if (vox_shortlist_wants(&s->products, seconds) && fits_at_all(s, *choice, product.m))
        vox_shortlist_add(&s->products, choice, seconds);
}

/* Small groups share a block, which computes and drops the products across them. */
static void try_channels(search *s, gradient_choice choice) {
    const int64_t groups = s->arranged[0].groups, *w = s->arranged[0].operand[VOX_W].size;
    const int64_t c = w[1], k = w[0] / groups;
    choice.part_groups = 1;
    for (choice.part_c = even_part(c, MOST_PART_CHANNELS, 8); choice.part_c;
         choice.part_c = even_part(c, choice.part_c - 1, 8))
        for (choice.part_k = even_part(k, MOST_PART_CHANNELS, 8); choice.part_k;
             choice.part_k = even_part(k, choice.part_k - 1, 8))
            try_product(s, &choice);
    for (int together = 2; together < 2 * groups && together * vox_min(c, k) <= 32; together *= 2) {
        if (together * vox_max(c, k) > MOST_PART_CHANNELS) return;
        choice.part_groups = (int16_t)vox_min(together, groups);
        choice.part_c = (int16_t)c, choice.part_k = (int16_t)k;
        try_product(s, &choice);
    }
}

/* Each smaller part is at most half the one before. */
static void try_taps(search *s, gradient_choice choice) {
    const int64_t *taps = s->arranged[choice.turned].operand[VOX_W].size + 2;
    int16_t *part = choice.part_taps;
    for (part[0] = even_part(taps[0], MOST_PART_TAPS, 1); part[0];
         part[0] = even_part(taps[0], part[0] / 2, 1))
        for (part[1] = even_part(taps[1], MOST_PART_TAPS, 1); part[1] > choice.taps_on_b;
             part[1] = even_part(taps[1], part[1] / 2, 1))
            try_channels(s, choice);
}

static bool has_same_depth_and_height(const vox_problem *problem) {
    const int64_t *w = problem->operand[VOX_W].size, *y = problem->operand[VOX_Y].size;
    return w[2] == w[3] && problem->stride[0] == problem->stride[1] &&
           problem->dilation[0] == problem->dilation[1] && y[2] == y[3];
}

static bool applies(const search *s, const gradient_choice *choice) {
    const vox_problem *problem = &s->arranged[choice->turned];
    const int64_t *stride = problem->stride;
    if (choice->turned && (vox_frame_count(problem) || has_same_depth_and_height(problem)))
        return false;
    if (choice->y_is_a && (stride[0] > 1 || stride[1] > 1 || stride[2] > 1)) return false;
    return !choice->taps_on_b || (stride[1] == 1 && problem->dilation[1] == 1);
}

/* Many tilings cost nearly the same. Leaning to the usual one keeps the pick steady as sizes
 * change, so that a new size seldom needs a new kernel. */
static double leaning(const gradient_choice *choice) {
    return 0.96 + 0.03 * choice->turned + 0.01 * choice->y_is_a + 0.03 * (choice->strips != 4) +
           0.01 * choice->producers + 0.02 * (choice->rows != 8);
}

static void try_tiles(const search *s, gradient_choice choice, vox_shortlist *best) {
    static const uint8_t strips[] = {1, 2, 3, 4, 7, 8};
    const vox_problem *problem = &s->arranged[choice.turned];
    gradient_tiling tiling;
    for (size_t i = 0; i < sizeof strips; i++)
        for (choice.rows = 2 * choice.shares; choice.rows <= 32; choice.rows *= 2) {
            choice.strips = strips[i];
            if (!gradient_settle(&s->device->info, problem, &choice, &tiling)) break;
            vox_shortlist_add(best, &choice,
                              leaning(&choice) * gradient_seconds(s->device, problem, &tiling));
            if (tiling.walk.cuts[1] == 1) break;
        }
}

static void try_warpgroups(const search *s, gradient_choice choice, vox_offers *offers) {
    const int m = gradient_product_of(&s->arranged[choice.turned], &choice).m;
    const int64_t tiles = vox_ceil_div(m, 64);
    vox_shortlist best = {1, sizeof choice};
    for (choice.teams = 1; choice.teams <= MOST_CONSUMERS; choice.teams++) {
        if ((choice.teams - 1) * vox_ceil_div(tiles, choice.teams) >= tiles) continue;
        for (choice.shares = 1; choice.teams * choice.shares <= MOST_CONSUMERS; choice.shares *= 2)
            for (choice.producers = 1;
                 choice.producers <=
                 vox_min(MOST_PRODUCERS, MOST_WARPGROUPS - choice.teams * choice.shares);
                 choice.producers++)
                try_tiles(s, choice, &best);
    }
    if (best.count) vox_propose(offers, best.best->choice, best.best->seconds, false);
}

void gradient_search(vox_offers *offers) {
    search s = {offers->device,
                {gradient_arrange(offers->problem, false), gradient_arrange(offers->problem, true)},
                {PRODUCTS, sizeof(gradient_choice)}};
    for (int bits = 0; bits < 16; bits++) {
        const gradient_choice choice = {.pieces = (uint8_t)offers->pieces,
                                        .turned = bits & 8,
                                        .y_is_a = bits & 4,
                                        .taps_on_b = bits & 2,
                                        .gather = bits & 1};
        if (applies(&s, &choice)) try_taps(&s, choice);
    }
    for (int i = 0; i < s.products.count; i++)
        try_warpgroups(&s, *(const gradient_choice *)s.products.best[i].choice, offers);
}
