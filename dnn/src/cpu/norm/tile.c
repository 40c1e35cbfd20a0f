#include "cpu/norm/tile.h"

#include "ops/norm/norm.h"

enum { TASK_ELEMENTS = 1 << 16, FEWEST_ACROSS = 8, WIDEST_VECTOR = 16 };
enum { WIDEST_FOR_CHANNELS = 64, TALLEST_FOR_VOXELS = 32 }; /* so that each sum takes many terms */

vox_norm_cut vox_cut_norm(const vox_cpu *cpu, const vox_problem *problem) {
    const bool wide = vox_input_dtype(problem) == VOX_F64;
    vox_norm_cut cut = {vox_norm_job_of(problem),
                        wide ? cpu->instructions->f64 : cpu->instructions->f32};
    const vox_norm_job *job = &cut.job;
    const int64_t c = job->size[1], line = job->size[4];
    const bool by_voxel = vox_is_by_voxel(job);
    cut.channels_across = vox_norm_is_channels_last(job) && c >= vox_min(FEWEST_ACROSS, line);
    if (cut.channels_across) {
        cut.block = (int)vox_min(c, by_voxel ? VOX_NORM_SIDE : WIDEST_FOR_CHANNELS);
        cut.piece = (int)vox_min(line, VOX_NORM_TILE / vox_round_up(cut.block, WIDEST_VECTOR));
    } else {
        cut.piece =
            (int)vox_min(line, by_voxel ? VOX_NORM_TILE / TALLEST_FOR_VOXELS : VOX_NORM_SIDE);
        const int64_t rows = VOX_NORM_TILE / vox_round_up(cut.piece, WIDEST_VECTOR);
        /* Long lines are read one at a time, which suits the prefetcher. */
        cut.block =
            (int)vox_min(c, !by_voxel && line > 8L * VOX_NORM_SIDE ? 1 : vox_min(rows, 128));
    }
    cut.blocks = vox_ceil_div(c, cut.block);
    cut.line_pieces = vox_ceil_div(line, cut.piece);
    cut.pieces = cut.line_pieces * job->size[2] * job->size[3];
    cut.chunk_pieces =
        vox_ceil_div(TASK_ELEMENTS, cut.piece * (by_voxel ? vox_min(c, 256) : cut.block));
    cut.chunks = vox_ceil_div(cut.pieces, cut.chunk_pieces);
    return cut;
}

void vox_start_worker(vox_norm_worker *w, const vox_norm_cut *cut, int n) {
    const vox_norm_job *job = &cut->job;
    w->cut = cut;
    w->box = (vox_box){.n = n, .samples = 1};
    w->tile = (vox_norm_tile){
        .channels_across = cut->channels_across,
        .sets_across = cut->channels_across != vox_is_by_voxel(job),
        .scale = &w->scale,
        .bias = &w->bias,
        .mean = &w->mean,
        .mean_rest = &w->mean_rest,
        .rstd = &w->rstd,
        .gradient_mean = &w->gradient_mean,
        .product_mean = &w->product_mean,
        .frozen = job->frozen,
        .activation = job->activation,
        .slope = job->slope,
    };
}

static char *address_of(const vox_norm_worker *w, vox_role role) {
    const vox_view *view = &w->cut->job.operand[role];
    const int64_t offset = vox_norm_offset(&w->cut->job, role, w->box.n, w->box.c, w->box.position);
    return view->data + offset * (int64_t)vox_dtype_size(view->dtype);
}

/* An operand's values along one axis, from the box's corner on. */
static void load_list(vox_norm_worker *w, vox_reals *list, vox_role role, int axis, double usual) {
    const vox_view *view = &w->cut->job.operand[role];
    const int64_t count = axis == 1 ? w->box.channels : w->box.positions;
    if (view->dtype)
        w->cut->kernels->load(&(vox_move){address_of(w, role), list, view->dtype, 1, count, 0,
                                          view->stride[axis], 0, 1});
    for (int64_t i = 0; !view->dtype && i < count; i++) vox_set_real(w, list, i, usual);
}

static void size_tile(vox_norm_worker *w) {
    w->tile.rows = w->tile.channels_across ? w->box.positions : w->box.channels;
    w->tile.columns = w->tile.channels_across ? w->box.channels : w->box.positions;
}

void vox_go_to_block(vox_norm_worker *w, int64_t block) {
    const int first = (int)(block * w->cut->block);
    if (w->box.channels && w->box.c == first) return;
    w->box.c = first;
    w->box.channels = (int)vox_min(w->cut->block, w->cut->job.size[1] - first);
    load_list(w, &w->scale, VOX_SCALE, 1, 1);
    load_list(w, &w->bias, VOX_BIAS, 1, 0);
    size_tile(w);
}

void vox_go_to_piece(vox_norm_worker *w, int64_t piece) {
    const vox_norm_cut *cut = w->cut;
    const int64_t line = piece / cut->line_pieces,
                  first = (piece - line * cut->line_pieces) * cut->piece;
    w->box.position = line * cut->job.size[4] + first;
    w->box.positions = vox_min(cut->piece, cut->job.size[4] - first);
    size_tile(w);
}

void vox_put_statistics(vox_norm_worker *w, int64_t i, vox_statistics s) {
    vox_set_real(w, &w->mean, i, s.mean);
    vox_set_real(w, &w->mean_rest, i, isfinite(s.mean) ? s.mean - vox_real_at(w, &w->mean, i) : 0);
    vox_set_real(w, &w->rstd, i, s.rstd);
}

void vox_load_voxel_statistics(vox_norm_worker *w) {
    load_list(w, &w->mean, VOX_MEAN, 4, 0);
    load_list(w, &w->rstd, VOX_RSTD, 4, 1);
}

static vox_plane scratch_plane(vox_norm_worker *w, int number) {
    return (vox_plane){w->scratch[number], vox_round_up(w->tile.columns, WIDEST_VECTOR)};
}

/* The tensor itself where its rows are adjacent reals, and else scratch memory. */
static vox_plane plane_for(vox_norm_worker *w, vox_role role, int scratch) {
    const vox_view *view = &w->cut->job.operand[role];
    const int across = w->tile.channels_across ? 1 : 4;
    if (view->dtype < VOX_F32 || view->stride[across] != 1) return scratch_plane(w, scratch);
    return (vox_plane){address_of(w, role), view->stride[5 - across],
                       w->box.positions * view->stride[4]};
}

/* Between a plane and its tensor, along the tensor's finer axis. */
static void move(vox_norm_worker *w, vox_role role, vox_plane plane, bool storing) {
    const vox_view *view = &w->cut->job.operand[role];
    const int across = w->tile.channels_across ? 1 : 4;
    char *memory = address_of(w, role);
    if (plane.data == memory) return;
    vox_move m = {memory,
                  plane.data,
                  view->dtype,
                  w->tile.rows,
                  w->tile.columns,
                  view->stride[5 - across],
                  view->stride[across],
                  plane.pitch,
                  1};
    if (m.memory_row == 1 && m.memory_column != 1)
        m = (vox_move){memory,          plane.data, m.dtype, m.columns,  m.rows,
                       m.memory_column, 1,          1,       plane.pitch};
    (storing ? w->cut->kernels->store : w->cut->kernels->load)(&m);
}

static vox_plane read_operand(vox_norm_worker *w, vox_role role, int scratch) {
    if (!w->cut->job.operand[role].dtype) return (vox_plane){0};
    const vox_plane plane = plane_for(w, role, scratch);
    move(w, role, plane, false);
    return plane;
}

static vox_tile_sums sums_of(vox_norm_worker *w, bool by_channel) {
    return (vox_tile_sums){by_channel == w->tile.channels_across, &w->centre, &w->first,
                           &w->second};
}

void vox_sum_distances_in_tile(vox_norm_worker *w, bool by_channel) {
    const vox_tile_sums sums = sums_of(w, by_channel);
    w->tile.x = read_operand(w, VOX_X, 0);
    w->cut->kernels->sum_distances(&w->tile, &sums, w->cut->job.kind != VOX_RMS_NORM);
}

void vox_sum_gradients_in_tile(vox_norm_worker *w, bool by_channel) {
    const vox_tile_sums sums = sums_of(w, by_channel);
    w->cut->kernels->sum_gradients(&w->tile, &sums);
}

/* Each result takes the scratch memory of the operand that it comes from. */
void vox_differentiate_tile(vox_norm_worker *w) {
    vox_norm_tile *t = &w->tile;
    t->x = read_operand(w, VOX_X, 0);
    t->y = read_operand(w, VOX_Y, 1);
    if (t->activation) t->residual = read_operand(w, VOX_RESIDUAL, 2);
    t->standard = scratch_plane(w, 0);
    t->gradient = scratch_plane(w, 1);
    w->cut->kernels->differentiate(t);
}

void vox_write_tile(vox_norm_worker *w) {
    vox_norm_tile *t = &w->tile;
    if (w->cut->job.backward) {
        t->dx = plane_for(w, VOX_DX, 0);
        w->cut->kernels->propagate(t);
        move(w, VOX_DX, t->dx, true);
        if (w->cut->job.operand[VOX_DRESIDUAL].dtype) move(w, VOX_DRESIDUAL, t->gradient, true);
        return;
    }
    t->x = read_operand(w, VOX_X, 0);
    t->residual = read_operand(w, VOX_RESIDUAL, 2);
    t->y = plane_for(w, VOX_Y, 0);
    w->cut->kernels->normalise(t);
    move(w, VOX_Y, t->y, true);
}
