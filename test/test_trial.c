/* Trials pass right plans, and catch each way in which one can be wrong. */
#include "measure/trial.h"
#include "naive/conv_sampling.cuh"
#include "ops/conv/conv.h"
#include "support/examine.h"

enum { NO_FAULT, WRONG_CORNER, UNWRITTEN, PAST_THE_OUTPUT, PAST_THE_WORKSPACE, FAULTS };
enum { WORKSPACE = 256 };
static int fault;

static void offer(vox_query *query, const vox_problem *problem) {
    vox_offer(query, &(vox_variant){.attributes = VOX_REPRODUCIBLE,
                                    .workspace = WORKSPACE,
                                    .seconds = vox_problem_flops(problem)});
}

/* The reference with one fault, for a dense f32 forward pass. */
static vox_status run(const vox_plan *plan, const void *state, const vox_buffers *buffers,
                      void *stream) {
    (void)state, (void)stream;
    vox_conv conv = vox_conv_of(vox_plan_problem(plan));
    vox_conv_bind(&conv, vox_plan_problem(plan), buffers->operand);
    const long long count = vox_reference_count(&conv);
    for (long long number = 0; number < count; number++)
        if (fault != UNWRITTEN || number != count / 3) vox_reference_run(&conv, number);
    float *y = buffers->operand[VOX_Y];
    if (fault == WRONG_CORNER) y[count - 1] += 1e-3F;
    if (fault == PAST_THE_OUTPUT) y[count] = 0;
    if (fault == PAST_THE_WORKSPACE) ((char *)buffers->workspace)[WORKSPACE] = 0;
    return VOX_OK;
}

static const vox_algorithm faulty = {.struct_size = sizeof(vox_algorithm),
                                     .name = "faulty",
                                     .passes = VOX_FORWARD_PACK,
                                     .offer = offer,
                                     .run = run};

static vox_verdict verdict_on(vox_handle *handle, const char *text, const char *policy) {
    const vox_problem problem = vox_test_problem(text);
    const vox_options options = vox_forcing(policy);
    vox_plan *plan;
    vox_trial *trial;
    vox_verdict verdict = {.struct_size = sizeof verdict};
    double seconds = 0;
    ASSERT_OK(vox_plan_create(handle, &problem, &options, &plan));
    ASSERT_OK(vox_trial_create(handle, &problem, 1, &trial));
    ASSERT_OK(vox_trial_verify(trial, plan, &verdict));
    ASSERT_OK(vox_trial_time(trial, plan, VOX_TIME_PACKED, &seconds));
    ck_assert(seconds >= 0);
    vox_trial_destroy(trial);
    vox_plan_destroy(plan);
    vox_handle_destroy(handle);
    return verdict;
}

START_TEST(each_fault_is_caught) {
    vox_handle *handle = vox_test_handle("cpu");
    ASSERT_OK(vox_register_algorithm(handle, &faulty));
    fault = _i;
    const vox_verdict verdict = verdict_on(handle, "c=2,k=8,in=16x32x32,filter=1x1x3", "faulty");
    ck_assert_int_lt(verdict.outputs, 8L * 16 * 32 * 30);
    ck_assert_int_eq(verdict.passed, fault == NO_FAULT);
}
END_TEST

static const char *const problems[] = {
    "c=3,k=4,in=5x6,filter=3x3,dtype=f16,bias=f32,scale=yes,residual=yes,activation=gelu,x_align=2",
    "c=4,k=2,in=9,filter=3,stride=2,groups=2,dtype=f64,pass=bwd_data,mode=convolve",
    "n=3,c=2,k=2,in=7x3x4,filter=3x1x2,stride=2,pad=2:0x0x0,frames=1,pass=bwd_filter,bias=yes",
    "n=0,c=2,k=2,in=4,filter=3,pass=bwd_filter,dtype=bf16",
    "n=0,c=2,k=2,in=4,filter=3",
    "c=3,k=2,in=9,filter=3,multiplier=mbm_7",
};

START_TEST(the_reference_passes_on_the_cpu) {
    ck_assert(verdict_on(vox_test_handle("cpu"), problems[_i], "naive").passed);
}
END_TEST

START_TEST(the_reference_passes_on_the_gpu) {
    ck_assert(verdict_on(vox_test_handle("cuda"), problems[_i], "naive").passed);
}
END_TEST

START_TEST(samples_take_every_tap_of_a_filter_gradient) {
    const vox_problem problem = vox_test_problem("c=64,k=64,in=8x8x8,filter=3x3x3,pass=bwd_filter");
    const vox_sampling sampling = {.conv = vox_conv_of(&problem), .samples = 96};
    unsigned taps = 0;
    for (int sample = 0; sample < sampling.samples; sample++) {
        const vox_place place = vox_sample_place(&sampling, sample);
        taps |= 1U << (place.at[2] * 9 + place.at[3] * 3 + place.at[4]);
    }
    ck_assert_uint_eq(taps, (1U << 27) - 1);
}
END_TEST

START_TEST(a_plan_of_another_problem_is_refused) {
    vox_handle *handle = vox_test_handle("cpu");
    const vox_problem small = vox_test_problem("c=1,k=1,in=4,filter=1");
    const vox_problem large = vox_test_problem("c=1,k=1,in=4000,filter=1");
    vox_plan *plan;
    vox_trial *trial;
    double seconds;
    ASSERT_OK(vox_plan_create(handle, &large, NULL, &plan));
    ASSERT_OK(vox_trial_create(handle, &small, 1, &trial));
    ASSERT_FAILS(vox_trial_time(trial, plan, 0, &seconds), VOX_BAD_ARGUMENT, "trial's problem");
    vox_trial_destroy(trial);
    vox_plan_destroy(plan);
    vox_handle_destroy(handle);
}
END_TEST

Suite *vox_test_suite(void) {
    Suite *suite = suite_create("trial");
    TCase *cpu = vox_test_case(suite, "cpu");
    tcase_add_loop_test(cpu, each_fault_is_caught, 0, FAULTS);
    tcase_add_loop_test(cpu, the_reference_passes_on_the_cpu, 0, COUNT(problems));
    tcase_add_test(cpu, samples_take_every_tap_of_a_filter_gradient);
    tcase_add_test(cpu, a_plan_of_another_problem_is_refused);
    tcase_add_loop_test(vox_test_gpu_case(suite, "gpu"), the_reference_passes_on_the_gpu, 0,
                        COUNT(problems));
    return suite;
}
