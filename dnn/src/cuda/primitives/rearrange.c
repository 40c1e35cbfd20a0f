#include "cuda/primitives/rearrange.h"

#include <math.h>
#include <stdlib.h>

#include "cuda/device/stage.h"

enum { AXES = VOX_REARRANGE_AXES, SHORT_SIDE = 128, SIDE = 64, TILE_ELEMENTS = 4096 };

/* On an H100. */
static const double OVERLAPPED_LAUNCH_SECONDS = 2e-6, BANDWIDTH_SHARE = 0.97;
static const double ACCESS_SECONDS = 0.28e-9; /* of one thread, on one multiprocessor */

typedef struct axis {
    int64_t size, from, to;
} axis;

static int written_bytes(const vox_rearrangement *what) {
    return what->pieces > 1 ? 2 : (int)vox_dtype_size(what->from.dtype);
}

/* Joins the axes that continue each other in both tensors, and leaves size 1 behind. */
static void merge_axes(axis *axes) {
    for (int round = 0; round < AXES * AXES * AXES; round++) {
        axis *inner = &axes[round / AXES % AXES], *outer = &axes[round % AXES];
        if (inner != outer && inner->size > 1 && outer->size > 1 &&
            outer->from == inner->from * inner->size && outer->to == inner->to * inner->size &&
            inner->size * outer->size < INT32_MAX / 2) {
            inner->size *= outer->size;
            outer->size = 1;
        }
    }
}

static int64_t step_of(const axis *a, bool in_target) {
    const int64_t step = llabs(in_target ? a->to : a->from);
    return a->size == 1 ? INT64_MAX : step == 0 ? INT64_MAX - 1 : step;
}

/* Moves the axis with the finest step, of those from `place` on, to `place`. */
static void bring_finest(axis *axes, int place, bool in_target) {
    for (int other = place + 1; other < AXES; other++)
        if (step_of(&axes[other], in_target) < step_of(&axes[place], in_target)) {
            const axis finer = axes[other];
            axes[other] = axes[place];
            axes[place] = finer;
        }
}

static int vector_along(const axis *axes, int along, bool in_target, int64_t most, int64_t size) {
    if ((in_target ? axes[along].to : axes[along].from) != 1) return 1;
    int64_t bits = most | size;
    for (int other = 0; other < AXES; other++)
        if (other != along && axes[other].size > 1)
            bits |= in_target ? axes[other].to : axes[other].from;
    return vox_lowest_bit(bits);
}

static vox_rearrange_shape shape_of(const vox_rearrangement *what, const axis *axes) {
    const int64_t bytes = (int64_t)vox_dtype_size(what->from.dtype);
    vox_rearrange_shape shape = {
        .read_vector =
            vector_along(axes, 0, false, vox_min(what->from.alignment, 16) / bytes, axes[0].size),
        .write_axis = step_of(&axes[1], true) < step_of(&axes[0], true),
        .pieces = (int)vox_max(what->pieces, 1),
        .tf32 = what->tf32,
    };
    shape.write_vector = vector_along(axes, shape.write_axis, true,
                                      vox_min(what->to.alignment, 16) / written_bytes(what),
                                      what->padded ? 0 : axes[shape.write_axis].size);
    for (int side = 0; side < 2; side++)
        shape.tile[side] =
            axes[side].size > SHORT_SIDE ? SIDE : (int)vox_round_up(axes[side].size, 8);
    const int longer = axes[1].size > axes[0].size;
    while (2 * shape.tile[0] * shape.tile[1] <= TILE_ELEMENTS && axes[longer].size > SHORT_SIDE)
        shape.tile[longer] *= 2;
    if (shape.tile[0] * shape.tile[1] > 2 * TILE_ELEMENTS) shape.tile[0] = SIDE;
    return shape;
}

/* Puts the axes in the kernel's order. */
static vox_rearrange_shape settle(const vox_rearrangement *what, axis *axes) {
    axes[5] = (axis){what->groups, what->from_group_stride, what->to_group_stride};
    for (int i = 0; i < 5; i++)
        axes[i] = (axis){what->from.size[i], what->from.stride[i], what->to.stride[i]};
    merge_axes(axes);
    for (int place = 0; place < AXES; place++) bring_finest(axes, place, place > 0);
    return shape_of(what, axes);
}

static int64_t blocks_along(const vox_rearrange_shape *shape, const axis *axes, int place) {
    return vox_ceil_div(axes[place].size, place < 2 ? shape->tile[place] : 1);
}

/* One for each block. */
int64_t vox_rearrange_marks(const vox_rearrangement *what) {
    if (what->pieces != 3) return 0;
    axis axes[AXES];
    const vox_rearrange_shape shape = settle(what, axes);
    int64_t blocks = 1;
    for (int place = 0; place < AXES; place++) blocks *= blocks_along(&shape, axes, place);
    return blocks;
}

double vox_rearrange_seconds(const vox_device *device, const vox_rearrangement *what) {
    const double elements = (double)vox_tensor_elements(&what->from) * (double)what->groups;
    if (elements == 0) return OVERLAPPED_LAUNCH_SECONDS;
    axis axes[AXES];
    const vox_rearrange_shape shape = settle(what, axes);
    const double bytes =
        (double)vox_dtype_size(what->from.dtype) + written_bytes(what) * shape.pieces;
    const double accesses = 1.0 / shape.read_vector + (double)shape.pieces / shape.write_vector;
    return OVERLAPPED_LAUNCH_SECONDS +
           elements * fmax(bytes / (BANDWIDTH_SHARE * device->info.bytes_per_s),
                           accesses * ACCESS_SECONDS / device->info.processors);
}

vox_status vox_rearrange_prepare(vox_plan *plan, const vox_rearrangement *what,
                                 vox_rearrange *copy) {
    axis axes[AXES];
    const vox_rearrange_shape shape = settle(what, axes);
    *copy = (vox_rearrange){.argument = {.piece_stride = what->piece_stride,
                                         .size = {(int)axes[0].size, (int)axes[1].size}}};
    int64_t blocks = 1;
    for (int i = 0; i < AXES; i++) {
        const int64_t count = blocks_along(&shape, axes, i);
        copy->argument.from_stride[i] = axes[i].from;
        copy->argument.to_stride[i] = axes[i].to;
        copy->argument.blocks[i] = vox_divisor_of(count);
        blocks *= count;
    }
    if (blocks > INT32_MAX) return vox_fail(VOX_BAD_ARGUMENT, "a tensor is too large to copy");
    const int bytes = (int)vox_dtype_size(what->from.dtype);
    copy->launch = (vox_launch){
        .grid = {(unsigned)blocks},
        .threads = VOX_REARRANGE_THREADS,
        .shared_bytes = (unsigned)(shape.tile[1] * VOX_REARRANGE_PITCH(shape, bytes)),
        .overlaps_previous = true,
    };

    vox_text constants = {0};
    const vox_dtype dtype = bytes == 2 ? VOX_BF16 : what->from.dtype;
    vox_define(&constants, "IN_DTYPE", dtype);
    vox_define(&constants, "OUT_DTYPE", dtype);
    vox_define_ints(&constants, "SHAPE", &shape, sizeof shape);
    return vox_cuda_kernel(plan, "cuda/primitives/rearrange.cu", "rearrange", &constants,
                           &copy->kernel);
}

vox_status vox_rearrange_run(const vox_rearrange *copy, const void *from, void *to,
                             bool independent, void *stream) {
    vox_rearrange_argument argument = copy->argument;
    argument.from = from;
    argument.to = to;
    argument.independent = independent;
    return vox_cuda_launch(copy->kernel, &copy->launch, &argument, stream);
}
