/* Measuring the weights and the data for Winograd's guard. See conv/winograd/guard.h. */
#ifndef VOX_CPU_KERNELS_SURVEY_H
#define VOX_CPU_KERNELS_SURVEY_H

#include <float.h>
#include <math.h>

#include "cpu/kernels/vector.h"

/* Weights and data within this factor of 1 neither overflow nor underflow in the transforms. */
#define SAFE_RANGE BY_TYPE(0x1p50F, 0x1p450)
#define SMALL_WEIGHT 0x1p-7 /* T, over the first piece's largest weight */
#define LEAST_SHARE 0x1p-10 /* of a sum's M * A, that its terms must make up */
#define LEAST_SPREAD 2      /* so that no window is left to one or two values */

KERNEL void survey_weights(vox_survey *survey, const void *weights, int64_t count) {
    const real *first = weights, *end = first + count * LANES;
    if (!survey->begun) {
        vector most[3] = {0};
        for (const real *at = first; at < end; at += 3L * LANES)
            UNROLLED for (int64_t i = 0; i < 3; i++) most[i] =
                larger(magnitude(load(at + i * LANES)), most[i]);
        store((real *)survey->first, larger(most[0], larger(most[1], most[2])));
        survey->begun = true;
    }
    const vector slope = (real)(-1 / SMALL_WEIGHT) / load((real *)survey->first);
    vector most = load((real *)survey->largest), lack = load((real *)survey->lack);
    words zeros = (words)load((real *)survey->zeros);
    for (const real *at = first; at < end; at += 3L * LANES) {
        vector own_most = splat(0), own_lack = splat(0);
        UNROLLED for (int64_t i = 0; i < 3; i++) {
            const vector size = magnitude(load(at + i * LANES));
            const vector part = larger(multiply_add(size, slope, splat(1)), splat(0));
            own_most = larger(size, own_most);
            own_lack = multiply_add(part, part, own_lack);
            zeros |= (words)(size == 0);
        }
        most = larger(own_most, most);
        lack += own_lack;
    }
    store((real *)survey->largest, most);
    store((real *)survey->lack, lack);
    store((real *)survey->zeros, (vector)zeros);
}

KERNEL double needed_spread(const vox_survey *survey) {
    const vector most = load((const real *)survey->largest);
    const vector room =
        1 - (real)(LEAST_SHARE / SMALL_WEIGHT) * most / load((const real *)survey->first);
    const vector spread = LEAST_SPREAD + load((const real *)survey->lack) / (room * room);
    const words suited = (words)((room > 0) & (most > 1 / SAFE_RANGE) & (most < SAFE_RANGE)) &
                         ~(words)load((const real *)survey->zeros);
    const vector needed = select_lanes(suited, spread, splat(INFINITY));
    real worst = LEAST_SPREAD;
    for (int lane = 0; lane < LANES; lane++)
        if (most[lane] > 0 && needed[lane] > worst) worst = needed[lane];
    return worst;
}

/* Each step adds lanes STEP apart, and merges two vectors. After all, lane i of v[0] holds the
 * total of v[i]. Most of these shuffles stay within 16 bytes, where they are cheap. */
#define OWN_LANE(i) ((i) + ((i)&STEP ? LANES : 0))
#define OTHER_LANE(i) (OWN_LANE(i) ^ STEP % LANES)
#define MERGE_LANES(v, step)                                                                       \
    UNROLLED for (int i = 0; i + (step) < LANES; i += 2 * (step)) {                                \
        enum { STEP = (step) };                                                                    \
        (v)[i] =                                                                                   \
            SHUFFLE((v)[i], (v)[i + STEP], OWN_LANE) + SHUFFLE((v)[i], (v)[i + STEP], OTHER_LANE); \
    }

INLINE vector totals_of(vector v[LANES]) {
    MERGE_LANES(v, 1)
    MERGE_LANES(v, 2)
    MERGE_LANES(v, 4)
    MERGE_LANES(v, 8)
    return v[0];
}

INLINE void add_value(vector value, vector *sizes, vector *squares) {
    *sizes += magnitude(value);
    *squares = multiply_add(value, value, *squares);
}

/* Up to LANES positions that have their channels last. */
INLINE void measure_interleaved(const vox_measure *job, const real *data, int64_t count,
                                vector *sizes, vector *squares) {
    enum { AT_ONCE = LANES < 4 ? LANES : 4 };
    const int64_t rest = job->channels % LANES, whole = job->channels - rest;
    vector own_sizes[LANES], own_squares[LANES];
    UNROLLED for (int64_t first = 0; first < LANES; first += AT_ONCE) {
        const real *at[AT_ONCE];
        vector *some_sizes = own_sizes + first, *some_squares = own_squares + first;
        UNROLLED for (int64_t i = 0; i < AT_ONCE; i++) {
            at[i] = data + vox_min(first + i, count - 1) * job->pitch;
            some_sizes[i] = some_squares[i] = splat(0);
        }
        for (int64_t channel = 0; channel < whole; channel += LANES)
            UNROLLED for (int64_t i = 0; i < AT_ONCE; i++)
                add_value(load(at[i] + channel), &some_sizes[i], &some_squares[i]);
        if (!rest) continue;
        UNROLLED for (int64_t i = 0; i < AT_ONCE; i++)
            add_value(load_first(at[i] + whole, rest), &some_sizes[i], &some_squares[i]);
    }
    *sizes = totals_of(own_sizes);
    *squares = totals_of(own_squares);
}

KERNEL void measure_positions(const vox_measure *given) {
    const vox_measure job = *given;
    for (int64_t first = 0; first < job.count; first += LANES) {
        const real *data = (const real *)job.data + first * job.pitch;
        const int64_t count = vox_min(job.count - first, LANES);
        vector sizes = splat(0), squares = splat(0);
        if (job.channel_pitch == 1 && count == LANES)
            measure_interleaved(&job, data, LANES, &sizes, &squares);
        else if (job.channel_pitch == 1)
            measure_interleaved(&job, data, count, &sizes, &squares);
        else
            for (int64_t channel = 0; channel < job.channels; channel++)
                add_value(load(data + channel * job.channel_pitch), &sizes, &squares);
        store_first((real *)job.sizes + first, sizes, count);
        store_first((real *)job.squares + first, squares, count);
    }
}

KERNEL void add_shifted(void *values, int64_t count, const int64_t *shifts, int64_t shift_count) {
    for (real *at = values; at < (real *)values + count;
         at += (int64_t)VOX_SHIFTED_VECTORS * LANES) {
        vector sums[VOX_SHIFTED_VECTORS] = {0};
        for (int64_t shift = 0; shift < shift_count; shift++)
            UNROLLED for (int64_t i = 0; i < VOX_SHIFTED_VECTORS; i++) sums[i] +=
                load(at + shifts[shift] + i * LANES);
        UNROLLED for (int64_t i = 0; i < VOX_SHIFTED_VECTORS; i++) store(at + i * LANES, sums[i]);
    }
}

KERNEL vox_range find_spreads(void *sizes, const void *squares, const int64_t *places,
                              int64_t count) {
    real *spreads = sizes, least = BY_TYPE(FLT_MAX, DBL_MAX), most = 0;
    for (int64_t at = 0; at <= places[count - 1]; at += LANES) {
        const vector a = load(spreads + at), q = load((const real *)squares + at);
        const words safe =
            (words)((q > 1 / (SAFE_RANGE * SAFE_RANGE)) & (q < SAFE_RANGE * SAFE_RANGE));
        const vector spread = select_lanes(safe, a * a / q, splat(0));
        store(spreads + at, select_lanes((words)(a > 0), spread, splat(least)));
    }
    for (int64_t i = 0; i < count; i++) {
        const real spread = spreads[places[i]];
        least = spread < least ? spread : least;
        most = spread > most ? spread : most;
    }
    return (vox_range){least, most};
}

#endif
