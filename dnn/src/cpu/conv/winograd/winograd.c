/* Winograd's F(2,3) on the two finest axes, or on three: 16 products for 36, or 64 for 216.
 *
 * On three axes the four depth points are taken one after another, each as a plane transform, so
 * that only 16 points of the box are in the cache at a time. Each point is a product over the
 * channels, and over the taps of a depth axis that is not transformed. In a shallow volume,
 * such as a few frames of video, skipping the planes of padding saves as much as transforming
 * would.
 *
 * Sums that the transforms would spoil are computed directly: see guard.h. */
#include <string.h>

#include "cpu/conv/winograd/methods.h"

enum { DEPTH = 1, ROWS = 2, COLUMNS = 3, POINTS = 16, MOST_DEPTH_TAPS = 16, MOST_SHALLOW = 8 };
enum { FEWEST_CHANNELS = 3, FEWEST_TERMS = 24 };
enum { DIRECT_DEPTH, TRANSFORMED_DEPTH, SHALLOW_DEPTH }; /* the method's option */

static bool transforms_depth(const vox_forward *p) { return p->option == TRANSFORMED_DEPTH; }

static bool is_shallow(const vox_forward *p) { return p->option == SHALLOW_DEPTH; }

static int64_t tile_depth(const vox_forward *p) { return transforms_depth(p) ? 2 : 1; }

typedef struct range {
    int64_t first, count;
} range;

/* Which of the planes that some output planes read hold data, counted from the first read. */
static range planes_with_data(const vox_axis *depth, int64_t output, int64_t outputs) {
    const int64_t start = output - depth->pad, first = vox_max(0, -depth->frames - start);
    return (range){first, vox_min(outputs + depth->taps - 1, depth->in - start) - first};
}

/* A panel is [point][chunk][direct tap][channel][filter], then the guard's figures. */
static void begin(vox_forward *p) {
    const vox_geometry *g = &p->geometry;
    vox_begin_winograd(p, transforms_depth(p) ? 4 * POINTS : POINTS,
                       transforms_depth(p) ? 1 : g->axis[DEPTH].taps);
    for (int axis = transforms_depth(p) ? DEPTH : ROWS; axis < VOX_AXES; axis++)
        p->tiling.unit[axis] = 2;
    if (is_shallow(p)) p->tiling.unit[DEPTH] = g->size[DEPTH];
    p->tiling.unit[VOX_CHANNEL] = g->kernels->lanes;
}

/* A box in whole tiles, and its points in the method's scratch memory. */
typedef struct tiles {
    vox_box box;
    int64_t in_plane, planes, data_planes; /* planes are counted for one index of axis 0 */
    int64_t skipped_planes;                /* of padding, before the data */
    int64_t count, channel_pitch;
    int64_t data_pitch, product_pitch; /* from point to point */
} tiles;

static tiles tiles_of(const vox_forward *p, const int64_t size[VOX_DIMS]) {
    const vox_kernels *kernels = p->geometry.kernels;
    tiles t = {0};
    for (int dim = 0; dim < VOX_DIMS; dim++)
        t.box.size[dim] = dim < VOX_AXES ? vox_round_up(size[dim], p->tiling.unit[dim]) : size[dim];
    t.in_plane = t.box.size[ROWS] / 2 * (t.box.size[COLUMNS] / 2);
    t.planes = t.box.size[DEPTH] / tile_depth(p);
    t.data_planes = t.planes + p->direct_taps - 1;
    if (is_shallow(p)) {
        const range data = planes_with_data(&p->geometry.axis[DEPTH], 0, t.planes);
        t.skipped_planes = data.first;
        t.data_planes = data.count;
    }
    t.count = size[0] * t.planes * t.in_plane;
    t.channel_pitch = vox_round_up(size[VOX_CHANNEL], kernels->lanes);
    t.data_pitch =
        vox_spread_pitch(kernels, size[0] * t.data_planes * t.in_plane * t.channel_pitch);
    t.product_pitch = vox_spread_pitch(kernels, (t.count + p->shape->items - 1) * p->panel_width);
    return t;
}

/* The geometry and box to load the window by. Those of a shallow volume take only its data. */
static vox_geometry geometry_of_window(const vox_forward *p, const tiles *t, vox_box *box) {
    vox_geometry g = p->geometry;
    *box = t->box;
    if (!is_shallow(p)) return g;
    g.axis[DEPTH].taps = 1;
    box->first[DEPTH] = t->skipped_planes;
    box->size[DEPTH] = t->data_planes;
    return g;
}

static double point_cycles(const vox_forward *p, const tiles *t) {
    const int64_t channels = t->box.size[VOX_CHANNEL];
    if (!is_shallow(p)) return vox_product_cycles(p->shape, t->count, channels * p->direct_taps);
    double cycles = 0;
    for (int64_t plane = 0; plane < t->planes; plane++) {
        const range taps = planes_with_data(&p->geometry.axis[DEPTH], plane, 1);
        cycles += vox_product_cycles(p->shape, t->in_plane, channels * taps.count);
    }
    return cycles * (double)t->box.size[0];
}

static double lay_out(vox_forward *p) {
    const vox_kernels *kernels = p->geometry.kernels;
    const int64_t *size = p->tiling.size, steps = size[VOX_CHANNEL] * p->direct_taps;
    const tiles t = tiles_of(p, size);
    vox_box box;
    const vox_geometry loaded = geometry_of_window(p, &t, &box);
    p->window = vox_window_of(&loaded, box.size, VOX_CHANNEL_VECTORS);
    vox_lay_out_guard(p, t.box.size);
    p->spare_bytes = POINTS * (t.data_pitch + t.product_pitch) * kernels->real_size +
                     (t.count + steps + 2LL * VOX_MAX_ITEMS) * (int64_t)sizeof(int64_t);
    const double inputs = (double)t.data_pitch / kernels->lanes * (transforms_depth(p) ? 3.9 : 3);
    const double outputs = (double)(t.count * p->shape->width) * (transforms_depth(p) ? 2.6 : 2.1);
    const int64_t panels = vox_ceil_div(size[VOX_FILTER], p->panel_width);
    p->pauses = p->points * panels * vox_count_stretches(p->shape->items, t.count, steps);
    return (double)p->points * (inputs + (double)panels * (point_cycles(p, &t) + outputs));
}

static vox_sums sums_of(const vox_forward *p, const int64_t size[VOX_DIMS]) {
    return vox_interleaved_sums(p, tiles_of(p, size).box.size, 0);
}

static void transform_piece(const vox_forward *p, const vox_box *box, const vox_tile *tile,
                            void *panel, int64_t start, int64_t done, int64_t channels) {
    const vox_geometry *g = &p->geometry;
    for (int64_t tap = 0; tap < p->direct_taps; tap++)
        g->kernels->transform_filter(&(vox_filter_transform){
            .taps = vox_real_at(g, tile->data, tap * tile->pitch[DEPTH]),
            .channels = box->size[VOX_CHANNEL],
            .taps_pitch = tile->pitch[VOX_CHANNEL],
            .depth = transforms_depth(p) ? 3 : 1,
            .width = 3,
            .points = vox_real_at(
                g, panel, (start * p->direct_taps + tap * channels + done) * p->panel_width),
            .point_pitch = vox_point_pitch(p),
            .channel_pitch = p->panel_width,
        });
}

static void pack(const vox_forward *p, const vox_operands *operands, const vox_box *box,
                 void *panel, int64_t start) {
    vox_tile tile = {.pitch[VOX_FILTER] = 1};
    tile.pitch[VOX_CHANNEL] = vox_lay_out_axes(&tile, box->size, p->geometry.kernels->lanes);
    vox_pack_guarded(p, operands, box, panel, start, tile, transform_piece);
}

/* How each depth point is made of the four planes of data, and enters the two of outputs. */
static const struct depth_point {
    int plane[2], sign, output_sign[2];
} depth_points[] = {
    {{0, 2}, -1, {1, 0}}, {{1, 2}, 1, {1, 1}}, {{2, 1}, -1, {1, -1}}, {{1, 3}, -1, {0, -1}}};

static void transform_window(const vox_task *task, const tiles *t, int point) {
    const vox_forward *p = task->plan;
    const vox_geometry *g = &p->geometry;
    const int64_t *pitch = p->window.output_pitch;
    const struct depth_point *d = &depth_points[point];
    vox_transform job = {.tile_width = 2,
                         .sign = {1, d->sign},
                         .pitch = {pitch[ROWS], pitch[COLUMNS]},
                         .tiles = {t->box.size[ROWS] / 2, t->box.size[COLUMNS] / 2},
                         .channels = t->channel_pitch,
                         .point_pitch = t->data_pitch,
                         .tile_pitch = t->channel_pitch};
    for (int64_t plane = 0; plane < t->box.size[0] * t->data_planes; plane++) {
        const int64_t depth = plane % t->data_planes * tile_depth(p);
        for (int i = 0; i < (transforms_depth(p) ? 2 : 1); i++)
            job.plane[i] = vox_real_at(g, task->window,
                                       plane / t->data_planes * pitch[0] +
                                           (depth + d->plane[i]) * pitch[DEPTH]);
        job.points = vox_real_at(g, task->spare, plane * t->in_plane * t->channel_pitch);
        g->kernels->transform_input(&job);
    }
}

/* Adds one panel's products to the sums. */
static void transform_products(const vox_task *task, const tiles *t, int point, int64_t filter,
                               void *products) {
    const vox_forward *p = task->plan;
    const vox_geometry *g = &p->geometry;
    const int64_t *pitch = task->sums.tile.pitch;
    const int *sign = depth_points[point].output_sign;
    const bool later_chunk = task->box.first[VOX_CHANNEL] > 0;
    vox_transform job = {.tile_width = 2,
                         .sign = {sign[0], sign[1]},
                         .add = {later_chunk || point > 0, later_chunk || point > 1},
                         .pitch = {pitch[ROWS], pitch[COLUMNS]},
                         .tiles = {t->box.size[ROWS] / 2, t->box.size[COLUMNS] / 2},
                         .channels = p->panel_width,
                         .point_pitch = t->product_pitch,
                         .tile_pitch = p->panel_width};
    for (int64_t plane = 0; plane < t->box.size[0] * t->planes; plane++) {
        const int64_t at = plane * tile_depth(p) * pitch[DEPTH] + filter;
        for (int i = 0; i < 2; i++)
            job.plane[i] =
                sign[i] ? vox_real_at(g, task->sums.tile.data, at + i * pitch[DEPTH]) : NULL;
        job.points = vox_real_at(g, products, plane * t->in_plane * p->panel_width);
        g->kernels->transform_output(&job);
    }
}

/* Each plane of outputs takes only the taps that meet data. */
static void multiply_planes(const vox_forward *p, const tiles *t, const vox_product *whole) {
    const vox_geometry *g = &p->geometry;
    const int64_t channels = t->box.size[VOX_CHANNEL];
    vox_product job = *whole;
    for (int64_t number = 0; number < t->box.size[0] * t->planes; number++) {
        const range taps = planes_with_data(&g->axis[DEPTH], number % t->planes, 1);
        const int64_t plane = number / t->planes * t->data_planes + number % t->planes +
                              taps.first - t->skipped_planes;
        const int64_t skipped = taps.first * channels * p->panel_width;
        job.scattered = vox_real_at(g, whole->scattered, plane * t->in_plane * t->channel_pitch);
        job.packed = vox_real_at(g, whole->packed, skipped);
        if (whole->next_packed) job.next_packed = vox_real_at(g, whole->next_packed, skipped);
        job.step_count = taps.count * channels;
        job.sums = vox_real_at(g, whole->sums, number * t->in_plane * p->panel_width);
        p->shape->run(&job);
    }
}

static void multiply_points(const vox_task *task, const tiles *t, vox_product job, int depth_point,
                            int64_t filter) {
    const vox_forward *p = task->plan;
    const vox_geometry *g = &p->geometry;
    const int64_t pitch = vox_point_pitch(p);
    const void *panel = vox_panel_at(task, 0, filter);
    const int64_t start = vox_channel_in_panel(task) * p->direct_taps * p->panel_width;
    for (int64_t point = 0; point < POINTS; point++) {
        job.packed = vox_real_at(g, panel, start + (point + (int64_t)depth_point * POINTS) * pitch);
        job.next_packed = vox_worth_prefetching(p, job.packed, pitch);
        if (is_shallow(p))
            multiply_planes(p, t, &job);
        else
            p->shape->run(&job);
        job.scattered = vox_real_at(g, job.scattered, t->data_pitch);
        job.sums = vox_real_at(g, job.sums, t->product_pitch);
    }
}

/* The product at the first point. The scratch memory holds the data's points, the products' and
 * the lists of offsets, in that order. */
static vox_product first_product(const vox_task *task, const tiles *t) {
    const vox_forward *p = task->plan;
    const int64_t *size = task->box.size, plane = t->in_plane * t->channel_pitch;
    const vox_walk items = is_shallow(p)
                               ? (vox_walk){1, {t->in_plane}, {t->channel_pitch}}
                               : (vox_walk){3,
                                            {size[0], t->planes, t->in_plane},
                                            {t->data_planes * plane, plane, t->channel_pitch}};
    const vox_walk steps = {2, {p->direct_taps, size[VOX_CHANNEL]}, {plane, 1}};
    void *products = vox_real_at(&p->geometry, task->spare, POINTS * t->data_pitch);
    int64_t *item_list = vox_real_at(&p->geometry, products, POINTS * t->product_pitch);
    int64_t *step_list = item_list + t->count + VOX_MAX_ITEMS;
    return (vox_product){.scattered = task->spare,
                         .items = item_list,
                         .steps = step_list,
                         .item_count = vox_list_offsets(&items, item_list),
                         .step_count = vox_list_offsets(&steps, step_list),
                         .chain = VOX_WINOGRAD_CHAIN,
                         .packed_pitch = p->panel_width,
                         .sums = products,
                         .item_pitch = p->panel_width,
                         .sum_pitch = p->geometry.kernels->lanes,
                         .lookahead = task->lookahead};
}

static void compute(vox_task *task) {
    const vox_forward *p = task->plan;
    const vox_box *box = &task->box;
    tiles t = tiles_of(p, box->size);
    memcpy(t.box.first, box->first, sizeof t.box.first);
    vox_box window_box;
    const vox_geometry loaded = geometry_of_window(p, &t, &window_box);
    vox_operands operands = *task->operands;
    operands.geometry = &loaded;
    vox_load_window(&operands, &p->window, &window_box, task->window);
    const vox_product product = first_product(task, &t);
    const vox_guard guard = vox_begin_guard(task, t.skipped_planes);
    for (int point = 0; guard.any_transformed && point < (transforms_depth(p) ? 4 : 1); point++) {
        transform_window(task, &t, point);
        for (int64_t filter = 0; filter < box->size[VOX_FILTER]; filter += p->panel_width) {
            if (!vox_wants_transforms(&guard, filter)) continue;
            multiply_points(task, &t, product, point, filter);
            transform_products(task, &t, point, filter, product.sums);
        }
    }
    vox_end_guard(&guard);
}

static const vox_method method = {
    begin, lay_out, sums_of, NULL, compute, vox_guarded_panel_elements, pack};
/* The candidates come in pairs, and these are their masks. */
enum { ONE_AXIS = 3, TWO_AXES = 3 << 2, THREE_AXES = 3 << 4, SHALLOW = 3 << 6 };
static const vox_candidate candidates[] = {
    {"1d", &vox_winograd_line},
    {"1d_unpacked", &vox_winograd_line, .packs_in_tasks = true},
    {"2d", &method, DIRECT_DEPTH},
    {"2d_unpacked", &method, DIRECT_DEPTH, true},
    {"3d", &method, TRANSFORMED_DEPTH},
    {"3d_unpacked", &method, TRANSFORMED_DEPTH, true},
    {"shallow", &method, SHALLOW_DEPTH},
    {"shallow_unpacked", &method, SHALLOW_DEPTH, true},
};

/* True if there are few planes, some read padding, and each reads data. */
static bool has_planes_to_skip(const vox_geometry *g) {
    const vox_axis *depth = &g->axis[DEPTH];
    const int64_t planes = g->size[DEPTH];
    return depth->taps > 1 && depth->padding == VOX_PAD_ZEROS && planes <= MOST_SHALLOW &&
           planes_with_data(depth, 0, planes).count < planes + depth->taps - 1 &&
           planes_with_data(depth, 0, 1).count > 0 &&
           planes_with_data(depth, planes - 1, 1).count > 0;
}

static bool suits_planes(const vox_geometry *g) {
    const vox_axis *depth = &g->axis[DEPTH];
    return vox_suits_winograd(&g->axis[ROWS]) && vox_suits_winograd(&g->axis[COLUMNS]) &&
           g->axis[0].taps == 1 &&
           (depth->taps == 1 ||
            (depth->stride == 1 && depth->dilation == 1 && depth->taps <= MOST_DEPTH_TAPS));
}

static void offer(vox_query *query, const vox_problem *problem) {
    const vox_geometry g = vox_geometry_of(vox_query_handle(query), problem);
    unsigned mask = vox_winograd_line_axis(&g) < 0 ? 0 : ONE_AXIS;
    if (suits_planes(&g))
        mask = TWO_AXES | (vox_suits_winograd(&g.axis[DEPTH]) ? THREE_AXES : 0) |
               (has_planes_to_skip(&g) ? SHALLOW : 0);
    /* An output's error comes from all the data and weights of its tile, which only a sum of
     * several terms makes up for. */
    if (g.size[VOX_CHANNEL] < FEWEST_CHANNELS || g.size[VOX_CHANNEL] * g.taps < FEWEST_TERMS)
        vox_refuse(query, "needs %d channels in a group and %d terms in a sum", FEWEST_CHANNELS,
                   FEWEST_TERMS);
    else if (mask)
        vox_offer_forward(query, &g, candidates, mask);
    else
        vox_refuse(query, "needs 3 taps, 3 positions, stride 1 and dilation 1 on the filter's "
                          "outermost axis or its two innermost, and a small filter");
}

const vox_algorithm vox_cpu_winograd = VOX_FORWARD_ALGORITHM("winograd", VOX_EXACT_FEATURES, offer);
