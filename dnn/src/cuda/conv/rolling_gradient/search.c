/* First ranks the products that a block could compute by a rough cost, then tries every tiling of
 * the best few. */
#include "cuda/conv/rolling_gradient/search.h"

#include <limits.h>
#include <math.h>

#include "cuda/conv/rolling_gradient/cost.h"

enum {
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
    vox_gradient_ranking products;
} search;

static void rank(vox_gradient_ranking *ranking, const vox_gradient_choice *choice, double seconds) {
    int at = ranking->count;
    if (at < VOX_GRADIENT_CANDIDATES) ranking->count++;
    for (; at > 0 && ranking->place[at - 1].seconds > seconds; at--)
        if (at < VOX_GRADIENT_CANDIDATES) ranking->place[at] = ranking->place[at - 1];
    if (at == VOX_GRADIENT_CANDIDATES) return;
    ranking->place[at].choice = *choice;
    ranking->place[at].seconds = seconds;
}

/* The largest multiple of `step` up to `most` that cuts `whole` into nearly even parts, or `whole`
 * itself. 0 if there is none. */
static int16_t even_part(int64_t whole, int64_t most, int step) {
    if (whole <= most) return (int16_t)whole;
    if (most < step) return 0;
    return (int16_t)vox_round_up(vox_ceil_div(whole, vox_ceil_div(whole, most / step * step)),
                                 step);
}

/* Tries the smallest tile. */
static bool fits_at_all(const search *s, vox_gradient_choice choice, int m) {
    vox_gradient_tiling tiling;
    choice.shares = choice.producers = choice.strips = 1, choice.rows = 2;
    for (choice.teams = 1; choice.teams <= vox_min(vox_ceil_div(m, 64), MOST_CONSUMERS);
         choice.teams++)
        if (vox_gradient_tile(&s->device->info, &s->arranged[choice.turned], &choice, &tiling))
            return true;
    return false;
}

static void try_product(search *s, const vox_gradient_choice *choice) {
    const vox_problem *problem = &s->arranged[choice->turned];
    const vox_gradient_product product = vox_gradient_product_of(problem, choice);
    const int64_t tiles = vox_ceil_div(product.m, 64);
    if (product.n > MOST_N || tiles > MOST_TILES || 64 * tiles * product.n > MOST_SUMS ||
        product.parts > INT_MAX)
        return;
    const double seconds = vox_gradient_rough_seconds(s->device, problem, choice);
    const vox_gradient_ranking *best = &s->products;
    if (best->count == VOX_GRADIENT_CANDIDATES && seconds >= best->place[best->count - 1].seconds)
        return;
    if (fits_at_all(s, *choice, product.m)) rank(&s->products, choice, seconds);
}

/* Small groups share a block, which computes and drops the products across them. */
static void try_channels(search *s, vox_gradient_choice choice) {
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
static void try_taps(search *s, vox_gradient_choice choice) {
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

static bool applies(const search *s, const vox_gradient_choice *choice) {
    const vox_problem *problem = &s->arranged[choice->turned];
    const int64_t *stride = problem->stride;
    if (choice->turned && (vox_frame_count(problem) || has_same_depth_and_height(problem)))
        return false;
    if (choice->y_is_a && (stride[0] > 1 || stride[1] > 1 || stride[2] > 1)) return false;
    return !choice->taps_on_b || (stride[1] == 1 && problem->dilation[1] == 1);
}

/* Many tilings cost nearly the same. Leaning to the usual one keeps the pick steady as sizes
 * change, so that a new size seldom needs a new kernel. */
static double leaning(const vox_gradient_choice *choice) {
    return 0.96 + 0.03 * choice->turned + 0.01 * choice->y_is_a + 0.03 * (choice->strips != 4) +
           0.01 * choice->producers + 0.02 * (choice->rows != 8);
}

static void try_tiles(const search *s, vox_gradient_choice choice, vox_gradient_ranking *best) {
    static const uint8_t strips[] = {1, 2, 3, 4, 7, 8};
    const vox_problem *problem = &s->arranged[choice.turned];
    vox_gradient_tiling tiling;
    for (size_t i = 0; i < sizeof strips; i++)
        for (choice.rows = 2 * choice.shares; choice.rows <= 32; choice.rows *= 2) {
            choice.strips = strips[i];
            if (!vox_gradient_tile(&s->device->info, problem, &choice, &tiling)) break;
            rank(best, &choice,
                 leaning(&choice) * vox_gradient_seconds(s->device, problem, &tiling));
            if (tiling.walk.cuts[1] == 1) break;
        }
}

static vox_gradient_ranking try_warpgroups(const search *s, vox_gradient_choice choice) {
    const int m = vox_gradient_product_of(&s->arranged[choice.turned], &choice).m;
    const int64_t tiles = vox_ceil_div(m, 64);
    vox_gradient_ranking best = {0};
    for (choice.teams = 1; choice.teams <= MOST_CONSUMERS; choice.teams++) {
        if ((choice.teams - 1) * vox_ceil_div(tiles, choice.teams) >= tiles) continue;
        for (choice.shares = 1; choice.teams * choice.shares <= MOST_CONSUMERS; choice.shares *= 2)
            for (choice.producers = 1;
                 choice.producers <=
                 vox_min(MOST_PRODUCERS, MOST_WARPGROUPS - choice.teams * choice.shares);
                 choice.producers++)
                try_tiles(s, choice, &best);
    }
    return best;
}

vox_gradient_ranking vox_gradient_search(const vox_device *device, const vox_problem *problem,
                                         int pieces) {
    search s = {device,
                {vox_gradient_arrange(problem, false), vox_gradient_arrange(problem, true)}};
    for (int bits = 0; bits < 16; bits++) {
        const vox_gradient_choice choice = {.pieces = (uint8_t)pieces,
                                            .turned = bits & 8,
                                            .y_is_a = bits & 4,
                                            .taps_on_b = bits & 2,
                                            .gather = bits & 1};
        if (applies(&s, &choice)) try_taps(&s, choice);
    }
    vox_gradient_ranking found = {0};
    for (int i = 0; i < s.products.count; i++) {
        const vox_gradient_ranking best = try_warpgroups(&s, s.products.place[i].choice);
        if (best.count) rank(&found, &best.place[0].choice, best.place[0].seconds);
    }
    return found;
}
