/* Multiplier tables: their products, their files, and the order of operands in each pass. The
 * harness tests the table-driven algorithms, and the Python tests the tables' SHA-256 sums. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/arena.h"
#include "support/examine.h"
#include "tensor/values.cuh"
#include "voxdnn/multiplier.h"

enum { ENTRIES = 128 * 128 };
enum { QUIET_NAN = 0x7fc00000 };

static const vox_multiplier *named(const char *name) {
    const vox_multiplier *multiplier = NULL;
    ASSERT_OK(vox_multiplier_find(name, &multiplier));
    return multiplier;
}

static const char *const tables[] = {"exact_7", "mitchell_7", "mbm_7", "mbm_5"};

/* f32 bits. The first seven rows are ApproxTrain's results. */
static const struct {
    uint32_t a, b, product[4];
} worked[] = {
    {0x3F800000, 0x3F800000, {0x3F800000, 0x3F800000, 0x3F8C0000, 0x3F900000}},
    {0x3FC00000, 0x3FC00000, {0x40100000, 0x40000000, 0x40070000, 0x400C0000}},
    {0xC0400000, 0x40A00000, {0xC1700000, 0xC1600000, 0xC16C0000, 0xC1700000}},
    {0x40490FDB, 0x402DF854, {0x41070000, 0x40F60000, 0x41000000, 0x41000000}},
    {0x3FBF0000, 0x3FBD0000, {0x400D0000, 0x3FFC0000, 0x40030000, 0x40000000}},
    {0x3FFF0000, 0x3FFF0000, {0x407E0000, 0x407E0000, 0x407E0000, 0x407C0000}},
    {0x9FC00000, 0x20400000, {0, 0, 0, 0}},
    /* The ends of the range that the GPU's engines take quickly. */
    {0x22000000, 0x22000000, {0x04800000, 0x04800000, 0x048C0000, 0x04900000}},
    {0x52800000, 0x52800000, {0x65800000, 0x65800000, 0x658C0000, 0x65900000}},
    {0x00000000, 0x52FF0000, {0, 0, 0, 0}},
    {0xD2FF0000, 0x80000000, {0, 0, 0, 0}},
    /* Zero, a subnormal, overflow, overflow by the carry alone, Inf, Inf x 0 and NaN. */
    {0x00000000, 0x40800000, {0, 0, 0, 0}},
    {0x007FFFFF, 0x7F000000, {0, 0, 0, 0}},
    {0xFF000000, 0x41000000, {0xFF800000, 0xFF800000, 0xFF800000, 0xFF800000}},
    {0x7F7F0000, 0x3FFF0000, {0x7F800000, 0x7F800000, 0x7F800000, 0x7F800000}},
    {0x7F800000, 0xBF000000, {0xFF800000, 0xFF800000, 0xFF800000, 0xFF800000}},
    {0x7F800000, 0x00000000, {QUIET_NAN, QUIET_NAN, QUIET_NAN, QUIET_NAN}},
    {0x7F800001, 0x3F800000, {QUIET_NAN, QUIET_NAN, QUIET_NAN, QUIET_NAN}},
};

static void assert_worked(float actual, int row, int table) {
    const float expected = vox_float_from_bits(worked[row].product[table]);
    ck_assert_msg(actual == expected || (isnan(actual) && isnan(expected)),
                  "%s gives %a for row %d, not %a", tables[table], actual, row, expected);
}

START_TEST(worked_products) {
    for (int row = 0; row < COUNT(worked); row++) {
        const float a = vox_float_from_bits(worked[row].a), b = vox_float_from_bits(worked[row].b);
        assert_worked(vox_multiplier_product(named(tables[_i]), a, b), row, _i);
        assert_worked(vox_multiplier_product(named(tables[_i]), b, a), row, _i);
    }
}
END_TEST

/* A convolution of one product, with ApproxTrain's a and b. */
static float convolved(vox_handle *handle, const vox_multiplier *multiplier, vox_pass pass, float a,
                       float b) {
    static const vox_role a_role[] = {VOX_X, VOX_Y, VOX_X}, b_role[] = {VOX_W, VOX_W, VOX_Y};
    vox_problem p = vox_test_problem("c=1,k=1,in=1,filter=1");
    p.pass = pass;
    p.multiplier = multiplier;
    vox_plan *plan = NULL;
    ASSERT_OK(vox_plan_create(handle, &p, NULL, &plan));
    vox_arena arena = vox_arena_create(handle, &p, vox_plan_info(plan)->workspace, 0);
    *(float *)arena.operand[a_role[pass]] = a;
    *(float *)arena.operand[b_role[pass]] = b;
    const vox_buffers buffers = vox_arena_upload(&arena, plan);
    ASSERT_OK(vox_plan_run(plan, &buffers, NULL));
    double result = 0;
    ck_assert_ptr_null(vox_arena_download(&arena, plan, &result));
    vox_arena_destroy(&arena);
    vox_plan_destroy(plan);
    return (float)result;
}

START_TEST(convolutions_give_the_worked_products) {
    vox_handle *handle = vox_test_handle(vox_test_devices[_i]);
    for (int table = 0; table < COUNT(tables); table++)
        for (int row = 0; row < COUNT(worked); row++)
            for (vox_pass pass = VOX_FORWARD; pass <= VOX_BACKWARD_FILTER; pass++)
                assert_worked(convolved(handle, named(tables[table]), pass,
                                        vox_float_from_bits(worked[row].a),
                                        vox_float_from_bits(worked[row].b)),
                              row, table);
    vox_handle_destroy(handle);
}
END_TEST

static float first_alone(float a, float b, void *context) {
    (void)b, (void)context;
    return a;
}

START_TEST(each_pass_keeps_approxtrains_operand_order) {
    vox_handle *handle = vox_test_handle(vox_test_devices[_i]);
    const vox_multiplier *lopsided = NULL;
    ASSERT_OK(vox_multiplier_from_function(7, first_alone, NULL, &lopsided));
    for (vox_pass pass = VOX_FORWARD; pass <= VOX_BACKWARD_FILTER; pass++)
        ck_assert_float_eq(convolved(handle, lopsided, pass, 1.25F, -3.5F), -2.5F);
    vox_handle_destroy(handle);
}
END_TEST

/* NHWC with HWIO filters and TensorFlow's SAME, which at stride 2 pads only the end. */
START_TEST(tensorflows_layouts_need_no_copy) {
    vox_handle *handle = vox_test_handle(vox_test_devices[_i]);
    static const char *const passes[] = {"fwd", "bwd_data", "bwd_filter"};
    for (int pass = 0; pass < COUNT(passes); pass++) {
        char text[256];
        snprintf(text, sizeof text,
                 "n=2,c=5,k=7,in=10x12,filter=3x3,stride=2,pad=0:1,layout=nhwc,"
                 "w_strides=1x7x0x105x35,multiplier=mbm_7,pass=%s",
                 passes[pass]);
        vox_assert_right(handle, text, "auto");
    }
    vox_handle_destroy(handle);
}
END_TEST

/* The table takes seven bits of each mantissa, and the bias gradient all of them. */
START_TEST(the_bias_gradient_is_exact) {
    vox_handle *handle = vox_test_handle(vox_test_devices[_i]);
    vox_assert_right(
        handle, "c=5,k=7,in=10x12,filter=3x3,multiplier=mbm_7,pass=bwd_filter,bias=yes", "auto");
    vox_handle_destroy(handle);
}
END_TEST

static float scaled_product(float a, float b, void *factor) { return a * b * *(float *)factor; }

START_TEST(tables_survive_a_file_and_equal_ones_are_one) {
    char path[] = "/tmp/voxdnn-table-XXXXXX";
    close(mkstemp(path));
    const vox_multiplier *made = NULL, *read = NULL;
    for (int design = 0; design <= VOX_MULTIPLIER_MINIMALLY_BIASED; design++) {
        ASSERT_OK(vox_multiplier_generate((vox_multiplier_design)design, _i, &made));
        ASSERT_OK(vox_multiplier_save(made, path));
        ASSERT_OK(vox_multiplier_load(path, &read));
        ck_assert_ptr_eq(read, made);
        ck_assert_ptr_eq(named(vox_multiplier_name(made)), made);
        ck_assert_int_eq(vox_multiplier_bits(read), _i);
    }
    unlink(path);
    ASSERT_OK(vox_multiplier_generate(VOX_MULTIPLIER_EXACT, _i, &made));
    ASSERT_OK(vox_multiplier_from_function(_i, scaled_product, &(float){1}, &read));
    ck_assert_ptr_eq(read, made);
}
END_TEST

START_TEST(both_older_layouts_read_as_seven_bits) {
    static unsigned char bytes[ENTRIES], exact[ENTRIES];
    static uint32_t words[ENTRIES];
    vox_multiplier_to_bytes(named("mbm_7"), bytes, sizeof bytes);
    vox_multiplier_to_bytes(named("exact_7"), exact, sizeof exact);
    for (int i = 0; i < ENTRIES; i++) {
        const uint32_t carry = bytes[i] >> 7;
        words[i] = (bytes[i] & 127U) << 16 |
                   (_i ? carry << 31 : 1U << (23 + carry) | carry << 1 | exact[i] >> 7);
    }
    const vox_multiplier *read = NULL;
    ASSERT_OK(vox_multiplier_from_bytes(words, sizeof words, &read));
    ck_assert_ptr_eq(read, named("mbm_7"));
    words[130] |= 1 << 9;
    ASSERT_FAILS(vox_multiplier_from_bytes(words, sizeof words, &read), VOX_BAD_ARGUMENT,
                 "entry (1, 2)");
}
END_TEST

START_TEST(bad_tables_name_the_cause) {
    const vox_multiplier *m = NULL;
    const unsigned char bytes[16] = {[6] = 4};
    ASSERT_FAILS(vox_multiplier_from_bytes(bytes, 15, &m), VOX_BAD_ARGUMENT, "not 15");
    ASSERT_FAILS(vox_multiplier_from_bytes(bytes, 1, &m), VOX_BAD_ARGUMENT, "not 1");
    ASSERT_FAILS(vox_multiplier_from_bytes(bytes, 16, &m), VOX_BAD_ARGUMENT,
                 "(1, 2), 0x04, has stray bits");
    ASSERT_FAILS(vox_multiplier_load("/dev/zero", &m), VOX_BAD_ARGUMENT, "more than 65536");
    ASSERT_FAILS(vox_multiplier_load("absent.bin", &m), VOX_IO_ERROR, "absent.bin: cannot be read");
    ASSERT_FAILS(vox_multiplier_save(named("mbm_7"), "/dev/full"), VOX_IO_ERROR, "No space");
    ASSERT_FAILS(vox_multiplier_generate(VOX_MULTIPLIER_EXACT, 8, &m), VOX_BAD_ARGUMENT, "not 8");
    ASSERT_FAILS(vox_multiplier_from_function(3, scaled_product, &(float){0.9F}, &m),
                 VOX_BAD_ARGUMENT, "gave 0.9 for 1 x 1");
    ASSERT_FAILS(vox_multiplier_find("table_0", &m), VOX_BAD_ARGUMENT, "nor a table");
    ck_assert_ptr_null(m);
}
END_TEST

Suite *vox_test_suite(void) {
    Suite *suite = suite_create("multiplier");
    const vox_test_cases both = vox_test_both_cases(suite);
    tcase_add_loop_test(both.cpu, worked_products, 0, COUNT(tables));
    tcase_add_loop_test(both.cpu, tables_survive_a_file_and_equal_ones_are_one, 1, 8);
    tcase_add_loop_test(both.cpu, both_older_layouts_read_as_seven_bits, 0, 2);
    tcase_add_test(both.cpu, bad_tables_name_the_cause);
    vox_test_on_both(both, convolutions_give_the_worked_products);
    vox_test_on_both(both, each_pass_keeps_approxtrains_operand_order);
    vox_test_on_both(both, tensorflows_layouts_need_no_copy);
    vox_test_on_both(both, the_bias_gradient_is_exact);
    return suite;
}
