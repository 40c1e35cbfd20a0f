/* A filtering as a convolution problem on the same memory. The filtered axes become spatial axes.
 * One batch axis of any kind can be the channels. Those that share one kernel can also be the
 * problem's batch, or spatial axes with one tap. The host loops over any that are left. */
#include <stdlib.h>
#include <string.h>

#include "ops/signal/signal.h"

static const vox_axis unit = {.size = {1, 1, 1}, .step = 1, .dilation = 1};

typedef struct axis_list {
    vox_axis axes[VOX_SIGNAL_RANK];
    int count;
} axis_list;

/* A filtering's axes by kind, each list with the innermost last. */
typedef struct sorted_axes {
    axis_list filtered, batch;
} sorted_axes;

static void append(axis_list *list, vox_axis axis) { list->axes[list->count++] = axis; }

static vox_axis take(axis_list *list, int index) {
    const vox_axis axis = list->axes[index];
    memmove(list->axes + index, list->axes + index + 1, (--list->count - index) * sizeof axis);
    return axis;
}

static bool shares_kernel(const vox_axis *axis) { return !axis->stride[VOX_W]; }

/* True if one step along `outer` is all the way along the batch axis `inner`. */
static bool continues(const vox_axis *outer, const vox_axis *inner, vox_role role) {
    return outer->stride[role] == inner->stride[role] * inner->size[VOX_Y];
}

static void append_batch_axis(axis_list *batch, vox_axis axis) {
    const vox_axis *outer = batch->count ? &batch->axes[batch->count - 1] : NULL;
    if (outer && continues(outer, &axis, VOX_X) && continues(outer, &axis, VOX_W) &&
        continues(outer, &axis, VOX_Y) && outer->size[VOX_Y] * axis.size[VOX_Y] <= INT32_MAX)
        axis.size[VOX_Y] *= take(batch, batch->count - 1).size[VOX_Y];
    /* A broadcast x is an x of full size with stride 0. */
    axis.size[VOX_X] = axis.size[VOX_Y];
    axis.size[VOX_W] = 1;
    append(batch, axis);
}

static sorted_axes sort_axes(vox_filtering f) {
    sorted_axes sorted = {0};
    vox_sort_axes(f.axes, f.rank, VOX_Y);
    for (vox_axis *axis = f.axes; axis < f.axes + f.rank; axis++) {
        const bool slides = axis->size[VOX_W] > 1 || axis->step > 1 || axis->before || axis->after;
        if (axis->is_filtered && slides) {
            append(&sorted.filtered, *axis);
        } else if (axis->size[VOX_Y] > 1) {
            if (axis->is_filtered) axis->stride[VOX_W] = 0;
            append_batch_axis(&sorted.batch, *axis);
        }
    }
    return sorted;
}

/* Joins the innermost batch axis to the filtered axis just outside it, whose taps then lie that
 * many elements apart. */
static bool fold_into_dilation(sorted_axes *s) {
    if (!s->batch.count || !s->filtered.count) return false;
    const vox_axis *inner = &s->batch.axes[s->batch.count - 1];
    vox_axis *outer = &s->filtered.axes[s->filtered.count - 1];
    const int64_t width = inner->size[VOX_Y];
    if (!shares_kernel(inner) || !continues(outer, inner, VOX_X) ||
        !continues(outer, inner, VOX_Y) || outer->step > 1 || outer->padding != VOX_PAD_ZEROS ||
        (outer->before + outer->size[VOX_X] + outer->after) * width > INT32_MAX)
        return false;
    for (int role = VOX_X; role <= VOX_Y; role += VOX_Y - VOX_X) {
        outer->size[role] *= width;
        outer->stride[role] = inner->stride[role];
    }
    outer->dilation = width;
    outer->before *= width;
    outer->after *= width;
    s->batch.count--;
    return true;
}

/* Takes the `room` longest batch axes that share the kernel, and keeps them in order. */
static axis_list take_shared(axis_list *batch, int room) {
    axis_list taken = {.count = 0};
    while (taken.count < room) {
        int best = -1;
        for (int i = 0; i < batch->count; i++)
            if (shares_kernel(&batch->axes[i]) &&
                (best < 0 || batch->axes[i].size[VOX_Y] > batch->axes[best].size[VOX_Y]))
                best = i;
        if (best < 0) break;
        append(&taken, take(batch, best));
    }
    vox_sort_axes(taken.axes, taken.count, VOX_Y);
    return taken;
}

/* The stride of an axis of size 1 addresses nothing, so it is made to look as in a dense tensor. */
static void tidy_unit_axes(vox_tensor *tensor) {
    int64_t extent = tensor->size[1] > 1 && tensor->stride[1] == 1 ? tensor->size[1] : 1;
    for (int axis = 4; axis >= 0; axis--) {
        if (tensor->size[axis] == 1) tensor->stride[axis] = extent;
        extent = vox_max(extent, llabs(tensor->stride[axis]) * tensor->size[axis]);
    }
}

static vox_problem problem_of(const vox_filtering *f, const vox_axis *samples,
                              const vox_axis *channels, const axis_list *spatial) {
    vox_problem p = vox_problem_default();
    p.mode = f->mode;
    for (int role = 0; role < VOX_SIGNAL_ROLES; role++) {
        vox_tensor *tensor = &p.operand[role];
        *tensor = (vox_tensor){f->dtype, f->alignment[role]};
        const vox_axis *first = role == VOX_W ? channels : samples;
        const vox_axis *second = role == VOX_W ? &unit : channels;
        tensor->size[0] = first->size[VOX_Y];
        tensor->stride[0] = first->stride[role];
        tensor->size[1] = second->size[VOX_Y];
        tensor->stride[1] = second->stride[role];
    }
    /* One signal with many kernels is one input channel with many filters. */
    p.groups = p.operand[VOX_X].size[1] = channels->stride[VOX_X] ? channels->size[VOX_Y] : 1;
    for (int i = 0; i < 3; i++) {
        const vox_axis *axis =
            i < 3 - spatial->count ? &unit : &spatial->axes[i - 3 + spatial->count];
        for (int role = 0; role < VOX_SIGNAL_ROLES; role++) {
            p.operand[role].size[2 + i] = axis->size[role];
            p.operand[role].stride[2 + i] = axis->stride[role];
        }
        p.stride[i] = axis->step;
        p.dilation[i] = axis->dilation;
        p.pad_before[i] = axis->before;
        p.pad_after[i] = axis->after;
        if (axis->before || axis->after) p.padding[i] = axis->padding;
    }
    for (int role = 0; role < VOX_SIGNAL_ROLES; role++) tidy_unit_axes(&p.operand[role]);
    return p;
}

/* `channel` is a place in the list of batch axes, or -1 for one channel. */
static vox_mapping map(const vox_filtering *f, sorted_axes s, int channel) {
    const vox_axis channels = channel < 0 ? unit : take(&s.batch, channel);
    axis_list spatial = s.filtered, shared = take_shared(&s.batch, 4 - spatial.count);
    vox_axis samples = unit;
    if (shared.count && (shared.count + spatial.count > 3 || !spatial.count ||
                         llabs(shared.axes->stride[VOX_Y]) > llabs(spatial.axes->stride[VOX_Y])))
        samples = take(&shared, 0);
    while (shared.count) append(&spatial, take(&shared, 0));
    vox_sort_axes(spatial.axes, spatial.count, VOX_Y);

    vox_mapping m = {problem_of(f, &samples, &channels, &spatial), s.batch.count, .runs = 1};
    for (int i = 0; i < m.loop_count; i++) {
        m.loops[i] = s.batch.axes[i];
        m.runs *= m.loops[i].size[VOX_Y];
        for (int role = 0; role < VOX_SIGNAL_ROLES; role++)
            m.problem.operand[role].alignment =
                vox_alignment_after(&m.problem.operand[role], m.loops[i].stride[role]);
    }
    return m;
}

int vox_list_mappings(const vox_filtering *f, vox_mapping mappings[VOX_MOST_MAPPINGS]) {
    sorted_axes sorted = sort_axes(*f);
    int count = 0;
    for (int channel = -1; channel < sorted.batch.count; channel++)
        mappings[count++] = map(f, sorted, channel);
    if (fold_into_dilation(&sorted)) mappings[count++] = map(f, sorted, -1);
    return count;
}
