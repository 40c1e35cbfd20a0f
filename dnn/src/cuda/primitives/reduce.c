#include "cuda/primitives/reduce.h"

#include <math.h>

#include "cuda/device/stage.h"

enum { GROUP_AXIS = 5, BIAS_COLUMNS = 8, MOST_WAYS = 32, BIAS_BLOCKS = 1024 };

static const double OVERLAPPED_LAUNCH_SECONDS = 2e-6, CACHE_SPEEDUP = 2;

static int sum_bytes(const vox_problem *problem) {
    return vox_input_dtype(problem) == VOX_F64 ? 8 : 4;
}

static bool has_bias_gradient(const vox_problem *problem) {
    return vox_problem_features(problem) & VOX_FEATURE_BIAS_GRADIENT;
}

static const vox_tensor *output_of(const vox_problem *problem) {
    return &problem->operand[vox_problem_output(problem)];
}

/* How sum_bias reads y. A warp takes a piece of a row at a time. */
typedef struct bias_walk {
    vox_tensor y;      /* with as many of its pixels along the width as are evenly spaced */
    bool across;       /* a vector holds channels, and not pixels */
    int vector, lanes; /* `lanes` differ in channel */
    int64_t channel_blocks, row_pieces, pieces;
} bias_walk;

static bias_walk bias_walk_of(const vox_problem *problem) {
    static const int outer[] = {3, 2, 0};
    bias_walk walk = {problem->operand[VOX_Y], .lanes = 1};
    int64_t *size = walk.y.size, *stride = walk.y.stride;
    for (int i = 0; i < 3; i++) {
        if (size[4] == 1) stride[4] = stride[outer[i]];
        if (stride[outer[i]] != size[4] * stride[4]) continue;
        size[4] *= size[outer[i]];
        size[outer[i]] = 1;
    }
    walk.across = stride[1] == 1 && size[1] > 1;
    walk.vector = vox_widest_access(&walk.y, !walk.across, 0);
    const int channels = walk.across ? walk.vector : 1;
    while (walk.across && walk.lanes < 32 && (int64_t)walk.lanes * channels < size[1])
        walk.lanes *= 2;
    walk.channel_blocks = vox_ceil_div(size[1], (int64_t)walk.lanes * channels);
    walk.row_pieces =
        vox_ceil_div(size[4], VOX_BIAS_LOADS * 32 / walk.lanes * walk.vector / channels);
    walk.pieces = size[0] * size[2] * size[3] * walk.row_pieces;
    return walk;
}

vox_partials vox_partials_dense(const vox_problem *problem, vox_layout layout, int splits,
                                int bias_splits) {
    const vox_tensor dense = vox_tensor_dense(VOX_F32, layout, output_of(problem)->size);
    vox_partials partials = {.splits = splits, .split_stride = vox_tensor_elements(&dense)};
    for (int axis = 0; axis < 5; axis++) partials.stride[axis] = dense.stride[axis];
    if (problem->pass == VOX_BACKWARD_FILTER)
        partials.group_stride = partials.split_stride / problem->groups;
    if (!has_bias_gradient(problem)) return partials;
    const bias_walk walk = bias_walk_of(problem);
    const int64_t own_splits = vox_min(vox_ceil_div(walk.pieces, VOX_REDUCE_THREADS / 32),
                                       vox_ceil_div(BIAS_BLOCKS, walk.channel_blocks));
    partials.has_bias_sums = bias_splits > 0;
    partials.bias_splits = bias_splits > 0 ? bias_splits : (int)vox_max(own_splits, 1);
    partials.bias_offset = splits * partials.split_stride;
    return partials;
}

size_t vox_partials_bytes(const vox_problem *problem, const vox_partials *partials) {
    const int64_t bias_end =
        partials->bias_offset + partials->bias_splits * problem->operand[VOX_Y].size[1];
    return (size_t)vox_max(partials->splits * partials->split_stride, bias_end) *
           (size_t)sum_bytes(problem);
}

double vox_reduce_seconds(const vox_device *device, const vox_problem *problem,
                          const vox_partials *partials) {
    const vox_tensor *y = &problem->operand[VOX_Y];
    const double outputs = (double)vox_tensor_elements(output_of(problem));
    const double bytes =
        partials->splits ? outputs * (partials->splits + 2) * sum_bytes(problem) : 0;
    const double cached = fmin(bytes, (double)device->info.cache_bytes / 2);
    double seconds = OVERLAPPED_LAUNCH_SECONDS +
                     (bytes - cached + cached / CACHE_SPEEDUP) / device->info.bytes_per_s;
    if (has_bias_gradient(problem) && !partials->has_bias_sums)
        seconds += device->launch_seconds + (double)vox_tensor_elements(y) *
                                                (double)vox_dtype_size(y->dtype) /
                                                device->info.bytes_per_s;
    return seconds;
}

typedef struct axis {
    int number;
    int64_t size, stride;
} axis;

/* The output's axes by rising stride, those of size 1 last. */
static void sort_axes(const vox_problem *problem, const vox_partials *partials, axis *sorted) {
    const int64_t groups = problem->pass == VOX_BACKWARD_FILTER ? problem->groups : 1;
    for (int number = 0; number < VOX_REDUCE_AXES; number++) {
        axis next = {number, groups, partials->group_stride};
        if (number != GROUP_AXIS) {
            next.size = output_of(problem)->size[number] / (number == 0 ? groups : 1);
            next.stride = partials->stride[number];
        }
        if (next.size == 1) next.stride = INT64_C(1) << 62;
        int place = number;
        for (; place > 0 && sorted[place - 1].stride > next.stride; place--)
            sorted[place] = sorted[place - 1];
        sorted[place] = next;
    }
}

static int vector_of(const vox_problem *problem, const vox_partials *partials, const axis *sorted) {
    int64_t bits = 16 / sum_bytes(problem) | sorted[0].size | partials->split_stride;
    for (int place = 1; place < VOX_REDUCE_AXES; place++) bits |= sorted[place].stride;
    return sorted[0].stride == 1 ? vox_lowest_bit(bits) : 1;
}

/* Spreads a column's splits over threads while each keeps a few and the GPU is not full. */
static int ways_of(const vox_device *device, int64_t columns, int splits) {
    int ways = 1;
    while (ways < MOST_WAYS && 8 * ways < splits &&
           columns * ways < 1024L * device->info.processors)
        ways *= 2;
    return ways;
}

static vox_status prepare_bias(vox_plan *plan, vox_reduce *reduce) {
    const bias_walk walk = bias_walk_of(vox_plan_problem(plan));
    vox_bias_rows *rows = &reduce->argument.shape.bias_rows;
    *rows = (vox_bias_rows){.row_pieces = walk.row_pieces, .pieces = walk.pieces};
    for (int i = 0; i < 5; i++) rows->size[i] = walk.y.size[i], rows->stride[i] = walk.y.stride[i];
    reduce->bias_launch = (vox_launch){
        .grid = {(unsigned)walk.channel_blocks,
                 (unsigned)reduce->argument.shape.partials.bias_splits},
        .threads = VOX_REDUCE_THREADS,
        .shared_bytes = sizeof(double) * VOX_REDUCE_THREADS * walk.vector,
    };
    vox_text constants = {0};
    vox_define(&constants, "IN_DTYPE", walk.y.dtype);
    vox_define(&constants, "OUT_DTYPE", walk.y.dtype);
    vox_define(&constants, "ACROSS", walk.across);
    vox_define(&constants, "VECTOR", walk.vector);
    vox_define(&constants, "LANES", walk.lanes);
    return vox_cuda_kernel(plan, "cuda/primitives/sum_bias.cu", "sum_bias", &constants,
                           &reduce->bias_kernel);
}

vox_status vox_reduce_prepare(vox_plan *plan, const vox_partials *partials, vox_reduce *reduce) {
    const vox_problem *problem = vox_plan_problem(plan);
    axis sorted[VOX_REDUCE_AXES];
    sort_axes(problem, partials, sorted);
    const int vector = vector_of(problem, partials, sorted);
    *reduce = (vox_reduce){.argument = {vox_conv_of(problem),
                                        {.partials = *partials, .columns = partials->splits > 0}}};
    vox_reduce_shape *shape = &reduce->argument.shape;
    int order = 0;
    for (int place = 0; place < VOX_REDUCE_AXES; place++) {
        order |= sorted[place].number << 3 * place;
        shape->size[place] = (unsigned)(sorted[place].size / (place == 0 ? vector : 1));
        shape->columns *= shape->size[place];
    }
    shape->ways = ways_of(vox_plan_device(plan), shape->columns, partials->splits);
    shape->output_blocks = (unsigned)vox_ceil_div(shape->columns * shape->ways, VOX_REDUCE_THREADS);
    const int64_t biases = has_bias_gradient(problem) ? problem->operand[VOX_Y].size[1] : 0;
    reduce->launch = (vox_launch){
        .grid = {shape->output_blocks + (unsigned)vox_ceil_div(biases, BIAS_COLUMNS)},
        .threads = VOX_REDUCE_THREADS,
        .shared_bytes = 16 * VOX_REDUCE_THREADS,
        .overlaps_previous = true,
    };

    vox_text constants = {0};
    vox_define_problem(&constants, problem);
    vox_define(&constants, "VECTOR", vector);
    vox_define(&constants, "ORDER", order);
    vox_define(&constants, "RECOMPUTES", partials->recomputes);
    const vox_status status =
        vox_cuda_kernel(plan, "cuda/primitives/reduce.cu", "reduce", &constants, &reduce->kernel);
    if (status == VOX_OK && biases > 0 && !partials->has_bias_sums)
        return prepare_bias(plan, reduce);
    return status;
}

vox_status vox_reduce_run(const vox_plan *plan, const vox_reduce *reduce,
                          const vox_buffers *buffers, void *sums, void *stream) {
    vox_reduce_argument argument = reduce->argument;
    vox_conv_bind(&argument.conv, vox_plan_problem(plan), buffers->operand);
    argument.sums = sums;
    const vox_status status =
        reduce->bias_kernel
            ? vox_cuda_launch(reduce->bias_kernel, &reduce->bias_launch, &argument, stream)
            : VOX_OK;
    return status == VOX_OK ? vox_cuda_launch(reduce->kernel, &reduce->launch, &argument, stream)
                            : status;
}
