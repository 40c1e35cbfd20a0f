#include "cuda/conv/inplace_matmul/family.h"

enum { MOST_TILES = 12, MOST_WAVES = 4 };

static const double WORTH_OFFERING = 2; /* times the least cost of its kind */

/* Tries the splits that just fill each number of blocks for a multiprocessor. */
static double best_split(const matmul_job *job, matmul_choice *best) {
    const matmul_tiling whole = matmul_settle(job, *best);
    const int64_t k_tiles = vox_ceil_div(job->terms, whole.tile_k);
    double least = INFINITY;
    for (int64_t each = 1, previous = 1; each <= MOST_WAVES * vox_max(whole.resident, 2); each++) {
        const int64_t splits = vox_min(each * job->device->info.processors / whole.blocks, k_tiles);
        if (splits <= previous) continue;
        const double seconds = matmul_seconds(job, (matmul_choice){best->tile, (int)splits});
        if (seconds < least) least = seconds, best->splits = (int)splits;
        previous = splits;
    }
    return least;
}

static void try_kind(vox_offers *offers, const matmul_job *job, bool split) {
    matmul_choice choices[MOST_TILES];
    double seconds[MOST_TILES], least = INFINITY;
    int count = 0;
    for (; matmul_tiles(job)[count].rows; count++) {
        choices[count] = (matmul_choice){count, 1};
        seconds[count] =
            split ? best_split(job, &choices[count]) : matmul_seconds(job, choices[count]);
        least = fmin(least, seconds[count]);
    }
    for (int i = 0; i < count; i++)
        if (seconds[i] < WORTH_OFFERING * least)
            vox_propose(offers, &choices[i], seconds[i], false);
}

void matmul_search(vox_offers *offers) {
    const matmul_job job = matmul_job_of(offers->device, offers->problem);
    try_kind(offers, &job, false);
    try_kind(offers, &job, true);
}
