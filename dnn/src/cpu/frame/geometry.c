#include "cpu/frame/geometry.h"

#include <stdlib.h>

static const vox_view *view_of(const vox_conv *conv, int role) {
    const vox_view *const views[] = {&conv->x,    &conv->w,        &conv->y,     &conv->scale,
                                     &conv->bias, &conv->residual, &conv->frames};
    return views[role];
}

static void set_strides(vox_geometry *g, const vox_conv *conv, int role) {
    const long long *given = view_of(conv, role)->stride;
    int64_t *stride = g->stride[role];
    stride[VOX_GROUP] = vox_group_stride(g->problem, role);
    if (vox_is_filter_shaped(g->problem, role)) {
        stride[VOX_FILTER] = given[0];
        stride[VOX_CHANNEL] = given[1];
    } else {
        stride[0] = given[0];
        stride[role == VOX_X || role == VOX_FRAMES ? VOX_CHANNEL : VOX_FILTER] = given[1];
    }
    for (int axis = 1; axis < VOX_AXES; axis++) stride[axis] = given[1 + axis];
}

/* True if each output reads just the input at its own position. */
static bool is_pointwise(const vox_geometry *g, int axis) {
    const vox_axis *a = &g->axis[axis];
    return a->taps == 1 && a->stride == 1 && a->pad == 0 && a->in == g->size[axis];
}

/* Axes that do not move through x come first. */
static int64_t coarseness(const vox_geometry *g, int axis) {
    if (g->size[axis] == 1 && g->axis[axis].taps == 1) return INT64_MAX;
    return g->axis[axis].in > 1 && g->stride[VOX_X][axis] ? llabs(g->stride[VOX_X][axis])
                                                          : INT64_MAX - 1;
}

static void swap(int64_t *pair) {
    const int64_t first = pair[0];
    pair[0] = pair[1];
    pair[1] = first;
}

static void sort_axes(vox_geometry *g) {
    for (int end = 1; end < VOX_AXES; end++)
        for (int at = end - 1; at >= 0 && coarseness(g, at) < coarseness(g, at + 1); at--) {
            const vox_axis outer = g->axis[at];
            g->axis[at] = g->axis[at + 1];
            g->axis[at + 1] = outer;
            swap(&g->size[at]);
            for (int role = 0; role < VOX_OPERANDS; role++) swap(&g->stride[role][at]);
        }
}

static bool continues(const vox_geometry *g, int outer, int inner) {
    if (!is_pointwise(g, outer) || !is_pointwise(g, inner)) return false;
    for (int role = 0; role < VOX_OPERANDS; role++) {
        if (!vox_has_samples(g->problem, role)) continue;
        if (g->stride[role][outer] != g->stride[role][inner] * g->size[inner]) return false;
    }
    return true;
}

static void merge_axes(vox_geometry *g) {
    for (int outer = 0; outer + 1 < VOX_AXES; outer++) {
        if (g->size[outer] == 1 || g->size[outer + 1] == 1 || !continues(g, outer, outer + 1))
            continue;
        g->axis[outer + 1].in = g->size[outer + 1] *= g->size[outer];
        g->axis[outer].in = g->size[outer] = 1;
    }
}

vox_geometry vox_geometry_of(const vox_handle *handle, const vox_problem *problem) {
    const vox_conv conv = vox_conv_of(problem);
    const vox_cpu *cpu = vox_cpu_of(handle);
    vox_geometry g = {
        .cpu = cpu,
        .kernels = conv.x.dtype == VOX_F64 ? cpu->instructions->f64 : cpu->instructions->f32,
        .problem = problem,
        .axis = {{.name = 'n', .in = conv.batch, .taps = 1, .stride = 1, .dilation = 1}},
        .size = {conv.batch, conv.out[0], conv.out[1], conv.out[2], conv.groups, conv.k, conv.c},
        .taps = (int64_t)conv.taps[0] * conv.taps[1] * conv.taps[2],
    };
    for (int i = 0; i < 3; i++)
        g.axis[1 + i] = (vox_axis){.name = "dhw"[i],
                                   .in = conv.in[i],
                                   .taps = conv.taps[i],
                                   .stride = conv.out[i] > 1 ? conv.stride[i] : 1,
                                   .dilation = conv.taps[i] > 1 ? conv.dilation[i] : 1,
                                   .pad = conv.pad[i],
                                   .frames = i ? 0 : conv.frame_count,
                                   .padding = conv.padding[i]};
    for (int role = 0; role < VOX_OPERANDS; role++)
        if (!vox_tensor_is_empty(&problem->operand[role])) set_strides(&g, &conv, role);
    sort_axes(&g);
    merge_axes(&g);
    sort_axes(&g);
    return g;
}

vox_operands vox_operands_of(const vox_geometry *geometry, void *const operand[VOX_ROLES]) {
    vox_conv conv;
    vox_conv_bind(&conv, geometry->problem, operand);
    vox_operands operands = {geometry};
    for (int role = 0; role < VOX_OPERANDS; role++)
        operands.data[role] = view_of(&conv, role)->data;
    return operands;
}

bool vox_has_channels_last(const vox_geometry *geometry) {
    const int dim = geometry->size[VOX_CHANNEL] > 1 ? VOX_CHANNEL : VOX_GROUP;
    return geometry->size[dim] > 1 &&
           llabs(geometry->stride[VOX_X][dim]) < coarseness(geometry, VOX_AXES - 1);
}

bool vox_has_batch_last(const vox_geometry *geometry) {
    const int64_t stride = llabs(geometry->problem->operand[VOX_X].stride[0]);
    return geometry->axis[VOX_AXES - 1].name == 'n' ||
           (stride && stride < coarseness(geometry, VOX_AXES - 1));
}

void vox_tap_indices(const vox_geometry *geometry, int64_t number, int64_t index[VOX_AXES]) {
    for (int axis = VOX_AXES - 1; axis >= 0; number /= geometry->axis[axis--].taps)
        index[axis] = number % geometry->axis[axis].taps;
}

vox_box vox_filter_box(const vox_geometry *geometry, vox_box box) {
    for (int axis = 0; axis < VOX_AXES; axis++) {
        box.first[axis] = 0;
        box.size[axis] = geometry->axis[axis].taps;
    }
    return box;
}
