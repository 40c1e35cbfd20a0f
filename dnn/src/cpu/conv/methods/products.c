/* The two forward methods that are products of the window with the packed filter. A step is one
 * tap of one channel. Steps are summed in blocks of whole channels that start at fixed places, so
 * an output's bits do not depend on the box that it falls in. */
#include <stdlib.h>
#include <string.h>

#include "base/watch.h"
#include "cpu/conv/methods/forward.h"

enum { BLOCK_BYTES = 32 << 10, BLOCK_STEPS = 256, MANY_ITEMS = 720 };

static bool has_position_vectors(const vox_forward *p) {
    return p->method == &vox_position_vectors;
}

static int64_t parts_of_block(const vox_forward *p) {
    return vox_ceil_div(p->tiling.unit[VOX_CHANNEL] * p->geometry.taps, VOX_PART_TERMS);
}

/* A block of several parts has one channel. */
static int64_t parts_of(const vox_forward *p, int64_t channels) {
    return vox_ceil_div(channels, p->tiling.unit[VOX_CHANNEL]) * parts_of_block(p);
}

/* A block of the packed filter stays in the first-level cache while all items pass it. */
static void begin(vox_forward *p) {
    const vox_geometry *g = &p->geometry;
    vox_product_kind kind = has_position_vectors(p) ? VOX_SCATTERED_VECTORS : VOX_PACKED_VECTORS;
    if (g->problem->multiplier) kind = VOX_TABLE_VECTORS;
    p->shape = vox_choose_shape(g->kernels, kind, g->size[VOX_FILTER], MANY_ITEMS);
    p->panel_width = vox_panel_width(g->kernels, p->shape);
    const int64_t steps =
        vox_min(BLOCK_STEPS, BLOCK_BYTES / (p->panel_width * g->kernels->real_size));
    while (2 * p->tiling.unit[VOX_CHANNEL] * g->taps <= steps) p->tiling.unit[VOX_CHANNEL] *= 2;
    p->writes_y = kind == VOX_PACKED_VECTORS && vox_can_write_y(g) &&
                  g->stride[VOX_Y][VOX_FILTER] == 1 &&
                  parts_of(p, g->size[VOX_CHANNEL]) <= VOX_MOST_PARTS;
}

static vox_cover cover_of(const vox_forward *p, const int64_t size[VOX_DIMS]) {
    const vox_walk outputs = vox_output_walk(&p->window, size);
    return vox_cover_of(&outputs, 0, p->geometry.kernels->lanes);
}

static vox_walk items_of(const vox_forward *p, const int64_t size[VOX_DIMS]) {
    return has_position_vectors(p) ? cover_of(p, size).data : vox_output_walk(&p->window, size);
}

static vox_window window_of(const vox_forward *p) {
    const vox_geometry *g = &p->geometry;
    const int64_t *size = p->tiling.size;
    if (has_position_vectors(p)) return vox_window_of(g, size, VOX_PLANAR_VECTORS);
    return p->option ? vox_window_in_place(g)
                     : vox_window_of(g, size, vox_order_for_scalars(g, size));
}

static double lay_out(vox_forward *p) {
    const int64_t *size = p->tiling.size;
    p->window = window_of(p);
    p->window_slack = p->geometry.kernels->lanes;
    const vox_walk walk = items_of(p, size);
    const int64_t items = vox_walk_length(&walk);
    p->spare_bytes = (1 + p->writes_y) * (items + VOX_MAX_ITEMS) * (int64_t)sizeof(int64_t);
    const int64_t block = vox_min(p->tiling.unit[VOX_CHANNEL], size[VOX_CHANNEL]);
    const int64_t panels = size[VOX_GROUP] * vox_ceil_div(size[VOX_FILTER], p->panel_width);
    p->parts = parts_of(p, size[VOX_CHANNEL]);
    p->pauses = panels * vox_ceil_div(size[VOX_CHANNEL], block) *
                vox_count_stretches(p->shape->items, items, block * p->geometry.taps);
    return (double)items + (double)panels * (double)size[VOX_CHANNEL] / (double)block *
                               vox_product_cycles(p->shape, items, block * p->geometry.taps);
}

static vox_sums sums_of(const vox_forward *p, const int64_t size[VOX_DIMS]) {
    const int64_t extra = p->shape->items - 1;
    if (!has_position_vectors(p)) return vox_interleaved_sums(p, size, extra);
    const vox_cover cover = cover_of(p, size);
    return vox_planar_sums(p, size, cover.pitch, cover.elements,
                           extra * p->geometry.kernels->lanes);
}

/* The table holds the steps of one block. */
static bool prepare(vox_forward *p) {
    const vox_geometry *g = &p->geometry;
    const int64_t count = p->tiling.unit[VOX_CHANNEL] * g->taps;
    int64_t *steps = p->table = malloc((size_t)count * sizeof *steps);
    if (steps) vox_list_steps(g, &p->window, p->tiling.unit[VOX_CHANNEL], g->taps, steps);
    return steps;
}

static void compute_panel(const vox_task *task, vox_product job, int64_t group, int64_t filter,
                          int64_t first_part, int64_t end_part) {
    const vox_forward *p = task->plan;
    const vox_geometry *g = &p->geometry;
    const vox_box *box = &task->box;
    const int64_t *in = p->window.tile.pitch, *out = task->sums.tile.pitch;
    const int64_t block = p->tiling.unit[VOX_CHANNEL], parts = parts_of_block(p);
    const void *window = vox_real_at(g, job.scattered, group * in[VOX_GROUP]);
    const void *panel = vox_panel_at(task, group, filter);
    job.sums =
        vox_real_at(g, task->sums.tile.data, group * out[VOX_GROUP] + filter * out[VOX_FILTER]);
    job.columns = box->size[VOX_FILTER] - filter;
    for (int64_t part = first_part; part < end_part; part++) {
        const int64_t channel = part / parts * block, step = part % parts * VOX_PART_TERMS;
        const int64_t before = vox_channel_in_panel(task) + channel;
        const int64_t steps = vox_min(block, box->size[VOX_CHANNEL] - channel) * g->taps;
        job.scattered = vox_real_at(g, window, channel * in[VOX_CHANNEL]);
        job.packed = vox_real_at(g, panel, (before * g->taps + step) * p->panel_width);
        job.steps = (const int64_t *)p->table + step;
        job.step_count = vox_min(VOX_PART_TERMS, steps - step);
        job.add = box->first[VOX_CHANNEL] + part > 0;
        job.next_packed = vox_worth_prefetching(p, job.packed, job.step_count * p->panel_width);
        p->shape->run(&job);
    }
}

static void compute(vox_task *task) {
    const vox_forward *p = task->plan;
    const int64_t lanes = p->geometry.kernels->lanes, row = task->sums.row_pitch;
    const vox_walk walk = items_of(p, task->box.size);
    vox_product job = {
        .scattered = vox_load_window(task->operands, &p->window, &task->box, task->window),
        .items = task->spare,
        .item_count = vox_list_offsets(&walk, task->spare),
        .packed_pitch = p->panel_width,
        .item_pitch = has_position_vectors(p) ? lanes : row,
        .sum_pitch = has_position_vectors(p) ? row : lanes,
        .multiplier = p->geometry.problem->multiplier,
        .lookahead = task->lookahead,
    };
    if (p->writes_y) {
        vox_walk outputs = walk;
        memcpy(outputs.pitch, task->sums.tile.pitch, VOX_AXES * sizeof *outputs.pitch);
        int64_t *offsets = (int64_t *)task->spare + job.item_count + VOX_MAX_ITEMS;
        vox_list_offsets(&outputs, offsets);
        job.sum_items = offsets;
    }
    const int64_t *size = task->box.size, parts = parts_of(p, size[VOX_CHANNEL]);
    for (int64_t first = 0, end; first < parts; first = end) {
        if (first && vox_is_interrupted()) return;
        end = first + vox_take_parts(&task->totals, parts - first);
        for (int64_t group = 0; group < size[VOX_GROUP]; group++)
            for (int64_t filter = 0; filter < size[VOX_FILTER]; filter += p->panel_width)
                compute_panel(task, job, group, filter, first, end);
    }
}

const vox_method vox_filter_vectors = {begin, lay_out, sums_of, prepare, compute, VOX_PLAIN_PANELS};
const vox_method vox_position_vectors = {begin,   lay_out, sums_of,
                                         prepare, compute, VOX_PLAIN_PANELS};
