/* `tiled`: normalisation in tiles that stay in the first-level cache. Sets of whole channels take a
 * sweep that sums and one that writes. Sets of one voxel take a single sweep. */
#include <string.h>

#include "cpu/norm/tile.h"
#include "cpu/runtime/threads.h"
#include "ops/norm/norm.h"

enum { SETS_IN_TASK = 256 };

static const double CYCLES_PER_TILE = 300, CYCLES_PER_VOXEL = 40;

static int64_t chunk_end(const vox_norm_cut *cut, int64_t chunk) {
    return vox_min((chunk + 1) * cut->chunk_pieces, cut->pieces);
}

static vox_pair listed_sums(const vox_norm_worker *w, int64_t i) {
    return (vox_pair){vox_real_at(w, &w->first, i), vox_real_at(w, &w->second, i)};
}

static void add_pair(vox_pair *total, vox_pair more) {
    total->first += more.first;
    total->second += more.second;
}

static void add_distances(const vox_norm_worker *w, int64_t i, double count, double pivot,
                          vox_pair *total) {
    add_pair(total,
             vox_shift_sums(listed_sums(w, i), count, vox_real_at(w, &w->centre, i) - pivot));
}

static vox_pair *partial_of(const vox_norm_worker *w, int i, int64_t chunk) {
    return vox_partial_at(&w->cut->job, &w->cut->sums, w->box.n, w->box.c + i) + chunk;
}

/* Tasks go by sample, then in the order of memory. Returns the task's chunk. */
static int64_t start_on_block(vox_norm_worker *w, const vox_norm_cut *cut, int64_t task) {
    const int64_t within = task % (cut->blocks * cut->chunks);
    vox_start_worker(w, cut, (int)(task / (cut->blocks * cut->chunks)));
    vox_go_to_block(w, cut->channels_across ? within % cut->blocks : within / cut->chunks);
    return cut->channels_across ? within / cut->blocks : within % cut->chunks;
}

static void load_set_statistics(vox_norm_worker *w) {
    for (int i = 0; i < w->box.channels; i++)
        vox_put_statistics(w, i,
                           vox_set_statistics(&w->cut->job, &w->cut->sums, w->box.n, w->box.c + i));
}

static void sum_chunk(const void *context, int64_t task, int slot) {
    (void)slot;
    const vox_norm_cut *cut = context;
    const vox_norm_job *job = &cut->job;
    vox_norm_worker worker, *w = &worker;
    const int64_t chunk = start_on_block(w, cut, task);
    double pivots[VOX_NORM_SIDE];
    vox_pair totals[VOX_NORM_SIDE];
    if (job->backward) load_set_statistics(w);
    for (int i = 0; i < w->box.channels; i++) {
        pivots[i] = job->backward ? 0 : vox_pivot(job, w->box.n, w->box.c + i);
        totals[i] = (vox_pair){0};
    }
    const int channels = w->box.channels;
    for (int64_t piece = chunk * cut->chunk_pieces; piece < chunk_end(cut, chunk); piece++) {
        vox_go_to_piece(w, piece);
        if (job->backward) {
            vox_differentiate_tile(w);
            vox_sum_gradients_in_tile(w, true);
            for (int i = 0; i < channels; i++) add_pair(&totals[i], listed_sums(w, i));
        } else {
            vox_sum_distances_in_tile(w, true);
            for (int i = 0; i < channels; i++)
                add_distances(w, i, (double)w->box.positions, pivots[i], &totals[i]);
        }
    }
    for (int i = 0; i < channels; i++) *partial_of(w, i, chunk) = totals[i];
}

static void finish_sets(const void *context, int64_t task, int slot) {
    (void)slot;
    const vox_norm_cut *cut = context;
    const int64_t end = vox_min((task + 1) * SETS_IN_TASK, vox_finishing_tasks(&cut->job));
    for (int64_t set = task * SETS_IN_TASK; set < end; set++)
        vox_finish_sums(&cut->job, &cut->sums, set);
}

static int64_t block_tasks(const vox_norm_cut *cut) {
    return cut->job.size[0] * cut->blocks * cut->chunks;
}

/* From the end, which summing left in the cache. */
static void write_chunk(const void *context, int64_t task, int slot) {
    (void)slot;
    const vox_norm_cut *cut = context;
    const vox_norm_job *job = &cut->job;
    vox_norm_worker worker, *w = &worker;
    const int64_t chunk = start_on_block(w, cut, block_tasks(cut) - 1 - task);
    load_set_statistics(w);
    for (int i = 0; job->backward && !job->frozen && i < w->box.channels; i++) {
        const vox_pair means = cut->sums.by_set[vox_set_of(job, w->box.n, w->box.c + i)];
        vox_set_real(w, &w->gradient_mean, i, means.first);
        vox_set_real(w, &w->product_mean, i, means.second);
    }
    for (int64_t piece = chunk * cut->chunk_pieces; piece < chunk_end(cut, chunk); piece++) {
        vox_go_to_piece(w, piece);
        if (job->backward) vox_differentiate_tile(w);
        vox_write_tile(w);
    }
}

/* A voxel's pivot is the centre of its first block. */
static void find_voxel_statistics(vox_norm_worker *w) {
    const vox_norm_job *job = &w->cut->job;
    const int64_t count = w->box.positions;
    double pivots[VOX_NORM_SIDE];
    vox_pair totals[VOX_NORM_SIDE];
    vox_go_to_block(w, 0);
    vox_sum_distances_in_tile(w, false);
    for (int64_t i = 0; i < count; i++)
        pivots[i] = vox_real_at(w, &w->centre, i), totals[i] = listed_sums(w, i);
    for (int64_t block = 1; block < w->cut->blocks; block++) {
        vox_go_to_block(w, block);
        vox_sum_distances_in_tile(w, false);
        for (int64_t i = 0; i < count; i++)
            add_distances(w, i, w->box.channels, pivots[i], &totals[i]);
    }
    for (int64_t i = 0; i < count; i++) {
        const vox_box set = {w->box.n, 0, 1, job->size[1], w->box.position + i, 1};
        vox_put_statistics(
            w, i,
            vox_conclude_sums(job, &set, pivots[i], totals[i], 0, 1, job->operand[VOX_RSTD].dtype));
    }
}

/* Also adds the piece to the parameters' partial sums. */
static void find_voxel_means(vox_norm_worker *w, int64_t chunk, bool is_first) {
    const vox_norm_job *job = &w->cut->job;
    const int64_t count = w->box.positions;
    vox_pair totals[VOX_NORM_SIDE];
    memset(totals, 0, (size_t)count * sizeof *totals);
    vox_load_voxel_statistics(w);
    for (int64_t block = 0; block < w->cut->blocks; block++) {
        vox_go_to_block(w, block);
        vox_differentiate_tile(w);
        vox_sum_gradients_in_tile(w, false);
        for (int64_t i = 0; i < count; i++) add_pair(&totals[i], listed_sums(w, i));
        if (!vox_sums_parameters(job)) continue;
        vox_sum_gradients_in_tile(w, true);
        for (int i = 0; i < w->box.channels; i++) {
            if (is_first) *partial_of(w, i, chunk) = (vox_pair){0};
            add_pair(partial_of(w, i, chunk), listed_sums(w, i));
        }
    }
    const double share = 1.0 / job->size[1];
    for (int64_t i = 0; i < count; i++) {
        vox_set_real(w, &w->gradient_mean, i,
                     job->kind == VOX_RMS_NORM ? 0 : totals[i].first * share);
        vox_set_real(w, &w->product_mean, i, totals[i].second * share);
    }
}

static void take_voxels(const void *context, int64_t task, int slot) {
    (void)slot;
    const vox_norm_cut *cut = context;
    const int64_t chunk = task % cut->chunks, first = chunk * cut->chunk_pieces;
    vox_norm_worker worker, *w = &worker;
    vox_start_worker(w, cut, (int)(task / cut->chunks));
    for (int64_t piece = first; piece < chunk_end(cut, chunk); piece++) {
        vox_go_to_piece(w, piece);
        if (cut->job.backward)
            find_voxel_means(w, chunk, piece == first);
        else
            find_voxel_statistics(w);
        /* The last block is still in hand. */
        for (int64_t block = cut->blocks - 1; block >= 0; block--) {
            vox_go_to_block(w, block);
            if (cut->job.backward && block < cut->blocks - 1) vox_differentiate_tile(w);
            vox_write_tile(w);
        }
    }
}

static void offer(vox_query *query, const vox_problem *problem) {
    const vox_cpu *cpu = vox_cpu_of(vox_query_handle(query));
    const vox_device_info *info = &cpu->base.info;
    const vox_norm_cut cut = vox_cut_norm(cpu, problem);
    const int sweeps = 1 + vox_sums_sets(&cut.job);
    const double cores = (double)vox_min(info->processors, block_tasks(&cut));
    const double tiles = (double)cut.job.size[0] * (double)cut.blocks * (double)cut.pieces;
    const double cycles =
        2 * tiles * CYCLES_PER_TILE + (double)vox_set_count(&cut.job) * CYCLES_PER_VOXEL;
    const double moving = vox_norm_bytes(problem, sweeps) / info->bytes_per_s * info->processors;
    vox_offer(query, &(vox_variant){
                         .attributes = vox_norm_attributes(problem),
                         .workspace = vox_norm_sums_bytes(&cut.job, cut.chunks),
                         .seconds = sweeps * cpu->base.launch_seconds +
                                    (cycles / VOX_CYCLES_PER_SECOND + moving) / cores,
                     });
}

static vox_status prepare(vox_plan *plan, const vox_variant *variant, void *state) {
    (void)variant;
    *(vox_norm_cut *)state =
        vox_cut_norm(vox_cpu_of(vox_plan_handle(plan)), vox_plan_problem(plan));
    return VOX_OK;
}

static vox_status run(const vox_plan *plan, const void *state, const vox_buffers *buffers,
                      void *stream) {
    (void)stream;
    const vox_cpu *cpu = vox_cpu_of(vox_plan_handle(plan));
    vox_norm_cut cut = *(const vox_norm_cut *)state;
    vox_norm_bind(&cut.job, buffers->operand);
    cut.sums = vox_norm_sums_in(&cut.job, cut.chunks, buffers->workspace);
    const int64_t sets = vox_finishing_tasks(&cut.job);
    const bool by_voxel = vox_is_by_voxel(&cut.job);
    const int slots = (int)vox_min(
        vox_ceil_div(vox_tensor_elements(vox_plan_problem(plan)->operand), 1 << 15), INT32_MAX);
    if (by_voxel) vox_run_tasks(cpu, cut.job.size[0] * cut.chunks, slots, take_voxels, &cut);
    if (!by_voxel && sets) vox_run_tasks(cpu, block_tasks(&cut), slots, sum_chunk, &cut);
    vox_run_tasks(cpu, vox_ceil_div(sets, SETS_IN_TASK), slots, finish_sets, &cut);
    if (!by_voxel) vox_run_tasks(cpu, block_tasks(&cut), slots, write_chunk, &cut);
    return VOX_OK;
}

const vox_algorithm vox_cpu_norm_tiled = {VOX_ALGORITHM("tiled", VOX_NORM_PACKS, 0),
                                          .state_size = sizeof(vox_norm_cut), .offer = offer,
                                          .prepare = prepare, .run = run};
