#include <string.h>

#include "cuda/conv/rolling/family.h"

enum {
    MOST_CHANNELS = 256, /* of a slice */
    MOST_BUNDLED = 32,   /* channels */
    MOST_CELL = 8,       /* source steps along an axis */
    SLICINGS = 3,        /* the widest that fit */
    MOST_PATCHES = 4,
    MOST_PARTS = 8,
    MOST_WARPGROUPS = 5,
    MOST_STAGES = 3,
    FOLDED_CHANNELS = 12, /* more fill their units well enough */
};

/* What suits a layer at a typical size stays its choice until another is clearly better, so that a
 * new size rarely compiles anything. */
static const int64_t TYPICAL_SIZE[5] = {4, 0, 32, 128, 128};
static const double UNUSUAL_PENALTY = 1.06;

typedef struct search {
    const rolling_job *job;
    vox_offers *offers; /* NULL while it looks for the usual choice */
    double least;       /* seconds */
    rolling_choice best, usual;
} search;

static void try_packing(search *s, rolling_choice choice, rolling_tiling *tiling) {
    for (choice.packed = 0; choice.packed <= 1; choice.packed++) {
        tiling->shape.packed = choice.packed;
        const bool usual = memcmp(&choice, &s->usual, sizeof choice) == 0;
        const double seconds = rolling_seconds(s->job, tiling) * (usual ? 1 : UNUSUAL_PENALTY);
        if (seconds < s->least) s->least = seconds, s->best = choice;
        if (s->offers) vox_propose(s->offers, &choice, seconds, !choice.packed);
    }
}

/* Takes as many stages as fit. Copies that scatter may do better through registers. */
static bool try_stages(search *s, rolling_choice choice) {
    rolling_tiling tiling;
    for (choice.stages = MOST_STAGES; !rolling_settle(s->job, &choice, &tiling);)
        if (!--choice.stages) return false;
    try_packing(s, choice, &tiling);
    if (tiling.stage.asynchronous && rolling_adjacent_units(&tiling.stage) <= 2) {
        choice.held = 1, choice.stages = 2;
        if (rolling_settle(s->job, &choice, &tiling)) try_packing(s, choice, &tiling);
    }
    return true;
}

/* Gives the most warpgroups that fit. Narrower accesses along the width read less of a halo. */
static int try_warpgroups(search *s, rolling_choice choice) {
    const int widest = rolling_widest_vector(s->job, &choice);
    const bool planar = vox_runs_along_width(&s->job->problem.operand[s->job->source]);
    choice.swizzle = (int16_t)rolling_widest_swizzle(s->job, &choice);
    int most = 0;
    for (int vector = widest; vector >= (planar ? vox_max(widest / 4, 1) : widest); vector /= 2) {
        choice.vector = (int16_t)vector;
        for (choice.warpgroups = 2; choice.warpgroups <= MOST_WARPGROUPS; choice.warpgroups++) {
            if (!try_stages(s, choice)) break;
            most = (int)vox_max(most, choice.warpgroups);
        }
    }
    return most;
}

static void try_tiles(search *s, rolling_choice choice) {
    for (choice.stacks = 1; choice.stacks <= 2; choice.stacks++)
        for (choice.patches = 1; choice.patches * choice.stacks <= MOST_PATCHES;
             choice.patches *= 2)
            for (choice.parts = 1; choice.parts <= MOST_PARTS; choice.parts++)
                if (try_warpgroups(s, choice) >= 4) break;
}

/* What the tensor cores need for the choice, at the least. */
static double product_seconds(const rolling_job *job, const rolling_choice *choice) {
    const vox_problem *p = &job->problem;
    const int64_t *taps = p->operand[VOX_W].size + 2, *size = job->size;
    const int cell[3] = {1, choice->cell_rows, choice->cell_columns};
    const int sources = choice->bundle * job->source_channels;
    double terms = (double)size[0] * (double)p->groups * job->output_channels *
                   (double)vox_round_up(sources, 8 / choice->fold);
    for (int axis = 0; axis < 3; axis++) {
        const int64_t stride = p->stride[axis];
        const double met =
            p->pass == VOX_FORWARD
                ? (double)(taps[axis] + (cell[axis] - 1) * stride)
                : (double)(taps[axis] + vox_max(cell[axis] - stride, 0)) / (double)stride;
        terms *= (double)size[2 + axis] * met;
    }
    return terms * choice->pieces * (choice->pieces + 1) / job->device->info.flops_per_s[0];
}

static void try_cells(search *s, rolling_choice choice) {
    const vox_problem *p = &s->job->problem;
    const bool forward = p->pass == VOX_FORWARD;
    const int least_rows = forward ? 1 : (int)p->stride[1];
    const int least_columns = forward ? 1 : (int)p->stride[2];
    for (int rows = least_rows; rows <= least_rows * MOST_CELL / 2; rows *= 2)
        for (int columns = least_columns; columns <= least_columns * MOST_CELL; columns *= 2) {
            if (rows * columns * choice.channels > MOST_CHANNELS ||
                (choice.bundle > 1 && rows * columns > 2 * least_rows * least_columns))
                break;
            choice.cell_rows = (int16_t)rows, choice.cell_columns = (int16_t)columns;
            if (product_seconds(s->job, &choice) >= s->least) continue;
            choice.planar = vox_runs_along_width(&p->operand[s->job->output]);
            try_tiles(s, choice);
            /* Lanes that rows and channels leave idle can take columns instead. */
            if (!choice.planar || columns == 1 || rows * choice.channels % 4 == 0) continue;
            choice.planar = 0;
            try_tiles(s, choice);
        }
}

/* Each cut of a group is a whole number of 8 channels, and no narrower than it need be. */
static void try_slices(search *s, rolling_choice choice) {
    const int all = s->job->output_channels, widest = (int)vox_max(all, s->job->source_channels);
    const int64_t groups = s->job->problem.groups;
    const bool planar = vox_runs_along_width(&s->job->problem.operand[s->job->source]);
    choice.bundle = 1;
    /* Single channels of a group are chanwise's, or a bundle's. */
    int found = groups > 1 && widest < (planar ? 2 : 4) ? SLICINGS : 0;
    for (int channels = (int)vox_min(all, MOST_CHANNELS); channels > 0 && found < SLICINGS;) {
        const int64_t even = vox_ceil_div(all, vox_ceil_div(all, channels));
        choice.channels = (int16_t)vox_min(vox_round_up(even, 8), all);
        try_cells(s, choice);
        found += isfinite(s->least);
        channels = (choice.channels - 1) / 8 * 8;
    }
    for (int64_t bundle = 2; bundle < 2 * groups && bundle * widest <= MOST_BUNDLED; bundle *= 2) {
        if (choice.fold > 1 || (bundle * widest < 8 && bundle < groups)) continue;
        choice.bundle = (int16_t)vox_min(bundle, groups);
        choice.channels = (int16_t)(choice.bundle * all);
        try_cells(s, choice);
    }
}

static void try_folds(search *s, int pieces) {
    const int channels = s->job->source_channels;
    for (int fold = channels <= FOLDED_CHANNELS && channels != 8 ? 8 : 1; fold >= 1; fold /= 2)
        try_slices(s, (rolling_choice){(int16_t)pieces, (int16_t)fold});
}

void rolling_search(vox_offers *offers) {
    const rolling_job job = rolling_job_of(offers->device, offers->problem);
    rolling_job typical = job;
    for (int axis = 0; axis < 5; axis++) {
        if (!TYPICAL_SIZE[axis]) continue;
        typical.size[axis] = TYPICAL_SIZE[axis];
        typical.bytes *= (double)TYPICAL_SIZE[axis] / (double)job.size[axis];
    }
    search first = {&typical, .least = INFINITY};
    try_folds(&first, offers->pieces);
    search second = {&job, offers, INFINITY, .usual = first.best};
    try_folds(&second, offers->pieces);
}
