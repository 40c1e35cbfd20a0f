/* Plans each stage of a signal in its cheapest mapping, and runs the stages in turn. The workspace
 * holds the separable form's intermediate results, then what the stages' plans need. */
#include <math.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/watch.h"
#include "ops/signal/signal.h"
#include "planner/api/choose.h"
#include "planner/options.h"
#include "planner/plan.h"

typedef struct stage {
    vox_mapping mapping;
    vox_plan *plan;
    size_t result_offset; /* in the workspace, for all but the last stage */
} stage;

struct vox_signal_plan {
    int stage_count;
    stage stages[3];
    size_t results_size, workspace;
    int32_t alignment[VOX_SIGNAL_ROLES];
    bool x_is_empty;
};

static vox_status estimate(vox_handle *handle, const vox_mapping *mapping, vox_options options,
                           double *seconds) {
    options.strategy = VOX_STRATEGY_HEURISTIC;
    vox_request request;
    const vox_choice *choice = NULL;
    vox_status status = vox_request_open(&request, handle, &mapping->problem, &options);
    if (!status) status = vox_request_choose(&request, &choice);
    if (!status)
        *seconds = (double)mapping->runs * (choice->seconds + handle->device->launch_seconds);
    vox_request_close(&request);
    return status;
}

static vox_status plan_stage(vox_handle *handle, const vox_filtering *f, const vox_options *options,
                             stage *s) {
    vox_mapping mappings[VOX_MOST_MAPPINGS];
    const int count = vox_list_mappings(f, mappings);
    s->mapping = mappings[0];
    double least = INFINITY;
    for (int i = 0; i < count && count > 1; i++) {
        double seconds = INFINITY;
        const vox_status status = estimate(handle, &mappings[i], *options, &seconds);
        if (status && status != VOX_NO_ALGORITHM) return status;
        if (seconds >= least) continue;
        least = seconds;
        s->mapping = mappings[i];
    }
    return vox_plan_create(handle, &s->mapping.problem, options, &s->plan);
}

/* Gives y no gaps, keeping the order of its axes. Returns its bytes. */
static size_t make_y_dense(vox_filtering *f) {
    vox_sort_axes(f->axes, f->rank, VOX_Y);
    int64_t elements = 1;
    for (int i = f->rank; i--;) {
        f->axes[i].stride[VOX_Y] = elements;
        if (__builtin_mul_overflow(elements, f->axes[i].size[VOX_Y], &elements)) return SIZE_MAX;
    }
    f->alignment[VOX_Y] = 16;
    return elements >> 56 ? SIZE_MAX : (size_t)elements * vox_dtype_size(f->dtype);
}

/* Stage `m` of the separable form, before its intermediate arrays get their strides. Each stage
 * has y's strides at first, so that all order their axes alike. */
static vox_filtering separable_stage(const vox_signal *signal, vox_filtering f, int m) {
    for (int other = 0; other < signal->axis_count; other++) {
        vox_axis *axis = &f.axes[signal->axes[other]];
        if (other == m) continue;
        const int64_t size = axis->size[other < m ? VOX_Y : VOX_X];
        *axis = (vox_axis){.size = {size, 1, size},
                           .stride = {axis->stride[VOX_X], 0, axis->stride[VOX_Y]},
                           .step = 1,
                           .dilation = 1};
    }
    vox_sort_axes(f.axes, f.rank, VOX_Y);
    return f;
}

static vox_status split_into_stages(const vox_signal *signal, vox_filtering *f,
                                    vox_signal_plan *plan) {
    const vox_filtering whole = f[0];
    plan->stage_count = signal->axis_count;
    for (int m = 0; m < signal->axis_count; m++) {
        f[m] = separable_stage(signal, whole, m);
        for (int i = 0; m && i < whole.rank; i++)
            f[m].axes[i].stride[VOX_X] = f[m - 1].axes[i].stride[VOX_Y];
        if (m) f[m].alignment[VOX_X] = f[m - 1].alignment[VOX_Y];
        if (m == signal->axis_count - 1) break;
        const size_t bytes = make_y_dense(&f[m]);
        if (bytes == SIZE_MAX)
            return vox_fail(VOX_BAD_ARGUMENT, "x: an intermediate result overflows 2^56 elements");
        plan->stages[m].result_offset = plan->results_size;
        plan->results_size += vox_whole_blocks(bytes);
    }
    return VOX_OK;
}

static bool is_empty(const vox_filtering *f, vox_role role) {
    for (int i = 0; i < f->rank; i++)
        if (!f->axes[i].size[role]) return true;
    return false;
}

static vox_status plan_stages(vox_handle *handle, const vox_signal *signal, vox_options options,
                              vox_signal_plan *plan) {
    vox_filtering f[3];
    vox_status status = vox_filtering_of(signal, f);
    if (status || is_empty(f, VOX_Y)) return status;
    for (int role = 0; role < VOX_SIGNAL_ROLES; role++) plan->alignment[role] = f->alignment[role];
    plan->x_is_empty = is_empty(f, VOX_X);
    plan->stage_count = 1;
    if (signal->separable && plan->x_is_empty)
        return vox_fail(VOX_BAD_ARGUMENT, "x: is empty along a filtered axis");
    if (signal->separable) status = split_into_stages(signal, f, plan);
    if (status) return status;
    if (handle->environment.workspace_limit < options.workspace_limit)
        options.workspace_limit = handle->environment.workspace_limit;
    if (plan->results_size > options.workspace_limit)
        return vox_fail(VOX_NO_ALGORITHM,
                        "the separable form needs %zu bytes of workspace, and the limit is %zu",
                        plan->results_size, options.workspace_limit);
    if (options.workspace_limit != VOX_NO_LIMIT) options.workspace_limit -= plan->results_size;
    for (int m = 0; m < plan->stage_count; m++) {
        status = plan_stage(handle, &f[m], &options, &plan->stages[m]);
        if (status) return status;
        const size_t needed = plan->results_size + vox_plan_info(plan->stages[m].plan)->workspace;
        if (needed > plan->workspace) plan->workspace = needed;
    }
    return VOX_OK;
}

vox_status vox_signal_plan_create(vox_handle *handle, const vox_signal *signal,
                                  const vox_options *options, vox_signal_plan **plan) {
    if (!plan || !handle) return vox_null_argument(plan ? "handle" : "plan");
    *plan = NULL;
    vox_options own;
    vox_signal whole;
    vox_status status = vox_options_read(options, &own);
    if (!status) status = vox_signal_read(signal, &whole);
    if (status) return status;
    vox_signal_plan *made = calloc(1, sizeof *made);
    if (!made) return vox_no_memory();
    status = plan_stages(handle, &whole, own, made);
    if (status)
        vox_signal_plan_destroy(made);
    else
        *plan = made;
    return status;
}

void vox_signal_plan_destroy(vox_signal_plan *plan) {
    for (int m = 0; plan && m < plan->stage_count; m++) vox_plan_destroy(plan->stages[m].plan);
    free(plan);
}

size_t vox_signal_plan_workspace(const vox_signal_plan *plan) { return plan ? plan->workspace : 0; }

const vox_plan *vox_signal_plan_stage(const vox_signal_plan *plan, size_t index) {
    return plan && index < (size_t)plan->stage_count ? plan->stages[index].plan : NULL;
}

/* All at once, so that no stage has run when one fails. */
static vox_status check_buffers(const vox_signal_plan *plan, const vox_signal_buffers *b) {
    vox_status status =
        vox_check_block("workspace", b->workspace, b->workspace_size, plan->workspace);
    if (!status) status = vox_check_pointer("y", b->y, plan->alignment[VOX_Y]);
    if (!status && !plan->x_is_empty) status = vox_check_pointer("x", b->x, plan->alignment[VOX_X]);
    for (int m = 0; m < plan->stage_count && !status; m++)
        status = vox_check_pointer("kernel", b->kernel[m], plan->alignment[VOX_W]);
    return status;
}

static vox_status run_stage(const stage *s, const vox_buffers *first, void *stream) {
    const vox_mapping *m = &s->mapping;
    const int64_t element_bytes = (int64_t)vox_dtype_size(m->problem.operand[VOX_X].dtype);
    vox_status status = VOX_OK;
    for (int64_t run = 0; run < m->runs && !status && !vox_is_interrupted(); run++) {
        vox_buffers buffers = *first;
        int64_t rest = run;
        for (int i = m->loop_count; i--; rest /= m->loops[i].size[VOX_Y])
            for (int role = 0; role < VOX_SIGNAL_ROLES; role++)
                if (buffers.operand[role])
                    buffers.operand[role] =
                        (char *)buffers.operand[role] +
                        rest % m->loops[i].size[VOX_Y] * m->loops[i].stride[role] * element_bytes;
        status = vox_plan_run(s->plan, &buffers, stream);
    }
    return status;
}

vox_status vox_signal_run(const vox_signal_plan *plan, const vox_signal_buffers *given,
                          void *stream) {
    if (!plan) return vox_null_argument("plan");
    vox_signal_buffers whole = {0};
    vox_status status = vox_read_struct("buffers", given, &whole, sizeof whole);
    given = &whole;
    if (status || !plan->stage_count) return status;
    status = check_buffers(plan, given);
    if (status) return status;
    char *const workspace = given->workspace;
    vox_buffers buffers = {.struct_size = sizeof buffers,
                           .operand[VOX_Y] = (void *)given->x,
                           .workspace = plan->workspace ? workspace + plan->results_size : NULL,
                           .workspace_size = plan->workspace - plan->results_size};
    for (int m = 0; m < plan->stage_count && !status; m++) {
        const stage *s = &plan->stages[m];
        buffers.operand[VOX_X] = buffers.operand[VOX_Y];
        buffers.operand[VOX_W] = (void *)given->kernel[m];
        buffers.operand[VOX_Y] =
            m == plan->stage_count - 1 ? given->y : workspace + s->result_offset;
        status = run_stage(s, &buffers, stream);
    }
    return status;
}

vox_status vox_signal_run_checked(const vox_signal_plan *plan, const vox_signal_buffers *buffers,
                                  void *stream, vox_run_check check, void *context) {
    if (!check) return vox_null_argument("check");
    vox_watch watch;
    vox_start_watch(&watch, check, context);
    vox_watch *outer = vox_swap_watch(&watch);
    const vox_status status = vox_signal_run(plan, buffers, stream);
    vox_swap_watch(outer);
    return watch.verdict ? watch.verdict : status;
}
