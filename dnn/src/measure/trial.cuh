/* What a trial computes on its device: data, the choice of outputs to compare, and their reference
 * values. Both C11 and CUDA C. */
#ifndef VOX_MEASURE_TRIAL_CUH
#define VOX_MEASURE_TRIAL_CUH

#include "naive/conv.cuh"

/* Elements of one type, side by side. */
typedef struct vox_array {
    char *data;
    long long count;
    int dtype;
} vox_array;

typedef struct vox_fill {
    vox_array array;
    unsigned long long seed;
    double deviation;
} vox_fill;

typedef struct vox_share {
    double value, magnitude; /* as in vox_sum */
} vox_share;

typedef struct vox_comparison {
    double expected, actual;
    double magnitude; /* of the sum's terms, times the channel's scale */
} vox_comparison;

/* The outputs that are compared. A filter gradient's long sums are cut into slices. */
typedef struct vox_sampling {
    vox_conv conv;
    unsigned long long seed;
    int samples;
    int slices[2];               /* along the batch and the depth */
    vox_share *shares;           /* [samples][slices[0] * slices[1]] */
    vox_comparison *comparisons; /* [samples] */
} vox_sampling;

/* Output number `index` of SplitMix64. */
VOX_INLINE unsigned long long vox_random_bits(unsigned long long seed, unsigned long long index) {
    unsigned long long z = seed + (index + 1) * 0x9e3779b97f4a7c15ULL;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9ULL;
    z = (z ^ z >> 27) * 0x94d049bb133111ebULL;
    return z ^ z >> 31;
}

/* A normal value, by the Box-Muller transform. */
VOX_INLINE void vox_fill_element(const vox_fill *fill, long long index) {
    const unsigned long long bits = vox_random_bits(fill->seed, (unsigned long long)index);
    const float uniform = (float)((bits >> 40) + 1) / (1 << 24);
    const float angle = (float)(bits & 0xffffff) * (6.2831853f / (1 << 24));
    vox_store(fill->array.data, fill->array.dtype, index,
              fill->deviation * sqrtf(-2 * logf(uniform)) * cosf(angle));
}

VOX_INLINE int vox_is_finite_element(const vox_array *array, long long index) {
    const double value = vox_load(array->data, array->dtype, index);
    return value - value == 0;
}

/* An index that lies within four of either end one time in two. */
VOX_INLINE int vox_edge_heavy_index(unsigned long long bits, int size) {
    const int inward = (int)(bits >> 2 & 3) % size;
    if (bits & 1) return (int)((bits >> 8) % (unsigned)size);
    return bits & 2 ? inward : size - 1 - inward;
}

/* Every result if there are few. Otherwise the 32 corners and then random places, which in a filter
 * gradient take each tap in turn. */
VOX_INLINE vox_place vox_sample_place(const vox_sampling *sampling, int sample) {
    const vox_conv *conv = &sampling->conv;
    const long long results = vox_reference_count(conv), outputs = vox_output_count(conv);
    const unsigned long long seed = vox_random_bits(sampling->seed, (unsigned)sample);
    long long number = 0;
    if (sampling->samples == results) {
        number = sample;
    } else if (outputs == 0 || (results > outputs && sample >= 32 && sample % 8 == 7)) {
        number = outputs + vox_edge_heavy_index(seed, (int)(results - outputs));
    } else {
        const int by_tap = conv->pass == VOX_BACKWARD_FILTER && sample >= 32;
        long long taps = 1;
        for (int axis = 0; axis < 5; axis++) {
            const int size = vox_output_size(conv, axis);
            number *= size;
            if (sample < 32)
                number += (sample >> axis & 1) ? size - 1 : 0;
            else if (by_tap && axis >= 2)
                taps *= size;
            else
                number += vox_edge_heavy_index(vox_random_bits(seed, (unsigned)axis), size);
        }
        number += sample % taps;
    }
    return vox_reference_place(conv, number);
}

VOX_INLINE void vox_advance(vox_view *view, int axis, int steps) {
    const int bytes = view->dtype == VOX_F64 ? 8 : view->dtype == VOX_F32 ? 4 : 2;
    if (view->data) view->data += steps * view->stride[axis] * bytes;
}

/* Narrows a filter gradient to one slice of its batch and output depth. */
VOX_INLINE void vox_take_slice(vox_conv *conv, const int slices[2], int slice) {
    const long long along_batch = slice / slices[1], along_depth = slice % slices[1];
    const int n = (int)(conv->batch * along_batch / slices[0]);
    const int d = (int)(conv->out[0] * along_depth / slices[1]);
    conv->batch = (int)(conv->batch * (along_batch + 1) / slices[0]) - n;
    conv->out[0] = (int)(conv->out[0] * (along_depth + 1) / slices[1]) - d;
    conv->pad[0] -= d * conv->stride[0];
    vox_advance(&conv->x, 0, n);
    vox_advance(&conv->frames, 0, n);
    vox_advance(&conv->y, 0, n);
    vox_advance(&conv->y, 2, d);
}

/* Sets a sample's comparison from its shares and from what the output holds. */
VOX_INLINE void vox_compare_sample(const vox_sampling *sampling, int sample) {
    const vox_conv *conv = &sampling->conv;
    const vox_place place = vox_sample_place(sampling, sample);
    const int slices = sampling->slices[0] * sampling->slices[1];
    vox_share sum = {0, 0};
    for (int slice = 0; slice < slices; slice++) {
        sum.value += sampling->shares[sample * slices + slice].value;
        sum.magnitude += sampling->shares[sample * slices + slice].magnitude;
    }
    if (conv->scale.dtype)
        sum.magnitude *= fabs(vox_element(&conv->scale, 0, place.at[1], 0, 0, 0));
    const vox_comparison comparison = {vox_reference_finish(conv, &place, sum.value),
                                       vox_load_result(conv, &place), sum.magnitude};
    sampling->comparisons[sample] = comparison;
}

#endif
