#ifdef __aarch64__
#define ISA_NEON
#define REAL_BYTES 8
#include "cpu/kernels/table.h"

const vox_kernels vox_neon_f64 = KERNEL_TABLE;
#endif
