/* The filter gradient on Hopper's tensor cores, walking along depth.
 *
 * It is the product of A, whose rows are (tap, channel) of one operand, and B, whose columns are
 * the other's channels. The reduction runs over positions: an instruction takes a strip of two rows
 * of eight. A goes through registers, so any tap is only an address. With TAPS_ON_B the height taps
 * move to B, where the next row follows the last channel, and so fill N when channels are few.
 *
 * Consumer warpgroups form TEAMS, which divide A's rows, times SHARES, which divide the tile's
 * rows. Each keeps its sums in registers and writes them to a split that cuda/primitives/reduce.h
 * adds up. algorithm.c lists the constants. */
#include "cuda/conv/rolling_gradient/repair.cuh"
#include "cuda/conv/rolling_gradient/stages.cuh"

enum {
    THREADS = 128 * (CONSUMERS + PRODUCERS),
    PIECES = a_loader::stage().pieces,
    /* The tensor core truncates as it adds, so exact f32 sums leave it after each batch. */
    SHORT_CHAINS = PIECES == 3,

    A_PER_GROUP = Y_IS_A ? PART_K : PART_C,
    A_CHANNELS = PART_GROUPS * A_PER_GROUP,
    A_TAPS_H = TAPS_ON_B ? 1 : PART_TAPS_H,
    /* A stage of plain rows is gathered value by value, and wastes nothing on few channels. One of
     * channel octets is read by ldmatrix. */
    GATHER = a_loader::stage().fold == 8,
    A_ROWS_PER_TAP = GATHER ? A_CHANNELS : (A_CHANNELS + 7) / 8 * 8,
    A_ROWS = PART_TAPS_D * A_TAPS_H * TAPS_W * A_ROWS_PER_TAP,
    TILES = (A_ROWS + 64 * TEAMS - 1) / (64 * TEAMS),
    A_ROW_BYTES = STRIDE_H * a_loader::stage().row_pitch * 16,
    A_COLUMN_BYTES = GATHER   ? STRIDE_W * A_MERGED * 2
                     : A_LINE ? STRIDE_W * A_LINE
                              : 16,

    B_PER_GROUP = Y_IS_A ? PART_C : PART_K,
    B_OCTETS = (PART_GROUPS * B_PER_GROUP + 7) / 8,
    B_PLANAR = b_loader::stage().fold == 8,
    B_ROW_PITCH = b_loader::stage().row_pitch,
    B_STRIP_PITCH = B_PLANAR ? b_loader::stage().phase_pitch
                    : B_LINE ? B_LINE / 2
                             : 8,
    N = 8 * B_OCTETS * (TAPS_ON_B ? PART_TAPS_H : 1),
};

/* A row of A: its channel within the part, and its place in the window along each axis. */
struct a_row {
    int channel, place[3];
};

/* Rows follow the stage's order, so that a gather's neighbours read neighbouring values. */
VOX_INLINE a_row a_row_at(int row) {
    const int line = row / (TAPS_W * A_ROWS_PER_TAP), within = row % (TAPS_W * A_ROWS_PER_TAP);
    const bool planar = GATHER && A_MERGED == 1;
    return {planar ? within / TAPS_W : within % A_ROWS_PER_TAP,
            {line / A_TAPS_H, line % A_TAPS_H, planar ? within % TAPS_W : within / A_ROWS_PER_TAP}};
}

/* The first of the 16 rows that this warp holds in one of its tiles. */
VOX_INLINE int first_row(int tile) {
    return 16 * (tile * 4 * TEAMS + threadIdx.x / 32 % (4 * TEAMS));
}

/* Where this lane reads a tile's upper or lower eight rows, from the window's first plane. */
VOX_INLINE u32 lane_offset(int tile, int half) {
    const int lane = threadIdx.x % 32;
    const int number = first_row(tile) + (GATHER ? 8 * half + lane / 4 : lane & 8);
    const a_row row = a_row_at(min(number, A_ROWS - 1));
    const int h = row.place[HEIGHT] * DILATION_H;
    const int w = A_LEAD + row.place[WIDTH] * DILATION_W * A_MERGED;
    const u32 plane = row.place[DEPTH] * DILATION_D * a_loader::BYTES;
    const u32 position = lane / 16 * A_ROW_BYTES + lane % 8 * A_COLUMN_BYTES;
    if constexpr (A_LINE > 0)
        return plane + 16 * vox_stage_place(a_loader::stage(), 2 * row.channel / A_LINE, h, 0) +
               w * A_LINE + row.channel / 8 * 16 % A_LINE + position;
    if (!GATHER)
        return plane + 16 * vox_stage_place(a_loader::stage(), row.channel / 8, h, w) + position;
    return plane + 16 * vox_stage_place(a_loader::stage(), A_MERGED > 1 ? 0 : row.channel, h, 0) +
           2 * (w + (A_MERGED > 1 ? row.channel : 0)) + lane % 4 * 2 * A_COLUMN_BYTES;
}

struct a_addresses {
    u32 of[TILES][1 + GATHER];
};

VOX_INLINE void load_fragment(u32 *fragment, const u32 *halves, u32 offset) {
    /* Strips lie whole periods of the swizzle apart. */
    const u32 swizzle = A_LINE ? halves[0] >> 3 & A_LINE - 16 : 0;
    if (!GATHER) return load_matrices<true>(fragment, (halves[0] ^ swizzle) + offset);
#pragma unroll
    for (int i = 0; i < 4; i++) {
        const u32 at = halves[i % 2 * GATHER] + offset + i / 2 * A_ROW_BYTES;
        fragment[i] = __byte_perm(*(const u16 *)shared_pointer(at),
                                  *(const u16 *)shared_pointer(at + A_COLUMN_BYTES), 0x5410);
    }
}

/* Multiplies BATCH of a row pair's (tile, strip) fragments, from number `first` on. Of an f32's
 * products, those whose piece numbers add up to less than PIECES count, and the smallest go first.
 */
VOX_INLINE void multiply_batch(float (*sums)[N / 2], const a_addresses &a, u64 b, int first) {
    const int count = min(BATCH, TILES * STRIPS - first);
    u32 fragments[BATCH][PIECES][4];
#pragma unroll
    for (int i = 0; i < BATCH * PIECES; i++)
        if (const int number = first + i / PIECES; i / PIECES < count)
            load_fragment(fragments[i / PIECES][i % PIECES], a.of[number / STRIPS],
                          number % STRIPS * 8 * A_COLUMN_BYTES +
                              i % PIECES * a_loader::stage().piece_pitch * 16);
    float chain[N / 2];
    if (!SHORT_CHAINS) pin<TILES * N / 2>(sums[0]);
    wgmma_fence();
#pragma unroll
    for (int order = PIECES - 1; order >= 0; order--)
#pragma unroll
        for (int i = 0; i < BATCH * PIECES; i++)
            if (const int number = first + i / PIECES, piece = i % PIECES;
                i / PIECES < count && piece <= order)
                wgmma<N, 0, !B_PLANAR>(SHORT_CHAINS ? chain : sums[number / STRIPS],
                                       (const u32 *)fragments[i / PIECES][piece],
                                       b + number % STRIPS * B_STRIP_PITCH +
                                           (order - piece) * b_loader::stage().piece_pitch,
                                       !SHORT_CHAINS || order < PIECES - 1 || i > 0);
    wgmma_commit();
    wgmma_wait<0>();
    if (!SHORT_CHAINS) return pin<TILES * N / 2>(sums[0]);
    pin<N / 2>(chain);
#pragma unroll
    for (int i = 0; i < N / 2; i++)
        sums[first / STRIPS][i] = fmaf(chain[i], UNSCALING, sums[first / STRIPS][i]);
}

VOX_INLINE u64 b_descriptor(u32 address) {
    enum {
        ROW = 16 * B_ROW_PITCH,
        NEXT_LINE = TAPS_ON_B ? ROW : 16 * b_loader::stage().octet_pitch
    };
    return B_LINE ? matrix_descriptor(address, NEXT_LINE, ROW, B_LINE)
                  : matrix_descriptor(address, ROW, ROW / B_OCTETS, 0);
}

VOX_INLINE void multiply_step(float (*sums)[N / 2], const a_addresses &offsets, const turn &now,
                              int share, int rows) {
    const u32 window =
        around_a_ring(now.a_offset, (A_PLANES + NEW_PLANES - SPAN) % A_PLANES * a_loader::BYTES);
    a_addresses a;
#pragma unroll
    for (int i = 0; i < TILES * (1 + GATHER); i++)
        a.of[i % TILES][i / TILES] = a_ring() + 2 * share * A_ROW_BYTES +
                                     around_a_ring(window, offsets.of[i % TILES][i / TILES]);
    const u64 b = b_descriptor(b_ring() + now.stage * b_loader::BYTES);
    if (!B_LINE) fence_async_proxy();
#pragma unroll 1
    for (int row = 2 * share; row < rows; row += 2 * SHARES) {
#pragma unroll
        for (int first = 0; first < TILES * STRIPS; first += BATCH)
            multiply_batch(sums, a, b + row * B_ROW_PITCH, first);
#pragma unroll
        for (int i = 0; i < TILES * (1 + GATHER); i++)
            a.of[i % TILES][i / TILES] += 2 * SHARES * A_ROW_BYTES;
    }
}

/* Stores this lane's sums of one row of A, on top of what is there if `add`. Products across groups
 * and beyond the filter are dropped. Folds what it stores into the probe. */
VOX_INLINE void store_row(const argument &arg, element e, int share, int number, const float *sums,
                          bool add, float &probe) {
    enum { B_END = Y_IS_A ? C : K, COUNT = (B_END | B_PER_GROUP) % 2 ? 1 : 2 };
    const a_row row = a_row_at(number);
    const int group = row.channel / A_PER_GROUP;
    e.group += group;
    (Y_IS_A ? e.k : e.c) += row.channel % A_PER_GROUP;
#pragma unroll
    for (int axis = 0; axis < 3; axis++)
        if (axis != HEIGHT || !TAPS_ON_B) e.tap[axis] += tap_at(axis, row.place[axis]);
    if (number >= A_ROWS || group >= PART_GROUPS || !exists(e)) return;
    const unsigned channels = min((int)B_PER_GROUP, B_END - (Y_IS_A ? e.c : e.k));
    const int lane_channel = threadIdx.x % 4 * 2 - group * B_PER_GROUP;
    char *to = (char *)(partial_sum(arg, share, e) + lane_channel);
#pragma unroll
    for (int i = 0; i < N / 4; i += COUNT) {
        const int tap = TAPS_ON_B ? tap_at(HEIGHT, i / 2 / B_OCTETS) : 0;
        const int channel = i / 2 % B_OCTETS * 8 + i % 2;
        if ((unsigned)(lane_channel + channel) >= channels || e.tap[HEIGHT] + tap >= TAPS_H)
            continue;
        const i64 offset = tap * arg.partials.stride[3] + channel;
        float values[COUNT] = {};
        if (add) load_values<VOX_F32, COUNT>(values, to, offset);
#pragma unroll
        for (int j = 0; j < COUNT; j++) {
            values[j] += sums[i / 2 * 4 + i % 2 + j];
            probe = probe_finite(probe, values[j]);
        }
        store_values<VOX_F32, COUNT>(to, offset, values);
    }
}

VOX_INLINE void store_sums(const argument &arg, int share, float (*sums)[N / 2], bool add) {
    const element part = first_of_part();
    const int lane_row = (int)opaque(threadIdx.x % 32 / 4);
    float probe = 0;
#pragma unroll
    for (int i = 0; i < 2 * TILES; i++)
        store_row(arg, part, share, first_row(i / 2) + i % 2 * 8 + lane_row,
                  sums[i / 2] + i % 2 * 2, add, probe);
    if (probe != 0) *repair_flag() = 1;
}

VOX_INLINE void consume(const argument &arg, int share) {
    a_addresses offsets;
#pragma unroll
    for (int i = 0; i < TILES * (1 + GATHER); i++)
        offsets.of[i % TILES][i / TILES] = opaque(lane_offset(i % TILES, i / TILES));
    turn now = {};
    for (unsigned number = blockIdx.y; number < arg.walk.items;) {
        const bool add = number != blockIdx.y;
        float sums[TILES][N / 2] = {};
        for (int i = 0; i < arg.walk.items_per_store && number < arg.walk.items; i++) {
            const item it = item_at(arg.walk, number);
#pragma unroll 1
            for (int step = -WARM_STEPS; step < it.end[DEPTH] - it.first[DEPTH]; step++) {
                mbarrier_wait(full_barrier(now.stage), now.parity);
                if (step >= 0)
                    multiply_step(sums, offsets, now, share, it.end[HEIGHT] - it.first[HEIGHT]);
                mbarrier_arrive(empty_barrier(now.stage));
                now.advance();
            }
            number += gridDim.y;
        }
        store_sums(arg, share, sums, add);
    }
    barrier_sync(1, 128 * CONSUMERS);
    if (*repair_flag())
        repair(arg, first_of_part(), *large_flag(), (bool *)shared_pointer(a_ring()));
}

template <int REGISTERS> VOX_INLINE void settle_registers() {
    if constexpr (REGISTERS > LAUNCH_REGISTERS) take_registers<REGISTERS>();
    if constexpr (REGISTERS < LAUNCH_REGISTERS) give_registers<REGISTERS>();
}

extern "C" __global__ void __launch_bounds__(THREADS, 1)
    rolling_gradient(const __grid_constant__ argument arg) {
    const int warpgroup = __shfl_sync(~0u, threadIdx.x / 128, 0);
    initialise_stages();
    let_next_kernel_start();
    if (warpgroup >= CONSUMERS) {
        settle_registers<PRODUCER_REGISTERS>();
        produce(arg);
    } else {
        settle_registers<CONSUMER_REGISTERS>();
        consume(arg, warpgroup / TEAMS);
    }
}
