#include "support/test.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cuda/runtime/nvrtc.h"

enum { TIME_LIMIT_SECONDS = 1200 };

TCase *vox_test_case(Suite *suite, const char *name) {
    TCase *tests = tcase_create(name);
    tcase_set_timeout(tests, TIME_LIMIT_SECONDS);
    suite_add_tcase(suite, tests);
    return tests;
}

TCase *vox_test_skipped_case(const char *name, const char *why) {
    static Suite *volatile never_run;
    if (!never_run) never_run = suite_create("skipped");
    printf("SKIPPED %s, %s: %s\n", program_invocation_short_name, name, why);
    fflush(stdout);
    return vox_test_case(never_run, name);
}

/* Asked in a child, since Check forks and CUDA does not survive a fork. */
static bool has_gpu(void) {
    static int answer = -1;
    if (answer >= 0) return answer;
    const pid_t child = fork();
    vox_handle *handle;
    if (!child) _exit(vox_handle_create("cuda", &handle) != VOX_OK);
    int status = 1;
    if (child > 0) waitpid(child, &status, 0);
    answer = !status;
    return answer;
}

TCase *vox_test_gpu_case(Suite *suite, const char *name) {
    const char *device = getenv("VOXDNN_TEST_DEVICE");
    if (device && !strcmp(device, "cpu"))
        return vox_test_skipped_case(name, "VOXDNN_TEST_DEVICE is cpu");
    /* Whoever asks for the GPU wants a failure if it is missing. */
    if (!device && !has_gpu()) return vox_test_skipped_case(name, "no GPU");
    TCase *tests = vox_test_case(suite, name);
    tcase_set_tags(tests, "gpu");
    return tests;
}

const char *const vox_test_devices[2] = {"cpu", "cuda"};

vox_test_cases vox_test_both_cases(Suite *suite) {
    TCase *cpu = vox_test_case(suite, "cpu");
    return (vox_test_cases){cpu, vox_test_gpu_case(suite, "gpu")};
}

void vox_test_on_both(vox_test_cases cases, const TTest *test) {
    tcase_add_loop_test(cases.cpu, test, 0, 1);
    tcase_add_loop_test(cases.gpu, test, 1, 2);
}

TCase *vox_test_compiler_case(Suite *suite, const char *name) {
    const char *refusal = vox_nvrtc_refusal((vox_target){.sm = 80});
    return refusal ? vox_test_skipped_case(name, refusal) : vox_test_case(suite, name);
}

vox_handle *vox_test_handle(const char *device) {
    vox_handle *handle = NULL;
    ASSERT_OK(vox_handle_create(device, &handle));
    return handle;
}

vox_problem vox_test_problem(const char *text) {
    vox_problem problem;
    ck_assert_msg(!vox_problem_parse(text, NULL, &problem), "%s: %s", text, vox_last_error());
    return problem;
}

long vox_test_setting(const char *name, long usual) {
    const char *value = getenv(name);
    return value && *value ? strtol(value, NULL, 10) : usual;
}

void vox_test_add_if_small(TCase *tests, const TTest *test, int turn, const char *problem) {
    vox_problem parsed;
    /* One that does not parse is left for its test to report. */
    if (vox_problem_parse(problem, NULL, &parsed) ||
        vox_problem_flops(&parsed) / 2 <= (double)vox_test_setting("VOXDNN_TEST_TERMS", LONG_MAX))
        tcase_add_loop_test(tests, test, turn, turn + 1);
}

bool vox_test_is_mine(long number) {
    const char *shard = getenv("VOXDNN_TEST_SHARD"), *slash = shard ? strchr(shard, '/') : NULL;
    const long shards = slash ? strtol(slash + 1, NULL, 10) : 1;
    if (shards < 2) return true;
    const long own = vox_test_setting("VOXDNN_TEST_SHARD", 0);
    ck_assert_msg(own >= 0 && own < shards, "VOXDNN_TEST_SHARD: I/N needs 0 <= I < N");
    /* Each round starts one shard further on, so that no shard keeps getting the same kind of item.
     */
    return (number + number / shards) % shards == own;
}
