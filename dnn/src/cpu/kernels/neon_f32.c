#ifdef __aarch64__
#define ISA_NEON
#define REAL_BYTES 4
#include "cpu/kernels/table.h"

const vox_kernels vox_neon_f32 = KERNEL_TABLE;
#endif
