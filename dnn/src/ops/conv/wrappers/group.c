/* A grouped convolution as one dense convolution for each group. Wins where the groups are few and
 * wide. */
#include "ops/conv/wrappers/part.h"

static vox_problem one_group(const vox_problem *problem) {
    vox_problem child = *problem;
    child.groups = 1;
    child.has_filter_group_stride = 0;
    child.filter_group_stride = 0;
    for (vox_role role = 0; role < VOX_ROLES; role++) {
        vox_tensor *tensor = &child.operand[role];
        if (tensor->dtype == VOX_ABSENT) continue;
        tensor->size[vox_is_filter_shaped(problem, role) ? 0 : 1] /= problem->groups;
        tensor->alignment = vox_alignment_after(tensor, vox_group_stride(problem, role));
    }
    return child;
}

static void offer(vox_query *query, const vox_problem *problem) {
    if (vox_refuses_unless(query, problem->groups > 1, "needs more than one group")) return;
    const vox_problem child = one_group(problem);
    vox_offer(query, &(vox_variant){.attributes = VOX_REPRODUCIBLE,
                                    .seconds = VOX_WRAPPER_SECONDS * (double)problem->groups,
                                    .child_count = 1,
                                    .children = &child,
                                    .child_runs = (double)problem->groups});
}

static vox_status run(const vox_plan *plan, const void *state, const vox_buffers *buffers,
                      void *stream) {
    (void)state;
    const vox_problem *problem = vox_plan_problem(plan);
    vox_status status = VOX_OK;
    for (int64_t group = 0; group < problem->groups && !status; group++) {
        void *operand[VOX_ROLES];
        for (vox_role role = 0; role < VOX_ROLES; role++)
            operand[role] = vox_element_after(problem, role, buffers->operand[role],
                                              group * vox_group_stride(problem, role));
        status = vox_run_child(plan, 0, operand, buffers, stream);
    }
    return status;
}

const vox_algorithm vox_group = {
    VOX_ALGORITHM("group", VOX_ALL_PACKS, VOX_PASSED_FEATURES),
    .offer = offer,
    .run = run,
    .only_widens = 1,
};
