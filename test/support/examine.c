#include "support/examine.h"

#include <stdio.h>
#include <stdlib.h>

#include "naive/conv.cuh"
#include "support/expect.h"

typedef enum manner { PLAINLY, PACKED, IN_PLACE } manner;

typedef struct examination {
    vox_arena arena;
    vox_expectation expectation;
    double *results, *again;
} examination;

vox_options vox_forcing(const char *policy) {
    vox_options options = vox_options_default();
    options.policy = policy;
    return options;
}

/* Each function below returns false, with its cause in vox_last_error, if the plan is at fault. */
static bool run(vox_arena *arena, const vox_plan *plan, manner how, double *results) {
    vox_buffers buffers = vox_arena_upload(arena, plan);
    const vox_role output = vox_problem_output(&arena->problem);
    vox_status status = VOX_OK;
    if (how == PACKED && vox_plan_packed_size(plan)) {
        buffers.packed_filter = arena->part[ARENA_PACKED].device;
        status =
            vox_plan_pack_filter(plan, buffers.operand[VOX_W], arena->part[ARENA_PACKED].device,
                                 vox_plan_packed_size(plan), NULL);
    }
    if (how == IN_PLACE) {
        status = vox_copy(arena->handle, arena->part[output].device,
                          arena->part[VOX_RESIDUAL].device, arena->part[output].bytes);
        buffers.operand[VOX_RESIDUAL] = buffers.operand[output];
    }
    if (!status) status = vox_plan_run(plan, &buffers, NULL);
    if (!status) status = vox_synchronize(arena->handle, NULL);
    if (status) return false;
    const char *damaged = vox_arena_download(arena, plan, results);
    if (damaged) vox_fail(VOX_DEVICE_ERROR, "wrote where it may not, in or next to %s", damaged);
    return !damaged;
}

static bool same_bits(const examination *e, int64_t count, const char *when) {
    for (int64_t i = 0; i < count; i++)
        if (e->again[i] != e->results[i]) {
            vox_fail(VOX_DEVICE_ERROR, "%s, result %lld is %.17g, not %.17g", when, (long long)i,
                     e->again[i], e->results[i]);
            return false;
        }
    return true;
}

static bool repeats(examination *e, const vox_plan *plan, manner how, const char *when) {
    const uint32_t attributes = vox_plan_info(plan)->attributes;
    if (!run(&e->arena, plan, how, e->again)) return false;
    if (attributes & VOX_REPRODUCIBLE) return same_bits(e, e->arena.count, when);
    return vox_results_agree(&e->arena, &e->expectation, e->again, attributes);
}

static bool may_run_in_place(const vox_problem *p) {
    const vox_tensor *residual = &p->operand[VOX_RESIDUAL];
    const vox_tensor *output = &p->operand[vox_problem_output(p)];
    return residual->dtype && residual->alignment <= output->alignment &&
           memcmp(residual->stride, output->stride, sizeof output->stride) == 0;
}

/* The first sample alone has the bits that it has in the batch. */
static bool ignores_batch(examination *e, const vox_plan *plan) {
    const vox_algo_info *info = vox_plan_info(plan);
    vox_problem alone = e->arena.problem;
    if (alone.pass == VOX_BACKWARD_FILTER || e->arena.conv.batch < 2 ||
        info->attributes & VOX_ACCURACY_DEPEND_ON_BATCH || !(info->attributes & VOX_REPRODUCIBLE))
        return true;
    for (int role = 0; role < VOX_ROLES; role++)
        if (role != VOX_W && alone.operand[role].dtype) alone.operand[role].size[0] = 1;
    vox_options options = vox_forcing(info->policy);
    options.workspace_limit = e->arena.part[ARENA_WORKSPACE].bytes;
    vox_plan *single = NULL;
    const vox_status status = vox_plan_create(e->arena.handle, &alone, &options, &single);
    if (status) return status == VOX_NO_ALGORITHM;
    const bool fits = vox_plan_packed_size(single) <= e->arena.part[ARENA_PACKED].bytes;
    const bool passed =
        !fits || (run(&e->arena, single, PLAINLY, e->again) &&
                  same_bits(e, e->arena.count / e->arena.conv.batch,
                            "it lacks accuracy_depend_on_batch, but with the first sample alone"));
    vox_plan_destroy(single);
    return passed;
}

static bool passes(examination *e, const vox_plan *plan) {
    const uint32_t attributes = vox_plan_info(plan)->attributes;
    if (e->expectation.data == VOX_DATA_PLANTED && attributes & VOX_NONLOCAL) return true;
    if (!run(&e->arena, plan, PLAINLY, e->results) ||
        !vox_results_agree(&e->arena, &e->expectation, e->results, attributes))
        return false;
    if (e->expectation.data != VOX_DATA_RANDOM) return true;
    return repeats(e, plan, PACKED, "run again, with the filter packed if it can be") &&
           (!may_run_in_place(&e->arena.problem) ||
            repeats(e, plan, IN_PLACE, "with the output as its own residual")) &&
           ignores_batch(e, plan);
}

int vox_examine(vox_handle *handle, vox_examinee *examinees, int count, uint64_t seed) {
    if (!count) return 0;
    int64_t workspace = 0, packed = 0;
    for (int i = 0; i < count; i++) {
        workspace = vox_max(workspace, (int64_t)vox_plan_info(examinees[i].plan)->workspace);
        packed = vox_max(packed, (int64_t)vox_plan_packed_size(examinees[i].plan));
    }
    examination e = {
        vox_arena_create(handle, vox_plan_problem(examinees->plan), workspace, packed)};
    e.results = vox_test_array(e.arena.count, sizeof(double));
    e.again = vox_test_array(e.arena.count, sizeof(double));
    int faults = 0;
    for (vox_data data = VOX_DATA_INTEGERS; data <= VOX_DATA_PLANTED; data++) {
        vox_arena_fill(&e.arena, data, seed + data);
        e.expectation = vox_expect(&e.arena, data, seed + data);
        for (vox_examinee *one = examinees; one < examinees + count; one++) {
            if (*one->fault || passes(&e, one->plan)) continue;
            snprintf(one->fault, sizeof one->fault, "%s", vox_last_error());
            faults++;
            char text[VOX_PROBLEM_TEXT];
            vox_problem_format(&e.arena.problem, text, sizeof text);
            ck_assert_msg(!vox_synchronize(handle, NULL), "%s on %s: the device is lost: %s",
                          vox_plan_info(one->plan)->policy, text, one->fault);
        }
        free(e.expectation.results);
    }
    free(e.results);
    free(e.again);
    vox_arena_destroy(&e.arena);
    return faults;
}

void vox_assert_right(vox_handle *handle, const char *problem, const char *policy) {
    const vox_problem parsed = vox_test_problem(problem);
    const vox_options options = vox_forcing(policy);
    vox_examinee one = {NULL};
    ck_assert_msg(!vox_plan_create(handle, &parsed, &options, &one.plan), "%s: %s", problem,
                  vox_last_error());
    ck_assert_msg(!vox_examine(handle, &one, 1, 1), "%s on %s: %s", vox_plan_info(one.plan)->policy,
                  problem, one.fault);
    vox_plan_destroy(one.plan);
}
