/* What the harness's random problems seldom reach in `tiled`: blocks that take many tiles, each
 * way of loading, and sums of millions of terms. */
#include "support/examine.h"

#define BIAS_GRADIENT ",filter=1x1x1,pass=bwd_filter,bias=f32"

static const char *const layers[] = {
    /* The filter stays in shared memory, with folded taps and without. */
    "n=2,c=40,k=24,in=3x12x22,filter=1x3x3,pad=0x1x1,dtype=bf16,layout=ndhwc",
    "n=3,c=24,k=54,in=4x16x16,filter=1x1x1,dtype=f16,bias=f32,residual=yes",
    /* Planes that TMA cannot read are copied in vectors of 4 and of 2. */
    "n=2,c=40,k=24,in=3x6x6,filter=3x1x1,pad=1x0x0,dtype=bf16",
    "n=2,c=40,k=24,in=3x5x6,filter=3x3x1,pad=1x1x0,dtype=f16,pass=bwd_filter",
    /* Tiles of unequal length, some of no length at all. */
    "n=2,c=24,k=40,in=5x12x22,filter=3x1x3,stride=2,pad=1x0x1,dtype=bf16,pass=bwd_data",
    /* An f32 tile that skips its last planes only when no other sample follows. */
    "n=3,c=16,k=64,in=3x10x20,filter=3x1x1,pad=1x0x0",
    /* A residual turned by rows, in narrow slabs, and by columns with terms for each tile. */
    "c=16,k=144,in=12x66,filter=1x1,dtype=bf16,layout=ndhwc,bias=yes,residual=yes,activation=silu",
    "c=48,k=216,groups=3,in=3x12x24,filter=1x1x1,dtype=f16,scale=yes,bias=yes,residual=yes",
    /* The bias gradient reads vectors of channels, vectors of pixels, and rows with gaps. */
    "n=2,c=16,k=40,in=5x18x30,dtype=bf16,layout=ndhwc" BIAS_GRADIENT,
    "n=2,c=16,k=5,in=5x18x32,dtype=bf16" BIAS_GRADIENT,
    "n=2,c=8,k=16,in=3x4x7,dtype=f16,y_strides=4000x200x48x8x1" BIAS_GRADIENT,
    "n=2,c=8,k=9,in=3x4x7,y_strides=2000x200x48x8x1" BIAS_GRADIENT,
};

static const char *const long_sums[] = {"dtype=bf16", "dtype=f16", "dtype=bf16,out_dtype=f32"};

/* The next variant of `tiled` from number *at on, or NULL. */
static const vox_algo_info *next_variant(const vox_operator *op, size_t *at) {
    const vox_algo_info *info;
    while ((info = vox_operator_variant(op, (*at)++)))
        if (strcmp(info->name, "tiled") == 0 && info->available) break;
    return info;
}

START_TEST(every_variant_is_right) {
    vox_handle *handle = vox_test_handle("cuda");
    const vox_problem problem = vox_test_problem(layers[_i]);
    vox_operator *op = NULL;
    ASSERT_OK(vox_operator_create(handle, &problem, NULL, &op));
    int count = 0;
    size_t at = 0;
    for (const vox_algo_info *info; (info = next_variant(op, &at)); count++)
        vox_assert_right(handle, layers[_i], info->policy);
    ck_assert(count > 0 || vox_handle_device(handle)->sm != 90);
    vox_operator_destroy(op);
    vox_handle_destroy(handle);
}
END_TEST

/* One chain of four million terms in the tensor core comes out 0.5% short. */
START_TEST(long_sums_are_always_split) {
    vox_handle *handle = vox_test_handle("sm_90");
    vox_problem problem;
    ASSERT_OK(vox_problem_parse("n=2,c=32,k=64,in=128x128x128,filter=1x1x1,pass=bwd_filter",
                                long_sums[_i], &problem));
    vox_operator *op = NULL;
    ASSERT_OK(vox_operator_create(handle, &problem, NULL, &op));
    const size_t slice_bytes = sizeof(float) * 32 * 64;
    int count = 0;
    size_t at = 0;
    for (const vox_algo_info *info; (info = next_variant(op, &at)); count++)
        ck_assert_uint_ge(info->workspace / slice_bytes, _i == 0 ? 16 : 64);
    ck_assert_int_gt(count, 0);
    vox_operator_destroy(op);
    vox_handle_destroy(handle);
}
END_TEST

Suite *vox_test_suite(void) {
    Suite *suite = suite_create("tiled");
    tcase_add_loop_test(vox_test_gpu_case(suite, "gpu"), every_variant_is_right, 0, COUNT(layers));
    tcase_add_loop_test(vox_test_compiler_case(suite, "described"), long_sums_are_always_split, 0,
                        COUNT(long_sums));
    return suite;
}
