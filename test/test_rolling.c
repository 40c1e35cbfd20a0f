/* What the harness's random problems seldom reach in rolling's forward pass and data gradient. */
#include <stdio.h>

#include "support/examine.h"

static const char *const layers[] = {
    /* Each width of swizzle, and columns in phases. */
    "c=16,k=48,in=3x9x19,filter=3x3x3,pad=1,dtype=bf16,layout=ndhwc",
    "c=32,k=64,in=5x11x21,filter=3x3x3,stride=2,pad=1,dtype=f16,layout=ndhwc",
    /* Folded columns one way, and idle lanes the other. */
    "c=1,k=32,in=4x9x40,filter=3x3x3,pad=1,dtype=bf16",
    "c=3,k=8,in=6x14x32,filter=5x7x7,stride=1x2x2,pad=2x3x3,dtype=bf16,layout=ndhwc",
    /* A last bundle that is short. */
    "c=20,k=20,groups=5,in=3x7x12,filter=3x3x3,pad=1,dtype=bf16,layout=ndhwc",
    /* Planes that meet no tap. */
    "c=8,k=8,in=11x5x9,filter=2x1x2,stride=3x2x3,dilation=4x1x1,pad=5:1x0x2,dtype=f16",
    /* More steps than one item can mark for repair. */
    "n=3,c=3,k=5,in=150x3x8,filter=3x3x3,pad=1,bias=yes,residual=yes,activation=relu",
    /* Samples in place of planes. */
    "n=70,c=8,k=8,in=6x16,filter=3x3,pad=1,residual=yes,dtype=bf16",
};

START_TEST(both_passes_are_right) {
    vox_handle *handle = vox_test_handle("cuda");
    char problem[VOX_PROBLEM_TEXT];
    snprintf(problem, sizeof problem, "%s,pass=%s", layers[_i / 2], _i % 2 ? "bwd_data" : "fwd");
    vox_assert_right(handle, problem, vox_handle_device(handle)->sm == 90 ? "rolling" : "auto");
    vox_handle_destroy(handle);
}
END_TEST

Suite *vox_test_suite(void) {
    Suite *suite = suite_create("rolling");
    tcase_add_loop_test(vox_test_gpu_case(suite, "gpu"), both_passes_are_right, 0,
                        2 * COUNT(layers));
    return suite;
}
