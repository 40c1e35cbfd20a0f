#include "cpu/frame/tile.h"

#include <math.h>
#include <string.h>

typedef struct loop {
    int64_t size, stride, pitch;
} loop;

/* A region as a matrix for the kernels, in loops[0] and loops[1], and further loops round it. */
typedef struct route {
    int rank;
    loop loops[VOX_DIMS];
    int64_t memory_offset, tile_offset;
    int64_t run; /* elements that are contiguous in memory */
    enum { BY_ROWS, BY_BLOCKS, BY_ELEMENTS } way;
} route;

static bool is_finer(const loop *a, const loop *b) {
    return a->stride != b->stride ? a->stride < b->stride : a->pitch < b->pitch;
}

/* Memory is visited by rising address. */
static void sort_loops(route *r, const vox_region *region) {
    for (int dim = 0; dim < VOX_DIMS; dim++) {
        loop next = {region->size[dim], region->stride[dim], region->tile.pitch[dim]};
        if (next.size == 1) continue;
        if (next.stride < 0) {
            r->memory_offset += (next.size - 1) * next.stride;
            r->tile_offset += (next.size - 1) * next.pitch;
            next = (loop){next.size, -next.stride, -next.pitch};
        }
        int at = r->rank++;
        for (; at > 0 && is_finer(&next, &r->loops[at - 1]); at--) r->loops[at] = r->loops[at - 1];
        r->loops[at] = next;
    }
}

static void merge_loops(route *r) {
    const int rank = r->rank;
    r->rank = 0;
    r->run = 1;
    for (int i = 0; i < rank; i++) {
        const loop next = r->loops[i];
        loop *last = r->rank ? &r->loops[r->rank - 1] : NULL;
        if (next.stride && next.stride <= 2 * r->run) r->run = next.size * next.stride;
        if (last && next.stride == last->size * last->stride &&
            next.pitch == last->size * last->pitch)
            last->size *= next.size;
        else
            r->loops[r->rank++] = next;
    }
    while (r->rank < 2) r->loops[r->rank++] = (loop){1, 1, 1};
}

static void bring_forward(route *r, int from, int to) {
    const loop moved = r->loops[from];
    for (; from > to; from--) r->loops[from] = r->loops[from - 1];
    r->loops[to] = moved;
}

static route route_of(const vox_region *region, int lanes, bool storing) {
    route r = {0};
    sort_loops(&r, region);
    merge_loops(&r);
    int across = -1, longest = 0; /* the first is contiguous in the tile */
    for (int i = r.rank - 1; i >= 0; i--) {
        if (r.loops[i].pitch == 1 && r.loops[i].size > 1) across = i;
        if (r.loops[i].size >= r.loops[longest].size) longest = i;
    }
    const loop *finest = &r.loops[0], *row = &r.loops[across < 0 ? 0 : across];
    if (across > 0 && finest->stride == 1 &&
        vox_min(finest->size, lanes) * vox_min(row->size, lanes) >= 2LL * lanes) {
        r.way = BY_BLOCKS;
        bring_forward(&r, across, 1);
    } else if (across >= 0 && (row->stride == 1 || (!storing && row->stride <= 2))) {
        r.way = BY_ROWS;
        bring_forward(&r, across, 0);
    } else {
        r.way = BY_ELEMENTS;
        if (finest->size < 8) bring_forward(&r, longest, 0);
    }
    return r;
}

static void follow(const route r, const vox_region *region, int64_t real_size,
                   void (*visit)(void *context, const vox_move *rows), void *context) {
    const int64_t bytes = (int64_t)vox_dtype_size(region->dtype);
    vox_move move = {.dtype = region->dtype,
                     .rows = r.loops[1].size,
                     .columns = r.loops[0].size,
                     .memory_row = r.loops[1].stride,
                     .memory_column = r.loops[0].stride,
                     .tile_row = r.loops[1].pitch,
                     .tile_column = r.loops[0].pitch};
    int64_t index[VOX_DIMS] = {0}, in_memory = r.memory_offset, in_tile = r.tile_offset;
    for (int level = 0; level < r.rank;) {
        move.memory = region->memory + in_memory * bytes;
        if (real_size) move.tile = (char *)region->tile.data + in_tile * real_size;
        visit(context, &move);
        for (level = 2; level < r.rank; level++) {
            const loop *l = &r.loops[level];
            const int64_t step = index[level] + 1 < l->size ? 1 : 1 - l->size;
            index[level] += step;
            in_memory += step * l->stride;
            in_tile += step * l->pitch;
            if (step == 1) break;
        }
    }
}

static void load_matrix(void *kernels, const vox_move *rows) {
    ((const vox_kernels *)kernels)->load(rows);
}

static void store_matrix(void *kernels, const vox_move *rows) {
    ((const vox_kernels *)kernels)->store(rows);
}

void vox_move_region(const vox_kernels *kernels, const vox_region *region, bool storing) {
    follow(route_of(region, kernels->lanes, storing), region, kernels->real_size,
           storing ? store_matrix : load_matrix, (void *)kernels);
}

void vox_visit_memory(const vox_region *region, void (*visit)(void *context, const vox_move *rows),
                      void *context) {
    vox_region memory = *region;
    memcpy(memory.tile.pitch, memory.stride, sizeof memory.stride);
    route r = {0};
    sort_loops(&r, &memory);
    merge_loops(&r);
    follow(r, &memory, 0, visit, context);
}

/* Measured on Zen 5, with data in the last-level cache or beyond. */
double vox_region_cycles(const vox_kernels *kernels, const vox_region *region, bool storing) {
    const int lanes = kernels->lanes;
    const route r = route_of(region, lanes, storing);
    const double rows = (double)r.loops[1].size, columns = (double)r.loops[0].size;
    const double vectors = ceil(columns / lanes), bytes = (double)vox_dtype_size(region->dtype);
    double matrices = 1, cycles = rows * (2 + columns * (bytes == 2 ? 6 : 1.2));
    for (int i = 2; i < r.rank; i++) matrices *= (double)r.loops[i].size;
    if (r.way == BY_ROWS) cycles = rows * (2 + 1.5 * vectors);
    if (r.way == BY_BLOCKS) cycles = ceil(rows / lanes) * vectors * 3.5 * lanes;
    const double elements = matrices * rows * columns;
    const double runs =
        elements * (double)vox_min(vox_max(r.loops[0].stride, 1), 2) / (double)r.run;
    const double traffic = runs * ((double)r.run * bytes + 128) / (storing ? 10 : 14);
    return 150 + matrices * (20 + cycles) + traffic;
}

static bool has_dimension(const vox_problem *problem, vox_role role, int dim) {
    if (dim == VOX_GROUP || vox_is_filter_shaped(problem, role)) return true;
    if (role == VOX_SCALE || role == VOX_BIAS) return dim == VOX_FILTER;
    return dim != (role == VOX_X || role == VOX_FRAMES ? VOX_FILTER : VOX_CHANNEL);
}

static vox_region shape_of(const vox_geometry *g, vox_role role, const int64_t size[VOX_DIMS],
                           const vox_tile *tile) {
    vox_region region = {.dtype = g->problem->operand[role].dtype, .tile = *tile};
    for (int dim = 0; dim < VOX_DIMS; dim++) {
        const bool present = has_dimension(g->problem, role, dim);
        region.size[dim] = present ? size[dim] : 1;
        region.stride[dim] = present ? g->stride[role][dim] : 0;
    }
    return region;
}

vox_region vox_region_of(const vox_operands *operands, vox_role role, const vox_box *box,
                         const vox_tile *tile) {
    vox_region region = shape_of(operands->geometry, role, box->size, tile);
    int64_t offset = 0;
    for (int dim = 0; dim < VOX_DIMS; dim++) offset += box->first[dim] * region.stride[dim];
    region.memory = operands->data[role] + offset * (int64_t)vox_dtype_size(region.dtype);
    return region;
}

void vox_load_box(const vox_operands *operands, vox_role role, const vox_box *box,
                  const vox_tile *tile) {
    const vox_region region = vox_region_of(operands, role, box, tile);
    vox_move_region(operands->geometry->kernels, &region, false);
}

void vox_store_box(const vox_operands *operands, vox_role role, const vox_box *box,
                   const vox_tile *tile) {
    const vox_region region = vox_region_of(operands, role, box, tile);
    vox_move_region(operands->geometry->kernels, &region, true);
}

double vox_box_cycles(const vox_geometry *geometry, vox_role role, const int64_t size[VOX_DIMS],
                      const vox_tile *tile) {
    const vox_region region = shape_of(geometry, role, size, tile);
    return vox_region_cycles(geometry->kernels, &region, vox_is_written(geometry->problem, role));
}

int64_t vox_lay_out_axes(vox_tile *tile, const int64_t size[VOX_AXES], int64_t pitch) {
    for (int axis = VOX_AXES - 1; axis >= 0; axis--) {
        tile->pitch[axis] = pitch;
        pitch *= size[axis];
    }
    return pitch;
}

int64_t vox_spread_pitch(const vox_kernels *kernels, int64_t count) {
    const int64_t line = VOX_VECTOR_BYTES / kernels->real_size;
    const int64_t pitch = vox_round_up(count, kernels->lanes);
    const int64_t past = pitch % (4 * line);
    return pitch > past && past < line ? pitch - past + line : pitch;
}

int64_t vox_walk_length(const vox_walk *walk) {
    int64_t length = 1;
    for (int i = 0; i < walk->rank; i++) length *= walk->count[i];
    return length;
}

int64_t vox_list_offsets(const vox_walk *walk, int64_t *offsets) {
    int64_t length = 1;
    offsets[0] = 0;
    for (int i = walk->rank - 1; i >= 0; i--) {
        const int64_t count = walk->count[i], pitch = walk->pitch[i];
        for (int64_t copy = 1; copy < count; copy++)
            for (int64_t at = 0; at < length; at++)
                offsets[copy * length + at] = offsets[at] + copy * pitch;
        length *= count;
    }
    for (int extra = 0; extra < VOX_MAX_ITEMS; extra++)
        offsets[length + extra] = offsets[length - 1];
    return length;
}

vox_cover vox_cover_of(const vox_walk *elements, int outermost, int64_t piece) {
    const int last = elements->rank - 1;
    int64_t span = 1, runs = vox_walk_length(elements), least = INT64_MAX, pieces = 0;
    int crossed = last;
    for (int i = last; i >= outermost; i--) {
        span += (elements->count[i] - 1) * elements->pitch[i];
        runs /= elements->count[i];
        if (runs * vox_ceil_div(span, piece) >= least) continue;
        pieces = vox_ceil_div(span, piece);
        least = runs * pieces;
        crossed = i;
    }
    vox_cover cover = {.data = *elements, .elements = pieces * piece};
    for (int i = last; i >= 0; i--) {
        cover.pitch[i] = i >= crossed ? elements->pitch[i] : cover.elements;
        if (i >= crossed) cover.data.count[i] = 1;
        cover.elements *= cover.data.count[i];
    }
    cover.data.count[last] = pieces;
    cover.data.pitch[last] = piece;
    return cover;
}
