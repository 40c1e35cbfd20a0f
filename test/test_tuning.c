/* The profile and cached strategies and the store, on the made-up algorithms of support/mock.h. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "support/mock.h"

#define PROFILE .strategy = VOX_STRATEGY_PROFILE
#define CACHED .strategy = VOX_STRATEGY_CACHED
#define VERSION_LINE "# voxdnn tuning 1\n"

/* Each call has a handle of its own, as another process would. */
static const char *pick(const char *problem, vox_options options) {
    vox_handle *handle = vox_mock_handle();
    vox_mock_counts.timings = 0;
    const char *policy = vox_pick(handle, problem, options);
    vox_handle_destroy(handle);
    return policy;
}

static const char *exported(void) {
    static char *text;
    free(text);
    ASSERT_OK(vox_tuning_export(&text));
    return text;
}

static vox_status import(const char *text) { return vox_tuning_import(text, strlen(text), NULL); }

static const char *fixture(void) {
    static char text[4096];
    FILE *file = fopen(VOX_SOURCE_DIR "/test/fixtures/tuning-1.tsv", "r");
    ck_assert(file && fread(text, 1, sizeof text - 1, file) > 0);
    fclose(file);
    /* Records serve one release, and the format serves many. */
    const char *version = vox_version();
    for (char *at = text; (at = strstr(at, "voxdnn: ")); at++) memcpy(at + 8, version, 5);
    return text;
}

START_TEST(a_profile_finds_the_fastest_right_variant_and_is_remembered) {
    ck_assert_str_eq(pick(DENSE, OPTIONS(CACHED)), "roomy[large]");
    ck_assert_str_eq(pick(DENSE, OPTIONS(PROFILE)), "roomy[small]");
    ck_assert_int_gt(vox_mock_counts.timings, 0);
    ASSERT_HOLDS(exported(), "\tbroken\twrong\t");
    ck_assert_str_eq(pick(DENSE, OPTIONS(PROFILE)), "roomy[small]");
    ck_assert_int_eq(vox_mock_counts.timings, 0);
    ck_assert_str_eq(pick(DENSE, OPTIONS(CACHED)), "roomy[small]");
    ck_assert_str_eq(pick(DENSE, OPTIONS()), "roomy[large]");
    setenv("VOXDNN_STRATEGY", "cached", 1);
    ck_assert_str_eq(pick(DENSE, OPTIONS()), "roomy[small]");
    ck_assert_str_eq(pick(DENSE, OPTIONS(.strategy = VOX_STRATEGY_HEURISTIC)), "roomy[large]");
    ASSERT_HOLDS(pick(DENSE, OPTIONS(.policy = "broken")), "broken gave a wrong result");
}
END_TEST

START_TEST(a_profile_covers_childrens_variants) {
    ck_assert_str_eq(pick(GROUPED, OPTIONS(PROFILE)), "group/roomy[small]");
    ck_assert_str_eq(pick(GROUPED, OPTIONS(CACHED, .policy = "-roomy")), "group/batchy");
    ck_assert_str_eq(pick(GROUPED, OPTIONS(CACHED, .policy = "group/lean")), "group/lean");
}
END_TEST

START_TEST(a_narrowed_search_never_passes_for_a_full_one) {
    const vox_options narrow[] = {LIMITED(0, PROFILE), OPTIONS(PROFILE, .policy = "lean"),
                                  OPTIONS(PROFILE, .require = VOX_NAIVE),
                                  OPTIONS(PROFILE, .profile_seconds = 1e-20F)};
    const char *const picks[] = {"batchy", "lean", "naive", "roomy[large]"};
    ck_assert_str_eq(pick(DENSE, narrow[_i]), picks[_i]);
    ck_assert(!strstr(exported(), "roomy[small]"));
    ck_assert_str_eq(pick(DENSE, OPTIONS(CACHED)), "roomy[large]");
    ck_assert_str_eq(pick(DENSE, OPTIONS(PROFILE)), "roomy[small]");
}
END_TEST

START_TEST(a_wider_search_does_not_leak_into_a_narrower_one) {
    ck_assert_str_eq(pick(DENSE, OPTIONS(PROFILE, .allow = VOX_REDUCED_PRECISION)), "roomy[rough]");
    ck_assert_str_eq(pick(DENSE, OPTIONS(CACHED)), "roomy[small]");
    ck_assert_str_eq(pick(DENSE, OPTIONS(PROFILE, .policy = "roomy")), "roomy[small]");
}
END_TEST

START_TEST(batches_can_share_one_record) {
    ck_assert_str_eq(pick("n=3," DENSE, OPTIONS(PROFILE, .shared_batch = 2)), "roomy[small]");
    ck_assert_str_eq(pick("n=7," DENSE, OPTIONS(PROFILE, .shared_batch = 2)), "roomy[small]");
    ck_assert_int_eq(vox_mock_counts.timings, 0);
    ck_assert_str_eq(pick("n=2," DENSE, OPTIONS(CACHED)), "roomy[small]");
}
END_TEST

START_TEST(the_stored_format_is_read_filtered_and_written_back) {
    vox_handle *handle = vox_mock_handle();
    ck_assert_str_eq(vox_pick(handle, DENSE, OPTIONS(CACHED)), "roomy[large]");
    ASSERT_OK(import(fixture()));
    ck_assert_str_eq(exported(), fixture());
    ck_assert_str_eq(vox_pick(handle, DENSE, OPTIONS(CACHED)), "roomy[small]");
    ck_assert_str_eq(vox_pick(handle, DENSE, LIMITED(0, CACHED)), "lean");
    ck_assert_str_eq(vox_pick(handle, DENSE, OPTIONS(CACHED, .allow = VOX_REDUCED_PRECISION)),
                     "roomy[rough]");
    ASSERT_OK(import(fixture()));
    ck_assert_str_eq(exported(), fixture());
    ASSERT_OK(vox_tuning_clear());
    ck_assert_str_eq(vox_pick(handle, DENSE, OPTIONS(CACHED)), "roomy[large]");
    ck_assert_int_eq(vox_mock_counts.timings, 0);
    vox_handle_destroy(handle);
}
END_TEST

START_TEST(a_malformed_table_imports_nothing) {
#define GOOD VERSION_LINE "m\tp\tlean\t1\t-\t0\n"
    static const char *const cases[][2] = {
        {"# voxdnn tuning 2\n", "this version reads"},
        {GOOD "m\tp\tlean\t1\t-\n", "line 3: has too few columns"},
        {GOOD "m\tp\tlean\t-1\t-\t0\n", "line 3: nanoseconds"},
        {GOOD "m\tp\tlean\t1\tfast\t0\n", "line 3: attribute"},
        {GOOD "m\tp\tlean\t1\t-\t0\t0\n", "line 3: workspace"},
        {GOOD "m\tp\tlean,auto\t1\t-\t0\n", "line 3: policy"},
        {GOOD "m\tp\tlean\t1\t-\t10", "cut short"},
    };
    for (int i = 0; i < COUNT(cases); i++)
        ASSERT_FAILS(import(cases[i][0]), VOX_BAD_ARGUMENT, cases[i][1]);
    ck_assert(!strstr(exported(), "lean"));
    ASSERT_OK(import("\xef\xbb\xbf# voxdnn tuning 1\r\n\r\n# note\r\nm\tp\tlean\t1\t-\t0\r\n"));
    ASSERT_HOLDS(exported(), "\nm\tp\tlean\t1\t-\t0\n");
}
END_TEST

START_TEST(a_store_that_others_can_write_is_not_trusted) {
    const char *folder = getenv("VOXDNN_CACHE_DIR");
    ASSERT_OK(import(fixture()));
    ck_assert(folder && !chmod(folder, 0777));
    ck_assert_str_eq(pick(DENSE, OPTIONS(CACHED)), "roomy[large]");
    ck_assert_str_eq(pick(DENSE, OPTIONS(PROFILE)), "roomy[small]");
    vox_handle *handle = vox_mock_handle();
    const vox_problem problem = vox_test_problem(DENSE);
    ASSERT_FAILS(vox_tune(handle, &problem, NULL), VOX_IO_ERROR, "another user can write it");
    vox_handle_destroy(handle);
}
END_TEST

/* Real algorithms, whose times decide nothing here. */
START_TEST(a_saved_profile_is_reused_on_the_device) {
    const char *text = "n=2,c=16,k=16,in=4x8x16,filter=3x3x3,pad=1,dtype=bf16,layout=ndhwc";
    char first[256], *before;
    vox_handle *handle = vox_test_handle(vox_test_devices[_i]);
    const vox_problem problem = vox_test_problem(text);
    ASSERT_OK(vox_tune(handle, &problem, &OPTIONS(.profile_seconds = 1e6F)));
    snprintf(first, sizeof first, "%s", vox_pick(handle, text, OPTIONS(CACHED)));
    vox_handle_destroy(handle);
    ASSERT_OK(vox_tuning_export(&before));
    ASSERT_HOLDS(before, first);
    ck_assert_msg(!strstr(before, "\twrong\t"), "%s", before);
    handle = vox_test_handle(vox_test_devices[_i]);
    ck_assert_str_eq(vox_pick(handle, text, OPTIONS(PROFILE)), first);
    ck_assert(!strcmp(exported(), before));
    vox_handle_destroy(handle);
    free(before);
}
END_TEST

Suite *vox_test_suite(void) {
    Suite *suite = suite_create("tuning");
    const vox_test_cases cases = vox_test_both_cases(suite);
    tcase_add_checked_fixture(cases.cpu, vox_open_test_cache, vox_remove_test_cache);
    tcase_add_checked_fixture(cases.gpu, vox_open_test_cache, vox_remove_test_cache);
    tcase_add_test(cases.cpu, a_profile_finds_the_fastest_right_variant_and_is_remembered);
    tcase_add_test(cases.cpu, a_profile_covers_childrens_variants);
    tcase_add_loop_test(cases.cpu, a_narrowed_search_never_passes_for_a_full_one, 0, 4);
    tcase_add_test(cases.cpu, a_wider_search_does_not_leak_into_a_narrower_one);
    tcase_add_test(cases.cpu, batches_can_share_one_record);
    tcase_add_test(cases.cpu, the_stored_format_is_read_filtered_and_written_back);
    tcase_add_test(cases.cpu, a_malformed_table_imports_nothing);
    tcase_add_test(cases.cpu, a_store_that_others_can_write_is_not_trusted);
    vox_test_on_both(cases, a_saved_profile_is_reused_on_the_device);
    return suite;
}
