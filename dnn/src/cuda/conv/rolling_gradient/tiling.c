#include <limits.h>

#include "cuda/conv/rolling_gradient/family.h"

enum { DEPTH, HEIGHT, WIDTH };

enum {
    WARPGROUP = 128,
    REGISTERS = 65536 / WARPGROUP, /* for one thread of each warpgroup together */
    MOST_REGISTERS = 232,
    /* What addresses, counters and the slow path take, as ptxas reports it. */
    CONSUMER_OVERHEAD = 28,
    LEAST_CONSUMER_REGISTERS = 64,
    PRODUCER_OVERHEAD = 40,
    DEPOSIT_OVERHEAD = 8,
    MOST_ACCESSES = 64, /* of one producer thread in a step; more take too long to compile */
    MOST_STAGES = 8,
    MOST_HELD_STAGES = 4,
    BARRIER_BYTES = 16 * MOST_STAGES + 16,
};

static void exchange(int64_t *values, int i, int j) {
    const int64_t first = values[i];
    values[i] = values[j], values[j] = first;
}

vox_problem gradient_arrange(const vox_problem *problem, bool turned) {
    vox_problem arranged = *problem;
    vox_tensor *x = &arranged.operand[VOX_X], *y = &arranged.operand[VOX_Y];
    const bool planes_are_apart = problem->operand[VOX_W].size[2] == 1 &&
                                  problem->stride[DEPTH] == 1 && !problem->pad_before[DEPTH] &&
                                  !problem->pad_after[DEPTH];
    if (planes_are_apart && x->size[0] > x->size[2]) vox_swap_axes(x, 0, 2), vox_swap_axes(y, 0, 2);
    if (!turned) return arranged;
    for (int role = VOX_X; role <= VOX_Y; role++) vox_swap_axes(&arranged.operand[role], 2, 3);
    exchange(arranged.stride, DEPTH, HEIGHT);
    exchange(arranged.dilation, DEPTH, HEIGHT);
    exchange(arranged.pad_before, DEPTH, HEIGHT);
    exchange(arranged.pad_after, DEPTH, HEIGHT);
    arranged.padding[DEPTH] = problem->padding[HEIGHT];
    arranged.padding[HEIGHT] = problem->padding[DEPTH];
    return arranged;
}

static int64_t taps_of(const vox_problem *problem, int axis) {
    return problem->operand[VOX_W].size[2 + axis];
}

static int64_t part_taps(const vox_problem *problem, const gradient_choice *choice, int axis) {
    return axis == WIDTH ? taps_of(problem, WIDTH) : choice->part_taps[axis];
}

/* The indices from a part's first tap to its last. */
static int64_t span_of(const vox_problem *problem, const gradient_choice *choice, int axis) {
    return (part_taps(problem, choice, axis) - 1) * problem->dilation[axis] + 1;
}

static bool is_shifted(const gradient_choice *choice, int axis) {
    return choice->y_is_a != (axis == HEIGHT && choice->taps_on_b);
}

gradient_product gradient_product_of(const vox_problem *problem, const gradient_choice *choice) {
    const int64_t *w = problem->operand[VOX_W].size;
    const int b_taps = choice->taps_on_b ? choice->part_taps[HEIGHT] : 1;
    const int64_t a_taps = w[4] * choice->part_taps[DEPTH] * choice->part_taps[HEIGHT] / b_taps;
    gradient_product product = {
        .a_channels = choice->part_groups * (choice->y_is_a ? choice->part_k : choice->part_c),
        .b_channels = choice->part_groups * (choice->y_is_a ? choice->part_c : choice->part_k),
        .multiplications = choice->pieces * (choice->pieces + 1) / 2,
        .parts = vox_ceil_div(problem->groups, choice->part_groups) *
                 vox_ceil_div(w[0] / problem->groups, choice->part_k) *
                 vox_ceil_div(w[1], choice->part_c) * vox_ceil_div(w[2], choice->part_taps[DEPTH]) *
                 vox_ceil_div(w[3], choice->part_taps[HEIGHT]),
    };
    const int64_t rows_per_tap = vox_round_up(product.a_channels, choice->gather ? 1 : 8);
    product.m = (int)vox_min(a_taps * rows_per_tap, INT_MAX / 2);
    product.n = b_taps * (int)vox_round_up(product.b_channels, 8);
    return product;
}

/* Along a shifted axis the zero padding is left out, if every y still meets a tap of each part:
 * the slow path must get to see a y that is not finite. B's columns start at a multiple of 8. */
static void bound_positions(const vox_problem *problem, const gradient_choice *choice, int axis,
                            gradient_walk *walk) {
    const int64_t taps = taps_of(problem, axis), pad = problem->pad_before[axis];
    const int64_t in = problem->operand[VOX_X].size[2 + axis];
    int64_t first = 0, end = problem->operand[VOX_Y].size[2 + axis];
    if (is_shifted(choice, axis)) {
        end += (taps - 1) * problem->dilation[axis];
        const bool skips_padding = problem->padding[axis] == VOX_PAD_ZEROS &&
                                   (axis != DEPTH || !vox_frame_count(problem)) &&
                                   part_taps(problem, choice, axis) == taps &&
                                   problem->dilation[axis] == 1 && pad < taps &&
                                   problem->pad_after[axis] < taps;
        if (skips_padding) first = pad, end = vox_min(end, pad + in);
        if (!skips_padding && axis == WIDTH) first = pad - vox_round_up(pad, 8);
    }
    walk->first[axis] = (int)first, walk->end[axis] = (int)end;
}

/* Settles how an operand's part is read. The stage's sizes are set already. */
static void settle_stage(vox_stage *stage, const vox_problem *problem, vox_role role,
                         const gradient_choice *choice) {
    const int64_t all = problem->operand[role].size[1], per_group = all / problem->groups;
    const int64_t step = stage->channels | (choice->part_groups == 1 ? per_group : 0);
    stage->pieces = choice->pieces;
    stage->threads = WARPGROUP * choice->producers;
    stage->ragged = (choice->part_groups == 1 ? per_group : all) % stage->channels != 0;
    vox_stage_settle(stage, problem, role, vox_stage_widest_vector(problem, role, step));
}

/* Where a part holds all channels and a row has no gaps, makes them the columns of one channel, so
 * that any number of channels is read in wide accesses. Returns how many were merged. */
static int merge_channels(vox_problem *problem, vox_role role, int channels) {
    const vox_role roles[] = {role, VOX_FRAMES};
    const int count = role == VOX_X && vox_frame_count(problem) ? 2 : 1;
    if (role == VOX_X && problem->padding[WIDTH] != VOX_PAD_ZEROS) return 1;
    for (int i = 0; i < count; i++) {
        const vox_tensor *tensor = &problem->operand[roles[i]];
        const int64_t padded = tensor->size[4] + problem->pad_before[WIDTH] +
                               vox_max(problem->pad_after[WIDTH], 0) + 64 * problem->stride[WIDTH];
        if (tensor->size[1] != channels || tensor->stride[1] != 1 ||
            tensor->stride[4] != channels || padded * channels > INT_MAX / 2)
            return 1;
    }
    for (int i = 0; i < count; i++) {
        vox_tensor *tensor = &problem->operand[roles[i]];
        tensor->size[4] *= channels;
        tensor->size[1] = tensor->stride[4] = 1;
    }
    problem->groups = 1;
    return channels;
}

/* A gather reads a few values from each of several lines at once, and lines that lie an odd number
 * of units apart, but not 1 modulo 8, miss each other's banks. */
static void lay_out_lines(vox_stage *stage) {
    stage->octet_pitch = stage->phase_pitch;
    while (stage->octet_pitch % 8 != 3 && stage->octet_pitch % 8 != 5) stage->octet_pitch++;
    stage->row_pitch = stage->octets * stage->octet_pitch;
    stage->piece_pitch = (int)vox_round_up((int64_t)stage->rows * stage->row_pitch, 8);
}

static bool stage_a(const vox_device_info *gpu, const vox_problem *problem, gradient_tiling *t) {
    const gradient_choice *choice = &t->choice;
    const vox_role role = choice->y_is_a ? VOX_Y : VOX_X;
    const int64_t width_span = span_of(problem, choice, WIDTH);
    const int64_t columns = (8 * choice->strips - 1) * problem->stride[WIDTH] + width_span;
    const int64_t rows = (choice->rows - 1) * problem->stride[HEIGHT] +
                         (choice->taps_on_b ? 1 : span_of(problem, choice, HEIGHT));
    if ((double)rows * (double)columns * t->product.a_channels > (double)gpu->shared_bytes)
        return false;
    vox_problem merged = *problem;
    t->a_merged = choice->gather ? merge_channels(&merged, role, t->product.a_channels) : 1;
    t->a = (vox_stage){.rows = (int)rows,
                       .channels = t->product.a_channels / t->a_merged,
                       .fold = choice->gather ? 8 : 1,
                       .phases = choice->gather ? 1 : (int)problem->stride[WIDTH]};
    settle_stage(&t->a, &merged, role, choice); /* for the vector, which decides the columns */
    const int64_t before = t->a_merged * (choice->y_is_a ? width_span - 1 - t->walk.first[WIDTH]
                                                         : problem->pad_before[WIDTH]);
    t->a_lead = t->a.along_width ? (int)(-before & (t->a.vector - 1)) : 0;
    t->a.columns = t->a_lead + (int)columns * t->a_merged;
    settle_stage(&t->a, &merged, role, choice);
    if (choice->gather)
        lay_out_lines(&t->a);
    else
        t->a_line = gradient_box(&t->a, problem, role, false);
    return true;
}

/* B's rows follow each other as its octets do. A planar tensor stays planar, as [strip][row]
 * [channel], which wgmma reads as well. The gaps keep the loader's writes in different banks. */
static void stage_b(const vox_problem *problem, gradient_tiling *t) {
    const gradient_choice *choice = &t->choice;
    const vox_role role = choice->y_is_a ? VOX_X : VOX_Y;
    const bool planar = vox_runs_along_width(&problem->operand[role]);
    const int octets = (int)vox_ceil_div(t->product.b_channels, 8);
    vox_stage *b = &t->b;
    *b = (vox_stage){.rows = choice->rows + (choice->taps_on_b ? choice->part_taps[HEIGHT] - 1 : 0),
                     .columns = 8 * choice->strips,
                     .channels = t->product.b_channels,
                     .fold = planar ? 8 : 1,
                     .phases = planar ? choice->strips : 1};
    settle_stage(b, problem, role, choice);
    b->octet_pitch = planar ? 1 : b->columns + (octets <= 4 ? 8 / octets % 8 : 1);
    b->row_pitch = octets * (planar ? 8 : b->octet_pitch);
    b->phase_pitch = b->rows * b->row_pitch + planar;
    b->piece_pitch = (int)vox_round_up((int64_t)b->phases * b->phase_pitch, 8);
    t->b_line = gradient_box(b, problem, role, choice->taps_on_b);
}

static bool fit_rings(const vox_device_info *gpu, const vox_problem *problem, gradient_tiling *t) {
    const int64_t span = span_of(problem, &t->choice, DEPTH);
    const int64_t new_planes = vox_min(span, problem->stride[DEPTH]);
    const int64_t kept = (span - new_planes) * vox_stage_bytes(&t->a) + BARRIER_BYTES +
                         (t->b_line && !t->a_line ? VOX_BOX_ALIGNMENT : 0);
    const int64_t step = new_planes * vox_stage_bytes(&t->a) + vox_stage_bytes(&t->b);
    /* Loads through registers gain nothing from a deep ring, and need room in L1. */
    const int64_t most = t->a.asynchronous && t->b.asynchronous ? MOST_STAGES : MOST_HELD_STAGES;
    const int64_t stages = vox_min(((int64_t)gpu->shared_bytes - kept) / step, most);
    if (stages < 2) return false;
    t->new_planes = (int)new_planes, t->warm_steps = (int)((span - 1) / new_planes);
    t->stages = (int)stages, t->a_planes = (int)((stages - 1) * new_planes + span);
    t->shared_bytes = (int)(kept + stages * step);
    return true;
}

static int consumer_registers(const gradient_tiling *t) {
    const int sums = (t->tiles + (t->choice.pieces == 3)) * t->product.n / 2;
    const int fragments = 4 * t->batch * t->choice.pieces + (t->choice.gather ? 16 : 0);
    const int addresses = 2 * t->tiles * (1 + t->choice.gather);
    return (int)vox_max(sums + fragments + addresses + CONSUMER_OVERHEAD, LEAST_CONSUMER_REGISTERS);
}

static int held_accesses(const vox_stage *stage) {
    return stage->asynchronous ? 0 : vox_stage_accesses(stage);
}

/* What a producer thread holds of a plane between fetching and depositing it, with the addresses
 * that are live at once. */
static int held_registers(const vox_stage *stage) {
    const int words = stage->pieces > 1 ? stage->vector : (stage->vector + 1) / 2;
    return held_accesses(stage) * words + held_accesses(stage) / 2;
}

/* Producers get what they need, and consumers the rest, which decides their batch. */
static bool fit_registers(gradient_tiling *t) {
    const gradient_choice *choice = &t->choice;
    const int consumers = choice->teams * choice->shares, all = consumers + choice->producers;
    if (t->a_line && t->b_line && choice->producers > 1) return false;
    if (t->new_planes * held_accesses(&t->a) + held_accesses(&t->b) > MOST_ACCESSES) return false;
    const int held = t->new_planes * held_registers(&t->a) + held_registers(&t->b);
    const int needed =
        held + PRODUCER_OVERHEAD + (held ? DEPOSIT_OVERHEAD * (choice->pieces == 3 ? 2 : 1) : 0);
    t->launch_registers = REGISTERS / all / 8 * 8;
    /* ptxas wants each instruction to fit the registers that the kernel starts with. */
    if (t->product.n / 2 + CONSUMER_OVERHEAD > t->launch_registers) return false;
    t->producer_registers = (int)vox_round_up(needed, 8);
    const int rest = all * t->launch_registers - choice->producers * t->producer_registers;
    t->consumer_registers = (int)vox_min(rest / consumers / 8 * 8, MOST_REGISTERS);
    t->tiles = (int)vox_ceil_div(t->product.m, 64L * choice->teams);
    const int fragments = t->tiles * choice->strips;
    for (t->batch = choice->pieces == 1 ? 8 : 4; t->batch > 0; t->batch--) {
        const bool even =
            choice->pieces == 3
                ? choice->strips % t->batch == 0
                : vox_ceil_div(fragments, vox_ceil_div(fragments, t->batch)) == t->batch;
        if (even && consumer_registers(t) <= t->consumer_registers) break;
    }
    if (t->batch == 0 || t->producer_registers > MOST_REGISTERS) return false;
    /* What consumers cannot use is the producers' margin. */
    if (needed <= t->launch_registers && consumer_registers(t) + 8 <= t->launch_registers)
        t->producer_registers = t->consumer_registers = t->launch_registers;
    const int spare = all * t->launch_registers - consumers * t->consumer_registers;
    t->producer_registers = (int)vox_min(spare / choice->producers / 8 * 8, MOST_REGISTERS);
    return true;
}

/* How many steps a warpgroup may add up before it stores. The tensor core truncates, which loses
 * about 2^-25 of a sum with each instruction; the exact f32 path rounds once for each batch. */
static int64_t longest_run(const vox_problem *problem, const gradient_tiling *t) {
    const gradient_choice *choice = &t->choice;
    const int64_t strips = vox_ceil_div(choice->rows / 2, choice->shares) * choice->strips;
    if (choice->pieces == 3) return vox_max(64L * t->batch / strips, 1);
    const bool wants_f32 = choice->pieces == 1 && problem->operand[VOX_W].dtype == VOX_F32;
    return vox_max((wants_f32 ? 512 : 4096) / (strips * t->product.multiplications), 1);
}

/* Cuts the depth into the runs that leave the busiest block the fewest steps. */
static bool cut_items(const vox_device_info *gpu, const vox_problem *problem, gradient_tiling *t) {
    enum { TRIES = 16, MOST_SPLITS = 65535 };
    gradient_walk *walk = &t->walk;
    walk->cuts[HEIGHT] = (int)vox_ceil_div(walk->end[HEIGHT] - walk->first[HEIGHT], t->choice.rows);
    walk->cuts[WIDTH] = (int)vox_ceil_div(walk->end[WIDTH] - walk->first[WIDTH], t->b.columns);
    const int64_t tiles = problem->operand[VOX_X].size[0] * walk->cuts[HEIGHT] * walk->cuts[WIDTH];
    const int64_t depth = walk->end[DEPTH] - walk->first[DEPTH], longest = longest_run(problem, t);
    const int64_t blocks = vox_max(gpu->processors / t->product.parts, 1);
    const int64_t least = vox_max(vox_ceil_div(depth, longest), vox_min(blocks / tiles, depth));
    int64_t fewest = INT64_MAX;
    for (int64_t cuts = least; cuts <= depth && cuts < least + TRIES; cuts++) {
        const int64_t run = vox_ceil_div(depth, cuts), items = tiles * vox_ceil_div(depth, run);
        /* Each store adds to the one before, so f32 takes more blocks before that chain is long. */
        const int64_t most_turns =
            t->choice.pieces == 3 ? vox_max(64 * (longest / run), vox_ceil_div(items, MOST_SPLITS))
                                  : items;
        const int64_t turns = vox_min(vox_ceil_div(items, blocks), most_turns);
        const int64_t half_steps = vox_ceil_div(items, blocks) * (2 * run + t->warm_steps + 1);
        if (half_steps >= fewest || items > INT_MAX) continue;
        fewest = half_steps;
        walk->run = (int)run, walk->cuts[DEPTH] = (int)(items / tiles), walk->items = (int)items;
        walk->items_per_store = (int)(longest / run);
        t->splits = (int)vox_ceil_div(items, turns);
    }
    return fewest < INT64_MAX;
}

bool gradient_settle(const vox_device_info *gpu, const vox_problem *problem,
                     const gradient_choice *choice, gradient_tiling *tiling) {
    *tiling = (gradient_tiling){*choice, gradient_product_of(problem, choice)};
    for (int axis = 0; axis < 3; axis++) bound_positions(problem, choice, axis, &tiling->walk);
    stage_b(problem, tiling);
    return stage_a(gpu, problem, tiling) && fit_rings(gpu, problem, tiling) &&
           fit_registers(tiling) && cut_items(gpu, problem, tiling);
}

/* See fetch_plane in stages.cuh. */
static void roll_copies(vox_stage *stage) {
    if (stage->asynchronous)
        stage->threads = stage->octets * stage->rows * stage->columns / stage->run;
}

/* Shared memory that is left goes to keeping the loader's writes of A apart. */
void gradient_finish(const vox_device_info *gpu, gradient_tiling *t) {
    roll_copies(&t->a), roll_copies(&t->b);
    if (t->choice.gather || t->a_line) return;
    const int tight = vox_stage_bytes(&t->a);
    vox_stage_spread(&t->a, tight + ((int)gpu->shared_bytes - t->shared_bytes) / t->a_planes);
    t->shared_bytes += t->a_planes * (vox_stage_bytes(&t->a) - tight);
}

vox_partials gradient_partials(const vox_problem *problem, const gradient_tiling *tiling) {
    const int64_t *w = problem->operand[VOX_W].size, k = w[0] / problem->groups, c = w[1];
    vox_partials partials =
        vox_partials_dense(problem, VOX_NDHWC, tiling->splits * tiling->choice.shares, 0);
    partials.stride[0] = tiling->choice.y_is_a ? c : 1;
    partials.stride[1] = tiling->choice.y_is_a ? 1 : k;
    for (int axis = 2; axis < 5; axis++) partials.stride[axis] *= k;
    return partials;
}
