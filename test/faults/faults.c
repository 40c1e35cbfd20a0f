#include "faults/faults.h"

static vox_status run_and_verify(vox_handle *handle, const vox_plan *plan) {
    vox_trial *trial = NULL;
    vox_verdict verdict = {.struct_size = sizeof verdict};
    vox_status status = vox_trial_create(handle, vox_plan_problem(plan), 1, &trial);
    if (!status) status = vox_trial_verify(trial, plan, &verdict);
    if (!status && !verdict.passed) ck_abort_msg("%s is wrong", vox_plan_info(plan)->policy);
    vox_trial_destroy(trial);
    return status;
}

vox_status vox_try_work(const char *device, const char *problem, vox_options options) {
    vox_handle *handle = NULL;
    vox_operator *op = NULL;
    vox_plan *plan = NULL;
    vox_problem parsed;
    vox_status status = vox_problem_parse(problem, NULL, &parsed);
    if (!status) status = vox_handle_create(device, &handle);
    if (!status) status = vox_operator_create(handle, &parsed, &options, &op);
    if (!status) status = vox_plan_create(handle, &parsed, &options, &plan);
    if (!status) status = run_and_verify(handle, plan);
    vox_plan_destroy(plan);
    vox_operator_destroy(op);
    vox_handle_destroy(handle);
    return status;
}

void vox_add_faults(vox_test_cases cases, const TTest *test, int count) {
    static long turn;
    for (int i = 0; i < 2 * count; i += 2) {
        if (!vox_test_is_mine(turn++)) continue;
        tcase_add_loop_test(cases.cpu, test, i, i + 1);
        tcase_add_loop_test(cases.gpu, test, i + 1, i + 2);
    }
}

Suite *vox_test_suite(void) {
    Suite *suite = suite_create("faults");
    const vox_test_cases cases = vox_test_both_cases(suite);
    tcase_add_checked_fixture(cases.cpu, vox_open_test_cache, vox_remove_test_cache);
    tcase_add_checked_fixture(cases.gpu, vox_open_test_cache, vox_remove_test_cache);
    vox_add_library_faults(cases);
    vox_add_memory_faults(cases);
    vox_add_cache_faults(cases);
    return suite;
}
