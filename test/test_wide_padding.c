/* Reflect and circular padding that is wider than the input, and so repeats it several times. */
#include "support/examine.h"

#define DENSE "c=16,k=16,dtype=bf16,layout=ndhwc,"

static const char *const problems[] = {
    DENSE "in=1x2x3,filter=3,pad=1x2x7,padding=reflect",
    DENSE "in=2x1x8,filter=3,pad=5x2x17,stride=2,padding=circular",
    "c=8,k=8,groups=8,in=2x3x4,filter=7,pad=3x7x9,padding=reflect/circular/reflect",
};

/* Each problem takes one pass on a GPU, where it has to be compiled, and all three on the CPU. */
START_TEST(every_algorithm_is_right_or_refuses) {
    vox_handle *handle = vox_test_handle(vox_test_devices[_i]);
    for (int i = 0; i < 3 * COUNT(problems); i += _i ? 4 : 1) {
        vox_problem problem = vox_test_problem(problems[i / 3]);
        problem.pass = (vox_pass)(i % 3);
        char text[VOX_PROBLEM_TEXT];
        vox_problem_format(&problem, text, sizeof text);
        const vox_options options = vox_forcing("auto");
        vox_operator *op = NULL;
        ASSERT_OK(vox_operator_create(handle, &problem, &options, &op));
        int tuned = 0;
        const vox_algo_info *info;
        for (size_t a = 0; (info = vox_operator_algo(op, a)); a++) {
            if (!info->available) continue;
            vox_assert_right(handle, text, info->policy);
            tuned += !(info->attributes & VOX_NAIVE);
        }
        ck_assert_msg(tuned, "only the reference takes %s", text);
        vox_operator_destroy(op);
    }
    vox_handle_destroy(handle);
}
END_TEST

Suite *vox_test_suite(void) {
    Suite *suite = suite_create("wide_padding");
    vox_test_on_both(vox_test_both_cases(suite), every_algorithm_is_right_or_refuses);
    return suite;
}
