/* The voxdnn command, run as a user runs it. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "support/test.h"

#define VOXDNN "'" VOX_BINARY_DIR "/voxdnn' --device cpu "
#define SMALL "c=4,k=4,in=4x5x6,filter=3x3x3"
#define SPELT "n=1," SMALL ",dtype=f32,layout=ncdhw,pass=fwd"
#define WITH_XDG(path) "env -u VOXDNN_CACHE_DIR HOME=/nobody XDG_CACHE_HOME=" path " "
#define TABLE(rows) "printf 'layer\\tproblem\\n" rows "' | " VOXDNN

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
    {TABLE("#1 conv\\t" SMALL) "algos -", 0, "#1 conv: " SPELT},
    {TABLE("\"#2 conv\"\\t" SMALL) "algos -", 0, "#2 conv: " SPELT},
    {TABLE("problem\\t" SMALL) "algos -", 0, "problem: " SPELT},
    {TABLE("\"a\\nb\"\\t" SMALL "\\nc\\tc=4") "algos -", 2, "-:4: k is missing"},
    {TABLE("\"a\\t" SMALL "\\n\"b\"\\t" SMALL) "algos -", 2, "-:2: a quote is not closed"},
    {TABLE("caf\\303\\251\\t" SMALL) "algos -", 0, "caf\u00e9: " SPELT},
    {TABLE("\\233\\302\\233\\342\\200\\256\\177\\t" SMALL) "algos -", 0,
     "\\x9b\\xc2\\x9b\\xe2\\x80\\xae\\x7f: "},
    {VOXDNN "algos " SMALL " --device", 2, "--device: needs a value"},
    {VOXDNN "algos --json=1 " SMALL, 2, "--json=1: takes no value"},
    {VOXDNN "algos --json -xy " SMALL, 2, "-x: is not an option"},
};

START_TEST(exit_codes_and_output) {
    const int exit_code = shell(runs[_i].command);
    ck_assert_msg(exit_code == runs[_i].exit_code && strstr(output, runs[_i].words),
                  "%s exited with %d and printed:\n%.1500s", runs[_i].command, exit_code, output);
}
END_TEST

#define CONTROLS "a\033[2J\a"

static const char *const echoes[] = {
    TABLE(CONTROLS "\\t" SMALL) "algos -",
    TABLE(CONTROLS "\\t" SMALL) "bench -",
    TABLE(CONTROLS "\\t" SMALL) "warm -",
    TABLE("a\\tc=4,k=4,in=5,filter=" CONTROLS) "algos -",
    VOXDNN "algos '" CONTROLS "'",
    VOXDNN "'" CONTROLS "'",
    VOXDNN "'--" CONTROLS "'",
    VOXDNN "info --device '" CONTROLS "'",
    VOXDNN "algos --only '" CONTROLS "' " SMALL,
    VOXDNN "algos --algo '" CONTROLS "' " SMALL,
    VOXDNN "algos --multiplier '" CONTROLS "' " SMALL,
    "VOXDNN_CACHE_DIR='" CONTROLS "' " VOXDNN "info",
    VOXDNN "tuning import '" CONTROLS "'",
    "export VOXDNN_CACHE_DIR=$(mktemp -d); printf '# voxdnn tuning 1\\n" CONTROLS "\\t" CONTROLS
    "\\tlean\\t1\\t-\\t0\\n' | " VOXDNN "tuning import - && " VOXDNN
    "tuning show; rm -r \"$VOXDNN_CACHE_DIR\"",
};

START_TEST(control_characters_are_printed_as_text) {
    shell(echoes[_i]);
    ck_assert_msg(strcasestr(output, "a\\x1b[2J\\x07") && !strpbrk(output, "\033\a"),
                  "command %d printed:\n%.1500s", _i, output);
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
    "\"" SMALL " # naive\";;\\r\\n;;\\r\\n",
    "notes\\tproblem\\n#old\\tc=1,k=1,in=5,filter=3\\n#2 is slow\\n#3\\t" SMALL "\\n",
    "#\\tproblem\\n1\\t" SMALL "\\n",
    "notes\\t\\t\\tproblem\\nfirst of many\\t" SMALL "\\n",
    "\"a\\nnote\",problem\\n\"two\\nlines\",\"" SMALL "\"\\n",
    "c=4,\\302\\240k=4,in=4x5x6,filter = 3\\nproblem\\n",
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
    tcase_add_loop_test(tests, control_characters_are_printed_as_text, 0, COUNT(echoes));
    return suite;
}
