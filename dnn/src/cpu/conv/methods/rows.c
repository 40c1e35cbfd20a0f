/* The two forward methods that read channels-last x where it lies, a row of outputs at a time, and
 * skip the padding. A vector holds groups, or channels whose lanes are added up at the end. Such
 * layers do too little with each element to repay copying it into a window. */
#include <math.h>
#include <string.h>

#include "cpu/conv/methods/runs.h"

enum {
    LAST = VOX_AXES - 1,
    OUTPUTS = VOX_STENCIL_OUTPUTS,
    FEWEST_GROUPS = 256,
    MOST_GROUPS = 4096
};

enum { MOST_PREFETCHED = 4 }; /* vectors of a run for each one of outputs */

static bool has_group_vectors(const vox_forward *p) { return p->method == &vox_group_rows; }

static int vector_dim(const vox_forward *p) {
    return has_group_vectors(p) ? VOX_GROUP : VOX_CHANNEL;
}

bool vox_can_read_rows(const vox_geometry *geometry, int dim) {
    for (int axis = 0; axis < VOX_AXES; axis++)
        if (geometry->axis[axis].padding != VOX_PAD_ZEROS) return false;
    const int64_t *stride = geometry->stride[VOX_X];
    const int64_t vectors = vox_ceil_div(geometry->size[VOX_CHANNEL], geometry->kernels->lanes);
    return geometry->taps <= VOX_PART_TERMS / vectors && vox_holds_reals(geometry, VOX_X) &&
           !vox_has(geometry, VOX_FRAMES) && geometry->size[dim] > 1 && stride[dim] == 1 &&
           stride[LAST] > 0;
}

static void begin(vox_forward *p) {
    const vox_geometry *g = &p->geometry;
    p->window = vox_window_in_place(g);
    p->tiling.unit[LAST] = OUTPUTS;
    p->attributes = VOX_USABLE_DEPEND_ON_SHAPE;
    vox_name_sliding_axis(p, LAST);
    p->writes_y = vox_can_write_y(g) && (!has_group_vectors(p) || g->stride[VOX_Y][VOX_GROUP] == 1);
    if (has_group_vectors(p)) {
        p->panel_dim = VOX_GROUP;
        p->panel_width = g->kernels->lanes;
        p->tiling.most[VOX_GROUP] = MOST_GROUPS;
        p->tiling.unit[VOX_GROUP] = FEWEST_GROUPS;
    } else {
        p->tiling.unit[VOX_CHANNEL] = g->size[VOX_CHANNEL];
        p->tiling.most[VOX_GROUP] = 1;
    }
}

/* A filter's panel is [vector of channels][tap][lane]. */
static int64_t channel_panel_elements(const vox_forward *p, int64_t channels) {
    return vox_round_up(channels, p->geometry.kernels->lanes) * p->geometry.taps;
}

static void pack_channels(const vox_forward *p, const vox_operands *operands, const vox_box *box,
                          void *panel, int64_t channel) {
    const vox_geometry *g = &p->geometry;
    const int64_t lanes = g->kernels->lanes;
    vox_tile tile = {.pitch[VOX_CHANNEL] = 1};
    const int64_t elements = vox_lay_out_axes(&tile, box->size, lanes);
    vox_box part = *box;
    for (int64_t at = 0; at < box->size[VOX_CHANNEL]; at += lanes) {
        vox_narrow_box(&part, box, VOX_CHANNEL, at, lanes);
        tile.data = vox_real_at(g, panel, (channel + at) * g->taps);
        memset(tile.data, 0, (size_t)(elements * g->kernels->real_size));
        vox_load_box(operands, VOX_W, &part, &tile);
    }
}

static vox_sums sums_of(const vox_forward *p, const int64_t size[VOX_DIMS]) {
    if (has_group_vectors(p)) return vox_interleaved_sums(p, size, 0);
    vox_tile dense = {0};
    const int64_t positions = vox_lay_out_axes(&dense, size, 1);
    return vox_planar_sums(p, size, dense.pitch, positions, 0);
}

/* The part of x that must stay in the cache from one use of a row to the last. */
static double reused_bytes(const vox_forward *p) {
    const vox_geometry *g = &p->geometry;
    double bytes = (double)(p->tiling.size[vector_dim(p)] * g->kernels->real_size);
    bool within = false; /* the outermost axis with taps */
    for (int axis = 0; axis < VOX_AXES; axis++) {
        const vox_axis *a = &g->axis[axis];
        bytes *= (double)vox_span(a, within ? p->tiling.size[axis] : 1);
        within |= a->taps > 1;
    }
    return bytes;
}

static double lay_out(vox_forward *p) {
    const vox_geometry *g = &p->geometry;
    const int64_t *size = p->tiling.size, lanes = g->kernels->lanes;
    const int64_t count = vox_count_runs(g, LAST, vox_tap_spacing(p, LAST, 1));
    p->spare_bytes = 2 * count * (int64_t)(sizeof(vox_row_run) + sizeof(int64_t));
    const double taps = (double)g->taps, runs = (double)count;
    const double crowding = reused_bytes(p) / (0.4 * (double)g->cpu->core_cache_bytes);
    const double loads = (runs * (OUTPUTS - 1) + 2 * taps) * fmin(fmax(crowding, 1), 3);
    const double vectors = (double)vox_ceil_div(size[vector_dim(p)], lanes);
    const double stencil = vectors * (12 + fmax(taps * OUTPUTS / 2, loads) + 0.1 * loads) +
                           (has_group_vectors(p) ? 0 : 25);
    const double stencils = (double)(vox_ceil_div(size[LAST], OUTPUTS) * size[VOX_FILTER]);
    return (double)(size[0] * size[1] * size[2]) * (30 + 3 * runs + stencils * stencil);
}

static bool prepare(vox_forward *p) {
    return (p->table = vox_list_runs(p, LAST, vox_tap_spacing(p, LAST, 1)));
}

/* A row of outputs: its runs that meet x, and those that no earlier row of the box has read. */
typedef struct row {
    vox_row_run *runs;
    const vox_row_run *runs_end[VOX_STENCIL_TAPS];
    int64_t *fresh, *fresh_end, sums;
} row;

static void aim(const vox_task *task, const int64_t index[LAST], row *r) {
    const vox_geometry *g = &task->plan->geometry;
    const vox_runs *all = task->plan->table;
    const vox_axis *last = &g->axis[LAST];
    int64_t least[LAST], end[LAST], least_fresh[LAST], origin = 0; /* as indices of taps */
    r->sums = 0;
    for (int axis = 0; axis < LAST; axis++) {
        const vox_axis *a = &g->axis[axis];
        const int64_t first = (task->box.first[axis] + index[axis]) * a->stride - a->pad;
        least[axis] = 0, end[axis] = a->taps;
        if (first < 0) least[axis] = vox_ceil_div(-first, a->dilation);
        if (first + (a->taps - 1) * a->dilation >= a->in)
            end[axis] = vox_ceil_div(vox_max(a->in - first, 0), a->dilation);
        least_fresh[axis] = index[axis] ? a->taps - a->stride : 0;
        origin += first * g->stride[VOX_X][axis];
        r->sums += index[axis] * task->sums.tile.pitch[axis];
    }
    const int64_t along = last->dilation * g->stride[VOX_X][LAST], lanes = g->kernels->lanes;
    const vox_tap_run *run = all->runs;
    vox_row_run *to = r->runs;
    int64_t *fresh = r->fresh;
    for (int length = 0; length < VOX_STENCIL_TAPS; r->runs_end[length++] = to)
        for (const vox_tap_run *stop = run + all->count[length]; run < stop; run++) {
            bool inside = true, is_fresh = run->index[LAST] == 0;
            for (int axis = 0; axis < LAST; axis++) {
                inside &= run->index[axis] >= least[axis] && run->index[axis] < end[axis];
                is_fresh &= run->index[axis] >= least_fresh[axis];
            }
            if (!inside) continue;
            *to++ =
                (vox_row_run){origin + run->offset, run->index[LAST] * along, run->weight * lanes};
            if (is_fresh) *fresh++ = origin + run->offset;
        }
    r->fresh_end = fresh;
}

static vox_row job_of(const vox_task *task) {
    const vox_forward *p = task->plan;
    const vox_geometry *g = &p->geometry;
    const vox_axis *a = &g->axis[LAST];
    const int64_t *first = task->box.first, *size = task->box.size, *stride = g->stride[VOX_X];
    const int64_t lanes = g->kernels->lanes, vectors = vox_ceil_div(size[vector_dim(p)], lanes);
    return (vox_row){
        .data = vox_real_at(g, task->operands->data[VOX_X], first[VOX_GROUP] * stride[VOX_GROUP]),
        .weights = vox_panel_at(task, 0, 0),
        .outputs = size[LAST],
        .share = OUTPUTS *
                 vox_min(vox_ceil_div(a->stride * stride[LAST], vectors), MOST_PREFETCHED * lanes),
        .channels = size[vector_dim(p)],
        .filters = size[VOX_FILTER],
        .start = (first[LAST] * a->stride - a->pad) * stride[LAST],
        .span = (vox_span(a, OUTPUTS) - 1) * stride[LAST],
        .length = a->in * stride[LAST],
        .data_pitch = a->stride * stride[LAST],
        .sum_pitch = task->sums.tile.pitch[LAST],
        .sum_filter_pitch = task->sums.tile.pitch[VOX_FILTER],
        .weight_pitch = ((const vox_runs *)p->table)->weight_step * lanes,
        .vector_pitch = g->taps * lanes,
        .filter_pitch = p->panel_elements,
    };
}

static bool advance(int64_t index[LAST], const int64_t size[LAST]) {
    for (int axis = LAST - 1; axis >= 0; index[axis--] = 0)
        if (++index[axis] < size[axis]) return true;
    return false;
}

/* Each row is aimed one turn early, so that the kernel can prefetch for it. */
static void compute(vox_task *task) {
    const vox_forward *p = task->plan;
    const int64_t count = ((const vox_runs *)p->table)->total;
    vox_row_run *runs = task->spare;
    int64_t *fresh = (int64_t *)(runs + 2 * count), index[LAST] = {0};
    row rows[2] = {{runs, .fresh = fresh}, {runs + count, .fresh = fresh + count}};
    vox_row job = job_of(task);
    aim(task, index, &rows[0]);
    for (bool more = true, odd = false; more; odd = !odd) {
        row *now = &rows[odd], *next = now;
        more = advance(index, task->box.size);
        if (more) aim(task, index, next = &rows[!odd]);
        job.runs = now->runs;
        memcpy(job.runs_end, now->runs_end, sizeof job.runs_end);
        job.fresh = next->fresh;
        job.fresh_end = more ? next->fresh_end : next->fresh;
        job.sums = vox_real_at(&p->geometry, task->sums.tile.data, now->sums);
        job.next_sums = next->sums - now->sums;
        p->geometry.kernels->row[has_group_vectors(p)](&job);
    }
}

const vox_method vox_group_rows = {begin, lay_out, sums_of, prepare, compute, VOX_PLAIN_PANELS};
const vox_method vox_channel_rows = {
    begin, lay_out, sums_of, prepare, compute, channel_panel_elements, pack_channels};
