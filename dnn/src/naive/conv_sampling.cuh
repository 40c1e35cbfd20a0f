/* The choice of a convolution's outputs to compare, and their reference values. Both C11 and CUDA
 * C. */
#ifndef VOX_NAIVE_CONV_SAMPLING_CUH
#define VOX_NAIVE_CONV_SAMPLING_CUH

#include "naive/conv.cuh"
#include "naive/sampling.cuh"

typedef struct vox_share {
    double value, magnitude; /* as in vox_sum */
} vox_share;

/* The outputs that are compared. A filter gradient's long sums are cut into slices. */
typedef struct vox_sampling {
    vox_conv conv;
    unsigned long long seed;
    int samples;
    int slices[2];               /* along the batch and the depth */
    vox_share *shares;           /* [samples][slices[0] * slices[1]] */
    vox_comparison *comparisons; /* [samples] */
} vox_sampling;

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
