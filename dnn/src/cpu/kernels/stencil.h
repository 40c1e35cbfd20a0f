/* The sliding stencil, for layers with too few output channels to share a load among: a load is
 * shared among neighbouring outputs instead. See vox_stencil. */
#ifndef VOX_CPU_KERNELS_STENCIL_H
#define VOX_CPU_KERNELS_STENCIL_H

#include "cpu/kernels/product.h"

/* What may be read: `lanes` elements of each vector whose offset is within [0, end). */
typedef struct bounds {
    int64_t at, end, lanes;
} bounds;

/* A stencil's sums: the chains that are being added to, and all that came before. */
typedef struct chains {
    vector sums[VOX_STENCIL_OUTPUTS], ended[VOX_STENCIL_OUTPUTS];
    int terms; /* in each of the former */
} chains;

INLINE void clear(chains *c) {
    UNROLLED for (int i = 0; i < VOX_STENCIL_OUTPUTS; i++) c->sums[i] = c->ended[i] = splat(0);
    c->terms = 0;
}

/* Leaves the whole sums in `ended`. */
INLINE void end_stencil_chains(chains *c) {
    UNROLLED for (int i = 0; i < VOX_STENCIL_OUTPUTS; i++) {
        c->ended[i] += c->sums[i];
        c->sums[i] = splat(0);
    }
    c->terms = 0;
}

/* Adds one run of taps. With no limits, all may be read. */
INLINE void slide(chains *c, const real *data, int64_t pitch, const real *weights,
                  int64_t weight_pitch, int taps, bool vector_weights, const bounds *limits) {
    if (__builtin_expect(c->terms > VOX_CHAIN - taps, 0)) end_stencil_chains(c);
    c->terms += taps;
    vector weight[VOX_STENCIL_TAPS];
    UNROLLED for (int t = 0; t < taps; t++) weight[t] =
        in_register(operand(weights + t * weight_pitch, vector_weights));
    int64_t along = limits ? limits->at : 0;
    UNROLLED for (int at = 0; at < VOX_STENCIL_OUTPUTS + taps - 1; at++) {
        if (!limits || __builtin_expect((uint64_t)along < (uint64_t)limits->end, 1)) {
            const vector value = in_register(limits ? load_first(data, limits->lanes) : load(data));
            UNROLLED for (int t = 0; t < taps; t++) {
                const int output = at - t;
                if (output >= 0 && output < VOX_STENCIL_OUTPUTS)
                    c->sums[output] = multiply_add(value, weight[t], c->sums[output]);
            }
        }
        data += pitch;
        along += pitch;
        /* Stepping one pointer beats the table of spilled multiples that a compiler would make. */
        __asm__("" : "+r"(data));
        if (limits) __asm__("" : "+r"(along));
    }
}

/* Adds all runs of one length, in all channels. */
INLINE void slide_runs(const vox_stencil *job, chains *sums, const real *data,
                       const vox_tap_run *first, int taps, bool vector_weights) {
    const int64_t width = vector_weights ? LANES : 1, pitch = job->data_pitch;
    const int64_t weight_pitch = job->weight_step * width;
    const vox_tap_run *end = first + job->run_count[taps - 1];
    for (int64_t channel = 0; channel < job->channels; channel++) {
        const real *weights = (const real *)job->weights + channel * job->taps * width;
        for (const vox_tap_run *run = first; run < end; run++)
            slide(sums, data + channel * job->channel_pitch + run->offset, pitch,
                  weights + run->weight * width, weight_pitch, taps, vector_weights, NULL);
    }
}

INLINE void stencil(const vox_stencil *job, bool vector_weights) {
    for (int64_t item = 0; item < job->item_count; item++) {
        const real *data = (const real *)job->data + job->data_items[item];
        const vox_tap_run *runs = job->runs;
        look_ahead(job->lookahead);
        chains sums;
        clear(&sums);
        UNROLLED for (int taps = 1; taps <= VOX_STENCIL_TAPS; taps++) {
            if (!job->run_count[taps - 1]) continue;
            slide_runs(job, &sums, data, runs, taps, vector_weights);
            runs += job->run_count[taps - 1];
        }
        end_stencil_chains(&sums);
        real *to = (real *)job->sums + job->sum_items[item];
        const int64_t pitch = job->sum_pitch;
        const bool add = job->add;
        UNROLLED for (int i = 0; i < VOX_STENCIL_OUTPUTS; i++)
            put_sum(to + i * pitch, sums.ended[i], add);
    }
}

KERNEL void stencil_with_scalars(const vox_stencil *job) { stencil(job, false); }
KERNEL void stencil_with_vectors(const vox_stencil *job) { stencil(job, true); }

#endif
