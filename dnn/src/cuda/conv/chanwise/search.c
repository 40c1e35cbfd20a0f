/* Finds a good block for each tile that a worker may have, by changing one knob of the choice at a
 * time. */
#include <string.h>

#include "cuda/conv/chanwise/family.h"

#define COUNT(array) (int)(sizeof(array) / sizeof *(array))

static const double HOPELESS = 1.5; /* times the best so far: not worth a longer search */

typedef struct candidate {
    chanwise_choice choice;
    double seconds;
} candidate;

static bool try_choice(const chanwise_job *job, chanwise_choice choice, candidate *best) {
    chanwise_tiling tiling;
    if (!chanwise_settle(job, &choice, &tiling)) return false;
    const double seconds = chanwise_seconds(job, &choice, &tiling);
    if (seconds >= 0.995 * best->seconds) return false;
    *best = (candidate){choice, seconds};
    return true;
}

enum { LANES, ROWS, COLUMNS, RUNS, KNOBS };

static int *knob_in(chanwise_choice *choice, int knob) {
    int *const places[] = {&choice->lanes, &choice->rows, &choice->columns, &choice->runs};
    return places[knob];
}

/* The workers or runs that would cover the problem along a knob's axis. */
static int whole_of(const chanwise_job *job, const chanwise_choice *c, int knob) {
    const int sizes[] = {job->channels, job->size[1], job->size[2], job->size[0]};
    const int units[] = {c->channels, c->height, c->width, job->axis[0].up * job->spacing};
    return ceil_div(sizes[knob], units[knob]);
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

static chanwise_choice moved(const chanwise_job *job, chanwise_choice c, int knob, bool larger) {
    int *value = knob_in(&c, knob);
    if (knob == LANES && c.banded && job->channels_last)
        *value = (int)vox_max(*value + (larger ? 8 : -8), 8);
    else
        *value = neighbour(*value, whole_of(job, &c, knob), larger);
    return c;
}

/* Moves one knob by up to three places, or trades one against another. */
static bool improve(const chanwise_job *job, candidate *best) {
    static const int stages[] = {2, 3, 4, 6};
    chanwise_choice flipped = best->choice;
    flipped.uses_tma = !flipped.uses_tma;
    bool improved = try_choice(job, flipped, best);
    for (int move = 0; move < 2 * KNOBS; move++) {
        chanwise_choice c = best->choice;
        for (int places = 0; places < 3; places++) {
            c = moved(job, c, move / 2, move % 2);
            improved |= try_choice(job, c, best);
        }
    }
    for (int move = 0; move < KNOBS * KNOBS; move++) {
        if (move / KNOBS == move % KNOBS) continue;
        const chanwise_choice grown = moved(job, best->choice, move / KNOBS, true);
        improved |= try_choice(job, moved(job, grown, move % KNOBS, false), best);
    }
    for (int i = 0; i < COUNT(stages); i++) {
        chanwise_choice c = best->choice;
        c.stages = stages[i];
        improved |= try_choice(job, c, best);
    }
    return improved;
}

/* Starts from a block of about four warps, or failing that from the smallest. */
static double find_block(const chanwise_job *job, chanwise_choice *choice, double least) {
    chanwise_choice c = *choice;
    c.lanes = c.banded && job->channels_last ? 8 : 1;
    c.rows = c.columns = c.runs = 1;
    c.stages = 2;
    candidate best = {c, INFINITY};
    if (!try_choice(job, c, &best)) return INFINITY;
    if (!c.banded) {
        c.lanes = job->channels_last ? (int)vox_min(whole_of(job, &c, LANES), 32) : 1;
        c.columns = (int)vox_min(whole_of(job, &c, COLUMNS), job->channels_last ? 2 : 16);
        c.rows = (int)vox_min(whole_of(job, &c, ROWS), ceil_div(128, c.lanes * c.columns));
        c.stages = 3;
        try_choice(job, c, &best);
    }
    c.uses_tma = true;
    try_choice(job, c, &best);
    for (int round = 0; round < 8 && improve(job, &best); round++)
        if (round > 0 && best.seconds > HOPELESS * least) break;
    *choice = best.choice;
    return best.seconds;
}

static bool is_listed(const chanwise_choice *choices, int count, const chanwise_choice *c) {
    for (int i = 0; i < count; i++)
        if (memcmp(&choices[i], c, offsetof(chanwise_choice, lanes)) == 0) return true;
    return false;
}

void chanwise_search(vox_offers *offers) {
    static const chanwise_choice planar[] = {
        {0, 1, 1, 1},   {0, 1, 2, 2},   {0, 1, 8, 1},   {0, 1, 4, 2},  {0, 1, 1, 4},
        {0, 1, 2, 4},   {0, 1, 4, 4},   {0, 1, 1, 8},   {0, 1, 2, 8},  {0, 1, 4, 8},
        {0, 1, 1, 7},   {0, 1, 2, 7},   {0, 1, 7, 1},   {0, 1, 3, 2},  {0, 1, 3, 4},
        {0, 1, 6, 2},   {0, 1, 1, 12},  {0, 1, 1, 16},  {1, 1, 16, 8}, {1, 1, 16, 16},
        {1, 1, 16, 24}, {1, 1, 16, 32}, {1, 1, 16, 56}, {1, 1, 16, 64}};
    static const chanwise_choice channels_last[] = {
        {0, 1, 1, 1},  {0, 1, 2, 2},   {0, 1, 2, 4},   {0, 1, 4, 4},  {0, 1, 1, 8},
        {0, 1, 2, 7},  {0, 1, 4, 7},   {0, 2, 1, 2},   {0, 2, 1, 4},  {0, 2, 2, 2},
        {0, 2, 2, 4},  {0, 2, 4, 4},   {0, 2, 1, 7},   {0, 2, 2, 7},  {0, 4, 2, 2},
        {1, 1, 16, 8}, {1, 1, 16, 16}, {1, 1, 16, 24}, {1, 1, 16, 32}};
    const chanwise_job job = chanwise_job_of(offers->device, offers->problem);
    const chanwise_choice *menu = job.channels_last ? channels_last : planar;
    const int length = job.channels_last ? COUNT(channels_last) : COUNT(planar);
    chanwise_choice tried[COUNT(planar) + COUNT(channels_last)];
    double least = INFINITY;
    for (int i = 0; i < length; i++) {
        chanwise_choice c = menu[i];
        c.height = round_up(c.height, job.axis[1].up);
        c.width = round_up(c.width, job.axis[2].up);
        tried[i] = c;
        if (is_listed(tried, i, &c)) continue;
        const double seconds = find_block(&job, &c, least);
        least = fmin(least, seconds);
        vox_propose(offers, &c, seconds, false);
    }
}
