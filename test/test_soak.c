/* Many seeded random problems, each on every algorithm that is available under a random workspace
 * limit, checked by trials: against the f64 reference, on poisoned memory, between guards.
 *
 * A set fixes the kernels' constants and draws many sizes. Threads share out the sets, since
 * processes would have to take turns on the GPU. scripts/soak runs it at full size. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "ops/text/words.h"
#include "support/draw.h"
#include "support/mock.h"

enum { MOST_THREADS = 64, MOST_ALGORITHMS = 64, POLICY_TEXT = 512 };

typedef struct soak {
    const char *device;
    long seed, sets, sizes, terms;
    time_t end;
    atomic_long next_set, problems, failures;
    atomic_long cases[3][MOST_ALGORITHMS];
} soak;

/* A set keeps to the first policy that each algorithm gave where it can, so as to compile once. */
typedef struct set {
    soak *soak;
    vox_handle *handle;
    char policies[MOST_ALGORITHMS][POLICY_TEXT];
} set;

static void report(soak *s, const char *policy, const vox_problem *problem) {
    char text[VOX_PROBLEM_TEXT];
    vox_problem_format(problem, text, sizeof text);
    printf("FAILED %s on %s: %s\n", policy, text, vox_last_error());
    fflush(stdout);
    s->failures++;
}

static vox_status plan_algorithm(set *own, size_t index, const vox_algo_info *info,
                                 const vox_problem *problem, vox_options options, vox_plan **plan) {
    options.policy = own->policies[index];
    if (*options.policy && vox_plan_create(own->handle, problem, &options, plan) == VOX_OK)
        return VOX_OK;
    if (!*options.policy) snprintf(own->policies[index], POLICY_TEXT, "%s", info->policy);
    options.policy = info->policy;
    return vox_plan_create(own->handle, problem, &options, plan);
}

static vox_status verify(vox_trial *trial, const vox_plan *plan) {
    vox_verdict verdict = {.struct_size = sizeof verdict};
    const vox_status status = vox_trial_verify(trial, plan, &verdict);
    if (status || verdict.passed) return status;
    return vox_fail(VOX_DEVICE_ERROR, "error %g, bound %g", verdict.error, verdict.bound);
}

static void try_pack(set *own, const vox_problem *problem, const vox_operator *op,
                     vox_options options, vox_trial *trial) {
    const vox_algo_info *info;
    for (size_t i = 0; i < MOST_ALGORITHMS && (info = vox_operator_algo(op, i)); i++) {
        if (!info->available || info->workspace > options.workspace_limit) continue;
        vox_plan *plan = NULL;
        if (plan_algorithm(own, i, info, problem, options, &plan) || (trial && verify(trial, plan)))
            report(own->soak, plan ? vox_plan_info(plan)->policy : info->policy, problem);
        own->soak->cases[problem->pass][i]++;
        vox_plan_destroy(plan);
    }
}

static void try_problem(set *own, const vox_problem *problem, vox_dice *dice) {
    const vox_options options =
        LIMITED(ONE_OF(dice, 0, 64 << 10, 256 << 20, 256 << 20, 256 << 20), .policy = "auto");
    vox_operator *op = NULL;
    vox_trial *trial = NULL;
    const vox_algo_info *chosen;
    vox_status status = vox_operator_create(own->handle, problem, &options, &op);
    if (!status) status = vox_operator_choose(op, &chosen);
    if (!status && !vox_handle_device(own->handle)->described)
        status = vox_trial_create(own->handle, problem, vox_throw(dice), &trial);
    if (status)
        report(own->soak, "auto", problem);
    else
        try_pack(own, problem, op, options, trial);
    own->soak->problems++;
    vox_trial_destroy(trial);
    vox_operator_destroy(op);
}

static void try_set(soak *s, vox_handle *handle, long number) {
    set own = {s, handle};
    vox_dice dice = {(uint64_t)s->seed << 32 | number};
    const uint64_t constants = vox_throw(&dice);
    for (long size = 0; size < s->sizes && time(NULL) < s->end && s->failures < 100; size++) {
        const vox_problem problem =
            vox_draw_problem((vox_pass)(number % 3), constants, vox_throw(&dice), (double)s->terms);
        try_problem(&own, &problem, &dice);
    }
}

/* Each thread has its own handle, since cuDNN serves a handle's threads one at a time. */
static void *work(void *argument) {
    soak *s = argument;
    vox_handle *handle = NULL;
    s->failures += vox_handle_create(s->device, &handle) != VOX_OK;
    for (long number; handle && (number = s->next_set++) < s->sets;)
        if (vox_test_is_mine(number)) try_set(s, handle, number);
    vox_handle_destroy(handle);
    return NULL;
}

static void print_counts(const soak *s, vox_handle *handle) {
    for (vox_pass pass = 0; pass <= VOX_BACKWARD_FILTER; pass++) {
        const vox_problem problem = vox_draw_problem(pass, 0, 0, 1);
        vox_operator *op = NULL;
        ASSERT_OK(vox_operator_create(handle, &problem, &OPTIONS(.policy = "auto"), &op));
        const vox_algo_info *info;
        for (size_t i = 0; i < MOST_ALGORITHMS && (info = vox_operator_algo(op, i)); i++)
            printf("soaked %s %-10s %-28s %ld\n", s->device, vox_pass_words[pass], info->name,
                   (long)s->cases[pass][i]);
        vox_operator_destroy(op);
    }
    printf("soaked %s: %ld problems, %ld failures\n", s->device, (long)s->problems,
           (long)s->failures);
    fflush(stdout);
}

START_TEST(random_problems_agree_with_the_reference) {
    static soak s;
    s.device = _i < 2 ? vox_test_devices[_i] : getenv("VOXDNN_TEST_DEVICE");
    s.seed = vox_test_setting("VOXDNN_TEST_SEED", 1);
    s.sets = vox_test_setting("VOXDNN_TEST_SETS", _i ? 6 : 150);
    s.sizes = vox_test_setting("VOXDNN_TEST_SIZES", 4);
    s.terms = vox_test_setting("VOXDNN_TEST_TERMS", _i ? 20000000 : 200000);
    s.end = time(NULL) + vox_test_setting("VOXDNN_TEST_SECONDS", INT32_MAX);
    const long wanted = vox_test_setting("VOXDNN_TEST_THREADS", sysconf(_SC_NPROCESSORS_ONLN));
    vox_handle *handle = vox_test_handle(s.device);
    pthread_t threads[MOST_THREADS];
    int started = 0;
    for (; started < wanted && started < MOST_THREADS; started++)
        ck_assert(!pthread_create(&threads[started], NULL, work, &s));
    while (started) pthread_join(threads[--started], NULL);
    print_counts(&s, handle);
    vox_handle_destroy(handle);
    ck_assert_int_eq(s.failures, 0);
    ck_assert_int_gt(s.problems, 0);
}
END_TEST

Suite *vox_test_suite(void) {
    Suite *suite = suite_create("soak");
    const char *device = getenv("VOXDNN_TEST_DEVICE");
    if (device && !strncmp(device, "sm_", 3)) /* only compiles, to fill the cache for the GPU */
        tcase_add_loop_test(vox_test_compiler_case(suite, device),
                            random_problems_agree_with_the_reference, 2, 3);
    else
        vox_test_on_both(vox_test_both_cases(suite), random_problems_agree_with_the_reference);
    return suite;
}
