/* A thread's place and its elements. Constants: SHAPE, a norm_shape; KIND, BACKWARD and FROZEN; and
 * those of activation.cuh. */
#ifndef VOX_CUDA_NORM_TILE_CUH
#define VOX_CUDA_NORM_TILE_CUH

#include "cuda/device/activation.cuh"
#include "cuda/norm/argument.cuh"

VOX_INLINE constexpr norm_shape shape() { return {SHAPE}; }

enum {
    CHANNELS = shape().channels,
    POSITIONS = shape().positions,
    CHANNEL_LANES = shape().channel_lanes,
    POSITION_LANES = NORM_THREADS / CHANNEL_LANES,
    /* Threads from one lane to the next. */
    CHANNEL_STEP = shape().channels_last ? 1 : POSITION_LANES,
    POSITION_STEP = shape().channels_last ? CHANNEL_LANES : 1,
    BY_VOXEL = KIND >= VOX_CHANNEL_NORM,
};

VOX_INLINE constexpr bool has(int role) { return shape().dtype[role] != VOX_ABSENT; }

VOX_INLINE int channel_lane() { return threadIdx.x / CHANNEL_STEP % CHANNEL_LANES; }
VOX_INLINE int position_lane() { return threadIdx.x / POSITION_STEP % POSITION_LANES; }

#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)

/* Some channels or positions, or one of each, at a thread's place. */
template <int C, int P> struct values { sum_t at[C][P]; };
typedef values<CHANNELS, POSITIONS> tile;
typedef values<CHANNELS, 1> by_channel;
typedef values<1, POSITIONS> by_position;

VOX_INLINE i64 offset_of(const vox_norm_job &job, int role, vox_spot at) {
    const i64 *stride = job.operand[role].stride;
    if (!shape().is_one_line) return vox_norm_offset(&job, role, at.n, at.c, at.position);
    return at.n * stride[0] + at.c * stride[1] + at.position * stride[4];
}

/* `usual` everywhere if there is no such operand. */
template <int ROLE, int C, int P>
VOX_INLINE values<C, P> load(const vox_norm_job &job, vox_spot at, sum_t usual = 0) {
    enum { DTYPE = shape().dtype[ROLE], ACCESS = shape().access[ROLE] };
    const vox_view &view = job.operand[ROLE];
    const i64 offset = offset_of(job, ROLE, at);
    values<C, P> v;
    if (!has(ROLE)) {
        EACH(c, C) EACH(p, P) v.at[c][p] = usual;
    } else if (ACCESS == NORM_BY_POSITIONS) {
        EACH(c, C) load_values<DTYPE, P>(v.at[c], view.data, offset + c * view.stride[1]);
    } else {
        EACH(p, P) {
            sum_t column[C];
            const i64 first = offset + p * view.stride[4];
            if (ACCESS == NORM_BY_CHANNELS) load_values<DTYPE, C>(column, view.data, first);
            EACH(c, C)
            v.at[c][p] = ACCESS == NORM_BY_CHANNELS
                             ? column[c]
                             : load_value<DTYPE>(view.data, first + c * view.stride[1]);
        }
    }
    return v;
}

template <int ROLE> VOX_INLINE tile load_tile(const vox_norm_job &job, vox_spot at) {
    return load<ROLE, CHANNELS, POSITIONS>(job, at);
}

template <int ROLE, int C, int P>
VOX_INLINE void store(const vox_norm_job &job, vox_spot at, const values<C, P> &v) {
    enum { DTYPE = shape().dtype[ROLE], ACCESS = shape().access[ROLE] };
    if (!has(ROLE)) return;
    const vox_view &view = job.operand[ROLE];
    const i64 offset = offset_of(job, ROLE, at);
    if (ACCESS == NORM_BY_POSITIONS) {
        EACH(c, C) store_values<DTYPE, P>(view.data, offset + c * view.stride[1], v.at[c]);
        return;
    }
    EACH(p, P) {
        sum_t column[C];
        const i64 first = offset + p * view.stride[4];
        EACH(c, C) {
            column[c] = v.at[c][p];
            if (ACCESS == NORM_SINGLY)
                store_values<DTYPE, 1>(view.data, first + c * view.stride[1], &column[c]);
        }
        if (ACCESS == NORM_BY_CHANNELS) store_values<DTYPE, C>(view.data, first, column);
    }
}

/* Gives each of LANES threads, STEP apart, the same total. The whole block calls it. */
template <int LANES, int STEP, int COUNT, typename T> VOX_INLINE void add_lanes(T *sums) {
    enum {
        IN_WARP = STEP >= 32           ? 1
                  : LANES * STEP <= 32 ? LANES
                                       : 32 / STEP,
        SPAN = IN_WARP * STEP
    };
    EACH(i, COUNT) {
#pragma unroll
        for (int distance = STEP; distance < SPAN; distance *= 2)
            sums[i] += __shfl_xor_sync(~0u, sums[i], distance);
    }
    if (IN_WARP == LANES) return;
    T *shared = (T *)shared_pointer(dynamic_shared());
    const int first = threadIdx.x - threadIdx.x / SPAN % (LANES / IN_WARP) * SPAN;
    EACH(i, COUNT) shared[i * NORM_THREADS + threadIdx.x] = sums[i];
    __syncthreads();
    EACH(i, COUNT) {
        sums[i] = 0;
#pragma unroll 8
        for (int lane = 0; lane < LANES / IN_WARP; lane++)
            sums[i] += shared[i * NORM_THREADS + first + lane * SPAN];
    }
    __syncthreads();
}

enum { SETS = BY_VOXEL ? POSITIONS : CHANNELS };

VOX_INLINE constexpr int set_of(int c, int p) { return BY_VOXEL ? p : c; }

/* All that a thread's elements need of their sets and channels. */
struct terms {
    sum_t mean[SETS], mean_rest[SETS],
        rstd[SETS]; /* the second is what rounding took from the first */
    sum_t gradient_mean[SETS], product_mean[SETS];
    by_channel scale, bias;

    __device__ __forceinline__ void put(int set, vox_statistics s) {
        mean[set] = (sum_t)s.mean;
        mean_rest[set] = isfinite(s.mean) ? (sum_t)(s.mean - mean[set]) : 0;
        rstd[set] = (sum_t)s.rstd;
    }

    __device__ __forceinline__ void load_parameters(const vox_norm_job &job, int c) {
        scale = load<VOX_SCALE, CHANNELS, 1>(job, {0, c, 0}, 1);
        bias = load<VOX_BIAS, CHANNELS, 1>(job, {0, c, 0});
    }

    __device__ __forceinline__ void load_voxel_statistics(const vox_norm_job &job, vox_spot at) {
        const by_position means = load<VOX_MEAN, 1, POSITIONS>(job, at),
                          rstds = load<VOX_RSTD, 1, POSITIONS>(job, at);
        EACH(p, POSITIONS) mean[set_of(0, p)] = means.at[0][p], rstd[set_of(0, p)] = rstds.at[0][p];
    }
};

VOX_INLINE void write_y(const vox_norm_job &job, vox_spot at, const terms &t, tile v) {
    const tile residual = load_tile<VOX_RESIDUAL>(job, at);
    EACH(c, CHANNELS) EACH(p, POSITIONS) {
        const int set = set_of(c, p);
        sum_t own = (v.at[c][p] - t.mean[set] - t.mean_rest[set]) * t.rstd[set] * t.scale.at[c][0] +
                    t.bias.at[c][0];
        if (has(VOX_RESIDUAL)) own += residual.at[c][p];
        v.at[c][p] = activate(own, (sum_t)job.slope);
    }
    store<VOX_Y>(job, at, v);
}

/* x standardised, and the gradient of the activation's input. */
struct derivatives {
    tile standard, gradient;
};

/* A kink's sides are compared as in vox_kink_sides. */
VOX_INLINE derivatives differentiate(const vox_norm_job &job, vox_spot at, const terms &t) {
    derivatives d = {load_tile<VOX_X>(job, at), load_tile<VOX_Y>(job, at)};
    const tile residual = ACTIVATION ? load_tile<VOX_RESIDUAL>(job, at) : tile{};
    EACH(c, CHANNELS) EACH(p, POSITIONS) {
        sum_t &standard = d.standard.at[c][p], &gradient = d.gradient.at[c][p];
        standard = (standard - t.mean[set_of(c, p)]) * t.rstd[set_of(c, p)];
        const sum_t scaled = standard * t.scale.at[c][0],
                    added = t.bias.at[c][0] + residual.at[c][p];
        if (ACTIVATION == VOX_RELU && scaled <= -added) gradient = 0;
        if (ACTIVATION == VOX_LEAKY_RELU && !(scaled > -added)) gradient *= (sum_t)job.slope;
        if (ACTIVATION >= VOX_SILU) gradient *= smooth_slope(scaled + added);
    }
    return d;
}

VOX_INLINE void write_gradients(const vox_norm_job &job, vox_spot at, const terms &t,
                                derivatives d) {
    tile dx;
    EACH(c, CHANNELS) EACH(p, POSITIONS) {
        const int set = set_of(c, p);
        sum_t own = d.gradient.at[c][p] * t.scale.at[c][0];
        if (!FROZEN) own = own - t.gradient_mean[set] - d.standard.at[c][p] * t.product_mean[set];
        dx.at[c][p] = own * t.rstd[set];
    }
    store<VOX_DX>(job, at, dx);
    store<VOX_DRESIDUAL>(job, at, d.gradient);
}

#endif
