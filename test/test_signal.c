/* Filtering along chosen axes: ArrayFire's vectors, Eigen's cases, and random views against the
 * definition. */
#include <dirent.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/arena.h"
#include "voxdnn/signal.h"

/* Host memory for a view with no negative strides. */
static int64_t span_of(const vox_signal_array *array) {
    int64_t span = 1;
    for (int axis = 0; axis < array->rank; axis++)
        span += (array->size[axis] - 1) * array->stride[axis];
    return span;
}

static float *on_device(vox_handle *handle, const float *host, int64_t count) {
    void *memory = NULL;
    ASSERT_OK(vox_allocate(handle, count * sizeof(float), &memory));
    ASSERT_OK(vox_copy(handle, memory, host, count * sizeof(float)));
    return memory;
}

static void set_dense_y(vox_signal *s, vox_order order) {
    int64_t size[VOX_SIGNAL_RANK];
    ASSERT_OK(vox_signal_y_size(s, size));
    s->y = vox_signal_dense(order, s->x.rank, size);
}

static int kernel_count(const vox_signal *s) { return s->separable ? s->axis_count : 1; }

/* Returns y's span, with NaN in its gaps. `inputs` are x and the kernels. */
static float *filter(vox_handle *handle, const vox_signal *s, float *const *inputs) {
    vox_signal_plan *plan = NULL;
    ASSERT_OK(vox_signal_plan_create(handle, s, NULL, &plan));
    const int64_t count = span_of(&s->y);
    float *y = memset(vox_test_array(count, sizeof(float)), 0xff, count * sizeof(float));
    vox_signal_buffers b = {.struct_size = sizeof b,
                            .x = on_device(handle, inputs[0], span_of(&s->x)),
                            .y = on_device(handle, y, count),
                            .workspace_size = vox_signal_plan_workspace(plan)};
    for (int m = 0; m < kernel_count(s); m++)
        b.kernel[m] = on_device(handle, inputs[1 + m], span_of(&s->kernel[m]));
    ASSERT_OK(vox_allocate(handle, b.workspace_size, &b.workspace));
    ASSERT_OK(vox_signal_run(plan, &b, NULL));
    ASSERT_OK(vox_copy(handle, y, b.y, count * sizeof(float)));
    const void *used[] = {b.x, b.y, b.workspace, b.kernel[0], b.kernel[1], b.kernel[2]};
    for (int i = 0; i < COUNT(used); i++) vox_free(handle, (void *)used[i]);
    vox_signal_plan_destroy(plan);
    return y;
}

/* ---- The definition ---- */

static int64_t pad_before(const vox_signal *s, int m, int64_t taps) {
    const int64_t pads[] = {taps - 1, 0, taps / 2, (taps - 1) / 2, s->pad_before[m]};
    return pads[s->extent];
}

/* The term of y[at] for the kernel's element `number`; false past the last. */
static bool add_term(const vox_signal *s, float *const *inputs, const int64_t *at, int64_t number,
                     double *sum) {
    int64_t x_at[VOX_SIGNAL_RANK], w_offset = 0;
    bool is_filtered[VOX_SIGNAL_RANK] = {false}, is_zero = false;
    double weight = 1;
    for (int m = 0; m < s->axis_count; m++) {
        const vox_signal_array *kernel = &s->kernel[s->separable ? m : 0];
        const int own = s->separable ? 0 : m, axis = s->axes[m];
        const int64_t taps = kernel->size[own], tap = number % taps;
        const int64_t offset =
            (s->mode == VOX_CONVOLVE ? taps - 1 - tap : tap) * kernel->stride[own];
        number /= taps;
        if (s->separable) weight *= inputs[1 + m][offset];
        w_offset += offset;
        is_filtered[axis] = true;
        x_at[axis] = vox_padded_source((int)(at[axis] * s->step[m] + tap - pad_before(s, m, taps)),
                                       0, (int)s->x.size[axis], s->padding[m]);
        is_zero |= x_at[axis] == VOX_ZERO_SOURCE;
    }
    if (number || is_zero) return !number;
    int64_t x_offset = 0;
    for (int axis = 0, next = s->axis_count; axis < s->x.rank; axis++) {
        x_offset +=
            (is_filtered[axis] ? x_at[axis] : at[axis] % s->x.size[axis]) * s->x.stride[axis];
        if (is_filtered[axis] || s->separable || next == s->kernel->rank) continue;
        w_offset += at[axis] % s->kernel->size[next] * s->kernel->stride[next];
        next++;
    }
    *sum += inputs[0][x_offset] * (s->separable ? weight : inputs[1][w_offset]);
    return true;
}

static float *small_integers(vox_dice *dice, const vox_signal_array *array) {
    float *values = vox_test_array(span_of(array), sizeof(float));
    for (int64_t i = span_of(array); i--;) values[i] = (float)vox_between(dice, -4, 4);
    return values;
}

/* Compares up to about 20,000 results exactly, and checks that just y's elements were written. */
static void assert_as_defined(vox_handle *handle, const vox_signal *s, vox_dice *dice) {
    float *inputs[4] = {small_integers(dice, &s->x)};
    for (int m = 0; m < kernel_count(s); m++) inputs[1 + m] = small_integers(dice, &s->kernel[m]);
    float *y = filter(handle, s, inputs);
    int64_t count = 1, written = 0;
    for (int axis = 0; axis < s->y.rank; axis++) count *= s->y.size[axis];
    for (int64_t i = span_of(&s->y); i--;) written += !isnan(y[i]);
    ck_assert_int_eq(written, count);
    for (int64_t i = count - 1; i >= 0; i -= vox_between(dice, 1, (int)(count / 10000) + 1)) {
        int64_t at[VOX_SIGNAL_RANK] = {0}, offset = 0, rest = i;
        for (int axis = 0; axis < s->y.rank; rest /= s->y.size[axis++])
            offset += (at[axis] = rest % s->y.size[axis]) * s->y.stride[axis];
        double sum = 0;
        for (int64_t number = 0; add_term(s, inputs, at, number, &sum);) number++;
        if (y[offset] != sum)
            ck_abort_msg("seed %d: result %d is %g, not %g", (int)dice->seed, (int)i, y[offset],
                         sum);
    }
    free(y);
    for (int i = 0; i < 4; i++) free(inputs[i]);
}

/* Dense in either order, or with shuffled axes and gaps. */
static void draw_strides(vox_dice *dice, vox_signal_array *array, int style) {
    *array = vox_signal_dense((vox_order)(style % 2), array->rank, array->size);
    if (style < 2) return;
    bool is_placed[VOX_SIGNAL_RANK] = {false};
    for (int64_t i = 0, stride = 1; i < array->rank; i++) {
        int axis = vox_between(dice, 0, array->rank - 1);
        while (is_placed[axis]) axis = (axis + 1) % array->rank;
        is_placed[axis] = true;
        array->stride[axis] = stride;
        stride *= array->size[axis] + vox_one_in(dice, 3);
    }
}

static void draw_filtered_axis(vox_dice *dice, vox_signal *s, int m, bool *is_filtered) {
    int axis = vox_between(dice, 0, s->x.rank - 1);
    while (is_filtered[axis]) axis = (axis + 1) % s->x.rank;
    is_filtered[axis] = true;
    const int taps = vox_between(dice, 1, 4);
    s->axes[m] = axis;
    s->step[m] = ONE_OF(dice, 1, 1, 1, 2, 3);
    const bool may_be_short = s->extent != VOX_SIGNAL_VALID && s->extent != VOX_SIGNAL_PADDED;
    s->x.size[axis] = vox_between(dice, may_be_short ? 1 : taps, s->x.rank > 4 ? 5 : 12);
    s->kernel[s->separable ? m : 0].size[s->separable ? 0 : m] = taps;
    if (vox_one_in(dice, 3)) s->padding[m] = (vox_padding)vox_between(dice, 0, VOX_PAD_CIRCULAR);
    if (s->extent != VOX_SIGNAL_PADDED) return;
    s->pad_before[m] = vox_between(dice, 0, 7);
    s->pad_after[m] = vox_between(dice, 0, 7);
}

static vox_signal draw_signal(vox_dice *dice) {
    vox_signal s = vox_signal_default();
    s.mode = ONE_OF(dice, VOX_CORRELATE, VOX_CONVOLVE);
    s.extent = (vox_signal_extent)vox_between(dice, 0, VOX_SIGNAL_PADDED);
    s.separable = vox_one_in(dice, 4);
    s.x.rank = vox_between(dice, 1, VOX_SIGNAL_RANK);
    s.axis_count = vox_between(dice, 1, (int)vox_min(s.x.rank, 3));
    bool is_filtered[VOX_SIGNAL_RANK] = {false};
    for (int m = 0; m < s.axis_count; m++) draw_filtered_axis(dice, &s, m, is_filtered);
    for (int axis = 0, next = s.axis_count; axis < s.x.rank; axis++) {
        if (is_filtered[axis]) continue;
        const int size = vox_between(dice, 1, s.x.rank > 4 ? 3 : 9);
        s.x.size[axis] = vox_one_in(dice, 4) ? 1 : size;
        s.kernel->size[next++] = vox_one_in(dice, 2) ? 1 : size;
    }
    const int style = vox_between(dice, 0, 2);
    for (int m = 0; m < kernel_count(&s); m++) {
        s.kernel[m].rank = s.separable ? 1 : ONE_OF(dice, s.axis_count, s.x.rank);
        draw_strides(dice, &s.kernel[m], vox_between(dice, 0, 2));
    }
    draw_strides(dice, &s.x, style);
    set_dense_y(&s, VOX_ROW_MAJOR);
    draw_strides(dice, &s.y, vox_one_in(dice, 4) ? 2 : style);
    return s;
}

START_TEST(random_views_follow_the_definition) {
    vox_handle *handle = vox_test_handle(vox_test_devices[_i]);
    for (uint64_t seed = 0; seed < (_i ? 16 : 400); seed++) {
        vox_dice dice = {seed};
        const vox_signal s = draw_signal(&dice);
        assert_as_defined(handle, &s, &dice);
    }
    vox_handle_destroy(handle);
}
END_TEST

/* ---- Eigen: a valid correlation. The shapes are those of its tensor tests. ---- */

static const struct {
    int rank, axis_count;
    int64_t x[5], kernel[3];
    int axes[3];
    int64_t y[5];
} eigen_cases[] = {
    {2, 1, {3, 3}, {2}, {0}, {2, 3}},
    {2, 2, {3, 3}, {2, 2}, {0, 1}, {2, 2}},
    {4, 1, {74, 37, 11, 137}, {4}, {1}, {74, 34, 11, 137}},
    {4, 1, {74, 9, 11, 7}, {4}, {0}, {71, 9, 11, 7}},
    {4, 1, {7, 9, 11, 74}, {4}, {3}, {7, 9, 11, 71}},
    {4, 2, {74, 37, 11, 137}, {3, 4}, {1, 2}, {74, 35, 8, 137}},
    {5, 3, {74, 37, 11, 137, 17}, {3, 4, 2}, {1, 2, 3}, {74, 35, 8, 136, 17}},
};

static vox_signal eigen_signal(vox_order order, int rank, const int64_t *x, int axis_count,
                               const int64_t *kernel) {
    vox_signal s = vox_signal_default();
    s.mode = VOX_CORRELATE;
    s.extent = VOX_SIGNAL_VALID;
    s.x = vox_signal_dense(order, rank, x);
    s.kernel[0] = vox_signal_dense(order, axis_count, kernel);
    s.axis_count = axis_count;
    return s;
}

START_TEST(eigens_shapes_in_both_orders) {
    vox_handle *handle = vox_test_handle(vox_test_devices[_i]);
    for (int i = 0; i < 2 * COUNT(eigen_cases); i++) {
        const vox_order order = (vox_order)(i % 2);
        const __typeof__(*eigen_cases) *c = &eigen_cases[i / 2];
        vox_signal s = eigen_signal(order, c->rank, c->x, c->axis_count, c->kernel);
        memcpy(s.axes, c->axes, sizeof s.axes);
        set_dense_y(&s, order);
        ck_assert_mem_eq(s.y.size, c->y, sizeof c->y);
        assert_as_defined(handle, &s, &(vox_dice){i});
    }
    vox_handle_destroy(handle);
}
END_TEST

static void assert_values(vox_handle *handle, vox_signal s, float *const *inputs,
                          const float *expected, int count) {
    set_dense_y(&s, VOX_ROW_MAJOR);
    ck_assert_int_eq(s.y.size[0], count);
    float *y = filter(handle, &s, inputs);
    for (int i = 0; i < count; i++) ck_assert_float_eq(y[i], expected[i]);
    free(y);
}

START_TEST(eigens_modes_and_strides) {
    vox_handle *handle = vox_test_handle(vox_test_devices[_i]);
    float ramp[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13};
    float *inputs[] = {ramp, (float[]){0.5F, 1, 0}};
    vox_signal s = eigen_signal(VOX_ROW_MAJOR, 1, (int64_t[]){3}, 1, (int64_t[]){3});
    assert_values(handle, s, inputs, (float[]){2.5F}, 1);
    s.extent = VOX_SIGNAL_PADDED;
    s.pad_before[0] = s.pad_after[0] = 1;
    assert_values(handle, s, inputs, (float[]){1, 2.5F, 4}, 3);
    s.pad_before[0] = s.pad_after[0] = 2;
    assert_values(handle, s, inputs, (float[]){0, 1, 2.5F, 4, 1.5F}, 5);

    /* Every third value, filtered, and then every second result. */
    s = eigen_signal(VOX_ROW_MAJOR, 1, (int64_t[]){5}, 1, (int64_t[]){3});
    s.x.stride[0] = 3;
    s.step[0] = 2;
    inputs[1] = (float[]){1, 100, 10000};
    assert_values(handle, s, inputs, (float[]){70401, 131007}, 2);
    vox_handle_destroy(handle);
}
END_TEST

START_TEST(an_even_kernels_same_starts_in_two_places) {
    vox_handle *handle = vox_test_handle("cpu");
    float *inputs[] = {(float[]){1, 2, 3}, (float[]){1, 10}};
    vox_signal s = eigen_signal(VOX_ROW_MAJOR, 1, (int64_t[]){3}, 1, (int64_t[]){2});
    s.mode = VOX_CONVOLVE;
    s.extent = VOX_SIGNAL_FULL;
    assert_values(handle, s, inputs, (float[]){1, 12, 23, 30}, 4);
    s.extent = VOX_SIGNAL_SAME;
    assert_values(handle, s, inputs, (float[]){1, 12, 23}, 3);
    s.extent = VOX_SIGNAL_SAME_LATE;
    assert_values(handle, s, inputs, (float[]){12, 23, 30}, 3);
    vox_handle_destroy(handle);
}
END_TEST

/* ---- ArrayFire's test vectors. A file's name gives its parameters. ---- */

typedef struct vectors {
    const char *name;
    int input_count, expected_count;
    int64_t shape[3][4], expected_size[3];
    float *inputs[3], *expected[3];
} vectors;

static double next_number(FILE *file) {
    double number = 0;
    if (fscanf(file, "%lf", &number) != 1) ck_abort_msg("a file of vectors ends early");
    return number;
}

static float *next_values(FILE *file, int64_t count) {
    float *values = vox_test_array(count, sizeof(float));
    for (int64_t i = 0; i < count; i++) values[i] = (float)next_number(file);
    return values;
}

static vectors read_vectors(const char *folder, const char *name) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "r");
    ck_assert_ptr_nonnull(file);
    vectors v = {name, (int)next_number(file)};
    ck_assert(v.input_count == 2 || v.input_count == 3);
    for (int i = 0; i < 4 * v.input_count; i++) v.shape[i / 4][i % 4] = (int64_t)next_number(file);
    v.expected_count = (int)next_number(file);
    ck_assert(v.expected_count == 1 || v.expected_count == 3);
    for (int i = 0; i < v.expected_count; i++) v.expected_size[i] = (int64_t)next_number(file);
    for (int i = 0; i < v.input_count; i++)
        v.inputs[i] =
            next_values(file, v.shape[i][0] * v.shape[i][1] * v.shape[i][2] * v.shape[i][3]);
    for (int i = 0; i < v.expected_count; i++)
        v.expected[i] = next_values(file, v.expected_size[i]);
    fclose(file);
    return v;
}

/* ArrayFire's own tolerance. */
static void assert_expected(const vectors *v, int index, const float *values, int64_t count) {
    ck_assert_int_eq(count, v->expected_size[index]);
    for (int64_t i = 0; i < count; i++)
        if (!(fabsf(values[i] - v->expected[index][i]) <= 1e-3F))
            ck_abort_msg("%s: value %d of array %d is %g, not %g", v->name, (int)i, index,
                         values[i], v->expected[index][i]);
}

static void assert_convolve(vox_handle *handle, const vectors *v) {
    vox_signal s = vox_signal_default();
    if (strstr(v->name, "_same") || strstr(v->name, "launch_bug")) s.extent = VOX_SIGNAL_SAME_LATE;
    s.separable = v->input_count == 3;
    s.axis_count = *v->name == 'v' ? 1 : *v->name == 'c' ? 3 : 2; /* vector, cuboid or conv3d */
    memcpy(s.axes, (int32_t[]){0, 1, 2}, sizeof s.axes);
    s.x = vox_signal_dense(VOX_COLUMN_MAJOR, 4, v->shape[0]);
    for (int m = 0; m < kernel_count(&s); m++)
        s.kernel[m] = vox_signal_dense(VOX_COLUMN_MAJOR, s.separable ? 1 : 4, v->shape[1 + m]);
    set_dense_y(&s, VOX_COLUMN_MAJOR);
    float *y = filter(handle, &s, v->inputs);
    assert_expected(v, 0, y, span_of(&s.y));
    free(y);
}

/* Column-major (w, h, c, n) is NCHW, and ArrayFire's pairs are (w, h). */
static vox_problem convolve2nn_problem(const vectors *v) {
    const char *s = strstr(v->name, "_s") + 2, *p = strstr(v->name, "_p") + 2;
    const char *d = strstr(v->name, "_d") + 2;
    const int64_t *x = v->shape[0], *w = v->shape[1];
    char text[256];
    snprintf(text, sizeof text,
             "n=%d,c=%d,k=%d,in=%dx%d,filter=%dx%d,stride=%cx%c,pad=%cx%c,dilation=%cx%c,"
             "layout=nchw,mode=convolve",
             (int)x[3], (int)x[2], (int)w[3], (int)x[1], (int)x[0], (int)w[1], (int)w[0], s[1],
             s[0], p[1], p[0], d[1], d[0]);
    return vox_test_problem(text);
}

/* The files hold the forward pass, then both gradients for an incoming gradient of ones. */
static void assert_convolve2nn(vox_handle *handle, const vectors *v) {
    vox_problem p = convolve2nn_problem(v);
    for (p.pass = VOX_FORWARD; p.pass <= VOX_BACKWARD_FILTER; p.pass++) {
        vox_plan *plan = NULL;
        ASSERT_OK(vox_plan_create(handle, &p, NULL, &plan));
        vox_arena arena = vox_arena_create(handle, &p, vox_plan_info(plan)->workspace, 0);
        for (int role = VOX_X; role <= VOX_Y; role++)
            for (int64_t i = vox_tensor_elements(&p.operand[role]); i--;)
                ((float *)arena.operand[role])[i] = role == VOX_Y ? 1 : v->inputs[role][i];
        const vox_buffers buffers = vox_arena_upload(&arena, plan);
        ASSERT_OK(vox_plan_run(plan, &buffers, NULL));
        const vox_role output = vox_problem_output(&p);
        ASSERT_OK(vox_copy(handle, arena.operand[output], buffers.operand[output],
                           arena.part[output].bytes));
        assert_expected(v, (int)p.pass, arena.operand[output], arena.count);
        vox_arena_destroy(&arena);
        vox_plan_destroy(plan);
    }
}

START_TEST(arrayfires_vectors) {
    vox_handle *handle = vox_test_handle(vox_test_devices[_i]);
    const char *folder = getenv("VOXDNN_ARRAYFIRE_VECTORS");
    DIR *listing = folder ? opendir(folder) : NULL;
    ck_assert_msg(listing, "cannot read VOXDNN_ARRAYFIRE_VECTORS");
    int files = 0;
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        if (!strstr(entry->d_name, ".test")) continue;
        const vectors v = read_vectors(folder, entry->d_name);
        (v.expected_count == 3 ? assert_convolve2nn : assert_convolve)(handle, &v);
        for (int i = 0; i < 3; i++) {
            free(v.inputs[i]);
            free(v.expected[i]);
        }
        files++;
    }
    ck_assert_int_eq(files, 47);
    if (listing) closedir(listing);
    vox_handle_destroy(handle);
}
END_TEST

/* ---- Bad input ---- */

static vox_signal good_signal(void) {
    vox_signal s = eigen_signal(VOX_ROW_MAJOR, 3, (int64_t[]){4, 6, 8}, 2, (int64_t[]){3, 3});
    memcpy(s.axes, (int32_t[]){1, 2, 0}, sizeof s.axes);
    set_dense_y(&s, VOX_ROW_MAJOR);
    return s;
}

#define ASSERT_REFUSED(change, words)                                                              \
    do {                                                                                           \
        vox_signal s = good_signal();                                                              \
        (change);                                                                                  \
        ASSERT_FAILS(vox_signal_plan_create(handle, &s, NULL, &plan), VOX_BAD_ARGUMENT, words);    \
    } while (0)

START_TEST(bad_signals_name_the_cause) {
    vox_handle *handle = vox_test_handle("cpu");
    vox_signal_plan *plan = NULL;
    ASSERT_REFUSED(s.axes[1] = 1, "axes: 1 is listed twice");
    ASSERT_REFUSED(s.axes[1] = 3, "none is number 3");
    ASSERT_REFUSED(s.axis_count = 4, "axes: there are 4");
    ASSERT_REFUSED(s.x.rank = 9, "x: has 9 axes");
    ASSERT_REFUSED(s.x.stride[0] = INT64_MIN, "overflow");
    ASSERT_REFUSED(s.kernel[0].size[0] = 7, "more than the padded x has");
    ASSERT_REFUSED(s.kernel[0].size[0] = 0, "kernel: is empty");
    ASSERT_REFUSED(s.kernel[0].rank = 1, "kernel: has 1 axes");
    ASSERT_REFUSED(s.kernel[0] = vox_signal_dense(0, 3, (int64_t[]){3, 3, 5}), "batch of 5");
    ASSERT_REFUSED(s.separable = 1, "separable form has one axis");
    ASSERT_REFUSED(s.step[0] = 0, "step: 0");
    ASSERT_REFUSED(s.pad_after[0] = 1, "VOX_SIGNAL_PADDED");
    ASSERT_REFUSED(s.y.size[2] = 8, "y: axis 2 has size 8, but the result has 6");
    ASSERT_REFUSED(s.y.stride[0] = 0, "overlap");
    ASSERT_REFUSED(s.dtype = VOX_ABSENT, "dtype");
    vox_handle_destroy(handle);
}
END_TEST

START_TEST(the_separable_form_respects_its_workspace) {
    vox_handle *handle = vox_test_handle("cpu");
    vox_signal s = good_signal();
    s.separable = 1;
    s.kernel[0] = s.kernel[1] = vox_signal_dense(VOX_ROW_MAJOR, 1, (int64_t[]){3});
    vox_options options = vox_options_default();
    options.workspace_limit = 0;
    vox_signal_plan *plan = NULL;
    ASSERT_FAILS(vox_signal_plan_create(handle, &s, &options, &plan), VOX_NO_ALGORITHM,
                 "512 bytes");
    options.workspace_limit = 512;
    ASSERT_OK(vox_signal_plan_create(handle, &s, &options, &plan));
    ck_assert_uint_eq(vox_signal_plan_workspace(plan), 512);
    const vox_signal_buffers buffers = {.struct_size = sizeof buffers, .workspace_size = 511};
    ASSERT_FAILS(vox_signal_run(plan, &buffers, NULL), VOX_BAD_ARGUMENT, "workspace: has 511");
    vox_signal_plan_destroy(plan);
    vox_handle_destroy(handle);
}
END_TEST

Suite *vox_test_suite(void) {
    Suite *suite = suite_create("signal");
    const vox_test_cases both = vox_test_both_cases(suite);
    vox_test_on_both(both, random_views_follow_the_definition);
    vox_test_on_both(both, eigens_shapes_in_both_orders);
    vox_test_on_both(both, eigens_modes_and_strides);
    if (getenv("VOXDNN_ARRAYFIRE_VECTORS"))
        vox_test_on_both(both, arrayfires_vectors);
    else
        vox_test_skipped_case("arrayfire", "VOXDNN_ARRAYFIRE_VECTORS names no folder");
    tcase_add_test(both.cpu, an_even_kernels_same_starts_in_two_places);
    tcase_add_test(both.cpu, bad_signals_name_the_cause);
    tcase_add_test(both.cpu, the_separable_form_respects_its_workspace);
    return suite;
}
