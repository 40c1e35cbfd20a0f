/* Implicit GEMM with all geometry at run time; argument.cuh names its matrices. A block makes a
 * tile of ROWS by COLUMNS sums from split blockIdx.y of the terms, TILE_K terms at a time, through
 * a ring of STAGES pairs of tiles in shared memory. The constants are those of define_kernel in
 * algorithm.c. */
#include "cuda/conv/inplace_matmul/operand.cuh"

#if ENGINE == 0
#include "cuda/conv/inplace_matmul/scalar_engine.cuh"
#elif ENGINE == 1
#include "cuda/conv/inplace_matmul/tensor_engine.cuh"
#elif ENGINE == 2
#include "cuda/conv/inplace_matmul/table_engine.cuh"
#else
#include "cuda/conv/inplace_matmul/mitchell_engine.cuh"
#endif

enum {
    SUMS_BIAS = IS_FILTER_GRADIENT && BIAS_DTYPE != VOX_ABSENT,
    STAGE_BYTES = image_tile::BYTES + factor_tile::BYTES,
    CHUNK_STEPS =
        THREADS / TILE_K, /* steps whose terms are worked out at once, one by each thread */
    RESULT_PITCH = TARGET_ALONG_ROWS ? ROWS + 2 : COLUMNS + 1,
};

struct destination {
    index_t target, residual;
    int exists;
};

struct shared_memory {
#if ENGINE >= 2
    unsigned char table[VOX_TABLE_BYTES];
#endif
    destination destinations[ROWS];
    union {
        struct {
            __align__(16) char stages[STAGES * STAGE_BYTES];
            share rows[ROWS], terms[2 * THREADS];
            index_t factor_offsets[2 * THREADS];
        } loop; /* NVRTC 12.6 and before refuse it without a name */
        sum_t results[RESULT_PITCH * (TARGET_ALONG_ROWS ? COLUMNS : ROWS)];
    };
};

static_assert(sizeof(shared_memory) <= SHARED_BYTES && ROWS <= THREADS && COLUMNS <= THREADS);

VOX_INLINE shared_memory &shared() { return *(shared_memory *)dynamic_shared_memory; }

struct tile {
    int group, column, phase[3];
    index_t row;
};

/* With FLUSH_STEPS, short sums are moved into totals, and what that rounds off stays behind. */
struct accumulators {
    sum_t sums[SUMS], totals[FLUSH_STEPS ? SUMS : 1];
    double bias;
};

VOX_INLINE void flush(accumulators &kept) {
#pragma unroll
    for (int i = 0; i < (FLUSH_STEPS ? SUMS : 0); i++) carry(kept.totals[i], kept.sums[i]);
}

/* Neighbouring blocks read the same part of the image. */
VOX_INLINE tile tile_of_block(const matmul_argument &arg) {
    index_t number = (index_t)arg.first_block + blockIdx.x;
    tile t = {};
    t.column = take_digit(number, arg.column_tiles) * COLUMNS;
#pragma unroll
    for (int axis = 2; axis >= 0 && IS_DATA_GRADIENT; axis--)
        t.phase[axis] = take_digit(number, arg.phases[axis]);
    t.group = arg.conv.groups == 1 ? 0 : (int)(number / (index_t)arg.row_tiles);
    t.row = (number - t.group * (index_t)arg.row_tiles) * ROWS;
    return t;
}

VOX_INLINE void describe_term(const matmul_argument &arg, const walk *walks, index_t number,
                              bool exists, int slot) {
    const place p = IS_FILTER_GRADIENT ? pixel_at(arg, number) : tap_at(arg.conv, walks, number);
    share s = share_of<!IS_FILTER_GRADIENT>(arg.conv, walks, p);
    if (!exists) s.at[1] = OUTSIDE;
    shared().loop.terms[slot] = s;
    shared().loop.factor_offsets[slot] = factor_offset(arg.conv, walks, p);
}

VOX_INLINE void add_to_bias(accumulators &kept, u32 factor) {
    if (threadIdx.x >= COLUMNS) return;
    sum_t sum = 0, value;
#pragma unroll 8
    for (int term = 0; term < TILE_K; term++) {
        factor_tile::read<1>(&value, factor, threadIdx.x, term);
        sum += value;
    }
    kept.bias += sum;
}

/* Adds this block's split of the terms that `walks` gives. shared().loop.rows must be written. */
VOX_INLINE void add_terms(const matmul_argument &arg, const tile &t, const walk *walks,
                          accumulators &kept) {
    const vox_conv &conv = arg.conv;
    index_t terms = IS_FILTER_GRADIENT ? conv.batch : image_channels(conv);
#pragma unroll
    for (int axis = 0; axis < 3; axis++)
        terms *= IS_FILTER_GRADIENT ? conv.out[axis] : walks[axis].count;
    const index_t all_steps = (terms + TILE_K - 1) / TILE_K;
    const index_t share_steps = SPLIT ? (all_steps + gridDim.y - 1) / gridDim.y : all_steps;
    const index_t first_step = SPLIT ? min(blockIdx.y * share_steps, all_steps) : 0;
    const signed_index_t steps = min(share_steps, all_steps - first_step);

    const i64 channel = (i64)t.group * image_channels(conv);
    const char *image = opaque(image_of(conv).data + channel * image_of(conv).stride[1] * IN_BYTES);
    const char *frames = conv.frames.data + channel * conv.frames.stride[1] * IN_BYTES;
    const i64 column_stride = factor_of(conv).stride[PASS != VOX_FORWARD];
    const i64 group_stride = IS_FILTER_GRADIENT ? conv.k * column_stride : conv.w_group_stride;
    const char *factor = opaque(factor_of(conv).data +
                                (t.group * group_stride + t.column * column_stride) * IN_BYTES);

    const u32 ring = (u32)__cvta_generic_to_shared(shared().loop.stages);
    u32 filling = ring, ready = ring + STAGE_BYTES;
    const bool sums_bias = SUMS_BIAS && t.row == 0;
    image_tile next_image;
    factor_tile next_factor;
    for (signed_index_t ahead = 0; ahead < steps + STAGES - 1; ahead++) {
        const bool fetches = ahead < steps, multiplies = ahead >= STAGES - 1;
        const index_t first_term = (first_step + ahead) * TILE_K;
        const int slot = (int)((index_t)ahead % (2 * CHUNK_STEPS)) * TILE_K;
        if (fetches && slot % THREADS == 0)
            describe_term(arg, walks, first_term + threadIdx.x, first_term + threadIdx.x < terms,
                          slot + threadIdx.x);
#if __CUDA_ARCH__ >= 800
        copy_wait<STAGES - 2>();
#endif
        /* The stage to multiply has arrived, and the one to fill has been multiplied. */
#if ENGINE >= 2
        if (sums_bias && multiplies) { /* before prepare_step cuts the elements short */
            __syncthreads();
            add_to_bias(kept, ready + image_tile::BYTES);
            __syncthreads();
        }
        const bool extreme =
            __syncthreads_or(multiplies && prepare_step(ready, ready + image_tile::BYTES));
#else
        __syncthreads();
#endif
        if (fetches) {
            const int left = (int)min(terms - first_term, (index_t)TILE_K);
            next_image.fetch(filling, [&](int row, int term) {
                return locate(conv, image, frames, shared().loop.rows[row],
                              shared().loop.terms[slot + term]);
            });
            next_factor.fetch(filling + image_tile::BYTES, [&](int column, int term) {
                const index_t offset =
                    column * (index_t)column_stride + shared().loop.factor_offsets[slot + term];
                return element{factor + (i64)(signed_index_t)offset * IN_BYTES,
                               term < left && column < arg.columns - t.column};
            });
        }
#if __CUDA_ARCH__ >= 800
        copy_commit();
#endif
        if (multiplies) {
#if ENGINE >= 2
            if (extreme)
                multiply_extreme(kept.sums, ready, ready + image_tile::BYTES);
            else
                multiply_ordinary(kept.sums, ready, ready + image_tile::BYTES);
#else
            multiply(kept.sums, ready, ready + image_tile::BYTES);
            if (sums_bias) add_to_bias(kept, ready + image_tile::BYTES);
#endif
            if (FLUSH_STEPS && (index_t)ahead % (FLUSH_STEPS + !FLUSH_STEPS) == 0) flush(kept);
        }
        if (fetches) {
            next_image.deposit(filling);
            next_factor.deposit(filling + image_tile::BYTES);
        }
        filling = ready;
        ready = ready == ring + (STAGES - 1) * STAGE_BYTES ? ring : ready + STAGE_BYTES;
    }
    __syncthreads();
}

/* In a data gradient, an element that the padding copies also gets the gradient of each copy.
 * Positions in the padding come one after another, after OWN for the elements' own positions. */
enum : int { OWN = 0, NO_MORE = OUTSIDE };

/* The next position that copies some row of the block. `mine` is this thread's row's index. */
VOX_INLINE int next_copy(const vox_conv &conv, int axis, int position, int mine) {
    if (!IS_DATA_GRADIENT || !padding_of(axis)) return NO_MORE;
    const int last = (conv.out[axis] - 1) * conv.stride[axis] +
                     (conv.taps[axis] - 1) * conv.dilation[axis] - conv.pad[axis];
    for (position = position == OWN ? -conv.pad[axis] : position + 1;; position++) {
        if (position == 0) position = conv.in[axis];
        if (position > last) return NO_MORE;
        if (__syncthreads_or(vox_padded_source(position, 0, conv.in[axis], padding_of(axis)) ==
                             mine))
            return position;
    }
}

VOX_INLINE void add_all_terms(const matmul_argument &arg, const tile &t, accumulators &kept) {
    const vox_conv &conv = arg.conv;
    walk walks[3];
#pragma unroll
    for (int axis = 0; axis < 3; axis++) walks[axis] = forward_walk(conv, axis);

    /* Each thread describes one row. Those past the end repeat row 0, and are not stored. */
    bool exists = threadIdx.x < ROWS && t.row + threadIdx.x < (index_t)arg.rows;
    const index_t number = exists ? t.row + threadIdx.x : 0;
    const place row = IS_FILTER_GRADIENT ? tap_at(conv, walks, number) : pixel_at(arg, number);
    place output = row;
#pragma unroll
    for (int axis = 0; axis < 3 && IS_DATA_GRADIENT; axis++) {
        output.at[axis] = row.at[axis] * conv.stride[axis] + t.phase[axis];
        exists &= (u32)output.at[axis] < (u32)conv.in[axis];
    }
    if (threadIdx.x < ROWS)
        shared().destinations[threadIdx.x] = {offset_in(arg.target, IS_FILTER_GRADIENT, output),
                                              offset_in(conv.residual, IS_FILTER_GRADIENT, output),
                                              exists};

    int at[3];
    for (at[0] = OWN; at[0] != NO_MORE; at[0] = next_copy(conv, 0, at[0], output.at[0]))
        for (at[1] = OWN; at[1] != NO_MORE; at[1] = next_copy(conv, 1, at[1], output.at[1]))
            for (at[2] = OWN; at[2] != NO_MORE; at[2] = next_copy(conv, 2, at[2], output.at[2])) {
                bool takes_part = true;
#pragma unroll
                for (int axis = 0; axis < 3 && IS_DATA_GRADIENT; axis++) {
                    const bool own = !padding_of(axis) || at[axis] == OWN;
                    walks[axis] = own ? backward_walk(conv, axis, t.phase[axis])
                                      : padding_walk(conv, axis, at[axis]);
                    takes_part &= own || vox_padded_source(at[axis], 0, conv.in[axis],
                                                           padding_of(axis)) == output.at[axis];
                }
                share s = share_of<IS_FILTER_GRADIENT>(conv, walks, row);
                if (!takes_part) s.at[0] = OUTSIDE;
                if (threadIdx.x < ROWS) shared().loop.rows[threadIdx.x] = s;
                add_terms(arg, t, walks, kept);
            }
}

VOX_INLINE sum_t &result_at(int row, int column) {
    return shared()
        .results[TARGET_ALONG_ROWS ? column * RESULT_PITCH + row : row * RESULT_PITCH + column];
}

/* Takes the sums through shared memory, so that adjacent threads store adjacent outputs. */
VOX_INLINE void store_tile(const matmul_argument &arg, const tile &t, const accumulators &kept) {
    enum {
        RUN = TARGET_ALONG_ROWS ? ROWS : COLUMNS,
        RUNS = ROWS * COLUMNS / RUN,
        AXIS = !IS_FILTER_GRADIENT
    };
    enum { TARGET_DTYPE = SPLIT ? SUM_DTYPE : OUT_DTYPE };
    const vox_conv &conv = arg.conv;
#pragma unroll
    for (int i = 0; i < SUMS; i++)
        result_at(row_of_sum(i), column_of_sum(i)) =
            FLUSH_STEPS ? kept.totals[i] + kept.sums[i] : kept.sums[i];
    __syncthreads();

    char *target =
        arg.target.data + (blockIdx.y * arg.split_stride + t.group * arg.target_group_stride +
                           t.column * arg.target.stride[AXIS]) *
                              bytes_of(TARGET_DTYPE);
    const char *residual =
        conv.residual.data +
        (t.group * conv.residual_group_stride + t.column * conv.residual.stride[AXIS]) * OUT_BYTES;
    const int along = threadIdx.x % RUN;
    if (threadIdx.x >= THREADS / RUN * RUN) return;
#pragma unroll 4
    for (int across = threadIdx.x / RUN; across < RUNS; across += THREADS / RUN) {
        const int row = TARGET_ALONG_ROWS ? along : across,
                  column = TARGET_ALONG_ROWS ? across : along;
        const destination to = shared().destinations[row];
        sum_t sum = result_at(row, column);
        if (!to.exists || column >= arg.columns - t.column) continue;
        if (!SPLIT) {
            const signed_index_t offset =
                to.residual + column * (index_t)conv.residual.stride[AXIS];
            sum = finish(conv, sum,
                         load_channel_terms(conv, t.group * arg.columns + t.column + column),
                         HAS_RESIDUAL ? load_value<OUT_DTYPE>(residual, offset) : 0);
        }
        store_values<TARGET_DTYPE, 1>(
            target, (signed_index_t)(to.target + column * (index_t)arg.target.stride[AXIS]), &sum);
    }
}

VOX_INLINE void store_bias_gradient(const matmul_argument &arg, const tile &t, sum_t sum) {
    if (t.row != 0 || threadIdx.x >= COLUMNS || (int)threadIdx.x >= arg.columns - t.column) return;
    const i64 k = t.group * arg.columns + t.column + threadIdx.x;
    if (SPLIT)
        store_values<SUM_DTYPE, 1>(
            arg.target.data, arg.bias_offset + (i64)blockIdx.y * arg.conv.groups * arg.columns + k,
            &sum);
    else
        store_values<BIAS_DTYPE, 1>(arg.conv.bias.data, k * arg.conv.bias.stride[1], &sum);
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
    inplace_matmul(const __grid_constant__ matmul_argument arg) {
    if (SPLIT) let_next_kernel_start();
#if ENGINE >= 2
    bring_table();
#endif
    const tile t = tile_of_block(arg);
    accumulators kept = {};
    add_all_terms(arg, t, kept);
    if (SUMS_BIAS) store_bias_gradient(arg, t, (sum_t)kept.bias);
    store_tile(arg, t, kept);
}
