/* The table-driven product, which defines what every such kernel computes. Both C11 and CUDA C. */
#ifndef VOX_OPS_CONV_MULTIPLIER_CUH
#define VOX_OPS_CONV_MULTIPLIER_CUH

#include "ops/conv/conv.cuh"

/* Tables of fewer mantissa bits are widened to 7, so every table has 128 rows (a) of 128 bytes (b).
 * An entry is 128 * carry + mantissa: 0x3f80 + entry is the bf16 product of the two significands.
 */
enum { VOX_TABLE_BITS = 7, VOX_TABLE_SIDE = 128, VOX_TABLE_BYTES = 128 * 128 };

/* From and to f32 bits. A zero or subnormal operand counts as zero, and gives +0 with any finite
 * one. So do exponent fields that sum to 127 or less. Overflow gives a signed Inf, and Inf and NaN
 * behave as in a true product. */
VOX_INLINE unsigned vox_table_product_bits(const unsigned char *table, unsigned a, unsigned b) {
    const unsigned infinity = 0x7f800000, sign = (a ^ b) & 0x80000000;
    const unsigned a_exponent = a >> 23 & 255, b_exponent = b >> 23 & 255;
    const int has_zero = !a_exponent || !b_exponent;
    if (a_exponent == 255 || b_exponent == 255) {
        const int has_nan = (a & 0x7fffffff) > infinity || (b & 0x7fffffff) > infinity;
        return has_nan || has_zero ? 0x7fc00000 : sign | infinity;
    }
    if (has_zero || a_exponent + b_exponent <= 127) return 0;
    const unsigned entry = table[(a >> 16 & 127) * VOX_TABLE_SIDE + (b >> 16 & 127)];
    const unsigned magnitude = ((a_exponent + b_exponent - 127) << 23) + (entry << 16);
    return sign | (magnitude < infinity ? magnitude : infinity);
}

VOX_INLINE float vox_table_product(const unsigned char *table, float a, float b) {
    union {
        float value;
        unsigned bits;
    } left = {a}, right = {b};
    left.bits = vox_table_product_bits(table, left.bits, right.bits);
    return left.value;
}

#endif
