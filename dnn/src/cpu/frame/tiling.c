#include "cpu/frame/tiling.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    MOST_POSITIONS = 1 << 17,
    MOST_SCRATCH = 40 << 20, /* for all threads together, if there are to be several */
    MOST_FOR_ONE = 256 << 20,
    FEWEST_SLOTS = 4,
    SMALL_SIDE = 4,
    SMALL_ROW = 32,
    WAKING_CYCLES = 8000,
};

vox_tiling vox_tiling_default(void) {
    return (vox_tiling){.unit = {1, 1, 1, 1, 1, 1, 1},
                        .most = {4096, 4096, 4096, MOST_POSITIONS, 128, 2048, 2048}};
}

/* The size that cuts a dimension evenly into at least `parts`, if its unit allows. */
static int64_t even_size(int64_t total, int64_t parts, int64_t unit) {
    return vox_min(total, vox_round_up(vox_ceil_div(total, parts), unit));
}

/* A smaller size for one dimension, with about `tenths` / 10 times the parts. */
static bool shrink(const vox_geometry *g, vox_tiling *t, int dim, int tenths) {
    const int64_t size = t->size[dim], unit = t->unit[dim], total = g->size[dim];
    if (size <= unit || (dim > VOX_GROUP && t->size[VOX_GROUP] > 1)) return false;
    const int64_t parts = vox_ceil_div(vox_ceil_div(total, size) * tenths, 10);
    t->size[dim] = vox_min(even_size(total, parts, unit), (size - 1) / unit * unit);
    return true;
}

static bool grow(const vox_geometry *g, vox_tiling *t, int dim) {
    const int64_t parts = vox_ceil_div(g->size[dim], t->size[dim]);
    if (parts == 1 || dim == VOX_GROUP) return false;
    const int64_t size = even_size(g->size[dim], parts * 2 / 3, t->unit[dim]);
    if (size > t->most[dim]) return false;
    t->size[dim] = size;
    return vox_volume(t->size) <= MOST_POSITIONS;
}

static void start_large(const vox_geometry *g, vox_tiling *t) {
    for (int dim = 0; dim < VOX_DIMS; dim++) {
        t->size[dim] =
            even_size(g->size[dim], vox_ceil_div(g->size[dim], t->most[dim]), t->unit[dim]);
        if (dim > VOX_GROUP && t->size[dim] > 1 && t->size[dim] < g->size[dim])
            t->size[VOX_GROUP] = 1;
    }
    while (vox_volume(t->size) > MOST_POSITIONS) {
        int longest = 0;
        for (int axis = 1; axis < VOX_AXES; axis++)
            if (t->size[axis] / t->unit[axis] > t->size[longest] / t->unit[longest]) longest = axis;
        shrink(g, t, longest, 20);
    }
}

/* How much longer than an even share equal tasks take on that many cores. */
static double imbalance(double tasks, double cores) { return ceil(tasks / cores) * cores / tasks; }

/* The cost on a mix of machines, raised once the scratch memory outgrows its part of the cache. */
static double score(const vox_geometry *g, vox_estimate e) {
    const double crowding = (double)e.cached_bytes / (0.6 * (double)g->cpu->core_cache_bytes);
    const double waiting = 0.8 * imbalance(e.tasks, 2) + 0.14 * imbalance(e.tasks, 4) +
                           0.05 * imbalance(e.tasks, 8) + 0.01 * imbalance(e.tasks, 32);
    return (e.cycles * waiting + (e.tasks > 1 ? 2 * WAKING_CYCLES : 0)) *
           (1 + 0.5 * fmax(0, crowding - 1));
}

typedef struct search {
    const vox_geometry *geometry;
    vox_tiling *tiling, best;
    double least;
    vox_estimator *estimate;
    void *candidate;
} search;

static void consider(search *s) {
    const double cost = score(s->geometry, s->estimate(s->candidate));
    if (cost >= 0.998 * s->least) return;
    s->least = cost;
    s->best = *s->tiling;
}

/* Tries the neighbours of a cut: with dimension `grown` larger, if that is one, and another
 * smaller. */
static void consider_neighbours(search *s, vox_tiling from, int grown) {
    if (grown >= 0 && !grow(s->geometry, &from, grown)) return;
    *s->tiling = from;
    if (grown >= 0) consider(s);
    for (int dim = 0; dim < VOX_DIMS; dim++)
        for (int tenths = 20; tenths > 10; tenths -= 7) {
            *s->tiling = from;
            if (dim != grown && shrink(s->geometry, s->tiling, dim, tenths)) consider(s);
        }
}

/* Goes from the tiling's cut to cheaper neighbours, for as long as there are any. */
static search descend(search s) {
    consider(&s);
    for (double before = INFINITY; s.least < before;) {
        const vox_tiling from = s.best;
        before = s.least;
        consider_neighbours(&s, from, -1);
        for (int grown = 0; grown < VOX_DIMS && s.least == before; grown++)
            consider_neighbours(&s, from, grown);
    }
    return s;
}

/* Rounding gives the cost many dips, so the search starts once from large boxes and once from
 * small. */
vox_estimate vox_choose_tiling(const vox_geometry *geometry, vox_tiling *tiling,
                               vox_estimator *estimate, void *candidate, vox_variant *variant) {
    start_large(geometry, tiling);
    const search start = {geometry, tiling, *tiling, INFINITY, estimate, candidate};
    const search large = descend(start);
    *tiling = start.best;
    for (int axis = 0; axis < VOX_AXES; axis++)
        while (tiling->size[axis] > (axis == VOX_AXES - 1 ? SMALL_ROW : SMALL_SIDE) &&
               shrink(geometry, tiling, axis, 20))
            continue;
    const search small = descend(start);
    *tiling = small.least < large.least ? small.best : large.best;
    for (int dim = 0; dim < VOX_DIMS; dim++) variant->choice[dim] = (int32_t)tiling->size[dim];
    return estimate(candidate);
}

int64_t vox_box_count(const vox_geometry *geometry, const vox_tiling *tiling, int first, int last) {
    int64_t count = 1;
    for (int dim = first; dim <= last; dim++)
        count *= vox_ceil_div(geometry->size[dim], tiling->size[dim]);
    return count;
}

void vox_place_box(const vox_geometry *geometry, const vox_tiling *tiling, int first, int last,
                   int64_t number, vox_box *box) {
    for (int dim = last; dim >= first; dim--) {
        const int64_t count = vox_box_count(geometry, tiling, dim, dim);
        box->first[dim] = number % count * tiling->size[dim];
        box->size[dim] = vox_min(tiling->size[dim], geometry->size[dim] - box->first[dim]);
        number /= count;
    }
}

int64_t vox_reserve(int64_t *scratch_bytes, int64_t bytes) {
    const int64_t offset = *scratch_bytes;
    *scratch_bytes += vox_round_up(bytes, VOX_VECTOR_BYTES);
    return offset;
}

static void offer_with_slots(vox_query *query, const vox_geometry *g, vox_variant *variant,
                             vox_estimate e, int64_t slots) {
    const double cores = fmin(g->cpu->base.info.processors, (double)slots);
    const int64_t serial = slots == 1 && e.tasks > 1;
    /* Every variant's cost falls alike with the cores, so the pick does not depend on them. */
    variant->seconds = score(g, e) / VOX_CYCLES_PER_SECOND /
                       (serial ? 0.99 * cores : g->cpu->base.info.processors);
    variant->workspace = (size_t)(slots * e.scratch_bytes + e.shared_bytes);
    variant->choice[VOX_CHOICE_SLOTS] = (int32_t)slots;
    vox_offer(query, variant);
}

void vox_offer_tiled(vox_query *query, const vox_geometry *geometry, vox_describer *describe,
                     const void *table, unsigned mask) {
    /* The sizes for a larger filter could not be worked out in 64 bits. */
    if (geometry->taps > 1 << 20 ||
        vox_tensor_elements(&geometry->problem->operand[VOX_W]) > 1LL << 40) {
        vox_refuse(query, "needs a filter of at most 2^20 taps and 2^40 elements");
        return;
    }
    const int64_t threads = vox_max(geometry->cpu->base.info.processors, FEWEST_SLOTS);
    vox_variant cheapest = {0};
    vox_estimate its_estimate = {0};
    for (int number = 0; mask >> number; number++) {
        if (!(mask >> number & 1)) continue;
        vox_variant variant = {0};
        const vox_estimate e = describe(geometry, table, number, &variant);
        if (e.scratch_bytes > MOST_FOR_ONE) continue;
        variant.attributes |= VOX_REPRODUCIBLE;
        const int64_t room = vox_max(MOST_SCRATCH / e.scratch_bytes, 1);
        offer_with_slots(query, geometry, &variant, e,
                         (int64_t)fmin(e.tasks, (double)vox_min(threads, room)));
        if (cheapest.seconds && cheapest.seconds <= variant.seconds) continue;
        cheapest = variant;
        its_estimate = e;
    }
    if (!cheapest.seconds)
        vox_refuse(query, "needs the data under one output to fit in %d MiB", MOST_FOR_ONE >> 20);
    if (cheapest.choice[VOX_CHOICE_SLOTS] <= 1) return;
    const size_t length = strlen(cheapest.name);
    (void)snprintf(cheapest.name + length, sizeof cheapest.name - length, "_serial");
    offer_with_slots(query, geometry, &cheapest, its_estimate, 1);
}

int vox_recall_tiling(vox_tiling *tiling, const vox_variant *variant) {
    for (int dim = 0; dim < VOX_DIMS; dim++) tiling->size[dim] = variant->choice[dim];
    return variant->choice[VOX_CHOICE_SLOTS];
}

/* Two multiply-adds or two loads a cycle, and four cycles from one step's sum to the next. A
 * scattered vector straddles two cache lines, and counts as two loads. */
double vox_product_cycles(const vox_product_shape *shape, int64_t items, int64_t steps) {
    const double sums = shape->items * shape->width;
    const double loads =
        shape->items * (shape->kind == VOX_SCATTERED_VECTORS ? 2 : 1) + shape->width;
    double step = fmax(4, fmax(sums, loads) / 2) + 0.06 * loads;
    if (shape->kind == VOX_TABLE_VECTORS) step *= 5;
    double blocks = (double)vox_ceil_div(items, shape->items);
    /* A last block of half the size takes little more than half the time. */
    if (shape->kind == VOX_PACKED_VECTORS && shape->width > 1 &&
        (items - 1) % shape->items < shape->items / 2)
        blocks -= 0.35;
    return 30 + blocks * ((double)steps * step + 12 + sums);
}

int64_t vox_panel_width(const vox_kernels *kernels, const vox_product_shape *shape) {
    return (int64_t)shape->width * (shape->kind == VOX_SCATTERED_VECTORS ? 1 : kernels->lanes);
}

const vox_product_shape *vox_choose_shape(const vox_kernels *kernels, vox_product_kind kind,
                                          int64_t filters, int64_t items) {
    const vox_product_shape *best = NULL;
    double least = INFINITY;
    for (const vox_product_shape *shape = kernels->shapes; shape->run; shape++) {
        const double cycles = (double)vox_ceil_div(filters, vox_panel_width(kernels, shape)) *
                              vox_product_cycles(shape, items, 128);
        if (shape->kind != kind || cycles >= least) continue;
        least = cycles;
        best = shape;
    }
    return best;
}
