/* Finishing and storing a run of adjacent outputs. */
#ifndef VOX_CUDA_CONV_CHANWISE_OUTPUT_CUH
#define VOX_CUDA_CONV_CHANWISE_OUTPUT_CUH

#include "cuda/conv/chanwise/block.cuh"

/* OUT_VECTOR outputs go in one access: adjacent channels if CHANNELS_LAST, else columns. */
struct output_vector {
    u32 residual[words_of(OUT_DTYPE, OUT_VECTOR)] = {};

    __device__ __forceinline__ void load_residual(const char *from, i64 offset) {
        if (HAS_RESIDUAL) load_words<OUT_BYTES * OUT_VECTOR>(residual, from + offset * OUT_BYTES);
    }

    /* `terms` are those of its first channel and any that follow. */
    __device__ __forceinline__ void store(const vox_conv &conv, char *to, i64 offset,
                                          const sum_t *sums, const channel_terms *terms,
                                          bool wanted) const {
        sum_t values[OUT_VECTOR];
#pragma unroll
        for (int i = 0; i < OUT_VECTOR; i++)
            values[i] =
                finish(conv, sums[i], terms[CHANNELS_LAST ? i : 0], unpack<OUT_DTYPE>(residual, i));
        u32 words[words_of(OUT_DTYPE, OUT_VECTOR)];
        pack<OUT_DTYPE, OUT_VECTOR>(words, values);
        /* Inside the condition, an activation would get a branch, and overlap no other's. */
#pragma unroll
        for (int i = 0; i < words_of(OUT_DTYPE, OUT_VECTOR) && ACTIVATION; i++)
            words[i] = opaque(words[i]);
        if (wanted) store_words<OUT_BYTES * OUT_VECTOR>(to + offset * OUT_BYTES, words);
    }
};

#endif
