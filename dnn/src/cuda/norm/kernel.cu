/* A block takes a chunk of one sample's positions. Where sets are whole channels, `norm_sum`,
 * `norm_finish` and `norm_write` run in turn, and a block of the first or last has some channels.
 * `norm_voxels` does all for sets of one voxel, but for their parameters' gradients. */
#include "cuda/norm/tile.cuh"

#define NORM_KERNEL(name)                                                                          \
    extern "C" __global__ void __launch_bounds__(NORM_THREADS, 1)                                  \
        name(const __grid_constant__ norm_argument arg)

enum { STRIDE = POSITION_LANES * POSITIONS }; /* positions from one step to the next */
enum { AHEAD = CHANNELS * POSITIONS > 8 || BACKWARD ? 2 : 4 }; /* steps whose loads are in flight */

struct place {
    vox_spot at; /* of the first step */
    i64 chunk;
    int steps; /* that lie within the tensor */
};

/* Blocks go by sample, then in the order of memory. */
VOX_INLINE place place_of(const norm_argument &arg, unsigned block, unsigned blocks) {
    const unsigned chunks = (unsigned)arg.sums.chunks, within = block % (blocks * chunks);
    const unsigned channels = shape().channels_last ? within % blocks : within / chunks;
    const i64 chunk = shape().channels_last ? within / blocks : within % chunks;
    const vox_spot at = {(int)(block / (blocks * chunks)),
                         (int)(channels * CHANNEL_LANES + channel_lane()) * CHANNELS,
                         chunk * arg.steps * STRIDE + position_lane() * POSITIONS};
    const i64 left =
        at.c < arg.job.size[1] ? (vox_positions(&arg.job) - at.position + STRIDE - 1) / STRIDE : 0;
    return {at, chunk, left < arg.steps ? (int)left : arg.steps};
}

VOX_INLINE vox_spot after(vox_spot at, int steps) {
    return {at.n, at.c, at.position + steps * STRIDE};
}

VOX_INLINE terms terms_at(const norm_argument &arg, vox_spot at) {
    terms t;
    t.load_parameters(arg.job, at.c);
    if (!BY_VOXEL) EACH(c, CHANNELS)
    t.put(set_of(c, 0), vox_set_statistics(&arg.job, &arg.sums, at.n, at.c + c));
    return t;
}

/* A thread's own sums are short, and about its first element. They meet the others' in f64. */
VOX_INLINE void sum_distances(const norm_argument &arg, const place &own, double *totals) {
    const tile first = load_tile<VOX_X>(arg.job, own.at);
    sum_t sums[CHANNELS][2] = {};
#pragma unroll AHEAD
    for (int step = 0; step < own.steps; step++) {
        const tile x = load_tile<VOX_X>(arg.job, after(own.at, step));
        EACH(c, CHANNELS) EACH(p, POSITIONS) {
            const sum_t distance = x.at[c][p] - first.at[c][0];
            sums[c][0] += distance;
            sums[c][1] += distance * distance;
        }
    }
    EACH(c, CHANNELS) {
        const double shift = first.at[c][0] - vox_pivot(&arg.job, own.at.n, own.at.c + c);
        const vox_pair shifted =
            vox_shift_sums({sums[c][0], sums[c][1]}, own.steps * POSITIONS, shift);
        totals[2 * c] = shifted.first, totals[2 * c + 1] = shifted.second;
    }
}

VOX_INLINE void sum_gradients(const norm_argument &arg, const place &own, double *totals) {
    terms t = terms_at(arg, own.at);
    sum_t sums[CHANNELS][2] = {};
#pragma unroll AHEAD
    for (int step = 0; step < own.steps; step++) {
        if (BY_VOXEL) t.load_voxel_statistics(arg.job, after(own.at, step));
        const derivatives d = differentiate(arg.job, after(own.at, step), t);
        EACH(c, CHANNELS) EACH(p, POSITIONS) {
            sums[c][0] += d.gradient.at[c][p];
            sums[c][1] += d.gradient.at[c][p] * d.standard.at[c][p];
        }
    }
    EACH(i, 2 * CHANNELS) totals[i] = sums[i / 2][i % 2];
}

NORM_KERNEL(norm_sum) {
    let_next_kernel_start();
    const place own = place_of(arg, blockIdx.x, arg.blocks);
    double totals[2 * CHANNELS] = {};
    if (own.steps > 0) (BACKWARD ? sum_gradients : sum_distances)(arg, own, totals);
    add_lanes<POSITION_LANES, POSITION_STEP, 2 * CHANNELS>(totals);
    if (position_lane() > 0 || own.steps <= 0) return;
    EACH(c, CHANNELS)
    vox_partial_at(&arg.job, &arg.sums, own.at.n, own.at.c + c)[own.chunk] = {totals[2 * c],
                                                                              totals[2 * c + 1]};
}

/* A warp for each task. */
NORM_KERNEL(norm_finish) {
    const i64 task = ((i64)blockIdx.x * NORM_THREADS + threadIdx.x) / 32;
    wait_for_previous_kernel();
    let_next_kernel_start();
    if (task < vox_finishing_tasks(&arg.job)) vox_finish_sums(&arg.job, &arg.sums, task);
}

static_assert(VOX_CHANNEL_NORM == 3, "the preprocessor knows no enum");
#if KIND < 3
/* From the end, which summing left in L2. Loads come before stores, which might alias them. */
NORM_KERNEL(norm_write) {
    const place own = place_of(arg, gridDim.x - 1 - blockIdx.x, arg.blocks);
    wait_for_previous_kernel();
    if (own.steps <= 0) return;
    terms t = terms_at(arg, own.at);
    if (BACKWARD && !FROZEN) EACH(c, CHANNELS) {
            const vox_pair means = arg.sums.by_set[vox_set_of(&arg.job, own.at.n, own.at.c + c)];
            t.gradient_mean[c] = (sum_t)means.first, t.product_mean[c] = (sum_t)means.second;
        }
    for (int step = 0; step < own.steps; step += AHEAD) {
        derivatives d[AHEAD];
        EACH(i, AHEAD) {
            const vox_spot at = after(own.at, step + i < own.steps ? step + i : step);
            if (BACKWARD)
                d[i] = differentiate(arg.job, at, t);
            else
                d[i].standard = load_tile<VOX_X>(arg.job, at);
        }
        EACH(i, AHEAD) {
            if (step + i >= own.steps) break;
            if (BACKWARD)
                write_gradients(arg.job, after(own.at, step + i), t, d[i]);
            else
                write_y(arg.job, after(own.at, step + i), t, d[i].standard);
        }
    }
}
#else
/* A thread's channels in turn. Reading them again finds them in L1 or L2. */
#define EACH_BLOCK(at)                                                                             \
    for (at.c = channel_lane() * CHANNELS; works && at.c < job.size[1];                            \
         at.c += CHANNEL_LANES * CHANNELS)

/* Adds each voxel's two sums over the channels' lanes. */
VOX_INLINE void add_channels(sum_t (&sums)[2 * POSITIONS]) {
    add_lanes<CHANNEL_LANES, CHANNEL_STEP, 2 * POSITIONS>(sums);
}

/* Kept out of line, since it is rare. */
static __device__ __noinline__ vox_statistics conclude_widely(const vox_norm_job &job, vox_spot at,
                                                              double pivot, vox_pair sums) {
    const vox_box set = {at.n, 0, 1, job.size[1], at.position, 1};
    return vox_conclude_sums(&job, &set, pivot, sums, 0, 1, 0);
}

VOX_INLINE void find_statistics(const vox_norm_job &job, vox_spot at, bool works, terms &t) {
    const sum_t share = 1 / (sum_t)job.size[1];
    sum_t centre[POSITIONS] = {}, sums[2 * POSITIONS] = {};
    if (KIND != VOX_RMS_NORM) {
        EACH_BLOCK(at) {
            const tile x = load_tile<VOX_X>(job, at);
            EACH(c, CHANNELS) EACH(p, POSITIONS) centre[p] += x.at[c][p] * share;
        }
        add_lanes<CHANNEL_LANES, CHANNEL_STEP, POSITIONS>(centre);
    }
    EACH_BLOCK(at) {
        const tile x = load_tile<VOX_X>(job, at);
        EACH(c, CHANNELS) EACH(p, POSITIONS) {
            const sum_t distance = x.at[c][p] - centre[p];
            sums[2 * p] += distance;
            sums[2 * p + 1] += distance * distance;
        }
    }
    add_channels(sums);
    by_position means, rstds;
    EACH(p, POSITIONS) {
        t.mean[p] = centre[p];
        t.mean_rest[p] = KIND == VOX_RMS_NORM ? 0 : sums[2 * p] * share;
        const sum_t rough = sums[2 * p + 1] * share - t.mean_rest[p] * t.mean_rest[p];
        const sum_t squared = (rough < 0 ? 0 : rough) + (sum_t)job.eps;
        t.rstd[p] = 1 / sqrt(squared);
        if (works && (squared < (sum_t)1e-29 || (isfinite(sums[2 * p]) && !isfinite(squared))))
            t.put(p, conclude_widely(job, {at.n, 0, at.position + p}, centre[p],
                                     {sums[2 * p], sums[2 * p + 1]}));
        means.at[0][p] = t.mean[p] + t.mean_rest[p], rstds.at[0][p] = t.rstd[p];
    }
    if (!works || channel_lane() > 0) return;
    store<VOX_MEAN>(job, at, means);
    store<VOX_RSTD>(job, at, rstds);
}

VOX_INLINE void find_means(const vox_norm_job &job, vox_spot at, bool works, terms &t) {
    sum_t sums[2 * POSITIONS] = {};
    if (works) t.load_voxel_statistics(job, at);
    EACH_BLOCK(at) {
        t.load_parameters(job, at.c);
        const derivatives d = differentiate(job, at, t);
        EACH(c, CHANNELS) EACH(p, POSITIONS) {
            const sum_t scaled = d.gradient.at[c][p] * t.scale.at[c][0];
            sums[2 * p] += scaled;
            sums[2 * p + 1] += scaled * d.standard.at[c][p];
        }
    }
    add_channels(sums);
    EACH(p, POSITIONS) {
        t.gradient_mean[p] = KIND == VOX_RMS_NORM ? 0 : sums[2 * p] / (sum_t)job.size[1];
        t.product_mean[p] = sums[2 * p + 1] / (sum_t)job.size[1];
    }
}

/* A block takes one step, through all channels. */
NORM_KERNEL(norm_voxels) {
    const vox_norm_job &job = arg.job;
    const unsigned sample_blocks = gridDim.x / job.size[0];
    vox_spot at = {(int)(blockIdx.x / sample_blocks), 0,
                   (i64)(blockIdx.x % sample_blocks) * STRIDE + position_lane() * POSITIONS};
    const bool works = at.position < vox_positions(&job);
    terms t;
    (BACKWARD ? find_means : find_statistics)(job, at, works, t);
    EACH_BLOCK(at) {
        t.load_parameters(job, at.c);
        if (BACKWARD)
            write_gradients(job, at, t, differentiate(job, at, t));
        else
            write_y(job, at, t, load_tile<VOX_X>(job, at));
    }
}
#endif
