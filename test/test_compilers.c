/* Every kernel compiles with the NVRTC at hand, for GPUs that it knows and for those that it does
 * not. CI runs this a second time with the oldest NVRTC that the docs name. */
#include <stdlib.h>

#include "support/examine.h"
#include "support/mock.h"
#include "voxdnn/cuda.h"

#define SMALL "c=16,k=16,in=4x16x16,filter=3x3x3,pad=1,"
#define CHANWISE "c=16,k=16,groups=16,in=16x32x32,filter=7x7x7,pad=3,dtype=bf16,"

static const struct {
    const char *device, *policy, *problem;
} kernels[] = {
    {"sm_90", "rolling", SMALL "dtype=bf16,activation=gelu"},
    {"sm_90", "rolling", SMALL "dtype=f32"},
    {"sm_90", "rolling", SMALL "dtype=f16,pass=bwd_filter,layout=ndhwc,bias=yes"},
    {"sm_90", "relayout/tiled", SMALL "dtype=bf16"},
    {"sm_90", "fold/tiled", SMALL "dtype=f32,pass=bwd_data,padding=reflect"},
    {"sm_90", "chanwise[banded_1x16x16]", CHANWISE "layout=ndhwc"},
    {"sm_90", "chanwise[banded_1x16x16]", CHANWISE "pass=bwd_filter"},
    {"sm_86", "chanwise", CHANWISE "stride=2"},
    {"sm_86", "chanwise", CHANWISE "stride=2,pass=bwd_filter"},
    {"sm_80", "inplace_matmul", SMALL "dtype=f16"},
    {"sm_75", "inplace_matmul", SMALL "dtype=f64"},
    {"sm_80", "table_matmul", SMALL "multiplier=mbm_7"},
    {"sm_80", "table_matmul", SMALL "multiplier=mitchell_7"},
    /* A later minor version than any NVRTC knows, and a later major one. */
    {"sm_109", "inplace_matmul", SMALL "dtype=bf16"},
    {"sm_129", "chanwise", CHANWISE "layout=ndhwc"},
    {"sm_150", "naive", SMALL "dtype=f32"},
};

static void assert_compiles(const char *device, const char *policy, const char *text) {
    vox_handle *handle = vox_test_handle(device);
    const vox_problem problem = vox_test_problem(text);
    const vox_options options = vox_forcing(policy);
    vox_plan *plan;
    ASSERT_OK(vox_plan_create(handle, &problem, &options, &plan));
    vox_plan_destroy(plan);
    vox_handle_destroy(handle);
}

START_TEST(each_family_compiles) {
    assert_compiles(kernels[_i].device, kernels[_i].policy, kernels[_i].problem);
}
END_TEST

/* NVRTC 13 has dropped Volta. */
START_TEST(a_v100_gets_nvrtc_12_where_both_are_there) {
    ASSERT_OK(vox_cuda_add_library_folder(getenv("VOXDNN_TEST_NVRTC_12")));
    assert_compiles("sm_90", "naive", SMALL "dtype=f16");
    assert_compiles("sm_70", "naive", SMALL "dtype=f16");
}
END_TEST

/* The emulator's NVRTC passes for 13, and its driver can be made older. */
START_TEST(an_old_driver_gets_nvrtc_12_where_both_are_there) {
    ASSERT_OK(vox_cuda_add_library_folder(getenv("VOXDNN_TEST_NVRTC_12")));
    setenv("VOXDNN_LIBRARY_PATH", VOX_BINARY_DIR "/emulator", 1);
    setenv("VOXDNN_EMULATOR_DRIVER", "12040", 1);
    vox_handle *handle = vox_test_handle("cuda");
    char lines[4096];
    vox_handle_describe(handle, lines, sizeof lines);
    ASSERT_HOLDS(lines, "driver: CUDA 12.4\nnvrtc: 12.");
    vox_handle_destroy(handle);
}
END_TEST

Suite *vox_test_suite(void) {
    Suite *suite = suite_create("compilers");
    tcase_add_loop_test(vox_test_compiler_case(suite, "families"), each_family_compiles, 0,
                        COUNT(kernels));
    TCase *both = getenv("VOXDNN_TEST_NVRTC_12")
                      ? vox_test_compiler_case(suite, "versions")
                      : vox_test_skipped_case("versions", "VOXDNN_TEST_NVRTC_12 names no folder");
    tcase_add_test(both, a_v100_gets_nvrtc_12_where_both_are_there);
    tcase_add_test(both, an_old_driver_gets_nvrtc_12_where_both_are_there);
    return suite;
}
