/* What any caller may count on: NULL is an error, structs may grow, and the log is a problem file.
 */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/mock.h"
#include "voxdnn/algorithm.h"
#include "voxdnn/cuda.h"

static const char LAYER[] = "c=16,k=16,in=8x8x8,filter=3x3x3";

START_TEST(helpers_take_null) {
    char text[8] = "stale";
    size_t origin = 1;
    const vox_problem problem = vox_test_problem(LAYER);
    ck_assert_int_eq(vox_tensor_dense(VOX_F32, VOX_NCDHW, NULL).dtype, VOX_ABSENT);
    ck_assert_int_eq(vox_tensor_elements(NULL), 0);
    ck_assert(vox_operand_span(NULL, VOX_X, &origin) == 0 && origin == 0);
    ck_assert_int_eq(vox_problem_output(NULL), VOX_Y);
    ck_assert(vox_problem_flops(NULL) == 0);
    ck_assert(vox_problem_format(NULL, text, sizeof text) == 0 && !text[0]);
    ck_assert_uint_gt(vox_problem_format(&problem, NULL, sizeof text), sizeof LAYER);
    ck_assert_int_lt(vox_signal_dense(VOX_COLUMN_MAJOR, 2, NULL).rank, 0);
    ck_assert(!vox_multiplier_bits(NULL) && !vox_multiplier_name(NULL));
    ck_assert(!vox_multiplier_to_bytes(NULL, NULL, 8) && vox_multiplier_product(NULL, 3, 5) == 15);
    ck_assert(!vox_plan_info(NULL) && !vox_plan_problem(NULL) && !vox_plan_handle(NULL));
    ck_assert(!vox_plan_packed_size(NULL) && !vox_handle_device(NULL) && !vox_query_handle(NULL));
    ck_assert(!vox_operator_algo(NULL, 0) && !vox_operator_variant(NULL, 0));
    ck_assert(!vox_operator_find(NULL, NULL) && !vox_operator_find_cudnn(NULL, 0));
    ck_assert(!vox_signal_plan_workspace(NULL) && !vox_signal_plan_stage(NULL, 0));
    ck_assert(vox_handle_describe(NULL, NULL, 8) > 0 && vox_query_bound(NULL) > 0);
    vox_offer(NULL, NULL);
    vox_refuse(NULL, "no");
    vox_free(NULL, NULL);
}
END_TEST

/* Each pointer in turn, with the others sound. */
START_TEST(calls_refuse_null) {
    vox_handle *h = vox_test_handle("cpu");
    vox_problem p = vox_test_problem(LAYER);
    vox_plan *plan, *other;
    vox_operator *op;
    vox_trial *trial, *no_trial;
    vox_signal_plan *filter;
    const vox_multiplier *m;
    int64_t size[VOX_SIGNAL_RANK];
    void *memory;
    ASSERT_OK(vox_plan_create(h, &p, NULL, &plan));
    ASSERT_OK(vox_trial_create(h, &p, 1, &trial));
    const vox_status statuses[] = {
        vox_handle_create("cpu", NULL),
        vox_allocate(NULL, 1, &memory),
        vox_allocate(h, 1, NULL),
        vox_copy(NULL, size, size, 1),
        vox_copy(h, NULL, size, 1),
        vox_copy(h, size, NULL, 1),
        vox_synchronize(NULL, NULL),
        vox_cpu_set_threads(NULL, 1),
        vox_cpu_set_parallel_for(NULL, NULL, NULL),
        vox_cuda_add_library_folder(NULL),
        vox_problem_y_size(NULL, size),
        vox_problem_y_size(&p, NULL),
        vox_problem_transpose(NULL, NULL, VOX_F32, VOX_NCDHW),
        vox_problem_validate(NULL),
        vox_problem_parse(NULL, NULL, &p),
        vox_problem_parse(LAYER, NULL, NULL),
        vox_operator_create(NULL, &p, NULL, &op),
        vox_operator_create(h, NULL, NULL, &op),
        vox_operator_create(h, &p, NULL, NULL),
        vox_operator_choose(NULL, NULL),
        vox_attributes_parse(NULL, NULL),
        vox_attributes_parse("naive", NULL),
        vox_bytes_parse(NULL, (size_t[]){0}),
        vox_bytes_parse("1", NULL),
        vox_plan_create(NULL, &p, NULL, &other),
        vox_plan_create(h, NULL, NULL, &other),
        vox_plan_create(h, &p, NULL, NULL),
        vox_plan_run(NULL, NULL, NULL),
        vox_plan_run(plan, NULL, NULL),
        vox_plan_pack_filter(NULL, NULL, NULL, 0, NULL),
        vox_register_algorithm(NULL, NULL),
        vox_register_algorithm(h, NULL),
        vox_run_child(NULL, 0, NULL, NULL, NULL),
        vox_run_child(plan, 0, NULL, NULL, NULL),
        vox_trial_create(NULL, &p, 1, &no_trial),
        vox_trial_create(h, NULL, 1, &no_trial),
        vox_trial_create(h, &p, 1, NULL),
        vox_trial_verify(NULL, plan, &(vox_verdict){0}),
        vox_trial_verify(trial, NULL, &(vox_verdict){0}),
        vox_trial_verify(trial, plan, NULL),
        vox_trial_time(NULL, plan, 0, (double[]){0}),
        vox_trial_time(trial, NULL, 0, (double[]){0}),
        vox_trial_time(trial, plan, 0, NULL),
        vox_tune(NULL, &p, NULL),
        vox_tune(h, NULL, NULL),
        vox_tuning_export(NULL),
        vox_tuning_import(NULL, 1, NULL),
        vox_signal_y_size(NULL, size),
        vox_signal_plan_create(h, NULL, NULL, &filter),
        vox_signal_plan_create(NULL, NULL, NULL, &filter),
        vox_signal_run(NULL, NULL, NULL),
        vox_multiplier_generate(VOX_MULTIPLIER_MITCHELL, 7, NULL),
        vox_multiplier_from_function(7, NULL, NULL, &m),
        vox_multiplier_from_bytes(NULL, 4, &m),
        vox_multiplier_load(NULL, &m),
        vox_multiplier_save(NULL, "unused"),
        vox_multiplier_find(NULL, &m),
        vox_multiplier_find("mitchell_7", NULL),
    };
    for (int i = 0; i < COUNT(statuses); i++)
        ck_assert_msg(statuses[i] == VOX_BAD_ARGUMENT, "call %d gives status %d", i, statuses[i]);
    vox_trial_destroy(trial);
    vox_plan_destroy(plan);
    vox_handle_destroy(h);
}
END_TEST

START_TEST(zeroed_options_are_the_defaults) {
    vox_handle *handle = vox_mock_handle();
    vox_options options = {.struct_size = sizeof options};
    ck_assert_str_eq(vox_pick(handle, DENSE, options), "roomy[large]");
    options.workspace_limit = 1000;
    ck_assert_str_eq(vox_pick(handle, DENSE, options), "batchy");
    options = vox_options_default();
    options.workspace_limit = 0;
    ck_assert_str_eq(vox_pick(handle, DENSE, options), "batchy");
    vox_handle_destroy(handle);
}
END_TEST

/* What a header that ends the struct at `field` would give. The rest is not to be read. */
#define CUT(value, field) cut(&(value), offsetof(__typeof__(value), field), sizeof(value))

static void cut(void *value, uint32_t size, size_t whole) {
    memset((char *)value + size, 0xa5, whole - size);
    memcpy(value, &size, sizeof size);
}

static void offer_quickly(vox_query *query, const vox_problem *problem) {
    (void)problem;
    vox_offer(query, &(vox_variant){.attributes = VOX_REPRODUCIBLE});
}

static vox_status write_seven(const vox_plan *plan, const void *state, const vox_buffers *buffers,
                              void *stream) {
    (void)plan, (void)state, (void)stream;
    *(float *)buffers->operand[VOX_Y] = buffers->packed_filter ? 0 : 7;
    return VOX_OK;
}

static vox_status fail_to_compile(vox_plan *plan, const vox_variant *variant, void *state) {
    (void)plan, (void)variant, (void)state;
    return vox_fail(VOX_DEVICE_ERROR, "cannot compile:\nline 3");
}

static const vox_algorithm quick = {sizeof quick, "quick", 1 << VOX_FORWARD, .offer = offer_quickly,
                                    .run = write_seven};

START_TEST(structs_of_an_earlier_header_get_the_defaults) {
    vox_handle *handle = vox_test_handle("cpu");
    _Alignas(16) float x[1] = {2}, w[1] = {3}, y[1] = {0};
    vox_algorithm algorithm = quick;
    vox_problem problem = vox_test_problem("c=1,k=1,in=1,filter=1");
    vox_options options = OPTIONS(.policy = "quick");
    vox_buffers buffers = {.operand = {x, w, y}};
    char before[VOX_PROBLEM_TEXT], after[VOX_PROBLEM_TEXT];
    vox_problem_format(&problem, before, sizeof before);
    CUT(algorithm, release), CUT(problem, operand[VOX_SCALE]), CUT(options, shared_batch),
        CUT(buffers, packed_filter);
    vox_problem_format(&problem, after, sizeof after);
    ck_assert_str_eq(after, before);
    ck_assert_uint_eq(vox_operand_span(&problem, VOX_BIAS, NULL), 0);
    vox_plan *plan;
    vox_trial *trial;
    ASSERT_OK(vox_register_algorithm(handle, &algorithm));
    ASSERT_OK(vox_plan_create(handle, &problem, &options, &plan));
    ASSERT_OK(vox_plan_run(plan, &buffers, NULL));
    ck_assert(y[0] == 7);
    vox_verdict verdict = {.struct_size = offsetof(vox_verdict, outputs), .outputs = -1};
    ASSERT_OK(vox_trial_create(handle, &problem, 1, &trial));
    ASSERT_OK(vox_trial_verify(trial, plan, &verdict));
    ck_assert(!verdict.passed && verdict.error > 0 && verdict.outputs == -1);
    vox_trial_destroy(trial);
    vox_plan_destroy(plan);
    vox_handle_destroy(handle);
}
END_TEST

START_TEST(a_pick_that_cannot_compile_gives_way_and_the_log_says_why) {
    char path[] = "/tmp/voxdnn-log-XXXXXX", log[1024] = "";
    FILE *file = fdopen(mkstemp(path), "r");
    setenv("VOXDNN_LOG_FILE", path, 1);
    vox_handle *handle = vox_mock_handle();
    unlink(path);
    vox_algorithm algorithm = quick;
    algorithm.prepare = fail_to_compile;
    ASSERT_OK(vox_register_algorithm(handle, &algorithm));
    const vox_problem problem = vox_test_problem(DENSE);
    vox_plan *plan;
    const char *const lists[][2] = {{"auto", "roomy[large]"}, {"quick,lean", "lean"}};
    for (int i = 0; i < COUNT(lists); i++) {
        ASSERT_OK(vox_plan_create(handle, &problem, &OPTIONS(.policy = lists[i][0]), &plan));
        ck_assert_str_eq(vox_plan_info(plan)->policy, lists[i][1]);
        vox_plan_destroy(plan);
    }
    ASSERT_FAILS(vox_plan_create(handle, &problem, &OPTIONS(.policy = "quick"), &plan),
                 VOX_DEVICE_ERROR, "cannot compile");
    ck_assert_uint_gt(fread(log, 1, sizeof log - 1, file), 0);
    ASSERT_HOLDS(log, "# quick is passed over:\n#   cannot compile:\n#   line 3\nn=1,c=2,k=2,");
    ASSERT_HOLDS(log, " # roomy[large]\n");
    fclose(file);
    vox_handle_destroy(handle);
    setenv("VOXDNN_LOG_FILE", "/proc/no/such", 1);
    ASSERT_FAILS(vox_handle_create("cpu", &handle), VOX_IO_ERROR, "VOXDNN_LOG_FILE: /proc/no/such");
    unsetenv("VOXDNN_LOG_FILE");
}
END_TEST

Suite *vox_test_suite(void) {
    Suite *suite = suite_create("api");
    TCase *cases = vox_test_case(suite, "cpu");
    tcase_add_test(cases, helpers_take_null);
    tcase_add_test(cases, calls_refuse_null);
    tcase_add_test(cases, zeroed_options_are_the_defaults);
    tcase_add_test(cases, structs_of_an_earlier_header_get_the_defaults);
    tcase_add_test(cases, a_pick_that_cannot_compile_gives_way_and_the_log_says_why);
    return suite;
}
