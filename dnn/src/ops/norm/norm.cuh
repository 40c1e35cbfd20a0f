/* A normalisation as kernels and loops see it. A *set* is the elements that share their statistics.
 */
#ifndef VOX_OPS_NORM_NORM_CUH
#define VOX_OPS_NORM_NORM_CUH

#include "tensor/values.cuh"

#ifdef __CUDACC__ /* as in view.cuh; norm.c asserts their values */
enum { VOX_BATCH_NORM, VOX_INSTANCE_NORM, VOX_GROUP_NORM, VOX_CHANNEL_NORM, VOX_RMS_NORM };
enum {
    VOX_X,
    VOX_MEAN,
    VOX_Y,
    VOX_SCALE,
    VOX_BIAS,
    VOX_RESIDUAL,
    VOX_RSTD,
    VOX_DX,
    VOX_DPARAMETERS,
    VOX_DRESIDUAL,
    VOX_ROLES
};
enum { VOX_VARIANCE = 6, VOX_RUNNING_MEAN, VOX_RUNNING_VARIANCE };
#endif

typedef struct vox_norm_job {
    vox_view operand[VOX_ROLES];
    int size[5]; /* where samples need not be told apart, they may have joined the positions */
    int kind, backward, frozen, activation;
    int set_channels;
    double slope, eps, momentum;
} vox_norm_job;

/* Some samples, channels and positions, from the first of each on. */
typedef struct vox_box {
    int n, c, samples, channels;
    long long position, positions;
} vox_box;

typedef struct vox_statistics {
    double mean, rstd;
} vox_statistics;

/* Two sums over the same elements. */
typedef struct vox_pair {
    double first, second;
} vox_pair;

VOX_INLINE int vox_is_by_voxel(const vox_norm_job *job) { return job->kind >= VOX_CHANNEL_NORM; }

VOX_INLINE long long vox_positions(const vox_norm_job *job) {
    return (long long)job->size[2] * job->size[3] * job->size[4];
}

VOX_INLINE long long vox_box_size(const vox_box *box) {
    return box->positions * box->samples * box->channels;
}

/* The sets in one sample. */
VOX_INLINE long long vox_sample_sets(const vox_norm_job *job) {
    if (vox_is_by_voxel(job)) return vox_positions(job);
    return job->set_channels ? job->size[1] / job->set_channels : 0;
}

VOX_INLINE long long vox_set_count(const vox_norm_job *job) {
    return vox_sample_sets(job) * (job->kind == VOX_BATCH_NORM ? 1 : job->size[0]);
}

/* A channel's set. Not for sets of one voxel. */
VOX_INLINE long long vox_set_of(const vox_norm_job *job, int n, int c) {
    return vox_sample_sets(job) * (job->kind == VOX_BATCH_NORM ? 0 : n) + c / job->set_channels;
}

VOX_INLINE vox_box vox_channel_box(const vox_norm_job *job, int c) {
    const vox_box box = {0, c, job->size[0], 1, 0, vox_positions(job)};
    return box;
}

VOX_INLINE vox_box vox_set_box(const vox_norm_job *job, long long set) {
    if (job->kind == VOX_BATCH_NORM) return vox_channel_box(job, (int)set);
    const long long sets = vox_sample_sets(job), n = sets ? set / sets : 0, within = set - n * sets;
    vox_box box = {(int)n, 0, 1, job->set_channels, within, 1};
    if (vox_is_by_voxel(job)) return box;
    box.c = (int)within * job->set_channels;
    box.position = 0;
    box.positions = vox_positions(job);
    return box;
}

VOX_INLINE long long vox_norm_offset(const vox_norm_job *job, int role, int n, int c,
                                     long long position) {
    const long long *stride = job->operand[role].stride;
    const long long line = position < job->size[4] ? 0 : position / job->size[4];
    const long long plane = line ? line / job->size[3] : 0;
    return n * stride[0] + c * stride[1] + plane * stride[2] +
           (line - plane * job->size[3]) * stride[3] + (position - line * job->size[4]) * stride[4];
}

/* `usual` if there is no such operand. An axis that it lacks has a stride of 0. */
VOX_INLINE double vox_norm_load(const vox_norm_job *job, int role, int n, int c, long long position,
                                double usual) {
    const vox_view *view = &job->operand[role];
    return view->dtype
               ? vox_load(view->data, view->dtype, vox_norm_offset(job, role, n, c, position))
               : usual;
}

/* Does nothing if there is no such operand. */
VOX_INLINE void vox_norm_store(const vox_norm_job *job, int role, int n, int c, long long position,
                               double value) {
    const vox_view *view = &job->operand[role];
    if (view->dtype)
        vox_store(view->data, view->dtype, vox_norm_offset(job, role, n, c, position), value);
}

/* A set's place along the second axis of the statistics. */
VOX_INLINE int vox_statistics_channel(const vox_norm_job *job, int c) {
    return vox_is_by_voxel(job) ? 0 : c / job->set_channels;
}

/* Those of an element's set, in a backward pass or a frozen norm. */
VOX_INLINE vox_statistics vox_given_statistics(const vox_norm_job *job, int n, int c,
                                               long long position) {
    c = vox_statistics_channel(job, c);
    vox_statistics given = {vox_norm_load(job, VOX_MEAN, n, c, position, 0),
                            vox_norm_load(job, VOX_RSTD, n, c, position, 1)};
    if (job->frozen) given.rstd = 1 / sqrt(given.rstd + job->eps);
    return given;
}

VOX_INLINE void vox_update_running(const vox_norm_job *job, int role, int c, double value) {
    const double old = vox_norm_load(job, role, 0, c, 0, 0);
    vox_norm_store(job, role, 0, c, 0, (1 - job->momentum) * old + job->momentum * value);
}

/* A set's statistics, from the sums of its elements' distances to `pivot` and of their squares. An
 * RMS norm's pivot is 0. One caller for each set `writes` the forward pass's small outputs. */
VOX_INLINE vox_statistics vox_conclude_set(const vox_norm_job *job, const vox_box *set,
                                           double pivot, vox_pair sums, int writes) {
    const double count = (double)vox_box_size(set), share = count ? 1 / count : 0;
    const double shift = job->kind == VOX_RMS_NORM ? 0 : sums.first * share;
    const double rough = sums.second * share - shift * shift, variance = rough < 0 ? 0 : rough;
    const vox_statistics own = {pivot + shift, 1 / sqrt(variance + job->eps)};
    if (!writes) return own;
    const int c = vox_statistics_channel(job, set->c);
    vox_norm_store(job, VOX_MEAN, set->n, c, set->position, own.mean);
    vox_norm_store(job, VOX_RSTD, set->n, c, set->position, own.rstd);
    if (count < 2 || !job->operand[VOX_RUNNING_MEAN].dtype) return own;
    vox_update_running(job, VOX_RUNNING_MEAN, c, own.mean);
    vox_update_running(job, VOX_RUNNING_VARIANCE, c, variance * count / (count - 1));
    return own;
}

/* `sums` are those of the activation's gradient, and of that times the standardised x. */
VOX_INLINE void vox_store_parameter_gradients(const vox_norm_job *job, int c, vox_pair sums) {
    vox_norm_store(job, VOX_DPARAMETERS, 0, c, 0, sums.second);
    vox_norm_store(job, VOX_DPARAMETERS, 1, c, 0, sums.first);
}

/* A sum that a warp shares on a GPU, and that one thread makes alone on the host. */
#ifdef __CUDACC__
#define VOX_LANE ((int)threadIdx.x % 32)
#define VOX_LANES 32
#else
#define VOX_LANE 0
#define VOX_LANES 1
#endif

VOX_INLINE vox_pair vox_add_lanes(vox_pair sums) {
#ifdef __CUDACC__
    for (int distance = 16; distance > 0; distance /= 2) {
        sums.first += __shfl_xor_sync(~0u, sums.first, distance);
        sums.second += __shfl_xor_sync(~0u, sums.second, distance);
    }
#endif
    return sums;
}

#endif
