/* Element types, their conversions and vector accesses. Needs vox_define_problem's constants. */
#ifndef VOX_CUDA_DEVICE_ELEMENT_CUH
#define VOX_CUDA_DEVICE_ELEMENT_CUH

#include "cuda/device/ptx.cuh"

/* What sums are kept in. */
#if IN_DTYPE == 4
typedef double sum_t;
#else
typedef float sum_t;
#endif

/* All that the code below handles. An absent operand's accesses are compiled, but never run. */
VOX_INLINE constexpr bool is_known(int dtype) {
    return dtype == VOX_ABSENT || dtype == VOX_F16 || dtype == VOX_BF16 || dtype == VOX_F32 ||
           dtype == VOX_F64;
}
static_assert(is_known(IN_DTYPE) && is_known(OUT_DTYPE), "unknown element type");

VOX_INLINE constexpr int bytes_of(int dtype) {
    return dtype == VOX_F64 ? 8 : dtype == VOX_F32 ? 4 : 2;
}

enum {
    SUM_DTYPE = IN_DTYPE == VOX_F64 ? VOX_F64 : VOX_F32,
    IN_BYTES = bytes_of(IN_DTYPE),
    OUT_BYTES = bytes_of(OUT_DTYPE),
    SUM_BYTES = bytes_of(SUM_DTYPE),
};

/* The 32-bit words that `count` elements take. */
VOX_INLINE constexpr int words_of(int dtype, int count) {
    return (bytes_of(dtype) * count + 3) / 4;
}

/* One aligned access of 2, 4, 8 or 16 bytes, or several of 16. */
template <int BYTES> VOX_INLINE void load_words(u32 *words, const void *from) {
    if (BYTES == 2) words[0] = *(const u16 *)from;
    if (BYTES == 4) words[0] = *(const u32 *)from;
    if (BYTES == 8) {
        const uint2 v = *(const uint2 *)from;
        words[0] = v.x, words[1] = v.y;
    }
#pragma unroll
    for (int i = 0; i < BYTES / 16; i++) {
        const uint4 v = ((const uint4 *)from)[i];
        words[4 * i] = v.x, words[4 * i + 1] = v.y, words[4 * i + 2] = v.z, words[4 * i + 3] = v.w;
    }
}

template <int BYTES> VOX_INLINE void store_words(void *to, const u32 *words) {
    if (BYTES == 2) *(u16 *)to = (u16)words[0];
    if (BYTES == 4) *(u32 *)to = words[0];
    if (BYTES == 8) *(uint2 *)to = make_uint2(words[0], words[1]);
#pragma unroll
    for (int i = 0; i < BYTES / 16; i++)
        ((uint4 *)to)[i] =
            make_uint4(words[4 * i], words[4 * i + 1], words[4 * i + 2], words[4 * i + 3]);
}

/* Element `i` of packed words. */
template <int DTYPE> VOX_INLINE sum_t unpack(const u32 *words, int i) {
    static_assert(is_known(DTYPE), "unknown element type");
    if (DTYPE == VOX_F64) return (sum_t)__hiloint2double((int)words[2 * i + 1], (int)words[2 * i]);
    if (DTYPE == VOX_F32) return __uint_as_float(words[i]);
    const u32 word = words[i / 2];
    if (DTYPE == VOX_F16) return f16_to_float((u16)(i % 2 ? word >> 16 : word));
    return __uint_as_float(i % 2 ? word & 0xffff0000u : word << 16);
}

/* Rounds COUNT values into packed words. */
template <int DTYPE, int COUNT> VOX_INLINE void pack(u32 *words, const sum_t *values) {
    static_assert(is_known(DTYPE), "unknown element type");
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
        if (DTYPE == VOX_F64) {
            words[2 * i] = (u32)__double2loint(values[i]);
            words[2 * i + 1] = (u32)__double2hiint(values[i]);
        } else if (DTYPE == VOX_F32) {
            words[i] = __float_as_uint((float)values[i]);
        } else if (i % 2 == 0) {
            const float low = (float)values[i], high = i + 1 < COUNT ? (float)values[i + 1] : 0.0f;
            words[i / 2] = DTYPE == VOX_F16 ? pack_f16(low, high) : pack_bf16(low, high);
        }
    }
}

/* COUNT adjacent elements from element `offset` on, in one aligned access. */
template <int DTYPE, int COUNT>
VOX_INLINE void load_values(sum_t *values, const char *data, i64 offset) {
    u32 words[words_of(DTYPE, COUNT)];
    load_words<bytes_of(DTYPE) * COUNT>(words, data + offset * bytes_of(DTYPE));
#pragma unroll
    for (int i = 0; i < COUNT; i++) values[i] = unpack<DTYPE>(words, i);
}

template <int DTYPE, int COUNT>
VOX_INLINE void store_values(char *data, i64 offset, const sum_t *values) {
    u32 words[words_of(DTYPE, COUNT)];
    pack<DTYPE, COUNT>(words, values);
    store_words<bytes_of(DTYPE) * COUNT>(data + offset * bytes_of(DTYPE), words);
}

template <int DTYPE> VOX_INLINE sum_t load_value(const char *data, i64 offset) {
    sum_t value;
    load_values<DTYPE, 1>(&value, data, offset);
    return value;
}

/* Moves a short chain's sum into a total. What that rounds off starts the next chain. */
VOX_INLINE void carry(sum_t &total, sum_t &chain) {
    const sum_t before = total;
    total += chain;
    chain = isfinite(total) ? chain - (total - before) : 0;
}

VOX_INLINE i64 view_offset(const vox_view &view, int n, int channel, int d, int h, int w) {
    return n * view.stride[0] + channel * view.stride[1] + d * view.stride[2] + h * view.stride[3] +
           w * view.stride[4];
}

#endif
