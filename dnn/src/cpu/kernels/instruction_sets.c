/* Which kernel tables exist, and which of them the processor can run. */
#include "cpu/kernels/kernels.h"

extern const vox_kernels vox_avx512_f32, vox_avx512_f64, vox_avx2_f32, vox_avx2_f64, vox_neon_f32,
    vox_neon_f64, vox_baseline_f32, vox_baseline_f64;

static bool always(void) { return true; }

#ifdef __x86_64__
static bool has_avx2(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

static bool has_avx512(void) {
    return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}
#endif

const vox_instruction_set vox_instruction_sets[] = {
#ifdef __x86_64__
    {"avx512", has_avx512, &vox_avx512_f32, &vox_avx512_f64},
    {"avx2", has_avx2, &vox_avx2_f32, &vox_avx2_f64},
#endif
#ifdef __aarch64__
    {"neon", always, &vox_neon_f32, &vox_neon_f64},
#endif
    {"baseline", always, &vox_baseline_f32, &vox_baseline_f64},
    {0},
};
