/* The register-blocked product behind every dense algorithm. See vox_product. */
#ifndef VOX_CPU_KERNELS_PRODUCT_H
#define VOX_CPU_KERNELS_PRODUCT_H

#include "cpu/kernels/table_product.h"

enum { MAX_WIDTH = 8 };

INLINE vector operand(const real *at, bool is_vector) { return is_vector ? load(at) : splat(*at); }

INLINE void put_sum(real *to, vector sum, bool add) { store(to, add ? load(to) + sum : sum); }

INLINE void look_ahead(vox_lookahead *l) {
    if (!l) return;
    const int64_t end = vox_min(l->done + l->per_pause, l->count);
    for (int64_t at = l->done; at < end; at++) prefetch(l->lines[at]);
    l->done = end;
}

/* The shorter side of the block is loaded first and held, and the longer one streams past it. */
INLINE void product_step(vector sums[][MAX_WIDTH], const real *const scattered[], int64_t offset,
                         const real *packed, const vox_multiplier *multiplier,
                         vox_product_kind kind, int items, int width) {
    const bool scattered_vectors = kind == VOX_SCATTERED_VECTORS || kind == VOX_PAIRED_VECTORS;
    const bool packed_vectors = kind != VOX_SCATTERED_VECTORS;
    vector a[VOX_MAX_ITEMS], b[MAX_WIDTH];
    const int outer = items >= width ? items : width, inner = items + width - outer;
    UNROLLED for (int streamed = 0; streamed < outer; streamed++) {
        UNROLLED for (int held = 0; held < inner; held++) {
            const int64_t i = items >= width ? streamed : held, j = streamed + held - i;
            if (j == 0) a[i] = operand(scattered[i] + offset, scattered_vectors);
            if (j == 0 && width > 1 && scattered_vectors) a[i] = in_register(a[i]);
            if (i == 0) b[j] = operand(packed + j * (packed_vectors ? LANES : 1), packed_vectors);
            sums[i][j] = kind == VOX_TABLE_VECTORS
                             ? sums[i][j] + table_product(multiplier, scattered[i] + offset, b[j])
                             : multiply_add(a[i], b[j], sums[i][j]);
        }
    }
}

/* Stores a block in a tensor, and prefetches the place of the next. */
INLINE void put_in_tensor(const vox_product *job, vector sums[][MAX_WIDTH], int64_t first,
                          int items, int width) {
    const int64_t *offsets = job->sum_items + first, count = job->item_count - first,
                  columns = job->columns;
    const bool add = job->add;
    real *tensor = job->sums;
    UNROLLED for (int i = 0; i < items; i++) {
        if (i >= count) return;
        UNROLLED for (int64_t j = 0; j < width; j++) {
            const int64_t lanes = vox_min(columns - j * LANES, LANES);
            if (lanes <= 0) continue;
            real *to = tensor + offsets[i] + j * LANES;
            store_first(to, add ? load_first(to, lanes) + sums[i][j] : sums[i][j], lanes);
            prefetch(tensor + offsets[i + items] + j * LANES);
        }
    }
}

/* The next call's packed operand, to be prefetched a share at a time. */
typedef struct preview {
    const char *at, *end;
    int64_t share;
} preview;

INLINE void look_at_preview(preview *next) {
    const char *stop = next->at + vox_min(next->share, next->end - next->at);
    for (; next->at < stop; next->at += VOX_VECTOR_BYTES) prefetch(next->at);
}

/* Moves a block's sums to memory, so that they start new chains. */
INLINE void end_chains(vector sums[][MAX_WIDTH], real *ended, bool add, int items, int width) {
    UNROLLED for (int i = 0; i < items; i++) {
        UNROLLED for (int j = 0; j < width; j++) {
            put_sum(ended + (i * width + j) * LANES, sums[i][j], add);
            sums[i][j] = splat(0);
        }
    }
}

INLINE void product_block(const vox_product *job, int64_t first, preview *next,
                          vox_product_kind kind, int items, int width) {
    const real *scattered[VOX_MAX_ITEMS], *packed = job->packed;
    vector sums[VOX_MAX_ITEMS][MAX_WIDTH];
    UNROLLED for (int i = 0; i < items; i++) {
        scattered[i] = (const real *)job->scattered + job->items[first + i];
        /* Keeps the compiler from adding the base to each offset again in every step. */
        __asm__("" : "+r"(scattered[i]));
        UNROLLED for (int j = 0; j < width; j++) sums[i][j] = splat(0);
    }
    const int64_t *step = job->steps, *end = step + job->step_count, pitch = job->packed_pitch;
    vector room[REGISTERS];
    real *ended = (real *)room;
    __asm__("" : "+r"(ended)); /* or they would compete with the sums for registers */
    const int64_t chain = job->chain ? job->chain : VOX_CHAIN, *chain_start = step;
    for (;;) {
        look_ahead(job->lookahead);
        look_at_preview(next);
        const int64_t *pause = step + vox_min(end - step, VOX_STRETCH_STEPS);
        do {
            product_step(sums, scattered, *step, packed, job->multiplier, kind, items, width);
            packed += pitch;
        } while (++step < pause);
        if (step == end) break;
        if (step - chain_start < chain) continue;
        if (chain_start == job->steps)
            end_chains(sums, ended, false, items, width);
        else
            end_chains(sums, ended, true, items, width);
        chain_start = step;
    }
    if (chain_start != job->steps) {
        UNROLLED for (int i = 0; i < items; i++) {
            UNROLLED for (int j = 0; j < width; j++) sums[i][j] +=
                load(ended + (i * width + j) * LANES);
        }
    }
    if (kind == VOX_PACKED_VECTORS && job->sum_items) {
        put_in_tensor(job, sums, first, items, width);
        return;
    }
    const int64_t item_pitch = job->item_pitch, sum_pitch = job->sum_pitch;
    const bool add = job->add;
    real *to = (real *)job->sums + first * item_pitch;
    UNROLLED for (int i = 0; i < items; i++) {
        UNROLLED for (int j = 0; j < width; j++)
            put_sum(to + i * item_pitch + j * sum_pitch, sums[i][j], add);
    }
}

INLINE void product(const vox_product *job, vox_product_kind kind, int items, int width) {
    static const char nothing;
    preview next = {&nothing, &nothing};
    if (job->next_packed) {
        const int64_t bytes = job->step_count * job->packed_pitch * REAL_BYTES;
        const int64_t stretches = vox_count_stretches(items, job->item_count, job->step_count);
        next = (preview){job->next_packed, (const char *)job->next_packed + bytes,
                         vox_ceil_div(bytes, stretches)};
    }
    for (int64_t first = 0; first < job->item_count; first += items)
        if (kind == VOX_PACKED_VECTORS && job->item_count - first <= items / 2)
            product_block(job, first, &next, kind, items / 2, width);
        else
            product_block(job, first, &next, kind, items, width);
}

/* A block takes items x width registers, and its shorter side and one more for the operands. */
#if REGISTERS == 32
#define PRODUCT_SHAPES(SHAPE)                                                                      \
    SHAPE(PACKED, 8, 3)                                                                            \
    SHAPE(PACKED, 8, 2)                                                                            \
    SHAPE(PACKED, 8, 1)                                                                            \
    SHAPE(SCATTERED, 3, 8)                                                                         \
    SHAPE(SCATTERED, 6, 4)                                                                         \
    SHAPE(SCATTERED, 9, 3)                                                                         \
    SHAPE(SCATTERED, 9, 2)                                                                         \
    SHAPE(SCATTERED, 9, 1) SHAPE(PAIRED, 9, 1) SHAPE(TABLE, 6, 2) SHAPE(TABLE, 6, 1)
#else
#define PRODUCT_SHAPES(SHAPE)                                                                      \
    SHAPE(PACKED, 6, 2)                                                                            \
    SHAPE(PACKED, 8, 1)                                                                            \
    SHAPE(SCATTERED, 3, 4)                                                                         \
    SHAPE(SCATTERED, 4, 3)                                                                         \
    SHAPE(SCATTERED, 6, 2) SHAPE(SCATTERED, 9, 1) SHAPE(PAIRED, 9, 1) SHAPE(TABLE, 4, 1)
#endif

#define DEFINE_PRODUCT(kind, items, width)                                                         \
    KERNEL void product_##kind##_##items##x##width(const vox_product *job) {                       \
        product(job, VOX_##kind##_VECTORS, items, width);                                          \
    }
PRODUCT_SHAPES(DEFINE_PRODUCT)

#define LIST_PRODUCT(kind, items, width)                                                           \
    {VOX_##kind##_VECTORS, items, width, product_##kind##_##items##x##width},
static const vox_product_shape product_shapes[] = {PRODUCT_SHAPES(LIST_PRODUCT){0}};

#endif
