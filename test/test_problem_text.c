/* Problem strings: what they mean, that they survive a round trip, and how bad ones are refused. */
#include <stdio.h>

#include "support/draw.h"

static void assert_values(const int64_t *actual, const int64_t *expected, int count) {
    for (int i = 0; i < count; i++) ck_assert_int_eq(actual[i], expected[i]);
}

START_TEST(keys_reach_their_fields) {
    const vox_problem p = vox_test_problem("n=2,c=6,k=4,groups=2,in=9x10x11,filter=3x2x1,"
                                           "stride=1x2x3,pad=2:0x1x0,dtype=bf16,layout=ndhwc");
    assert_values(p.operand[VOX_X].size, (int64_t[]){2, 6, 9, 10, 11}, 5);
    assert_values(p.operand[VOX_X].stride, (int64_t[]){5940, 1, 660, 66, 6}, 5);
    assert_values(p.operand[VOX_W].size, (int64_t[]){4, 3, 3, 2, 1}, 5);
    assert_values(p.operand[VOX_Y].size, (int64_t[]){2, 4, 9, 6, 4}, 5);
    assert_values(p.pad_before, (int64_t[]){2, 1, 0}, 3);
    assert_values(p.pad_after, (int64_t[]){0, 1, 0}, 3);
    ck_assert_int_eq(p.operand[VOX_Y].dtype, VOX_BF16);
}
END_TEST

START_TEST(one_value_serves_only_the_given_axes) {
    const vox_problem p = vox_test_problem("c=1,k=1,in=8x8,filter=3,pad=1,stride=2");
    assert_values(p.operand[VOX_W].size + 2, (int64_t[]){1, 3, 3}, 3);
    assert_values(p.pad_before, (int64_t[]){0, 1, 1}, 3);
    assert_values(p.stride, (int64_t[]){1, 2, 2}, 3);
}
END_TEST

START_TEST(case_spaces_and_overrides) {
    vox_problem p;
    char text[VOX_PROBLEM_TEXT];
    ASSERT_OK(vox_problem_parse(" C = 3 , K=4, IN=8 X 8,Filter=3x3,LAYOUT=NHWC,\r\n", "k=5", &p));
    vox_problem_format(&p, text, sizeof text);
    ck_assert_str_eq(text, "n=1,c=3,k=5,in=8x8,filter=3x3,dtype=f32,layout=ndhwc,pass=fwd");
}
END_TEST

START_TEST(random_problems_survive_a_round_trip) {
    for (uint64_t seed = 0; seed < 3000; seed++) {
        vox_problem drawn = vox_draw_problem((vox_pass)(seed % 3), seed, seed, 1e7);
        char text[VOX_PROBLEM_TEXT];
        ck_assert_uint_lt(vox_problem_format(&drawn, text, sizeof text), sizeof text);
        vox_problem read = vox_test_problem(text);
        for (vox_tensor *a = drawn.operand, *b = read.operand; a < drawn.operand + VOX_ROLES;
             a++, b++)
            for (int axis = 0; axis < 5; axis++)
                if (a->size[axis] == 1) a->stride[axis] = b->stride[axis] = 0;
        /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): both start from the default */
        ck_assert_msg(memcmp(&drawn, &read, sizeof read) == 0, "%s reads back otherwise", text);
    }
}
END_TEST

static const struct {
    const char *keys, *message;
} bad[] = {
    {"filter=9x3x3", "larger than the padded input"},
    {"filter=3x3", "filter=3x3: give one value, or one for each axis"},
    {"filter=-3", "filter=-3: may not be negative"},
    {"groups=3", "groups=3: must divide both c and k"},
    {"groups=0", "groups=0: must be at least 1"},
    {"n=2147483647,in=2147483647x2147483647x8", "overflow"},
    {"c=4294967300", "c=4294967300: too large"},
    {"c=99999999999999999999", "too large"},
    {"n=-1", "n=-1: may not be negative"},
    {"c=4.5", "c=4.5: expected a whole number"},
    {"stride=0", "stride"},
    {"stride=1x2", "stride=1x2: give one value, or one for each axis"},
    {"strid=2", "unknown key \"strid\""},
    {"pad=1,pad=2", "pad is given twice"},
    {"pad", "\"pad\" is not key=value"},
    {"dtype=int8", "dtype=int8: expected one of f16, bf16, f32, f64"},
    {"slope=0.1", "needs activation=leaky_relu"},
    {"dtype=a\033[2j\a", "dtype=a\\x1b[2j\\x07: expected one of"},
    {"in=0x8x8,pad=2,padding=reflect", "reflect padding has nothing to repeat"},
    {"frames=1", "frames"},
    {"bias_align=4", "no such operand"},
    {"y_strides=0x0x0x0x1", "overlap"},
    {"multiplier=mitchell_9", "1 to 7"},
};

START_TEST(bad_strings_name_the_cause_and_write_nothing) {
    vox_problem p = {.groups = -7};
    ASSERT_FAILS(vox_problem_parse("c=4,k=4,in=8x8x8,filter=3x3x3", bad[_i].keys, &p),
                 VOX_BAD_ARGUMENT, bad[_i].message);
    ck_assert_int_eq(p.groups, -7);
}
END_TEST

START_TEST(missing_keys_and_overlong_strings_are_refused) {
    vox_problem p;
    ASSERT_FAILS(vox_problem_parse("c=4,k=4,in=8", NULL, &p), VOX_BAD_ARGUMENT,
                 "filter is missing");
    char text[VOX_PROBLEM_TEXT + 1];
    snprintf(text, sizeof text, "%*s", VOX_PROBLEM_TEXT, "c=4,k=4,in=8,filter=1");
    ASSERT_FAILS(vox_problem_parse(text, NULL, &p), VOX_BAD_ARGUMENT, "at most 2047");
    ASSERT_OK(vox_problem_parse(text + 1, NULL, &p));
}
END_TEST

Suite *vox_test_suite(void) {
    Suite *suite = suite_create("problem_text");
    TCase *tests = vox_test_case(suite, "strings");
    tcase_add_test(tests, keys_reach_their_fields);
    tcase_add_test(tests, one_value_serves_only_the_given_axes);
    tcase_add_test(tests, case_spaces_and_overrides);
    tcase_add_test(tests, random_problems_survive_a_round_trip);
    tcase_add_loop_test(tests, bad_strings_name_the_cause_and_write_nothing, 0, COUNT(bad));
    tcase_add_test(tests, missing_keys_and_overlong_strings_are_refused);
    return suite;
}
