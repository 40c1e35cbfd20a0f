/* vox_table_product on vectors: the product of the operands' powers of two, which a true
 * multiplication gives with all its special cases, times the table's factor for the mantissas. */
#ifndef VOX_CPU_KERNELS_TABLE_PRODUCT_H
#define VOX_CPU_KERNELS_TABLE_PRODUCT_H

#include "cpu/kernels/vector.h"

#if REAL_BYTES == 4
#include "ops/conv/multiplier.h"

/* The signed power of two; zero for a subnormal; Inf and NaN as they are. */
INLINE vector power_of_two(vector v) {
    const words bits = (words)v;
    return (vector)(bits & (0xff800000 | (words)((bits & 0x7fffffff) > 0x7f800000)));
}

/* The entries of one row. Each lane may have rubbish above its lowest byte. */
INLINE words look_up(const unsigned char *row, words columns) {
#if defined(ISA_AVX512)
    const __m512i four = _mm512_permutex2var_epi32(_mm512_loadu_si512(row), (__m512i)(columns >> 2),
                                                   _mm512_loadu_si512(row + 64));
    return (words)four >> (columns & 3) * 8;
#elif defined(ISA_AVX2)
    return (words)_mm256_i32gather_epi32((const int *)row, (__m256i)(columns >> 2), 4) >>
           (columns & 3) * 8;
#elif defined(ISA_NEON)
    const uint8x16_t low = vqtbl4q_u8(vld1q_u8_x4(row), (uint8x16_t)columns);
    return (words)vqtbx4q_u8(low, vld1q_u8_x4(row + 64), (uint8x16_t)(columns - 64));
#else
    return (words){row[columns[0]], row[columns[1]], row[columns[2]], row[columns[3]]};
#endif
}

INLINE vector table_product(const vox_multiplier *multiplier, const real *a, vector b) {
    uint32_t a_bits;
    memcpy(&a_bits, a, sizeof a_bits);
    const unsigned char *row = multiplier->table + (size_t)(a_bits >> 16 & 127) * VOX_TABLE_SIDE;
    const vector factor = (vector)(((look_up(row, (words)b >> 16 & 127) & 255) << 16) + 0x3f800000);
    const vector power = power_of_two(splat(*a)) * power_of_two(b);
    return select_lanes((words)(((words)power & 0x7f800000) == 0), splat(0), power * factor);
}
#else
/* Problems with a multiplier are f32. */
INLINE vector table_product(const vox_multiplier *multiplier, const real *a, vector b) {
    (void)multiplier;
    return *a * b;
}
#endif

#endif
