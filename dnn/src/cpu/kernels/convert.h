/* Vectors of reals to and from a tensor's own type. `dtype` is a constant once inlined. */
#ifndef VOX_CPU_KERNELS_CONVERT_H
#define VOX_CPU_KERNELS_CONVERT_H

#include "cpu/kernels/vector.h"

INLINE int64_t bytes_of(vox_dtype dtype) { return dtype <= VOX_BF16 ? 2 : REAL_BYTES; }

#if REAL_BYTES == 4
typedef uint16_t halves __attribute__((vector_size(2 * LANES)));

INLINE words load_halves(const char *from, int64_t count) {
#ifdef ISA_AVX512
    return (words)_mm512_cvtepu16_epi32(_mm256_maskz_loadu_epi16((1U << count) - 1, from));
#else
    halves bits = {0};
    if (count == LANES)
        memcpy(&bits, from, sizeof bits);
    else
        memcpy(&bits, from, 2 * count);
    return __builtin_convertvector(bits, words);
#endif
}

INLINE void store_halves(char *to, words value, int64_t count) {
    const halves bits = __builtin_convertvector(value, halves);
#ifdef ISA_AVX512
    _mm256_mask_storeu_epi16(to, (1U << count) - 1, (__m256i)bits);
#else
    if (count == LANES)
        memcpy(to, &bits, sizeof bits);
    else
        memcpy(to, &bits, 2 * count);
#endif
}

enum {
    F32_INFINITY = 0x7f800000,
    F16_REBIAS = (127 - 15) << 23,
    F16_LEAST_NORMAL = (127 - 14) << 23, /* as f32 bits, and so is the next */
    F16_OVERFLOW = (127 + 16) << 23,
};

INLINE vector widen_f16(words bits) {
    const words normal = ((bits & 0x7fff) << 13) + F16_REBIAS;
    const words special = normal | F32_INFINITY;
    /* A subnormal gets a leading one, which is then subtracted. */
    const words subnormal = (words)((vector)(normal + (1 << 23)) - 0x1p-14F);
    const words finite = select_words((words)(normal < F16_LEAST_NORMAL), subnormal, normal);
    return (vector)(select_words((words)(normal >= F16_OVERFLOW), special, finite) | (bits & 0x8000)
                                                                                         << 16);
}

/* Drops the low bits, with ties to even. */
INLINE words round_off(words bits, int dropped) {
    return (bits + ((1U << (dropped - 1)) - 1) + (bits >> dropped & 1)) >> dropped;
}

INLINE words narrow_f16(vector value) {
    const words magnitude = (words)value & 0x7fffffff;
    /* Adding a half makes the last place that of an f16 subnormal. */
    const words subnormal = (words)((vector)magnitude + 0.5F) - (words)splat(0.5F);
    const words finite = select_words((words)(magnitude < F16_LEAST_NORMAL), subnormal,
                                      round_off(magnitude - F16_REBIAS, 13));
    const words special = 0x7c00 | ((words)(magnitude > F32_INFINITY) & 0x3ff);
    return select_words((words)(magnitude >= F16_OVERFLOW), special, finite) |
           ((words)value >> 16 & 0x8000);
}

INLINE words narrow_bf16(vector value) {
    const words is_nan = (words)(((words)value & 0x7fffffff) > F32_INFINITY);
    return round_off((words)value, 16) | (is_nan & 0x7fff);
}
#endif

INLINE vector load_as(vox_dtype dtype, const char *from, int64_t count) {
#if REAL_BYTES == 4
    if (dtype == VOX_BF16) return (vector)(load_halves(from, count) << 16);
    if (dtype == VOX_F16) return widen_f16(load_halves(from, count));
#endif
    (void)dtype;
    return load_first((const real *)from, count);
}

INLINE void store_as(vox_dtype dtype, char *to, vector value, int64_t count) {
#if REAL_BYTES == 4
    if (dtype <= VOX_BF16) {
        store_halves(to, dtype == VOX_F16 ? narrow_f16(value) : narrow_bf16(value), count);
        return;
    }
#endif
    (void)dtype;
    store_first((real *)to, value, count);
}

#endif
