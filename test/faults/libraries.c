/* NVIDIA's libraries go missing, one at a time. */
#include "faults/faults.h"

#define LAYER "c=8,k=8,in=4x4x8,filter=3x3x3"

START_TEST(with_no_driver_the_cpu_serves) {
    vox_faults.hidden_library = "libcuda.so";
    ASSERT_FAILS(vox_try_work("cuda", LAYER, OPTIONS()), VOX_DEVICE_ERROR, "libcuda.so.1 cannot");
    vox_handle *handle = vox_test_handle(NULL);
    ck_assert_int_eq(vox_handle_device(handle)->kind, VOX_DEVICE_CPU);
    vox_handle_destroy(handle);
    ASSERT_OK(vox_try_work(NULL, LAYER, OPTIONS()));
}
END_TEST

START_TEST(with_no_nvrtc_our_kernels_refuse) {
    vox_faults.hidden_library = "libnvrtc";
    vox_handle *handle = vox_test_handle(_i % 2 ? "cuda" : "sm_90");
    ASSERT_HOLDS(vox_pick(handle, LAYER, OPTIONS(.policy = "naive")), "naive: needs NVRTC");
    const char *pick = vox_pick(handle, LAYER, OPTIONS());
    ck_assert_msg(!strncmp(pick, "cudnn_", 6) || strstr(pick, "needs NVRTC"), "%s", pick);
    ck_assert_str_eq(vox_pick(handle, "n=0," LAYER, OPTIONS()), "naive");
    vox_handle_destroy(handle);
}
END_TEST

static const char *const vendor_libraries[] = {"libcudnn.so", "libcudnn_cnn",
                                               "libcudnn_engines_precompiled", "libcublasLt"};

START_TEST(with_no_vendor_library_its_algorithms_refuse) {
    const char *hidden = vox_faults.hidden_library = vendor_libraries[_i];
    vox_handle *handle = vox_test_handle("cuda");
    char lines[4096];
    vox_handle_describe(handle, lines, sizeof lines);
    ASSERT_HOLDS(lines, strstr(hidden, "cudnn") ? "cudnn: missing" : "cublaslt: missing");
    if (strstr(hidden, "cudnn"))
        ASSERT_HOLDS(vox_pick(handle, LAYER, OPTIONS(.policy = "cudnn_graph")), "needs cudnn");
    ASSERT_OK(vox_try_work("cuda", "c=8,k=8,in=4x4x8,filter=1x1x1", OPTIONS()));
    vox_handle_destroy(handle);
}
END_TEST

void vox_add_library_faults(vox_test_cases cases) {
    tcase_add_test(cases.cpu, with_no_driver_the_cpu_serves);
    vox_add_faults(cases, with_no_nvrtc_our_kernels_refuse, 1);
    for (int i = 0; i < COUNT(vendor_libraries); i++)
        if (vox_test_is_mine(i + 12))
            tcase_add_loop_test(cases.gpu, with_no_vendor_library_its_algorithms_refuse, i, i + 1);
}
