/* Checks a vox_signal, and reads it as a list of axes. */
#include "ops/signal/signal.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/error.h"

static const int64_t MOST_ELEMENTS = INT64_C(1) << 56;

vox_signal vox_signal_default(void) {
    return (vox_signal){.struct_size = sizeof(vox_signal),
                        .dtype = VOX_F32,
                        .mode = VOX_CONVOLVE,
                        .step = {1, 1, 1}};
}

vox_signal_array vox_signal_dense(vox_order order, int rank, const int64_t *size) {
    vox_signal_array array = {.rank = rank, .alignment = 16};
    if (!size && rank) return (vox_signal_array){.rank = -1};
    int64_t stride = 1;
    /* Validation reports a rank out of range, and sizes that overflow. */
    for (int i = 0; i < rank && rank <= VOX_SIGNAL_RANK; i++) {
        const int axis = order == VOX_COLUMN_MAJOR ? i : rank - 1 - i;
        array.size[axis] = size[axis];
        array.stride[axis] = stride;
        if (__builtin_mul_overflow(stride, vox_max(size[axis], 1), &stride)) stride = INT64_MAX;
    }
    return array;
}

void vox_sort_axes(vox_axis *axes, int count, vox_role role) {
    for (int i = 1; i < count; i++)
        for (int j = i; j && llabs(axes[j].stride[role]) > llabs(axes[j - 1].stride[role]); j--) {
            const vox_axis moved = axes[j];
            axes[j] = axes[j - 1];
            axes[j - 1] = moved;
        }
}

static vox_status check_array(const char *name, const vox_signal_array *array, vox_dtype dtype) {
    if (array->rank < 0 || array->rank > VOX_SIGNAL_RANK)
        return VOX_BAD("%s: has %d axes, and may have at most %d", name, array->rank,
                       VOX_SIGNAL_RANK);
    const int32_t alignment = array->alignment;
    if (alignment && (alignment < (int32_t)vox_dtype_size(dtype) || alignment & (alignment - 1)))
        return VOX_BAD("%s: alignment %d must be a power of two, and at least an element's", name,
                       alignment);
    double elements = 1, span = 0;
    for (int axis = 0; axis < array->rank; axis++) {
        const int64_t size = array->size[axis];
        if (size < 0 || size > INT32_MAX)
            return VOX_BAD("%s: size %" PRId64 " of axis %d is outside 0 to 2^31 - 1", name, size,
                           axis);
        elements *= (double)vox_max(size, 1);
        span += (double)vox_max(size, 1) * __builtin_fabs((double)array->stride[axis]);
    }
    if (elements > (double)MOST_ELEMENTS || span > (double)MOST_ELEMENTS)
        return VOX_BAD("%s: its sizes or strides overflow 2^56 elements", name);
    return VOX_OK;
}

static vox_status check_kernels(const vox_signal *s) {
    for (int m = 0; m < (s->separable ? s->axis_count : 1); m++) {
        const vox_status status = check_array("kernel", &s->kernel[m], s->dtype);
        const int rank = s->kernel[m].rank;
        if (status) return status;
        if (s->separable && rank != 1)
            return VOX_BAD("kernel: each of a separable form has one axis, but number %d has %d", m,
                           rank);
        if (!s->separable && rank != s->axis_count && rank != s->x.rank)
            return VOX_BAD("kernel: has %d axes, and needs %d, or %d with its batch axes", rank,
                           s->axis_count, s->x.rank);
    }
    return VOX_OK;
}

vox_status vox_signal_read(const vox_signal *given, vox_signal *whole) {
    *whole = vox_signal_default();
    return vox_read_struct("signal", given, whole, sizeof *whole);
}

static vox_status check_settings(const vox_signal *s) {
    if (!vox_dtype_size(s->dtype)) return VOX_BAD("dtype: %d is not a vox_dtype", (int)s->dtype);
    if ((unsigned)s->mode > VOX_CONVOLVE)
        return VOX_BAD("mode: %d is not a vox_mode", (int)s->mode);
    if ((unsigned)s->extent > VOX_SIGNAL_PADDED)
        return VOX_BAD("extent: %d is not a vox_signal_extent", (int)s->extent);
    if (s->axis_count < (s->separable != 0) || s->axis_count > 3)
        return VOX_BAD("axes: there are %d, and a kernel slides along 1 to 3", s->axis_count);
    const vox_status status = check_array("x", &s->x, s->dtype);
    return status ? status : check_kernels(s);
}

static vox_status set_padding(const vox_signal *s, int m, vox_axis *axis) {
    const int64_t reach = axis->size[VOX_W] - 1, size = axis->size[VOX_X];
    const int64_t before[] = {reach, 0, reach - reach / 2, reach / 2, s->pad_before[m]};
    const int64_t after[] = {reach, 0, reach / 2, reach - reach / 2, s->pad_after[m]};
    axis->before = before[s->extent];
    axis->after = after[s->extent];
    axis->padding = s->padding[m];
    if (s->extent != VOX_SIGNAL_PADDED && (s->pad_before[m] || s->pad_after[m]))
        return VOX_BAD("pad: is only for the extent VOX_SIGNAL_PADDED");
    if ((uint64_t)axis->before > INT32_MAX || (uint64_t)axis->after > INT32_MAX ||
        axis->before + size + axis->after > INT32_MAX)
        return VOX_BAD("pad: along axis %d it is negative, or overflows 2^31 - 1", s->axes[m]);
    if ((unsigned)axis->padding > VOX_PAD_CIRCULAR)
        return VOX_BAD("padding: %d is not a vox_padding", (int)axis->padding);
    if (axis->padding != VOX_PAD_ZEROS && (axis->before || axis->after) && !size)
        return VOX_BAD("padding: has nothing to repeat, since x is empty along axis %d",
                       s->axes[m]);
    return VOX_OK;
}

static vox_status read_filtered_axis(const vox_signal *s, int m, vox_filtering *f) {
    const int number = s->axes[m];
    if (number < 0 || number >= f->rank)
        return VOX_BAD("axes: x has %d axes, so none is number %d", f->rank, number);
    vox_axis *axis = &f->axes[number];
    if (axis->is_filtered) return VOX_BAD("axes: %d is listed twice", number);
    const vox_signal_array *kernel = &s->kernel[s->separable ? m : 0];
    axis->is_filtered = true;
    axis->size[VOX_W] = kernel->size[s->separable ? 0 : m];
    axis->stride[VOX_W] = kernel->stride[s->separable ? 0 : m];
    axis->step = s->step[m];
    if (!axis->size[VOX_W]) return VOX_BAD("kernel: is empty along axis %d", number);
    if (axis->step < 1 || axis->step > INT32_MAX)
        return VOX_BAD("step: %" PRId64 " is outside 1 to 2^31 - 1", axis->step);
    const vox_status status = set_padding(s, m, axis);
    if (status) return status;
    const int64_t spare = axis->before + axis->size[VOX_X] + axis->after - axis->size[VOX_W];
    if (spare < 0 && axis->size[VOX_X])
        return VOX_BAD("kernel: its %" PRId64
                       " values along axis %d are more than the padded x has",
                       axis->size[VOX_W], number);
    axis->size[VOX_Y] = spare < 0 ? 0 : spare / axis->step + 1;
    return VOX_OK;
}

static vox_status read_batch_axes(const vox_signal *s, vox_filtering *f) {
    const bool kernel_has_them = !s->separable && s->kernel->rank == f->rank;
    for (int number = 0, next = s->axis_count; number < f->rank; number++) {
        vox_axis *axis = &f->axes[number];
        if (axis->is_filtered) continue;
        if (kernel_has_them) {
            axis->size[VOX_W] = s->kernel->size[next];
            axis->stride[VOX_W] = s->kernel->stride[next++];
        }
        const int64_t x = axis->size[VOX_X], w = axis->size[VOX_W];
        if (x != w && x != 1 && w != 1)
            return VOX_BAD("kernel: its batch of %" PRId64 " does not match x's %" PRId64
                           " along axis %d, and neither is 1",
                           w, x, number);
        axis->size[VOX_Y] = x == 1 ? w : x;
        for (int role = VOX_X; role <= VOX_W; role++)
            if (axis->size[role] == 1) axis->stride[role] = 0;
    }
    return VOX_OK;
}

static vox_status read_inputs(const vox_signal *s, vox_filtering *f) {
    *f = (vox_filtering){VOX_ABSENT};
    vox_status status = check_settings(s);
    if (status) return status;
    *f = (vox_filtering){.dtype = s->dtype, .mode = s->mode, .rank = s->x.rank};
    for (int number = 0; number < f->rank; number++)
        f->axes[number] = (vox_axis){.size = {s->x.size[number], 1},
                                     .stride = {s->x.stride[number]},
                                     .step = 1,
                                     .dilation = 1};
    for (int m = 0; m < s->axis_count && !status; m++) status = read_filtered_axis(s, m, f);
    return status ? status : read_batch_axes(s, f);
}

vox_status vox_signal_y_size(const vox_signal *signal, int64_t size[VOX_SIGNAL_RANK]) {
    if (!size) return vox_null_argument("size");
    vox_filtering f = {0};
    vox_signal whole;
    vox_status status = vox_signal_read(signal, &whole);
    if (!status) status = read_inputs(&whole, &f);
    for (int number = 0; !status && number < f.rank; number++)
        size[number] = f.axes[number].size[VOX_Y];
    return status;
}

static bool y_overlaps_itself(vox_filtering f) {
    vox_sort_axes(f.axes, f.rank, VOX_Y);
    bool overlaps = false;
    int64_t span = 1;
    for (int i = f.rank; i--;) {
        const int64_t size = f.axes[i].size[VOX_Y], stride = llabs(f.axes[i].stride[VOX_Y]);
        if (!size) return false;
        overlaps |= size > 1 && stride < span;
        span += (size - 1) * stride;
    }
    return overlaps;
}

vox_status vox_filtering_of(const vox_signal *s, vox_filtering *f) {
    vox_status status = read_inputs(s, f);
    if (!status) status = check_array("y", &s->y, s->dtype);
    if (status) return status;
    if (s->y.rank != f->rank) return VOX_BAD("y: has %d axes, but x has %d", s->y.rank, f->rank);
    for (int number = 0; number < f->rank; number++) {
        if (s->y.size[number] != f->axes[number].size[VOX_Y])
            return VOX_BAD("y: axis %d has size %" PRId64 ", but the result has %" PRId64, number,
                           s->y.size[number], f->axes[number].size[VOX_Y]);
        f->axes[number].stride[VOX_Y] = s->y.stride[number];
    }
    if (y_overlaps_itself(*f)) return VOX_BAD("y: its elements overlap, or its axes interleave");
    int64_t alignment[] = {s->x.alignment, s->kernel->alignment, s->y.alignment};
    for (int m = 1; s->separable && m < s->axis_count; m++)
        alignment[VOX_W] = vox_min(alignment[VOX_W], s->kernel[m].alignment);
    for (int role = 0; role < VOX_SIGNAL_ROLES; role++)
        f->alignment[role] = (int32_t)vox_max(alignment[role], (int64_t)vox_dtype_size(s->dtype));
    return VOX_OK;
}
