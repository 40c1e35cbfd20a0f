/* Finding NaN and Inf, in sums and in the pairs of 16-bit values that tensor cores take. */
#ifndef VOX_CUDA_DEVICE_NON_FINITE_CUH
#define VOX_CUDA_DEVICE_NON_FINITE_CUH

#include "cuda/device/element.cuh"

/* Folds a sum into a probe that starts at 0 and becomes NaN with the first non-finite sum. */
VOX_INLINE float probe_finite(float probe, float sum) { return fmaf(sum, 0.0f, probe); }

VOX_INLINE bool is_finite(float value) { return probe_finite(0, value) == 0; }

template <int COUNT> VOX_INLINE bool are_finite(const float *sums) {
    float probes[4] = {};
#pragma unroll
    for (int i = 0; i < COUNT; i++) probes[i % 4] = probe_finite(probes[i % 4], sums[i]);
    return probes[0] + probes[1] + probes[2] + probes[3] == 0;
}

/* The fast paths make NaN of an Inf. ReLU would have made 0 of -Inf, so it takes the exact sum. */
enum { NEEDS_TRUE_INF = ACTIVATION == VOX_RELU };

enum : u32 { SIGNS = 0x80008000u, PAIR_INF = IN_DTYPE == VOX_F16 ? 0x7c007c00u : 0x7f807f80u };

/* A mark is the sign bit of each half of a pair that is not finite, or that is NaN. */
VOX_INLINE u32 non_finite_marks(u32 pair) { return (pair & ~SIGNS) + (SIGNS - PAIR_INF) & SIGNS; }
VOX_INLINE u32 nan_marks(u32 pair) { return (pair & ~SIGNS) + (~SIGNS - PAIR_INF) & SIGNS; }

/* NaN in each marked half, and zero in the other. */
VOX_INLINE u32 nan_where(u32 marks) { return marks - (marks >> 15); }
VOX_INLINE u32 zeroed_where(u32 marks, u32 pair) { return pair & ~nan_where(marks); }

/* The same with the bf16 2^127, whose square overflows any sum. */
VOX_INLINE u32 huge_where(u32 marks) { return marks - (marks >> 7); }
VOX_INLINE u32 huge_unless_zero_bits(u32 pair) { return __vminu2(pair, 0x00010001u) * 0x7f00u; }

/* Overflow marks a sum with +Inf. Its data may have been NaN, so it must not pass for that. */
VOX_INLINE float nan_if_inf(float sum) { return probe_finite(sum, sum); }

#endif
