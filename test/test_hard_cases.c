/* Problems on which other convolution libraries have crashed or given wrong results. The huge ones
 * need up to 30 GiB, and run only with VOXDNN_TEST_HUGE=1. */
#include <math.h>
#include <stdlib.h>

#include "naive/conv.cuh"
#include "support/arena.h"
#include "support/examine.h"

/* The examination includes running twice for the same bits, on outputs full of NaN. */
static const char *const small[] = {
    "c=8,k=8,in=5x7x13,filter=3x1x1,pad=1x0x0,dtype=f16",
    "c=8,k=4,in=7x7x7,filter=3x3x3,pass=bwd_data",
    "c=3,k=3,in=160x240,filter=3x3",
    "n=0,c=3,k=3,in=3x3,filter=3x3",
    "n=0,c=3,k=3,in=3x3,filter=3x3,pass=bwd_data",
    "n=0,c=3,k=3,in=3x3,filter=3x3,pass=bwd_filter,bias=yes",
    "c=0,k=3,in=3x3,filter=3x3,bias=yes",
};

static const char *const large[] = {
    "c=2,k=729,in=33x33x33,filter=2x2x2,pass=bwd_filter",
    "c=1,k=64,in=128x128x64,filter=3x3x3,stride=2,pad=1,dtype=bf16,pass=bwd_filter",
    "n=2,c=64,k=64,in=16x32x32,filter=3x3x3,pad=1,groups=64,pass=bwd_filter",
    "n=2,c=64,k=64,in=16x32x32,filter=3x3x3,pad=1,groups=64,pass=bwd_data",
    "c=64,k=64,in=4x44x80,filter=3x3x3,pad=2:0x1x1,dtype=bf16,layout=ndhwc",
};

static const char *const huge_on_gpu[] = {
    "c=16,k=16,in=124x1282x722,filter=1x3x3,dtype=bf16",
    "c=16,k=16,in=160x320x320,filter=1x1x1,layout=ndhwc",
    "c=28,k=12,in=514x514x256,filter=1x1x1",
    "c=256,k=128,in=16x1920x1080,filter=3x3x3,pad=1,dtype=f16,layout=ndhwc",
    "n=522240,c=3,k=1280,in=2x14x14,filter=2x14x14,stride=2x14x14,dtype=bf16",
    "n=16,c=6,k=1028,in=3x64x256,filter=2x16x32,pad=0:1x7:8x15:16,layout=ndhwc",
    "c=1,k=32,in=384x512x1024,filter=3x3x3,stride=2,pad=1,pass=bwd_data",
    "n=4,c=32,k=64,in=224x224x192,filter=3x3x3,stride=2,pad=1,dtype=f16",
    "n=4,c=32,k=64,in=224x224x192,filter=3x3x3,stride=2,pad=1,dtype=f16,pass=bwd_data",
    "n=4,c=32,k=64,in=224x224x192,filter=3x3x3,stride=2,pad=1,dtype=f16,pass=bwd_filter",
    "c=96,k=96,in=4x480x832,filter=3x3x3,pad=2:0x1x1,dtype=bf16,layout=ndhwc,bias=yes,residual=yes",
};

static const char *const huge_on_cpu[] = {
    "c=16,k=16,in=160x320x320,filter=1x1x1,layout=ndhwc",
    "c=28,k=12,in=514x514x256,filter=1x1x1",
};

static void assert_small_ones(const char *device) {
    vox_handle *handle = vox_test_handle(device);
    for (int i = 0; i < COUNT(small); i++) vox_assert_right(handle, small[i], "auto");
    vox_handle_destroy(handle);
}

/* A trial compares a sample of the outputs, corners included, and checks that all were written. */
static void assert_trials(const char *device, const char *const *problems, int count) {
    vox_handle *handle = vox_test_handle(device);
    for (int i = 0; i < count; i++) {
        const vox_problem problem = vox_test_problem(problems[i]);
        vox_plan *plan = NULL;
        vox_trial *trial = NULL;
        vox_verdict verdict = {.struct_size = sizeof verdict};
        ASSERT_OK(vox_plan_create(handle, &problem, NULL, &plan));
        const vox_algo_info *info = vox_plan_info(plan);
        ck_assert_msg(!(info->attributes & VOX_NAIVE), "%s is left to %s", problems[i],
                      info->policy);
        if (vox_tensor_elements(&problem.operand[VOX_X]) > INT32_MAX)
            ck_assert_uint_lt(info->workspace, 1 << 30);
        ASSERT_OK(vox_trial_create(handle, &problem, 1, &trial));
        ck_assert_msg(!vox_trial_verify(trial, plan, &verdict), "%s on %s: %s", info->policy,
                      problems[i], vox_last_error());
        ck_assert_msg(verdict.passed, "%s on %s: error %g, bound %g", info->policy, problems[i],
                      verdict.error, verdict.bound);
        vox_trial_destroy(trial);
        vox_plan_destroy(plan);
    }
    vox_handle_destroy(handle);
}

/* With ones for data, each output is a sum of weights, which TF32 would miss by about 1e-4. */
static void assert_f32_accuracy(const char *device) {
    vox_handle *handle = vox_test_handle(device);
    const vox_problem p = vox_test_problem("c=1,k=32,in=64x64x64,filter=7x7x7,stride=2,pad=3");
    vox_plan *plan = NULL;
    ASSERT_OK(vox_plan_create(handle, &p, NULL, &plan));
    vox_arena arena = vox_arena_create(handle, &p, vox_plan_info(plan)->workspace, 0);
    vox_arena_fill(&arena, VOX_DATA_RANDOM, 1);
    for (int64_t i = 0; i < vox_tensor_elements(&p.operand[VOX_X]); i++)
        ((float *)arena.operand[VOX_X])[i] = 1;
    const vox_buffers buffers = vox_arena_upload(&arena, plan);
    ASSERT_OK(vox_plan_run(plan, &buffers, NULL));
    double *results = vox_test_array(arena.count, sizeof(double));
    ck_assert_ptr_null(vox_arena_download(&arena, plan, results));
    for (int64_t i = 0; i < arena.count; i += 1021) {
        const vox_place place = vox_reference_place(&arena.conv, i);
        const vox_sum sum = vox_reference_sum(&arena.conv, &place, 0, 1);
        ck_assert_double_eq_tol(results[i], sum.value, 5e-7 * sum.magnitude);
    }
    free(results);
    vox_arena_destroy(&arena);
    vox_plan_destroy(plan);
    vox_handle_destroy(handle);
}

START_TEST(small_cases) { assert_small_ones(vox_test_devices[_i]); }
END_TEST

START_TEST(large_cases) { assert_trials(vox_test_devices[_i], large, COUNT(large)); }
END_TEST

START_TEST(f32_means_f32) { assert_f32_accuracy(vox_test_devices[_i]); }
END_TEST

START_TEST(huge_cases_on_the_cpu) { assert_trials("cpu", huge_on_cpu, COUNT(huge_on_cpu)); }
END_TEST

START_TEST(huge_cases_on_the_gpu) { assert_trials("cuda", huge_on_gpu, COUNT(huge_on_gpu)); }
END_TEST

Suite *vox_test_suite(void) {
    Suite *suite = suite_create("hard_cases");
    const vox_test_cases both = vox_test_both_cases(suite);
    vox_test_on_both(both, small_cases);
    vox_test_on_both(both, large_cases);
    vox_test_on_both(both, f32_means_f32);
    if (!vox_test_setting("VOXDNN_TEST_HUGE", 0)) {
        vox_test_skipped_case("huge", "VOXDNN_TEST_HUGE=1 runs them");
        return suite;
    }
    tcase_add_test(vox_test_case(suite, "huge_cpu"), huge_cases_on_the_cpu);
    tcase_add_test(vox_test_gpu_case(suite, "huge_gpu"), huge_cases_on_the_gpu);
    return suite;
}
