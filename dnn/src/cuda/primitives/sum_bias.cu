/* Split blockIdx.y of a bias gradient's partial sums, from its share of y.
 *
 * Constants: VECTOR, the elements in a load; ACROSS, whether those are channels and not pixels; and
 * LANES, how many of a warp's differ in channel. */
#include "cuda/device/element.cuh"
#include "cuda/primitives/reduce.cuh"

enum {
    THREADS = VOX_REDUCE_THREADS,
    WARPS = THREADS / 32,
    CHANNELS = ACROSS ? VECTOR : 1, /* of a thread */
    PIXELS = VECTOR / CHANNELS,     /* in a load */
    STEP = 32 / LANES * PIXELS,     /* from one of a thread's loads to the next */
};

VOX_INLINE void add_piece(double *totals, const char *data, const vox_bias_rows &y, u64 piece) {
    const i64 first =
        piece % y.row_pieces * (VOX_BIAS_LOADS * STEP) + threadIdx.x % 32 / LANES * PIXELS;
    const u64 row = piece / y.row_pieces;
    i64 offset = first * y.stride[4];
    if (row > 0) {
        const u64 plane = row / y.size[3];
        offset += plane / y.size[2] * y.stride[0] + plane % y.size[2] * y.stride[2] +
                  row % y.size[3] * y.stride[3];
    }
    u32 words[VOX_BIAS_LOADS][words_of(IN_DTYPE, VECTOR)] = {};
#pragma unroll
    for (int i = 0; i < VOX_BIAS_LOADS; i++)
        if (first + i * STEP < y.size[4])
            load_words<IN_BYTES * VECTOR>(words[i],
                                          data + (offset + i * STEP * y.stride[4]) * IN_BYTES);
#pragma unroll
    for (int j = 0; j < VECTOR; j++) {
        sum_t sum = 0;
#pragma unroll
        for (int i = 0; i < VOX_BIAS_LOADS; i++) sum += unpack<IN_DTYPE>(words[i], j);
        totals[j % CHANNELS] += sum;
    }
}

extern "C" __global__ void __launch_bounds__(THREADS)
    sum_bias(const __grid_constant__ vox_reduce_argument a) {
    const vox_bias_rows &y = a.shape.bias_rows;
    const i64 first_k = (i64)blockIdx.x * LANES * CHANNELS,
              k = first_k + threadIdx.x % LANES * CHANNELS;
    double totals[CHANNELS] = {};
    for (i64 piece = blockIdx.y * WARPS + threadIdx.x / 32; piece < y.pieces && k < y.size[1];
         piece += gridDim.y * WARPS)
        add_piece(totals, a.conv.y.data + k * y.stride[1] * IN_BYTES, y, piece);

    double *shared = (double *)shared_pointer(dynamic_shared());
#pragma unroll
    for (int i = 0; i < CHANNELS; i++) {
        for (int step = 16; step >= LANES; step /= 2)
            totals[i] += __shfl_xor_sync(~0u, totals[i], step);
        shared[threadIdx.x * CHANNELS + i] = totals[i];
    }
    __syncthreads();
    if (threadIdx.x >= LANES * CHANNELS || first_k + threadIdx.x >= y.size[1]) return;
    double total = 0;
    for (int warp = 0; warp < WARPS; warp++) total += shared[warp * 32 * CHANNELS + threadIdx.x];
    ((sum_t *)
         a.sums)[a.shape.partials.bias_offset + blockIdx.y * y.size[1] + first_k + threadIdx.x] =
        (sum_t)total;
}
