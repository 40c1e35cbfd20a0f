/* The channel-wise filter gradient on tensor cores, for 16-bit types and stride 1. For each depth
 * and height of the filter a warp multiplies 16 columns of x by 8 columns of y, summing over rows.
 * The gradients of the taps along width are the sums of that 16 x 8 matrix's diagonals. */
#include "cuda/conv/chanwise/band.cuh"
#include "cuda/conv/chanwise/split.cuh"

/* A warp's part of y. */
struct gradient_planes : planes_under_way<u32, 2 * STRIPS> {
    __device__ __forceinline__ void load(u32 address) {
#pragma unroll
        for (int strip = 0; strip < STRIPS; strip++)
            load_two_matrices<true>(at[LAG] + 2 * strip, address + 16 * strip);
    }
};

struct products {
    float at[TAPS_D][TAPS_H][4] = {};
    float bias[4] = {}; /* the product of ones with y */

    __device__ __forceinline__ void add_to_bias(const u32 *y) {
        constexpr u32 ONES = IN_DTYPE == VOX_F16 ? 0x3c003c00 : 0x3f803f80;
        const u32 ones[4] = {ONES, ONES, ONES, ONES};
#pragma unroll
        for (int strip = 0; strip < STRIPS; strip++) mma_16x8x16(bias, ones, y + 2 * strip);
    }

    __device__ __forceinline__ void add_products(const gradient_planes &y,
                                                 const planar_tile<source_format> &source,
                                                 u32 stage, int step) {
        const bool wrapped = (int)(threadIdx.x % 32 / 4) < source_format::MARGIN;
#pragma unroll
        for (int th = 0; th < TAPS_H; th++) {
            const u32 first = source.address(stage, step, th * axis_h().dilation, 0);
            u32 x[STRIPS + WRAPS][4];
#pragma unroll
            for (int i = 0; i < STRIPS + WRAPS; i++) load_matrices<true>(x[i], first + 16 * i);
#pragma unroll
            for (int strip = 0; strip < STRIPS; strip++) {
                if (WRAPS && wrapped)
                    x[strip][0] = x[strip + WRAPS][1], x[strip][2] = x[strip + WRAPS][3];
#pragma unroll
                for (int slot = 0; slot < SLOTS; slot++)
                    mma_16x8x16(at[LAG - slot][th], x[strip], y.at[slot] + 2 * strip);
            }
        }
    }

    /* One depth's matrices at a time go through the warp's own piece of shared memory, with each
     * diagonal in a row. */
    __device__ __forceinline__ void leave(const chanwise_argument &arg,
                                          const worker_place &worker) const {
        constexpr int PITCH = CHANWISE_MATRIX_PITCH;
        const int lane = threadIdx.x % 32, first = worker.channel * ENTRIES;
        float *diagonals =
            &shared<float>(dynamic_shared() + arg.out) + threadIdx.x / 32 * TAPS_H * PITCH;
#pragma unroll
        for (int td = 0; td < TAPS_D; td++) {
#pragma unroll
            for (int i = 0; i < 4 * TAPS_H; i++) {
                const int output = lane % 4 * 2 + i % 2;
                const u32 diagonal = column_at(lane / 4 + i % 4 / 2 * 8) - output;
                if (diagonal < reach(axis_w(), 1))
                    diagonals[i / 4 * PITCH + 8 * diagonal + output] = at[td][i / 4][i % 4];
            }
            __syncwarp();
#pragma unroll 2
            for (u32 tap = lane; tap < TAPS_H * TAPS_W; tap += 32) {
                float v[8];
                load_values<VOX_F32, 8>(v, (const char *)diagonals,
                                        tap / TAPS_W * PITCH +
                                            tap % TAPS_W * axis_w().dilation * 8);
                worker_sum(arg, first + td * TAPS_H * TAPS_W + tap, worker.position) =
                    v[0] + v[1] + (v[2] + v[3]) + (v[4] + v[5] + (v[6] + v[7]));
            }
            __syncwarp();
        }
        if (!HAS_BIAS_GRADIENT) return;
        float sum = bias[0] + bias[1];
        sum += __shfl_xor_sync(~0u, sum, 1);
        sum += __shfl_xor_sync(~0u, sum, 2);
        if (lane == 0) worker_sum(arg, first + TAPS, worker.position) = sum;
    }
};

CHANWISE_KERNEL(chanwise_banded_gradient) {
    let_next_kernel_start();
    const block_place block = place_block(arg);
    ring planes(arg, block);
    planes.start();

    const worker_place worker = place_worker(arg, threadIdx.x / 32);
    const int lane = threadIdx.x % 32;
    const bool works = has_outputs(arg, block, worker);
    const planar_tile<source_format> source(arg.source, source_channel(worker.channel), worker,
                                            lane / 16 * 8 + lane % 8, lane & 8);
    const planar_tile<gradient_format> gradient(arg.gradient, worker.channel, worker, lane % 16, 0);
    static_assert(!source_format::PIXEL == !gradient_format::PIXEL,
                  "x and y are staged in one order");

    gradient_planes y;
    products sums;
#pragma unroll 1
    for (int loaded = 0; loaded < planes.end + source.DELAY; loaded++) {
        const u32 stage = planes.acquire(loaded);
        const int step = loaded - source.DELAY;
        const auto move_data = [&] {
            source.transpose(stage, loaded);
            gradient.transpose(planes.gradient_in(stage), loaded);
        };
        if (!is_late()) move_data();
        if (works && step >= 0) {
            y.roll();
            y.load(gradient.address(planes.gradient_in(stage), step, 0, 0));
            if (HAS_BIAS_GRADIENT) sums.add_to_bias(y.at[LAG]);
            sums.add_products(y, source, stage, step);
        }
        if (is_late()) move_data();
    }
    __syncthreads();
    sums.leave(arg, worker);
    write_split(arg, block);
}
