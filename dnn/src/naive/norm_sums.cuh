/* From the fast algorithms' partial sums to what each set needs. Both C11 and CUDA C.
 *
 * A sample's positions are cut into chunks. For each sample, channel and chunk there is a pair of
 * sums in f64: in the forward pass of the distances to the set's pivot and of their squares, and in
 * the backward pass of the terms of vox_input_gradient. */
#ifndef VOX_NAIVE_NORM_SUMS_CUH
#define VOX_NAIVE_NORM_SUMS_CUH

#include "naive/norm.cuh"

typedef struct vox_norm_sums {
    vox_pair *partial; /* [sample][channel][chunk] */
    vox_pair *by_set;  /* the mean and rstd, or vox_gradient_means */
    long long chunks;
} vox_norm_sums;

/* False where statistics are constants, or are those of one voxel. */
VOX_INLINE int vox_sums_sets(const vox_norm_job *job) {
    return !job->frozen && !vox_is_by_voxel(job);
}

VOX_INLINE vox_pair *vox_partial_at(const vox_norm_job *job, const vox_norm_sums *sums, int n,
                                    int c) {
    return sums->partial + ((long long)n * job->size[1] + c) * sums->chunks;
}

/* The first element of the set that holds that channel. */
VOX_INLINE double vox_pivot(const vox_norm_job *job, int n, int c) {
    return vox_norm_load(job, VOX_X, job->kind == VOX_BATCH_NORM ? 0 : n, c - c % job->set_channels,
                         0, 0);
}

/* Restates the sums of `count` distances for a pivot that lies `shift` below theirs. */
VOX_INLINE vox_pair vox_shift_sums(vox_pair sums, double count, double shift) {
    const vox_pair shifted = {sums.first + count * shift,
                              sums.second + shift * (2 * sums.first + count * shift)};
    return shifted;
}

/* vox_conclude_set, but with the sums made again in f64 if f32 had too little range for them. */
VOX_INLINE vox_statistics vox_conclude_sums(const vox_norm_job *job, const vox_box *set,
                                            double pivot, vox_pair sums, int lane, int lanes,
                                            int writes) {
    const double least = 1e-30, most = 1e300;
    const int overflowed = fabs(sums.first) <= most && !(sums.second <= most);
    if (overflowed || (job->eps < least && sums.second < least * (double)vox_box_size(set)))
        sums = vox_sum_distances(job, set, pivot, lane, lanes);
    return vox_conclude_set(job, set, pivot, sums, writes);
}

/* Adds a box's partial sums, perhaps each times its channel's scale. */
VOX_INLINE vox_pair vox_add_partials(const vox_norm_job *job, const vox_norm_sums *sums,
                                     const vox_box *box, int scaled) {
    vox_box pairs = *box;
    pairs.positions = sums->chunks;
    vox_pair total = {0, 0};
    for (long long i = VOX_LANE; i < vox_box_size(&pairs); i += VOX_LANES) {
        const vox_spot at = vox_spot_in(&pairs, i);
        const vox_pair own = vox_partial_at(job, sums, at.n, at.c)[at.position];
        const double weight = scaled ? vox_norm_load(job, VOX_SCALE, 0, at.c, 0, 1) : 1;
        total.first += own.first * weight;
        total.second += own.second * weight;
    }
    return vox_add_lanes(total);
}

/* A task for each such set, and then one for each channel's parameters. */
VOX_INLINE long long vox_summed_sets(const vox_norm_job *job) {
    return vox_sums_sets(job) ? vox_set_count(job) : 0;
}

VOX_INLINE long long vox_finishing_tasks(const vox_norm_job *job) {
    return vox_summed_sets(job) + (vox_sums_parameters(job) ? job->size[1] : 0);
}

VOX_INLINE void vox_finish_sums(const vox_norm_job *job, const vox_norm_sums *sums,
                                long long task) {
    const long long channel = task - vox_summed_sets(job);
    const vox_box box = channel < 0 ? vox_set_box(job, task) : vox_channel_box(job, (int)channel);
    vox_pair total = vox_add_partials(job, sums, &box, job->backward && channel < 0);
    if (channel >= 0) {
        if (VOX_LANE == 0) vox_store_parameter_gradients(job, box.c, total);
        return;
    }
    if (job->backward) {
        total.first /= (double)vox_box_size(&box);
        total.second /= (double)vox_box_size(&box);
    } else {
        const vox_statistics own = vox_conclude_sums(job, &box, vox_pivot(job, box.n, box.c), total,
                                                     VOX_LANE, VOX_LANES, VOX_LANE == 0);
        total.first = own.mean;
        total.second = own.rstd;
    }
    if (VOX_LANE == 0) sums->by_set[task] = total;
}

/* The statistics of a channel's set. Not for sets of one voxel. */
VOX_INLINE vox_statistics vox_set_statistics(const vox_norm_job *job, const vox_norm_sums *sums,
                                             int n, int c) {
    if (job->backward || job->frozen) return vox_given_statistics(job, n, c, 0);
    const vox_pair own = sums->by_set[vox_set_of(job, n, c)];
    const vox_statistics s = {own.first, own.second};
    return s;
}

#ifndef __CUDACC__
/* The workspace that the sums take. */
static inline size_t vox_norm_sums_bytes(const vox_norm_job *job, long long chunks) {
    if (!vox_finishing_tasks(job)) return 0;
    return sizeof(vox_pair) * (size_t)(chunks * job->size[0] * job->size[1] + vox_summed_sets(job));
}

static inline vox_norm_sums vox_norm_sums_in(const vox_norm_job *job, long long chunks,
                                             void *workspace) {
    return (vox_norm_sums){workspace ? (vox_pair *)workspace + vox_summed_sets(job) : NULL,
                           workspace, chunks};
}
#endif

#endif
