/* Every normalisation algorithm on seeded random problems, against the reference. It follows the
 * harness's settings SEED, SETS and SHARD. */
#include <stdlib.h>

#include "base/text.h"
#include "cuda/runtime/module.h"
#include "support/draw.h"
#include "support/test.h"

#define PICK(d, ...)                                                                               \
    ((const char *[]){__VA_ARGS__})[vox_between(d, 0, COUNT(((const char *[]){__VA_ARGS__})) - 1)]

/* Gaps along an axis, an axis reversed, or a lesser alignment. */
static void disturb(vox_dice *d, vox_tensor *tensor) {
    const int axis = (int)vox_between(d, 0, 4);
    const int64_t own = tensor->stride[axis], spacing = vox_between(d, 2, 3);
    if (vox_one_in(d, 3)) {
        tensor->alignment = (int32_t)vox_dtype_size(tensor->dtype);
    } else if (vox_one_in(d, 4)) {
        tensor->stride[axis] = -own;
    } else {
        for (int other = 0; other < 5; other++)
            if (llabs(tensor->stride[other]) >= llabs(own)) tensor->stride[other] *= spacing;
    }
}

static vox_problem draw(long number, int64_t most_elements) {
    static const char *const kinds[] = {"batch",   "instance", "group",
                                        "channel", "rms",      "batch,frozen=yes"};
    static const int channels[] = {1, 2, 3, 5, 8, 12, 16, 24, 32, 40, 72, 200, 520, 1100};
    static const int sides[] = {1, 1, 2, 3, 4, 7, 8, 16, 24, 65, 600, 5000};
    vox_dice dice = {(uint64_t)vox_test_setting("VOXDNN_TEST_SEED", 1), (uint64_t)number << 16},
             *d = &dice;
    const int kind = (int)(number % COUNT(kinds));
    int64_t size[5];
    do {
        size[0] = vox_between(d, 1, 3);
        size[1] = channels[vox_between(d, 0, COUNT(channels) - 1)];
        for (int axis = 2; axis < 5; axis++)
            size[axis] = sides[vox_between(d, 0, COUNT(sides) - 1)];
    } while (size[0] * size[1] * size[2] * size[3] * size[4] > most_elements);
    int64_t groups = kind == VOX_GROUP_NORM ? vox_between(d, 1, 8) : 1;
    while (size[1] % groups) groups--;
    vox_text text = {0};
    vox_append(&text, "norm=%s,n=%ld,c=%ld,in=%ldx%ldx%ld,groups=%ld,pass=%s,layout=%s",
               kinds[kind], size[0], size[1], size[2], size[3], size[4], groups,
               number / COUNT(kinds) % 2 ? "bwd" : "fwd", PICK(d, "ncdhw", "ndhwc"));
    const char *dtype = PICK(d, "f16", "bf16", "f32", "f32", "f64");
    const bool mixes = strcmp(dtype, "f64") != 0;
    vox_append(&text, ",dtype=%s,activation=%s", dtype,
               PICK(d, "identity", "identity", "relu", "leaky_relu", "silu", "gelu"));
    vox_append(&text, ",scale=%s", mixes ? PICK(d, "no", "yes", "f32") : "yes");
    vox_append(&text, ",bias=%s,residual=%s", PICK(d, "no", "yes", "yes"),
               PICK(d, "no", "no", "yes"));
    if (mixes && vox_one_in(d, 4))
        vox_append(&text, ",out_dtype=%s", PICK(d, "f16", "bf16", "f32"));
    if (mixes && vox_one_in(d, 6)) vox_append(&text, ",statistics=bf16");
    if (vox_one_in(d, 5)) vox_append(&text, ",y_strides=%s", PICK(d, "ncdhw", "ndhwc"));
    if (vox_one_in(d, 5)) vox_append(&text, ",eps=%s", PICK(d, "1e-12", "0.5"));
    if (kind == VOX_BATCH_NORM && size[0] > 1) vox_append(&text, ",running=yes,momentum=0.25");
    vox_problem problem = vox_test_problem(text.data);
    vox_text_free(&text);
    for (int role = 0; role < VOX_ROLES; role++)
        if (problem.operand[role].dtype && vox_one_in(d, 12)) disturb(d, &problem.operand[role]);
    return problem;
}

static void walk_pack(vox_handle *handle, const vox_problem *problem, const char *text) {
    vox_operator *op;
    vox_trial *trial;
    ASSERT_OK(vox_operator_create(handle, problem, NULL, &op));
    ASSERT_OK(vox_trial_create(handle, problem, 7, &trial));
    size_t count = 0;
    for (const vox_algo_info *info; (info = vox_operator_algo(op, count)); count++) {
        vox_options options = vox_options_default();
        options.policy = info->name;
        vox_plan *plan;
        vox_verdict verdict = {sizeof verdict};
        ASSERT_OK(vox_plan_create(handle, problem, &options, &plan));
        ASSERT_OK(vox_trial_verify(trial, plan, &verdict));
        ck_assert_msg(verdict.passed && verdict.outputs, "%s: %s errs by %g, past %g", text,
                      info->name, verdict.error, verdict.bound);
        vox_plan_destroy(plan);
    }
    ck_assert_uint_ge(count, 2);
    vox_trial_destroy(trial);
    vox_operator_destroy(op);
}

/* A set is each kind in each pass. */
static long problem_count(long usual_sets) {
    return 12 * vox_test_setting("VOXDNN_TEST_SETS", usual_sets);
}

START_TEST(each_algorithm_agrees_with_the_reference) {
    vox_handle *handle = vox_test_handle(vox_test_devices[_i]);
    for (long number = 0; number < problem_count(_i ? 10 : 20); number++) {
        if (!vox_test_is_mine(number)) continue;
        const long most = vox_test_setting("VOXDNN_TEST_TERMS", number % 5 ? 20000 : 400000);
        const vox_problem problem = draw(number, most);
        char text[VOX_PROBLEM_TEXT];
        vox_problem_format(&problem, text, sizeof text);
        walk_pack(handle, &problem, text);
    }
    vox_handle_destroy(handle);
}
END_TEST

START_TEST(strings_read_back_as_the_same_problem) {
    for (long number = 0; number < problem_count(100); number++) {
        const vox_problem drawn = draw(number, 1 << 30);
        char text[VOX_PROBLEM_TEXT];
        vox_problem_format(&drawn, text, sizeof text);
        const vox_problem read = vox_test_problem(text);
        ck_assert_msg(
            read.pass == drawn.pass && read.groups == drawn.groups &&
                read.activation == drawn.activation && read.norm.kind == drawn.norm.kind &&
                read.norm.frozen == drawn.norm.frozen && read.norm.eps == drawn.norm.eps &&
                read.norm.momentum == drawn.norm.momentum,
            "%s", text);
        for (int role = 0; role < VOX_ROLES; role++) {
            const vox_tensor *a = &drawn.operand[role], *b = &read.operand[role];
            ck_assert_msg(a->dtype == b->dtype && a->alignment == b->alignment, "%s", text);
            for (int axis = 0; axis < 5; axis++)
                ck_assert_msg(a->size[axis] == b->size[axis] &&
                                  (a->size[axis] < 2 || a->stride[axis] == b->stride[axis]),
                              "%s", text);
        }
    }
}
END_TEST

START_TEST(kernels_compile_with_no_spills) {
    vox_handle *handle = vox_test_handle(_i ? "sm_90" : "sm_75");
    for (long number = _i; number < problem_count(1) + _i; number += _i ? 1 : 3) {
        const vox_problem problem = draw(number, 1 << 30);
        vox_options options = vox_options_default();
        options.policy = number ? "tiled" : "naive";
        vox_plan *plan;
        ASSERT_OK(vox_plan_create(handle, &problem, &options, &plan));
        vox_plan_destroy(plan);
    }
    vox_text faults = {0};
    ck_assert_int_gt(vox_cuda_compiler_faults(vox_device_of(handle), &faults), 0);
    ck_assert_msg(!faults.data, "%.3000s", faults.data);
    vox_handle_destroy(handle);
}
END_TEST

START_TEST(the_heuristic_keeps_off_kernels_that_have_not_run) {
    unsetenv("VOXDNN_UNTRIED");
    vox_handle *handle = vox_test_handle("sm_90");
    const vox_problem problem = draw(1, 1 << 20);
    vox_plan *plan;
    ASSERT_FAILS(vox_plan_create(handle, &problem, NULL, &plan), VOX_NO_ALGORITHM,
                 "force it by name");
    setenv("VOXDNN_UNTRIED", "1", 1);
    vox_handle_destroy(handle);
}
END_TEST

Suite *vox_test_suite(void) {
    Suite *suite = suite_create("norm_harness");
    const vox_test_cases cases = vox_test_both_cases(suite);
    vox_test_on_both(cases, each_algorithm_agrees_with_the_reference);
    tcase_add_test(cases.cpu, strings_read_back_as_the_same_problem);
    TCase *compiled = vox_test_compiler_case(suite, "compiler");
    tcase_add_loop_test(compiled, kernels_compile_with_no_spills, 0, 2);
    tcase_add_test(compiled, the_heuristic_keeps_off_kernels_that_have_not_run);
    return suite;
}
