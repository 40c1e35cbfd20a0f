/* The stencil on one row of channels-last x, where it lies. See vox_row. */
#ifndef VOX_CPU_KERNELS_ROW_H
#define VOX_CPU_KERNELS_ROW_H

#include "cpu/kernels/stencil.h"

/* Adds the taps of one vector of channels to the stencil that starts `along` the row. */
INLINE void add_vector(const vox_row *job, chains *sums, const real *weights, int64_t channel,
                       int64_t along, bool careful) {
    const vox_row_run *run = job->runs;
    const int64_t pitch = job->data_pitch, weight_pitch = job->weight_pitch;
    const real *data = (const real *)job->data + channel + along;
    bounds limits = {.end = job->length, .lanes = vox_min(job->channels - channel, LANES)};
    UNROLLED for (int taps = 1; taps <= VOX_STENCIL_TAPS; taps++) {
        for (; run < job->runs_end[taps - 1]; run++) {
            limits.at = along + run->along;
            slide(sums, data + run->offset, pitch, weights + run->weight, weight_pitch, taps, true,
                  careful ? &limits : NULL);
        }
    }
}

/* Each vector of a stencil prefetches a share of the stencil's stretch of the next row. Going by
 * rising address lets the processor's own prefetcher join in. */
INLINE void prefetch_next_row(const vox_row *job, int64_t channel, int64_t along) {
    const real *data = (const real *)job->data + along + channel / LANES * job->share;
    for (const int64_t *run = job->fresh; run < job->fresh_end; run++)
        for (int64_t at = 0; at < job->share; at += VOX_VECTOR_BYTES / REAL_BYTES)
            prefetch(data + *run + at);
}

INLINE void add_any_vector(const vox_row *job, chains *sums, const real *weights, int64_t channel,
                           int64_t first, bool prefetching) {
    const int64_t along = job->start + first * job->data_pitch;
    if (prefetching) prefetch_next_row(job, channel, along);
    weights += channel / LANES * job->vector_pitch;
    if (along >= 0 && along + job->span < job->length && channel + LANES <= job->channels)
        add_vector(job, sums, weights, channel, along, false);
    else
        add_vector(job, sums, weights, channel, along, true);
}

/* Adds neighbouring lanes of that many vectors, and leaves the results in half as many. */
INLINE void add_pairs(vector sums[], int count) {
    UNROLLED for (int64_t i = 0; i < count; i += 2) {
        const vector a = sums[i], b = sums[i + (count > 1)];
        sums[i / 2] = SHUFFLE(a, b, EVENS) + SHUFFLE(a, b, ODDS);
    }
}

/* Leaves the total of each vector's lanes in `totals`. */
INLINE void add_lanes(vector sums[VOX_STENCIL_OUTPUTS], real *totals) {
    add_pairs(sums, VOX_STENCIL_OUTPUTS);
    if (LANES > 2) add_pairs(sums, VOX_STENCIL_OUTPUTS / 2);
    if (LANES > 4) add_pairs(sums, VOX_STENCIL_OUTPUTS / 4);
    if (LANES > 8) add_pairs(sums, 1);
    UNROLLED for (int64_t i = 0; i < VOX_STENCIL_OUTPUTS; i += LANES)
        store(totals + i, sums[i / LANES]);
}

KERNEL void row_of_groups(const vox_row *job) {
    for (int64_t first = 0; first < job->outputs; first += VOX_STENCIL_OUTPUTS)
        for (int64_t channel = 0; channel < job->channels; channel += LANES) {
            chains sums;
            clear(&sums);
            add_any_vector(job, &sums, job->weights, channel, first, true);
            end_stencil_chains(&sums);
            const int64_t pitch = job->sum_pitch, outputs = job->outputs - first;
            const int64_t lanes = vox_min(job->channels - channel, LANES);
            real *to = (real *)job->sums + first * pitch + channel;
            UNROLLED for (int i = 0; i < VOX_STENCIL_OUTPUTS; i++)
                prefetch(to + job->next_sums + i * pitch);
            UNROLLED for (int i = 0; i < VOX_STENCIL_OUTPUTS; i++) {
                if (i < outputs) store_first(to + i * pitch, sums.ended[i], lanes);
            }
        }
}

KERNEL void row_of_channels(const vox_row *job) {
    for (int64_t first = 0; first < job->outputs; first += VOX_STENCIL_OUTPUTS)
        for (int64_t filter = 0; filter < job->filters; filter++) {
            chains sums;
            clear(&sums);
            for (int64_t channel = 0; channel < job->channels; channel += LANES)
                add_any_vector(job, &sums, (const real *)job->weights + filter * job->filter_pitch,
                               channel, first, filter == 0);
            real totals[VOX_STENCIL_OUTPUTS + LANES];
            end_stencil_chains(&sums);
            add_lanes(sums.ended, totals);
            real *to = (real *)job->sums + filter * job->sum_filter_pitch;
            UNROLLED for (int64_t i = 0; i < VOX_STENCIL_OUTPUTS; i++) {
                if (first + i < job->outputs) to[(first + i) * job->sum_pitch] = totals[i];
            }
        }
}

#endif
