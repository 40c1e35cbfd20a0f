/* Finds a good block for each tile that a worker may have, by changing one choice at a time. */
#include <math.h>
#include <string.h>

#include "cuda/conv/chanwise/tiling.h"

#define COUNT(array) (int)(sizeof(array) / sizeof *(array))

static const double HOPELESS = 1.5; /* times the best so far: not worth a longer search */

typedef struct candidate {
    chanwise_tiling tiling;
    double seconds;
} candidate;

static bool try_tiling(const chanwise_job *job, chanwise_tiling tiling, candidate *best) {
    chanwise_layout layout;
    if (!vox_chanwise_lay_out(job, &tiling, &layout)) return false;
    const double seconds = vox_chanwise_seconds(job, &tiling, &layout);
    if (seconds >= 0.995 * best->seconds) return false;
    *best = (candidate){tiling, seconds};
    return true;
}

enum { LANES, ROWS, COLUMNS, RUNS, CHOICES };

static int *choice_in(chanwise_tiling *tiling, int choice) {
    int *const places[] = {&tiling->lanes, &tiling->rows, &tiling->columns, &tiling->runs};
    return places[choice];
}

/* The workers or runs that would cover the problem along a choice's axis. */
static int whole_of(const chanwise_job *job, const chanwise_tiling *t, int choice) {
    const int sizes[] = {job->channels, job->size[1], job->size[2], job->size[0]};
    const int units[] = {t->channels, t->height, t->width, job->axis[0].up * job->spacing};
    return ceil_div(sizes[choice], units[choice]);
}

/* The next larger (or smaller) value worth trying: one that cuts the axis evenly, or a power of
 * two. Returns `value` at the end. */
static int neighbour(int value, int whole, bool larger) {
    int power = 1;
    while (2 * power < value) power *= 2;
    const int pieces = ceil_div(whole, value);
    if (!larger) {
        const int even = ceil_div(whole, pieces);
        const int below =
            even < value ? even : ceil_div(whole, ceil_div(whole, (int)vox_max(value - 1, 1)));
        return below < 0.8 * value || value < 8 || pieces < 8 ? (int)vox_max(below, power) : power;
    }
    while (power <= value) power *= 2;
    const int above =
        ceil_div(whole, (int)vox_max(vox_min(pieces - 1, pieces * INT64_C(4) / 5), 1));
    return (int)vox_max(value, vox_min(vox_min(above, power), whole));
}

static chanwise_tiling moved(const chanwise_job *job, chanwise_tiling t, int choice, bool larger) {
    int *value = choice_in(&t, choice);
    if (choice == LANES && t.banded && job->channels_first)
        *value = (int)vox_max(*value + (larger ? 8 : -8), 8);
    else
        *value = neighbour(*value, whole_of(job, &t, choice), larger);
    return t;
}

/* Moves one choice by up to three places, or trades one against another. */
static bool improve(const chanwise_job *job, candidate *best) {
    static const int stages[] = {2, 3, 4, 6};
    chanwise_tiling flipped = best->tiling;
    flipped.bulk = !flipped.bulk;
    bool improved = try_tiling(job, flipped, best);
    for (int move = 0; move < 2 * CHOICES; move++) {
        chanwise_tiling t = best->tiling;
        for (int places = 0; places < 3; places++) {
            t = moved(job, t, move / 2, move % 2);
            improved |= try_tiling(job, t, best);
        }
    }
    for (int move = 0; move < CHOICES * CHOICES; move++) {
        if (move / CHOICES == move % CHOICES) continue;
        const chanwise_tiling grown = moved(job, best->tiling, move / CHOICES, true);
        improved |= try_tiling(job, moved(job, grown, move % CHOICES, false), best);
    }
    for (int i = 0; i < COUNT(stages); i++) {
        chanwise_tiling t = best->tiling;
        t.stages = stages[i];
        improved |= try_tiling(job, t, best);
    }
    return improved;
}

/* Starts from a block of about four warps, or failing that from the smallest. */
static bool find_block(const chanwise_job *job, chanwise_tiling *tiling, double *least) {
    chanwise_tiling t = *tiling;
    t.lanes = t.banded && job->channels_first ? 8 : 1;
    t.rows = t.columns = t.runs = 1;
    t.stages = 2;
    candidate best = {t, INFINITY};
    if (!try_tiling(job, t, &best)) return false;
    if (!t.banded) {
        t.lanes = job->channels_first ? (int)vox_min(whole_of(job, &t, LANES), 32) : 1;
        t.columns = (int)vox_min(whole_of(job, &t, COLUMNS), job->channels_first ? 2 : 16);
        t.rows = (int)vox_min(whole_of(job, &t, ROWS), ceil_div(128, t.lanes * t.columns));
        t.stages = 3;
        try_tiling(job, t, &best);
    }
    t.bulk = true;
    try_tiling(job, t, &best);
    for (int round = 0; round < 8 && improve(job, &best); round++)
        if (round > 0 && best.seconds > HOPELESS * *least) break;
    *least = fmin(*least, best.seconds);
    *tiling = best.tiling;
    return true;
}

static bool is_listed(const chanwise_tiling *tilings, int count, const chanwise_tiling *t) {
    for (int i = 0; i < count; i++)
        if (memcmp(&tilings[i], t, offsetof(chanwise_tiling, lanes)) == 0) return true;
    return false;
}

int vox_chanwise_search(const chanwise_job *job, chanwise_tiling tilings[CHANWISE_MOST_TILINGS]) {
    static const chanwise_tiling planar[] = {
        {0, 1, 1, 1},   {0, 1, 2, 2},   {0, 1, 8, 1},   {0, 1, 4, 2},  {0, 1, 1, 4},
        {0, 1, 2, 4},   {0, 1, 4, 4},   {0, 1, 1, 8},   {0, 1, 2, 8},  {0, 1, 4, 8},
        {0, 1, 1, 7},   {0, 1, 2, 7},   {0, 1, 7, 1},   {0, 1, 3, 2},  {0, 1, 3, 4},
        {0, 1, 6, 2},   {0, 1, 1, 12},  {0, 1, 1, 16},  {1, 1, 16, 8}, {1, 1, 16, 16},
        {1, 1, 16, 24}, {1, 1, 16, 32}, {1, 1, 16, 56}, {1, 1, 16, 64}};
    static const chanwise_tiling channels_last[] = {
        {0, 1, 1, 1},  {0, 1, 2, 2},   {0, 1, 2, 4},   {0, 1, 4, 4},  {0, 1, 1, 8},
        {0, 1, 2, 7},  {0, 1, 4, 7},   {0, 2, 1, 2},   {0, 2, 1, 4},  {0, 2, 2, 2},
        {0, 2, 2, 4},  {0, 2, 4, 4},   {0, 2, 1, 7},   {0, 2, 2, 7},  {0, 4, 2, 2},
        {1, 1, 16, 8}, {1, 1, 16, 16}, {1, 1, 16, 24}, {1, 1, 16, 32}};
    const chanwise_tiling *menu = job->channels_first ? channels_last : planar;
    const int length = job->channels_first ? COUNT(channels_last) : COUNT(planar);
    int count = 0;
    double least = INFINITY;
    for (int i = 0; i < length; i++) {
        chanwise_tiling t = menu[i];
        t.height = round_up(t.height, job->axis[1].up);
        t.width = round_up(t.width, job->axis[2].up);
        if (!is_listed(tilings, count, &t) && find_block(job, &t, &least)) tilings[count++] = t;
    }
    return count;
}
