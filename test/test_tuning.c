/* The profile and cached strategies and the store, on the made-up algorithms of support/mock.h. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "support/draw.h"
#include "support/mock.h"

#define PROFILE .strategy = VOX_STRATEGY_PROFILE
#define CACHED .strategy = VOX_STRATEGY_CACHED
#define VERSION_LINE "# voxdnn tuning 1\n"
#define HEADER(s) "machine" s "problem" s "policy" s "nanoseconds" s "attributes" s "workspace"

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
        {GOOD "m\tp\tlean\t1\t-\n", "line 3: workspace: is empty"},
        {GOOD "m\tp\tlean\t-1\t-\t0\n", "line 3: nanoseconds"},
        {GOOD "m\tp\tlean\t1\tfast\t0\n", "line 3: attribute"},
        {GOOD "m\tp\tlean,auto\t1\t-\t0\n", "line 3: policy"},
        {GOOD "m\tp\tlean\t1", "line 3: workspace: is empty"},
        {GOOD "\"m\tp\tlean\t1\t-\t0\n", "line 3: a quote is not closed"},
        {GOOD "\"m\nn\"\tp\tlean\t1\t-\t0\n", "line 3: machine: holds a tab, a line end"},
        {GOOD "m\tp\tlean\t1.5\t-\t0\n", "'1.5' is not a count"},
        {GOOD "m\tp\tlean\t12,34,5\t-\t0\n", "'12,34,5' is not a count"},
        {GOOD "m\tp\tlean\t900.000\t-\t0\n", "thousands or decimals"},
        {GOOD "m\tp\tlean\t1\t-\t1.23457E+11\n", "has lost digits"},
        {GOOD "m\tp\tlean\t1\t-\t18446744073709551617\n", "too large"},
        {GOOD "\"# voxdnn tuning 2\",,\n", "line 3: names format 2"},
        {GOOD "machine\tproblem\tpolicy\n", "no column called nanoseconds"},
        {GOOD "machine\tproblem\tproblem\n", "two columns called problem"},
        {GOOD HEADER(";") "\nm; n;p;lean;1;-;0\n", "line 4: has more cells than the header"},
        {"m\tp\tlean\t1\t-\t0\n", "is not a tuning table"},
        {"", "is not a tuning table"},
    };
    for (int i = 0; i < COUNT(cases); i++)
        ASSERT_FAILS(import(cases[i][0]), VOX_BAD_ARGUMENT, cases[i][1]);
    ck_assert(!strstr(exported(), "lean"));
    ASSERT_OK(import("\xef\xbb\xbf# voxdnn tuning 1\r\n\r\n# note\r\nm\tp\tlean\t1\t-\t0\r\n"));
    ASSERT_HOLDS(exported(), "\nm\tp\tlean\t1\t-\t0\n");
}
END_TEST

#define KEY "n=1,c=2,k=2,in=5x5,filter=3x3,dtype=f32,layout=ncdhw,pass=fwd"
#define ROW(time) "a: 1; b\t" KEY "\tlean\t" time "\treproducible,naive\t0"
#define CLEAN(time) VERSION_LINE HEADER("\t") "\n" ROW(time) "\n"

static const char *const saved_tables[] = {
    "\"# voxdnn tuning 1\"\n\"" HEADER(
        "\"\t\"") "\"\n\"a: 1; b\"\t\"" KEY
                  "\"\t\"lean\"\t\"1234500\"\t\"reproducible,naive\"\t\"0\"\n",
    VERSION_LINE "\"a: 1; b\"\t\"" KEY "\"\tlean\t1234500\treproducible,naive\t0\n",
    "# voxdnn tuning 1\t\t\t\t\t\t\r" HEADER("\t") "\t\r\t\t\r" ROW("1234500") "\t\r",
    VERSION_LINE HEADER("\t\t") "\na: 1; b \t\t\t" KEY "\t lean\t\t1234500\treproducible,naive\t0",
    "\ufeffFleet, May\r\n\r\n# voxdnn tuning 1,,\r\n"
    "Workspace,Notes,ATTRIBUTES, Nanoseconds ,Policy,Problem,Machine\r\n"
    "0,\"two\r\n\"\"lines\"\"\",\"reproducible,naive\",\"1,234,500\",lean,\"" KEY "\",a: 1; b\r\n",
    "sep=;\n;" HEADER(";") "\n0;\"a:\u00a01; b\";" KEY
                           ";lean;1.234.500,00;reproducible,naive;0,0\n",
    "#\t" HEADER("\t") "\n#1\t" ROW("1234500") "\n#" ROW("7") "\n",
    VERSION_LINE "a: 1; b\tC=2, K=2, In=5x5, Filter=3\tlean\t1234500\tNaive, reproducible\t0\n",
    CLEAN("1234500.0"),
    CLEAN("1\u202f234\u00a0500"),
    CLEAN("1'234'500"),
    CLEAN("1.2345E+06"),
    CLEAN("1,23450000e6"),
};

START_TEST(tables_as_people_save_them_read_like_the_clean_one) {
    ASSERT_OK(import(saved_tables[_i]));
    ck_assert_str_eq(exported(), CLEAN("1234500"));
}
END_TEST

START_TEST(the_librarys_own_keys_are_imported_unchanged) {
    for (uint64_t seed = 0; seed < 100; seed++) {
        const vox_problem drawn = vox_draw_problem((vox_pass)(seed % 3), seed, seed, 1e7);
        char key[VOX_PROBLEM_TEXT], table[2 * VOX_PROBLEM_TEXT];
        vox_problem_format(&drawn, key, sizeof key);
        snprintf(table, sizeof table, VERSION_LINE HEADER("\t") "\nm\t%s\tlean\t1\t-\t0\n", key);
        ASSERT_OK(import(table));
        ck_assert_str_eq(exported(), table);
        ASSERT_OK(vox_tuning_clear());
    }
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
    tcase_add_loop_test(cases.cpu, tables_as_people_save_them_read_like_the_clean_one, 0,
                        COUNT(saved_tables));
    tcase_add_test(cases.cpu, the_librarys_own_keys_are_imported_unchanged);
    tcase_add_test(cases.cpu, a_store_that_others_can_write_is_not_trusted);
    vox_test_on_both(cases, a_saved_profile_is_reused_on_the_device);
    return suite;
}
