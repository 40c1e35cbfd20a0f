/* What the host and the kernel share. Every pass is a product of two matrices that are gathered as
 * they are needed: the image, whose elements can lie in the padding, and the factor.
 *
 *   pass              rows           columns   terms          image   factor
 *   forward           y's pixels     k         c and taps     x       w
 *   data gradient     x's pixels     c         k and taps     y       w
 *   filter gradient   c and taps     k         y's pixels     x       y
 *
 * A strided data gradient is one product for each phase of x, over the taps that reach it. */
#ifndef VOX_CUDA_CONV_INPLACE_MATMUL_ARGUMENT_CUH
#define VOX_CUDA_CONV_INPLACE_MATMUL_ARGUMENT_CUH

#include "cuda/device/divisor.cuh"
#include "ops/conv/conv.cuh"

/* What multiplies the tiles. */
enum { VOX_ENGINE_FMA, VOX_ENGINE_MMA, VOX_ENGINE_TABLE, VOX_ENGINE_MITCHELL };

/* Tensor cores read tiles in either order; the other engines want the lines adjacent. */
#define VOX_READS_EITHER_ORDER(engine)                                                             \
    ((engine) == VOX_ENGINE_MMA || (engine) == VOX_ENGINE_MITCHELL)

typedef struct matmul_argument {
    vox_conv conv;
    /* The output, or the first split of partial sums. */
    vox_view target;
    long long target_group_stride, split_stride, bias_offset;
    long long rows, row_tiles, first_block;
    int columns, column_tiles;
    int pixels[3], phases[3]; /* pixels of one phase */
} matmul_argument;

/* Elements from one line of a staged tile to the next, padded to keep readers in different banks.
 */
VOX_CONSTEXPR int matmul_pitch(int length, int element_bytes) {
    return element_bytes == 2 ? (length / 8 | 1) * 8 : length + 4;
}

#endif
