/* The CUDA heuristic on GPUs that are only described, over the benchmark's layers. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "cuda/runtime/module.h"
#include "support/test.h"

enum { LAYERS = 44 };

static const char *const devices[] = {"sm_80", "sm_90", "sm_120"};
static const char *const configurations[] = {
    "dtype=bf16,layout=ndhwc,pass=fwd",        "dtype=f16,layout=ncdhw,pass=fwd",
    "dtype=bf16,layout=ndhwc,pass=bwd_data",   "dtype=bf16,layout=ncdhw,pass=bwd_data",
    "dtype=bf16,layout=ndhwc,pass=bwd_filter", "dtype=bf16,layout=ncdhw,pass=bwd_filter",
    "dtype=f32,layout=ncdhw,pass=fwd",
};

static char layers[LAYERS][256];

static void read_layers(void) {
    FILE *file = fopen(VOX_SOURCE_DIR "/bench/layers.tsv", "r");
    ck_assert_ptr_nonnull(file);
    ck_assert_int_eq(fscanf(file, "%*s %*s %255s", layers[0]), 1);
    for (int i = 0; i < LAYERS; i++) ck_assert_int_eq(fscanf(file, "%*s %*s %255s", layers[i]), 1);
    fclose(file);
}

static vox_problem layer_problem(int layer, int configuration) {
    vox_problem problem;
    ASSERT_OK(vox_problem_parse(layers[layer], configurations[configuration], &problem));
    return problem;
}

/* Returns the estimate. A limit also brings in wrappers that only widen, which the planner may not
 * have weighed without it. A pick with one of those gives infinity. */
static double assert_sound_pick(vox_handle *handle, const vox_problem *problem, size_t limit) {
    vox_options options = vox_options_default();
    options.workspace_limit = limit;
    vox_operator *op = NULL;
    const vox_algo_info *pick = NULL;
    ASSERT_OK(vox_operator_create(handle, problem, &options, &op));
    ASSERT_OK(vox_operator_choose(op, &pick));
    char text[VOX_PROBLEM_TEXT];
    vox_problem_format(problem, text, sizeof text);
    const uint32_t judged =
        VOX_REPRODUCIBLE | VOX_NAIVE | VOX_REDUCED_PRECISION | VOX_NONLOCAL | VOX_LONG_CHAINS;
    ck_assert_msg((pick->attributes & judged) == VOX_REPRODUCIBLE && pick->workspace <= limit,
                  "%s is picked for %s within %zu bytes", pick->policy, text, limit);
    const bool is_widened = strstr(pick->policy, "split[") || strstr(pick->policy, "group/") ||
                            strstr(pick->policy, "turned/");
    const double seconds = is_widened && limit != VOX_NO_LIMIT ? INFINITY : pick->seconds;
    vox_operator_destroy(op);
    return seconds;
}

START_TEST(every_layer_gets_a_tuned_pick_at_every_limit) {
    vox_handle *handle = vox_test_handle(devices[_i]);
    for (int layer = 0; layer < LAYERS; layer++)
        for (int configuration = 0; configuration < COUNT(configurations); configuration++) {
            const vox_problem problem = layer_problem(layer, configuration);
            const double unlimited = assert_sound_pick(handle, &problem, VOX_NO_LIMIT);
            ck_assert_double_gt(unlimited, 0);
            ck_assert_double_le(unlimited, assert_sound_pick(handle, &problem, 64 << 20));
            ck_assert_double_le(unlimited, assert_sound_pick(handle, &problem, 0));
        }
    vox_handle_destroy(handle);
}
END_TEST

static const struct {
    const char *device, *problem, *algorithm;
} picks[] = {
    {"sm_90", "n=2,c=32,k=32,in=128x128x128,filter=3x3x3,pad=1", "rolling"},
    {"sm_80", "n=2,c=32,k=32,in=128x128x128,filter=3x3x3,pad=1", "inplace_matmul"},
    {"sm_120", "n=2,c=32,k=32,in=128x128x128,filter=3x3x3,pad=1", "inplace_matmul"},
    {"sm_90", "n=2,c=32,k=32,in=128x128x128,filter=3x3x3,pad=1,groups=32", "chanwise"},
    {"sm_80", "n=2,c=32,k=32,in=128x128x128,filter=3x3x3,pad=1,groups=32", "chanwise"},
};

START_TEST(the_kernel_that_was_made_for_a_layer_gets_it) {
    vox_handle *handle = vox_test_handle(picks[_i].device);
    vox_problem problem;
    vox_operator *op = NULL;
    const vox_algo_info *pick = NULL;
    ASSERT_OK(vox_problem_parse(picks[_i].problem, configurations[0], &problem));
    ASSERT_OK(vox_operator_create(handle, &problem, NULL, &op));
    ASSERT_OK(vox_operator_choose(op, &pick));
    ck_assert_msg(strstr(pick->policy, picks[_i].algorithm), "%s is picked", pick->policy);
    vox_operator_destroy(op);
    vox_handle_destroy(handle);
}
END_TEST

/* Each layer in one configuration, taken in turn. */
START_TEST(the_picks_compile_with_no_spills_or_serialised_wgmma) {
    vox_handle *handle = vox_test_handle("sm_90");
    for (int layer = _i; layer < LAYERS; layer += COUNT(configurations)) {
        const vox_problem problem = layer_problem(layer, _i);
        vox_plan *plan = NULL;
        ASSERT_OK(vox_plan_create(handle, &problem, NULL, &plan));
        vox_text faults = {0};
        ck_assert_int_gt(vox_cuda_compiler_faults(vox_device_of(handle), &faults), 0);
        ck_assert_msg(!faults.length, "%s: %.2000s", layers[layer], faults.data);
        vox_plan_destroy(plan);
    }
    vox_handle_destroy(handle);
}
END_TEST

/* A described GPU has no cuDNN, so nothing is left unless a policy names it or a tensor is empty.
 */
START_TEST(the_heuristic_keeps_off_kernels_that_have_not_run) {
    unsetenv("VOXDNN_UNTRIED");
    vox_handle *handle = vox_test_handle(devices[_i]);
    setenv("VOXDNN_UNTRIED", "1", 1);
    vox_plan *plan = NULL;
    for (int layer = 0; layer < LAYERS; layer++)
        for (int configuration = 0; configuration < COUNT(configurations); configuration++) {
            const vox_problem problem = layer_problem(layer, configuration);
            ASSERT_FAILS(vox_plan_create(handle, &problem, NULL, &plan), VOX_NO_ALGORITHM,
                         "VOXDNN_UNTRIED=1");
        }
    vox_problem problem = layer_problem(0, 0);
    vox_options forced = vox_options_default();
    forced.policy = "naive";
    ASSERT_OK(vox_plan_create(handle, &problem, &forced, &plan));
    vox_plan_destroy(plan);
    ASSERT_OK(vox_problem_parse("n=0,c=2,k=2,in=4x4x4,filter=3,pass=bwd_filter", NULL, &problem));
    ASSERT_OK(vox_plan_create(handle, &problem, NULL, &plan));
    vox_plan_destroy(plan);
    vox_handle_destroy(handle);
}
END_TEST

Suite *vox_test_suite(void) {
    Suite *suite = suite_create("described");
    TCase *tests = vox_test_compiler_case(suite, "described");
    tcase_add_checked_fixture(tests, read_layers, NULL);
    tcase_add_loop_test(tests, every_layer_gets_a_tuned_pick_at_every_limit, 0, COUNT(devices));
    tcase_add_loop_test(tests, the_kernel_that_was_made_for_a_layer_gets_it, 0, COUNT(picks));
    tcase_add_loop_test(tests, the_picks_compile_with_no_spills_or_serialised_wgmma, 0,
                        COUNT(configurations));
    tcase_add_loop_test(tests, the_heuristic_keeps_off_kernels_that_have_not_run, 0,
                        COUNT(devices));
    return suite;
}
