#include "ops/conv/wrappers/fold.h"

#include <stdlib.h>

static bool is_channels_last(const vox_tensor *x) {
    return x->size[1] > 1 && llabs(x->stride[1]) <= llabs(x->stride[4]);
}

static vox_problem padded_problem(const vox_problem *problem) {
    vox_problem child = *problem;
    vox_tensor *x = &child.operand[VOX_X];
    for (int axis = 0; axis < 3; axis++) {
        if (problem->padding[axis] == VOX_PAD_ZEROS) continue;
        x->size[2 + axis] += problem->pad_before[axis] + vox_max(problem->pad_after[axis], 0);
        child.padding[axis] = VOX_PAD_ZEROS;
        child.pad_before[axis] = 0;
        child.pad_after[axis] = vox_min(problem->pad_after[axis], 0);
    }
    *x = vox_tensor_dense(x->dtype == VOX_F64 ? VOX_F64 : VOX_F32,
                          is_channels_last(x) ? VOX_NDHWC : VOX_NCDHW, x->size);
    child.operand[VOX_SCALE] = child.operand[VOX_BIAS] = (vox_tensor){VOX_ABSENT};
    child.operand[VOX_RESIDUAL] = (vox_tensor){VOX_ABSENT};
    child.activation = VOX_IDENTITY;
    child.slope = 0;
    return child;
}

void vox_offer_fold(vox_query *query, const vox_problem *problem, double seconds_per_element) {
    if (vox_refuses_unless(query, vox_problem_features(problem) & VOX_FEATURE_PADDING_MODES,
                           "needs replicate, reflect or circular padding"))
        return;
    const vox_problem child = padded_problem(problem);
    const double elements = (double)vox_tensor_elements(&problem->operand[VOX_X]);
    vox_offer(query, &(vox_variant){
                         .attributes = VOX_REPRODUCIBLE,
                         .workspace = vox_operand_span(&child, VOX_X, NULL),
                         .seconds = vox_query_device(query)->launch_seconds +
                                    elements * seconds_per_element,
                         .child_count = 1,
                         .children = &child,
                         .child_filter_offsets = (const int64_t[]){0},
                     });
}

vox_status vox_start_fold(const vox_plan *plan, const vox_buffers *buffers, void *stream,
                          vox_fold *fold) {
    const vox_problem *problem = vox_plan_problem(plan);
    const vox_problem child = padded_problem(problem);
    *fold = (vox_fold){vox_conv_of(problem), vox_conv_of(&child).x,
                       is_channels_last(&problem->operand[VOX_X])};
    vox_conv_bind(&fold->conv, problem, buffers->operand);
    int64_t origin = 0;
    for (int axis = 0; axis < 3; axis++)
        origin +=
            (problem->pad_before[axis] - child.pad_before[axis]) * fold->padded.stride[2 + axis];
    fold->padded.data = vox_element_after(&child, VOX_X, buffers->workspace, origin);
    void *const operand[VOX_ROLES] = {[VOX_X] = buffers->workspace,
                                      [VOX_W] = buffers->operand[VOX_W],
                                      [VOX_Y] = buffers->operand[VOX_Y]};
    return vox_run_child(plan, 0, operand, buffers, stream);
}
