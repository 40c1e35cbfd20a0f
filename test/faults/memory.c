/* Memory runs out at each allocation in turn, and stays bounded when it does not. The sanitized
 * build also finds whatever a failure leaks on the host. */
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

#include "faults/faults.h"

/* The handle keeps the GPU's context alive, which would otherwise be made anew each time. */
static vox_handle *watch(const char *device) {
    vox_handle *keeper = vox_test_handle(device);
    vox_watch_gpu();
    return keeper;
}

static const struct {
    const char *problem, *policy;
    vox_strategy strategy;
    vox_status outcome;
} scenes[] = {
    {"c=2,k=2,groups=2,in=2x2x4,filter=1x1x2,pass=bwd_data,bias=yes", "group/turned/naive"},
    {DENSE ",bias=yes", "naive", VOX_STRATEGY_PROFILE},
    {DENSE ",bias=yes", "group", VOX_STRATEGY_HEURISTIC, VOX_NO_ALGORITHM},
    {"c=16,k=16,in=2x4x8,filter=1x3x3,dtype=bf16,layout=ndhwc,bias=yes", "auto"},
};

START_TEST(each_allocation_may_fail) {
    const char *device = vox_test_devices[_i % 2], *problem = scenes[_i / 2].problem;
    const vox_options options =
        OPTIONS(.policy = scenes[_i / 2].policy, .strategy = scenes[_i / 2].strategy);
    const vox_status outcome = scenes[_i / 2].outcome;
    vox_handle *keeper = watch(device);
    ck_assert_int_eq(vox_try_work(device, problem, options), outcome);
    int failures = 0;
    for (long allocation = 1; vox_faults.hits == allocation - 1; allocation++) {
        ASSERT_OK(vox_tuning_clear());
        vox_faults.allocations_left = allocation;
        const vox_status status = vox_try_work(device, problem, options);
        vox_faults.allocations_left = 0;
        failures += status != outcome;
        ck_assert_msg(status == outcome || (status == VOX_OUT_OF_MEMORY &&
                                            (strstr(vox_last_error(), "memory") ||
                                             strstr(vox_last_error(), "CUDA error 2"))),
                      "allocation %ld: status %d: %s", allocation, status, vox_last_error());
        ck_assert_int_eq(vox_gpu_resources(), 0);
    }
    ck_assert_int_gt(failures, 4);
    vox_handle_destroy(keeper);
}
END_TEST

START_TEST(the_store_survives_each_failed_allocation) {
    static const char table[] = "# voxdnn tuning 1\nm\tp\ta\t1\t-\t0\nm\tq\ta\t1\t-\t0\n";
    for (long allocation = 1; vox_faults.hits == allocation - 1; allocation++) {
        char *text = NULL;
        vox_faults.allocations_left = allocation;
        vox_status status = vox_tuning_import(table, sizeof table - 1, NULL);
        if (!status) status = vox_tuning_export(&text);
        vox_faults.allocations_left = 0;
        ck_assert_msg(!status || status == VOX_OUT_OF_MEMORY, "%s", vox_last_error());
        if (!status) ASSERT_HOLDS(text, "m\tp\ta\t1\t-\t0\nm\tq\ta\t1\t-\t0\n");
        free(text);
    }
    ck_assert_int_gt(vox_faults.hits, 10);
}
END_TEST

static long host_bytes(void) {
    const struct mallinfo2 heap = mallinfo2();
    return (long)(heap.uordblks + heap.hblkhd);
}

START_TEST(a_thousand_handles_leak_nothing) {
    const char *device = vox_test_devices[_i];
    vox_handle *keeper = watch(device);
    long before = 0;
    for (int round = -20; round < 1000; round++) {
        if (round == 0) before = host_bytes();
        vox_handle *handle = vox_test_handle(device);
        ck_assert_str_eq(vox_pick(handle, GROUPED, OPTIONS(.policy = "group/naive")),
                         "group/naive");
        vox_handle_destroy(handle);
    }
    ck_assert_int_eq(vox_gpu_resources(), 0);
    ck_assert_int_lt(host_bytes() - before, 16 * 1000); /* under one smallest block a handle */
    vox_handle_destroy(keeper);
}
END_TEST

START_TEST(a_hundred_thousand_shapes_leave_memory_bounded) {
    vox_handle *handle = vox_test_handle(vox_test_devices[_i]);
    const vox_options options = OPTIONS(.policy = _i ? "group/naive" : "auto");
    long early = 0;
    for (int shape = 0; shape < 100000; shape++) {
        char text[128];
        snprintf(text, sizeof text, "c=8,k=8,groups=2,in=%dx%dx%d,filter=3x3x3", 3 + shape % 40,
                 3 + shape / 40 % 50, 3 + shape / 2000);
        const char *pick = vox_pick(handle, text, options);
        if (strchr(pick, ' ')) ck_abort_msg("%s", pick);
        if (shape == 5000) early = host_bytes();
    }
    ck_assert_int_lt(host_bytes() - early, 2 << 20);
    vox_handle_destroy(handle);
}
END_TEST

void vox_add_memory_faults(vox_test_cases cases) {
    vox_add_faults(cases, each_allocation_may_fail, COUNT(scenes));
    tcase_add_test(cases.cpu, the_store_survives_each_failed_allocation);
    vox_add_faults(cases, a_thousand_handles_leak_nothing, 1);
    vox_add_faults(cases, a_hundred_thousand_shapes_leave_memory_bounded, 1);
}
