/* Integer division. Both C11 and CUDA C. */
#ifndef VOX_CUDA_DEVICE_DIVISOR_CUH
#define VOX_CUDA_DEVICE_DIVISOR_CUH

#include "tensor/view.cuh"

#ifdef __CUDACC__
#define VOX_CONSTEXPR VOX_INLINE constexpr
#else
#define VOX_CONSTEXPR VOX_INLINE
#endif

/* `b` is positive. */
VOX_CONSTEXPR int floor_div(int a, int b) { return a / b - (a % b < 0); }
VOX_CONSTEXPR int ceil_div(int a, int b) { return a / b + (a % b > 0); }
VOX_CONSTEXPR int round_up(int a, int b) { return ceil_div(a, b) * b; }

/* Divides by a run-time constant with a multiplication. */
typedef struct vox_divisor {
    unsigned value, magic, shift;
} vox_divisor;

#ifdef __CUDACC__

/* `number` is below 2^31. */
VOX_INLINE unsigned vox_quotient(unsigned number, const vox_divisor &divisor) {
    return (__umulhi(number, divisor.magic) + number) >> divisor.shift;
}

/* Returns the remainder, and leaves the quotient in `number`. */
VOX_INLINE unsigned vox_take_digit(unsigned &number, const vox_divisor &divisor) {
    const unsigned whole = number;
    number = vox_quotient(whole, divisor);
    return whole - number * divisor.value;
}

#else

/* `value` is from 1 to 2^31. */
VOX_INLINE vox_divisor vox_divisor_of(int64_t value) {
    unsigned shift = 0;
    while (INT64_C(1) << shift < value) shift++;
    const uint64_t excess = (UINT64_C(1) << shift) - (uint64_t)value;
    return (vox_divisor){(unsigned)value, (unsigned)((excess << 32) / (uint64_t)value + 1), shift};
}

#endif
#endif
