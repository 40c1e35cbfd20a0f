#include "cpu/conv/methods/filter_gradient.h"

#include <stdio.h>
#include <string.h>

#include "cpu/frame/totals.h"
#include "cpu/runtime/threads.h"

enum { BLOCK_BYTES = 24 << 10, BLOCK_STEPS = 256, WANTED_TASKS = 32, MOST_SHARED = 16 << 20 };

static bool is_kind(const vox_gradient *p, vox_product_kind kind) { return p->shape->kind == kind; }

/* The dimension along which the panels of y lie. */
static int panel_dim(const vox_gradient *p) {
    return is_kind(p, VOX_PAIRED_VECTORS) ? VOX_GROUP : VOX_FILTER;
}

static int64_t panel_width(const vox_gradient *p) {
    return vox_panel_width(p->geometry.kernels, p->shape);
}

/* The items are a block's taps and channels. */
typedef struct block {
    vox_walk items;
    vox_tile sums; /* with no data */
    int64_t item_pitch, sum_pitch, panel_pitch, elements;
} block;

/* The taps and channels in the order of the window, where `channel_at` is the latter's place. */
static vox_walk tap_walk(const vox_gradient *p, int64_t channels, int channel_at) {
    vox_walk walk = {.rank = VOX_AXES + 1};
    walk.count[channel_at] = channels;
    walk.pitch[channel_at] = p->window.tile.pitch[VOX_CHANNEL];
    for (int axis = 0; axis < VOX_AXES; axis++) {
        walk.count[axis + !channel_at] = p->geometry.axis[axis].taps;
        walk.pitch[axis + !channel_at] = vox_tap_offset(&p->geometry, &p->window, axis, 1);
    }
    return walk;
}

/* With channels last, the taps of a row and their channels are one run for vectors to cover. */
static block block_of_channel_vectors(const vox_gradient *p, const int64_t size[VOX_DIMS]) {
    const vox_kernels *kernels = p->geometry.kernels;
    const vox_walk taps = tap_walk(p, size[VOX_CHANNEL], VOX_AXES);
    const vox_cover cover = vox_cover_of(&taps, 0, kernels->lanes);
    block b = {cover.data, .item_pitch = kernels->lanes};
    b.sum_pitch =
        vox_round_up(cover.elements + (p->shape->items - 1LL) * kernels->lanes, kernels->lanes);
    b.panel_pitch = b.sum_pitch * panel_width(p);
    b.elements = b.sum_pitch * vox_round_up(size[VOX_FILTER], panel_width(p));
    memcpy(b.sums.pitch, cover.pitch, VOX_AXES * sizeof *cover.pitch);
    b.sums.pitch[VOX_CHANNEL] = 1;
    b.sums.pitch[VOX_FILTER] = b.sum_pitch;
    return b;
}

static block block_of(const vox_gradient *p, const int64_t size[VOX_DIMS]) {
    if (is_kind(p, VOX_SCATTERED_VECTORS)) return block_of_channel_vectors(p, size);
    const int channel_at = p->window.tile.pitch[VOX_CHANNEL] == 1 ? VOX_AXES : 0;
    block b = {tap_walk(p, size[VOX_CHANNEL], channel_at), .item_pitch = p->y_pitch,
               .sum_pitch = p->geometry.kernels->lanes, .panel_pitch = panel_width(p)};
    int64_t pitch = b.item_pitch;
    for (int i = VOX_AXES; i >= 0; pitch *= b.items.count[i--])
        b.sums.pitch[i == channel_at ? VOX_CHANNEL : i - !channel_at] = pitch;
    b.sums.pitch[panel_dim(p)] = 1;
    b.elements = pitch + (p->shape->items - 1) * b.item_pitch;
    return b;
}

static vox_tile y_tile(const vox_gradient *p, const int64_t size[VOX_AXES], void *data) {
    vox_tile tile = {data};
    tile.pitch[panel_dim(p)] = 1;
    vox_lay_out_axes(&tile, size, p->y_pitch);
    return tile;
}

/* The positions whose panel of y stays in the first-level cache while all items pass it. They
 * make one part of a sum. */
static int64_t block_steps(const vox_gradient *p) {
    return vox_min(BLOCK_STEPS, BLOCK_BYTES / (panel_width(p) * p->geometry.kernels->real_size));
}

static vox_window_order window_order(const vox_gradient *p) {
    if (is_kind(p, VOX_PAIRED_VECTORS)) return VOX_CHANNEL_VECTORS;
    if (is_kind(p, VOX_SCATTERED_VECTORS)) return VOX_INTERLEAVED;
    return vox_order_for_scalars(&p->geometry, p->tiling.size);
}

static int64_t slice_bytes(const vox_gradient *p) {
    const vox_kernels *kernels = p->geometry.kernels;
    return (p->sum_elements + vox_round_up(p->y_pitch, kernels->lanes)) * kernels->real_size;
}

static block lay_out(vox_gradient *p) {
    const vox_geometry *g = &p->geometry;
    const int64_t *size = p->tiling.size, real = g->kernels->real_size, lanes = g->kernels->lanes;
    const int64_t positions = vox_volume(size), offset = sizeof(int64_t);
    p->window = vox_window_of(g, size, window_order(p));
    p->y_pitch = vox_round_up(size[panel_dim(p)], panel_width(p));
    if (p->y_pitch % lanes == 0) p->y_pitch = vox_spread_pitch(g->kernels, p->y_pitch);
    const block b = block_of(p, size);
    p->sum_elements = b.elements;
    int64_t *end = &p->scratch.end;
    *end = 0;
    p->scratch.window = vox_reserve(end, (p->window.elements + lanes) * real);
    p->scratch.y = vox_reserve(end, (positions * p->y_pitch + lanes) * real);
    p->scratch.items = vox_reserve(end, (vox_walk_length(&b.items) + VOX_MAX_ITEMS) * offset);
    p->scratch.steps = vox_reserve(end, (positions + VOX_MAX_ITEMS) * offset);
    p->scratch.sums = vox_reserve(end, slice_bytes(p));
    p->scratch.residual = vox_reserve(end, vox_has(g, VOX_RESIDUAL) ? b.elements * real : 0);
    const int64_t parts =
        vox_box_count(g, &p->tiling, 0, VOX_AXES - 1) * vox_ceil_div(positions, block_steps(p));
    p->scratch.totals = vox_reserve(end, parts > VOX_MOST_PARTS ? slice_bytes(p) : 0);
    return b;
}

static double box_cycles(const vox_gradient *p, const block *b) {
    const int64_t *size = p->tiling.size, positions = vox_volume(size);
    const int64_t steps = vox_min(positions, block_steps(p));
    const vox_tile y = y_tile(p, size, NULL);
    const double calls = (double)vox_ceil_div(size[panel_dim(p)], panel_width(p)) *
                         (double)positions / (double)steps;
    return 400 + (double)positions + vox_window_cycles(&p->geometry, &p->window, size) +
           vox_box_cycles(&p->geometry, VOX_Y, size, &y) +
           calls * vox_product_cycles(p->shape, vox_walk_length(&b->items), steps);
}

static vox_estimate estimate(void *candidate) {
    vox_gradient *p = candidate;
    const vox_geometry *g = &p->geometry;
    const block b = lay_out(p);
    const int64_t boxes = vox_box_count(g, &p->tiling, 0, VOX_AXES - 1);
    const double blocks = (double)vox_box_count(g, &p->tiling, VOX_GROUP, VOX_CHANNEL);
    const double summing = (double)boxes * box_cycles(p, &b), bytes = (double)slice_bytes(p);
    /* More slices feed more threads, while adding them up stays a small part of the work. */
    const double per_slice = 2000 + bytes / 4;
    int64_t slices = 1;
    while (2 * slices <= boxes && blocks * (double)slices < WANTED_TASKS &&
           2 * blocks * (double)slices * bytes <= MOST_SHARED &&
           (double)slices * per_slice < summing * (blocks * (double)slices < 4 ? 0.1 : 0.01))
        slices *= 2;
    p->slices = slices;
    vox_box filter;
    memcpy(filter.size, p->tiling.size, sizeof filter.size);
    const double storing = vox_box_cycles(g, VOX_W, vox_filter_box(g, filter).size, &b.sums);
    return (vox_estimate){
        .cycles = blocks * (summing + storing + (double)(slices - 1) * per_slice),
        .tasks = blocks * (double)slices,
        .scratch_bytes = p->scratch.end,
        .cached_bytes = p->scratch.totals,
        .shared_bytes = slices > 1 ? (int64_t)(blocks * bytes) * slices : 0,
    };
}

static void begin(vox_gradient *p, const vox_geometry *g, vox_product_kind kind) {
    const int64_t row = g->axis[VOX_AXES - 1].taps, channels = g->size[VOX_CHANNEL];
    const int64_t items = kind == VOX_SCATTERED_VECTORS
                              ? g->taps / row * vox_ceil_div(row * channels, g->kernels->lanes)
                              : g->taps * channels;
    *p = (vox_gradient){*g, vox_choose_shape(g->kernels, kind, g->size[VOX_FILTER], items),
                        vox_tiling_default()};
    p->tiling.unit[panel_dim(p)] = panel_width(p);
    if (kind == VOX_PAIRED_VECTORS)
        p->tiling.most[VOX_FILTER] = p->tiling.most[VOX_CHANNEL] = 1;
    else
        p->tiling.most[VOX_GROUP] = 1;
    if (vox_has_channels_last(g) || kind == VOX_SCATTERED_VECTORS)
        p->tiling.unit[VOX_CHANNEL] = kind == VOX_PAIRED_VECTORS ? 1 : g->kernels->lanes;
}

static vox_estimate describe(const vox_geometry *geometry, const void *names, int kind,
                             vox_variant *variant) {
    vox_gradient p;
    begin(&p, geometry, kind);
    variant->choice[VOX_CHOICE_METHOD] = kind;
    (void)snprintf(variant->name, sizeof variant->name, "%s", ((const char *const *)names)[kind]);
    return vox_choose_tiling(geometry, &p.tiling, estimate, &p, variant);
}

void vox_offer_gradient(vox_query *query, const vox_problem *problem, unsigned kinds) {
    static const char *const names[] = {[VOX_PACKED_VECTORS] = "filters",
                                        [VOX_SCATTERED_VECTORS] = "channels",
                                        [VOX_PAIRED_VECTORS] = "groups",
                                        [VOX_TABLE_VECTORS] = "filters"};
    const vox_geometry g = vox_geometry_of(vox_query_handle(query), problem);
    vox_offer_tiled(query, &g, describe, names, kinds);
}

vox_status vox_prepare_gradient(vox_plan *plan, const vox_variant *variant, void *state) {
    const vox_geometry g = vox_geometry_of(vox_plan_handle(plan), vox_plan_problem(plan));
    vox_gradient *p = state;
    begin(p, &g, variant->choice[VOX_CHOICE_METHOD]);
    p->slots = vox_recall_tiling(&p->tiling, variant);
    estimate(p);
    return VOX_OK;
}

typedef struct job {
    const vox_gradient *plan;
    vox_operands operands;
    char *workspace; /* each slot's scratch memory, then the sums by block and slice */
    int64_t blocks;
} job;

static void *shared_sums(const job *j, int64_t block_number, int64_t slice) {
    const vox_gradient *p = j->plan;
    return j->workspace + p->slots * p->scratch.end +
           (block_number * p->slices + slice) * slice_bytes(p);
}

static bool owns_bias(const vox_geometry *g, const vox_box *box) {
    return vox_has(g, VOX_BIAS) && box->first[VOX_CHANNEL] == 0;
}

/* Adds steps `first` to `end` of a box's product, and of the bias gradient. */
static void add_steps(const vox_gradient *p, const vox_box *box, const block *b,
                      const vox_product *all, int64_t first, int64_t end) {
    const vox_geometry *g = &p->geometry;
    const int64_t width = panel_width(p), steps = block_steps(p), count = box->size[panel_dim(p)];
    vox_product part = *all;
    for (int64_t at = 0; at < count; at += width)
        for (int64_t step = first; step < end; step += steps) {
            part.scattered = vox_real_at(g, all->scattered, panel_dim(p) == VOX_GROUP ? at : 0);
            part.packed = vox_real_at(g, all->packed, step * p->y_pitch + at);
            part.sums = vox_real_at(g, all->sums, at / width * b->panel_pitch);
            part.steps = all->steps + step;
            part.step_count = vox_min(steps, end - step);
            part.add = all->add || step > 0;
            p->shape->run(&part);
        }
    for (int64_t step = first; owns_bias(g, box) && step < end; step += steps)
        g->kernels->add_rows(vox_real_at(g, all->sums, p->sum_elements),
                             vox_real_at(g, all->packed, step * p->y_pitch),
                             vox_min(steps, end - step), p->y_pitch, count, all->add || step > 0);
}

static void add_box(const job *j, const vox_box *box, const block *b, char *scratch,
                    vox_totals *totals) {
    const vox_gradient *p = j->plan;
    const vox_geometry *g = &p->geometry;
    const vox_tile y = y_tile(p, box->size, scratch + p->scratch.y);
    const vox_walk positions = vox_output_walk(&p->window, box->size);
    int64_t *steps = (int64_t *)(scratch + p->scratch.steps);
    vox_load_box(&j->operands, VOX_Y, box, &y);
    const vox_product product = {
        .scattered = vox_load_window(&j->operands, &p->window, box, scratch + p->scratch.window),
        .packed = y.data,
        .items = (int64_t *)(scratch + p->scratch.items),
        .steps = steps,
        .item_count = vox_walk_length(&b->items),
        .step_count = vox_list_offsets(&positions, steps),
        .packed_pitch = p->y_pitch,
        .sums = b->sums.data,
        .item_pitch = b->item_pitch,
        .sum_pitch = b->sum_pitch,
        .add = totals->parts > 0,
        .multiplier = g->problem->multiplier,
    };
    const int64_t count = product.step_count, part = block_steps(p);
    for (int64_t first = 0, end; first < count; first = end) {
        end = first + part * vox_take_parts(totals, vox_ceil_div(count - first, part));
        add_steps(p, box, b, &product, first, vox_min(end, count));
    }
}

static void store_block(const job *j, const vox_box *box, const block *b, char *scratch) {
    const vox_gradient *p = j->plan;
    const vox_geometry *g = &p->geometry;
    const vox_box filter = vox_filter_box(g, *box);
    if (vox_has(g, VOX_RESIDUAL)) {
        vox_tile residual = b->sums;
        residual.data = scratch + p->scratch.residual;
        vox_load_box(&j->operands, VOX_RESIDUAL, &filter, &residual);
        g->kernels->add_rows(b->sums.data, residual.data, 1, 0, b->elements, true);
    }
    vox_store_box(&j->operands, VOX_W, &filter, &b->sums);
    if (!owns_bias(g, box)) return;
    const vox_tile bias = y_tile(p, box->size, vox_real_at(g, b->sums.data, p->sum_elements));
    vox_store_box(&j->operands, VOX_BIAS, box, &bias);
}

static block place_block(const job *j, int64_t number, vox_box *box, char *scratch) {
    const vox_gradient *p = j->plan;
    vox_place_box(&p->geometry, &p->tiling, VOX_GROUP, VOX_CHANNEL, number, box);
    block b = block_of(p, box->size);
    b.sums.data = scratch + p->scratch.sums;
    return b;
}

static void sum_slice(const void *context, int64_t task, int slot) {
    const job *j = context;
    const vox_gradient *p = j->plan;
    char *scratch = j->workspace + slot * p->scratch.end;
    const int64_t slice = task / j->blocks, number = task % j->blocks;
    const int64_t boxes = vox_box_count(&p->geometry, &p->tiling, 0, VOX_AXES - 1);
    const int64_t first = slice * boxes / p->slices, end = (slice + 1) * boxes / p->slices;
    vox_box box = {0};
    block b = place_block(j, number, &box, scratch);
    if (p->slices > 1) b.sums.data = shared_sums(j, number, slice);
    vox_list_offsets(&b.items, (int64_t *)(scratch + p->scratch.items));
    const vox_kernels *kernels = p->geometry.kernels;
    vox_totals totals = {kernels, b.sums.data, scratch + p->scratch.totals,
                         slice_bytes(p) / kernels->real_size};
    for (int64_t at = first; at < end; at++) {
        vox_place_box(&p->geometry, &p->tiling, 0, VOX_AXES - 1, at, &box);
        add_box(j, &box, &b, scratch, &totals);
    }
    vox_settle_totals(&totals);
    if (p->slices == 1) store_block(j, &box, &b, scratch);
}

static void add_slices(const void *context, int64_t number, int slot) {
    const job *j = context;
    const vox_gradient *p = j->plan;
    char *scratch = j->workspace + slot * p->scratch.end;
    const int64_t elements = slice_bytes(p) / p->geometry.kernels->real_size;
    vox_box box = {0};
    const block b = place_block(j, number, &box, scratch);
    p->geometry.kernels->add_rows(b.sums.data, shared_sums(j, number, 0), p->slices, elements,
                                  elements, false);
    store_block(j, &box, &b, scratch);
}

vox_status vox_run_gradient(const vox_plan *plan, const void *state, const vox_buffers *buffers,
                            void *stream) {
    (void)plan, (void)stream;
    const vox_gradient *p = state;
    const vox_geometry *g = &p->geometry;
    const job j = {p, vox_operands_of(g, buffers->operand), buffers->workspace,
                   vox_box_count(g, &p->tiling, VOX_GROUP, VOX_CHANNEL)};
    vox_run_tasks(g->cpu, j.blocks * p->slices, p->slots, sum_slice, &j);
    if (p->slices > 1) vox_run_tasks(g->cpu, j.blocks, p->slots, add_slices, &j);
    return VOX_OK;
}
