/* The examination must notice each kind of fault, or its passing would mean nothing. */
#include <stdlib.h>

#include "naive/conv.cuh"
#include "ops/conv/conv.h"
#include "support/examine.h"

enum fault {
    NONE,
    SKIPS_AN_OUTPUT,
    WRITES_PAST_THE_END,
    WRITES_ITS_INPUT,
    OVERRUNS_THE_WORKSPACE,
    LOSES_PRECISION,
    SWALLOWS_NAN,
    SPREADS_NAN,
    VARIES,
    DEPENDS_ON_BATCH,
    FAULTS
};

static const char *const messages[FAULTS] = {"",
                                             "results are wrong",
                                             "next to y",
                                             "next to x",
                                             "next to the workspace",
                                             "on random data",
                                             "a NaN and an Inf",
                                             "a NaN and an Inf",
                                             "run again",
                                             "accuracy_depend_on_batch"};

static enum fault fault;

static void offer(vox_query *query, const vox_problem *problem) {
    (void)problem;
    vox_offer(query,
              &(vox_variant){.attributes = VOX_REPRODUCIBLE, .workspace = 256, .seconds = 1});
}

static float nudged(float value) { return value == rintf(value) ? value : nextafterf(value, 0); }

static vox_status run(const vox_plan *plan, const void *state, const vox_buffers *buffers,
                      void *stream) {
    (void)state, (void)stream;
    static int runs;
    vox_conv conv = vox_conv_of(vox_plan_problem(plan));
    vox_conv_bind(&conv, vox_plan_problem(plan), buffers->operand);
    float *y = buffers->operand[VOX_Y];
    const long long count = vox_reference_count(&conv);
    for (long long i = fault == SKIPS_AN_OUTPUT; i < count; i++) {
        vox_reference_run(&conv, i);
        if (fault == LOSES_PRECISION && y[i] != rintf(y[i])) y[i] *= 1 + 0x1p-12F;
        if (fault == SWALLOWS_NAN && isnan(y[i])) y[i] = 0;
        if (fault == SPREADS_NAN && i) y[i] += 0 * y[i - 1];
    }
    if (fault == WRITES_PAST_THE_END) y[count] = 0;
    if (fault == WRITES_ITS_INPUT) *(float *)buffers->operand[VOX_X] = 7;
    if (fault == OVERRUNS_THE_WORKSPACE) ((char *)buffers->workspace)[256] = 0;
    if ((fault == VARIES && runs++ % 2) || (fault == DEPENDS_ON_BATCH && conv.batch > 1))
        y[0] = nudged(y[0]);
    return VOX_OK;
}

static const vox_algorithm faulty = {.struct_size = sizeof faulty,
                                     .name = "faulty",
                                     .passes = 1 << VOX_FORWARD,
                                     .offer = offer,
                                     .run = run};

START_TEST(each_fault_is_noticed) {
    fault = (enum fault)_i;
    setenv("VOXDNN_TEST_TIGHT", "0", 1);
    vox_handle *handle = vox_test_handle("cpu");
    ASSERT_OK(vox_register_algorithm(handle, &faulty));
    const vox_problem problem = vox_test_problem("n=2,c=3,k=2,in=4x5x6,filter=3x3x3,pad=1");
    const vox_options options = vox_forcing("faulty");
    vox_examinee one = {NULL};
    ASSERT_OK(vox_plan_create(handle, &problem, &options, &one.plan));
    ck_assert_int_eq(vox_examine(handle, &one, 1, 1), fault != NONE);
    ck_assert_msg(strstr(one.fault, messages[fault]), "the fault is given as: %s", one.fault);
    vox_plan_destroy(one.plan);
    vox_handle_destroy(handle);
}
END_TEST

Suite *vox_test_suite(void) {
    Suite *suite = suite_create("examination");
    tcase_add_loop_test(vox_test_case(suite, "faults"), each_fault_is_noticed, NONE, FAULTS);
    return suite;
}
