/* The two forward methods that slide a stencil along one axis, one output channel at a time. */
#include <math.h>

#include "base/watch.h"
#include "cpu/conv/methods/runs.h"

enum { LAST = VOX_AXES - 1, OUTPUTS = VOX_STENCIL_OUTPUTS };

unsigned vox_sliding_axes(const vox_geometry *geometry) {
    unsigned mask = 1U << LAST;
    for (int axis = 0; axis < LAST; axis++)
        mask |= (unsigned)(geometry->axis[axis].taps > 1) << axis;
    return mask;
}

static bool has_group_vectors(const vox_forward *p) { return p->method == &vox_group_stencil; }

/* True if the stencil steps along the same axis as its vectors, a whole vector at a time. */
static bool slides_in_lanes(const vox_forward *p) {
    return !has_group_vectors(p) && p->option == LAST;
}

static int64_t tap_spacing(const vox_forward *p) {
    return vox_tap_spacing(p, p->option, slides_in_lanes(p) ? p->geometry.kernels->lanes : 1);
}

static void begin(vox_forward *p) {
    const vox_geometry *g = &p->geometry;
    if (has_group_vectors(p)) {
        p->panel_dim = VOX_GROUP;
        p->panel_width = g->kernels->lanes;
    }
    p->tiling.unit[p->option] = OUTPUTS;
    vox_name_sliding_axis(p, p->option);
    /* Where channels are summed, the chunks of them follow from the whole problem's size. */
    if (g->size[VOX_CHANNEL] > 1) p->attributes |= VOX_ACCURACY_DEPEND_ON_BATCH;
}

/* A box's size in whole stencils. */
static vox_box rounded(const vox_forward *p, const int64_t size[VOX_DIMS]) {
    vox_box result = {0};
    for (int dim = 0; dim < VOX_DIMS; dim++)
        result.size[dim] =
            dim == p->option && !slides_in_lanes(p) ? vox_round_up(size[dim], OUTPUTS) : size[dim];
    return result;
}

static vox_cover cover_of(const vox_forward *p, const int64_t size[VOX_DIMS]) {
    const vox_walk outputs = vox_output_walk(&p->window, rounded(p, size).size);
    const int64_t lanes = p->geometry.kernels->lanes;
    return slides_in_lanes(p) ? vox_cover_of(&outputs, 0, OUTPUTS * lanes)
                              : vox_cover_of(&outputs, p->option + 1, lanes);
}

static vox_sums sums_of(const vox_forward *p, const int64_t size[VOX_DIMS]) {
    if (has_group_vectors(p)) return vox_interleaved_sums(p, rounded(p, size).size, 0);
    const vox_cover cover = cover_of(p, size);
    return vox_planar_sums(p, size, cover.pitch, cover.elements, 0);
}

/* Where each stencil starts in the window and in the sums, and its step in both. */
typedef struct items {
    vox_walk data, sums;
    int64_t data_pitch, sum_pitch;
} items;

static items items_of(const vox_forward *p, const int64_t size[VOX_DIMS], const vox_sums *sums) {
    const int axis = p->option;
    items it = {.data = has_group_vectors(p) ? vox_output_walk(&p->window, rounded(p, size).size)
                                             : cover_of(p, size).data};
    it.sums = it.data;
    for (int i = 0; i < (has_group_vectors(p) ? VOX_AXES : LAST); i++)
        it.sums.pitch[i] = sums->tile.pitch[i];
    if (slides_in_lanes(p)) {
        it.data_pitch = it.sum_pitch = p->geometry.kernels->lanes;
        return it;
    }
    it.data_pitch = it.data.pitch[axis];
    it.sum_pitch = it.sums.pitch[axis];
    it.data.count[axis] = it.sums.count[axis] = it.data.count[axis] / OUTPUTS;
    it.data.pitch[axis] *= OUTPUTS;
    it.sums.pitch[axis] *= OUTPUTS;
    return it;
}

/* One stencil on one channel. A vector of positions straddles two cache lines. */
static double stencil_cycles(const vox_forward *p) {
    const double taps = (double)p->geometry.taps;
    const double runs = (double)vox_count_runs(&p->geometry, p->option, tap_spacing(p));
    const double loads = (runs * (OUTPUTS - 1) + taps) * (has_group_vectors(p) ? 1 : 2) + taps;
    return fmax(taps * OUTPUTS, loads) / 2 + 0.15 * loads + 2 * runs;
}

/* A part of a sum is a block of channels, or a few of one channel's runs. */
typedef struct parts {
    int64_t channels, runs, per_block, count;
} parts;

static parts parts_of(const vox_forward *p, int64_t channels) {
    const int64_t taps = p->geometry.taps;
    const int64_t runs = vox_count_runs(&p->geometry, p->option, tap_spacing(p));
    parts cut = {vox_max(VOX_PART_TERMS / taps, 1),
                 taps > VOX_PART_TERMS ? VOX_PART_TERMS / VOX_STENCIL_TAPS : runs};
    cut.per_block = vox_ceil_div(runs, cut.runs);
    cut.count = vox_ceil_div(channels, cut.channels) * cut.per_block;
    return cut;
}

static double lay_out(vox_forward *p) {
    const int64_t *size = p->tiling.size, lanes = p->geometry.kernels->lanes;
    p->window = vox_window_of(&p->geometry, rounded(p, size).size,
                              has_group_vectors(p) ? VOX_CHANNEL_VECTORS : VOX_PLANAR_VECTORS);
    p->window_slack = OUTPUTS * lanes;
    const vox_sums sums = sums_of(p, size);
    const items it = items_of(p, size, &sums);
    const int64_t count = vox_walk_length(&it.data);
    p->spare_bytes = 2 * (count + VOX_MAX_ITEMS) * (int64_t)sizeof(int64_t);
    const double passes =
        (double)(vox_ceil_div(size[VOX_GROUP], p->panel_width) * size[VOX_FILTER]);
    p->parts = parts_of(p, size[VOX_CHANNEL]).count;
    p->pauses = (int64_t)passes * count;
    return 2 * (double)count +
           passes * (40 + (double)count * (25 + (double)size[VOX_CHANNEL] * stencil_cycles(p)));
}

static bool prepare(vox_forward *p) {
    return (p->table = vox_list_runs(p, p->option, tap_spacing(p)));
}

static vox_stencil job_of(const vox_task *task) {
    const vox_forward *p = task->plan;
    const vox_runs *table = p->table;
    const items it = items_of(p, task->box.size, &task->sums);
    int64_t *data_items = task->spare;
    const int64_t count = vox_list_offsets(&it.data, data_items);
    vox_list_offsets(&it.sums, data_items + count);
    return (vox_stencil){
        .data_items = data_items,
        .sum_items = data_items + count,
        .item_count = count,
        .data_pitch = it.data_pitch,
        .sum_pitch = it.sum_pitch,
        .weight_step = table->weight_step,
        .channel_pitch = p->window.tile.pitch[VOX_CHANNEL],
        .taps = p->geometry.taps,
        .lookahead = task->lookahead,
    };
}

static void add_part(const vox_task *task, vox_stencil *job, const parts *cut, int64_t group,
                     int64_t filter, int64_t part) {
    const vox_forward *p = task->plan;
    const vox_geometry *g = &p->geometry;
    const vox_runs *table = p->table;
    const int64_t *in = p->window.tile.pitch, *out = task->sums.tile.pitch;
    const int64_t channel = part / cut->per_block * cut->channels;
    const int64_t first = part % cut->per_block * cut->runs;
    job->data = vox_real_at(g, task->window, group * in[VOX_GROUP] + channel * in[VOX_CHANNEL]);
    job->weights = vox_real_at(g, vox_panel_at(task, group, filter),
                               (vox_channel_in_panel(task) + channel) * g->taps);
    job->sums =
        vox_real_at(g, task->sums.tile.data, group * out[VOX_GROUP] + filter * out[VOX_FILTER]);
    job->channels = vox_min(cut->channels, task->box.size[VOX_CHANNEL] - channel);
    job->runs = table->runs + first;
    for (int64_t length = 0, start = -first; length < VOX_STENCIL_TAPS;
         start += table->count[length++])
        job->run_count[length] =
            vox_max(vox_min(start + table->count[length], cut->runs) - vox_max(start, 0), 0);
    job->add = task->box.first[VOX_CHANNEL] + part > 0;
    g->kernels->stencil[has_group_vectors(p)](job);
}

static void compute(vox_task *task) {
    const vox_forward *p = task->plan;
    const int64_t *size = task->box.size;
    const parts cut = parts_of(p, size[VOX_CHANNEL]);
    vox_load_window(task->operands, &p->window, &task->box, task->window);
    vox_stencil job = job_of(task);
    for (int64_t first = 0, end; first < cut.count; first = end) {
        if (first && vox_is_interrupted()) return;
        end = first + vox_take_parts(&task->totals, cut.count - first);
        for (int64_t group = 0; group < size[VOX_GROUP]; group += p->panel_width)
            for (int64_t filter = 0; filter < size[VOX_FILTER]; filter++)
                for (int64_t part = first; part < end; part++)
                    add_part(task, &job, &cut, group, filter, part);
    }
}

const vox_method vox_position_stencil = {begin,   lay_out, sums_of,
                                         prepare, compute, VOX_PLAIN_PANELS};
const vox_method vox_group_stencil = {begin, lay_out, sums_of, prepare, compute, VOX_PLAIN_PANELS};
