/* The reference normalisation, in f64. Both C11 and CUDA C: on a GPU a warp shares each call. */
#ifndef VOX_NAIVE_NORM_CUH
#define VOX_NAIVE_NORM_CUH

#include "ops/norm/norm.cuh"

typedef struct vox_spot {
    int n, c;
    long long position;
} vox_spot;

VOX_INLINE vox_spot vox_spot_in(const vox_box *box, long long index) {
    const long long line = index / box->positions;
    const vox_spot spot = {box->n + (int)(line / box->channels),
                           box->c + (int)(line % box->channels),
                           box->position + index % box->positions};
    return spot;
}

VOX_INLINE double vox_at(const vox_norm_job *job, int role, vox_spot at, double usual) {
    return vox_norm_load(job, role, at.n, at.c, at.position, usual);
}

/* `lanes` is 1, or VOX_LANES with all of them calling. */
VOX_INLINE vox_pair vox_sum_distances(const vox_norm_job *job, const vox_box *set, double pivot,
                                      int lane, int lanes) {
    vox_pair sums = {0, 0};
    for (long long i = lane; i < vox_box_size(set); i += lanes) {
        const double distance = vox_at(job, VOX_X, vox_spot_in(set, i), 0) - pivot;
        sums.first += distance;
        sums.second += distance * distance;
    }
    return lanes > 1 ? vox_add_lanes(sums) : sums;
}

VOX_INLINE vox_statistics vox_reference_statistics(const vox_norm_job *job, const vox_box *set,
                                                   int writes) {
    if (job->backward || job->frozen)
        return vox_given_statistics(job, set->n, set->c, set->position);
    const double count = (double)vox_box_size(set);
    const double mean = job->kind == VOX_RMS_NORM || !count
                            ? 0
                            : vox_sum_distances(job, set, 0, VOX_LANE, VOX_LANES).first / count;
    return vox_conclude_set(job, set, mean, vox_sum_distances(job, set, mean, VOX_LANE, VOX_LANES),
                            writes);
}

/* What the forward pass makes of one element. */
typedef struct vox_normalised {
    double standard, input; /* x standardised, and the activation's input */
    double magnitude;       /* of that input's terms */
} vox_normalised;

VOX_INLINE vox_normalised vox_normalise(const vox_norm_job *job, vox_spot at, vox_statistics s) {
    const double standard = (vox_at(job, VOX_X, at, 0) - s.mean) * s.rstd;
    const double scaled = standard * vox_at(job, VOX_SCALE, at, 1);
    const double bias = vox_at(job, VOX_BIAS, at, 0), residual = vox_at(job, VOX_RESIDUAL, at, 0);
    const vox_normalised own = {standard, scaled + bias + residual,
                                fabs(scaled) + fabs(bias) + fabs(residual)};
    return own;
}

/* Which side of a kink an input lies on decides a whole term of the gradients. So that all
 * algorithms agree, it is defined: compare these two, each worked out in the problem's arithmetic.
 */
VOX_INLINE vox_pair vox_kink_sides(const vox_norm_job *job, vox_spot at, vox_statistics s) {
    const double x = vox_at(job, VOX_X, at, 0), scale = vox_at(job, VOX_SCALE, at, 1);
    const double bias = vox_at(job, VOX_BIAS, at, 0), residual = vox_at(job, VOX_RESIDUAL, at, 0);
    const vox_pair wide = {(x - s.mean) * s.rstd * scale, -(bias + residual)};
    const vox_pair narrow = {((float)x - (float)s.mean) * (float)s.rstd * (float)scale,
                             -((float)bias + (float)residual)};
    return job->operand[VOX_X].dtype == VOX_F64 ? wide : narrow;
}

/* The gradient of the activation's input, and that times the standardised x. */
VOX_INLINE vox_pair vox_input_gradient(const vox_norm_job *job, vox_spot at, vox_statistics s) {
    const vox_normalised own = vox_normalise(job, at, s);
    const vox_pair sides = vox_kink_sides(job, at, s);
    double gradient = vox_at(job, VOX_Y, at, 0);
    if (job->activation == VOX_RELU && sides.first <= sides.second) gradient = 0;
    if (job->activation == VOX_LEAKY_RELU && !(sides.first > sides.second)) gradient *= job->slope;
    if (job->activation >= VOX_SILU) gradient *= vox_smooth_slope(own.input, job->activation);
    const vox_pair terms = {gradient, gradient * own.standard};
    return terms;
}

/* The means over a set of those terms, each times its channel's scale. */
VOX_INLINE vox_pair vox_gradient_means(const vox_norm_job *job, const vox_box *set,
                                       vox_statistics s) {
    vox_pair means = {0, 0};
    const long long count = job->frozen ? 0 : vox_box_size(set);
    for (long long i = VOX_LANE; i < count; i += VOX_LANES) {
        const vox_spot at = vox_spot_in(set, i);
        const vox_pair terms = vox_input_gradient(job, at, s);
        const double weight = vox_at(job, VOX_SCALE, at, 1) / (double)count;
        if (job->kind != VOX_RMS_NORM) means.first += terms.first * weight;
        means.second += terms.second * weight;
    }
    return vox_add_lanes(means);
}

/* dx, and the magnitude of its terms. */
VOX_INLINE vox_pair vox_reference_dx(const vox_norm_job *job, vox_spot at, vox_statistics s,
                                     vox_pair means) {
    const double own = vox_input_gradient(job, at, s).first * vox_at(job, VOX_SCALE, at, 1);
    const double spread = job->frozen ? 0 : vox_normalise(job, at, s).standard * means.second;
    const vox_pair dx = {s.rstd * (own - means.first - spread),
                         fabs(s.rstd) * (fabs(own) + fabs(means.first) + fabs(spread))};
    return dx;
}

/* A channel's sums of vox_input_gradient, or of the squares of its terms. */
VOX_INLINE vox_pair vox_channel_sums(const vox_norm_job *job, int c, int squared) {
    const vox_box box = vox_channel_box(job, c);
    vox_pair sums = {0, 0};
    for (long long i = VOX_LANE; i < vox_box_size(&box); i += VOX_LANES) {
        const vox_spot at = vox_spot_in(&box, i);
        const vox_pair terms =
            vox_input_gradient(job, at, vox_given_statistics(job, at.n, c, at.position));
        sums.first += terms.first * (squared ? terms.first : 1);
        sums.second += terms.second * (squared ? terms.second : 1);
    }
    return vox_add_lanes(sums);
}

VOX_INLINE int vox_sums_parameters(const vox_norm_job *job) {
    return job->backward && job->operand[VOX_DPARAMETERS].dtype;
}

/* A task for each set, and then one for each channel's parameters. */
VOX_INLINE long long vox_norm_task_count(const vox_norm_job *job) {
    return vox_set_count(job) + (vox_sums_parameters(job) ? job->size[1] : 0);
}

VOX_INLINE void vox_norm_reference(const vox_norm_job *job, long long task) {
    if (task >= vox_set_count(job)) {
        const int c = (int)(task - vox_set_count(job));
        const vox_pair sums = vox_channel_sums(job, c, 0);
        if (VOX_LANE == 0) vox_store_parameter_gradients(job, c, sums);
        return;
    }
    const vox_box set = vox_set_box(job, task);
    const vox_statistics s = vox_reference_statistics(job, &set, VOX_LANE == 0);
    const vox_pair none = {0, 0}, means = job->backward ? vox_gradient_means(job, &set, s) : none;
    for (long long i = VOX_LANE; i < vox_box_size(&set); i += VOX_LANES) {
        const vox_spot at = vox_spot_in(&set, i);
        if (job->backward) {
            vox_norm_store(job, VOX_DX, at.n, at.c, at.position,
                           vox_reference_dx(job, at, s, means).first);
            vox_norm_store(job, VOX_DRESIDUAL, at.n, at.c, at.position,
                           vox_input_gradient(job, at, s).first);
        } else {
            const double input = vox_normalise(job, at, s).input;
            vox_norm_store(job, VOX_Y, at.n, at.c, at.position,
                           vox_activate(input, job->activation, job->slope));
        }
    }
}

#endif
