/* <conv(x, w), g> = <x, dx> = <w, dw>, exactly, on small integers in f64. This ties the three
 * passes to each other with no reference between them. */
#include <stdlib.h>

#include "naive/conv.cuh"
#include "support/arena.h"
#include "support/examine.h"

/* The same logical values in every pass, whatever the role's place in it. */
static double value_of(uint64_t seed, vox_role role, int64_t number) {
    return vox_between(&(vox_dice){seed * VOX_ROLES + role, (uint64_t)number}, -3, 3);
}

/* The inner product of the pass's result with the values of the role that it computes. */
static double inner_product(vox_handle *handle, const vox_problem *problem, const char *policy,
                            uint64_t seed) {
    const vox_options options = vox_forcing(policy);
    vox_plan *plan = NULL;
    ASSERT_OK(vox_plan_create(handle, problem, &options, &plan));
    vox_arena arena = vox_arena_create(handle, problem, vox_plan_info(plan)->workspace, 0);
    /* The output is filled too: the run ignores that, and the host's image keeps it. */
    for (vox_role role = VOX_X; role <= VOX_Y; role++)
        for (int64_t i = 0; i < vox_tensor_elements(&problem->operand[role]); i++)
            vox_store(vox_arena_element(&arena, role, i), VOX_F64, 0, value_of(seed, role, i));
    const vox_buffers buffers = vox_arena_upload(&arena, plan);
    ASSERT_OK(vox_plan_run(plan, &buffers, NULL));
    double *results = vox_test_array(arena.count, sizeof(double)), product = 0;
    ck_assert_ptr_null(vox_arena_download(&arena, plan, results));
    for (int64_t i = 0; i < arena.count; i++)
        product += results[i] * vox_load(arena.before + arena.result_offsets[i], VOX_F64, 0);
    free(results);
    vox_arena_destroy(&arena);
    vox_plan_destroy(plan);
    return product;
}

/* A drawn geometry, with dense f64 operands and no epilogue. */
static vox_problem linear_problem(uint64_t seed) {
    vox_problem p = vox_draw_problem(VOX_FORWARD, seed, seed, 3e5);
    for (vox_role role = 0; role < VOX_ROLES; role++)
        p.operand[role] =
            role > VOX_Y ? (vox_tensor){VOX_ABSENT}
                         : vox_tensor_dense(VOX_F64, (vox_layout)(seed % 2), p.operand[role].size);
    p.activation = VOX_IDENTITY;
    p.multiplier = NULL;
    p.has_filter_group_stride = false;
    return p;
}

static void assert_adjoint(const char *device, const char *policy, int problems) {
    vox_handle *handle = vox_test_handle(device);
    int nonzero = 0;
    for (int seed = 0; seed < problems; seed++) {
        vox_problem p = linear_problem(seed);
        char text[VOX_PROBLEM_TEXT];
        vox_problem_format(&p, text, sizeof text);
        const double forward = inner_product(handle, &p, policy, seed);
        nonzero += forward != 0;
        for (p.pass = VOX_BACKWARD_DATA; p.pass <= VOX_BACKWARD_FILTER; p.pass++) {
            const double backward = inner_product(handle, &p, policy, seed);
            ck_assert_msg(backward == forward, "%s: %g forward, but %g in pass %d", text, forward,
                          backward, p.pass);
        }
    }
    ck_assert_int_gt(nonzero, problems / 2);
    vox_handle_destroy(handle);
}

START_TEST(the_reference_is_adjoint) { assert_adjoint("cpu", "naive", 150); }
END_TEST

START_TEST(the_cpu_picks_are_adjoint) { assert_adjoint("cpu", "auto", 150); }
END_TEST

START_TEST(the_gpu_picks_are_adjoint) { assert_adjoint("cuda", "auto", 8); }
END_TEST

Suite *vox_test_suite(void) {
    Suite *suite = suite_create("adjoint");
    TCase *cpu = vox_test_case(suite, "cpu");
    tcase_add_test(cpu, the_reference_is_adjoint);
    tcase_add_test(cpu, the_cpu_picks_are_adjoint);
    tcase_add_test(vox_test_gpu_case(suite, "gpu"), the_gpu_picks_are_adjoint);
    return suite;
}
