/* The data gradient in two steps, for strides with too many phases to run one by one, such as an
 * inverse short-time Fourier transform's. A 1x1x1 forward pass gives each position of dy a column
 * of products, one for each channel and tap. Each element of dx then adds up those that reach it.
 */
#include <stdlib.h>

#include "cpu/runtime/threads.h"
#include "naive/conv.cuh"
#include "ops/conv/wrappers/part.h"

enum { TASK_ELEMENTS = 4096 };

static const double CORE_SECONDS_PER_ELEMENT = 25e-9, CORE_SECONDS_PER_PRODUCT = 8e-9; /* Zen 3 */

/* A filter's channels and taps as one axis. */
typedef struct column {
    int64_t length, stride;
    int64_t pitch[5]; /* of w's axes, within the column */
} column;

/* The length is 0 if they do not lie at even steps. */
static column column_of(const vox_tensor *w) {
    column c = {.length = 1};
    for (int axis = 1; axis < 5; axis++)
        if (w->size[axis] > 1 && (!c.stride || llabs(w->stride[axis]) < llabs(c.stride)))
            c.stride = w->stride[axis];
    const int64_t whole = w->size[1] * w->size[2] * w->size[3] * w->size[4];
    for (int round = 1; round < 5; round++)
        for (int axis = 1; axis < 5; axis++) {
            if (w->size[axis] == 1 || c.pitch[axis] || w->stride[axis] != c.stride * c.length)
                continue;
            c.pitch[axis] = c.length;
            c.length *= w->size[axis];
        }
    if (c.length < whole) c.length = 0;
    return c;
}

static vox_problem products_of(const vox_problem *problem, const column *c) {
    const vox_tensor *w = &problem->operand[VOX_W], *y = &problem->operand[VOX_Y];
    const int64_t groups = problem->groups, filters = groups * c->length;
    vox_problem child = vox_problem_default();
    child.groups = problem->groups;
    child.multiplier = problem->multiplier;
    child.operand[VOX_X] = *y;
    child.operand[VOX_Y] =
        vox_tensor_dense(w->dtype == VOX_F64 ? VOX_F64 : VOX_F32, VOX_NDHWC,
                         (int64_t[]){y->size[0], filters, y->size[2], y->size[3], y->size[4]});
    vox_tensor *turned = &child.operand[VOX_W];
    *turned =
        vox_tensor_dense(w->dtype, VOX_NCDHW, (int64_t[]){filters, w->size[0] / groups, 1, 1, 1});
    turned->alignment = w->alignment;
    turned->stride[0] = c->stride;
    turned->stride[1] = w->stride[0];
    child.has_filter_group_stride = groups > 1;
    child.filter_group_stride = groups > 1 ? vox_group_stride(problem, VOX_W) : 0;
    return child;
}

static void offer(vox_query *query, const vox_problem *problem) {
    const vox_tensor *y = &problem->operand[VOX_Y];
    const column c = column_of(&problem->operand[VOX_W]);
    const double filters = (double)c.length * (double)problem->groups;
    const double products = filters * (double)vox_tensor_elements(y) / (double)y->size[1];
    if (problem->stride[0] == 1 && problem->stride[1] == 1 && problem->stride[2] == 1) {
        vox_refuse(query, "needs a stride above 1");
    } else if (!c.length) {
        vox_refuse(query, "needs each filter's channels and taps to lie without gaps");
    } else if (filters > INT32_MAX || products > 0x1p40) {
        vox_refuse(query, "needs columns of under 2^31 products, and at most 2^40 in all");
    } else {
        const vox_problem child = products_of(problem, &c);
        const double elements = (double)vox_tensor_elements(&problem->operand[VOX_X]);
        vox_offer(query, &(vox_variant){
                             .attributes = VOX_REPRODUCIBLE,
                             .workspace = vox_operand_span(&child, VOX_Y, NULL),
                             .seconds = (elements * CORE_SECONDS_PER_ELEMENT +
                                         products * CORE_SECONDS_PER_PRODUCT) /
                                        vox_query_device(query)->info.processors,
                             .child_count = 1,
                             .children = &child,
                             .child_filter_offsets = (const int64_t[]){0},
                         });
    }
}

typedef struct job {
    vox_conv conv;
    vox_view products;
    column column;
    int64_t origin;         /* the place in a column of the first tap */
    int64_t output_step[3]; /* from one output that reaches a position to the next */
} job;

/* The products that reach a position along one axis. */
typedef struct reach {
    int64_t offset, step, count;
} reach;

static reach reach_of(const job *j, int axis, int position) {
    const vox_conv *conv = &j->conv;
    const int64_t stride = conv->stride[axis], dilation = conv->dilation[axis];
    const int64_t padded = (int64_t)position + conv->pad[axis], step = j->output_step[axis];
    const int64_t first =
        vox_ceil_div(vox_max(padded - (conv->taps[axis] - 1) * dilation, 0), stride);
    const int64_t last = padded < 0 ? -1 : vox_min(padded / stride, conv->out[axis] - 1);
    const int64_t pitch = j->products.stride[2 + axis], tap_pitch = j->column.pitch[2 + axis];
    for (int64_t output = first; output <= last && output < first + step; output++) {
        const int64_t span = padded - output * stride;
        if (span % dilation == 0)
            return (reach){output * pitch + span / dilation * tap_pitch,
                           step * pitch - step * stride / dilation * tap_pitch,
                           (last - output) / step + 1};
    }
    return (reach){0};
}

static double sum_of_products(const job *j, const int at[5], const reach along[3]) {
    const int64_t start = at[0] * j->products.stride[0] + at[1] / j->conv.c * j->column.length +
                          at[1] % j->conv.c * j->column.pitch[1] + j->origin + along[0].offset +
                          along[1].offset + along[2].offset;
    vox_sum sum = {0};
    for (int64_t d = 0; d < along[0].count; d++)
        for (int64_t h = 0; h < along[1].count; h++)
            for (int64_t w = 0; w < along[2].count; w++)
                vox_add_term(&sum, vox_load(j->products.data, j->products.dtype,
                                            start + d * along[0].step + h * along[1].step +
                                                w * along[2].step));
    return vox_whole_sum(&sum);
}

static void gather_some(const void *context, int64_t task, int slot) {
    (void)slot;
    const job *j = context;
    const int64_t first = task * TASK_ELEMENTS;
    const int64_t end = vox_min(first + TASK_ELEMENTS, vox_output_count(&j->conv));
    for (int64_t number = first; number < end;) {
        vox_place place = vox_reference_place(&j->conv, number);
        reach along[3] = {reach_of(j, 0, place.at[2]), reach_of(j, 1, place.at[3])};
        for (; place.at[4] < j->conv.in[2] && number < end; place.at[4]++, number++) {
            along[2] = reach_of(j, 2, place.at[4]);
            vox_store_result(&j->conv, &place, sum_of_products(j, place.at, along));
        }
    }
}

static vox_status run(const vox_plan *plan, const void *state, const vox_buffers *buffers,
                      void *stream) {
    (void)state;
    void *const operand[VOX_ROLES] = {[VOX_X] = buffers->operand[VOX_Y],
                                      [VOX_W] = buffers->operand[VOX_W],
                                      [VOX_Y] = buffers->workspace};
    const vox_status status = vox_run_child(plan, 0, operand, buffers, stream);
    if (status) return status;
    const vox_problem *problem = vox_plan_problem(plan);
    job j = {vox_conv_of(problem), .column = column_of(&problem->operand[VOX_W])};
    const vox_problem child = products_of(problem, &j.column);
    vox_conv_bind(&j.conv, problem, buffers->operand);
    j.products = vox_conv_of(&child).y;
    j.products.data = buffers->workspace;
    for (int axis = 0; axis < 3; axis++) {
        const int64_t dilation = j.conv.dilation[axis];
        j.output_step[axis] = dilation / vox_common_divisor(j.conv.stride[axis], dilation);
        if (problem->mode != VOX_CONVOLVE) continue;
        j.origin += (j.conv.taps[axis] - 1) * j.column.pitch[2 + axis];
        j.column.pitch[2 + axis] *= -1;
    }
    const vox_cpu *cpu = vox_cpu_of(vox_plan_handle(plan));
    vox_run_tasks(cpu, vox_ceil_div(vox_output_count(&j.conv), TASK_ELEMENTS),
                  cpu->base.info.processors, gather_some, &j);
    return VOX_OK;
}

const vox_algorithm vox_cpu_columns = {
    VOX_ALGORITHM("columns", VOX_DATA_PACK, VOX_PASSED_FEATURES & ~VOX_FEATURE_PADDING_MODES),
    .offer = offer,
    .run = run,
};
