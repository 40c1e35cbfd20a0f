/* The voxdnn command, run as a user runs it. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "support/test.h"

#define VOXDNN "'" VOX_BINARY_DIR "/voxdnn' --device cpu "
#define SMALL "c=4,k=4,in=4x5x6,filter=3x3x3"
#define SPELT "n=1," SMALL ",dtype=f32,layout=ncdhw,pass=fwd"
#define WITH_XDG(path) "env -u VOXDNN_CACHE_DIR HOME=/nobody XDG_CACHE_HOME=" path " "

static char output[1 << 16];

static int shell(const char *command) {
    char line[4096];
    snprintf(line, sizeof line, "{ %s; } 2>&1", command);
    FILE *pipe = popen(line, "r");
    ck_assert_ptr_nonnull(pipe);
    output[fread(output, 1, sizeof output - 1, pipe)] = 0;
    return WEXITSTATUS(pclose(pipe));
}

static const struct {
    const char *command;
    int exit_code;
    const char *words;
} runs[] = {
    {VOXDNN "--help", 0, "usage: voxdnn"},
    {VOXDNN "info", 0, "device: "},
    {VOXDNN "info --json", 0, "\"device\": "},
    {WITH_XDG("/xdg") VOXDNN "info", 0, "cache: /xdg/voxdnn"},
    {WITH_XDG("xdg") VOXDNN "info", 0, "cache: /nobody/.cache/voxdnn"},
    {VOXDNN "algos " SMALL, 0, "algorithm (* the pick)"},
    {VOXDNN "algos --json " SMALL, 0, "{\"problem\": \"" SPELT "\", \"chosen\": \""},
    {VOXDNN "algos --json --set k=2 --set k=3 " SMALL, 0, "\n{\"problem\": \"n=1,c=4,k=3,"},
    {VOXDNN "profile " SMALL, 0, "####################"},
    {VOXDNN "profile --variants --json " SMALL, 0, "\"passed\": true"},
    {VOXDNN "bench --json --packed --algo naive " SMALL, 0,
     "\"dtype\": \"f32\", \"layout\": \"ncdhw\", \"pass\": \"fwd\", \"algo\": \"naive\", "
     "\"workspace\": 0, \"us\": "},
    {VOXDNN "check --set pass=bwd_data --workspace-limit 0 " SMALL, 0, " ok "},
    {VOXDNN "warm --all " SMALL, 0, " naive"},
    {"VOXDNN_ALGO=naive " VOXDNN "algos --json " SMALL, 0, "\"chosen\": \"naive\""},
    {"VOXDNN_LOG=1 " VOXDNN "bench " SMALL " 2>&1 >/dev/null | " VOXDNN "algos -", 0, SPELT},
    {VOXDNN "algos --only wan21.up3 '" VOX_SOURCE_DIR "/bench/layers.tsv'", 0, "wan21.up3: n=1"},
    {VOXDNN "algos --json --require nonlocal,naive " SMALL, 1, "\"chosen\": null"},
    {VOXDNN "bench --algo group " SMALL, 1, "group"},
    {VOXDNN "algos --device sm_90 --json " SMALL " >/dev/full", 1, "cannot write"},
    {VOXDNN, 2, "usage: voxdnn"},
    {VOXDNN "tune " SMALL, 2, "tune: not one of"},
    {VOXDNN "algos", 2, "needs a problem or a file"},
    {VOXDNN "algos --fast " SMALL, 2, "--fast"},
    {VOXDNN "algos --algo nave " SMALL, 2, "nave"},
    {VOXDNN "algos --forbid slow " SMALL, 2, "slow"},
    {VOXDNN "algos --workspace-limit lots " SMALL, 2, "--workspace-limit"},
    {VOXDNN "algos --device tpu " SMALL, 2, "tpu"},
    {VOXDNN "bench --device sm_90 " SMALL, 2, "only described"},
    {VOXDNN "algos --set strid=2 " SMALL, 2, "unknown key \"strid\""},
    {VOXDNN "algos --only nothing " SMALL, 2, "no problem matches"},
    {VOXDNN "algos --multiplier /dev/null " SMALL, 2, "4^M bytes"},
    {VOXDNN "algos absent.tsv", 2, "absent.tsv: No such file"},
    {VOXDNN "algos /dev/null", 2, "holds no problem"},
    {VOXDNN "algos /dev/zero", 2, "at most 16 MiB"},
    {"printf '" SMALL "\\nc=4\\n' | " VOXDNN "algos -", 2, "-:2: k is missing"},
    {"printf '%20000s" SMALL "' | " VOXDNN "algos -", 2, "at most 16383 bytes"},
    {"printf 'layer,problem\\na," SMALL "' | " VOXDNN "algos -", 2, "double quotes"},
};

START_TEST(exit_codes_and_output) {
    const int exit_code = shell(runs[_i].command);
    ck_assert_msg(exit_code == runs[_i].exit_code && strstr(output, runs[_i].words),
                  "%s exited with %d and printed:\n%.1500s", runs[_i].command, exit_code, output);
}
END_TEST

/* As printf's formats. */
static const char *const saved_files[] = {
    SMALL,
    "\\357\\273\\277" SMALL "\\r\\n\\r\\n",
    "# layers\\n\\n  C=4, K=4, In=4X5X6, Filter=3x3x3  # first\\n",
    "layer\\tproblem\\r\\n\\t" SMALL "\\r\\n\\t\\r\\n",
    "My layers\\n\\nNotes;Problem\\rfirst;" SMALL "\\r",
    "\"notes\",\"problem\"\\n\"a, \"\"b\"\"\",\"" SMALL "\"\\n,\\n",
};

START_TEST(files_as_people_save_them_read_like_clean_ones) {
    static char clean[sizeof output];
    ck_assert_int_eq(shell(VOXDNN "algos --json " SMALL), 0);
    memcpy(clean, output, sizeof output);
    char command[1024];
    snprintf(command, sizeof command, "printf '%s' | %s algos --json -", saved_files[_i], VOXDNN);
    ck_assert_msg(!shell(command) && !strcmp(output, clean), "%s printed:\n%.1500s", command,
                  output);
}
END_TEST

Suite *vox_test_suite(void) {
    Suite *suite = suite_create("command");
    TCase *tests = vox_test_case(suite, "cpu");
    tcase_add_loop_test(tests, exit_codes_and_output, 0, COUNT(runs));
    tcase_add_loop_test(tests, files_as_people_save_them_read_like_clean_ones, 0,
                        COUNT(saved_files));
    return suite;
}
