/* Integer arithmetic. */
#ifndef VOX_BASE_ARITHMETIC_H
#define VOX_BASE_ARITHMETIC_H

#include <stdint.h>

static inline int64_t vox_ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
static inline int64_t vox_round_up(int64_t a, int64_t b) { return vox_ceil_div(a, b) * b; }
static inline int64_t vox_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t vox_max(int64_t a, int64_t b) { return a > b ? a : b; }

static inline int64_t vox_common_divisor(int64_t a, int64_t b) {
    return b ? vox_common_divisor(b, a % b) : a;
}

/* The largest power of two that divides `bits`. */
static inline int vox_lowest_bit(int64_t bits) { return (int)(bits & -bits); }

#endif
