#include "cpu/frame/window.h"

#include <string.h>

static int64_t spacing(const vox_axis *a, const vox_phases *phases) {
    return phases->kind == VOX_ONE_PHASE ? 1 : a->stride;
}

static int64_t phase_length(const vox_axis *a, int kind, int64_t outputs) {
    if (kind == VOX_ONE_PHASE) return vox_span(a, outputs);
    return kind == VOX_PHASE_PER_TAP ? outputs : outputs + (a->taps - 1) * a->dilation / a->stride;
}

/* Takes the kind that holds the fewest elements. A phase per tap suits a long dilation or stride.
 */
static vox_phases phases_of(const vox_axis *a, int64_t outputs, bool split, bool contiguous) {
    vox_phases joint = {.kind = VOX_ONE_PHASE, .count = 1};
    if (split && a->stride > 1)
        joint = (vox_phases){.kind = VOX_PHASE_PER_REMAINDER, .count = a->stride};
    joint.length = phase_length(a, joint.kind, outputs);
    /* A contiguous row moves by whole vectors, which is worth some elements that no tap reads. */
    const int64_t allowance = contiguous && !split ? a->taps * outputs / 2 : 0;
    if (joint.count * joint.length <= a->taps * outputs + allowance) return joint;
    return (vox_phases){.kind = VOX_PHASE_PER_TAP, .count = a->taps, .length = outputs};
}

vox_window_order vox_order_for_scalars(const vox_geometry *geometry, const int64_t size[VOX_DIMS]) {
    if (!vox_has_channels_last(geometry)) return VOX_PLANAR;
    const bool whole_vectors = size[VOX_GROUP] * size[VOX_CHANNEL] % geometry->kernels->lanes == 0;
    return whole_vectors ? VOX_CHANNEL_VECTORS : VOX_INTERLEAVED;
}

vox_window vox_window_of(const vox_geometry *geometry, const int64_t size[VOX_DIMS],
                         vox_window_order order) {
    const vox_kernels *kernels = geometry->kernels;
    const int64_t channels = size[VOX_GROUP] * size[VOX_CHANNEL];
    const bool planar = order == VOX_PLANAR || order == VOX_PLANAR_VECTORS;
    vox_window window = {0};
    int64_t pitch = planar ? 1 : channels;
    if (order == VOX_CHANNEL_VECTORS) pitch = vox_spread_pitch(kernels, channels);
    for (int axis = VOX_AXES - 1; axis >= 0; axis--) {
        const vox_axis *a = &geometry->axis[axis];
        vox_phases *phases = &window.phases[axis];
        *phases = phases_of(a, size[axis], order == VOX_PLANAR_VECTORS && axis >= 2,
                            geometry->stride[VOX_X][axis] == 1);
        if (a->taps > 1 && pitch % 256 == 0) pitch = vox_spread_pitch(kernels, pitch);
        window.tile.pitch[axis] = pitch;
        window.output_pitch[axis] = pitch * (a->stride / spacing(a, phases));
        pitch *= phases->length;
    }
    for (int axis = VOX_AXES - 1; axis >= 0; axis--) {
        window.phases[axis].pitch = pitch;
        pitch *= window.phases[axis].count;
    }
    window.tile.pitch[VOX_CHANNEL] = planar ? vox_spread_pitch(kernels, pitch) : 1;
    window.tile.pitch[VOX_GROUP] = size[VOX_CHANNEL] * window.tile.pitch[VOX_CHANNEL];
    window.elements = planar ? size[VOX_GROUP] * window.tile.pitch[VOX_GROUP] : pitch;
    return window;
}

bool vox_can_read_in_place(const vox_geometry *geometry) {
    for (int axis = 0; axis < VOX_AXES; axis++) {
        const vox_axis *a = &geometry->axis[axis];
        if (a->pad || vox_span(a, geometry->size[axis]) > a->in) return false;
    }
    return vox_holds_reals(geometry, VOX_X);
}

vox_window vox_window_in_place(const vox_geometry *geometry) {
    vox_window window = {0};
    memcpy(window.tile.pitch, geometry->stride[VOX_X], sizeof window.tile.pitch);
    for (int axis = 0; axis < VOX_AXES; axis++) {
        window.phases[axis].count = 1;
        window.output_pitch[axis] = window.tile.pitch[axis] * geometry->axis[axis].stride;
    }
    return window;
}

int64_t vox_tap_offset(const vox_geometry *geometry, const vox_window *window, int axis,
                       int64_t tap) {
    const vox_phases *phases = &window->phases[axis];
    if (phases->kind == VOX_PHASE_PER_TAP) return tap * phases->pitch;
    const int64_t position = tap * geometry->axis[axis].dilation;
    return position % phases->count * phases->pitch +
           position / phases->count * window->tile.pitch[axis];
}

int64_t vox_numbered_tap_offset(const vox_geometry *geometry, const vox_window *window,
                                int64_t tap) {
    int64_t offset = 0, index[VOX_AXES];
    vox_tap_indices(geometry, tap, index);
    for (int axis = 0; axis < VOX_AXES; axis++)
        offset += vox_tap_offset(geometry, window, axis, index[axis]);
    return offset;
}

void vox_list_steps(const vox_geometry *geometry, const vox_window *window, int64_t channels,
                    int64_t taps, int64_t *steps) {
    for (int64_t i = 0; i < channels * taps; i++)
        steps[i] = i < taps ? vox_numbered_tap_offset(geometry, window, i)
                            : steps[i - taps] + window->tile.pitch[VOX_CHANNEL];
}

vox_walk vox_output_walk(const vox_window *window, const int64_t size[VOX_AXES]) {
    vox_walk walk = {.rank = VOX_AXES};
    memcpy(walk.count, size, VOX_AXES * sizeof *size);
    memcpy(walk.pitch, window->output_pitch, sizeof window->output_pitch);
    return walk;
}

/* A stretch of one phase that comes from one tensor at even steps, or is all zero. */
typedef struct stretch {
    vox_role role; /* VOX_X, VOX_FRAMES or ZEROS */
    int64_t first, step, count;
} stretch;

#define ZEROS VOX_ROLES

static stretch source_of(const vox_axis *a, int64_t position) {
    if (position < -a->frames || position >= a->in) {
        if (a->padding == VOX_PAD_ZEROS) return (stretch){ZEROS, .count = 1};
        position = vox_padded_source((int)position, (int)-a->frames, (int)a->in, a->padding);
    }
    if (position < 0) return (stretch){VOX_FRAMES, a->frames + position, .count = 1};
    return (stretch){VOX_X, position, .count = 1};
}

static stretch stretch_from(const vox_axis *a, int64_t position, int64_t step, int64_t most) {
    if (position >= 0 && position < a->in)
        return (stretch){VOX_X, position, step,
                         vox_min(most, vox_ceil_div(a->in - position, step))};
    if (position < 0) most = vox_min(most, vox_ceil_div(-position, step));
    stretch s = source_of(a, position);
    for (; s.count < most; s.count++) {
        const stretch next = source_of(a, position + s.count * step);
        if (next.role != s.role) break;
        if (s.count == 1) s.step = next.first - s.first;
        if (next.first != s.first + s.count * s.step) break;
    }
    return s;
}

/* A box of the window, which is cut along one axis after another into stretches. */
typedef struct piece {
    vox_role role;
    vox_box source;
    int64_t step[VOX_AXES];
    vox_tile tile;
} piece;

static vox_region region_of_piece(const vox_operands *operands, const piece *p) {
    static const double zero;
    vox_region region;
    if (p->role == ZEROS) {
        region = (vox_region){(char *)&zero, vox_real_dtype(operands->geometry), .tile = p->tile};
        memcpy(region.size, p->source.size, sizeof region.size);
        region.size[VOX_FILTER] = 1;
    } else {
        region = vox_region_of(operands, p->role, &p->source, &p->tile);
        for (int axis = 0; axis < VOX_AXES; axis++) region.stride[axis] *= p->step[axis];
    }
    return region;
}

// NOLINTNEXTLINE(misc-no-recursion): one level for each axis
static void load_from_axis(const vox_operands *operands, const vox_window *window,
                           const piece *whole, int axis) {
    if (axis == VOX_AXES) {
        const vox_region region = region_of_piece(operands, whole);
        vox_move_region(operands->geometry->kernels, &region, false);
        return;
    }
    const vox_axis *a = &operands->geometry->axis[axis];
    const vox_phases *phases = &window->phases[axis];
    const int64_t length = phase_length(a, phases->kind, whole->source.size[axis]);
    const int64_t step = spacing(a, phases),
                  origin = whole->source.first[axis] * a->stride - a->pad;
    piece part = *whole;
    for (int64_t phase = 0; phase < phases->count; phase++) {
        const int64_t start =
            origin + phase * (phases->kind == VOX_PHASE_PER_TAP ? a->dilation : 1);
        for (int64_t at = 0; at < length; at += part.source.size[axis]) {
            const stretch s = whole->role == ZEROS
                                  ? (stretch){ZEROS, .count = length}
                                  : stretch_from(a, start + at * step, step, length - at);
            part.role = s.role == VOX_X ? whole->role : s.role;
            part.source.first[axis] = s.first;
            part.source.size[axis] = s.count;
            part.step[axis] = s.count > 1 ? s.step : 0;
            part.tile.data = vox_real_at(operands->geometry, whole->tile.data,
                                         phase * phases->pitch + at * window->tile.pitch[axis]);
            load_from_axis(operands, window, &part, axis + 1);
        }
    }
}

void *vox_load_window(const vox_operands *operands, const vox_window *window, const vox_box *box,
                      void *scratch) {
    piece whole = {VOX_X, *box, .tile = window->tile};
    if (!window->elements) {
        for (int axis = 0; axis < VOX_AXES; axis++)
            whole.source.first[axis] *= operands->geometry->axis[axis].stride;
        return vox_region_of(operands, VOX_X, &whole.source, &whole.tile).memory;
    }
    whole.tile.data = scratch;
    load_from_axis(operands, window, &whole, 0);
    return scratch;
}

double vox_window_cycles(const vox_geometry *geometry, const vox_window *window,
                         const int64_t size[VOX_DIMS]) {
    vox_region region = {.dtype = geometry->problem->operand[VOX_X].dtype, .tile = window->tile};
    memcpy(region.size, size, sizeof region.size);
    memcpy(region.stride, geometry->stride[VOX_X], sizeof region.stride);
    region.size[VOX_FILTER] = 1;
    double phases = 1, borders = 0;
    for (int axis = 0; axis < VOX_AXES; axis++) {
        const vox_axis *a = &geometry->axis[axis];
        const int64_t length = phase_length(a, window->phases[axis].kind, size[axis]);
        region.size[axis] = vox_min(length, a->in + a->frames);
        region.stride[axis] *= spacing(a, &window->phases[axis]);
        phases *= (double)window->phases[axis].count;
        if (a->pad) borders += 2.0 * (double)size[axis] / (double)geometry->size[axis];
    }
    if (!window->elements)
        return vox_region_cycles(geometry->kernels, &region, false) * VOX_IN_PLACE_SHARE;
    return phases * (vox_region_cycles(geometry->kernels, &region, false) + 400 * borders) +
           0.5 * (double)window->elements / geometry->kernels->lanes;
}
