/* Adds splits of partial sums and finishes them. A column is VECTOR adjacent sums. `ways` threads
 * take every `ways`th split of it each, and the first of them adds their results in turn.
 *
 * Constants: VECTOR; ORDER, whose octal digits are the axes from the innermost (5: the group); and
 * RECOMPUTES, as in vox_partials.
 */
#include "cuda/device/exact.cuh"
#include "cuda/primitives/reduce.cuh"

enum { THREADS = VOX_REDUCE_THREADS };

VOX_INLINE constexpr int axis_at(int place) { return ORDER >> 3 * place & 7; }

/* Leaves each column's total in the thread of its first way. */
template <int COUNT> VOX_INLINE void add_ways(sum_t *sum, int ways) {
    if (ways == 1) return;
    sum_t *shared = (sum_t *)shared_pointer(dynamic_shared());
    const int columns = THREADS / ways;
#pragma unroll
    for (int i = 0; i < COUNT; i++) shared[i * THREADS + threadIdx.x] = sum[i];
    __syncthreads();
    for (int way = 1; way < ways && (int)threadIdx.x < columns; way++)
#pragma unroll
        for (int i = 0; i < COUNT; i++) sum[i] += shared[i * THREADS + way * columns + threadIdx.x];
}

/* Adds splits `first`, `first + step` and so on, with several loads in flight. */
template <int COUNT>
VOX_INLINE void add_splits(sum_t *sum, const void *sums, i64 offset, i64 stride, int first,
                           int step, int splits) {
    enum { AHEAD = 8 };
    for (int split = first; split < splits; split += AHEAD * step) {
        sum_t part[AHEAD][COUNT] = {};
#pragma unroll
        for (int j = 0; j < AHEAD; j++)
            if (split + j * step < splits)
                load_values<SUM_DTYPE, COUNT>(part[j], (const char *)sums,
                                              offset + (split + j * step) * stride);
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            sum[i] += part[0][i] + part[1][i] + (part[2][i] + part[3][i]) +
                      (part[4][i] + part[5][i] + (part[6][i] + part[7][i]));
    }
}

template <typename Index> VOX_INLINE void locate(int *at, Index column, const unsigned *size) {
#pragma unroll
    for (int place = 0; place < VOX_REDUCE_AXES; place++) {
        at[axis_at(place)] = (int)(column % size[place]) * (place == 0 ? VECTOR : 1);
        column /= size[place];
    }
}

VOX_INLINE void finish_bias_gradient(const vox_reduce_argument &a, unsigned block) {
    enum { WAYS = 32, COLUMNS = THREADS / WAYS };
    const vox_partials &partials = a.shape.partials;
    const int channels = a.conv.groups * a.conv.k;
    const i64 k = (i64)block * COLUMNS + threadIdx.x % COLUMNS;
    sum_t sum = 0;
    wait_for_previous_kernel();
    if (k < channels)
        add_splits<1>(&sum, a.sums, partials.bias_offset + k, channels, threadIdx.x / COLUMNS, WAYS,
                      partials.bias_splits);
    add_ways<1>(&sum, WAYS);
    if (k < channels && threadIdx.x < COLUMNS)
        store_values<BIAS_DTYPE, 1>(a.conv.bias.data, k * a.conv.bias.stride[1], &sum);
}

extern "C" __global__ void __launch_bounds__(THREADS, RECOMPUTES ? 3 : 0)
    reduce(const __grid_constant__ vox_reduce_argument a) {
    const vox_reduce_shape &shape = a.shape;
    let_next_kernel_start();
    if (PASS == VOX_BACKWARD_FILTER && BIAS_DTYPE && blockIdx.x >= shape.output_blocks)
        return finish_bias_gradient(a, blockIdx.x - shape.output_blocks);

    const int columns = THREADS / shape.ways, way = threadIdx.x / columns;
    const i64 column = (i64)blockIdx.x * columns + threadIdx.x % columns;
    int at[VOX_REDUCE_AXES];
    if (shape.columns >> 32)
        locate(at, (u64)column, shape.size);
    else
        locate(at, (u32)column, shape.size);
    i64 offset = at[5] * shape.partials.group_stride;
#pragma unroll
    for (int axis = 0; axis < 5; axis++) offset += at[axis] * shape.partials.stride[axis];

    sum_t sum[VECTOR] = {};
    wait_for_previous_kernel();
    if (column < shape.columns)
        add_splits<VECTOR>(sum, a.sums, offset, shape.partials.split_stride, way, shape.ways,
                           shape.partials.splits);
    add_ways<VECTOR>(sum, shape.ways);
    if (way > 0 || column >= shape.columns) return;
    u32 doubtful = 0;
#pragma unroll
    for (int i = 0; i < VECTOR; i++, at[axis_at(0)]++)
        if (RECOMPUTES && sum[i] > 0x1.fffffep127F)
            doubtful |= 1u << VECTOR - 1 - i;
        else
            store_sum(a.conv, sum[i], at[5], at[0], at[1], at[2], at[3], at[4]);
#pragma unroll 1
    for (; doubtful; doubtful >>= 1) {
        at[axis_at(0)]--;
        if (doubtful & 1) store_exact(a.conv, at[5], at[0], at[1], at[2], at[3], at[4]);
    }
}
