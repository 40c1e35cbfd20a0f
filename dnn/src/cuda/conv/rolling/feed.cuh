/* Keeps a warpgroup's stages filled. It runs ahead of the products, across items. */
#ifndef VOX_CUDA_CONV_ROLLING_FEED_CUH
#define VOX_CUDA_CONV_ROLLING_FEED_CUH

#include "cuda/conv/rolling/tile.cuh"

struct feed {
    /* The calls of `advance` after which the first stage is ready. */
    enum { LEAD = window_loader::ASYNCHRONOUS ? S.stages : 2 };

    window_loader load;
    u32 ring;
    int barrier;
    unsigned ready; /* the stage that the products may read */
    /* The next request. */
    unsigned number, stage;
    int step;
    work_item item;
    const char *sample;
    bool aimed, in_frames, present;

    __device__ __forceinline__ void start(const rolling_argument &arg, int warpgroup,
                                          unsigned first_item) {
        load = {(int)threadIdx.x % 128};
        ring = dynamic_shared() + STAGES_START + warpgroup * S.stages * window_loader::BYTES;
        barrier = warpgroup + 1;
        ready = (2 * S.stages - LEAD) % S.stages;
        seek(first_item, item_of(arg.walk, first_item));
        sample = source_of(arg.conv).data; /* even a copy of nothing must be aligned */
        in_frames = present = false;
    }

    /* The item's first stage is ready after LEAD more calls of `advance`. */
    __device__ __forceinline__ void seek(unsigned its_number, const work_item &sought) {
        number = its_number, item = sought;
        step = item.first, stage = 0;
        aimed = false;
    }

    __device__ __forceinline__ u32 address(unsigned place) const {
        return ring + place * window_loader::BYTES;
    }

    __device__ __forceinline__ void request(const rolling_argument &arg, u32 to) {
        const vox_conv &conv = arg.conv;
        const int plane = source_plane(conv, step, stage);
        present = plane != VOX_ZERO_SOURCE && number < arg.walk.items;
        const bool frames = HAS_FRAMES && plane < 0;
        const vox_view &view = frames ? conv.frames : source_of(conv);
        const channel_range channels = slice_sources();
        if (present && (!aimed || (HAS_FRAMES && frames != in_frames))) {
            load.thread = (int)(opaque(threadIdx.x) % 128); /* keeps aim's terms out of registers */
            load.aim(view, item.row * S.height.inputs + S.height.origin,
                     item.column * S.width.inputs + S.width.origin, source_size(conv)[1],
                     source_size(conv)[2]);
            sample = view.data + IN_BYTES * view_offset(view, item.sample, channels.first, 0, 0, 0);
            aimed = true, in_frames = frames;
        }
        load.thread = (int)threadIdx.x % 128;
        const int before = (int)(stage % S.parts) * WINDOW.channels;
        const int depth = !present ? 0 : frames ? plane + conv.frame_count : plane;
        load.fetch(to, sample + IN_BYTES * view_offset(view, 0, before, depth, 0, 0),
                   view.stride[1], channels.count - before, present);

        if (++stage < STEP_STAGES) return;
        stage = 0;
        if (++step < item.end || number >= arg.walk.items) return;
        const unsigned next = number + gridDim.x * S.warpgroups;
        seek(next, item_of(arg.walk, next));
    }

    /* Gives up the ready stage, whose products are complete, and waits for the next. Tells whether
     * any of the warpgroup votes yes. */
    __device__ __forceinline__ bool advance(const rolling_argument &arg, bool vote = false) {
        const u32 freed = address(ready);
        ready = ready + 1 < S.stages ? ready + 1 : 0;
        if (S.stages == 1) barrier_sync(barrier, 128);
        if constexpr (window_loader::ASYNCHRONOUS) copy_wait<S.stages - 2>();
        /* The branch also keeps ptxas from waiting for the loads before the products. */
        operand_sizes unused;
        if (present) load.deposit(address(ready), unused);
        fence_async_proxy();
        if constexpr (DEFUSES)
            vote = barrier_any(barrier, 128, vote);
        else
            barrier_sync(barrier, 128);
        request(arg, freed);
        if (window_loader::ASYNCHRONOUS) copy_commit();
        return vote;
    }
};

#endif
