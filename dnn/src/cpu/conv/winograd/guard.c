#include "cpu/conv/winograd/guard.h"

#include <string.h>

#include "tensor/values.cuh"

enum { CHUNK_PARTS = 2 }; /* what a chunk counts for in the totals: it adds to a sum up to thrice */

static int64_t point_pitch(const vox_forward *p, int64_t channels) {
    return vox_spread_pitch(p->geometry.kernels, channels * p->direct_taps * p->panel_width);
}

int64_t vox_guarded_panel_elements(const vox_forward *plan, int64_t channels) {
    const int64_t line = VOX_VECTOR_BYTES / plan->geometry.kernels->real_size;
    return plan->points * point_pitch(plan, channels) +
           vox_round_up(vox_ceil_div(channels, plan->tiling.size[VOX_CHANNEL]), line);
}

int64_t vox_point_pitch(const vox_forward *plan) {
    return point_pitch(plan, vox_packed_sizes(plan)[VOX_CHANNEL]);
}

/* Where a panel keeps the figure for the chunk that starts at that channel. */
static int64_t place_of_need(const vox_forward *p, int64_t channel) {
    return p->panel_elements - 1 - channel / p->tiling.size[VOX_CHANNEL];
}

static int64_t piece_channels(const vox_geometry *g) { return VOX_PIECE_TAPS / g->taps; }

void vox_pack_guarded(const vox_forward *plan, const vox_operands *operands, const vox_box *box,
                      void *panel, int64_t start, vox_tile tile, vox_piece_transform *transform) {
    const vox_geometry *g = &plan->geometry;
    const int64_t lanes = g->kernels->lanes, channels = box->size[VOX_CHANNEL];
    _Alignas(VOX_VECTOR_BYTES) char weights[VOX_PIECE_TAPS * VOX_VECTOR_BYTES];
    tile.data = weights;
    vox_box piece = *box;
    double needed = 0;
    for (int64_t filter = 0; filter < plan->panel_width; filter += lanes) {
        vox_survey survey = {0};
        vox_narrow_box(&piece, box, VOX_FILTER, filter, lanes);
        for (int64_t done = 0; done < channels; done += piece_channels(g)) {
            vox_narrow_box(&piece, box, VOX_CHANNEL, done, piece_channels(g));
            const int64_t vectors = piece.size[VOX_CHANNEL] * g->taps;
            if (piece.size[VOX_FILTER] < lanes)
                memset(weights, 0, (size_t)(vectors * lanes * g->kernels->real_size));
            if (piece.size[VOX_FILTER] > 0) vox_load_box(operands, VOX_W, &piece, &tile);
            g->kernels->survey_weights(&survey, weights, vectors);
            transform(plan, &piece, &tile, vox_real_at(g, panel, filter), start, done, channels);
        }
        needed = fmax(needed, g->kernels->needed_spread(&survey));
    }
    vox_store(panel, (int)vox_real_dtype(g), place_of_need(plan, start), needed);
}

static double needed_spread(const vox_task *task, int64_t filter) {
    return vox_load(vox_panel_at(task, 0, filter), (int)vox_real_dtype(&task->plan->geometry),
                    place_of_need(task->plan, vox_channel_in_panel(task)));
}

void vox_lay_out_guard(vox_forward *plan, const int64_t size[VOX_DIMS]) {
    const vox_geometry *g = &plan->geometry;
    const int64_t real = g->kernels->real_size, offset = sizeof(int64_t);
    const int64_t list = (vox_volume(size) + VOX_MAX_ITEMS) * offset;
    const int64_t one_channel[VOX_DIMS] = {size[0], size[1], size[2], size[3], 1, 1, 1};
    const int64_t steps = vox_min(piece_channels(g), size[VOX_CHANNEL]) * g->taps;
    const vox_sums sums = plan->method->sums(plan, size);
    const bool has_chunks = size[VOX_CHANNEL] < g->size[VOX_CHANNEL];
    vox_guard_layout *l = &plan->guard;
    l->measures = vox_window_of(g, one_channel, VOX_PLANAR);
    l->window = vox_window_of(g, size, vox_order_for_scalars(g, size));
    l->end = 0;
    vox_reserve(&l->end,
                (2 * l->measures.elements + (int64_t)VOX_SHIFTED_VECTORS * g->kernels->lanes) *
                    real);
    l->places = vox_reserve(&l->end, list);
    l->items = vox_reserve(&l->end, list);
    l->sum_items = vox_reserve(&l->end, list);
    l->steps = vox_reserve(&l->end, steps * offset);
    l->weights = vox_reserve(&l->end, steps * plan->panel_width * real);
    l->data = vox_reserve(&l->end, l->window.elements * real);
    l->earlier_sums = vox_reserve(&l->end, has_chunks ? sums.rows * sums.row_pitch * real : 0);
    plan->parts = CHUNK_PARTS;
}

static void *scratch_at(const vox_task *task, int64_t offset) { return task->guard + offset; }

/* Adds up |x| and x^2 over the channels, at each position of the task's window. */
static void measure_positions(const vox_task *task, int64_t skipped) {
    const vox_geometry *g = &task->plan->geometry;
    const vox_window *from = &task->plan->window, *to = &task->plan->guard.measures;
    vox_measure job = {.count = 1,
                       .pitch = from->tile.pitch[VOX_AXES - 1],
                       .channels = task->box.size[VOX_CHANNEL],
                       .channel_pitch = from->tile.pitch[VOX_CHANNEL]};
    int inner = VOX_AXES; /* axes from this one on make one run in both windows */
    while (inner && from->tile.pitch[inner - 1] == job.count * job.pitch &&
           to->tile.pitch[inner - 1] == job.count)
        job.count *= from->phases[--inner].length;
    int64_t runs = 1;
    for (int axis = 0; axis < VOX_AXES; axis++)
        runs *= from->phases[axis].count * (axis < inner ? from->phases[axis].length : 1);
    if (from->phases[1].length < to->phases[1].length)
        memset(task->guard, 0, (size_t)(2 * to->elements * g->kernels->real_size));
    for (int64_t run = 0; run < runs; run++) {
        int64_t rest = run, source = 0, target = skipped * to->tile.pitch[1];
        for (int axis = inner - 1; axis >= 0; rest /= from->phases[axis--].length) {
            source += rest % from->phases[axis].length * from->tile.pitch[axis];
            target += rest % from->phases[axis].length * to->tile.pitch[axis];
        }
        job.data = vox_real_at(g, task->window, source + rest * from->phases[VOX_AXES - 1].pitch);
        job.sizes = vox_real_at(g, task->guard, target + rest * to->phases[VOX_AXES - 1].pitch);
        job.squares = vox_real_at(g, job.sizes, to->elements);
        g->kernels->measure_positions(&job);
    }
}

/* Adds those up over each output's taps, one axis after another, and turns them into spreads. */
static vox_range find_spreads(const vox_task *task) {
    const vox_geometry *g = &task->plan->geometry;
    const vox_window *measures = &task->plan->guard.measures;
    int64_t shifts[VOX_PIECE_TAPS], count = 2 * measures->elements;
    for (int axis = 0; axis < VOX_AXES; axis++) {
        int64_t farthest = 0;
        for (int64_t tap = 0; tap < g->axis[axis].taps; tap++)
            farthest = vox_max(farthest, shifts[tap] = vox_tap_offset(g, measures, axis, tap));
        count -= farthest;
        if (farthest) g->kernels->add_shifted(task->guard, count, shifts, g->axis[axis].taps);
    }
    const vox_walk outputs = vox_output_walk(measures, task->box.size);
    int64_t *places = scratch_at(task, task->plan->guard.places);
    return g->kernels->find_spreads(task->guard, vox_real_at(g, task->guard, measures->elements),
                                    places, vox_list_offsets(&outputs, places));
}

static bool adds_to_earlier(const vox_task *task) { return task->box.first[VOX_CHANNEL] > 0; }

vox_guard vox_begin_guard(vox_task *task, int64_t skipped) {
    const vox_forward *p = task->plan;
    vox_take_parts(&task->totals, CHUNK_PARTS);
    measure_positions(task, skipped);
    vox_guard guard = {task, find_spreads(task)};
    for (int64_t filter = 0; filter < task->box.size[VOX_FILTER]; filter += p->panel_width) {
        guard.any_transformed |= vox_wants_transforms(&guard, filter);
        guard.any_direct |= guard.spreads.least < needed_spread(task, filter);
    }
    if (guard.any_direct && adds_to_earlier(task))
        memcpy(scratch_at(task, p->guard.earlier_sums), task->sums.tile.data,
               (size_t)(task->totals.elements * p->geometry.kernels->real_size));
    return guard;
}

bool vox_wants_transforms(const vox_guard *guard, int64_t filter) {
    return guard->spreads.most >= needed_spread(guard->task, filter);
}

/* Lists the outputs whose spread is less than `needed`, and returns their number. */
static int64_t list_direct_outputs(const vox_task *task, double needed) {
    const vox_guard_layout *l = &task->plan->guard;
    const int64_t *places = scratch_at(task, l->places);
    int64_t *items = scratch_at(task, l->items), *sum_items = scratch_at(task, l->sum_items);
    vox_walk outputs = vox_output_walk(&l->window, task->box.size);
    const int64_t all = vox_list_offsets(&outputs, items);
    memcpy(outputs.pitch, task->sums.tile.pitch, VOX_AXES * sizeof *outputs.pitch);
    vox_list_offsets(&outputs, sum_items);
    int64_t count = 0;
    for (int64_t i = 0; i < all; i++) {
        items[count] = items[i];
        sum_items[count] = sum_items[i];
        count +=
            vox_load(task->guard, (int)vox_real_dtype(&task->plan->geometry), places[i]) < needed;
    }
    return count;
}

static void compute_directly(const vox_task *task, int64_t filter, int64_t count) {
    const vox_forward *p = task->plan;
    const vox_geometry *g = &p->geometry;
    const vox_guard_layout *l = &p->guard;
    vox_product job = {.packed = scratch_at(task, l->weights),
                       .items = scratch_at(task, l->items),
                       .steps = scratch_at(task, l->steps),
                       .item_count = count,
                       .packed_pitch = p->panel_width,
                       .sums = vox_real_at(g, task->sums.tile.data, filter),
                       .sum_items = scratch_at(task, l->sum_items),
                       .columns = p->panel_width};
    vox_box piece = vox_filter_box(g, task->box);
    vox_narrow_box(&piece, &task->box, VOX_FILTER, filter, p->panel_width);
    for (int64_t done = 0; done < task->box.size[VOX_CHANNEL]; done += piece_channels(g)) {
        vox_narrow_box(&piece, &task->box, VOX_CHANNEL, done, piece_channels(g));
        vox_pack_plain(p, task->operands, &piece, scratch_at(task, l->weights), 0);
        job.scattered =
            vox_real_at(g, scratch_at(task, l->data), done * l->window.tile.pitch[VOX_CHANNEL]);
        job.step_count = piece.size[VOX_CHANNEL] * g->taps;
        job.add = done > 0;
        p->shape->run(&job);
    }
    for (int64_t i = 0; adds_to_earlier(task) && i < count; i++)
        g->kernels->add_rows(
            vox_real_at(g, job.sums, job.sum_items[i]),
            vox_real_at(g, scratch_at(task, l->earlier_sums), filter + job.sum_items[i]), 1, 0,
            p->panel_width, true);
}

void vox_end_guard(const vox_guard *guard) {
    if (!guard->any_direct) return;
    const vox_task *task = guard->task;
    const vox_forward *p = task->plan;
    const vox_geometry *g = &p->geometry;
    vox_load_window(task->operands, &p->guard.window, &task->box, scratch_at(task, p->guard.data));
    vox_list_steps(g, &p->guard.window, vox_min(piece_channels(g), task->box.size[VOX_CHANNEL]),
                   g->taps, scratch_at(task, p->guard.steps));
    for (int64_t filter = 0; filter < task->box.size[VOX_FILTER]; filter += p->panel_width) {
        const double needed = needed_spread(task, filter);
        if (guard->spreads.least < needed)
            compute_directly(task, filter, list_direct_outputs(task, needed));
    }
}
