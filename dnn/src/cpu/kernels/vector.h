/* The vector type that the micro-kernels are written over, and all that differs between
 * instruction sets. The including file defines REAL_BYTES and one of ISA_AVX512, ISA_AVX2, ISA_NEON
 * and ISA_BASELINE. */
#ifndef VOX_CPU_KERNELS_VECTOR_H
#define VOX_CPU_KERNELS_VECTOR_H

#include <string.h>

#include "cpu/kernels/kernels.h"

#if REAL_BYTES == 8
#define BY_TYPE(f32, f64) f64
#else
#define BY_TYPE(f32, f64) f32
#endif

#if defined(ISA_AVX512)
#include <immintrin.h>
#define TARGET __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,fma")))
#define VECTOR_BYTES 64
#define REGISTERS 32
#define FUSED(a, b, c) BY_TYPE(_mm512_fmadd_ps, _mm512_fmadd_pd)(a, b, c)
#define LARGER(a, b) BY_TYPE(_mm512_max_ps, _mm512_max_pd)(a, b)
#elif defined(ISA_AVX2)
#include <immintrin.h>
#define TARGET __attribute__((target("avx2,fma")))
#define VECTOR_BYTES 32
#define REGISTERS 16
#define FUSED(a, b, c) BY_TYPE(_mm256_fmadd_ps, _mm256_fmadd_pd)(a, b, c)
#define LARGER(a, b) BY_TYPE(_mm256_max_ps, _mm256_max_pd)(a, b)
#elif defined(ISA_NEON)
#include <arm_neon.h>
#define TARGET
#define VECTOR_BYTES 16
#define REGISTERS 32
#define FUSED(a, b, c) BY_TYPE(vfmaq_f32, vfmaq_f64)(c, a, b)
#else
#define TARGET
#define VECTOR_BYTES 16
#define REGISTERS 16
#define FUSED(a, b, c) ((a) * (b) + (c))
#endif

/* Loops over arrays of vectors have constant bounds once inlined, and the arrays are registers. */
#define INLINE static inline __attribute__((always_inline)) TARGET
#define KERNEL static TARGET
#define UNROLLED _Pragma("GCC unroll 16")

enum { LANES = VECTOR_BYTES / REAL_BYTES };
typedef BY_TYPE(float, double) real;
typedef real vector __attribute__((vector_size(VECTOR_BYTES)));
typedef BY_TYPE(uint32_t, uint64_t) words __attribute__((vector_size(VECTOR_BYTES)));

/* EACH_LANE(f) is the list f(0), f(1) and so on. */
#define TWO_LANES(f, i) f(i), f((i) + 1)
#define FOUR_LANES(f, i) TWO_LANES(f, i), TWO_LANES(f, (i) + 2)
#define EIGHT_LANES(f, i) FOUR_LANES(f, i), FOUR_LANES(f, (i) + 4)
#if VECTOR_BYTES / REAL_BYTES == 2
#define EACH_LANE(f) TWO_LANES(f, 0)
#elif VECTOR_BYTES / REAL_BYTES == 4
#define EACH_LANE(f) FOUR_LANES(f, 0)
#elif VECTOR_BYTES / REAL_BYTES == 8
#define EACH_LANE(f) EIGHT_LANES(f, 0)
#else
#define EACH_LANE(f) EIGHT_LANES(f, 0), EIGHT_LANES(f, 8)
#endif

/* Lane i of the result is lane index(i) of a followed by b. */
#ifdef __clang__
#define SHUFFLE(a, b, index) __builtin_shufflevector(a, b, EACH_LANE(index))
#else
#define SHUFFLE(a, b, index) __builtin_shuffle(a, b, (words){EACH_LANE(index)})
#endif

#define EVENS(i) (2 * (i))
#define ODDS(i) (2 * (i) + 1)

INLINE vector load(const real *from) {
    vector value;
    memcpy(&value, from, sizeof value);
    return value;
}

INLINE void store(real *to, vector value) { memcpy(to, &value, sizeof value); }

/* Into the second-level cache. Any address will do. */
INLINE void prefetch(const void *line) { __builtin_prefetch(line, 0, 2); }

/* For a value with several uses. On x86 a compiler may otherwise load it again for each. */
INLINE vector in_register(vector value) {
#ifdef __x86_64__
    __asm__("" : "+v"(value));
#endif
    return value;
}

INLINE vector splat(real value) { return value - (vector){0}; }

INLINE vector multiply_add(vector a, vector b, vector c) { return FUSED(a, b, c); }

/* Takes a's lane where the mask, a comparison's result, is set. */
INLINE words select_words(words mask, words a, words b) { return (mask & a) | (~mask & b); }

INLINE vector select_lanes(words mask, vector a, vector b) {
    return (vector)select_words(mask, (words)a, (words)b);
}

/* Gives b if a is NaN. */
INLINE vector larger(vector a, vector b) {
#ifdef LARGER
    return LARGER(a, b);
#else
    return select_lanes((words)(a > b), a, b);
#endif
}

INLINE vector magnitude(vector value) { return (vector)((words)value & ~(words)splat(-(real)0)); }

/* These touch the first `count` elements alone. The other lanes load as zero. */
#if defined(ISA_AVX512)
INLINE vector load_first(const real *from, int64_t count) {
    return BY_TYPE(_mm512_maskz_loadu_ps, _mm512_maskz_loadu_pd)((1U << count) - 1, from);
}

INLINE void store_first(real *to, vector value, int64_t count) {
    BY_TYPE(_mm512_mask_storeu_ps, _mm512_mask_storeu_pd)(to, (1U << count) - 1, value);
}
#elif defined(ISA_AVX2)
#define LANE_NUMBER(i) (i)
INLINE __m256i first_lanes(int64_t count) {
    return (__m256i)((vector){EACH_LANE(LANE_NUMBER)} < splat((real)count));
}

INLINE vector load_first(const real *from, int64_t count) {
    if (count == LANES) return load(from);
    return BY_TYPE(_mm256_maskload_ps, _mm256_maskload_pd)(from, first_lanes(count));
}

INLINE void store_first(real *to, vector value, int64_t count) {
    if (count == LANES)
        store(to, value);
    else
        BY_TYPE(_mm256_maskstore_ps, _mm256_maskstore_pd)(to, first_lanes(count), value);
}
#else
INLINE vector load_first(const real *from, int64_t count) {
    if (count == LANES) return load(from);
    vector value = {0};
    UNROLLED for (int lane = 0; lane < LANES - 1; lane++) {
        if (lane < count) value[lane] = from[lane];
    }
    return value;
}

INLINE void store_first(real *to, vector value, int64_t count) {
    UNROLLED for (int lane = 0; lane < LANES; lane++) {
        if (lane < count) to[lane] = value[lane];
    }
}
#endif

#endif
