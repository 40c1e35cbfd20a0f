/* The channel-wise filter gradient in plain multiply-adds. A thread keeps y's planes under way and
 * the sums of its part of the taps in registers. With SHORT_CHAINS, it carries those into totals
 * every few steps. */
#include "cuda/conv/chanwise/split.cuh"
#include "cuda/conv/chanwise/window.cuh"

struct tap_sums {
    sum_t at[CHANNELS][TAPS_D][PART_TAPS][TAPS_W] = {}, bias[CHANNELS] = {};

    __device__ __forceinline__ void add_to_bias(const sum_t (&plane)[TILE_H][TILE_W][CHANNELS]) {
#pragma unroll
        for (int c = 0; c < CHANNELS; c++) {
            sum_t sum = 0;
#pragma unroll
            for (int i = 0; i < TILE_H * TILE_W; i++) sum += plane[i / TILE_W][i % TILE_W][c];
            bias[c] += sum;
        }
    }

    __device__ __forceinline__ void carry_into(tap_sums &totals) {
#pragma unroll
        for (int c = 0; c < CHANNELS; c++) {
#pragma unroll
            for (int i = 0; i < TAPS_D * PART_TAPS * TAPS_W; i++) {
                const int td = i / (PART_TAPS * TAPS_W), th = i / TAPS_W % PART_TAPS,
                          tw = i % TAPS_W;
                carry(totals.at[c][td][th][tw], at[c][td][th][tw]);
            }
            if (HAS_BIAS_GRADIENT) carry(totals.bias[c], bias[c]);
        }
    }

    __device__ __forceinline__ void leave(const chanwise_argument &arg,
                                          const worker_place &worker) const {
#pragma unroll
        for (int c = 0; c < CHANNELS; c++) {
            const int first = (worker.channel + c) * ENTRIES;
#pragma unroll
            for (int i = 0; i < TAPS_D * PART_TAPS * TAPS_W; i++) {
                const int td = i / (PART_TAPS * TAPS_W), th = i / TAPS_W % PART_TAPS,
                          tw = i % TAPS_W;
                const int tap = (td * TAPS_H + worker.part * PART_TAPS + th) * TAPS_W + tw;
                worker_sum(arg, first + tap, worker.position) = at[c][td][th][tw];
            }
            if (HAS_BIAS_GRADIENT && worker.part == 0)
                worker_sum(arg, first + TAPS, worker.position) = bias[c];
        }
    }
};

CHANWISE_KERNEL(chanwise_direct_gradient) {
    let_next_kernel_start();
    const block_place block = place_block(arg);
    ring planes(arg, block);
    planes.start();

    const worker_place worker = place_worker(arg, threadIdx.x);
    const bool works = worker.part < PARTS && has_outputs(arg, block, worker);
    const window source(planes, worker);
    const row_reader<gradient_format, TILE_W, TILE_W, false> reader(
        arg.gradient, arg.conv.y, place_gradient(arg, block), worker.channel, worker.h, worker.w);

    slots y;
    tap_sums sums, totals;
    constexpr int CHAIN_STEPS = ceil_div(64, TILE_H * TILE_W * PLANES_OUT);
#pragma unroll 1
    for (int step = 0; step < planes.end; step++) {
        const u32 stage = planes.acquire(step);
        if (!works) continue;
        y.roll();
        const char *from = planes.gradient.plane(planes.gradient_plane(step));
#pragma unroll
        for (int h = 0; h < TILE_H; h++)
            reader.read(y.at[LAG][h], planes.gradient_in(stage), from, h);
        if (HAS_BIAS_GRADIENT) sums.add_to_bias(y.at[LAG]);
        source.for_each_term(stage, step, 0, worker.part, [&](const term &t, sum_t value) {
            sums.at[t.channel][t.td][t.th][t.tw] += value * y[t];
        });
        if (SHORT_CHAINS && ((step + 1) % CHAIN_STEPS == 0 || step + 1 == planes.end))
            sums.carry_into(totals);
    }
    __syncthreads();
    if (worker.part < PARTS) (SHORT_CHAINS ? totals : sums).leave(arg, worker);
    write_split(arg, block);
}
