#ifdef __x86_64__
#define ISA_AVX2
#define REAL_BYTES 8
#include "cpu/kernels/table.h"

const vox_kernels vox_avx2_f64 = KERNEL_TABLE;
#endif
