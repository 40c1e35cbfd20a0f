/* The reference: one output element of any pass, summed in f64. Both C11 and CUDA C.
 *
 * Results are numbered from 0 to vox_reference_count: the output's elements in row-major order of
 * its five axes, then the bias gradient's if there is one. Zero padding is data that is 0. */
#ifndef VOX_NAIVE_CONV_CUH
#define VOX_NAIVE_CONV_CUH

#include "ops/conv/multiplier.cuh"
#include "tensor/values.cuh"

/* A place in the output, or entry `at[0]` of the bias gradient. */
typedef struct vox_place {
    int at[5];
    int is_bias_gradient;
} vox_place;

/* A share of one sum: its terms number `next`, `next + step` and so on. Terms come in rows, and
 * `next` counts from the start of the current row. */
typedef struct vox_sum {
    double value, magnitude; /* of the terms, and of their absolute values */
    long long next, step;
    double lost; /* what the additions to `value` have rounded off so far */
    int is_f64;  /* else the terms have so few bits that nothing need be kept in `lost` */
} vox_sum;

/* Knuth's two-sum, since equal terms would drift past f64's bound after a few thousand. */
VOX_INLINE void vox_add_term(vox_sum *sum, double term) {
    const double total = sum->value + term, from_term = total - sum->value;
    if (sum->is_f64) sum->lost += (sum->value - (total - from_term)) + (term - from_term);
    sum->value = total;
    sum->magnitude += fabs(term);
}

/* What was rounded off is NaN beside a value that is not finite. */
VOX_INLINE double vox_whole_sum(const vox_sum *sum) {
    return sum->lost - sum->lost == 0 ? sum->value + sum->lost : sum->value;
}

/* `a` picks the row of a multiplier's table, and `b` the column. */
VOX_INLINE double vox_times(const vox_conv *conv, double a, double b) {
    return conv->table ? vox_table_product(conv->table, (float)a, (float)b) : a * b;
}

VOX_INLINE const vox_view *vox_output_view(const vox_conv *conv) {
    if (conv->pass == VOX_FORWARD) return &conv->y;
    return conv->pass == VOX_BACKWARD_DATA ? &conv->x : &conv->w;
}

VOX_INLINE int vox_output_size(const vox_conv *conv, int axis) {
    const int c = conv->groups * conv->c, k = conv->groups * conv->k;
    if (conv->pass == VOX_BACKWARD_FILTER)
        return axis == 0 ? k : axis == 1 ? conv->c : conv->taps[axis - 2];
    if (axis == 0) return conv->batch;
    if (conv->pass == VOX_FORWARD) return axis == 1 ? k : conv->out[axis - 2];
    return axis == 1 ? c : conv->in[axis - 2];
}

VOX_INLINE long long vox_output_count(const vox_conv *conv) {
    long long count = 1;
    for (int axis = 0; axis < 5; axis++) count *= vox_output_size(conv, axis);
    return count;
}

VOX_INLINE long long vox_reference_count(const vox_conv *conv) {
    const int has_bias_gradient = conv->pass == VOX_BACKWARD_FILTER && conv->bias.dtype;
    return vox_output_count(conv) + (has_bias_gradient ? conv->groups * conv->k : 0);
}

VOX_INLINE vox_place vox_reference_place(const vox_conv *conv, long long number) {
    vox_place place = {{0}, number >= vox_output_count(conv)};
    if (place.is_bias_gradient) {
        place.at[0] = (int)(number - vox_output_count(conv));
        return place;
    }
    for (int axis = 4; axis >= 0; axis--) {
        place.at[axis] = (int)(number % vox_output_size(conv, axis));
        number /= vox_output_size(conv, axis);
    }
    return place;
}

/* The position on a padded axis that output `o` meets with tap `t`. */
VOX_INLINE int vox_position(const vox_conv *conv, int axis, int o, int t) {
    return (int)((long long)o * conv->stride[axis] + (long long)t * conv->dilation[axis] -
                 conv->pad[axis]);
}

/* The index in x that a padded position reads; negative in the frames, or VOX_ZERO_SOURCE. */
VOX_INLINE int vox_source(const vox_conv *conv, int axis, int position) {
    const int first = axis == 0 ? -conv->frame_count : 0;
    return vox_padded_source(position, first, conv->in[axis], conv->padding[axis]);
}

/* x, with its frames and padding, at indices that vox_source gave. */
VOX_INLINE double vox_input(const vox_conv *conv, int n, int c, int d, int h, int w) {
    if (d == VOX_ZERO_SOURCE || h == VOX_ZERO_SOURCE || w == VOX_ZERO_SOURCE) return 0;
    if (d < 0) return vox_element(&conv->frames, n, c, conv->frame_count + d, h, w);
    return vox_element(&conv->x, n, c, d, h, w);
}

/* `k` and `c` count within the group. */
VOX_INLINE double vox_weight(const vox_conv *conv, int group, int k, int c, int d, int h, int w) {
    return vox_load(conv->w.data, conv->w.dtype,
                    group * conv->w_group_stride + vox_offset(&conv->w, k, c, d, h, w));
}

VOX_INLINE void vox_sum_forward(const vox_conv *conv, const int at[5], vox_sum *sum) {
    const int group = at[1] / conv->k, k = at[1] % conv->k;
    for (int td = 0; td < conv->taps[0]; td++)
        for (int th = 0; th < conv->taps[1]; th++)
            for (int tw = 0; tw < conv->taps[2]; tw++, sum->next -= conv->c) {
                const int d = vox_source(conv, 0, vox_position(conv, 0, at[2], td));
                const int h = vox_source(conv, 1, vox_position(conv, 1, at[3], th));
                const int w = vox_source(conv, 2, vox_position(conv, 2, at[4], tw));
                for (; sum->next < conv->c; sum->next += sum->step) {
                    const int c = (int)sum->next;
                    vox_add_term(
                        sum, vox_times(conv, vox_input(conv, at[0], group * conv->c + c, d, h, w),
                                       vox_weight(conv, group, k, c, td, th, tw)));
                }
            }
}

/* The output that meets a padded position with tap `t`, or -1. */
VOX_INLINE int vox_output_meeting(const vox_conv *conv, int axis, int position, int t) {
    const long long span = (long long)position - vox_position(conv, axis, 0, t);
    if (span < 0 || span % conv->stride[axis]) return -1;
    return span / conv->stride[axis] < conv->out[axis] ? (int)(span / conv->stride[axis]) : -1;
}

/* The terms that reach one padded position of sample `n` and input channel `channel`. */
VOX_INLINE void vox_sum_position(const vox_conv *conv, int n, int channel, const int position[3],
                                 vox_sum *sum) {
    const int group = channel / conv->c, c = channel % conv->c;
    for (int td = 0; td < conv->taps[0]; td++) {
        const int d = vox_output_meeting(conv, 0, position[0], td);
        for (int th = 0; d >= 0 && th < conv->taps[1]; th++) {
            const int h = vox_output_meeting(conv, 1, position[1], th);
            for (int tw = 0; h >= 0 && tw < conv->taps[2]; tw++) {
                const int w = vox_output_meeting(conv, 2, position[2], tw);
                if (w < 0) continue;
                for (; sum->next < conv->k; sum->next += sum->step) {
                    const int k = (int)sum->next;
                    vox_add_term(
                        sum, vox_times(conv, vox_element(&conv->y, n, group * conv->k + k, d, h, w),
                                       vox_weight(conv, group, k, c, td, th, tw)));
                }
                sum->next -= conv->k;
            }
        }
    }
}

/* Lists the padded positions that read x's index `i`: `i` itself, then its copies in the padding.
 * Gives the one after `position`, or VOX_ZERO_SOURCE at the end. */
VOX_INLINE int vox_next_copy(const vox_conv *conv, int axis, int i, int position) {
    if (conv->padding[axis] == VOX_PAD_ZEROS) return VOX_ZERO_SOURCE;
    const int last = vox_position(conv, axis, conv->out[axis] - 1, conv->taps[axis] - 1);
    for (long long p = position == i ? -conv->pad[axis] : position + 1LL; p <= last; p++) {
        if (p >= 0 && p < conv->in[axis]) p = conv->in[axis];
        if (p <= last && vox_source(conv, axis, (int)p) == i) return (int)p;
    }
    return VOX_ZERO_SOURCE;
}

VOX_INLINE void vox_sum_data_gradient(const vox_conv *conv, const int at[5], vox_sum *sum) {
    int p[3];
    for (p[0] = at[2]; p[0] != VOX_ZERO_SOURCE; p[0] = vox_next_copy(conv, 0, at[2], p[0]))
        for (p[1] = at[3]; p[1] != VOX_ZERO_SOURCE; p[1] = vox_next_copy(conv, 1, at[3], p[1]))
            for (p[2] = at[4]; p[2] != VOX_ZERO_SOURCE; p[2] = vox_next_copy(conv, 2, at[4], p[2]))
                vox_sum_position(conv, at[0], at[1], p, sum);
}

/* The filter gradient, and the bias gradient, which is the same sum without x. */
VOX_INLINE void vox_sum_filter_gradient(const vox_conv *conv, const vox_place *place,
                                        vox_sum *sum) {
    const int *at = place->at, channel = at[0] / conv->k * conv->c + at[1];
    for (int n = 0; n < conv->batch; n++)
        for (int od = 0; od < conv->out[0]; od++)
            for (int oh = 0; oh < conv->out[1]; oh++, sum->next -= conv->out[2]) {
                const int d = vox_source(conv, 0, vox_position(conv, 0, od, at[2]));
                const int h = vox_source(conv, 1, vox_position(conv, 1, oh, at[3]));
                for (; sum->next < conv->out[2]; sum->next += sum->step) {
                    const int ow = (int)sum->next;
                    const int w = vox_source(conv, 2, vox_position(conv, 2, ow, at[4]));
                    const double y = vox_element(&conv->y, n, at[0], od, oh, ow);
                    vox_add_term(sum,
                                 place->is_bias_gradient
                                     ? y
                                     : vox_times(conv, vox_input(conv, n, channel, d, h, w), y));
                }
            }
}

/* Adds up terms number `first`, `first + step` and so on. (0, 1) gives the whole sum. */
VOX_INLINE vox_sum vox_reference_sum(const vox_conv *conv, const vox_place *place, int first,
                                     int step) {
    vox_sum sum = {0, 0, first, step, 0, conv->x.dtype == VOX_F64};
    if (conv->pass == VOX_FORWARD) vox_sum_forward(conv, place->at, &sum);
    if (conv->pass == VOX_BACKWARD_DATA) vox_sum_data_gradient(conv, place->at, &sum);
    if (conv->pass == VOX_BACKWARD_FILTER) vox_sum_filter_gradient(conv, place, &sum);
    sum.value = vox_whole_sum(&sum);
    return sum;
}

/* A place's offset in the output or the residual. `group_stride` serves the filter gradient. */
VOX_INLINE long long vox_place_offset(const vox_conv *conv, const vox_view *view,
                                      long long group_stride, const int at[5]) {
    if (conv->pass != VOX_BACKWARD_FILTER)
        return vox_offset(view, at[0], at[1], at[2], at[3], at[4]);
    return at[0] / conv->k * group_stride +
           vox_offset(view, at[0] % conv->k, at[1], at[2], at[3], at[4]);
}

/* Takes a whole sum through the epilogue. The result is not rounded. */
VOX_INLINE double vox_reference_finish(const vox_conv *conv, const vox_place *place, double sum) {
    if (place->is_bias_gradient) return sum;
    if (conv->scale.dtype) sum *= vox_element(&conv->scale, 0, place->at[1], 0, 0, 0);
    if (conv->bias.dtype && conv->pass != VOX_BACKWARD_FILTER)
        sum += vox_element(&conv->bias, 0, place->at[1], 0, 0, 0);
    if (conv->residual.dtype)
        sum += vox_load(
            conv->residual.data, conv->residual.dtype,
            vox_place_offset(conv, &conv->residual, conv->residual_group_stride, place->at));
    return vox_activate(sum, conv->activation, conv->slope);
}

/* The view that holds a place's result, and the result's offset in it. */
VOX_INLINE const vox_view *vox_result_at(const vox_conv *conv, const vox_place *place,
                                         long long *offset) {
    const vox_view *view = place->is_bias_gradient ? &conv->bias : vox_output_view(conv);
    *offset = place->is_bias_gradient
                  ? place->at[0] * view->stride[1]
                  : vox_place_offset(conv, view, conv->w_group_stride, place->at);
    return view;
}

/* What the output holds at a place. */
VOX_INLINE double vox_load_result(const vox_conv *conv, const vox_place *place) {
    long long offset;
    const vox_view *view = vox_result_at(conv, place, &offset);
    return vox_load(view->data, view->dtype, offset);
}

/* Finishes a whole sum, rounds it once and stores it. */
VOX_INLINE void vox_store_result(const vox_conv *conv, const vox_place *place, double sum) {
    long long offset;
    const vox_view *view = vox_result_at(conv, place, &offset);
    vox_store(view->data, view->dtype, offset, vox_reference_finish(conv, place, sum));
}

/* Computes and stores result `number`. */
VOX_INLINE void vox_reference_run(const vox_conv *conv, long long number) {
    const vox_place place = vox_reference_place(conv, number);
    vox_store_result(conv, &place, vox_reference_sum(conv, &place, 0, 1).value);
}

#endif
