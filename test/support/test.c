#include "support/test.h"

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
    printf("SKIPPED %s: %s\n", name, why);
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
    if (device || has_gpu()) return vox_test_case(suite, name);
    return vox_test_skipped_case(name, "no GPU");
}

TCase *vox_test_compiler_case(Suite *suite, const char *name) {
    const char *refusal = vox_nvrtc_refusal(80);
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
