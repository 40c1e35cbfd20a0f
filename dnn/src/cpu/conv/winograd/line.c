/* Winograd's F(2,3) on one axis: 4 products for 6. The finer axes may have any taps and strides, as
 * in a stem of 3x7x7. Each point is a window with one tap on that axis, and gets the direct
 * product. */
#include <stdlib.h>
#include <string.h>

#include "cpu/conv/winograd/methods.h"

enum { POINTS = 4 };

int vox_winograd_line_axis(const vox_geometry *geometry) {
    int axis = 0;
    while (axis < VOX_AXES - 1 && geometry->axis[axis].taps == 1) axis++;
    return axis > 0 && vox_suits_winograd(&geometry->axis[axis]) && geometry->taps <= VOX_PIECE_TAPS
               ? axis
               : -1;
}

static int axis_of(const vox_forward *p) { return vox_winograd_line_axis(&p->geometry); }

/* A panel is [point][channel][direct tap][filter], then the guard's figures. */
static void begin(vox_forward *p) {
    vox_begin_winograd(p, POINTS, p->geometry.taps / 3);
    p->tiling.unit[axis_of(p)] = 2;
    p->tiling.unit[VOX_CHANNEL] = vox_min(p->geometry.kernels->lanes, p->tiling.most[VOX_CHANNEL]);
}

static vox_window_order order_of(const vox_forward *p, const int64_t size[VOX_DIMS]) {
    if (p->geometry.size[VOX_CHANNEL] >= p->geometry.kernels->lanes) return VOX_CHANNEL_VECTORS;
    return vox_order_for_scalars(&p->geometry, size);
}

/* A box in whole tiles of two outputs. */
typedef struct tiles {
    vox_box box;
    int64_t count[VOX_DIMS];
    int64_t outer, inner; /* the tiles on either side of the axis */
} tiles;

static tiles tiles_of(const vox_forward *p, const int64_t size[VOX_DIMS]) {
    const int axis = axis_of(p);
    tiles t = {.outer = 1, .inner = 1};
    for (int dim = 0; dim < VOX_DIMS; dim++) {
        t.count[dim] = dim == axis ? vox_ceil_div(size[dim], 2) : size[dim];
        t.box.size[dim] = dim == axis ? 2 * t.count[dim] : size[dim];
        if (dim != axis && dim < VOX_AXES) *(dim < axis ? &t.outer : &t.inner) *= size[dim];
    }
    return t;
}

/* The method's scratch memory: the data's points, the products' points, and the list of items. */
typedef struct layout {
    vox_window point;
    int64_t data_pitch, product_pitch; /* from point to point */
    int64_t planes, slabs; /* of a window: planar channels, and stretches of the axis in each */
    int64_t steps[];
} layout;

static layout layout_of(const vox_forward *p) {
    const vox_kernels *kernels = p->geometry.kernels;
    const tiles t = tiles_of(p, p->tiling.size);
    const vox_window_order order = order_of(p, t.count);
    vox_geometry g = p->geometry;
    g.axis[axis_of(p)].taps = 1;
    layout l = {vox_window_of(&g, t.count, order), .slabs = t.outer};
    l.data_pitch = vox_spread_pitch(kernels, l.point.elements + kernels->lanes);
    l.product_pitch =
        vox_spread_pitch(kernels, (vox_volume(t.count) + p->shape->items - 1) * p->panel_width);
    l.planes = order == VOX_PLANAR ? t.count[VOX_CHANNEL] : 1;
    for (int axis = 0; axis < VOX_AXES; axis++) l.slabs *= l.point.phases[axis].count;
    return l;
}

static double lay_out(vox_forward *p) {
    const vox_kernels *kernels = p->geometry.kernels;
    const tiles t = tiles_of(p, p->tiling.size);
    const layout l = layout_of(p);
    const int64_t items = vox_volume(t.count), steps = t.count[VOX_CHANNEL] * p->direct_taps;
    const int64_t panels = vox_ceil_div(t.count[VOX_FILTER], p->panel_width);
    p->window = vox_window_of(&p->geometry, t.box.size, order_of(p, t.count));
    p->window_slack = kernels->lanes;
    vox_lay_out_guard(p, t.box.size);
    p->spare_bytes = POINTS * (l.data_pitch + l.product_pitch) * kernels->real_size +
                     (items + VOX_MAX_ITEMS) * (int64_t)sizeof(int64_t);
    p->pauses = POINTS * panels * vox_count_stretches(p->shape->items, items, steps);
    const int64_t vectors =
        t.count[axis_of(p)] * vox_ceil_div(l.point.tile.pitch[axis_of(p)], kernels->lanes);
    const double outputs = 3 * (double)(items * p->shape->width);
    return (double)(items + l.planes * l.slabs * (30 + 14 * vectors)) +
           POINTS * (double)panels * (vox_product_cycles(p->shape, items, steps) + outputs);
}

static vox_sums sums_of(const vox_forward *p, const int64_t size[VOX_DIMS]) {
    return vox_interleaved_sums(p, tiles_of(p, size).box.size, 0);
}

/* The first taps of the filter, in row-major order, are those with index 0 on the axis. */
static bool prepare(vox_forward *p) {
    const int64_t channels = p->tiling.size[VOX_CHANNEL];
    layout *l = p->table =
        malloc(sizeof *l + (size_t)(channels * p->direct_taps) * sizeof *l->steps);
    if (!l) return false;
    *l = layout_of(p);
    vox_list_steps(&p->geometry, &l->point, channels, p->direct_taps, l->steps);
    return true;
}

static void transform_piece(const vox_forward *p, const vox_box *box, const vox_tile *tile,
                            void *panel, int64_t start, int64_t done, int64_t channels) {
    (void)channels;
    const vox_geometry *g = &p->geometry;
    g->kernels->transform_filter(&(vox_filter_transform){
        .taps = tile->data,
        .channels = box->size[VOX_CHANNEL] * p->direct_taps,
        .taps_pitch = 3LL * g->kernels->lanes,
        .depth = 1,
        .width = 1,
        .points = vox_real_at(g, panel, (start + done) * p->direct_taps * p->panel_width),
        .point_pitch = vox_point_pitch(p),
        .channel_pitch = p->panel_width,
    });
}

static void pack(const vox_forward *p, const vox_operands *operands, const vox_box *box,
                 void *panel, int64_t start) {
    const int64_t lanes = p->geometry.kernels->lanes;
    vox_tile tile = {.pitch[VOX_FILTER] = 1};
    vox_lay_out_axes(&tile, box->size, 3 * lanes);
    tile.pitch[axis_of(p)] = lanes;
    tile.pitch[VOX_CHANNEL] = p->geometry.taps * lanes;
    vox_pack_guarded(p, operands, box, panel, start, tile, transform_piece);
}

/* A last vector may run on into what follows, which is written later. */
static void transform_window(const vox_task *task, const tiles *t) {
    const vox_forward *p = task->plan;
    const vox_geometry *g = &p->geometry;
    const layout *l = p->table;
    const int axis = axis_of(p);
    const int64_t *from = p->window.tile.pitch, *to = l->point.tile.pitch;
    vox_transform job = {.tile_width = 1,
                         .pitch = {from[axis]},
                         .tiles = {t->count[axis], 1},
                         .channels = to[axis],
                         .point_pitch = l->data_pitch,
                         .tile_pitch = to[axis]};
    for (int64_t plane = 0; plane < vox_min(l->planes, t->count[VOX_CHANNEL]); plane++)
        for (int64_t slab = 0; slab < l->slabs; slab++) {
            job.plane[0] =
                vox_real_at(g, task->window, plane * from[VOX_CHANNEL] + slab * from[axis - 1]);
            job.points = vox_real_at(g, task->spare, plane * to[VOX_CHANNEL] + slab * to[axis - 1]);
            g->kernels->transform_input(&job);
        }
}

/* Adds one panel's products to the sums. */
static void transform_products(const vox_task *task, const tiles *t, int64_t filter,
                               void *products) {
    const vox_forward *p = task->plan;
    const vox_geometry *g = &p->geometry;
    const int axis = axis_of(p);
    const int64_t *pitch = task->sums.tile.pitch;
    vox_transform job = {.tile_width = 1,
                         .sign = {1},
                         .add = {task->box.first[VOX_CHANNEL] > 0},
                         .pitch = {pitch[axis], pitch[VOX_AXES - 1]},
                         .tiles = {t->count[axis], t->inner},
                         .channels = p->panel_width,
                         .point_pitch = ((const layout *)p->table)->product_pitch,
                         .tile_pitch = p->panel_width};
    for (int64_t outer = 0; outer < t->outer; outer++) {
        job.plane[0] = vox_real_at(g, task->sums.tile.data, outer * pitch[axis - 1] + filter);
        job.points = vox_real_at(g, products, outer * t->count[axis] * t->inner * p->panel_width);
        g->kernels->transform_output(&job);
    }
}

static void compute(vox_task *task) {
    const vox_forward *p = task->plan;
    const vox_geometry *g = &p->geometry;
    const layout *l = p->table;
    tiles t = tiles_of(p, task->box.size);
    memcpy(t.box.first, task->box.first, sizeof t.box.first);
    vox_load_window(task->operands, &p->window, &t.box, task->window);
    const vox_guard guard = vox_begin_guard(task, 0);
    if (guard.any_transformed) transform_window(task, &t);
    void *products = vox_real_at(g, task->spare, POINTS * l->data_pitch);
    int64_t *items = vox_real_at(g, products, POINTS * l->product_pitch);
    const vox_walk walk = vox_output_walk(&l->point, t.count);
    vox_product job = {.items = items,
                       .steps = l->steps,
                       .item_count = vox_list_offsets(&walk, items),
                       .step_count = t.count[VOX_CHANNEL] * p->direct_taps,
                       .chain = VOX_WINOGRAD_CHAIN,
                       .packed_pitch = p->panel_width,
                       .item_pitch = p->panel_width,
                       .sum_pitch = g->kernels->lanes,
                       .lookahead = task->lookahead};
    const int64_t start = vox_channel_in_panel(task) * p->direct_taps * p->panel_width;
    const int64_t pitch = vox_point_pitch(p);
    for (int64_t filter = 0; filter < t.count[VOX_FILTER]; filter += p->panel_width) {
        if (!vox_wants_transforms(&guard, filter)) continue;
        for (int64_t point = 0; point < POINTS; point++) {
            job.scattered = vox_real_at(g, task->spare, point * l->data_pitch);
            job.packed = vox_real_at(g, vox_panel_at(task, 0, filter), start + point * pitch);
            job.next_packed = vox_worth_prefetching(p, job.packed, pitch);
            job.sums = vox_real_at(g, products, point * l->product_pitch);
            p->shape->run(&job);
        }
        transform_products(task, &t, filter, products);
    }
    vox_end_guard(&guard);
}

const vox_method vox_winograd_line = {
    begin, lay_out, sums_of, prepare, compute, vox_guarded_panel_elements, pack};
