/* The channel-wise filter gradient on tensor cores, for 16-bit types and stride 1. For each depth
 * and height of the filter a warp multiplies 16 columns of x by 8 columns of y, summing over rows.
 * The gradients of the taps along width are the sums of that 16 x 8 matrix's diagonals. */
#include "cuda/chanwise/band.cuh"
#include "cuda/chanwise/slice.cuh"

/* A warp's part of y's planes under way, oldest first. */
struct gradient_planes {
    u32 at[SLOTS][2 * STRIPS] = {};

    __device__ __forceinline__ void roll() {
#pragma unroll
        for (int i = 0; i < SLOTS * 2 * STRIPS; i++) {
            const int slot = i / (2 * STRIPS), j = i % (2 * STRIPS);
            at[slot][j] = slot < LAG ? at[slot + 1][j] : 0;
        }
    }

    /* An exponent of all ones carries into the sign's bit. */
    __device__ __forceinline__ bool are_finite() const {
        constexpr u32 ONE = IN_DTYPE == VOX_F16 ? 0x04000400 : 0x00800080, SIGNS = 0x80008000;
        u32 carries = 0;
#pragma unroll
        for (int i = 0; i < SLOTS * 2 * STRIPS; i++)
            carries |= (at[i / (2 * STRIPS)][i % (2 * STRIPS)] & (SIGNS - ONE)) + ONE;
        return !__any_sync(~0u, carries & SIGNS);
    }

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
#pragma unroll
        for (int i = 0; i < STRIPS * TAPS_H; i++) {
            const int strip = i / TAPS_H, th = i % TAPS_H;
            u32 x[4];
            load_matrices<true>(x, source.address(stage, step, th * axis_h().dilation, strip));
#pragma unroll
            for (int slot = 0; slot < SLOTS; slot++)
                mma_16x8x16(at[LAG - slot][th], x, y.at[slot] + 2 * strip);
        }
    }

    /* One depth's matrices at a time go through the warp's own piece of shared memory. */
    __device__ __forceinline__ void leave(const chanwise_arguments &a,
                                          const worker_place &worker) const {
        constexpr int PITCH = CHANWISE_MATRIX_PITCH;
        const int lane = threadIdx.x % 32, first = worker.channel * ENTRIES;
        float *matrices =
            &shared<float>(dynamic_shared() + a.out) + threadIdx.x / 32 * TAPS_H * PITCH;
#pragma unroll
        for (int td = 0; td < TAPS_D; td++) {
#pragma unroll
            for (int i = 0; i < 2 * TAPS_H; i++)
                *(float2 *)(matrices + i / 2 * PITCH + i % 2 * 64 + 2 * lane) =
                    make_float2(at[td][i / 2][i % 2 * 2], at[td][i / 2][i % 2 * 2 + 1]);
            __syncwarp();
#pragma unroll 1
            for (int tap = lane; tap < TAPS_H * TAPS_W; tap += 32) {
                const int column = source_format::MARGIN + tap % TAPS_W * axis_w().dilation;
                float sum = 0;
#pragma unroll
                for (int i = 0; i < 8; i++)
                    sum += matrices[tap / TAPS_W * PITCH + 8 * column + 9 * i];
                worker_sum(a, first + td * TAPS_H * TAPS_W + tap, worker.position) = sum;
            }
            __syncwarp();
        }
        if (!HAS_BIAS_GRADIENT) return;
        float sum = bias[0] + bias[1];
        sum += __shfl_xor_sync(~0u, sum, 1);
        sum += __shfl_xor_sync(~0u, sum, 2);
        if (lane == 0) worker_sum(a, first + TAPS, worker.position) = sum;
    }
};

CHANWISE_KERNEL(chanwise_banded_gradient) {
    let_next_kernel_start();
    const block_place block = place_block(a);
    ring planes(a, block);
    planes.start();

    const worker_place worker = place_worker(a, threadIdx.x / 32);
    const int lane = threadIdx.x % 32;
    const bool works = has_outputs(a, block, worker);
    const planar_tile<source_format> source(a.source, source_channel(worker.channel), worker,
                                            lane / 16 * 8 + lane % 8, lane & 8);
    const planar_tile<gradient_format> gradient(a.gradient, worker.channel, worker, lane % 16, 0);
    static_assert(!source_format::PIXEL == !gradient_format::PIXEL,
                  "x and y are staged in one order");

    gradient_planes y;
    products sums;
#pragma unroll 1
    for (int loaded = 0; loaded < planes.end + source.DELAY; loaded++) {
        const u32 stage = planes.acquire(loaded);
        const int step = loaded - source.DELAY;
        const auto move_data = [&] {
            if (loaded < planes.end) source.transpose(stage, loaded);
            if (loaded < block.steps) gradient.transpose(planes.gradient_in(stage), loaded);
        };
        if (!is_late(a)) move_data();
        if (works && step >= 0) {
            y.roll();
            if (step < block.steps) y.load(gradient.address(planes.gradient_in(stage), step, 0, 0));
            if (HAS_BIAS_GRADIENT) sums.add_to_bias(y.at[LAG]);
            if (!planes.is_padding(step) || !y.are_finite())
                sums.add_products(y, source, stage, step);
        }
        if (is_late(a)) move_data();
    }
    __syncthreads();
    sums.leave(a, worker);
    write_slice(a, block);
}
