#include "support/expect.h"

#include <stdlib.h>

#include "naive/conv.cuh"

static const double REFERENCE_TERMS = 2e6;
enum { FEWEST_SAMPLES = 64 };

static int result_dtype(const vox_conv *conv, int64_t number) {
    return number < vox_output_count(conv) ? vox_output_view(conv)->dtype : conv->bias.dtype;
}

static vox_expected from_reference(const vox_conv *conv, int64_t number) {
    const vox_place place = vox_reference_place(conv, number);
    const vox_sum sum = vox_reference_sum(conv, &place, 0, 1);
    vox_conv linear = *conv;
    linear.activation = VOX_IDENTITY;
    const double added = vox_reference_finish(&linear, &place, 0);
    const double scale = fabs(vox_reference_finish(&linear, &place, 1) - added);
    /* A bias and a residual may cancel in `added`, so the most that both can be stands in. */
    const bool adds =
        conv->residual.dtype || (conv->bias.dtype && conv->pass != VOX_BACKWARD_FILTER);
    return (vox_expected){vox_reference_finish(conv, &place, sum.value),
                          sum.magnitude * scale + (adds ? 4 : 0), fabs(sum.value * scale + added),
                          FROM_REFERENCE};
}

static void from_cpu_pick(const vox_arena *arena, vox_expected *expected) {
    static vox_handle *cpu;
    if (!cpu) cpu = vox_test_handle("cpu");
    vox_options options = vox_options_default();
    options.policy = "auto";
    options.forbid = VOX_NAIVE;
    vox_plan *plan = NULL;
    if (vox_plan_create(cpu, &arena->problem, &options, &plan)) return;
    vox_arena copy = vox_arena_create(cpu, &arena->problem, vox_plan_info(plan)->workspace,
                                      vox_plan_packed_size(plan));
    memcpy(copy.before, arena->before, copy.part[ARENA_PACKED].start);
    const vox_buffers buffers = vox_arena_upload(&copy, plan);
    double *results = vox_test_array(arena->count, sizeof(double));
    ASSERT_OK(vox_plan_run(plan, &buffers, NULL));
    vox_arena_download(&copy, plan, results);
    for (int64_t i = 0; i < arena->count; i++)
        expected[i] = (vox_expected){.value = results[i], .source = FROM_CPU_PICK};
    free(results);
    vox_arena_destroy(&copy);
    vox_plan_destroy(plan);
}

vox_expectation vox_expect(const vox_arena *arena, vox_data data, uint64_t seed) {
    const int64_t count = arena->count;
    vox_expectation e = {data, vox_test_array(count, sizeof(vox_expected))};
    e.terms = fmax(vox_problem_flops(&arena->problem) / 2 / fmax((double)count, 1), 1);
    const double affordable = fmax(REFERENCE_TERMS / (e.terms + 16), FEWEST_SAMPLES);
    const int64_t samples = vox_min(count, (int64_t)affordable);
    if (samples < count) from_cpu_pick(arena, e.results);
    vox_dice dice = {seed};
    for (int64_t i = 0; i < samples; i++) {
        int64_t number = i;
        if (samples < count && i)
            number = i == 1 ? count - 1 : vox_between(&dice, 0, (int)count - 1);
        const vox_expected one = e.results[number] = from_reference(&arena->conv, number);
        if (!isfinite(one.magnitude)) continue;
        e.largest_magnitude = fmax(e.largest_magnitude, one.magnitude);
        e.largest_argument = fmax(e.largest_argument, one.argument);
    }
    return e;
}

static double roundoff(int dtype) {
    static const double units[] = {
        [VOX_F16] = 0x1p-11, [VOX_BF16] = 0x1p-8, [VOX_F32] = 0x1p-24, [VOX_F64] = 0x1p-53};
    return units[dtype];
}

/* One rounding of the result, after a sum in f32 (f64 for f64) that may truncate, as tensor cores
 * do, and an activation that is good to the result's precision. */
static double tolerance(const vox_arena *arena, const vox_expectation *e, const vox_expected *one,
                        int dtype, uint32_t attributes) {
    const bool is_own = one->source == FROM_REFERENCE && !(attributes & VOX_NONLOCAL);
    const double magnitude = is_own ? one->magnitude : 4 * fmax(e->largest_magnitude, e->terms);
    const double argument = is_own ? one->argument : 4 * e->largest_argument;
    const int input = vox_input_dtype(&arena->problem);
    double sum = roundoff(input == VOX_F64 ? VOX_F64 : VOX_F32) * (16 + sqrt(e->terms));
    if (attributes & VOX_NONLOCAL) sum *= 16;
    if (attributes & VOX_REDUCED_PRECISION) sum += 5 * fmax(roundoff(input), roundoff(VOX_F16));
    const double roundings = one->source == FROM_REFERENCE ? 1 : 2;
    return roundings * roundoff(dtype) * fmax(fabs(one->value), dtype == VOX_F16 ? 0x1p-14 : 0) +
           sum * magnitude + (arena->conv.activation >= VOX_SILU ? roundoff(dtype) * argument : 0);
}

static double rounded(double value, int dtype) {
    char *slot = vox_test_array(1, sizeof(double));
    vox_store(slot, dtype, 0, value);
    value = vox_load(slot, dtype, 0);
    free(slot);
    return value;
}

static bool agrees(const vox_arena *arena, const vox_expectation *e, int64_t number, double result,
                   uint32_t attributes) {
    const vox_expected *one = &e->results[number];
    if (one->source == FROM_NOWHERE) return e->data == VOX_DATA_PLANTED || isfinite(result);
    if (!isfinite(one->value)) return !isfinite(result);
    if (result == one->value) return true;
    const int dtype = result_dtype(&arena->conv, number);
    if (e->data == VOX_DATA_INTEGERS && arena->conv.activation < VOX_SILU &&
        !(attributes & (VOX_NONLOCAL | VOX_REDUCED_PRECISION)) &&
        arena->conv.slope == (float)arena->conv.slope)
        return result == rounded(one->value, dtype);
    return isfinite(result) &&
           fabs(result - one->value) <= tolerance(arena, e, one, dtype, attributes);
}

bool vox_results_agree(const vox_arena *arena, const vox_expectation *e, const double *results,
                       uint32_t attributes) {
    static const char *const data_names[] = {"integers", "random data",
                                             "data with a NaN and an Inf"};
    int64_t first = 0, wrong = 0;
    for (int64_t i = arena->count; i--;)
        if (!agrees(arena, e, i, results[i], attributes)) {
            first = i;
            wrong++;
        }
    if (!wrong) return true;
    const vox_place place = vox_reference_place(&arena->conv, first);
    vox_fail(VOX_DEVICE_ERROR,
             "on %s, %lld of %lld results are wrong; %s[%d,%d,%d,%d,%d] is %.9g, and the "
             "reference %.9g",
             data_names[e->data], (long long)wrong, (long long)arena->count,
             place.is_bias_gradient ? "bias" : "output", place.at[0], place.at[1], place.at[2],
             place.at[3], place.at[4], results[first], from_reference(&arena->conv, first).value);
    return false;
}
