/* Registers an algorithm of one's own: a 1D filter of one channel on the CPU. It then stands in the
 * pack beside the library's, and can be listed, forced and verified as they can. */
#include <stdio.h>
#include <stdlib.h>

#include <voxdnn/algorithm.h>
#include <voxdnn/voxdnn.h>

static const char *refusal(const vox_problem *p) {
    const vox_tensor *x = &p->operand[VOX_X], *w = &p->operand[VOX_W], *y = &p->operand[VOX_Y];
    if (x->dtype != VOX_F32) return "needs f32";
    if (vox_tensor_elements(x) != x->size[4] || vox_tensor_elements(w) != w->size[4] ||
        vox_tensor_elements(y) != y->size[4])
        return "needs one sample, one channel and one axis";
    if (p->mode != VOX_CORRELATE) return "needs mode=correlate";
    for (int axis = 0; axis < 3; axis++)
        if (p->pad_before[axis] || p->pad_after[axis]) return "takes no padding";
    return NULL;
}

static void offer(vox_query *query, const vox_problem *problem) {
    const char *reason = refusal(problem);
    if (reason) {
        vox_refuse(query, "%s", reason);
        return;
    }
    const vox_variant variant = {.attributes = VOX_REPRODUCIBLE | VOX_USABLE_DEPEND_ON_SHAPE,
                                 .seconds = vox_problem_flops(problem) / 2e9};
    vox_offer(query, &variant);
}

static vox_status run(const vox_plan *plan, const void *state, const vox_buffers *buffers,
                      void *stream) {
    (void)state, (void)stream;
    const vox_problem *p = vox_plan_problem(plan);
    const int64_t x_step = p->operand[VOX_X].stride[4], w_step = p->operand[VOX_W].stride[4];
    const float *x = buffers->operand[VOX_X], *w = buffers->operand[VOX_W];
    float *y = buffers->operand[VOX_Y];
    for (int64_t out = 0; out < p->operand[VOX_Y].size[4]; out++) {
        float sum = 0;
        for (int64_t tap = 0; tap < p->operand[VOX_W].size[4]; tap++)
            sum += w[tap * w_step] * x[(out * p->stride[2] + tap * p->dilation[2]) * x_step];
        y[out * p->operand[VOX_Y].stride[4]] = sum;
    }
    return VOX_OK;
}

/* It lists no features, so the planner keeps epilogues, padding modes and the like away from it. */
static const vox_algorithm fir = {
    .struct_size = sizeof(vox_algorithm),
    .name = "fir",
    .passes = 1 << VOX_FORWARD,
    .offer = offer,
    .run = run,
};

static void check(vox_status status) {
    if (status == VOX_OK) return;
    fprintf(stderr, "voxdnn: %s\n", vox_last_error());
    exit(1);
}

int main(void) {
    vox_handle *handle;
    check(vox_handle_create("cpu", &handle));
    check(vox_register_algorithm(handle, &fir));
    vox_problem problem;
    check(vox_problem_parse("c=1,k=1,in=1000,filter=9,stride=2", NULL, &problem));

    vox_operator *op;
    check(vox_operator_create(handle, &problem, NULL, &op));
    const vox_algo_info *info;
    for (size_t i = 0; (info = vox_operator_algo(op, i)); i++)
        printf("%-16s %s\n", info->name, info->reason ? info->reason : "qualifies");
    vox_operator_destroy(op);

    vox_options options = vox_options_default();
    options.policy = "fir";
    vox_plan *plan;
    check(vox_plan_create(handle, &problem, &options, &plan));
    vox_trial *trial;
    check(vox_trial_create(handle, &problem, 1, &trial));
    vox_verdict verdict = {.struct_size = sizeof verdict};
    check(vox_trial_verify(trial, plan, &verdict));
    printf("fir differs from the reference by %.1e, and may by %.1e\n", verdict.error,
           verdict.bound);

    vox_trial_destroy(trial);
    vox_plan_destroy(plan);
    vox_handle_destroy(handle);
    return verdict.passed ? 0 : 1;
}
