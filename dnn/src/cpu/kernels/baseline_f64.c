#define ISA_BASELINE
#define REAL_BYTES 8
#include "cpu/kernels/table.h"

const vox_kernels vox_baseline_f64 = KERNEL_TABLE;
