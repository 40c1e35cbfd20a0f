/* A child can plan, whatever its parent's other threads were doing when it was forked. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/mock.h"

static atomic_bool is_over;
static vox_handle *handle;
static vox_options options;

static vox_status plan_once(void) {
    vox_problem problem;
    vox_plan *plan = NULL;
    const vox_multiplier *multiplier;
    vox_multiplier_find("none", &multiplier);
    vox_status status = vox_problem_parse(DENSE, NULL, &problem);
    if (!status) status = vox_plan_create(handle, &problem, &options, &plan);
    vox_plan_destroy(plan);
    return status;
}

/* Planning again holds the table of plans most of the time, and tuning holds the profiler's turn.
 */
static void *keep_busy(void *tunes) {
    const vox_problem problem = vox_test_problem(DENSE);
    while (!is_over) {
        vox_plan *plan = NULL;
        if (tunes)
            vox_tune(handle, &problem, NULL);
        else
            vox_plan_create(handle, &problem, NULL, &plan);
        vox_plan_destroy(plan);
    }
    return NULL;
}

START_TEST(a_child_never_waits_for_its_parents_threads) {
    enum { FORKS = 200, PATIENCE_SECONDS = 20 };
    handle = vox_mock_handle();
    options = OPTIONS(.strategy = _i ? VOX_STRATEGY_PROFILE : VOX_STRATEGY_HEURISTIC);
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, keep_busy, _i ? &options : NULL), 0);
    for (int i = 0; i < FORKS; i++) {
        const pid_t child = fork();
        if (child == 0) {
            signal(SIGALRM, SIG_DFL);
            alarm(PATIENCE_SECONDS);
            _exit((int)plan_once());
        }
        int status;
        ck_assert_msg(waitpid(child, &status, 0) == child && status == 0, "child %d: status %#x", i,
                      status);
    }
    is_over = true;
    pthread_join(thread, NULL);
    vox_handle_destroy(handle);
}
END_TEST

Suite *vox_test_suite(void) {
    Suite *suite = suite_create("fork");
    TCase *cases = vox_test_case(suite, "cpu");
    tcase_add_checked_fixture(cases, vox_open_test_cache, vox_remove_test_cache);
#ifndef __SANITIZE_ADDRESS__ /* its own allocator's locks are not held across fork() */
    tcase_add_loop_test(cases, a_child_never_waits_for_its_parents_threads, 0, 2);
#endif
    return suite;
}
