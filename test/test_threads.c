/* Sixteen threads on one handle. scripts/test-threads runs this under ThreadSanitizer. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include "support/mock.h"
#include "voxdnn/algorithm.h"

enum { THREADS = 16, ROUNDS = 120, RUN_EVERY = 10 };

static vox_handle *handle;
static atomic_int next_thread, failures;

static void refuse(vox_query *query, const vox_problem *problem) {
    (void)problem;
    vox_refuse(query, "never applies");
}

static vox_status never_run(const vox_plan *plan, const void *state, const vox_buffers *buffers,
                            void *stream) {
    (void)plan, (void)state, (void)buffers, (void)stream;
    return VOX_DEVICE_ERROR;
}

static vox_status verify(const vox_plan *plan) {
    vox_trial *trial = NULL;
    vox_verdict verdict = {.struct_size = sizeof verdict};
    vox_status status = vox_trial_create(handle, vox_plan_problem(plan), 1, &trial);
    if (!status) status = vox_trial_verify(trial, plan, &verdict);
    vox_trial_destroy(trial);
    return status || verdict.passed ? status : vox_fail(VOX_DEVICE_ERROR, "wrong result");
}

/* All threads run the same few plans, and between runs plan enough others to evict them. */
static vox_status play(int thread, int round) {
    static const char *const passes[] = {"fwd", "bwd_data", "bwd_filter"};
    const bool runs = round % RUN_EVERY == 0;
    char text[128];
    snprintf(text, sizeof text, "c=16,k=16,in=2x3x%d,filter=1x3x3,dtype=bf16,layout=ndhwc,pass=%s",
             runs ? 8 : 9 + thread * ROUNDS + round, passes[round % 3]);
    vox_options options = OPTIONS(.strategy = runs ? VOX_STRATEGY_CACHED : VOX_STRATEGY_HEURISTIC);
    if (!runs || round == RUN_EVERY) options.policy = "naive";
    if (round == RUN_EVERY) options.strategy = VOX_STRATEGY_PROFILE;
    vox_problem problem;
    vox_operator *op = NULL;
    vox_plan *plan = NULL;
    vox_status status = vox_problem_parse(text, NULL, &problem);
    if (!status && runs) status = vox_operator_create(handle, &problem, &options, &op);
    if (!status) status = vox_plan_create(handle, &problem, &options, &plan);
    if (!status && runs && !vox_handle_device(handle)->described) status = verify(plan);
    vox_plan_destroy(plan);
    vox_operator_destroy(op);
    return status;
}

static void *work(void *unused) {
    static const vox_algorithm late = {sizeof late, "late", 7, .offer = refuse, .run = never_run};
    const int thread = next_thread++;
    for (int round = 0; round < ROUNDS; round++) {
        const bool registers = thread == 0 && round == ROUNDS / 4;
        if (!(registers ? vox_register_algorithm(handle, &late) : play(thread, round))) continue;
        printf("thread %d, round %d: %s\n", thread, round, vox_last_error());
        failures++;
    }
    return unused;
}

START_TEST(sixteen_threads_plan_and_run_on_one_handle) {
    handle = vox_test_handle(_i < 2 ? vox_test_devices[_i] : "sm_90");
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) ck_assert(!pthread_create(&threads[i], NULL, work, NULL));
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    ck_assert_int_eq(failures, 0);
    vox_handle_destroy(handle);
}
END_TEST

Suite *vox_test_suite(void) {
    Suite *suite = suite_create("threads");
    const vox_test_cases both = vox_test_both_cases(suite);
    TCase *cases[] = {both.cpu, both.gpu, vox_test_compiler_case(suite, "described")};
    for (int i = 0; i < COUNT(cases); i++) {
        tcase_add_checked_fixture(cases[i], vox_open_test_cache, vox_remove_test_cache);
        tcase_add_loop_test(cases[i], sixteen_threads_plan_and_run_on_one_handle, i, i + 1);
    }
    return suite;
}
