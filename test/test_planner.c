/* The heuristic, policies, the environment, the plan cache and the checks before a run. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/examine.h"
#include "support/mock.h"
#include "voxdnn/algorithm.h"

static vox_handle *handle;

static void open_handle(void) { handle = vox_mock_handle(); }
static void close_handle(void) { vox_handle_destroy(handle); }

static void reopen_with(const char *variable, const char *value) {
    setenv(variable, value, 1);
    close_handle();
    open_handle();
}

static vox_plan *plan_of(const char *text, const char *policy) {
    const vox_problem problem = vox_test_problem(text);
    vox_plan *plan;
    ASSERT_OK(vox_plan_create(handle, &problem, &OPTIONS(.policy = policy), &plan));
    return plan;
}

enum { BATCHY = VOX_ACCURACY_DEPEND_ON_BATCH, ROUGH = VOX_REDUCED_PRECISION };

START_TEST(the_pick_is_the_cheapest_that_qualifies) {
    const struct {
        const char *problem;
        vox_options options;
        const char *pick;
    } cases[] = {
        {DENSE, OPTIONS(), "roomy[large]"},
        {DENSE, LIMITED(5000), "roomy[large]"},
        {DENSE, LIMITED(4999), "batchy"},
        {DENSE, LIMITED(4999, .forbid = BATCHY), "roomy[small]"},
        {DENSE, LIMITED(0, .forbid = BATCHY), "lean"},
        {DENSE, OPTIONS(.allow = VOX_REPRODUCIBLE), "racy"},
        {DENSE, OPTIONS(.allow = ROUGH), "roomy[rough]"},
        {DENSE, OPTIONS(.require = ROUGH), "roomy[rough]"},
        {DENSE, OPTIONS(.require = VOX_NAIVE), "naive"},
        {DENSE ",bias=yes", OPTIONS(), "lean"},
        {DENSE ",pass=bwd_filter", OPTIONS(), "naive"},
        {GROUPED, OPTIONS(), "group/roomy[large]"},
        {GROUPED, LIMITED(0, .forbid = BATCHY), "group/lean"},
        {GROUPED, OPTIONS(.require = ROUGH), "group/roomy[rough]"},
        {DENSE, OPTIONS(.policy = "racy"), "racy"},
        {DENSE, OPTIONS(.policy = "roomy"), "roomy[large]"},
        {DENSE, LIMITED(0, .policy = "roomy"), "roomy[rough]"},
        {DENSE, OPTIONS(.policy = " roomy [small] , lean"), "roomy[small]"},
        {DENSE, OPTIONS(.policy = "cudnn_graph,group,lean,auto"), "lean"},
        {DENSE, OPTIONS(.policy = "group,auto"), "roomy[large]"},
        {DENSE, OPTIONS(.policy = "-roomy,-batchy"), "lean"},
        {GROUPED, OPTIONS(.policy = "group"), "group/roomy[large]"},
        {GROUPED, OPTIONS(.policy = "group/racy"), "group/racy"},
        {GROUPED, OPTIONS(.policy = "group/auto,-roomy"), "group/batchy"},
        {"n=2," GROUPED, OPTIONS(.policy = "split/(group/lean)"), "split[samples]/group/lean"},
        {"n=0," DENSE, OPTIONS(.policy = "lean", .forbid = VOX_NAIVE), "naive"},
        {"n=4," DENSE, OPTIONS(), "batchy"},
        {"n=4," DENSE, OPTIONS(.shared_batch = 1), "roomy[large]"},
        {DENSE, OPTIONS(.shared_batch = 8), "batchy"},
        {"n=4," DENSE, LIMITED(0, .batch_invariant = 1), "lean"},
    };
    for (int i = 0; i < COUNT(cases); i++)
        ck_assert_str_eq(vox_pick(handle, cases[i].problem, cases[i].options), cases[i].pick);
}
END_TEST

START_TEST(failures_name_their_cause) {
    const struct {
        const char *problem;
        vox_options options;
        const char *words;
    } cases[] = {
        {GROUPED, OPTIONS(.policy = "lean"), "lean: needs one group"},
        {DENSE ",bias=yes", OPTIONS(.policy = "racy"), "racy: takes no scale, bias"},
        {DENSE, OPTIONS(.policy = "racy", .require = VOX_REPRODUCIBLE), "lacks the required"},
        {DENSE, OPTIONS(.policy = "roomy[rough]", .forbid = ROUGH), "attribute reduced_precision"},
        {DENSE, LIMITED(9, .policy = "roomy", .forbid = ROUGH), "would do is 1000 bytes"},
        {GROUPED, LIMITED(9, .policy = "group/roomy[large]"), "would do is 5000 bytes"},
        {GROUPED ",bias=yes", OPTIONS(.policy = "group/racy"), "its child racy: takes no"},
        {DENSE, OPTIONS(.policy = "roomy[huge]"), "has no variant huge"},
        {DENSE, OPTIONS(.policy = "lean/naive"), "with those children"},
        {DENSE, OPTIONS(.policy = "turned"), "turned: is not in this device's pack"},
        {DENSE, OPTIONS(.require = VOX_NONLOCAL), "lean: lacks the required attribute nonlocal"},
        {DENSE, OPTIONS(.policy = "auto,laen"), "unknown algorithm 'laen'"},
        {DENSE, OPTIONS(.policy = "-laen"), "unknown algorithm 'laen'"},
        {DENSE, OPTIONS(.policy = "roomy[small"), "expected ']' at character 12"},
        {DENSE, OPTIONS(.policy = "lean,,auto"), "expected an algorithm's name"},
        {DENSE, OPTIONS(.policy = "group/(lean;lean"), "expected ';' or ')'"},
        {DENSE, OPTIONS(.policy = "a/b/c/d/e/f"), "at most four nested wrappers"},
        {DENSE, OPTIONS(.require = ROUGH, .forbid = ROUGH), "both name reduced_precision"},
        {DENSE, OPTIONS(.forbid = 1 << 20), "not a vox_attribute"},
        {DENSE, OPTIONS(.shared_batch = -1), "shared_batch"},
        {DENSE, {0}, "options: struct_size is 0"},
    };
    for (int i = 0; i < COUNT(cases); i++)
        ASSERT_HOLDS(vox_pick(handle, cases[i].problem, cases[i].options), cases[i].words);
}
END_TEST

START_TEST(an_operator_lists_the_whole_pack) {
    const vox_problem problem = vox_test_problem(DENSE);
    vox_operator *op;
    ASSERT_OK(vox_operator_create(handle, &problem, &LIMITED(2000, .policy = "-batchy"), &op));
    const vox_algo_info *chosen, *racy = vox_operator_find(op, "racy");
    ASSERT_OK(vox_operator_choose(op, &chosen));
    ck_assert_str_eq(chosen->policy, "roomy[small]");
    ck_assert_str_eq(vox_operator_find(op, "roomy")->policy, "roomy[small]");
    ck_assert(racy->available && !racy->qualifies);
    ASSERT_HOLDS(vox_operator_find(op, "batchy")->reason, "excluded");
    ck_assert(!vox_operator_find(op, "group")->available && !vox_operator_find(op, "turned"));
    ck_assert_str_eq(vox_operator_find_cudnn(op, 5)->name, "sleepy");
    ck_assert(!vox_operator_find_cudnn(op, 0));
    ck_assert(vox_operator_algo(op, 8) && !vox_operator_algo(op, 9));
    ck_assert(vox_operator_variant(op, 10) && !vox_operator_variant(op, 11));
    vox_operator_destroy(op);
}
END_TEST

START_TEST(a_wrapper_has_its_childs_attributes) {
    vox_plan *racy = plan_of(GROUPED, "group/racy"), *batchy = plan_of(GROUPED, "group/batchy");
    ck_assert_uint_eq(vox_plan_info(racy)->attributes, 0);
    ck_assert_uint_eq(vox_plan_info(batchy)->attributes, VOX_REPRODUCIBLE | BATCHY);
    vox_plan_destroy(racy);
    vox_plan_destroy(batchy);
}
END_TEST

START_TEST(a_slow_library_is_loaded_only_if_it_can_win) {
    vox_pick(handle, DENSE, OPTIONS());
    vox_pick(handle, "n=2," DENSE, OPTIONS());
    vox_pick(handle, DENSE, OPTIONS(.policy = "naive"));
    ck_assert_int_eq(vox_mock_counts.sleepy_loads, 0);
    ck_assert_str_eq(vox_pick(handle, DENSE, OPTIONS(.policy = "-lean,-roomy,-batchy")), "sleepy");
}
END_TEST

static int greedy_questions;

static void offer_greedy(vox_query *query, const vox_problem *problem) {
    greedy_questions++;
    const size_t workspace = 1024 * (size_t)problem->operand[VOX_X].size[0];
    vox_offer(query, &(vox_variant){"", VOX_REPRODUCIBLE, workspace, .seconds = 1e-3});
}

static vox_status run_greedy(const vox_plan *plan, const void *state, const vox_buffers *buffers,
                             void *stream) {
    (void)plan, (void)state, (void)buffers, (void)stream;
    ck_abort_msg("this algorithm is only planned");
}

START_TEST(pieces_are_offered_only_to_an_algorithm_that_the_whole_hindered) {
    static const vox_algorithm greedy = {sizeof greedy, "greedy", 1 << VOX_FORWARD,
                                         .offer = offer_greedy, .run = run_greedy};
    static const char others[] = "-lean,-roomy,-racy,-batchy,-broken,-sleepy";
    ASSERT_OK(vox_register_algorithm(handle, &greedy));
    ck_assert_str_eq(vox_pick(handle, DENSE ",n=4", OPTIONS(.policy = others)), "greedy");
    ck_assert_int_eq(greedy_questions, 1);
    ck_assert_str_eq(vox_pick(handle, DENSE ",n=4", LIMITED(1024, .policy = others)),
                     "split[samples]/greedy");
}
END_TEST

START_TEST(the_environment_steers_what_the_options_leave_open) {
    reopen_with("VOXDNN_ALGO", "lean");
    ck_assert_str_eq(vox_pick(handle, DENSE, OPTIONS()), "lean");
    ck_assert_str_eq(vox_pick(handle, DENSE, OPTIONS(.policy = "auto")), "roomy[large]");
    reopen_with("VOXDNN_ALGO_BWD_DATA", "turned/nothing");
    ck_assert_str_eq(vox_pick(handle, DENSE, OPTIONS()), "lean");
    ASSERT_HOLDS(vox_pick(handle, DENSE ",pass=bwd_data", OPTIONS()), "BWD_DATA: unknown");
    reopen_with("VOXDNN_WORKSPACE_LIMIT", "1KiB");
    ck_assert_str_eq(vox_pick(handle, DENSE, OPTIONS(.policy = "roomy")), "roomy[small]");
    vox_handle *none;
    setenv("VOXDNN_STRATEGY", "fastest", 1);
    ASSERT_FAILS(vox_handle_create("cpu", &none), VOX_BAD_ARGUMENT, "VOXDNN_STRATEGY");
    setenv("VOXDNN_WORKSPACE_LIMIT", "-1", 1);
    ASSERT_FAILS(vox_handle_create("cpu", &none), VOX_BAD_ARGUMENT, "VOXDNN_WORKSPACE_LIMIT");
}
END_TEST

START_TEST(the_log_has_a_line_for_each_new_plan) {
    reopen_with("VOXDNN_LOG", "1");
    FILE *log = tmpfile();
    ck_assert(log && dup2(fileno(log), STDERR_FILENO) >= 0);
    vox_pick(handle, DENSE, OPTIONS());
    vox_pick(handle, DENSE, OPTIONS());
    char text[256] = "";
    ck_assert(pread(fileno(log), text, sizeof text - 1, 0) > 0);
    ck_assert_str_eq(text, "n=1," DENSE ",dtype=f32,layout=ncdhw,pass=fwd # roomy[large]\n");
    fclose(log);
}
END_TEST

static void offer_everything(vox_query *query, const vox_problem *problem) {
    vox_offer(query, &(vox_variant){.attributes = VOX_REPRODUCIBLE,
                                    .child_count = 1,
                                    .children = problem,
                                    .child_runs = 0.5});
}

static vox_status run_child(const vox_plan *plan, const void *state, const vox_buffers *buffers,
                            void *stream) {
    (void)state;
    return vox_run_child(plan, 0, buffers->operand, buffers, stream);
}

START_TEST(plans_are_remembered_until_the_pack_changes) {
    vox_plan *first = plan_of(DENSE, NULL), *second = plan_of(DENSE, NULL);
    ck_assert_ptr_eq(first, second);
    vox_plan_destroy(second);
    static const vox_algorithm again = {sizeof again, "again", 1, .offer = offer_everything,
                                        .run = run_child};
    ASSERT_OK(vox_register_algorithm(handle, &again));
    ck_assert_str_eq(vox_pick(handle, DENSE, OPTIONS()), "again/roomy[large]");
    ASSERT_FAILS(vox_register_algorithm(handle, &again), VOX_BAD_ARGUMENT, "already has 'again'");
    ASSERT_FAILS(vox_register_algorithm(handle, &(vox_algorithm){sizeof again, "A b"}),
                 VOX_BAD_ARGUMENT, "name");
    close_handle();
    open_handle();
    vox_examinee orphan = {first};
    ck_assert_msg(!vox_examine(handle, &orphan, 1, 1), "%s", orphan.fault);
    vox_plan_destroy(first);
}
END_TEST

static _Alignas(VOX_WORKSPACE_ALIGNMENT) float memory[5][2048];

static vox_buffers good_buffers(void) {
    return (vox_buffers){sizeof(vox_buffers), {memory[0], memory[1], memory[2]}, memory[3], 5000};
}

START_TEST(bad_buffers_are_refused_and_nothing_is_written) {
    vox_plan *plan = plan_of(DENSE, NULL);
    const char *const words[] = {"w: is NULL",    "x: is misaligned",      "has 4999 bytes",
                                 "y: is written", "workspace: is written", "bias: has a pointer",
                                 "struct_size",   "workspace: is misalig"};
    vox_buffers bad[COUNT(words)];
    for (int i = 0; i < COUNT(bad); i++) bad[i] = good_buffers();
    bad[0].operand[VOX_W] = NULL;
    bad[1].operand[VOX_X] = &memory[0][1];
    bad[2].workspace_size--;
    bad[3].operand[VOX_X] = &memory[2][4];
    bad[4].workspace = memory[0];
    bad[5].operand[VOX_BIAS] = memory[4];
    bad[6].struct_size = 0;
    bad[7].workspace = &memory[3][4];
    memory[2][0] = 7;
    for (int i = 0; i < COUNT(bad); i++)
        ASSERT_FAILS(vox_plan_run(plan, &bad[i], NULL), VOX_BAD_ARGUMENT, words[i]);
    ck_assert(memory[2][0] == 7 && vox_mock_counts.packs == 0);
    vox_plan_destroy(plan);
}
END_TEST

START_TEST(a_filter_packed_beforehand_is_not_packed_again) {
    vox_plan *plan = plan_of(DENSE ",pass=bwd_data", "turned/roomy[large]");
    vox_buffers buffers = good_buffers();
    ASSERT_OK(vox_plan_run(plan, &buffers, NULL));
    ck_assert_int_eq(vox_mock_counts.packs, 1);
    ASSERT_FAILS(vox_plan_pack_filter(plan, memory[1], memory[4], 1, NULL), VOX_BAD_ARGUMENT,
                 "packed: has 1 bytes");
    ASSERT_OK(vox_plan_pack_filter(plan, memory[1], memory[4], vox_plan_packed_size(plan), NULL));
    buffers.packed_filter = memory[4];
    ASSERT_OK(vox_plan_run(plan, &buffers, NULL));
    ck_assert_int_eq(vox_mock_counts.packs, 2);
    vox_plan_destroy(plan);
}
END_TEST

START_TEST(byte_counts_and_attributes_parse) {
    size_t bytes;
    uint32_t attributes;
    ck_assert(!vox_bytes_parse("64MiB", &bytes) && bytes == 64 << 20);
    ck_assert(!vox_bytes_parse("2 gb", &bytes) && bytes == 2000000000);
    ASSERT_FAILS(vox_bytes_parse("1.5GiB", &bytes), VOX_BAD_ARGUMENT, "not a whole byte count");
    ASSERT_FAILS(vox_bytes_parse("99999999999GiB", &bytes), VOX_BAD_ARGUMENT, "overflows");
    ASSERT_OK(vox_attributes_parse("naive, Nonlocal", &attributes));
    ck_assert_uint_eq(attributes, VOX_NAIVE | VOX_NONLOCAL);
    ASSERT_FAILS(vox_attributes_parse("naiv", &attributes), VOX_BAD_ARGUMENT, "'naiv' is none");
}
END_TEST

Suite *vox_test_suite(void) {
    Suite *suite = suite_create("planner");
    TCase *tests = vox_test_case(suite, "planner");
    tcase_add_checked_fixture(tests, open_handle, close_handle);
    tcase_add_test(tests, the_pick_is_the_cheapest_that_qualifies);
    tcase_add_test(tests, failures_name_their_cause);
    tcase_add_test(tests, an_operator_lists_the_whole_pack);
    tcase_add_test(tests, a_wrapper_has_its_childs_attributes);
    tcase_add_test(tests, pieces_are_offered_only_to_an_algorithm_that_the_whole_hindered);
    tcase_add_test(tests, a_slow_library_is_loaded_only_if_it_can_win);
    tcase_add_test(tests, the_environment_steers_what_the_options_leave_open);
    tcase_add_test(tests, the_log_has_a_line_for_each_new_plan);
    tcase_add_test(tests, plans_are_remembered_until_the_pack_changes);
    tcase_add_test(tests, bad_buffers_are_refused_and_nothing_is_written);
    tcase_add_test(tests, a_filter_packed_beforehand_is_not_packed_again);
    tcase_add_test(tests, byte_counts_and_attributes_parse);
    return suite;
}
