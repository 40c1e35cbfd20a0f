/* Ending a signal run early, and leaving one alone that is allowed to finish. */
#include <math.h>
#include <stdlib.h>

#include "support/arena.h"
#include "support/draw.h"
#include "voxdnn/cpu.h"
#include "voxdnn/signal.h"

typedef struct run {
    vox_handle *handle;
    vox_signal_plan *plan;
    vox_signal_buffers buffers;
    int64_t outputs;
} run;

static float *random_values(int64_t count) {
    float *values = vox_test_array(count, sizeof(float));
    vox_dice dice = {count};
    while (count--) values[count] = (float)vox_uniform(&dice);
    return values;
}

static float *unwritten(int64_t count) {
    return memset(vox_test_array(count, sizeof(float)), 0xff, count * sizeof(float));
}

static run open_run(const char *policy, int threads, int64_t outputs, int64_t taps) {
    const int64_t size = outputs + taps - 1;
    vox_signal s = vox_signal_default();
    s.extent = VOX_SIGNAL_VALID;
    s.axis_count = 1;
    s.x = vox_signal_dense(VOX_ROW_MAJOR, 1, &size);
    s.kernel[0] = vox_signal_dense(VOX_ROW_MAJOR, 1, &taps);
    s.y = vox_signal_dense(VOX_ROW_MAJOR, 1, &outputs);
    run r = {vox_test_handle("cpu"), .outputs = outputs};
    vox_options options = vox_options_default();
    options.policy = policy;
    ASSERT_OK(vox_cpu_set_threads(r.handle, threads));
    ASSERT_OK(vox_signal_plan_create(r.handle, &s, &options, &r.plan));
    r.buffers = (vox_signal_buffers){sizeof r.buffers, .x = random_values(size),
                                     .kernel = {random_values(taps)}, .y = unwritten(outputs),
                                     .workspace_size = vox_signal_plan_workspace(r.plan)};
    ASSERT_OK(vox_allocate(r.handle, r.buffers.workspace_size, &r.buffers.workspace));
    return r;
}

static void close_run(const run *r) {
    free((void *)r->buffers.x);
    free((void *)r->buffers.kernel[0]);
    free(r->buffers.y);
    vox_free(r->handle, r->buffers.workspace);
    vox_signal_plan_destroy(r->plan);
    vox_handle_destroy(r->handle);
}

static vox_status refuse(void *calls) {
    ++*(int *)calls;
    return VOX_IO_ERROR;
}

static vox_status allow(void *calls) {
    ++*(int *)calls;
    return VOX_OK;
}

static const char *const policies[] = {"auto", "direct", "naive"};

/* The whole run would take many seconds. */
START_TEST(a_refusal_ends_the_run) {
    const run r = open_run(policies[_i / 2], 1 + _i % 2, 1 << 22, 1 << 19);
    int calls = 0;
    ck_assert_int_eq(vox_signal_run_checked(r.plan, &r.buffers, NULL, refuse, &calls),
                     VOX_IO_ERROR);
    ck_assert_int_eq(calls, 1);
    ck_assert(isnan(((const float *)r.buffers.y)[r.outputs - 1]));
    close_run(&r);
}
END_TEST

/* The run grows until it is long enough to be checked. */
START_TEST(checks_change_no_bit) {
    int calls = 0;
    for (int64_t outputs = 1 << 12; !calls; outputs *= 2) {
        ck_assert_int_le(outputs, 1 << 22);
        const run r = open_run("auto", 2, outputs, 1 << 15);
        vox_signal_buffers plain = r.buffers;
        plain.y = unwritten(outputs);
        ASSERT_OK(vox_signal_run_checked(r.plan, &r.buffers, NULL, allow, &calls));
        ASSERT_OK(vox_signal_run(r.plan, &plain, NULL));
        ck_assert(memcmp(r.buffers.y, plain.y, outputs * sizeof(float)) == 0);
        free(plain.y);
        close_run(&r);
    }
}
END_TEST

Suite *vox_test_suite(void) {
    Suite *suite = suite_create("interrupt");
    TCase *tests = vox_test_case(suite, "cpu");
    tcase_add_loop_test(tests, a_refusal_ends_the_run, 0, 2 * COUNT(policies));
    tcase_add_test(tests, checks_change_no_bit);
    return suite;
}
