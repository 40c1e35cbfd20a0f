/* The forward pass and the data gradient on Hopper's tensor cores, with a slice of the filter
 * resident in shared memory (shape.cuh). Each warpgroup walks its own tile along depth, stages each
 * source plane once, and adds it to all the output planes that it feeds, whose sums roll. While
 * one warpgroup loads and stores, the others keep the tensor cores busy. */
#include "cuda/rolling/feed.cuh"
#include "cuda/rolling/filter.cuh"
#include "cuda/rolling/writer.cuh"

/* Where a chunk lies for a patch's first cell, in units. */
VOX_INLINE int chunk_place(int chunk, int patch) {
    const vox_stage_item unit = chunk_unit(chunk);
    return vox_stage_place(
        window_loader::stage(), unit.octet, unit.row + patch / S.patches * 8 * S.height.inputs,
        unit.column + cell_column(patch % S.patches, 0) * (S.width.inputs / WINDOW.fold));
}

/* Adding to the lower word alone saves the carry. */
VOX_INLINE u64 descriptor_plus(u64 descriptor, u32 change) {
    return descriptor >> 32 << 32 | ((u32)descriptor + change);
}

/* Starts to add the products of one piece of the window and one of the filter. */
VOX_INLINE void start_products(tile_sums &sums, u32 window, u32 filter) {
    const u64 a =
        matrix_descriptor(window, 0, 16 * S.height.inputs * WINDOW.row_pitch << WINDOW.swizzle,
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

/* The smallest products come first, so that the tensor core's truncation costs them nothing. */
VOX_INLINE void add_products(tile_sums &sums, u32 window, u32 filter) {
    enum { WINDOW_PIECES = 0x210100, FILTER_PIECES = 0x012010 }; /* a digit for each product */
    pin<PATCHES * SUMS>(sums[0]);
#pragma unroll 1
    for (int product = PIECES * (PIECES + 1) / 2 - 1; product >= 0; product--) {
        wgmma_fence();
        start_products(sums, window + 16 * WINDOW.piece_pitch * (WINDOW_PIECES >> 4 * product & 3),
                       filter + 16 * PIECE_UNITS * (FILTER_PIECES >> 4 * product & 3));
        wgmma_commit();
    }
    wgmma_wait<0>();
    pin<PATCHES * SUMS>(sums[0]);
}

/* For f32 accuracy, only one stage's terms are added inside the tensor core. */
VOX_INLINE void add_stage(tile_sums &sums, u32 window, unsigned stage) {
    const u32 filter = dynamic_shared() + 16 * PIECES * PIECE_UNITS * stage;
    if constexpr (PIECES < 3) {
        add_products(sums, window, filter);
    } else {
        tile_sums own = {};
        add_products(own, window, filter);
#pragma unroll
        for (int i = 0; i < PATCHES * SUMS; i++)
            sums[i / SUMS][i % SUMS] += own[i / SUMS][i % SUMS];
    }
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

VOX_INLINE void run_item(const rolling_argument &argument, feed &source, unsigned number) {
    const vox_conv &conv = argument.conv;
    const work_item item = item_of(argument.walk, number);
    writer out;
    out.aim(item);
    tile_sums sums = {};
    u64 spoiled = 0; /* a bit for each step with a sum that is not finite */
#pragma unroll 1
    for (int step = item.first; step < item.end; step++) {
        if constexpr (HAS_RESIDUAL) {
            if (step >= item.begin) out.fetch_residual(conv, step);
            if (PREFETCHES && step + 1 >= item.begin && step + 1 < item.end)
                out.prefetch_residual(conv, step + 1);
        }
#pragma unroll 1
        for (unsigned stage = 0; stage < STEP_STAGES; stage++) {
            if (source_plane(conv, step, stage) != VOX_ZERO_SOURCE)
                add_stage(sums, source.address(source.ready), stage);
            source.advance(argument);
        }
        if (step >= item.begin) {
            if (!S.repairs || finishes_finite(sums))
                out.store(conv, sums, step);
            else
                spoiled |= 1ULL << (step - item.begin);
            __syncwarp();
        }
        roll(sums);
    }
    if constexpr (S.repairs) {
#pragma unroll 1
        for (int step = item.begin; spoiled; step++, spoiled >>= 1)
            if (spoiled & 1) out.repair(conv, step);
        __syncwarp();
    }
}

extern "C" __global__ void __launch_bounds__(128 * S.warpgroups, 1)
    rolling(const __grid_constant__ rolling_argument argument) {
    const int warpgroup = __shfl_sync(~0u, (int)threadIdx.x / 128, 0);
    const unsigned first_item = warpgroup * gridDim.x + blockIdx.x;
    feed source;
    source.start(argument, warpgroup, first_item);
    if (S.packed) wait_for_previous_kernel();
#pragma unroll 1
    for (int i = 0; i < feed::LEAD; i++) {
        if (i == feed::LEAD - 1) load_filter(argument);
        source.advance(argument);
    }
    copy_commit();
    copy_wait<0>();
    fence_async_proxy();
    __syncthreads();
    for (unsigned i = first_item; i < argument.walk.items; i += gridDim.x * S.warpgroups)
        run_item(argument, source, i);
    copy_wait<0>();
}

#if PACKS
extern "C" __global__ void pack_filter(const __grid_constant__ rolling_argument argument) {
    let_next_kernel_start();
    const unsigned number = blockIdx.x * blockDim.x + threadIdx.x;
    if (number < FILTER_UNITS / PIECES) pack_unit(argument.conv, packed_slice(argument), number);
}
#endif
