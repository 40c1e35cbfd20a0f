/* Each path of the GPU's channel-wise kernels, since the harness's random problems reach some of
 * them seldom. */
#include "support/examine.h"

typedef struct path {
    const char *policy, *problem;
} path;

static const path paths[] = {
    /* Rows and pixels that start anywhere. */
    {"chanwise[direct_1x4x2]", "n=2,c=5,k=5,groups=5,in=4x7x7,filter=3x3x3,pad=1,dtype=bf16"},
    {"chanwise[direct_1x4x2]", "c=3,k=3,groups=3,in=7x23x23,filter=5x3x3,stride=2,pad=2x0x0,"
                               "dtype=f16,pass=bwd_data"},
    {"chanwise[direct_1x4x2]", "c=2,k=2,groups=2,in=3x9x3,filter=3x3x3,pad=1,residual=yes,align=4"},
    {"chanwise[direct_2x2x4]", "c=54,k=54,groups=54,in=4x7x12,filter=3x3x3,pad=1,dtype=bf16,"
                               "layout=ndhwc,bias=f32,residual=yes,activation=silu"},
    /* The same rows, from several source channels and in blocks narrower than a row. */
    {"chanwise[direct_1x2x2]",
     "c=2,k=6,groups=2,in=3x5x7,filter=3x3x3,pad=1,dtype=bf16,pass=bwd_data"},
    {"chanwise[direct_1x1x1]",
     "c=2,k=2,groups=2,in=3x1101,filter=3x3,pad=1,dtype=f16,pass=bwd_filter"},
    /* Tensor cores, with bands that are dilated, off centre or one tap wide. */
    {"chanwise[banded_1x16x16]", "c=3,k=6,groups=3,in=5x19x24,filter=5x4x5,pad=2,dtype=bf16,"
                                 "scale=yes,bias=yes,residual=yes"},
    {"chanwise[banded_1x16x16]", "c=2,k=2,groups=2,in=7x20x24,filter=3x3x3,dilation=2x3x4,"
                                 "pad=2x3x4,dtype=f16,pass=bwd_data"},
    {"chanwise[banded_1x16x16]", "c=2,k=2,groups=2,in=3x18x16,filter=5x1x1,pad=4:0x0x0,frames=3,"
                                 "dtype=bf16"},
    {"chanwise[banded_1x16x16]", "c=2,k=2,groups=2,in=4x18x21,filter=3x3x3,pad=1,padding=reflect,"
                                 "dtype=bf16"},
    {"chanwise[banded_1x16x16]", "c=2,k=2,groups=2,in=6x19x24,filter=7x7x7,pad=3,dtype=bf16,"
                                 "pass=bwd_filter,bias=f32"},
    {"chanwise[banded_1x16x8]", "c=32,k=32,groups=32,in=5x17x11,filter=5x5x5,pad=2,dtype=bf16,"
                                "layout=ndhwc"},
    {"chanwise[banded_1x16x8]", "n=3,c=20,k=20,groups=20,in=14x14,filter=7x7,pad=3,dtype=f16,"
                                "layout=ndhwc,pass=bwd_filter"},
    {"chanwise[banded_1x16x32]",
     "c=2,k=2,groups=2,in=4x17x40,filter=3x3x3,pad=1,dtype=f16,pass=bwd_filter"},
    /* Aligned tensors, which Hopper copies in bulk. */
    {"chanwise[direct_2x2x4]", "n=2,c=24,k=24,groups=24,in=9x9x14,filter=3x3x3,stride=2,pad=1,"
                               "dtype=bf16,layout=ndhwc,pass=bwd_filter"},
    {"chanwise[direct_1x4x4]",
     "c=3,k=3,groups=3,in=9x10x16,filter=3x3x3,pad=1,padding=circular/zeros/zeros"},
    /* A block's channels that would start a box off 16 bytes, and a tensor that ends off them. */
    {"chanwise[banded_1x16x16]",
     "c=48,k=48,groups=48,in=4x48x48,filter=7x7x7,pad=3,dtype=bf16,x_strides=ndhwc"},
    {"chanwise", "n=4,c=1,k=1,in=40x43,filter=26x3,dtype=f16,pass=bwd_filter"},
    /* A stride that leaves most of a data gradient with no terms. */
    {"chanwise",
     "n=2,c=6,k=6,groups=6,in=4x28x28,filter=3x3x3,pad=1,stride=1x8x8,dtype=bf16,pass=bwd_data"},
    /* Filters too large for registers. */
    {"chanwise", "c=1,k=1,in=6x9x20,filter=7x7x7,pad=3,mode=convolve"},
    {"chanwise", "c=1,k=1,in=20x40,filter=31x31,pad=15"},
    {"chanwise", "c=1,k=1,in=3000,filter=101,pad=50"},
    {"chanwise", "c=2,k=2,groups=2,in=6x9x12,filter=7x7x7,pad=3,dtype=f64,pass=bwd_filter"},
};

START_TEST(each_path_is_right) {
    vox_handle *handle = vox_test_handle("cuda");
    vox_assert_right(handle, paths[_i].problem, paths[_i].policy);
    vox_handle_destroy(handle);
}
END_TEST

START_TEST(a_row_too_long_to_compile_is_refused) {
    vox_handle *handle = vox_test_handle("sm_90");
    const vox_problem problem = vox_test_problem("c=1,k=1,in=8000,filter=4000,dtype=f64");
    const vox_options options = vox_forcing("chanwise");
    vox_plan *plan;
    ASSERT_FAILS(vox_plan_create(handle, &problem, &options, &plan), VOX_NO_ALGORITHM,
                 "512 taps along the width");
    vox_handle_destroy(handle);
}
END_TEST

Suite *vox_test_suite(void) {
    Suite *suite = suite_create("chanwise");
    tcase_add_loop_test(vox_test_gpu_case(suite, "gpu"), each_path_is_right, 0, COUNT(paths));
    tcase_add_test(vox_test_case(suite, "limits"), a_row_too_long_to_compile_is_refused);
    return suite;
}
