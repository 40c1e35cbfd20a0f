/* Normalisation on data whose right result is known, and what it refuses. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "support/mock.h"
#include "tensor/values.cuh"

static const char *const ALGORITHMS[] = {"tiled", "naive"};

/* Each operand's elements, in the order of memory. The problem is dense. */
typedef struct data {
    vox_problem problem;
    double *values[VOX_ROLES];
} data;

static int64_t count_of(const data *d, int role) {
    return d->problem.operand[role].dtype ? vox_tensor_elements(&d->problem.operand[role]) : 0;
}

static data data_for(const char *text, const char *more) {
    data d = {0};
    ASSERT_OK(vox_problem_parse(text, more, &d.problem));
    for (int role = 0; role < VOX_ROLES; role++)
        d.values[role] = calloc(count_of(&d, role) + 1, sizeof(double));
    return d;
}

static void free_data(data *d) {
    for (int role = 0; role < VOX_ROLES; role++) free(d->values[role]);
}

static void transfer(vox_handle *handle, data *d, int role, void *memory, bool back) {
    const size_t bytes = vox_operand_span(&d->problem, role, NULL);
    const vox_dtype dtype = d->problem.operand[role].dtype;
    char *host = malloc(bytes + 1);
    for (int64_t i = 0; !back && i < count_of(d, role); i++)
        vox_store(host, dtype, i, d->values[role][i]);
    ASSERT_OK(vox_copy(handle, back ? host : memory, back ? memory : host, bytes));
    for (int64_t i = 0; i < count_of(d, role); i++) d->values[role][i] = vox_load(host, dtype, i);
    free(host);
}

static void run(int device, const char *algorithm, data *d, bool in_place) {
    vox_handle *handle = vox_test_handle(vox_test_devices[device]);
    vox_options options = vox_options_default();
    options.policy = algorithm;
    vox_plan *plan;
    ASSERT_OK(vox_plan_create(handle, &d->problem, &options, &plan));
    vox_buffers own = {sizeof own, .workspace_size = vox_plan_info(plan)->workspace};
    ASSERT_OK(vox_allocate(handle, own.workspace_size, &own.workspace));
    for (int role = 0; role < VOX_ROLES; role++) {
        if (!count_of(d, role)) continue;
        ASSERT_OK(
            vox_allocate(handle, vox_operand_span(&d->problem, role, NULL), &own.operand[role]));
        transfer(handle, d, role, own.operand[role], false);
    }
    vox_buffers given = own;
    if (in_place) given.operand[VOX_Y] = own.operand[VOX_RESIDUAL];
    ASSERT_OK(vox_plan_run(plan, &given, NULL));
    for (int role = 0; role < VOX_ROLES; role++)
        transfer(handle, d, role, given.operand[role], true);
    for (int role = 0; role < VOX_ROLES; role++) vox_free(handle, own.operand[role]);
    vox_free(handle, own.workspace);
    vox_plan_destroy(plan);
    vox_handle_destroy(handle);
}

static void set(data *d, int role, const double *values) {
    memcpy(d->values[role], values, count_of(d, role) * sizeof *values);
}

static void expect_values(const data *d, int role, const double *values, int count) {
    ck_assert_int_eq(count_of(d, role), count);
    for (int i = 0; i < count; i++)
        ck_assert_double_eq_tol(d->values[role][i], values[i], 1e-6 * (1 + fabs(values[i])));
}
#define EXPECT(d, role, ...)                                                                       \
    expect_values(d, role, (double[]){__VA_ARGS__}, COUNT(((double[]){__VA_ARGS__})))

/* The channels are {1, 3, 5, 7} and {2, 2, -2, -2}, with variances 5 and 4. */
START_TEST(a_batch_norm_keeps_running_statistics) {
    for (int a = 0; a < COUNT(ALGORITHMS); a++) {
        data d = data_for("norm=batch,n=2,c=2,in=2,eps=4,running=yes,momentum=0.25,scale=yes,bias="
                          "yes,residual=yes,activation=relu",
                          NULL);
        set(&d, VOX_X, (double[]){1, 3, 2, 2, 5, 7, -2, -2});
        set(&d, VOX_SCALE, (double[]){3, sqrt(8)});
        set(&d, VOX_BIAS, (double[]){2, 0});
        set(&d, VOX_RESIDUAL, (double[]){0, 0, 0, 1, 0, 0, 3, 0});
        set(&d, VOX_RUNNING_MEAN, (double[]){8, 4});
        set(&d, VOX_RUNNING_VARIANCE, (double[]){1, 2});
        run(_i, ALGORITHMS[a], &d, true);
        EXPECT(&d, VOX_Y, 0, 1, 2, 3, 3, 5, 1, 0);
        EXPECT(&d, VOX_MEAN, 4, 0);
        EXPECT(&d, VOX_RSTD, 1 / 3.0, 1 / sqrt(8));
        EXPECT(&d, VOX_RUNNING_MEAN, 7, 3);
        EXPECT(&d, VOX_RUNNING_VARIANCE, 0.75 + 5 / 3.0, 1.5 + 4 / 3.0);
        free_data(&d);
    }
}
END_TEST

static const char *const SETS[] = {"norm=instance,c=2,in=6000",
                                   "norm=batch,n=2,c=2,in=3000,layout=ndhwc",
                                   "norm=channel,c=96,in=4,layout=ndhwc"};

/* Each set has equally many elements at mean - spread and at mean + spread. */
static double side_of(int kind, int64_t i) { return i / (kind == 1 ? 2 : 1) % 2 ? 1 : -1; }

START_TEST(any_mean_and_spread_give_unit_values) {
    static const double cases[][2] = {
        {1000.25, 1}, {0x1p20, 0.125}, {0, 0x1p80}, {0x1p-90, 0x1p-100}};
    for (int turn = 0; turn < COUNT(SETS) * COUNT(cases); turn++) {
        const int kind = turn % COUNT(SETS);
        const double *own = cases[turn / COUNT(SETS)];
        data d = data_for(SETS[kind], "eps=0");
        for (int64_t i = 0; i < count_of(&d, VOX_X); i++)
            d.values[VOX_X][i] = own[0] + own[1] * side_of(kind, i);
        run(_i, "tiled", &d, false);
        for (int64_t i = 0; i < count_of(&d, VOX_Y); i++)
            ck_assert_double_eq_tol(d.values[VOX_Y][i], side_of(kind, i), 2e-6);
        free_data(&d);
    }
}
END_TEST

START_TEST(an_outlier_first_loses_nothing) {
    for (int kind = 0; kind < COUNT(SETS); kind++) {
        data d[2] = {data_for(SETS[kind], "eps=0"), data_for(SETS[kind], "eps=0")};
        for (int a = 0; a < 2; a++) {
            for (int64_t i = 0; i < count_of(&d[a], VOX_X); i++)
                d[a].values[VOX_X][i] = i ? 1000 + sin((double)i) : -1e6;
            run(_i, ALGORITHMS[a], &d[a], false);
        }
        for (int64_t i = 0; i < count_of(d, VOX_Y); i++)
            ck_assert_double_eq_tol(d[0].values[VOX_Y][i], d[1].values[VOX_Y][i],
                                    1e-5 * (1 + fabs(d[1].values[VOX_Y][i])));
        free_data(&d[0]), free_data(&d[1]);
    }
}
END_TEST

START_TEST(a_nan_or_inf_spoils_its_own_set_alone) {
    for (int turn = 0; turn < 2 * COUNT(SETS); turn++) {
        data d = data_for(SETS[turn / 2], "eps=0");
        const int64_t count = count_of(&d, VOX_X), sets = count_of(&d, VOX_RSTD);
        for (int64_t i = 0; i < count; i++) d.values[VOX_X][i] = sin((double)i);
        d.values[VOX_X][count - 1] = turn % 2 ? INFINITY : NAN;
        run(_i, "tiled", &d, false);
        int64_t spoiled = 0;
        for (int64_t i = 0; i < count; i++) spoiled += isnan(d.values[VOX_Y][i]) != 0;
        ck_assert(spoiled * sets == count && isnan(d.values[VOX_Y][count - 1]));
        free_data(&d);
    }
}
END_TEST

START_TEST(no_samples_leave_running_statistics_and_give_zero_gradients) {
    data d = data_for("norm=batch,n=0,c=2,in=3,running=yes,scale=yes", NULL);
    set(&d, VOX_RUNNING_MEAN, (double[]){8, 4});
    run(_i, NULL, &d, false);
    EXPECT(&d, VOX_RUNNING_MEAN, 8, 4);
    free_data(&d);
    d = data_for("norm=channel,n=0,c=2,in=3,scale=yes,pass=bwd", NULL);
    set(&d, VOX_DPARAMETERS, (double[]){1, 2, 3, 4});
    run(_i, NULL, &d, false);
    EXPECT(&d, VOX_DPARAMETERS, 0, 0, 0, 0);
    free_data(&d);
}
END_TEST

/* dx, and the parameters' gradients, against differences of the forward pass. */
START_TEST(gradients_are_the_slopes_of_the_forward_pass) {
    static const char *const kinds[] = {"norm=batch", "norm=instance", "norm=group,groups=2",
                                        "norm=channel", "norm=rms"};
    static const char TEXT[] =
        "n=2,c=4,in=3,dtype=f64,scale=yes,bias=yes,residual=yes,activation=gelu";
    static const struct {
        vox_role input, gradient;
        int offset;
    } moved[] = {{VOX_X, VOX_DX},
                 {VOX_RESIDUAL, VOX_DRESIDUAL},
                 {VOX_SCALE, VOX_DPARAMETERS},
                 {VOX_BIAS, VOX_DPARAMETERS, 4}};
    char backward[64];
    snprintf(backward, sizeof backward, "%s,pass=bwd", kinds[_i]);
    data f = data_for(TEXT, kinds[_i]), b = data_for(TEXT, backward);
    for (int role = 0; role <= VOX_RESIDUAL; role++)
        for (int64_t i = 0; i < count_of(&f, role); i++)
            f.values[role][i] = b.values[role][i] = sin(3.0 * role + 1.7 * (double)(i * i));
    run(0, "naive", &f, false);
    set(&b, VOX_MEAN, f.values[VOX_MEAN]), set(&b, VOX_RSTD, f.values[VOX_RSTD]);
    run(0, "naive", &b, false);
    for (int m = 0; m < COUNT(moved); m++) {
        const double step = 1e-6, before = f.values[moved[m].input][1];
        double slope = 0;
        for (int sign = -1; sign <= 1; sign += 2) {
            f.values[moved[m].input][1] = before + sign * step;
            run(0, "naive", &f, false);
            for (int64_t i = 0; i < count_of(&f, VOX_Y); i++)
                slope += sign * f.values[VOX_Y][i] * b.values[VOX_Y][i] / (2 * step);
        }
        f.values[moved[m].input][1] = before;
        ck_assert_double_eq_tol(b.values[moved[m].gradient][moved[m].offset + 1], slope, 1e-7);
    }
    free_data(&f), free_data(&b);
}
END_TEST

/* The samples lie 2^33 elements apart, in memory that is mostly never touched. */
START_TEST(offsets_have_64_bits) {
    vox_handle *handle = vox_test_handle("cpu");
    const vox_problem problem = vox_test_problem(
        "norm=batch,n=2,c=1,in=1,eps=0,statistics=no,x_strides=8589934592x1x1x1x1");
    const size_t bytes = vox_operand_span(&problem, VOX_X, NULL);
    float *x = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    ck_assert(x != MAP_FAILED);
    _Alignas(VOX_WORKSPACE_ALIGNMENT) float y[2], workspace[64];
    x[0] = 3, x[INT64_C(1) << 33] = 5;
    vox_plan *plan;
    ASSERT_OK(vox_plan_create(handle, &problem, NULL, &plan));
    ASSERT_OK(vox_plan_run(
        plan, &(vox_buffers){sizeof(vox_buffers), {x, NULL, y}, workspace, sizeof workspace},
        NULL));
    ck_assert(y[0] == -1 && y[1] == 1);
    munmap(x, bytes);
    vox_plan_destroy(plan);
    vox_handle_destroy(handle);
}
END_TEST

static const char *const refusals[][2] = {
    {"norm=layer", "expected one of batch, instance, group, channel, rms"},
    {"norm=group,groups=3", "does not divide the channels"},
    {"groups=2", "needs a group norm"},
    {"frozen=yes", "needs a batch norm"},
    {"eps=-1", "eps: must be finite"},
    {"running=yes", "running_mean: a norm of this kind takes none"},
    {"momentum=0.5", "needs running=yes"},
    {"norm=batch,in=1,running=yes", "more than one value"},
    {"norm=batch,frozen=yes,statistics=no", "variance: is missing"},
    {"pass=bwd,statistics=no", "rstd: is missing"},
    {"pass=bwd_data", "expected one of fwd, bwd"},
    {"out_dtype=f64", "either all operands are f64"},
    {"filter=3", "unknown key"},
    {"dx_align=4", "no such operand"},
    {"y_strides=0x0x0x0x0", "overlap"},
};

START_TEST(bad_problems_are_refused_with_their_cause) {
    vox_problem problem;
    ASSERT_FAILS(vox_problem_parse(" NORM = Instance,c=8,in=4x4", refusals[_i][0], &problem),
                 VOX_BAD_ARGUMENT, refusals[_i][1]);
}
END_TEST

START_TEST(a_problem_is_built_role_by_role) {
    const vox_tensor x = vox_tensor_dense(VOX_BF16, VOX_NDHWC, (int64_t[]){2, 8, 3, 4, 5});
    vox_problem problem = vox_norm_problem(VOX_NORM_FORWARD, VOX_GROUP_NORM, &x, 4);
    ASSERT_FAILS(vox_problem_validate(&problem), VOX_BAD_ARGUMENT, "y: is missing");
    problem.operand[VOX_Y] = vox_norm_operand(&problem, VOX_Y, VOX_F32, VOX_NDHWC);
    problem.operand[VOX_MEAN] = vox_norm_operand(&problem, VOX_MEAN, VOX_F32, VOX_NDHWC);
    ASSERT_FAILS(vox_problem_validate(&problem), VOX_BAD_ARGUMENT, "mean and rstd");
    problem.operand[VOX_RSTD] = vox_norm_operand(&problem, VOX_SCALE, VOX_F32, VOX_NDHWC);
    ASSERT_FAILS(vox_problem_validate(&problem), VOX_BAD_ARGUMENT, "needs [2, 4, 1, 1, 1]");
    problem.operand[VOX_RSTD] = problem.operand[VOX_MEAN];
    char text[VOX_PROBLEM_TEXT];
    vox_problem_format(&problem, text, sizeof text);
    ck_assert_str_eq(
        text,
        "norm=group,n=2,c=8,in=3x4x5,groups=4,dtype=bf16,layout=ndhwc,pass=fwd,out_dtype=f32");
    ck_assert(!vox_norm_operand(NULL, VOX_Y, VOX_F32, VOX_NCDHW).dtype);
    ck_assert(!vox_norm_problem(VOX_NORM_FORWARD, VOX_RMS_NORM, NULL, 1).operand[VOX_X].dtype);
}
END_TEST

START_TEST(a_forced_convolution_leaves_norms_alone) {
    setenv("VOXDNN_ALGO", "direct", 1);
    setenv("VOXDNN_ALGO_NORM_BWD", "naive", 1);
    vox_handle *handle = vox_test_handle("cpu");
    ck_assert_str_eq(vox_pick(handle, "norm=rms,c=8,in=4", vox_options_default()), "tiled");
    ck_assert_str_eq(vox_pick(handle, "norm=rms,c=8,in=4,pass=bwd", vox_options_default()),
                     "naive");
    vox_handle_destroy(handle);
    unsetenv("VOXDNN_ALGO"), unsetenv("VOXDNN_ALGO_NORM_BWD");
}
END_TEST

START_TEST(batches_share_a_choice_and_a_sample_keeps_its_bits) {
    vox_handle *handle = vox_test_handle("cpu");
    vox_options options = vox_options_default();
    options.shared_batch = 4, options.batch_invariant = 1;
    ck_assert_str_eq(vox_pick(handle, "norm=batch,n=2,c=8,in=4,pass=bwd", options), "tiled");
    ck_assert_str_eq(vox_pick(handle, "norm=group,groups=2,n=2,c=8,in=4", options), "tiled");
    vox_handle_destroy(handle);
    for (int kind = 0; kind < COUNT(SETS); kind += 2) {
        data d[2] = {data_for(SETS[kind], NULL), data_for(SETS[kind], "n=3")};
        for (int j = 0; j < 2; j++) {
            for (int64_t i = 0; i < count_of(&d[j], VOX_X); i++)
                d[j].values[VOX_X][i] = sin((double)i);
            run(_i, "tiled", &d[j], false);
        }
        ck_assert_mem_eq(d[0].values[VOX_Y], d[1].values[VOX_Y],
                         count_of(d, VOX_Y) * sizeof(double));
        free_data(&d[0]), free_data(&d[1]);
    }
}
END_TEST

Suite *vox_test_suite(void) {
    Suite *suite = suite_create("norm");
    const vox_test_cases cases = vox_test_both_cases(suite);
    vox_test_on_both(cases, a_batch_norm_keeps_running_statistics);
    vox_test_on_both(cases, any_mean_and_spread_give_unit_values);
    vox_test_on_both(cases, an_outlier_first_loses_nothing);
    vox_test_on_both(cases, a_nan_or_inf_spoils_its_own_set_alone);
    vox_test_on_both(cases, no_samples_leave_running_statistics_and_give_zero_gradients);
    tcase_add_loop_test(cases.cpu, gradients_are_the_slopes_of_the_forward_pass, 0, 5);
    vox_test_on_both(cases, batches_share_a_choice_and_a_sample_keeps_its_bits);
    tcase_add_test(cases.cpu, a_forced_convolution_leaves_norms_alone);
    tcase_add_test(cases.cpu, offsets_have_64_bits);
    tcase_add_loop_test(cases.cpu, bad_problems_are_refused_with_their_cause, 0, COUNT(refusals));
    tcase_add_test(cases.cpu, a_problem_is_built_role_by_role);
    return suite;
}
