#define ISA_BASELINE
#define REAL_BYTES 4
#include "cpu/kernels/table.h"

const vox_kernels vox_baseline_f32 = KERNEL_TABLE;
