/* The forward pass and the data gradient on Hopper's tensor cores, with a slice of the filter
 * resident in shared memory (argument.cuh). Each warpgroup walks its own tile along depth, stages
 * each source plane once, and adds it to all the output planes that it feeds, whose sums roll.
 * While one warpgroup loads and stores, the others keep the tensor cores busy. */
#include "cuda/conv/rolling/defuse.cuh"
#include "cuda/conv/rolling/feed.cuh"
#include "cuda/conv/rolling/filter.cuh"
#include "cuda/conv/rolling/writer.cuh"

/* Adding to the lower word alone saves the carry. */
VOX_INLINE u64 descriptor_plus(u64 descriptor, u32 change) {
    return descriptor >> 32 << 32 | ((u32)descriptor + change);
}

/* Starts to add the products of one piece of the window and one of the filter. */
VOX_INLINE void start_products(tile_sums &sums, u32 window, u32 filter) {
    const u64 a = matrix_descriptor(window, 0, 16 * CELL_ROW_PITCH,
                                    WINDOW.swizzle ? 16 << WINDOW.swizzle : 0);
    const u64 b = matrix_descriptor(filter, 16 * S.columns, 128, 0);
#pragma unroll
    for (int i = 0; i < INSTRUCTIONS; i++)
#pragma unroll
        for (int patch = 0; patch < PATCHES; patch++) {
            const int first = chunk_place(chunk_of(i, 0), patch);
            const int second = chunk_place(chunk_of(i, 1), patch);
            wgmma<S.columns>(sums[patch], descriptor_plus(a, first + ((second - first) << 16)),
                             descriptor_plus(b, 2 * S.columns * i));
        }
}

VOX_INLINE void add_products(tile_sums &sums, u32 window, u32 filter) {
    pin<PATCHES * SUMS>(sums[0]);
    for_each_product(window, filter, [&](u32 window_piece, u32 filter_piece) {
        wgmma_fence();
        start_products(sums, window_piece, filter_piece);
        wgmma_commit();
    });
    wgmma_wait<0>();
    pin<PATCHES * SUMS>(sums[0]);
}

/* For f32 accuracy, only one stage's terms are added inside the tensor core. While defusing, tells
 * whether those have overflowed. */
VOX_INLINE bool add_stage(tile_sums &sums, u32 window, unsigned stage, bool defusing) {
    const u32 filter = dynamic_shared() + 16 * PIECES * PIECE_UNITS * stage;
    tile_sums chain = {};
    tile_sums &target = PIECES == 3 ? chain : sums;
    float probe = 0;
    if (DEFUSES && defusing) {
        add_finite_products(target, window, filter);
        mark_sums(sums, window, filter);
#pragma unroll
        for (int i = 0; i < PATCHES * SUMS && PIECES == 3; i++)
            if (is_finite(sums[i / SUMS][i % SUMS]))
                probe = probe_finite(probe, chain[i / SUMS][i % SUMS]);
    } else {
        add_products(target, window, filter);
    }
#pragma unroll
    for (int i = 0; i < PATCHES * SUMS && PIECES == 3; i++)
        sums[i / SUMS][i % SUMS] =
            fmaf(chain[i / SUMS][i % SUMS], UNSCALING, sums[i / SUMS][i % SUMS]);
    return probe != 0;
}

/* Adding zero keeps ptxas from holding a second copy of the sums. */
VOX_INLINE void roll(tile_sums &sums) {
    enum { KEPT = (S.slots - S.depth.outputs) * S.values };
#pragma unroll
    for (int patch = 0; patch < PATCHES; patch++)
#pragma unroll
        for (int i = 0; i < SUMS; i++) {
            const int value = i / 2, half = i % 2;
            sums[patch][sum_index(0, value, half)] =
                value < KEPT ? sums[patch][sum_index(S.depth.outputs, value, half)] + 0.0f : 0;
        }
}

/* A step that finishes a sum that is not finite is taken again, `defusing` from the first plane of
 * its window. That goes on, into the next item too, until a step's sums are all finite. */
VOX_INLINE void run_item(const rolling_argument &arg, feed &source, unsigned number,
                         bool &defusing) {
    const vox_conv &conv = arg.conv;
    work_item item = item_of(arg.walk, number);
    writer out;
    out.aim(item);
    tile_sums sums = {};
    bool is_inexact = NEEDS_TRUE_INF;
    u64 spoiled = 0; /* a bit for each step to recompute, counted from the last */
    int stale = 0;   /* stages that were asked for before the walk went back */
#pragma unroll 1
    for (int step = item.first; step < item.end; step++) {
        if constexpr (HAS_RESIDUAL) {
            if (step >= item.begin) out.fetch_residual(conv, step);
            if (PREFETCHES && step + 1 >= item.begin && step + 1 < item.end)
                out.prefetch_residual(conv, step + 1);
        }
        bool is_doubtful = false;
#pragma unroll 1
        for (int stage = -stale; stage < STEP_STAGES; stage++) {
            if (stage >= 0 && source_plane(conv, step, stage) != VOX_ZERO_SOURCE)
                is_inexact |= add_stage(sums, source.address(source.ready), stage, defusing);
            is_doubtful = source.advance(arg, DEFUSES && stage == STEP_STAGES - 1 &&
                                                  step >= item.begin && !finishes_finite(sums));
        }
        stale = 0;
        if (DEFUSES && is_doubtful && !defusing) {
            item.begin = step, item.first = max(step - WARM_UP, arg.walk.lowest);
            source.seek(number, item);
            step = item.first - 1, stale = feed::LEAD, defusing = true;
#pragma unroll
            for (int i = 0; i < PATCHES * SUMS; i++) sums[i / SUMS][i % SUMS] = 0;
        } else if (step >= item.begin) {
            defusing = is_doubtful;
            if (!RECOMPUTES || !is_inexact || finishes_finite(sums))
                out.store(conv, sums, step);
            else
                spoiled |= 1ULL << (item.end - 1 - step);
            __syncwarp();
        }
        roll(sums);
    }
    if constexpr (RECOMPUTES) {
#pragma unroll 1
        for (int step = item.end - 1; spoiled; step--, spoiled >>= 1)
            if (spoiled & 1) out.repair(conv, step);
        __syncwarp();
    }
}

extern "C" __global__ void __launch_bounds__(128 * S.warpgroups, 1)
    rolling(const __grid_constant__ rolling_argument arg) {
    const int warpgroup = __shfl_sync(~0u, (int)threadIdx.x / 128, 0);
    const unsigned first_item = warpgroup * gridDim.x + blockIdx.x;
    feed source;
    source.start(arg, warpgroup, first_item);
    if (S.packed) wait_for_previous_kernel();
#pragma unroll 1
    for (int i = 0; i < feed::LEAD; i++) {
        if (i == feed::LEAD - 1) load_filter(arg);
        source.advance(arg);
    }
    copy_commit();
    copy_wait<0>();
    fence_async_proxy();
    __syncthreads();
    bool defusing = false;
    for (unsigned i = first_item; i < arg.walk.items; i += gridDim.x * S.warpgroups)
        run_item(arg, source, i, defusing);
    copy_wait<0>();
}

#if PACKS
extern "C" __global__ void pack_filter(const __grid_constant__ rolling_argument arg) {
    let_next_kernel_start();
    const unsigned number = blockIdx.x * blockDim.x + threadIdx.x;
    if (number < FILTER_UNITS / PIECES) pack_unit(arg.conv, packed_slice(arg), number);
}
#endif
