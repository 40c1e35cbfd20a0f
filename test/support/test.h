/* What every test program shares. The program defines vox_test_suite, and main.c runs it. */
#ifndef VOX_TEST_SUPPORT_TEST_H
#define VOX_TEST_SUPPORT_TEST_H

#include <check.h>
#include <stdbool.h>
#include <string.h>

#include "voxdnn/voxdnn.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array))) // NOLINT(bugprone-sizeof-expression)

/* The call succeeds; or it fails with that status and a message that holds `words`. */
#define ASSERT_OK(call) ck_assert_msg((call) == VOX_OK, "%s: %s", #call, vox_last_error())
#define ASSERT_FAILS(call, status, words)                                                          \
    ck_assert_msg((call) == (status) && strstr(vox_last_error(), words),                           \
                  "%s should fail with \"%s\"; the message is \"%s\"", #call, words,               \
                  vox_last_error())

Suite *vox_test_suite(void);

/* Adds a test case, with a time limit that a busy machine does not reach. */
TCase *vox_test_case(Suite *suite, const char *name);

/* The same, for tests that need a GPU. If there is none, or `VOXDNN_TEST_DEVICE` is cpu, says so
 * and returns a case that is never run. */
TCase *vox_test_gpu_case(Suite *suite, const char *name);

/* The same, for tests that need NVRTC but no GPU. */
TCase *vox_test_compiler_case(Suite *suite, const char *name);

/* For a test that runs on both devices: it opens vox_test_devices[_i]. */
typedef struct vox_test_cases {
    TCase *cpu, *gpu;
} vox_test_cases;
extern const char *const vox_test_devices[2];
vox_test_cases vox_test_both_cases(Suite *suite);
void vox_test_on_both(vox_test_cases cases, const TTest *test);

/* Says that `name` is skipped and why, and returns a case that is never run. */
TCase *vox_test_skipped_case(const char *name, const char *why);

/* These fail the test if the library refuses. */
vox_handle *vox_test_handle(const char *device);
vox_problem vox_test_problem(const char *text);

/* An integer from the environment, or `usual`. */
long vox_test_setting(const char *name, long usual);

/* Adds one turn of a loop test, unless its problem has more multiply-adds than VOXDNN_TEST_TERMS.
 */
void vox_test_add_if_small(TCase *tests, const TTest *test, int turn, const char *problem);

/* True if work item `number` falls to this process, by VOXDNN_TEST_SHARD=I/N. */
bool vox_test_is_mine(long number);

#endif
