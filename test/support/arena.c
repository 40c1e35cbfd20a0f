#include "support/arena.h"

#include <stdlib.h>

#include "naive/conv.cuh"

enum { GUARD_BYTES = 1024, POISON = 0xff };

#ifdef __SANITIZE_ADDRESS__
enum { TIGHT_BY_DEFAULT = 1 };
#else
enum { TIGHT_BY_DEFAULT = 0 };
#endif

void *vox_test_array(size_t count, size_t size) {
    void *memory = calloc(count + 1, size);
    if (!memory) abort();
    return memory;
}

/* Each operand gets the alignment that it was promised, and no more. */
static void lay_out(vox_arena *a, size_t workspace, size_t packed) {
    a->part[ARENA_WORKSPACE].bytes = workspace;
    a->part[ARENA_PACKED].bytes = packed;
    for (int i = 0; i < ARENA_PARTS; i++) {
        size_t skew = 0;
        if (i < VOX_ROLES) {
            if (!a->problem.operand[i].dtype) continue;
            a->part[i].bytes = vox_operand_span(&a->problem, (vox_role)i, &a->part[i].origin);
            skew = ((size_t)a->problem.operand[i].alignment - a->part[i].origin) %
                   VOX_WORKSPACE_ALIGNMENT;
        }
        a->part[i].start = vox_round_up((int64_t)a->bytes, GUARD_BYTES) + GUARD_BYTES + skew;
        a->bytes = a->part[i].start + a->part[i].bytes;
    }
    a->bytes += GUARD_BYTES;
}

static void allocate(vox_arena *a) {
    if (!a->is_tight) ASSERT_OK(vox_allocate(a->handle, a->bytes, (void **)&a->part[0].allocation));
    for (int i = 0; i < ARENA_PARTS; i++) {
        const size_t skew = a->part[i].start % VOX_WORKSPACE_ALIGNMENT;
        if (!a->part[i].start) continue;
        if (a->is_tight)
            ASSERT_OK(vox_allocate(a->handle, vox_max((int64_t)(skew + a->part[i].bytes), 1),
                                   (void **)&a->part[i].allocation));
        a->part[i].device =
            a->is_tight ? a->part[i].allocation + skew : a->part[0].allocation + a->part[i].start;
    }
}

vox_arena vox_arena_create(vox_handle *handle, const vox_problem *problem, size_t workspace,
                           size_t packed) {
    vox_arena a = {.handle = handle, .problem = *problem, .conv = vox_conv_of(problem)};
    a.is_tight = vox_test_setting("VOXDNN_TEST_TIGHT", TIGHT_BY_DEFAULT);
    lay_out(&a, workspace, packed);
    allocate(&a);
    a.before = vox_test_array(a.bytes, 1);
    a.after = vox_test_array(a.bytes, 1);
    for (int role = 0; role < VOX_ROLES; role++)
        if (a.part[role].start)
            a.operand[role] = a.before + a.part[role].start + a.part[role].origin;
    vox_conv_bind(&a.conv, problem, a.operand);
    a.count = vox_reference_count(&a.conv);
    a.result_offsets = vox_test_array(a.count, sizeof(size_t));
    for (int64_t i = 0; i < a.count; i++) {
        const vox_place place = vox_reference_place(&a.conv, i);
        long long offset;
        const vox_view *view = vox_result_at(&a.conv, &place, &offset);
        a.result_offsets[i] = view->data + offset * (int)vox_dtype_size(view->dtype) - a.before;
    }
    return a;
}

void vox_arena_destroy(vox_arena *a) {
    for (int i = 0; i < ARENA_PARTS; i++) vox_free(a->handle, a->part[i].allocation);
    free(a->before);
    free(a->after);
    free(a->result_offsets);
}

char *vox_arena_element(const vox_arena *a, vox_role role, int64_t number) {
    const vox_tensor *tensor = &a->problem.operand[role];
    int64_t offset = 0;
    for (int axis = 4; axis > 0; axis--) {
        offset += number % tensor->size[axis] * tensor->stride[axis];
        number /= tensor->size[axis];
    }
    if (vox_is_filter_shaped(&a->problem, role)) {
        offset += number / a->conv.k * vox_group_stride(&a->problem, role);
        number %= a->conv.k;
    }
    offset += number * tensor->stride[0];
    return (char *)a->operand[role] + offset * (int)vox_dtype_size(tensor->dtype);
}

/* Random values keep away from zero, so that an Inf times any of them is an Inf. */
static double draw_value(vox_dice *dice, vox_data data) {
    if (data == VOX_DATA_INTEGERS) return vox_between(dice, -2, 2);
    const double value = 3 * vox_uniform(dice) - 1.5;
    return value + copysign(1.0 / 64, value);
}

static void plant(vox_arena *a, vox_dice *dice, vox_role role, double value) {
    const int elements = (int)vox_tensor_elements(&a->problem.operand[role]);
    if (!elements) return;
    const int number = vox_one_in(dice, 4) ? ONE_OF(dice, 0, 1) * (elements - 1)
                                           : vox_between(dice, 0, elements - 1);
    vox_store(vox_arena_element(a, role, number), a->problem.operand[role].dtype, 0, value);
}

void vox_arena_fill(vox_arena *a, vox_data data, uint64_t seed) {
    vox_dice dice = {seed};
    memset(a->before, POISON, a->bytes);
    for (vox_role role = 0; role < VOX_ROLES; role++) {
        const vox_tensor *tensor = &a->problem.operand[role];
        if (!tensor->dtype || vox_is_written(&a->problem, role)) continue;
        for (int64_t i = vox_tensor_elements(tensor); i--;)
            vox_store(vox_arena_element(a, role, i), tensor->dtype, 0, draw_value(&dice, data));
    }
    if (data != VOX_DATA_PLANTED) return;
    const vox_role role = a->problem.pass == VOX_BACKWARD_DATA ? VOX_Y : VOX_X;
    plant(a, &dice, role, NAN);
    plant(a, &dice, a->conv.frame_count && vox_one_in(&dice, 2) ? VOX_FRAMES : role, INFINITY);
}

static void transfer(vox_arena *a, char *image, size_t bytes, bool is_upload) {
    for (int i = 0; i < (a->is_tight ? ARENA_PARTS : 1); i++) {
        char *host = a->is_tight ? image + a->part[i].start : image;
        char *device = a->is_tight ? a->part[i].device : a->part[0].allocation;
        const size_t size = a->is_tight ? a->part[i].bytes : bytes;
        if (size)
            ASSERT_OK(
                vox_copy(a->handle, is_upload ? device : host, is_upload ? host : device, size));
    }
}

static size_t bytes_in_use(const vox_arena *a, const vox_plan *plan) {
    return a->part[ARENA_WORKSPACE].start + vox_plan_info(plan)->workspace + GUARD_BYTES;
}

vox_buffers vox_arena_upload(vox_arena *a, const vox_plan *plan) {
    transfer(a, a->before, bytes_in_use(a, plan), true);
    vox_buffers buffers = {.struct_size = sizeof buffers,
                           .workspace = a->part[ARENA_WORKSPACE].device,
                           .workspace_size = vox_plan_info(plan)->workspace};
    for (int role = 0; role < VOX_ROLES; role++)
        if (a->part[role].device)
            buffers.operand[role] = a->part[role].device + a->part[role].origin;
    return buffers;
}

static const char *nearest_part(const vox_arena *a, size_t at) {
    int i = ARENA_WORKSPACE;
    while (i && (!a->part[i].start || at + GUARD_BYTES / 2 < a->part[i].start)) i--;
    if (i >= VOX_ROLES) return i == ARENA_PACKED ? "the packed filter" : "the workspace";
    return vox_role_name(&a->problem, (vox_role)i);
}

static void forgive(vox_arena *a, size_t start, size_t bytes) {
    memcpy(a->after + start, a->before + start, bytes);
}

const char *vox_arena_download(vox_arena *a, const vox_plan *plan, double *results) {
    const size_t bytes = bytes_in_use(a, plan);
    if (a->is_tight) forgive(a, 0, bytes);
    transfer(a, a->after, bytes, false);
    const int64_t outputs = vox_output_count(&a->conv);
    for (int64_t i = 0; i < a->count; i++) {
        const int dtype = i < outputs ? vox_output_view(&a->conv)->dtype : a->conv.bias.dtype;
        results[i] = vox_load(a->after + a->result_offsets[i], dtype, 0);
        forgive(a, a->result_offsets[i], vox_dtype_size(dtype));
    }
    forgive(a, a->part[ARENA_PACKED].start,
            vox_min((int64_t)vox_plan_packed_size(plan), (int64_t)a->part[ARENA_PACKED].bytes));
    forgive(a, a->part[ARENA_WORKSPACE].start, vox_plan_info(plan)->workspace);
    if (memcmp(a->after, a->before, bytes) == 0) return NULL;
    size_t at = 0;
    while (a->after[at] == a->before[at]) at++;
    return nearest_part(a, at);
}
