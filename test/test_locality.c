/* Each output is right by the measure of its own window, whatever lies elsewhere and however uneven
 * the data and the filter are. Every variant that qualifies by default is held to that. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "naive/conv.cuh"
#include "support/arena.h"

enum { MOST_COMPARED = 3000, MOST_CHANGED = 100 };

static const char *const layers[] = {
    "c=16,k=16,in=9x8x10,filter=3x3x3,pad=1",
    "c=16,k=18,in=9x8x10,filter=3x3x3,pad=1,pass=bwd_data,layout=ndhwc",
    "c=9,k=8,in=9x8x10,filter=3x3x3,pad=1,dtype=f64",
    "c=16,k=16,in=9x8x10,filter=3x3x3,pad=1,dtype=bf16,out_dtype=f32,layout=ndhwc",
    "c=400,k=4,in=3x4x5,filter=3x3x3,pad=1",
    "c=32,k=16,in=9x5x6,filter=3x1x1,pad=1x0x0,layout=ndhwc",
    "c=3,k=16,in=9x15x15,filter=3x5x5,stride=1x2x2,pad=1x2x2",
};

/* One input's element. `at` holds the indices of its five axes. */
typedef double pattern(const int at[5], const int64_t size[5], vox_dice *dice);

static bool is_central(const int at[5], const int64_t size[5]) {
    return at[2] == size[2] / 2 && at[3] == size[3] / 2 && at[4] == size[4] / 2;
}

static double level;

#define PATTERN(name, value)                                                                       \
    static double name(const int at[5], const int64_t size[5], vox_dice *dice) {                   \
        (void)at, (void)size, (void)dice;                                                          \
        return value;                                                                              \
    }

PATTERN(ones, 1)
PATTERN(constant, level)
PATTERN(dense, 2 * vox_uniform(dice) - 1)
PATTERN(positive, vox_uniform(dice))
PATTERN(sparse, vox_one_in(dice, 40) * positive(at, size, dice))
PATTERN(rare, vox_one_in(dice, 1000) * positive(at, size, dice))
PATTERN(wide, exp2(-40 * vox_uniform(dice)))
PATTERN(identity, at[0] == at[1] && is_central(at, size))
PATTERN(nearly_identity, identity(at, size, dice) + 1e-12 * (1 + vox_uniform(dice)))
PATTERN(causal, dense(at, size, dice) * (at[2] == 2 ? 0 : 1))
PATTERN(nearly_causal, dense(at, size, dice) * (at[2] == 2 ? 1e-9 : 1))
PATTERN(ones_and_outlier, at[1] == 0 && is_central(at, size) ? 1e8 : 1)
PATTERN(dense_and_outlier, dense(at, size, dice) * ones_and_outlier(at, size, dice))
PATTERN(dense_and_inf, dense(at, size, dice) + (at[1] == 0 && is_central(at, size) ? INFINITY : 0))
PATTERN(dense_and_nan, dense(at, size, dice) + (at[1] == 0 && is_central(at, size) ? NAN : 0))
PATTERN(dense_and_loud_planes, dense(at, size, dice) * (at[2] >= size[2] - 2 ? 1e4 : 1))

typedef struct trial {
    vox_handle *handle;
    vox_plan *plan;
    vox_arena arena;
    char text[2 * VOX_PROBLEM_TEXT];
} trial;

static void fill(trial *t, vox_role role, pattern *value) {
    const vox_tensor *tensor = &t->arena.problem.operand[role];
    vox_dice dice = {.seed = role};
    for (int64_t number = 0; number < vox_tensor_elements(tensor); number++) {
        int at[5];
        int64_t rest = number;
        for (int axis = 4; axis >= 0; rest /= tensor->size[axis--])
            at[axis] = (int)(rest % tensor->size[axis]);
        vox_store(vox_arena_element(&t->arena, role, number), (int)tensor->dtype, 0,
                  value(at, tensor->size, &dice));
    }
}

/* The filter gradient takes x for the filter. The caller frees the results. */
static double *run(trial *t, pattern *data, pattern *filter) {
    const vox_pass pass = t->arena.problem.pass;
    fill(t, pass == VOX_FORWARD ? VOX_X : VOX_Y, data);
    fill(t, pass == VOX_BACKWARD_FILTER ? VOX_X : VOX_W, filter);
    const vox_buffers buffers = vox_arena_upload(&t->arena, t->plan);
    ASSERT_OK(vox_plan_run(t->plan, &buffers, NULL));
    double *results = vox_test_array((size_t)t->arena.count, sizeof *results);
    ck_assert_ptr_null(vox_arena_download(&t->arena, t->plan, results));
    return results;
}

static vox_sum reference(const trial *t, int64_t number) {
    const vox_place place = vox_reference_place(&t->arena.conv, number);
    return vox_reference_sum(&t->arena.conv, &place, 0, 1);
}

/* Holds a sample of the errors to a share of the sum of the terms' magnitudes. */
static void check_errors(trial *t, pattern *data, pattern *filter, double bound, const char *name) {
    double *results = run(t, data, filter);
    if (t->arena.problem.operand[VOX_X].dtype == VOX_F64) bound *= 1e-13 / 2e-6;
    const double samples =
        fmin(MOST_COMPARED, 1e6 * (double)t->arena.count / vox_problem_flops(&t->arena.problem));
    const int64_t step = (int64_t)((double)t->arena.count / fmax(samples, 2)) | 1;
    for (int64_t i = t->arena.count - 1; i >= 0; i -= step) {
        const vox_sum sum = reference(t, i);
        if (!(fabs(results[i] - sum.value) <= bound * sum.magnitude))
            ck_abort_msg("%s, %s: result %lld is %.9g, not %.9g", t->text, name, (long long)i,
                         results[i], sum.value);
    }
    free(results);
}

#define CHECK_ERRORS(t, data, filter, bound)                                                       \
    check_errors(t, data, filter, bound, #data " by " #filter)

static void examine(const char *device, const char *text, void (*check)(trial *)) {
    trial t = {vox_test_handle(device)};
    const vox_problem problem = vox_test_problem(text);
    vox_operator *op;
    ASSERT_OK(vox_operator_create(t.handle, &problem, NULL, &op));
    const bool on_cpu = strcmp(device, "cpu") == 0; /* where variants cost no compiling */
    const vox_algo_info *info;
    int count = 0;
    for (size_t i = 0; (info = (on_cpu ? vox_operator_variant : vox_operator_algo)(op, i)); i++) {
        if (!info->qualifies || info->attributes & VOX_NAIVE || strstr(info->policy, "_serial"))
            continue;
        vox_options options = vox_options_default();
        options.policy = info->policy;
        ASSERT_OK(vox_plan_create(t.handle, &problem, &options, &t.plan));
        snprintf(t.text, sizeof t.text, "%s on %s", info->policy, text);
        t.arena = vox_arena_create(t.handle, &problem, vox_plan_info(t.plan)->workspace, 0);
        check(&t);
        vox_arena_destroy(&t.arena);
        vox_plan_destroy(t.plan);
        count++;
    }
    ck_assert_int_gt(count, 0);
    vox_operator_destroy(op);
    vox_handle_destroy(t.handle);
}

static void examine_layers(int device, void (*check)(trial *)) {
    for (int i = 0; i < COUNT(layers); i++) examine(vox_test_devices[device], layers[i], check);
}

static void check_identity(trial *t) {
    double *results = run(t, ones_and_outlier, identity), *plain = run(t, ones, identity);
    int64_t changed = 0;
    for (int64_t i = 0; i < t->arena.count; i++) changed += results[i] != plain[i];
    ck_assert_msg(changed <= 1, "%s: one value changed %d outputs", t->text, (int)changed);
    free(results);
    free(plain);
    CHECK_ERRORS(t, ones_and_outlier, identity, 2e-6);
}

START_TEST(an_identity_filter_copies_beside_an_outlier) { examine_layers(_i, check_identity); }
END_TEST

static void check_signs(trial *t) {
    pattern *const pairs[][2] = {{sparse, sparse}, {rare, positive}, {rare, wide}, {wide, sparse}};
    for (int pair = 0; pair < COUNT(pairs); pair++) {
        double *results = run(t, pairs[pair][0], pairs[pair][1]);
        int64_t negative = 0;
        for (int64_t i = 0; i < t->arena.count; i++) negative += !(results[i] >= 0);
        ck_assert_msg(!negative, "%s: pair %d has %d below 0", t->text, pair, (int)negative);
        free(results);
    }
}

START_TEST(terms_of_one_sign_give_that_sign) { examine_layers(_i, check_signs); }
END_TEST

static void check_small_taps(trial *t) {
    CHECK_ERRORS(t, ones_and_outlier, nearly_identity, 1e-5);
    CHECK_ERRORS(t, dense_and_loud_planes, nearly_causal, 1e-5);
    CHECK_ERRORS(t, dense_and_outlier, dense, 1e-5);
    CHECK_ERRORS(t, rare, wide, 1e-5);
}

START_TEST(large_values_under_small_taps_stay_small) { examine_layers(_i, check_small_taps); }
END_TEST

/* Outputs that get the same terms from both data must have the same bits. */
static void check_unchanged(trial *t, pattern *data, pattern *filter, const char *name) {
    double *plain = run(t, dense, filter);
    int64_t unchanged = 0, numbers[MOST_CHANGED];
    double magnitudes[MOST_CHANGED], *results = run(t, data, filter);
    int count = 0;
    vox_dice dice = {0};
    for (int64_t i = 0; i < t->arena.count; i++) unchanged += results[i] == plain[i];
    for (int64_t i = 0; i < 20 * t->arena.count && count < MOST_CHANGED; i++) {
        const int64_t number = (int64_t)(vox_throw(&dice) % (uint64_t)t->arena.count);
        if (results[number] == plain[number]) continue;
        numbers[count] = number;
        magnitudes[count++] = reference(t, number).magnitude;
    }
    ck_assert_msg(unchanged > 0 && count > 0, "%s, %s: all or none changed", t->text, name);
    fill(t, t->arena.problem.pass == VOX_FORWARD ? VOX_X : VOX_Y, dense);
    for (int i = 0; i < count; i++)
        if (reference(t, numbers[i]).magnitude == magnitudes[i])
            ck_abort_msg("%s, %s: result %d went from %.9g to %.9g", t->text, name, (int)numbers[i],
                         plain[numbers[i]], results[numbers[i]]);
    free(results);
    free(plain);
}

static void check_zero_taps(trial *t) {
    if (t->arena.conv.in[0] > 3) check_unchanged(t, dense_and_loud_planes, causal, "zero taps");
}

START_TEST(data_under_a_zero_tap_changes_nothing) { examine_layers(_i, check_zero_taps); }
END_TEST

static void check_outside(trial *t) {
    check_unchanged(t, dense_and_outlier, dense, "1e8");
    check_unchanged(t, dense_and_inf, dense, "Inf");
    check_unchanged(t, dense_and_nan, dense, "NaN");
}

START_TEST(data_outside_a_window_changes_nothing) { examine_layers(_i, check_outside); }
END_TEST

static void check_constant(trial *t) {
    level = 0.1;
    CHECK_ERRORS(t, constant, ones, 2e-6);
}

START_TEST(long_sums_of_equal_terms_do_not_drift) {
    static const char *const sums[] = {
        "c=1,k=1,in=104x110,filter=101x101",
        "c=8,k=8,groups=8,in=104x110,filter=101x101,layout=ndhwc",
        "c=1,k=1,in=200020,filter=200001",
        "c=512,k=8,in=4x4x6,filter=3x3x3",
        "c=512,k=2,in=4x4x6,filter=3x3x3,layout=ndhwc",
        "c=4,k=512,in=5x5x6,filter=3x3x3,pad=1,pass=bwd_data",
        "c=9000,k=4,in=3x4x4,filter=3x3x3",
        "c=50000,k=4,in=1x2x4,filter=1x1x1",
        "c=50000,k=4,in=1x2x4,filter=1x1x1,dtype=f64",
        "c=2,k=2,in=64x64x64,filter=1x1x2,pass=bwd_filter,bias=yes",
        "c=2,k=2,groups=2,in=64x64x64,filter=1x1x2,pass=bwd_filter,bias=yes,dtype=f64",
    };
    for (int i = 0; i < COUNT(sums); i++) examine(vox_test_devices[_i], sums[i], check_constant);
}
END_TEST

/* With padding, the measure is the largest output. */
static void check_levels(trial *t) {
    double *counts = run(t, ones, ones), largest = 0;
    for (int64_t i = 0; i < t->arena.count; i++) largest = fmax(largest, counts[i]);
    for (int step = 0; step < 40; step++) {
        level = (float)(1 + step / 41.0);
        double *results = run(t, constant, ones);
        for (int64_t i = 0; i < t->arena.count; i++)
            if (!(fabs(results[i] / level - counts[i]) <= 2e-6 * largest))
                ck_abort_msg("%s: %.9g times %g gave %.9g", t->text, level, counts[i], results[i]);
        free(results);
    }
    free(counts);
}

START_TEST(equal_terms_do_not_drift_beside_padding) {
    examine(vox_test_devices[_i], "c=384,k=1,in=2x4x4,filter=3x3x3,pad=1", check_levels);
    examine(vox_test_devices[_i], "c=192,k=1,in=3x3x4,filter=3x3x3,pad=1", check_levels);
}
END_TEST

Suite *vox_test_suite(void) {
    Suite *suite = suite_create("locality");
    const vox_test_cases cases = vox_test_both_cases(suite);
    vox_test_on_both(cases, an_identity_filter_copies_beside_an_outlier);
    vox_test_on_both(cases, terms_of_one_sign_give_that_sign);
    vox_test_on_both(cases, large_values_under_small_taps_stay_small);
    vox_test_on_both(cases, data_under_a_zero_tap_changes_nothing);
    vox_test_on_both(cases, data_outside_a_window_changes_nothing);
    vox_test_on_both(cases, long_sums_of_equal_terms_do_not_drift);
    vox_test_on_both(cases, equal_terms_do_not_drift_beside_padding);
    return suite;
}
