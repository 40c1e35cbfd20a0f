/* The wrappers' corners, which the harness's draws seldom reach, and the batch options. */
#include <stdio.h>
#include <stdlib.h>

#include "ops/conv/wrappers/part.h"
#include "support/arena.h"
#include "support/examine.h"
#include "support/mock.h"
#include "tensor/values.cuh"

static void offer_slivers(vox_query *query, const vox_problem *problem) {
    vox_offer_pieces(query, problem, "", 200);
}

/* Every small geometry along one axis: phases that no tap meets, windows wholly in the padding,
 * and pieces of one row. */
START_TEST(every_small_geometry_is_right) {
    static const char *const policies[][2] = {{"pass=bwd_data", "turned/naive,phases/naive"},
                                              {"pass=bwd_data", "slivers/naive,naive"},
                                              {"pass=bwd_data", "columns/naive,turned/naive"},
                                              {"pass=fwd", "slivers/naive,naive"}};
    vox_handle *handle = vox_test_handle("cpu");
    vox_algorithm slivers = vox_split;
    slivers.name = "slivers";
    slivers.offer = offer_slivers;
    ASSERT_OK(vox_register_algorithm(handle, &slivers));
    int wrapped = 0;
    for (int i = 0; i < 4 * 4 * 3 * 4 * 3 * 2; i++) {
        char text[256];
        snprintf(text, sizeof text,
                 "n=%d,c=4,k=6,groups=2,in=%dx2x3,filter=%dx1x2,stride=%dx1x1,dilation=%dx1x1,"
                 "pad=%d:%dx0x0,mode=%s,bias=yes,residual=yes,%s",
                 1 + i % 5, i % 7 ? 11 + i % 7 : 4 + i / 16 % 3 * 4, 1 + i % 4, 1 + i / 4 % 4,
                 1 + i / 16 % 3, i / 48 % 4, i / 192 % 3 * 2, i / 576 ? "convolve" : "correlate",
                 policies[_i][0]);
        vox_assert_right(handle, text, policies[_i][1]);
        wrapped += !!strchr(vox_pick(handle, text, vox_forcing(policies[_i][1])), '/');
    }
    ck_assert_int_gt(wrapped, 900);
    vox_handle_destroy(handle);
}
END_TEST

START_TEST(corners_are_right_over_the_tuned_children) {
    static const char *const cases[][2] = {
        {"c=3,k=8,in=4x28x28,filter=2x14x14,stride=2x14x14,pass=bwd_data", "phases"},
        {"c=8,k=8,in=5x6x7,filter=1x1x1,stride=2,pass=bwd_data,bias=yes,activation=relu", "phases"},
        {"c=8,k=8,groups=8,in=5x6x7,filter=3x3x3,pad=1,pass=bwd_data,dtype=f16", "turned"},
        {"c=4,k=4,in=5x6x7,filter=3x3x3,pad=2,padding=reflect/circular/replicate,pass=bwd_data,"
         "dtype=bf16,layout=ndhwc,residual=yes",
         "fold"},
        {"c=2,k=6,groups=2,in=5x6x7,filter=3x3x3,pass=bwd_filter,bias=yes", "group"},
        {"c=0,k=2,in=3x3x3,filter=3x3x3,bias=yes", "auto"},
        {"n=0,c=2,k=2,in=3x3x3,filter=3x3x3,pass=bwd_filter", "auto"},
    };
    vox_handle *handle = vox_test_handle(vox_test_devices[_i]);
    for (int i = 0; i < COUNT(cases); i++) vox_assert_right(handle, cases[i][0], cases[i][1]);
    vox_handle_destroy(handle);
}
END_TEST

START_TEST(strides_with_many_phases_get_a_tuned_pick) {
    static const char *const layers[] = {
        "c=1,k=34,in=3328,filter=1024,stride=256",
        ("n=2,c=6,k=40,groups=2,in=70x80,filter=35x4,stride=33x2,pad=3,layout=ndhwc,mode=convolve,"
         "bias=yes,residual=yes,activation=relu,dtype=f16"),
        "c=2,k=64,in=30x30x30,filter=5x5x5,stride=7,dilation=4,pad=2,dtype=f64",
        "c=2,k=32,in=400,filter=80,stride=40,pad=20,padding=reflect",
    };
    vox_handle *handle = vox_test_handle("cpu");
    for (int i = 0; i < COUNT(layers); i++) {
        char text[256];
        snprintf(text, sizeof text, "%s,pass=bwd_data", layers[i]);
        const char *pick = vox_pick(handle, text, vox_options_default());
        ck_assert_msg(!strstr(pick, "naive"), "%s on %s", pick, text);
        vox_assert_right(handle, text, "auto");
    }
    vox_handle_destroy(handle);
}
END_TEST

START_TEST(a_transposed_convolution_gets_its_output_sizes) {
    vox_problem given = vox_problem_default();
    given.groups = 2;
    given.stride[2] = 2;
    given.dilation[1] = 3;
    given.pad_before[2] = given.pad_after[2] = 1;
    given.operand[VOX_Y] = vox_tensor_dense(VOX_F32, VOX_NCDHW, (int64_t[]){2, 4, 3, 4, 5});
    given.operand[VOX_W] = vox_tensor_dense(VOX_F32, VOX_NCDHW, (int64_t[]){4, 3, 2, 2, 3});
    given.operand[VOX_BIAS] = vox_tensor_dense(VOX_F32, VOX_NCDHW, (int64_t[]){1, 6, 1, 1, 1});
    vox_problem problem = given;
    ASSERT_FAILS(vox_problem_transpose(&problem, ((int64_t[]){0, 0, 2}), VOX_F32, VOX_NCDHW),
                 VOX_BAD_ARGUMENT, "output_padding: 2 along width");
    ck_assert_int_eq(problem.pass, given.pass);
    ASSERT_OK(vox_problem_transpose(&problem, ((int64_t[]){0, 2, 1}), VOX_F32, VOX_NCDHW));
    const int64_t expected[5] = {2, 6, 4, 9, 10};
    ck_assert_mem_eq(problem.operand[VOX_X].size, expected, sizeof expected);
    char text[VOX_PROBLEM_TEXT];
    vox_problem_format(&problem, text, sizeof text);
    vox_handle *handle = vox_test_handle("cpu");
    vox_assert_right(handle, text, "phases");
    vox_handle_destroy(handle);
}
END_TEST

/* The results of a batch that repeats one sample. The caller frees them. */
static double *run_copies(vox_handle *handle, const char *layer, int batch, int64_t *per_sample) {
    char text[256];
    snprintf(text, sizeof text, "n=%d,%s", batch, layer);
    const vox_problem problem = vox_test_problem(text);
    vox_plan *plan;
    ASSERT_OK(vox_plan_create(handle, &problem, &OPTIONS(.batch_invariant = 1), &plan));
    vox_arena arena = vox_arena_create(handle, &problem, vox_plan_info(plan)->workspace, 0);
    vox_arena_fill(&arena, VOX_DATA_RANDOM, 1);
    const vox_role inputs[] = {VOX_W, problem.pass == VOX_FORWARD ? VOX_X : VOX_Y};
    for (int i = 0; i < COUNT(inputs); i++) {
        const vox_tensor *tensor = &problem.operand[inputs[i]];
        const int64_t count = vox_tensor_elements(tensor), period = count / (i ? batch : 1);
        for (int64_t at = 0; at < count; at++)
            vox_store(vox_arena_element(&arena, inputs[i], at), (int)tensor->dtype, 0,
                      vox_uniform(&(vox_dice){i, at % period}) - 0.5);
    }
    const vox_buffers buffers = vox_arena_upload(&arena, plan);
    ASSERT_OK(vox_plan_run(plan, &buffers, NULL));
    double *results = vox_test_array(arena.count, sizeof *results);
    ck_assert(!vox_arena_download(&arena, plan, results));
    *per_sample = arena.count / batch;
    vox_arena_destroy(&arena);
    vox_plan_destroy(plan);
    return results;
}

START_TEST(equal_samples_give_equal_bits_in_any_batch) {
    static const char *const layers[] = {
        "c=128,k=64,in=3x4x4,filter=3x3x3,pad=1,dtype=bf16,layout=ndhwc",
        "c=5,k=7,in=5x7x9,filter=3x3x3,stride=2,pass=bwd_data",
        "c=9,k=9,groups=9,in=3x5x7,filter=3x3x3,pad=1,dtype=f16",
    };
    vox_handle *handle = vox_test_handle(vox_test_devices[_i]);
    for (int i = 0; i < COUNT(layers); i++) {
        int64_t count;
        double *alone = run_copies(handle, layers[i], 1, &count);
        for (int batch = 2; batch < 10; batch += 7) {
            double *all = run_copies(handle, layers[i], batch, &count);
            int64_t same = 0;
            while (same < batch * count && all[same] == alone[same % count]) same++;
            ck_assert_msg(same == batch * count, "%s differs at n=%d", layers[i], batch);
            free(all);
        }
        free(alone);
    }
    vox_handle_destroy(handle);
}
END_TEST

Suite *vox_test_suite(void) {
    Suite *suite = suite_create("wrappers");
    const vox_test_cases cases = vox_test_both_cases(suite);
    tcase_add_loop_test(cases.cpu, every_small_geometry_is_right, 0, 4);
    tcase_add_test(cases.cpu, a_transposed_convolution_gets_its_output_sizes);
    tcase_add_test(cases.cpu, strides_with_many_phases_get_a_tuned_pick);
    vox_test_on_both(cases, corners_are_right_over_the_tuned_children);
    vox_test_on_both(cases, equal_samples_give_equal_bits_in_any_batch);
    return suite;
}
