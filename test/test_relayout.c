/* Slabs solve the whole problem between them, and `relayout` keeps to a workspace limit by them. */
#include <stdlib.h>

#include "ops/conv/wrappers/slab.h"
#include "support/examine.h"
#include "support/expect.h"

static bool slabs_have_data(const vox_problem *problem, vox_cut cut) {
    for (int64_t number = 0; number < vox_slab_count(problem, cut); number++) {
        const vox_slab slab = vox_slab_at(problem, cut, number);
        if (slab.x_size < 1 || slab.y_size < 1) return false;
    }
    return true;
}

/* A filter gradient's slabs add to what the ones before them left. */
static void run_slab(vox_handle *handle, const vox_problem *problem, vox_cut cut, int64_t number,
                     vox_buffers buffers) {
    const vox_slab slab = vox_slab_at(problem, cut, number);
    vox_problem part = vox_slab_problem(problem, cut, &slab);
    vox_slab_operands(problem, cut, &slab, buffers.operand, buffers.operand);
    if (problem->pass == VOX_BACKWARD_FILTER && number > 0) {
        part.operand[VOX_RESIDUAL] = part.operand[VOX_W];
        buffers.operand[VOX_RESIDUAL] = buffers.operand[VOX_W];
    }
    const vox_options options = vox_forcing("naive");
    vox_plan *plan = NULL;
    ASSERT_OK(vox_plan_create(handle, &part, &options, &plan));
    ASSERT_OK(vox_plan_run(plan, &buffers, NULL));
    vox_plan_destroy(plan);
}

static void assert_slabs_agree(vox_handle *handle, const vox_problem *problem, vox_cut cut) {
    const vox_options options = vox_forcing("naive");
    vox_plan *whole = NULL;
    ASSERT_OK(vox_plan_create(handle, problem, &options, &whole));
    vox_arena arena = vox_arena_create(handle, problem, 0, 0);
    vox_arena_fill(&arena, VOX_DATA_INTEGERS, 1);
    const vox_expectation expected = vox_expect(&arena, VOX_DATA_INTEGERS, 1);
    const vox_buffers buffers = vox_arena_upload(&arena, whole);
    for (int64_t number = 0; number < vox_slab_count(problem, cut); number++)
        run_slab(handle, problem, cut, number, buffers);
    double *results = vox_test_array(arena.count, sizeof(double));
    char text[VOX_PROBLEM_TEXT];
    vox_problem_format(problem, text, sizeof text);
    ck_assert_ptr_null(vox_arena_download(&arena, whole, results));
    ck_assert_msg(vox_results_agree(&arena, &expected, results, 0), "%s cut by %d on axis %d: %s",
                  text, cut.length, cut.axis, vox_last_error());
    free(results);
    free(expected.results);
    vox_arena_destroy(&arena);
    vox_plan_destroy(whole);
}

START_TEST(slabs_add_up_to_the_problem) {
    vox_handle *handle = vox_test_handle("cpu");
    int cut_up = 0;
    for (uint64_t seed = 0; seed < 300; seed++) {
        vox_dice dice = {seed, 0};
        const vox_problem problem = vox_draw_problem((vox_pass)_i, seed, seed, 1e5);
        const int axis = vox_between(&dice, 1, 4);
        const vox_cut cut = {axis == 1 ? 0 : axis, vox_between(&dice, 1, 4)};
        const bool adds_exactly = vox_dtype_size(problem.operand[VOX_W].dtype) > 2 &&
                                  problem.operand[VOX_BIAS].dtype == VOX_ABSENT;
        if ((problem.pass == VOX_BACKWARD_FILTER && !adds_exactly) || problem.multiplier ||
            vox_tensor_is_empty(&problem.operand[VOX_X]) || !vox_can_cut(&problem, cut.axis) ||
            !slabs_have_data(&problem, cut))
            continue;
        assert_slabs_agree(handle, &problem, cut);
        cut_up += vox_slab_count(&problem, cut) > 1;
    }
    ck_assert_int_gt(cut_up, 15);
    vox_handle_destroy(handle);
}
END_TEST

/* Each has more than the limit to copy. */
static const char *const large[] = {
    /* With little arithmetic, for the emulator. */
    "c=9,k=1,in=25x128x128,filter=3x1x1,pad=1x0x0,dtype=bf16,bias=yes",
    "c=9,k=1,in=25x128x128,filter=2x1x1,dtype=bf16,pass=bwd_filter",
    /* As in real layers. */
    "n=5,c=64,k=16,in=8x64x64,filter=1x3x3,pad=0x1x1,dtype=bf16,bias=yes,residual=yes",
    "c=45,k=16,in=4x301x128,filter=3x3x3,pad=2:0x1x1,frames=2,dtype=f16,activation=relu",
    "n=2,c=32,k=8,in=70x48x48,filter=3x3x3,pad=1,padding=replicate,dtype=f32",
    "c=8,k=64,in=61x128x128,filter=3x3x3,stride=2,pad=1,dtype=bf16,pass=bwd_data",
    ("n=2,c=32,k=32,in=9x150x90,filter=3x3x3,pad=1,dtype=bf16,pass=bwd_filter,bias=yes,"
     "residual=yes,mode=convolve"),
};

START_TEST(a_limit_is_met_in_slabs) {
    vox_handle *handle = vox_test_handle("cuda");
    const vox_problem problem = vox_test_problem(large[_i]);
    vox_options options = vox_forcing("relayout");
    options.workspace_limit = 12 << 20;
    vox_plan *plan = NULL;
    vox_trial *trial = NULL;
    vox_verdict verdict = {.struct_size = sizeof verdict};
    ASSERT_OK(vox_plan_create(handle, &problem, &options, &plan));
    ck_assert_uint_le(vox_plan_info(plan)->workspace, options.workspace_limit);
    ASSERT_OK(vox_trial_create(handle, &problem, 1, &trial));
    ASSERT_OK(vox_trial_verify(trial, plan, &verdict));
    ck_assert_msg(verdict.passed, "%s: error %g", vox_plan_info(plan)->policy, verdict.error);
    vox_trial_destroy(trial);
    vox_plan_destroy(plan);
    vox_handle_destroy(handle);
}
END_TEST

Suite *vox_test_suite(void) {
    Suite *suite = suite_create("relayout");
    tcase_add_loop_test(vox_test_case(suite, "slabs"), slabs_add_up_to_the_problem, 0, 3);
    TCase *gpu = vox_test_gpu_case(suite, "gpu");
    for (int i = 0; i < COUNT(large); i++)
        vox_test_add_if_small(gpu, a_limit_is_met_in_slabs, i, large[i]);
    return suite;
}
