/* What cuDNN and cuBLASLt may be given. The harness checks their results. */
#include "cuda/vendor/cudnn.h"
#include "support/examine.h"

#define LAYER "c=8,k=8,in=8x8x8,"

static const struct {
    size_t version;
    const char *problem;
    bool trusted;
} versions[] = {
    {90701, LAYER "filter=3x3x3,dtype=bf16", true},
    {90800, LAYER "filter=3x3x3,dtype=bf16", false},
    {91400, LAYER "filter=3x1x1,dtype=f16,pass=bwd_filter", false},
    {91500, LAYER "filter=3x3x3,dtype=bf16", true},
    {91400, LAYER "filter=3x3x3,dtype=bf16,layout=ndhwc", true},
    {91400, LAYER "filter=1x1x1,dtype=bf16", true},
    {91400, LAYER "filter=3x3x3,dtype=f32", true},
};

START_TEST(versions_that_can_be_wrong_are_refused) {
    const vox_problem problem = vox_test_problem(versions[_i].problem);
    ck_assert_int_eq(!vox_cudnn_defect(versions[_i].version, &problem), versions[_i].trusted);
}
END_TEST

static const char *const refusals[][3] = {
    {"cudnn_graph", "c=256,k=8,in=128x256x256,filter=1x1x1", "under 2^31 elements"},
    {"cudnn_graph", LAYER "filter=3x3x3,align=8", "aligned to 16 bytes"},
    {"cudnn_graph", LAYER "filter=3x3x3,x_strides=ndhwc", "all in NCDHW or all in NDHWC"},
    {"cudnn_graph", LAYER "filter=3x3x3", "a real GPU"},
    {"cudnn_graph", LAYER "filter=2x2x2,pad=0:1,pass=bwd_filter", "same padding"},
    {"cudnn_algo1", LAYER "groups=8,filter=3x3x3,dtype=f16,pass=bwd_filter", "multiples of 8"},
    {"cudnn_graph", LAYER "groups=2,filter=3x3x3,pass=bwd_filter", "multiples of 8"},
    {"cudnn_implicit_gemm", LAYER "filter=3x3x3,pad=2:0x1x1", "same padding"},
    {"cublaslt_matmul", LAYER "filter=1x1x1,stride=2", "1x1x1 filter with stride 1"},
    {"cublaslt_matmul", LAYER "n=2,filter=1x1x1,pass=bwd_filter", "matrices"},
};

START_TEST(refusals_name_their_cause) {
    vox_handle *handle = vox_test_handle("sm_90");
    const vox_problem problem = vox_test_problem(refusals[_i][1]);
    const vox_options options = vox_forcing(refusals[_i][0]);
    vox_plan *plan;
    ASSERT_FAILS(vox_plan_create(handle, &problem, &options, &plan), VOX_NO_ALGORITHM,
                 refusals[_i][2]);
    vox_handle_destroy(handle);
}
END_TEST

static const struct {
    const char *problem;
    bool tensor_cores;
    uint32_t flaws;
} flawed[] = {
    {"c=3,k=64,in=8x8x8,filter=3x3x3", false, 0},
    {"c=4,k=64,in=8x8x8,filter=3x3x3", false, VOX_LONG_CHAINS},
    {"c=16,k=64,in=8x8x8,filter=3x3x3,pass=bwd_data", false, VOX_LONG_CHAINS},
    {"c=2,k=2,in=16x16x16,filter=1x1x3,pass=bwd_filter", false, VOX_LONG_CHAINS},
    {"c=64,k=64,in=8x8x8,filter=3x3x3", true, 0},
    {"c=64,k=64,in=8x8x8,filter=3x3x3,dtype=f64", false, 0},
    {"c=2,k=32,in=8x8x8,filter=3x5x5,dtype=bf16,layout=ndhwc", true, VOX_NONLOCAL},
    {LAYER "filter=3x3x3,dtype=f16", true, VOX_NONLOCAL},
    {LAYER "filter=3x3x3,dtype=f16", false, 0},
    {LAYER "filter=3x3x3,dtype=f16,pass=bwd_data", true, 0},
    {LAYER "filter=3x3x3,dtype=bf16,dilation=1x2x1", true, 0},
    {LAYER "filter=3x3x3,dtype=bf16,dilation=1x2x1,pass=bwd_data", true, VOX_NONLOCAL},
    {LAYER "filter=1x1x1,dtype=bf16", true, VOX_REDUCED_PRECISION},
    {LAYER "filter=1x1x1,dtype=bf16,stride=1x2x2", true, 0},
};

START_TEST(known_flaws_are_attributes) {
    const vox_problem problem = vox_test_problem(flawed[_i].problem);
    const uint32_t attributes = vox_cudnn_attributes(&problem, flawed[_i].tensor_cores);
    ck_assert_uint_eq(attributes & (VOX_LONG_CHAINS | VOX_NONLOCAL | VOX_REDUCED_PRECISION),
                      flawed[_i].flaws);
}
END_TEST

START_TEST(groups_and_long_windows_stay_off_its_tensor_cores) {
    const vox_problem grouped = vox_test_problem(LAYER "filter=3x3x3,groups=2");
    const vox_problem whole = vox_test_problem(LAYER "filter=3x3x3");
    const vox_problem long_window = vox_test_problem(LAYER "filter=1x1x17,pad=0x0x8");
    ck_assert(vox_cudnn_strays(&grouped) && vox_cudnn_strays(&long_window) &&
              !vox_cudnn_strays(&whole));
}
END_TEST

/* cuDNN 9.19 has engines that get these wrong. */
static const char *const traps[] = {
    "n=2,c=1,k=1,in=30x56,filter=5x18,pad=2x8:9,dtype=f16,pass=bwd_filter",
    "n=2,c=4,k=4,in=192,filter=28,pad=26,layout=ndhwc,pass=bwd_data",
    "n=2,c=8,k=8,groups=8,in=30x56,filter=31x31,pad=15,dtype=f16,pass=bwd_filter",
    "c=64,k=16,in=7x10x16,filter=3x3x3,pad=1,dtype=f16,layout=ndhwc",
    "c=256,k=8,in=9x5x8,filter=3x3x3,stride=2,dilation=2,dtype=bf16,pass=bwd_data",
    "c=12,k=12,groups=3,in=25x196,filter=3x3,layout=ndhwc,pass=bwd_filter",
    "c=256,k=16,in=100,filter=1,dtype=bf16",
};

START_TEST(no_wrong_engine_is_offered) {
    vox_handle *handle = vox_test_handle("cuda");
    const vox_problem problem = vox_test_problem(traps[_i]);
    vox_operator *op = NULL;
    ASSERT_OK(vox_operator_create(handle, &problem, NULL, &op));
    const vox_algo_info *info;
    for (size_t i = 0; (info = vox_operator_variant(op, i)); i++)
        if (info->available && strncmp(info->name, "cudnn", 5) == 0)
            vox_assert_right(handle, traps[_i], info->policy);
    vox_operator_destroy(op);
    vox_handle_destroy(handle);
}
END_TEST

static const char *const products[] = {
    "n=3,c=24,k=40,in=3x4x6,filter=1x1x1,dtype=bf16",
    "n=3,c=24,k=54,in=3x5x7,filter=1x1x1,dtype=f16,layout=ndhwc,out_dtype=f32",
    "n=3,c=5,k=7,in=3x5x7,filter=1x1x1,pass=bwd_data",
    "n=9,c=16,k=16,in=8x16x16,filter=1x1x1,dtype=bf16,layout=ndhwc,pass=bwd_filter",
    "n=33,c=3,k=16,in=2x4x4,filter=2x4x4,stride=2x4x4,dtype=bf16",
    "n=33,c=3,k=16,in=2x4x4,filter=2x4x4,dtype=f64,layout=ndhwc,pass=bwd_filter",
    "n=33,c=3,k=1,in=2x4x4,filter=2x4x4,pass=bwd_data",
};

START_TEST(each_arrangement_of_matrices_is_right) {
    vox_handle *handle = vox_test_handle("cuda");
    vox_assert_right(handle, products[_i], "cublaslt_matmul");
    vox_handle_destroy(handle);
}
END_TEST

START_TEST(engines_with_errata_are_known) {
    ck_assert(vox_cudnn_has_erratum(91400, 90, VOX_FORWARD, 23));
    ck_assert(!vox_cudnn_has_erratum(91500, 90, VOX_FORWARD, 23));
    ck_assert(vox_cudnn_has_erratum(91900, 90, VOX_BACKWARD_DATA, 23));
    ck_assert(!vox_cudnn_has_erratum(91900, 90, VOX_BACKWARD_FILTER, 23));
    ck_assert(vox_cudnn_has_erratum(91900, 86, VOX_FORWARD, 5));
    ck_assert(!vox_cudnn_has_erratum(91900, 90, VOX_FORWARD, 5));
    ck_assert(vox_cudnn_has_erratum(92400, 120, VOX_FORWARD, 58));
    ck_assert(vox_cudnn_has_erratum(92400, 120, VOX_BACKWARD_DATA, 63));
    ck_assert(!vox_cudnn_has_erratum(92400, 100, VOX_FORWARD, 58));
}
END_TEST

Suite *vox_test_suite(void) {
    Suite *suite = suite_create("vendor");
    TCase *rules = vox_test_case(suite, "rules");
    tcase_add_loop_test(rules, versions_that_can_be_wrong_are_refused, 0, COUNT(versions));
    tcase_add_loop_test(rules, refusals_name_their_cause, 0, COUNT(refusals));
    tcase_add_loop_test(rules, known_flaws_are_attributes, 0, COUNT(flawed));
    tcase_add_test(rules, engines_with_errata_are_known);
    tcase_add_test(rules, groups_and_long_windows_stay_off_its_tensor_cores);
    tcase_add_loop_test(vox_test_gpu_case(suite, "cudnn"), no_wrong_engine_is_offered, 0,
                        COUNT(traps));
    vox_cublaslt_library.load();
    const char *failure =
        vox_cublaslt_library.loaded->failure[0] ? vox_cublaslt_library.loaded->failure : NULL;
    tcase_add_loop_test(failure ? vox_test_skipped_case("cublaslt", failure)
                                : vox_test_gpu_case(suite, "cublaslt"),
                        each_arrangement_of_matrices_is_right, 0, COUNT(products));
    return suite;
}
