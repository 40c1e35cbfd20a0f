/* The one epilogue: output = activation(sum * scale + bias + residual), rounded once.
 * The filter gradient has the residual alone. */
#ifndef VOX_CUDA_DEVICE_EPILOGUE_CUH
#define VOX_CUDA_DEVICE_EPILOGUE_CUH

#include "cuda/device/activation.cuh"
#include "ops/conv/conv.cuh"

enum {
    HAS_SCALE = SCALE_DTYPE != VOX_ABSENT,
    HAS_BIAS = BIAS_DTYPE != VOX_ABSENT && PASS != VOX_BACKWARD_FILTER,
};

/* An output channel's scale and bias. Load them once where a thread keeps its channels. */
struct channel_terms {
    sum_t scale, bias;
};

VOX_INLINE channel_terms load_channel_terms(const vox_conv &conv, int channel) {
    channel_terms terms = {1, 0};
    if (HAS_SCALE)
        terms.scale = load_value<SCALE_DTYPE>(conv.scale.data, channel * conv.scale.stride[1]);
    if (HAS_BIAS)
        terms.bias = load_value<BIAS_DTYPE>(conv.bias.data, channel * conv.bias.stride[1]);
    return terms;
}

/* A block's terms in shared memory: `channels` biases, then as many scales. */
struct staged_terms {
    u32 address;
    int channels;

    __device__ __forceinline__ void write(int place, channel_terms own) const {
        sum_t *terms = (sum_t *)shared_pointer(address);
        if (HAS_BIAS) terms[place] = own.bias;
        if (HAS_SCALE) terms[channels + place] = own.scale;
    }

    /* By the whole block, whose next barrier publishes them. */
    __device__ __forceinline__ void stage(const vox_conv &conv, int first, int count) const {
        for (int i = threadIdx.x; (HAS_SCALE || HAS_BIAS) && i < count; i += blockDim.x)
            write(i, load_channel_terms(conv, first + i));
    }

    /* `first` and `channels` are multiples of COUNT. */
    template <int COUNT> __device__ __forceinline__ void read(channel_terms *to, int first) const {
        const char *terms = (const char *)shared_pointer(address);
        sum_t bias[COUNT], scale[COUNT];
        if (HAS_BIAS) load_values<SUM_DTYPE, COUNT>(bias, terms, first);
        if (HAS_SCALE) load_values<SUM_DTYPE, COUNT>(scale, terms, channels + first);
#pragma unroll
        for (int i = 0; i < COUNT; i++) to[i] = {HAS_SCALE ? scale[i] : 1, HAS_BIAS ? bias[i] : 0};
    }
};

/* `residual` is ignored where the problem has none. */
VOX_INLINE sum_t finish(const vox_conv &conv, sum_t sum, channel_terms terms, sum_t residual) {
    if (HAS_SCALE) sum *= terms.scale;
    if (HAS_BIAS) sum += terms.bias;
    if (HAS_RESIDUAL) sum += residual;
    return activate(sum, (sum_t)conv.slope);
}

/* The tensors that a forward pass or a data gradient reads and writes. */
VOX_INLINE const vox_view &source_of(const vox_conv &conv) {
    return PASS == VOX_BACKWARD_DATA ? conv.y : conv.x;
}

VOX_INLINE const vox_view &output_of(const vox_conv &conv) {
    return PASS == VOX_BACKWARD_DATA ? conv.x : conv.y;
}

/* Finishes and stores one output of a forward pass or a data gradient, at any strides. */
VOX_INLINE void store_output(const vox_conv &conv, sum_t sum, int n, int channel, int d, int h,
                             int w) {
    sum_t residual = 0;
    if (HAS_RESIDUAL)
        residual = load_value<OUT_DTYPE>(conv.residual.data,
                                         view_offset(conv.residual, n, channel, d, h, w));
    sum = finish(conv, sum, load_channel_terms(conv, channel), residual);
    const vox_view &out = output_of(conv);
    store_values<OUT_DTYPE, 1>(out.data, view_offset(out, n, channel, d, h, w), &sum);
}

/* The same for a filter gradient. `k` and `c` count within the group. */
VOX_INLINE void store_filter_gradient(const vox_conv &conv, sum_t sum, int group, int k, int c,
                                      int d, int h, int w) {
    if (HAS_RESIDUAL)
        sum += load_value<OUT_DTYPE>(conv.residual.data,
                                     group * conv.residual_group_stride +
                                         view_offset(conv.residual, k, c, d, h, w));
    store_values<OUT_DTYPE, 1>(
        conv.w.data, group * conv.w_group_stride + view_offset(conv.w, k, c, d, h, w), &sum);
}

/* Either of those. `group` is 0 but for a filter gradient. */
VOX_INLINE void store_sum(const vox_conv &conv, sum_t sum, int group, int i, int j, int d, int h,
                          int w) {
    if (PASS == VOX_BACKWARD_FILTER)
        store_filter_gradient(conv, sum, group, i, j, d, h, w);
    else
        store_output(conv, sum, i, j, d, h, w);
}

#endif
