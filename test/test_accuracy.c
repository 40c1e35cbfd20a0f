/* Every f32 algorithm that qualifies by default is within 2e-6 of the largest output, on data that
 * is hard for split operands and for long sums. The f64 pick gives the true results, and is itself
 * held to 1e-13 of the reference. Prints each algorithm's largest error.
 *
 * VOXDNN_TEST_TERMS skips problems with more multiply-adds. */
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "naive/conv.cuh"
#include "support/arena.h"

static const double F32_BOUND = 2e-6, F64_BOUND = 1e-13;
static const double MOST_REFERENCE_TERMS = 2e7, MOST_CPU_TERMS = 1.5e8;

static const char *const layers[] = {
    "c=8,k=8,in=2x4x8,filter=1x3x3,pad=0x1x1", /* small enough to emulate */
    "c=1,k=1,in=1x1x600,filter=1x1x255",
    "c=16,k=16,in=4x6x18,filter=3x3x3,pad=1",
    "c=16,k=16,in=4x8x18,filter=3x3x3,pad=1,groups=16",
    "n=2,c=32,k=32,in=8x16x16,filter=3x3x3,pad=1",
    "c=32,k=64,in=12x16x24,filter=3x3x3,stride=2,pad=1",
    "c=1,k=32,in=32x32x32,filter=7x7x7,stride=2,pad=3",
    "c=96,k=3,in=6x24x32,filter=3x3x3,pad=1",
    "c=16,k=16,in=16x24x24,filter=7x7x7,pad=3,groups=16",
    "c=1,k=1,in=1x80x96,filter=1x63x63",
    "c=128,k=128,in=4x14x14,filter=3x3x3,pad=1,groups=32",
    "c=1024,k=256,in=2x14x14,filter=1x1x1",
    "c=3,k=256,in=4x64x64,filter=2x16x16,stride=2x16x16",
    "c=384,k=384,in=2x4x4,filter=3x3x3,pad=1",
    "c=512,k=512,in=4x16x16,filter=3x3x3,pad=1",
    /* The filter gradients of these have two and four million terms. */
    "c=2,k=2,in=128x128x128,filter=1x1x3,pad=0x0x1",
    "n=2,c=2,k=2,in=128x128x128,filter=1x1x3,pad=0x0x1,groups=2",
    "c=16,k=16,in=128x128x128,filter=3x3x3,pad=1",
    "c=8,k=8,in=128x128x128,filter=3x3x3,pad=1,groups=8",
    "c=8,k=16,in=128x128x128,filter=1x1x1",
};

static const char *const passes[] = {"fwd", "bwd_data", "bwd_filter"};
static const char *const layouts[] = {"ncdhw", "ndhwc"};

enum { CASES = COUNT(layers) * COUNT(passes) * COUNT(layouts), MOST_ALGORITHMS = 64 };

typedef enum data_set {
    NORMAL,
    POSITIVE,
    CONSTANT,
    SPREAD,
    WIDELY_SPREAD,
    HUGE_FIRST,
    HUGE_SECOND,
    TINY_FIRST,
    TINY_SECOND,
    DATA_SETS
} data_set;

static const char *const data_names[] = {"normal",      "positive",      "constant",
                                         "spread",      "widely spread", "huge first",
                                         "huge second", "tiny first",    "tiny second"};

/* One value of input 0 or 1. Beside values near FLT_MAX stand ones that keep the sums finite. */
static float draw_value(vox_dice *dice, data_set set, int input, double terms) {
    const uint64_t bits = vox_throw(dice);
    const float unit = (float)(bits >> 40) * 0x1p-24F, sign = bits & 1 ? 1.0F : -1.0F;
    if (set == POSITIVE) return unit;
    if (set == CONSTANT) return input == 0 ? 0.1F : 1; /* each addition rounds the same way */
    if (set == SPREAD) return sign * exp2f((2 * unit - 1) * 29.89F);        /* 1e-9 to 1e9 */
    if (set == WIDELY_SPREAD) return sign * exp2f((2 * unit - 1) * 49.83F); /* 1e-15 to 1e15 */
    if (set >= TINY_FIRST) /* half of them subnormal */
        return sign * unit * (set == (input == 0 ? TINY_FIRST : TINY_SECOND) ? 0x1p-125F : 0x1p30F);
    if (set == (input == 0 ? HUGE_FIRST : HUGE_SECOND))
        return sign * FLT_MAX * fminf(1, 0.5F + unit);
    const float angle = (float)(bits & 0xffffff) * 0x1p-23F * (float)M_PI;
    const float normal = sqrtf(-2 * logf(1 - unit)) * cosf(angle);
    return set == NORMAL ? normal : normal / (float)(16 * sqrt(terms));
}

/* A dense problem's operands, on the host and on the device. */
typedef struct tensors {
    vox_handle *handle;
    vox_problem problem;
    void *host[VOX_ROLES];
    vox_buffers buffers;
} tensors;

static size_t bytes_of(const tensors *t, vox_role role) {
    return vox_operand_span(&t->problem, role, NULL);
}

static tensors tensors_create(vox_handle *handle, const char *text, const char *dtype) {
    tensors t = {.handle = handle, .buffers = {.struct_size = sizeof(vox_buffers)}};
    ASSERT_OK(vox_problem_parse(text, dtype, &t.problem));
    for (vox_role role = VOX_X; role <= VOX_Y; role++) {
        t.host[role] = vox_test_array(bytes_of(&t, role), 1);
        ASSERT_OK(vox_allocate(handle, bytes_of(&t, role), &t.buffers.operand[role]));
    }
    return t;
}

static void tensors_destroy(tensors *t) {
    for (vox_role role = VOX_X; role <= VOX_Y; role++) {
        free(t->host[role]);
        vox_free(t->handle, t->buffers.operand[role]);
    }
}

static int64_t output_count(const tensors *t) {
    return vox_tensor_elements(&t->problem.operand[vox_problem_output(&t->problem)]);
}

static double terms_of_a_sum(const tensors *t) {
    return vox_problem_flops(&t->problem) / 2 / (double)output_count(t);
}

static void fill(tensors *single, tensors *twin, data_set set) {
    vox_dice dice = {.seed = set};
    const double terms = terms_of_a_sum(single);
    int input = 0;
    for (vox_role role = VOX_X; role <= VOX_Y; role++) {
        if (role == vox_problem_output(&single->problem)) continue;
        float *narrow = single->host[role];
        double *wide = twin->host[role];
        const size_t count = bytes_of(single, role) / sizeof *narrow;
        for (size_t i = 0; i < count; i++)
            wide[i] = narrow[i] = draw_value(&dice, set, input, terms);
        ASSERT_OK(vox_copy(single->handle, single->buffers.operand[role], narrow,
                           count * sizeof *narrow));
        ASSERT_OK(vox_copy(twin->handle, twin->buffers.operand[role], wide, count * sizeof *wide));
        input++;
    }
}

/* Runs a policy, or the default pick for NULL, and returns the output on the host. */
static const void *run(tensors *t, const char *policy) {
    const vox_role output = vox_problem_output(&t->problem);
    vox_options options = vox_options_default();
    options.policy = policy;
    vox_plan *plan;
    ASSERT_OK(vox_plan_create(t->handle, &t->problem, &options, &plan));
    t->buffers.workspace_size = vox_plan_info(plan)->workspace;
    ASSERT_OK(vox_allocate(t->handle, t->buffers.workspace_size, &t->buffers.workspace));
    memset(t->host[output], 0xff, bytes_of(t, output));
    ASSERT_OK(
        vox_copy(t->handle, t->buffers.operand[output], t->host[output], bytes_of(t, output)));
    ASSERT_OK(vox_plan_run(plan, &t->buffers, NULL));
    ASSERT_OK(
        vox_copy(t->handle, t->host[output], t->buffers.operand[output], bytes_of(t, output)));
    vox_free(t->handle, t->buffers.workspace);
    vox_plan_destroy(plan);
    return t->host[output];
}

static double largest_of(const double *values, int64_t count) {
    double largest = 0;
    for (int64_t i = 0; i < count; i++)
        largest = fabs(values[i]) > largest ? fabs(values[i]) : largest;
    return largest;
}

/* Infinite if any result is not finite. */
static double error_of(const float *results, const double *truth, int64_t count) {
    double worst = 0;
    for (int64_t i = 0; i < count; i++) {
        const double error = fabs(results[i] - truth[i]);
        if (!isfinite(error)) return INFINITY;
        if (error > worst) worst = error;
    }
    return worst / largest_of(truth, count);
}

/* Compares a sample of the f64 results with the reference. */
static void check_f64(const tensors *t, const char *text) {
    vox_conv conv = vox_conv_of(&t->problem);
    vox_conv_bind(&conv, &t->problem, t->host);
    const int64_t count = output_count(t);
    const double bound = F64_BOUND * largest_of(t->host[vox_problem_output(&t->problem)], count);
    vox_dice dice = {0};
    for (int i = 0; i < 256 && i * terms_of_a_sum(t) < MOST_REFERENCE_TERMS / 4; i++) {
        const vox_place place = vox_reference_place(&conv, (long long)(vox_throw(&dice) % count));
        long double sum = 0; /* in parts, so that the reference's own rounding does not count */
        const int parts = terms_of_a_sum(t) > 1e5 ? 32 : 1;
        for (int part = 0; part < parts; part++)
            sum += vox_reference_sum(&conv, &place, part, parts).value;
        const double error = fabs(vox_load_result(&conv, &place) - (double)sum);
        ck_assert_msg(error <= bound, "%s in f64: off by %g, more than %g", text, error, bound);
    }
}

static bool takes_part(const vox_algo_info *algo, const tensors *t) {
    return algo->qualifies && (!(algo->attributes & VOX_NAIVE) ||
                               vox_problem_flops(&t->problem) / 2 < MOST_REFERENCE_TERMS / 4);
}

/* Returns how many algorithms miss the bound. */
static int examine(tensors *single, tensors *twin, const char *text) {
    vox_operator *op;
    const vox_algo_info *algo;
    double worst[MOST_ALGORITHMS] = {0};
    data_set worst_set[MOST_ALGORITHMS] = {NORMAL};
    ASSERT_OK(vox_operator_create(single->handle, &single->problem, NULL, &op));
    for (data_set set = NORMAL; set < DATA_SETS; set++) {
        fill(single, twin, set);
        const double *truth = run(twin, NULL);
        if (set == NORMAL) check_f64(twin, text);
        for (size_t i = 0; i < MOST_ALGORITHMS && (algo = vox_operator_algo(op, i)); i++) {
            const double error = takes_part(algo, single) ? error_of(run(single, algo->policy),
                                                                     truth, output_count(single))
                                                          : 0;
            if (error > worst[i]) worst[i] = error, worst_set[i] = set;
        }
    }
    int misses = 0;
    for (size_t i = 0; i < MOST_ALGORITHMS && (algo = vox_operator_algo(op, i)); i++) {
        if (!takes_part(algo, single)) continue;
        printf("%s\t%.1e\t%s\t%s\t%s\n", worst[i] > F32_BOUND ? "MISS" : "ok", worst[i],
               data_names[worst_set[i]], algo->policy, text);
        misses += worst[i] > F32_BOUND;
    }
    fflush(stdout);
    vox_operator_destroy(op);
    return misses;
}

static void examine_device(const char *device, double most_terms) {
    vox_handle *handle = vox_test_handle(device);
    int misses = 0;
    for (long i = 0; i < CASES; i++) {
        if (!vox_test_is_mine(i)) continue;
        char text[VOX_PROBLEM_TEXT];
        snprintf(text, sizeof text, "%s,pass=%s,layout=%s", layers[i / 6], passes[i / 2 % 3],
                 layouts[i % 2]);
        const vox_problem problem = vox_test_problem(text);
        const bool large = vox_tensor_elements(&problem.operand[VOX_X]) > 1 << 21;
        if (vox_problem_flops(&problem) / 2 > most_terms ||
            (large && problem.pass != VOX_BACKWARD_FILTER))
            continue;
        tensors single = tensors_create(handle, text, "dtype=f32"),
                twin = tensors_create(handle, text, "dtype=f64");
        misses += examine(&single, &twin, text);
        tensors_destroy(&single);
        tensors_destroy(&twin);
    }
    vox_handle_destroy(handle);
    ck_assert_msg(misses == 0, "%d algorithms miss the bound: see the lines marked MISS", misses);
}

START_TEST(f32_is_accurate_on_the_cpu) {
    examine_device("cpu", (double)vox_test_setting("VOXDNN_TEST_TERMS", (long)MOST_CPU_TERMS));
}
END_TEST

START_TEST(f32_is_accurate_on_the_gpu) {
    examine_device("cuda", (double)vox_test_setting("VOXDNN_TEST_TERMS", INT64_MAX));
}
END_TEST

Suite *vox_test_suite(void) {
    Suite *suite = suite_create("accuracy");
    tcase_add_test(vox_test_case(suite, "cpu"), f32_is_accurate_on_the_cpu);
    tcase_add_test(vox_test_gpu_case(suite, "gpu"), f32_is_accurate_on_the_gpu);
    return suite;
}
