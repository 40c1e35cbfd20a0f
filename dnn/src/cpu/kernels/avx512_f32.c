#ifdef __x86_64__
#define ISA_AVX512
#define REAL_BYTES 4
#include "cpu/kernels/table.h"

const vox_kernels vox_avx512_f32 = KERNEL_TABLE;
#endif
