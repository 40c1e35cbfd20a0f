/* The rings of shared memory, and the producer warpgroups that fill them.
 *
 * A step is one plane of an item. It brings one plane of B and the planes of A that the step before
 * did not have. An item starts with WARM_STEPS that bring only A. Each step has a `full` barrier,
 * on which producers arrive, and an `empty` one, on which each consumer warp does. */
#ifndef VOX_CUDA_ROLLING_GRADIENT_STAGES_CUH
#define VOX_CUDA_ROLLING_GRADIENT_STAGES_CUH

#include "cuda/kernel/loader.cuh"
#include "cuda/rolling_gradient/work.cuh"

typedef loader<A_STAGE> a_loader;
typedef loader<B_STAGE> b_loader;

enum {
    SPAN = (PART_TAPS_D - 1) * DILATION_D + 1, /* planes of A under the taps */
    NEW_PLANES = SPAN < STRIDE_D ? SPAN : STRIDE_D,
    WARM_STEPS = (SPAN - 1) / NEW_PLANES,
    A_PLANES = (STAGES - 1) * NEW_PLANES + SPAN,
    A_RING_BYTES = A_PLANES * a_loader::BYTES,
    COPIES = a_loader::ASYNCHRONOUS || b_loader::ASYNCHRONOUS,
    DEPOSITS = !a_loader::ASYNCHRONOUS || !b_loader::ASYNCHRONOUS,
};

VOX_INLINE u32 a_ring() { return dynamic_shared(); }
VOX_INLINE u32 b_ring() { return a_ring() + A_RING_BYTES; }
VOX_INLINE u32 full_barrier(int stage) { return b_ring() + STAGES * b_loader::BYTES + 8 * stage; }
VOX_INLINE u32 empty_barrier(int stage) { return full_barrier(STAGES + stage); }

/* A word that consumers set if a sum is not finite. */
VOX_INLINE int *repair_flag() { return (int *)shared_pointer(empty_barrier(STAGES)); }

VOX_INLINE void initialise_stages() {
    if (threadIdx.x < STAGES) {
        mbarrier_init(full_barrier(threadIdx.x), PRODUCERS * (128 * COPIES + 4 * DEPOSITS));
        mbarrier_init(empty_barrier(threadIdx.x), 4 * CONSUMERS);
    }
    if (threadIdx.x == 0) *repair_flag() = 0;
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

/* One operand's loader, aimed at an item. Where MERGED channels lie side by side they are read as
 * columns of one channel. LEAD more columns before the window align its start. */
template <typename Loader, bool IS_Y, int MERGED, int LEAD> struct source {
    enum { FRAMES = HAS_FRAMES && !IS_Y, CHANNELS = IS_Y ? K : C };
    Loader load;
    const char *start; /* of the sample's first plane and the part's first channel */
    int channel;

    __device__ __forceinline__ void aim(const argument &arg, const element &part, const item &it,
                                        bool at_frames = false) {
        vox_view view = IS_Y ? arg.conv.y : at_frames ? arg.conv.frames : arg.conv.x;
        const int *size = IS_Y ? arg.conv.out : arg.conv.in;
        channel = part.group * CHANNELS + (IS_Y ? part.k : part.c);
        start = view.data + view_offset(view, it.n, channel, 0, 0, 0) * IN_BYTES;
        if (MERGED > 1) view.stride[4] = 1;
        load.thread = threadIdx.x - 128 * CONSUMERS;
        load.aim(view, origin(arg, part, IS_Y, HEIGHT, it.first[HEIGHT]),
                 origin(arg, part, IS_Y, WIDTH, it.first[WIDTH]) * MERGED - LEAD, size[HEIGHT],
                 size[WIDTH] * MERGED);
    }

    __device__ __forceinline__ void fetch(const argument &arg, const element &part, const item &it,
                                          int plane, bool wanted, u32 to) {
        const vox_conv &conv = arg.conv;
        plane = IS_Y ? vox_padded_source(plane, 0, conv.out[DEPTH], VOX_PAD_ZEROS)
                     : vox_padded_source(plane, FRAMES ? -conv.frame_count : 0, conv.in[DEPTH],
                                         PADDING_D);
        const bool present = wanted && plane != VOX_ZERO_SOURCE;
        const bool in_frames = FRAMES && present && plane < 0;
        if (FRAMES) aim(arg, part, it, in_frames);
        const vox_view &view = IS_Y ? conv.y : in_frames ? conv.frames : conv.x;
        if (in_frames) plane += conv.frame_count;
        load.fetch(to, start + (present ? plane : 0) * view.stride[2] * IN_BYTES, view.stride[1],
                   GROUPS * CHANNELS - channel, present);
    }
};

typedef source<a_loader, Y_IS_A, A_MERGED, A_LEAD> a_source;
typedef source<b_loader, !Y_IS_A, 1, 0> b_source;

/* Loads into registers need no room in the ring, so they start before the wait for it. */
VOX_INLINE void produce_step(const argument &arg, const element &part, const item &it, int position,
                             const turn &now, const a_source &aimed, b_source &b) {
    const int a_first = origin(arg, part, Y_IS_A, DEPTH, position) + SPAN - NEW_PLANES;
    const int a_lowest = origin(arg, part, Y_IS_A, DEPTH, it.first[DEPTH]);
    const bool has_b = position >= it.first[DEPTH];
    const u32 b_to = b_ring() + now.stage * b_loader::BYTES;
    const auto a_to = [&](int i) {
        return a_ring() + around_a_ring(now.a_offset, i * a_loader::BYTES);
    };
    a_source a[NEW_PLANES];
#pragma unroll
    for (int copying = 0; copying < 2; copying++) {
        if (copying) mbarrier_wait(empty_barrier(now.stage), now.parity ^ 1);
#pragma unroll
        for (int i = 0; i < (a_loader::ASYNCHRONOUS == copying ? NEW_PLANES : 0); i++) {
            a[i] = aimed;
            a[i].fetch(arg, part, it, a_first + i, a_first + i >= a_lowest, a_to(i));
        }
        if (b_loader::ASYNCHRONOUS == copying && (has_b || !copying))
            b.fetch(arg, part, it, origin(arg, part, !Y_IS_A, DEPTH, position), has_b, b_to);
    }
    if (COPIES) mbarrier_arrive_after_copies(full_barrier(now.stage));
#pragma unroll
    for (int i = 0; i < NEW_PLANES; i++) a[i].load.deposit(a_to(i));
    if (has_b) b.load.deposit(b_to);
    __syncwarp();
    if (DEPOSITS && threadIdx.x % 32 == 0) mbarrier_arrive(full_barrier(now.stage));
}

VOX_INLINE void produce(const argument &arg) {
    const element part = first_of_part();
    turn now = {};
    for (unsigned number = blockIdx.y; number < arg.walk.items; number += gridDim.y) {
        const item it = item_at(arg.walk, number);
        a_source a;
        b_source b;
        a.aim(arg, part, it);
        b.aim(arg, part, it);
#pragma unroll 1
        for (int position = it.first[DEPTH] - WARM_STEPS; position < it.end[DEPTH]; position++) {
            produce_step(arg, part, it, position, now, a, b);
            now.advance();
        }
    }
    copy_commit();
    copy_wait<0>();
}

#endif
