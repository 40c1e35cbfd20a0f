#include "cpu/conv/methods/forward.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "cpu/runtime/threads.h"

enum { PACKED_PER_TASK = 1 << 15, PACKED_CHANNELS = 64 };

static bool has_epilogue(const vox_geometry *g) {
    return vox_has(g, VOX_SCALE) || vox_has(g, VOX_BIAS) || vox_has(g, VOX_RESIDUAL) ||
           g->problem->activation;
}

bool vox_can_write_y(const vox_geometry *geometry) {
    return vox_holds_reals(geometry, VOX_Y) && !has_epilogue(geometry);
}

static int64_t panels_per_group(const vox_forward *p) {
    const int64_t filters = vox_packed_sizes(p)[VOX_FILTER];
    return p->panel_dim == VOX_FILTER ? vox_ceil_div(filters, p->panel_width) : filters;
}

static int64_t panel_count(const vox_forward *p) {
    const int64_t groups = vox_packed_sizes(p)[VOX_GROUP];
    return panels_per_group(p) *
           (p->panel_dim == VOX_GROUP ? vox_ceil_div(groups, p->panel_width) : groups);
}

static int64_t packed_bytes(const vox_forward *p) {
    return panel_count(p) * p->panel_elements * p->geometry.kernels->real_size;
}

static bool filter_stays_cached(const vox_forward *p) {
    return packed_bytes(p) < p->geometry.cpu->core_cache_bytes / 4;
}

const void *vox_worth_prefetching(const vox_forward *plan, const void *packed, int64_t offset) {
    return filter_stays_cached(plan) ? NULL : vox_real_at(&plan->geometry, packed, offset);
}

static void *panel_in(const vox_forward *p, const void *packed, int64_t group, int64_t filter) {
    const int64_t number = p->panel_dim == VOX_GROUP
                               ? group / p->panel_width * panels_per_group(p) + filter
                               : group * panels_per_group(p) + filter / p->panel_width;
    return vox_real_at(&p->geometry, packed, number * p->panel_elements);
}

const void *vox_panel_at(const vox_task *task, int64_t group, int64_t filter) {
    if (!task->plan->packs_in_tasks) {
        group += task->box.first[VOX_GROUP];
        filter += task->box.first[VOX_FILTER];
    }
    return panel_in(task->plan, task->packed, group, filter);
}

vox_sums vox_interleaved_sums(const vox_forward *plan, const int64_t size[VOX_DIMS],
                              int64_t extra) {
    const bool across_groups = plan->panel_dim == VOX_GROUP;
    const int64_t filters = across_groups ? 1 : vox_round_up(size[VOX_FILTER], plan->panel_width);
    vox_sums sums = {.tile.pitch = {[VOX_GROUP] = filters, [VOX_FILTER] = 1},
                     .rows = vox_volume(size) + extra,
                     .columns = vox_round_up(size[VOX_GROUP] * filters, plan->panel_width),
                     .channels_last = true};
    sums.row_pitch = vox_spread_pitch(plan->geometry.kernels, sums.columns);
    vox_lay_out_axes(&sums.tile, size, sums.row_pitch);
    return sums;
}

vox_sums vox_planar_sums(const vox_forward *plan, const int64_t size[VOX_DIMS],
                         const int64_t pitch[VOX_AXES], int64_t columns, int64_t extra) {
    const int64_t filters = vox_round_up(size[VOX_FILTER], plan->panel_width);
    vox_sums sums = {.rows = size[VOX_GROUP] * filters,
                     .columns = columns,
                     .row_pitch = vox_spread_pitch(plan->geometry.kernels, columns + extra)};
    memcpy(sums.tile.pitch, pitch, VOX_AXES * sizeof *pitch);
    sums.tile.pitch[VOX_FILTER] = sums.row_pitch;
    sums.tile.pitch[VOX_GROUP] = filters * sums.row_pitch;
    return sums;
}

static int64_t window_bytes(const vox_forward *p) {
    const int64_t *size = p->tiling.size,
                  in_place = vox_volume(size) * size[VOX_CHANNEL] * p->geometry.taps;
    return (p->window.elements ? p->window.elements : in_place) * p->geometry.kernels->real_size;
}

/* A chunk's packed filter only passes through the cache, and x in place stays there if several
 * panels of a product read it. The totals, and most of the guard's memory, are seldom touched. */
static int64_t cached_bytes(const vox_forward *p) {
    const bool rereads_x =
        !p->window.elements && p->shape && p->tiling.size[VOX_FILTER] > p->panel_width;
    return p->scratch.totals - (p->packs_in_tasks ? packed_bytes(p) * 7 / 8 : 0) +
           (rereads_x ? window_bytes(p) : 0);
}

static void lay_out_scratch(vox_forward *p, const vox_sums *sums) {
    const vox_geometry *g = &p->geometry;
    const int64_t real = g->kernels->real_size, tile = sums->rows * sums->row_pitch * real;
    const int64_t factors = (sums->channels_last ? sums->columns : sums->rows) * real;
    int64_t *end = &p->scratch.end;
    *end = 0;
    p->scratch.window = vox_reserve(end, (p->window.elements + p->window_slack) * real);
    p->scratch.sums = vox_reserve(end, p->writes_y ? 0 : tile);
    p->scratch.residual = vox_reserve(end, vox_has(g, VOX_RESIDUAL) ? tile : 0);
    p->scratch.scale = vox_reserve(end, has_epilogue(g) ? factors : 0);
    p->scratch.bias = vox_reserve(end, has_epilogue(g) ? factors : 0);
    p->scratch.spare = vox_reserve(end, p->spare_bytes);
    const int64_t packed = p->packs_in_tasks ? packed_bytes(p) : 0;
    p->scratch.packed = vox_reserve(end, packed);
    p->scratch.lookahead =
        vox_reserve(end, p->pauses ? vox_lookahead_bytes(g, window_bytes(p) + tile + packed) : 0);
    const int64_t parts = p->parts * vox_box_count(g, &p->tiling, VOX_CHANNEL, VOX_CHANNEL);
    p->scratch.totals = vox_reserve(end, parts > VOX_MOST_PARTS ? tile : 0);
    p->scratch.guard = vox_reserve(end, p->guard.end);
}

/* Packing the filter, and reading it for each box of positions. A packed filter is slower to write
 * and to read with each cache that it outgrows. */
static double filter_cycles(const vox_forward *p, double chunks) {
    static const double per_byte[] = {1.0 / 200, 1.0 / 30, 1.0 / 11};
    const int64_t *size = vox_packed_sizes(p);
    const double packed = (double)packed_bytes(p);
    const double pass = packed * per_byte[filter_stays_cached(p) ? 0 : packed < 16e6 ? 1 : 2];
    const double weights =
        (double)(size[VOX_GROUP] * size[VOX_FILTER] * size[VOX_CHANNEL] * p->geometry.taps);
    const double packing = 0.9 * weights + 0.03 * packed + pass;
    if (p->packs_in_tasks) return chunks * packing;
    return 1.2 * packing + pass * (double)vox_box_count(&p->geometry, &p->tiling, 0, VOX_AXES - 1);
}

static vox_estimate estimate(void *candidate) {
    vox_forward *p = candidate;
    const vox_geometry *g = &p->geometry;
    const int64_t *size = p->tiling.size;
    p->panel_elements = p->method->panel_elements(p, vox_packed_sizes(p)[VOX_CHANNEL]);
    const double chunk = p->method->lay_out(p) + vox_window_cycles(g, &p->window, size);
    vox_sums sums = p->method->sums(p, size);
    lay_out_scratch(p, &sums);
    const double tasks = (double)vox_box_count(g, &p->tiling, 0, VOX_FILTER);
    const double chunks = (double)vox_box_count(g, &p->tiling, VOX_CHANNEL, VOX_CHANNEL);
    if (p->writes_y) memcpy(sums.tile.pitch, g->stride[VOX_Y], sizeof sums.tile.pitch);
    const double storing = vox_box_cycles(g, VOX_Y, size, &sums.tile) *
                           (p->writes_y ? VOX_IN_PLACE_SHARE : 1 + vox_has(g, VOX_RESIDUAL));
    return (vox_estimate){
        .cycles = tasks * (600 + chunks * chunk + storing) + filter_cycles(p, tasks * chunks),
        .tasks = tasks,
        .scratch_bytes = p->scratch.end,
        .cached_bytes = cached_bytes(p),
    };
}

static void begin(vox_forward *p, const vox_geometry *geometry, const vox_candidate *candidate) {
    *p = (vox_forward){.geometry = *geometry,
                       .method = candidate->method,
                       .option = candidate->option,
                       .packs_in_tasks = candidate->packs_in_tasks,
                       .tiling = vox_tiling_default(),
                       .panel_dim = VOX_FILTER,
                       .panel_width = 1};
    p->method->begin(p);
    p->tiling.unit[p->panel_dim] = vox_round_up(p->tiling.unit[p->panel_dim], p->panel_width);
}

/* The variant's notes keep the candidate's address. */
static vox_estimate describe(const vox_geometry *geometry, const void *candidates, int number,
                             vox_variant *variant) {
    const vox_candidate *candidate = (const vox_candidate *)candidates + number;
    vox_forward p;
    begin(&p, geometry, candidate);
    const vox_estimate cost = vox_choose_tiling(geometry, &p.tiling, estimate, &p, variant);
    variant->attributes = p.attributes;
    variant->packed_size = p.packs_in_tasks ? 0 : (size_t)packed_bytes(&p);
    memcpy(&variant->choice[VOX_CHOICE_METHOD], &candidate, sizeof(void *));
    (void)snprintf(variant->name, sizeof variant->name, "%s%s", candidate->name, p.name_suffix);
    return cost;
}

void vox_offer_forward(vox_query *query, const vox_geometry *geometry,
                       const vox_candidate *candidates, unsigned mask) {
    vox_offer_tiled(query, geometry, describe, candidates, mask);
}

vox_status vox_prepare_forward(vox_plan *plan, const vox_variant *variant, void *state) {
    const vox_geometry geometry = vox_geometry_of(vox_plan_handle(plan), vox_plan_problem(plan));
    const vox_candidate *candidate;
    memcpy(&candidate, &variant->choice[VOX_CHOICE_METHOD], sizeof(void *));
    vox_forward *p = state;
    begin(p, &geometry, candidate);
    p->slots = vox_recall_tiling(&p->tiling, variant);
    estimate(p);
    return !p->method->prepare || p->method->prepare(p) ? VOX_OK : vox_no_memory();
}

void vox_release_forward(void *state) { free(((vox_forward *)state)->table); }

typedef struct job {
    const vox_forward *plan;
    vox_operands operands;
    void *packed;
    char *workspace;
    int64_t pieces, pieces_per_task; /* of the packing */
} job;

int64_t vox_plain_panel_elements(const vox_forward *plan, int64_t channels) {
    return channels * plan->geometry.taps * plan->panel_width;
}

void vox_pack_plain(const vox_forward *plan, const vox_operands *operands, const vox_box *box,
                    void *panel, int64_t channel) {
    const vox_geometry *g = &plan->geometry;
    vox_tile tile = {0};
    const int64_t pitch = vox_lay_out_axes(&tile, box->size, plan->panel_width);
    tile.pitch[plan->panel_dim] = 1;
    tile.pitch[VOX_CHANNEL] = pitch;
    tile.data = vox_real_at(g, panel, channel * pitch);
    if (box->size[plan->panel_dim] < plan->panel_width)
        memset(tile.data, 0, (size_t)(box->size[VOX_CHANNEL] * pitch * g->kernels->real_size));
    vox_load_box(operands, VOX_W, box, &tile);
}

static vox_tiling packing_pieces(const vox_forward *p) {
    vox_tiling pieces = {.size = {[VOX_GROUP] = 1, 1, PACKED_CHANNELS}};
    if (p->packs_chunks) pieces.size[VOX_CHANNEL] = p->tiling.size[VOX_CHANNEL];
    pieces.size[p->panel_dim] = p->panel_width;
    return pieces;
}

static void pack_task(const void *context, int64_t number, int slot) {
    (void)slot;
    const job *j = context;
    const vox_forward *p = j->plan;
    const vox_tiling pieces = packing_pieces(p);
    vox_box box = vox_filter_box(&p->geometry, (vox_box){0});
    const int64_t end = vox_min(j->pieces, (number + 1) * j->pieces_per_task);
    for (int64_t piece = number * j->pieces_per_task; piece < end; piece++) {
        vox_place_box(&p->geometry, &pieces, VOX_GROUP, VOX_CHANNEL, piece, &box);
        p->method->pack(p, &j->operands, &box,
                        panel_in(p, j->packed, box.first[VOX_GROUP], box.first[VOX_FILTER]),
                        box.first[VOX_CHANNEL]);
    }
}

static void pack_chunk(const vox_task *task) {
    const vox_forward *p = task->plan;
    const int64_t *size = task->box.size;
    const vox_tiling pieces = packing_pieces(p);
    vox_box box = vox_filter_box(&p->geometry, task->box);
    for (int64_t group = 0; group < size[VOX_GROUP]; group += pieces.size[VOX_GROUP])
        for (int64_t filter = 0; filter < size[VOX_FILTER]; filter += pieces.size[VOX_FILTER]) {
            vox_narrow_box(&box, &task->box, VOX_GROUP, group, pieces.size[VOX_GROUP]);
            vox_narrow_box(&box, &task->box, VOX_FILTER, filter, pieces.size[VOX_FILTER]);
            p->method->pack(p, task->operands, &box, panel_in(p, task->packed, group, filter), 0);
        }
}

vox_status vox_pack_forward(const vox_plan *plan, const void *state, const void *filter,
                            void *packed, void *stream) {
    (void)plan, (void)stream;
    const vox_forward *p = state;
    void *const operand[VOX_ROLES] = {[VOX_W] = (void *)filter};
    const vox_tiling pieces = packing_pieces(p);
    job j = {p, vox_operands_of(&p->geometry, operand), packed,
             .pieces = vox_box_count(&p->geometry, &pieces, VOX_GROUP, VOX_CHANNEL)};
    const int64_t piece_cost = 1024 + panel_count(p) * p->panel_elements / j.pieces;
    j.pieces_per_task = vox_ceil_div(PACKED_PER_TASK, piece_cost);
    vox_run_tasks(p->geometry.cpu, vox_ceil_div(j.pieces, j.pieces_per_task), INT_MAX, pack_task,
                  &j);
    return VOX_OK;
}

/* Loads an operand of the epilogue, if there is one, in the order of the sums. */
static void *load_for_epilogue(const vox_task *task, vox_role role, void *scratch) {
    if (!vox_has(&task->plan->geometry, role)) return NULL;
    vox_tile tile = task->sums.tile;
    tile.data = scratch;
    if (role != VOX_RESIDUAL && !task->sums.channels_last) {
        tile.pitch[VOX_GROUP] /= task->sums.row_pitch;
        tile.pitch[VOX_FILTER] = 1;
    }
    vox_load_box(task->operands, role, &task->box, &tile);
    return scratch;
}

static void apply_epilogue(const vox_task *task, char *scratch) {
    const vox_forward *p = task->plan;
    p->geometry.kernels->epilogue(&(vox_epilogue){
        .sums = task->sums.tile.data,
        .scale = load_for_epilogue(task, VOX_SCALE, scratch + p->scratch.scale),
        .bias = load_for_epilogue(task, VOX_BIAS, scratch + p->scratch.bias),
        .residual = load_for_epilogue(task, VOX_RESIDUAL, scratch + p->scratch.residual),
        .rows = task->sums.rows,
        .columns = task->sums.columns,
        .pitch = task->sums.row_pitch,
        .channels_last = task->sums.channels_last,
        .activation = p->geometry.problem->activation,
        .slope = p->geometry.problem->slope,
    });
}

/* Successive tasks follow one another in y. */
static vox_box box_of_task(const vox_forward *p, int64_t number) {
    const vox_geometry *g = &p->geometry;
    const int64_t positions = vox_box_count(g, &p->tiling, 0, VOX_AXES - 1);
    const int64_t channels = vox_box_count(g, &p->tiling, VOX_GROUP, VOX_FILTER);
    const bool channels_first = g->size[VOX_GROUP] > 1 && !vox_has_channels_last(g);
    vox_box box;
    vox_place_box(g, &p->tiling, 0, VOX_AXES - 1,
                  channels_first ? number % positions : number / channels, &box);
    vox_place_box(g, &p->tiling, VOX_GROUP, VOX_FILTER,
                  channels_first ? number / positions : number % channels, &box);
    vox_place_box(g, &p->tiling, VOX_CHANNEL, VOX_CHANNEL, 0, &box);
    return box;
}

/* What follows a chunk: the next chunk, or this box of y and, most likely, the next task. */
static vox_lookahead look_past_chunk(const vox_task *task, int64_t number, char *scratch) {
    const vox_forward *p = task->plan;
    const vox_geometry *g = &p->geometry;
    /* An empty list, in the room that vox_lookahead_bytes asked for. */
    vox_lookahead lines = {(const char **)(scratch + p->scratch.lookahead),
                           .room = (p->scratch.totals - p->scratch.lookahead) /
                                   (int64_t)sizeof(void *)};
    if (!lines.room) return lines;
    const int64_t chunk = task->box.first[VOX_CHANNEL] / p->tiling.size[VOX_CHANNEL] + 1;
    vox_box next = task->box;
    if (chunk < vox_box_count(g, &p->tiling, VOX_CHANNEL, VOX_CHANNEL)) {
        vox_place_box(g, &p->tiling, VOX_CHANNEL, VOX_CHANNEL, chunk, &next);
    } else {
        if (!p->writes_y) vox_look_at_box(&lines, task->operands, VOX_Y, &task->box);
        if (vox_has(g, VOX_RESIDUAL))
            vox_look_at_box(&lines, task->operands, VOX_RESIDUAL, &task->box);
        next = box_of_task(p, number + 1);
    }
    vox_look_at_window(&lines, task->operands, &next);
    if (p->packs_in_tasks) {
        const vox_box filter = vox_filter_box(g, next);
        vox_look_at_box(&lines, task->operands, VOX_W, &filter);
    }
    lines.per_pause = vox_ceil_div(lines.count, p->pauses); /* shared out among the pauses */
    return lines;
}

static void run_task(const void *context, int64_t number, int slot) {
    const job *j = context;
    const vox_forward *p = j->plan;
    const vox_geometry *g = &p->geometry;
    char *scratch = j->workspace + slot * p->scratch.end;
    vox_task task = {p,
                     &j->operands,
                     box_of_task(p, number),
                     p->packs_in_tasks ? scratch + p->scratch.packed : j->packed,
                     scratch + p->scratch.window,
                     scratch + p->scratch.spare,
                     scratch + p->scratch.guard};
    task.sums = p->method->sums(p, task.box.size);
    task.sums.tile.data = scratch + p->scratch.sums;
    if (p->writes_y) {
        task.sums.tile.data =
            vox_region_of(task.operands, VOX_Y, &task.box, &task.sums.tile).memory;
        memcpy(task.sums.tile.pitch, g->stride[VOX_Y], sizeof task.sums.tile.pitch);
    }
    task.totals = (vox_totals){g->kernels, task.sums.tile.data, scratch + p->scratch.totals,
                               task.sums.rows * task.sums.row_pitch};
    const int64_t chunks = vox_box_count(g, &p->tiling, VOX_CHANNEL, VOX_CHANNEL);
    for (int64_t chunk = 0; chunk < chunks; chunk++) {
        vox_place_box(g, &p->tiling, VOX_CHANNEL, VOX_CHANNEL, chunk, &task.box);
        vox_lookahead lines = look_past_chunk(&task, number, scratch);
        task.lookahead = &lines;
        if (p->packs_in_tasks) pack_chunk(&task);
        p->method->compute(&task);
    }
    vox_settle_totals(&task.totals);
    if (has_epilogue(g)) apply_epilogue(&task, scratch);
    if (!p->writes_y) vox_store_box(task.operands, VOX_Y, &task.box, &task.sums.tile);
}

vox_status vox_run_forward(const vox_plan *plan, const void *state, const vox_buffers *buffers,
                           void *stream) {
    (void)plan, (void)stream;
    const vox_forward *p = state;
    const job j = {p, vox_operands_of(&p->geometry, buffers->operand),
                   (void *)buffers->packed_filter, buffers->workspace};
    vox_run_tasks(p->geometry.cpu, vox_box_count(&p->geometry, &p->tiling, 0, VOX_FILTER), p->slots,
                  run_task, &j);
    return VOX_OK;
}
