#include "tensor/extent.h"

#include <stdlib.h>

static const int64_t LARGEST_SPAN = INT64_C(1) << 60;

static void add_axis(vox_extent *extent, int64_t size, int64_t stride) {
    if (size == 1 || extent->span < 0) return;
    const int64_t step = llabs(stride) * extent->element_bytes;
    int64_t reach;
    if (__builtin_mul_overflow(step, size - 1, &reach) || reach > LARGEST_SPAN - extent->span) {
        extent->span = -1;
        return;
    }
    extent->span += reach;
    if (stride < 0) extent->origin += reach;
    int at = extent->rank++;
    for (; at > 0 && extent->step[at - 1] > step; at--) {
        extent->step[at] = extent->step[at - 1];
        extent->count[at] = extent->count[at - 1];
    }
    extent->step[at] = step;
    extent->count[at] = size;
}

vox_extent vox_extent_of(const vox_tensor *tensor, int64_t groups, int64_t group_stride) {
    vox_extent extent = {.element_bytes = (int64_t)vox_dtype_size(tensor->dtype)};
    if (vox_tensor_is_empty(tensor)) return extent;
    extent.span = extent.element_bytes;
    add_axis(&extent, groups, group_stride);
    add_axis(&extent, tensor->size[0] / groups, tensor->stride[0]);
    for (int axis = 1; axis < 5; axis++)
        add_axis(&extent, tensor->size[axis], tensor->stride[axis]);
    return extent;
}

bool vox_extent_is_nested(const vox_extent *extent) {
    int64_t covered = extent->element_bytes;
    for (int axis = 0; axis < extent->rank; axis++) {
        if (extent->step[axis] < covered) return false;
        covered += extent->step[axis] * (extent->count[axis] - 1);
    }
    return true;
}

/* Two operands share a byte if some choice of indices 0 <= i[t] <= most[t] makes the sum of
 * step[t] * i[t] equal the distance from one's first byte to the other's last. */
typedef struct index_equation {
    int terms, tries_left;
    int64_t step[2 * VOX_EXTENT_AXES + 1], most[2 * VOX_EXTENT_AXES + 1]; /* by rising step */
} index_equation;

static void add_term(index_equation *equation, int64_t step, int64_t most) {
    if (step == 0) return;
    const int last = equation->terms - 1;
    if (last >= 0 && equation->step[last] == step) {
        equation->most[last] += most;
        return;
    }
    equation->step[equation->terms] = step;
    equation->most[equation->terms++] = most;
}

/* `reach` is the largest sum of terms 0 to `term`. */
static bool is_solvable(index_equation *equation, int term, int64_t sum, int64_t reach) {
    if (term == 0) return true; /* the bytes within elements, and the sum is within reach */
    const int64_t step = equation->step[term];
    const int64_t rest = reach - step * equation->most[term];
    const int64_t last = vox_min(equation->most[term], sum / step);
    for (int64_t i = sum > rest ? vox_ceil_div(sum - rest, step) : 0; i <= last; i++) {
        if (--equation->tries_left < 0) return false;
        if (is_solvable(equation, term - 1, sum - i * step, rest)) return true;
    }
    return false;
}

bool vox_extents_meet(const vox_extent *a, const void *a_data, const vox_extent *b,
                      const void *b_data) {
    const uintptr_t a_first = (uintptr_t)a_data - (uintptr_t)a->origin;
    const uintptr_t b_last = (uintptr_t)b_data - (uintptr_t)b->origin + (uintptr_t)b->span - 1;
    const int64_t reach = a->span + b->span - 2;
    if (!a->span || !b->span || b_last - a_first > (uintptr_t)reach) return false;

    index_equation equation = {.tries_left = 256};
    add_term(&equation, 1, a->element_bytes + b->element_bytes - 2);
    for (int i = 0, j = 0; i < a->rank || j < b->rank;) {
        if (j == b->rank || (i < a->rank && a->step[i] < b->step[j])) {
            add_term(&equation, a->step[i], a->count[i] - 1);
            i++;
        } else {
            add_term(&equation, b->step[j], b->count[j] - 1);
            j++;
        }
    }
    return is_solvable(&equation, equation.terms - 1, (int64_t)(b_last - a_first), reach);
}
