/* The harness fails if its settings leave it nothing to examine, in shards too. */
#include <stdio.h>
#include <sys/wait.h>

#include "support/test.h"

#define SET(setting) " VOXDNN_TEST_" setting
#define ONE_TURN SET("ALGO=direct") SET("PASS=fwd")

static const struct {
    const char *settings;
    int status;
    const char *words;
} runs[] = {
    {ONE_TURN, 0, "problems cpu 1"},
    {ONE_TURN SET("SHARD=1/2"), 0, "problems cpu 0"}, /* the other shard has all the work */
    {ONE_TURN SET("SHARD=2/2"), 1, "0 <= I < N"},
    {ONE_TURN SET("SHARD=0/2") SET("SECONDS=0"), 1, "no problem was examined"},
    {SET("ALGO=misspelt"), 1, "select nothing"},
    {SET("ALGO=misspelt") SET("SHARD=0/2"), 1, "select nothing"},
    {SET("PASS=misspelt") SET("SHARD=1/2"), 1, "select nothing"},
    {SET("PROBLEMS=/dev/null"), 1, "select nothing"},
    {SET("PROBLEMS=/dev/null") SET("SHARD=0/2"), 1, "select nothing"},
};

START_TEST(a_run_of_nothing_fails) {
    char command[1024], output[8192];
    snprintf(command, sizeof command, "env -i%s%s '%s/test/test_harness'",
             SET("DEVICE=cpu") SET("SETS=1") SET("SIZES=1") SET("TERMS=1000"), runs[_i].settings,
             VOX_BINARY_DIR);
    FILE *harness = popen(command, "r"); // NOLINT(cert-env33-c)
    ck_assert_ptr_nonnull(harness);
    output[fread(output, 1, sizeof output - 1, harness)] = 0;
    const int status = pclose(harness);
    ck_assert_msg(WIFEXITED(status) && WEXITSTATUS(status) == runs[_i].status &&
                      strstr(output, runs[_i].words),
                  "%s gives status %d and: %.1000s", command, status, output);
}
END_TEST

Suite *vox_test_suite(void) {
    Suite *suite = suite_create("selection");
    tcase_add_loop_test(vox_test_case(suite, "harness"), a_run_of_nothing_fails, 0, COUNT(runs));
    return suite;
}
