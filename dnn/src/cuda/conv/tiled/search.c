#include "cuda/conv/tiled/family.h"

enum { LEAST_SPLIT_K_TILES = 2 };

typedef struct candidate {
    tiled_choice choice;
    double seconds;
} candidate;

/* Makes the choice `best` if it is accurate and cheaper. False if it does not fit. */
static bool try_choice(const vox_device *device, const tiled_job *job, tiled_choice choice,
                       tiled_tiling *tiling, candidate *best) {
    if (!tiled_settle(device, job, &choice, tiling)) return false;
    if (choice.splits < tiling->least_splits) return true;
    const double seconds = tiled_seconds(device, job, tiling);
    if (seconds < best->seconds) *best = (candidate){choice, seconds};
    return true;
}

/* Tries the choice whole, and split so as to fill each of the first few waves that are allowed. */
static void try_splits(const vox_device *device, const tiled_job *job, tiled_choice choice,
                       candidate *whole, candidate *split) {
    enum { WAVES = 3 };
    tiled_tiling tiling;
    choice.splits = 1;
    if (!try_choice(device, job, choice, &tiling, whole)) return;
    const int64_t tiles = tiling.tiles, k_tiles = tiling.k_tiles;
    const int64_t processors = device->info.processors;
    const int64_t first =
        tiling.least_splits > 1 ? tiling.least_splits * tiles / processors + 1 : 1;
    for (int64_t waves = first; waves < first + WAVES; waves++) {
        const int64_t most = waves * processors / tiles;
        const int64_t share = vox_max(vox_ceil_div(k_tiles, vox_max(most, 1)), LEAST_SPLIT_K_TILES);
        if (vox_ceil_div(k_tiles, share) <= choice.splits) continue;
        choice.splits = (int32_t)vox_ceil_div(k_tiles, share);
        try_choice(device, job, choice, &tiling, split);
    }
}

/* Only a tile's best tile_k competes, so that the list holds variants that really differ. */
static void try_tile_k(vox_offers *offers, const tiled_job *job, tiled_choice choice) {
    candidate whole = {.seconds = INFINITY}, split = whole;
    for (choice.tile_k = job->gradient ? 32 : 16; choice.tile_k <= 64; choice.tile_k *= 2) {
        try_splits(offers->device, job, choice, &whole, &split);
        if (!job->gradient && choice.tile_k >= job->shape.channels) break;
    }
    /* A plain variant leaves each sum whole, and so ignores the batch. */
    vox_propose(offers, &whole.choice, whole.seconds, true);
    if (split.seconds < whole.seconds) vox_propose(offers, &split.choice, split.seconds, false);
}

static void try_tile(vox_offers *offers, const tiled_job *job, tiled_choice choice) {
    const tiled_shape *shape = &job->shape;
    const bool shares_boxes = !job->gradient && shape->taps[2] > 1 && shape->stride[2] == 1;
    for (choice.cluster = 1; choice.cluster <= 2; choice.cluster++)
        for (choice.sets = 1; choice.sets <= 2; choice.sets++) {
            choice.box_taps = 1;
            try_tile_k(offers, job, choice);
            choice.box_taps = shape->taps[2];
            if (shares_boxes) try_tile_k(offers, job, choice);
        }
}

void tiled_search(vox_offers *offers, bool unfolded) {
    static const int rows[] = {64, 128, 192, 256, 384, 512};
    static const int columns[] = {16, 32, 48, 64, 80, 96, 128, 144, 160, 192, 224, 256};
    if (offers->pieces == 2 && !offers->count) return; /* as too large for three pieces */
    const tiled_job job = tiled_job_of(offers->problem, unfolded);
    /* TF32 cannot be transposed, so the filter gradient takes two pieces. */
    const int pieces = offers->pieces == 2 && !job.gradient ? 1 : offers->pieces;
    for (size_t j = 0; j < sizeof columns / sizeof *columns; j++) {
        const int tile = columns[j], all = job.shape.columns;
        const bool fits = tile > 32 && vox_round_up(all, tile) - all < 16;
        if (tile % 64 != 0 && tile < all && !fits) continue;
        for (size_t i = 0; i < sizeof rows / sizeof *rows; i++)
            try_tile(offers, &job, (tiled_choice){unfolded, pieces, rows[i], tile});
        if (tile >= all) break;
    }
}
