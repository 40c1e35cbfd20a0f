/* Data full of NaN, or with a few Inf, as a step that has overflowed leaves it. Each GPU kernel
 * that multiplies added zeros gives the right outputs. On the emulator, which counts the bytes that
 * kernels move, it also gets them without taking its sums again. */
#include <dlfcn.h>
#include <math.h>
#include <stdlib.h>

#include "naive/conv.cuh"
#include "support/examine.h"
#include "support/expect.h"

static const struct {
    const char *policy, *problem;
} cases[] = {
    {"rolling", "c=8,k=8,in=9x12x20,filter=3x3x3,pad=1,dtype=f16,pass=bwd_data"},
    {"rolling", "c=16,k=32,in=8x10x18,filter=3x3x3,stride=2,pad=1,dtype=bf16,layout=ndhwc,"
                "pass=bwd_data,residual=yes"},
    {"rolling", "n=2,c=1,k=16,in=7x9x40,filter=3x3x3,pad=1,dtype=bf16,bias=yes"},
    {"rolling", "c=16,k=16,groups=4,in=5x9x12,filter=3x3x3,pad=1,dtype=f16,layout=ndhwc"},
    {"rolling", "c=16,k=16,in=6x8x16,filter=3x3x3,pad=1,pass=bwd_data"},
    {"rolling", "c=16,k=16,in=16x16x32,filter=3x3x3,pad=1,dtype=f16,layout=ndhwc,pass=bwd_filter"},
    {"rolling", "c=8,k=16,in=10x14x30,filter=3x3x3,stride=2,pad=1,pass=bwd_filter"},
    {"tiled", "c=32,k=32,in=4x8x8,filter=3x3x3,pad=1,layout=ndhwc,pass=bwd_data"},
    {"tiled", "c=160,k=160,in=2x4x4,filter=1x3x3,pad=0x1x1"},
    {"tiled", "c=32,k=32,in=4x8x8,filter=3x3x3,pad=1,pass=bwd_filter"},
    {"chanwise[banded_1x16x16]", "c=8,k=8,groups=8,in=12x16x16,filter=7x7x7,pad=3,dtype=f16,"
                                 "layout=ndhwc,pass=bwd_data"},
    {"chanwise[banded_1x16x16]", "c=3,k=3,groups=3,in=9x16x15,filter=5x5x5,pad=2,dtype=bf16,"
                                 "residual=yes"},
    {"chanwise", "c=8,k=8,groups=8,in=8x16x16,filter=3x3x3,pad=1,dtype=f16,pass=bwd_filter"},
};

typedef enum pattern { NONE, ALL, ONE_CHANNEL, ONE_VALUE, SCATTERED, PATTERNS } pattern;

static bool is_hit(pattern p, const vox_tensor *tensor, int64_t number, vox_dice *dice) {
    const int64_t *size = tensor->size, plane = size[3] * size[4];
    if (p == ONE_CHANNEL) return number / (size[2] * plane) == size[1] - 1;
    if (p == ONE_VALUE) return number == size[2] / 2 * plane + size[3] / 2 * size[4] + size[4] / 2;
    return p == ALL || (p == SCATTERED && vox_one_in(dice, 50 * (int)size[1]));
}

static void spoil(vox_arena *arena, vox_role role, pattern p) {
    const vox_tensor *tensor = &arena->problem.operand[role];
    vox_dice dice = {p};
    for (int64_t i = vox_tensor_elements(tensor); i--;)
        if (is_hit(p, tensor, i, &dice))
            vox_store(vox_arena_element(arena, role, i), (int)tensor->dtype, 0,
                      p < ONE_VALUE ? NAN
                      : i % 2       ? INFINITY
                                    : -INFINITY);
}

/* 0 on a real GPU. */
static uint64_t bytes_moved(void) {
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    uint64_t (*count)(void) = (uint64_t(*)(void))dlsym(driver, "emu_global_bytes");
    dlclose(driver);
    return count ? count() : 0;
}

/* Returns the bytes that the run moved. */
static uint64_t check_run(vox_arena *arena, const vox_plan *plan, vox_role role, pattern p) {
    vox_arena_fill(arena, VOX_DATA_RANDOM, 1);
    spoil(arena, role, p);
    const vox_buffers buffers = vox_arena_upload(arena, plan);
    const uint64_t before = bytes_moved();
    ASSERT_OK(vox_plan_run(plan, &buffers, NULL));
    double *results = vox_test_array(arena->count, sizeof(double));
    ck_assert_ptr_null(vox_arena_download(arena, plan, results));
    const vox_expectation expected = vox_expect(arena, VOX_DATA_PLANTED, 1);
    ck_assert_msg(vox_results_agree(arena, &expected, results, vox_plan_info(plan)->attributes),
                  "%s with pattern %d in %s: %s", vox_plan_info(plan)->policy, p,
                  vox_role_name(&arena->problem, role), vox_last_error());
    free(expected.results);
    free(results);
    return bytes_moved() - before;
}

START_TEST(overflowed_data_are_right_and_no_cliff) {
    enum { MOST_TRAFFIC = 3 }; /* times the usual: these volumes are mostly border */
    vox_handle *handle = vox_test_handle("cuda");
    const vox_problem problem = vox_test_problem(cases[_i].problem);
    const vox_options options =
        vox_forcing(vox_handle_device(handle)->sm == 90 ? cases[_i].policy : "auto");
    vox_plan *plan;
    ASSERT_OK(vox_plan_create(handle, &problem, &options, &plan));
    vox_arena arena = vox_arena_create(handle, &problem, vox_plan_info(plan)->workspace, 0);
    const vox_role data = problem.pass == VOX_FORWARD ? VOX_X : VOX_Y;
    const uint64_t usual = check_run(&arena, plan, data, NONE);
    for (pattern p = ALL; p < PATTERNS; p++) {
        const uint64_t bytes = check_run(&arena, plan, data, p);
        ck_assert_msg(bytes <= MOST_TRAFFIC * usual,
                      "%s with pattern %d moves %.1f times the bytes", vox_plan_info(plan)->policy,
                      p, (double)bytes / (double)usual);
        if (problem.pass == VOX_BACKWARD_FILTER) check_run(&arena, plan, VOX_X, p);
    }
    vox_arena_destroy(&arena);
    vox_plan_destroy(plan);
    vox_handle_destroy(handle);
}
END_TEST

Suite *vox_test_suite(void) {
    Suite *suite = suite_create("non-finite");
    tcase_add_loop_test(vox_test_gpu_case(suite, "gpu"), overflowed_data_are_right_and_no_cliff, 0,
                        COUNT(cases));
    return suite;
}
