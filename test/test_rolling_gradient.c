/* What the harness's random problems seldom reach in the rolling filter gradient: real layers'
 * shapes, values that are not finite at the very edge, and f32 sums of millions of terms. */
#include <math.h>
#include <stdlib.h>

#include "naive/conv.cuh"
#include "support/examine.h"
#include "support/expect.h"

enum { MOST_PLANS = 8 };

static const char *const layers[] = {
    "c=32,k=32,in=3x9x16,filter=3x3x3,pad=1,dtype=bf16,layout=ndhwc",
    "c=16,k=16,in=4x9x24,filter=3x3x3,pad=1,dtype=f16,bias=f32,out_dtype=f32,residual=yes",
    "c=8,k=16,in=6x10x32,filter=4x4x4,stride=2,pad=1,dtype=bf16",
    "n=2,c=45,k=16,in=4x5x8,filter=3x1x1,pad=1x0x0,dtype=bf16,layout=ndhwc",
    "c=3,k=8,in=6x14x16,filter=5x7x7,stride=1x2x2,pad=2x3x3,dtype=bf16,layout=ndhwc",
    "c=1,k=32,in=5x9x24,filter=3x3x3,pad=1",
    "c=32,k=1,in=5x9x24,filter=3x3x3,pad=1,dtype=bf16",
    "c=24,k=3,in=2x9x16,filter=3x3x3,pad=2:0x1x1,frames=1,dtype=bf16,layout=ndhwc",
    "c=16,k=3,in=4x6x11,filter=3x3x3,pad=1,padding=reflect,dtype=f16",
    "c=16,k=2,in=5x7x16,filter=3x3x3,dilation=2,pad=2x5x3,layout=ndhwc",
    "c=24,k=24,groups=6,in=3x7x12,filter=3x3x3,pad=1,dtype=bf16,layout=ndhwc",
    "c=96,k=24,in=5x9x19,filter=3x3x3,stride=2,pad=1,dtype=f16,layout=ndhwc",
    "c=64,k=64,in=3x7x11,filter=1x3x3,dilation=1x1x2,pad=0x1x2,dtype=bf16,layout=ndhwc",
    "n=5,c=3,k=16,in=15x24,filter=7x7,stride=2,pad=3,dtype=bf16,layout=ndhwc",
};

typedef struct subject {
    vox_handle *handle;
    vox_examinee variant[MOST_PLANS];
    int count;
    vox_arena arena;
} subject;

/* Plans each variant of `rolling` that has no forbidden attribute. None, on another GPU. */
static subject open_subject(const char *text, uint32_t forbidden) {
    subject s = {vox_test_handle("cuda")};
    vox_problem problem;
    vox_operator *op = NULL;
    ASSERT_OK(vox_problem_parse(text, "pass=bwd_filter", &problem));
    ASSERT_OK(vox_operator_create(s.handle, &problem, NULL, &op));
    int64_t workspace = 0;
    const vox_algo_info *info = NULL;
    for (size_t i = 0; (info = vox_operator_variant(op, i)) && s.count < MOST_PLANS; i++) {
        if (strcmp(info->name, "rolling") != 0 || !info->available || info->attributes & forbidden)
            continue;
        const vox_options options = vox_forcing(info->policy);
        ASSERT_OK(vox_plan_create(s.handle, &problem, &options, &s.variant[s.count++].plan));
        workspace = vox_max(workspace, (int64_t)info->workspace);
    }
    ck_assert(s.count > 0 || vox_handle_device(s.handle)->sm != 90);
    vox_operator_destroy(op);
    s.arena = vox_arena_create(s.handle, &problem, (size_t)workspace, 0);
    return s;
}

static void close_subject(subject *s) {
    for (int i = 0; i < s->count; i++) vox_plan_destroy(s->variant[i].plan);
    vox_arena_destroy(&s->arena);
    vox_handle_destroy(s->handle);
}

/* The caller frees the results. */
static double *results_of(subject *s, const vox_plan *plan) {
    double *results = vox_test_array(s->arena.count, sizeof(double));
    const vox_buffers buffers = vox_arena_upload(&s->arena, plan);
    ASSERT_OK(vox_plan_run(plan, &buffers, NULL));
    ck_assert_ptr_null(vox_arena_download(&s->arena, plan, results));
    return results;
}

static void set_element(vox_arena *arena, vox_role role, int64_t number, double value) {
    vox_store(vox_arena_element(arena, role, number), (int)arena->problem.operand[role].dtype, 0,
              value);
}

START_TEST(every_variant_is_right) {
    subject s = open_subject(layers[_i], 0);
    vox_examine(s.handle, s.variant, s.count, 1);
    for (int i = 0; i < s.count; i++)
        ck_assert_msg(!*s.variant[i].fault, "%s on %s: %s",
                      vox_plan_info(s.variant[i].plan)->policy, layers[_i], s.variant[i].fault);
    close_subject(&s);
}
END_TEST

/* A corner of x misses some taps, and a corner of y meets the zero padding. */
START_TEST(infinite_corners_reach_their_sums_alone) {
    subject s = open_subject(layers[_i], VOX_REDUCED_PRECISION);
    for (vox_role role = VOX_X; role <= VOX_Y; role += VOX_Y - VOX_X) {
        vox_arena_fill(&s.arena, VOX_DATA_RANDOM, 1);
        set_element(&s.arena, role, 0, INFINITY);
        set_element(&s.arena, role, vox_tensor_elements(&s.arena.problem.operand[role]) - 1,
                    -INFINITY);
        const vox_expectation expected = vox_expect(&s.arena, VOX_DATA_PLANTED, 1);
        for (int i = 0; i < s.count; i++) {
            const vox_algo_info *info = vox_plan_info(s.variant[i].plan);
            double *results = results_of(&s, s.variant[i].plan);
            ck_assert_msg(vox_results_agree(&s.arena, &expected, results, info->attributes),
                          "%s on %s: %s", info->policy, layers[_i], vox_last_error());
            free(results);
        }
        free(expected.results);
    }
    close_subject(&s);
}
END_TEST

typedef enum data_set { SIGNED, POSITIVE, CONSTANT, SPREAD, HUGE_X, DATA_SETS } data_set;

static double draw_value(data_set set, vox_role role, vox_dice *dice) {
    const double u = vox_uniform(dice);
    switch (set) {
    case SIGNED: return 2 * u - 1;
    case POSITIVE: return u;
    case CONSTANT: return role == VOX_X ? 0.1 : 0.7;
    case SPREAD: return pow(10, 30 * u - 15) * ONE_OF(dice, -1, 1);
    default: return role == VOX_X ? 0x1.fffffep127 * (1 - u / 128) : u * 0x1p-40;
    }
}

START_TEST(long_f32_sums_keep_f32_accuracy) {
    /* As long as two million terms are on a whole H100, on the emulator's few multiprocessors. */
    vox_handle *handle = vox_test_handle("cuda");
    const bool is_small = vox_handle_device(handle)->processors < 16;
    vox_handle_destroy(handle);
    subject s = open_subject(is_small ? "c=2,k=2,in=16x64x64,filter=1x1x3"
                                      : "c=2,k=2,in=128x128x128,filter=1x1x3",
                             VOX_REDUCED_PRECISION);
    vox_dice dice = {1};
    for (vox_role role = VOX_X; role <= VOX_Y; role += VOX_Y - VOX_X)
        for (int64_t i = vox_tensor_elements(&s.arena.problem.operand[role]); i--;)
            set_element(&s.arena, role, i, draw_value((data_set)_i, role, &dice));
    const vox_expectation expected = vox_expect(&s.arena, VOX_DATA_RANDOM, 1);
    for (int i = 0; i < s.count; i++) {
        double *results = results_of(&s, s.variant[i].plan), error = 0, largest = 0;
        for (int64_t j = 0; j < s.arena.count; j++) {
            ck_assert(isfinite(results[j]));
            error = fmax(error, fabs(results[j] - expected.results[j].value));
            largest = fmax(largest, fabs(expected.results[j].value));
        }
        ck_assert_double_le(error / largest, 2e-6);
        free(results);
    }
    free(expected.results);
    close_subject(&s);
}
END_TEST

Suite *vox_test_suite(void) {
    Suite *suite = suite_create("rolling_gradient");
    TCase *gpu = vox_test_gpu_case(suite, "gpu");
    tcase_add_loop_test(gpu, every_variant_is_right, 0, COUNT(layers));
    tcase_add_loop_test(gpu, infinite_corners_reach_their_sums_alone, 0, COUNT(layers));
    tcase_add_loop_test(gpu, long_f32_sums_keep_f32_accuracy, 0, DATA_SETS);
    return suite;
}
