/* Planning asks about few problems, however many ways wrappers have of cutting one. Each takes the
 * kernels' searches some milliseconds. */
#include "support/mock.h"
#include "voxdnn/algorithm.h"

static const struct {
    const char *device, *problem;
    size_t limit;
} cases[] = {
    {"sm_80", "c=16,k=16,in=100000000,filter=3,stride=1000000,pass=bwd_data", VOX_NO_LIMIT},
    {"sm_90",
     "n=2,c=64,k=64,groups=2,in=256x256x256,filter=3x3x3,stride=2,pad=1,padding=reflect,pass=bwd_"
     "data",
     64 << 20},
    {"sm_90", "n=2,c=128,k=128,in=128x128x128,filter=3x3x3,stride=2,pad=1,pass=bwd_data",
     VOX_NO_LIMIT},
    {"cpu",
     "n=3,c=64,k=64,groups=2,in=300x300x300,filter=5x5x5,stride=3,pad=2,padding=reflect,pass=bwd_"
     "data",
     64 << 20},
};

static int questions;

static void count_question(vox_query *query, const vox_problem *problem) {
    (void)problem;
    questions++;
    vox_refuse(query, "only counts");
}

static vox_status never_run(const vox_plan *plan, const void *state, const vox_buffers *buffers,
                            void *stream) {
    (void)plan, (void)state, (void)buffers, (void)stream;
    ck_abort_msg("it offers nothing");
}

START_TEST(listing_the_pack_asks_few_questions) {
    const vox_algorithm counter = {sizeof counter,
                                   "counter",
                                   1 << VOX_FORWARD | 1 << VOX_BACKWARD_DATA,
                                   VOX_FEATURE_PADDING_MODES,
                                   .offer = count_question,
                                   .run = never_run};
    vox_handle *handle = vox_test_handle(cases[_i].device);
    const vox_problem problem = vox_test_problem(cases[_i].problem);
    vox_operator *op;
    questions = 0;
    ASSERT_OK(vox_register_algorithm(handle, &counter));
    ASSERT_OK(vox_operator_create(handle, &problem, &LIMITED(cases[_i].limit), &op));
    ck_assert_int_gt(questions, 0);
    ck_assert_int_le(questions, 200);
    vox_operator_destroy(op);
    vox_handle_destroy(handle);
}
END_TEST

Suite *vox_test_suite(void) {
    Suite *suite = suite_create("effort");
    tcase_add_loop_test(vox_test_compiler_case(suite, "search"),
                        listing_the_pack_asks_few_questions, 0, COUNT(cases));
    return suite;
}
