/* A tiled implicit GEMM on Hopper's tensor cores (argument.cuh). Each block stays on its
 * multiprocessor and walks the work items. Producer warpgroups fill a ring of stages, running ahead
 * into the next tile, and each consumer warpgroup multiplies and stores its own rows. */
#include "cuda/conv/tiled/load.cuh"
#include "cuda/conv/tiled/store.cuh"

enum {
    CONSUMERS = S.sets * S.consumers,
    THREADS = 128 * (CONSUMERS + S.producers),
    HELD = S.atoms * SUMS,
};

/* Adds the products of A's and B's pieces of these ranks. */
VOX_INLINE void multiply(float *sums, u32 stage, int step, int consumer, int a_piece, int b_piece) {
    const u32 a = stage_address(stage) + consumer * (A_BYTES / S.consumers) + a_piece * A_BYTES;
    const u32 b = b_address(stage, step) + b_piece * B_BYTES;
#pragma unroll
    for (int tap = 0; tap < S.box_taps; tap++)
#pragma unroll
        for (int term = 0; term < S.tile_k; term += 32 / TERM_BYTES)
#pragma unroll
            for (int atom = 0; atom < S.atoms; atom++)
                wgmma<COLUMNS, A::TRANSPOSED, B::TRANSPOSED>(
                    sums + atom * SUMS, A::descriptor(a, 64 * atom + tap * axis<2>::DILATION, term),
                    B::descriptor(b, 0, term) + tap * S.pieces * B_BYTES / 16);
}

/* The smallest products come first, so that the tensor core's truncation costs them nothing. */
VOX_INLINE void start_stage(float *sums, const ring &r, int step, int consumer) {
    mbarrier_wait(full_barrier(r.stage), r.parity);
    if (COPIES) fence_async_proxy();
    pin<HELD>(sums);
    wgmma_fence();
#pragma unroll
    for (int rank = S.pieces - 1; rank >= 0; rank--)
#pragma unroll
        for (int piece = 0; piece <= rank; piece++)
            multiply(sums, r.stage, step, consumer, piece, rank - piece);
    wgmma_commit();
}

VOX_INLINE void release_stage(u32 stage) {
    const u32 lane = threadIdx.x % 32;
    if (S.cluster == 1 && lane == 0) mbarrier_arrive(empty_barrier(stage));
    if (S.cluster > 1 && lane < S.cluster) mbarrier_arrive_at(empty_barrier(stage), lane);
}

/* 16-bit data and TF32: one chain in the tensor core, with a stage always in flight. */
VOX_INLINE void sum_in_one_chain(float *sums, const tile &t, ring &r, int consumer, int set) {
    u32 previous = 0;
#pragma unroll 1
    for (int step = t.begin; step < t.end; step++, r.advance()) {
        start_stage(sums, r, step, consumer);
        wgmma_wait<1>();
        if (step > t.begin) release_stage(previous);
        previous = r.stage;
    }
    if (S.sets > 1 && threadIdx.x % 32 == 0) mbarrier_arrive(order_barrier(1 - set));
    wgmma_wait<0>();
    pin<HELD>(sums);
    if (t.begin < t.end) release_stage(previous);
}

/* f32: each stage's chain is added to the sums, and what that rounds away starts the next chain.
 * The error then does not grow with the number of stages. */
VOX_INLINE void sum_in_short_chains(float *sums, const tile &t, ring &r, int consumer) {
    float chain[HELD] = {};
#pragma unroll 1
    for (int step = t.begin; step < t.end; step++, r.advance()) {
        start_stage(chain, r, step, consumer);
        wgmma_wait<0>();
        pin<HELD>(chain);
        release_stage(r.stage);
#pragma unroll
        for (int i = 0; i < HELD; i++) {
            const float kept = sums[i] + chain[i] - sums[i];
            chain[i] -= kept;
            sums[i] += kept;
        }
    }
    /* Whether a stage of only padding comes last, and adds this in, depends on the batch. */
    if (S.taps[0] > 1)
#pragma unroll
        for (int i = 0; i < HELD; i++) sums[i] += chain[i];
#pragma unroll
    for (int i = 0; i < HELD && S.pieces == 3; i++) sums[i] *= UNSCALING;
}

VOX_INLINE void consume(const tiled_argument &arg, int warpgroup) {
    const int consumer = warpgroup % S.consumers, set = warpgroup / S.consumers;
    ring r;
    tile_terms terms = {warpgroup};
    u32 count = 0; /* of the block's tiles so far */
    for (u32 item = blockIdx.x / S.cluster; item < arg.schedule.items;
         item += gridDim.x / S.cluster) {
        const tile t = tile_of(arg, item);
        if (!t.exists) continue;
        if (S.sets > 1 && count++ % 2 != (u32)set) {
            r.skip(max(t.end - t.begin, 0));
            continue;
        }
        if (PREFETCHES) prefetch_residual(arg, t, 64 * S.atoms * consumer);
        terms.update(arg, t);
        float sums[HELD] = {};
        if (S.sets > 1) mbarrier_wait(order_barrier(set), ~count >> 1 & 1);
        if constexpr (S.pieces == 1)
            sum_in_one_chain(sums, t, r, consumer, set);
        else
            sum_in_short_chains(sums, t, r, consumer);
        store_tile(arg, t, sums, warpgroup, terms.staged());
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, 1)
    tiled(const __grid_constant__ tiled_argument arg) {
    const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0), warpgroup = warp / 4;
    if (threadIdx.x < S.stages) {
        mbarrier_init(full_barrier(threadIdx.x), FULL_ARRIVALS);
        mbarrier_init(empty_barrier(threadIdx.x), 4 * S.consumers * S.cluster);
        if (threadIdx.x < S.sets) mbarrier_init(order_barrier(threadIdx.x), 4 * S.consumers);
        fence_async_proxy();
    }
    if (threadIdx.x == 32 && S.pieces == 3) *first_large_item() = ~0u;
    if (threadIdx.x == 32 && !A::BY_THREADS) tensor_map_prefetch(&arg.a_map);
    if (threadIdx.x == 32 && !B::BY_THREADS) tensor_map_prefetch(&arg.b_map);
    if (S.cluster > 1)
        cluster_sync();
    else
        __syncthreads();
    wait_for_previous_kernel();
    let_next_kernel_start();
    if (warpgroup < CONSUMERS) {
        if constexpr (S.consumer_registers > 0) take_registers<S.consumer_registers>();
        consume(arg, warpgroup);
    } else {
        if constexpr (S.consumer_registers > 0) give_registers<S.producer_registers>();
        const int producing = warp - 4 * CONSUMERS;
        produce(arg, producing / TEAM_WARPS, producing % TEAM_WARPS);
    }
    /* A block stays until the other has made its last arrival here. */
    if (S.cluster > 1) cluster_sync();
}
