/* The rings of shared memory, and the producer warpgroups that fill them.
 *
 * A step is one plane of an item. It brings one plane of B and the planes of A that the step before
 * did not have. An item starts with WARM_STEPS that bring only A. Each step has a `full` barrier,
 * on which producers arrive, and an `empty` one, on which consumers do. Every thread arrives
 * for itself, which racecheck can follow. */
#ifndef VOX_CUDA_CONV_ROLLING_GRADIENT_STAGES_CUH
#define VOX_CUDA_CONV_ROLLING_GRADIENT_STAGES_CUH

#include "cuda/conv/rolling_gradient/work.cuh"
#include "cuda/device/loader.cuh"

typedef loader<A_STAGE> a_loader;
typedef loader<B_STAGE> b_loader;

enum {
    SPAN = (PART_TAPS_D - 1) * DILATION_D + 1, /* planes of A under the taps */
    NEW_PLANES = SPAN < STRIDE_D ? SPAN : STRIDE_D,
    WARM_STEPS = (SPAN - 1) / NEW_PLANES,
    A_PLANES = (STAGES - 1) * NEW_PLANES + SPAN,
    A_RING_BYTES = A_PLANES * a_loader::BYTES,
    B_RING_START = B_LINE ? ceil_div(A_RING_BYTES, 1024) * 1024 : A_RING_BYTES,
    BY_TMA = A_LINE || B_LINE,
    COPIES = (a_loader::ASYNCHRONOUS && !A_LINE) || (b_loader::ASYNCHRONOUS && !B_LINE),
    DEPOSITS = !a_loader::ASYNCHRONOUS || !b_loader::ASYNCHRONOUS,
};

VOX_INLINE u32 a_ring() { return dynamic_shared(); }
VOX_INLINE u32 b_ring() { return a_ring() + B_RING_START; }
VOX_INLINE u32 full_barrier(int stage) { return b_ring() + STAGES * b_loader::BYTES + 8 * stage; }
VOX_INLINE u32 empty_barrier(int stage) { return full_barrier(STAGES + stage); }

/* A word that consumers set if a sum is not finite, and one that producers set if an f32 is large
 * (pieces.cuh). */
VOX_INLINE int *repair_flag() { return (int *)shared_pointer(empty_barrier(STAGES)); }
VOX_INLINE int *large_flag() { return repair_flag() + 1; }

VOX_INLINE void initialise_stages() {
    if (threadIdx.x < STAGES) {
        mbarrier_init(full_barrier(threadIdx.x), BY_TMA + 128 * PRODUCERS * (COPIES + DEPOSITS));
        mbarrier_init(empty_barrier(threadIdx.x), 128 * CONSUMERS);
        if (BY_TMA) fence_async_proxy();
    }
    if (threadIdx.x == 0) *repair_flag() = *large_flag() = 0;
    __syncthreads();
}

/* `offset` into A's ring, moved on by less than the ring's size. */
VOX_INLINE u32 around_a_ring(u32 offset, u32 bytes) {
    return min(offset + bytes, offset + bytes - A_RING_BYTES);
}

/* Where a step lies in the rings. */
struct turn {
    u32 stage, parity, a_offset;

    __device__ __forceinline__ void advance() {
        a_offset = around_a_ring(a_offset, NEW_PLANES * a_loader::BYTES);
        if (++stage == STAGES) stage = 0, parity ^= 1;
    }
};

VOX_INLINE int producer_thread() { return (int)(opaque(threadIdx.x) % (128 * PRODUCERS)); }

/* Starts reading one plane of an operand's window. Where MERGED channels lie side by side they are
 * read as columns of one channel. LEAD more columns before the window align its start.
 * Aiming anew each time costs a few instructions, and leaves the registers to the consumers. */
template <bool IS_Y, int MERGED, int LEAD, typename Loader>
VOX_INLINE void fetch_plane(Loader &load, const argument &arg, const element &part, const item &it,
                            int plane, bool wanted, u32 to) {
    enum { FRAMES = HAS_FRAMES && !IS_Y, CHANNELS = IS_Y ? K : C };
    const vox_conv &conv = arg.conv;
    const int *size = IS_Y ? conv.out : conv.in;
    plane = vox_padded_source(plane, FRAMES ? -conv.frame_count : 0, size[DEPTH],
                              IS_Y ? (int)VOX_PAD_ZEROS : PADDING_D);
    const bool present = wanted && plane != VOX_ZERO_SOURCE;
    const bool in_frames = FRAMES && present && plane < 0;
    plane = in_frames ? plane + conv.frame_count : present ? plane : 0;
    vox_view view = IS_Y ? conv.y : in_frames ? conv.frames : conv.x;
    const int channel = part.group * CHANNELS + (IS_Y ? part.k : part.c);
    const char *start = view.data + view_offset(view, it.n, channel, plane, 0, 0) * IN_BYTES;
    if (MERGED > 1) view.stride[4] = 1;
    if (Loader::stage().vector > 1) view.stride[Loader::stage().along_width ? 4 : 1] = 1;
    const int row = origin(arg, part, IS_Y, HEIGHT, it.first[HEIGHT]);
    const int column = origin(arg, part, IS_Y, WIDTH, it.first[WIDTH]) * MERGED - LEAD;
    /* An asynchronous stage is told that it has a thread for each item, so that this loop stays
     * rolled. */
    load.thread = producer_thread();
    const int end = Loader::ASYNCHRONOUS ? Loader::ITEMS : load.thread + 1;
#pragma unroll 2
    for (int thread = load.thread; thread < end; thread += 128 * PRODUCERS) {
        load.thread = thread;
        load.aim(view, row, column, size[HEIGHT], size[WIDTH] * MERGED);
        load.fetch(to, start, view.stride[1], GROUPS * CHANNELS - channel, present);
    }
}

/* The boxes of one plane (boxes.c). LINE is 0 where threads load the operand. */
template <int LINE, typename Loader> struct boxes {
    enum {
        COUNT = LINE ? ceil_div(2 * Loader::stage().channels, LINE) : 0,
        BYTES = COUNT * LINE * Loader::stage().rows * Loader::stage().columns,
    };

    VOX_INLINE void load(const argument &arg, const element &part, const item &it, bool is_y,
                         int plane, u32 to, u32 barrier) {
        const int channel = is_y ? part.group * K + part.k : part.group * C + part.c;
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            const int at[5] = {channel + i * LINE / 2,
                               origin(arg, part, is_y, WIDTH, it.first[WIDTH]),
                               origin(arg, part, is_y, HEIGHT, it.first[HEIGHT]), plane, it.n};
            tensor_load(to + 16 * i * Loader::stage().octet_pitch, &arg.maps[is_y], at, barrier);
        }
    }
};

typedef boxes<A_LINE, a_loader> a_boxes;
typedef boxes<B_LINE, b_loader> b_boxes;

/* Loads into registers need no room in the ring, so they start before the wait for it. */
VOX_INLINE void produce_step(const argument &arg, const element &part, const item &it, int position,
                             const turn &now, bool is_first_warp) {
    const int a_first = origin(arg, part, Y_IS_A, DEPTH, position) + SPAN - NEW_PLANES;
    const int a_lowest = origin(arg, part, Y_IS_A, DEPTH, it.first[DEPTH]);
    const int b_plane = origin(arg, part, !Y_IS_A, DEPTH, position);
    const bool has_b = position >= it.first[DEPTH];
    const u32 b_to = b_ring() + now.stage * b_loader::BYTES;
    const auto a_to = [&](int i) {
        return a_ring() + around_a_ring(now.a_offset, i * a_loader::BYTES);
    };
    a_loader a[NEW_PLANES];
    b_loader b;
#pragma unroll
    for (int copying = 0; copying < 2; copying++) {
        if (copying) mbarrier_wait(empty_barrier(now.stage), now.parity ^ 1);
        if (copying && BY_TMA && is_first_warp && elect_one()) {
            const u32 full = full_barrier(now.stage);
            mbarrier_arrive_expect(full, NEW_PLANES * a_boxes::BYTES + has_b * b_boxes::BYTES);
#pragma unroll
            for (int i = 0; i < NEW_PLANES; i++)
                a_boxes::load(arg, part, it, Y_IS_A, a_first + i, a_to(i), full);
            if (has_b) b_boxes::load(arg, part, it, !Y_IS_A, b_plane, b_to, full);
        }
#pragma unroll
        for (int i = 0; i < (!A_LINE && a_loader::ASYNCHRONOUS == copying ? NEW_PLANES : 0); i++) {
            fetch_plane<Y_IS_A, A_MERGED, A_LEAD>(a[i], arg, part, it, a_first + i,
                                                  a_first + i >= a_lowest, a_to(i));
        }
        if (!B_LINE && b_loader::ASYNCHRONOUS == copying && (has_b || !copying))
            fetch_plane<!Y_IS_A, 1, 0>(b, arg, part, it, b_plane, has_b, b_to);
    }
    if (COPIES) mbarrier_arrive_after_copies(full_barrier(now.stage));
    operand_sizes sizes;
#pragma unroll
    for (int i = 0; i < NEW_PLANES; i++) {
        a[i].thread = producer_thread();
        a[i].deposit(a_to(i), sizes);
    }
    if (has_b) b.deposit(b_to, sizes);
    if (sizes.has_large()) *large_flag() = 1;
    if (DEPOSITS) mbarrier_arrive(full_barrier(now.stage));
}

VOX_INLINE void produce(const argument &arg) {
    const bool is_first_warp = __shfl_sync(~0u, threadIdx.x / 32, 0) == 4 * CONSUMERS;
    if (!COPIES && !DEPOSITS && !is_first_warp) return;
    const element part = first_of_part();
    turn now = {};
    for (unsigned number = blockIdx.y; number < arg.walk.items; number += gridDim.y) {
        const item it = item_at(arg.walk, number);
#pragma unroll 1
        for (int position = it.first[DEPTH] - WARM_STEPS; position < it.end[DEPTH]; position++) {
            produce_step(arg, part, it, position, now, is_first_warp);
            now.advance();
        }
    }
    copy_commit();
    copy_wait<0>();
}

#endif
