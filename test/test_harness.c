/* Walks every pack: for each algorithm it draws problems until it finds ones that the algorithm
 * takes, and examines its variants on them. So an algorithm is tested by being registered.
 * docs/testing.md lists the VOXDNN_TEST_* settings. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "cuda/runtime/module.h"
#include "ops/text/words.h"
#include "planner/request.h"
#include "support/draw.h"
#include "support/examine.h"

enum { PASSES = 3, MOST_ALGORITHMS = 48, MOST_PLANS = 256, MOST_DRAWS = 3000, POLICY_TEXT = 512 };
enum { WORKSPACE_LIMIT = 128 << 20 };

typedef struct settings {
    long sets;     /* of kernel constants, for each algorithm of each pack */
    long sizes;    /* problems from each set */
    long variants; /* the most that a set tries */
    long terms;    /* the most multiply-adds in a problem */
} settings;

typedef struct algorithm {
    char name[64];
    char refusal[256]; /* not empty once no draw has suited it */
    long cases;
} algorithm;

typedef struct walk {
    settings settings;
    const char *device;
    vox_handle *handle;
    algorithm packs[PASSES][MOST_ALGORITHMS];
    long turns, own_turns; /* of work: in all shards, and in this one */
    long problems, faults;
} walk;

/* The variants that a set tries. They stay the same across its sizes, so that it compiles once. */
typedef struct selection {
    char policies[MOST_PLANS][POLICY_TEXT];
    int count;
} selection;

static bool is_listed(const char *variable, const char *word) {
    const char *at = getenv(variable);
    if (!at || !*at) return true;
    for (; *at; at += strspn(at, ",")) {
        const size_t length = strcspn(at, ",");
        if (length == strlen(word) && !strncmp(at, word, length)) return true;
        at += length;
    }
    return false;
}

static vox_operator *operator_for(const walk *w, const vox_problem *problem) {
    vox_options options = vox_forcing("auto");
    options.workspace_limit = WORKSPACE_LIMIT;
    vox_operator *op = NULL;
    ASSERT_OK(vox_operator_create(w->handle, problem, &options, &op));
    return op;
}

static bool is_usable(const vox_algo_info *info) {
    return info && info->available && info->workspace <= WORKSPACE_LIMIT;
}

static void report(walk *w, const char *verdict, const char *policy, const vox_problem *problem,
                   const char *cause) {
    char text[VOX_PROBLEM_TEXT];
    vox_problem_format(problem, text, sizeof text);
    printf("%s %s on %s: %s\n", verdict, policy, text, cause);
    fflush(stdout);
    w->faults += !strcmp(verdict, "FAILED");
}

static void select_policy(selection *s, const char *policy) {
    for (int i = 0; i < s->count; i++)
        if (!strcmp(s->policies[i], policy)) return;
    if (s->count < MOST_PLANS) snprintf(s->policies[s->count++], POLICY_TEXT, "%s", policy);
}

/* The algorithm's best variant, and others at random. */
static void select_variants(const walk *w, const vox_operator *op, const char *name, vox_dice *dice,
                            selection *s) {
    const char *offered[MOST_PLANS];
    int count = 0;
    const vox_algo_info *info;
    for (size_t i = 0; (info = vox_operator_variant(op, i)) && count < MOST_PLANS; i++)
        if (!strcmp(info->name, name) && is_usable(info)) offered[count++] = info->policy;
    const int most = s->count + (int)w->settings.variants;
    select_policy(s, vox_operator_find(op, name)->policy);
    while (count && s->count < most) {
        const int drawn = vox_between(dice, 0, count - 1);
        select_policy(s, offered[drawn]);
        offered[drawn] = offered[--count];
    }
}

static algorithm *find_algorithm(walk *w, vox_pass pass, const char *name) {
    algorithm *a = w->packs[pass];
    while (a < &w->packs[pass][MOST_ALGORITHMS - 1] && *a->name && strcmp(a->name, name) != 0) a++;
    snprintf(a->name, sizeof a->name, "%s", name);
    return a;
}

static void examine(walk *w, const vox_problem *problem, const selection *s, uint64_t seed) {
    static vox_examinee examinees[MOST_PLANS];
    int count = 0;
    for (int i = 0; i < s->count; i++) {
        vox_options options = vox_forcing(s->policies[i]);
        options.workspace_limit = WORKSPACE_LIMIT;
        examinees[count] = (vox_examinee){NULL};
        if (vox_test_setting("VOXDNN_TEST_VERBOSE", 0))
            report(w, "trying", s->policies[i], problem, w->device);
        const vox_status status =
            vox_plan_create(w->handle, problem, &options, &examinees[count].plan);
        if (status && status != VOX_NO_ALGORITHM)
            report(w, "FAILED", s->policies[i], problem, vox_last_error());
        count += !status;
    }
    if (!vox_handle_device(w->handle)->described) vox_examine(w->handle, examinees, count, seed);
    for (int i = 0; i < count; i++) {
        const vox_algo_info *info = vox_plan_info(examinees[i].plan);
        if (*examinees[i].fault) report(w, "FAILED", info->policy, problem, examinees[i].fault);
        find_algorithm(w, problem->pass, info->name)->cases++;
        vox_plan_destroy(examinees[i].plan);
    }
    w->problems += count > 0;
}

static void select_pack(const walk *w, const vox_operator *op, vox_dice *dice, selection *s) {
    const vox_algo_info *info;
    for (size_t i = 0; (info = vox_operator_algo(op, i)); i++)
        if (is_usable(info) && is_listed("VOXDNN_TEST_ALGO", info->name))
            select_variants(w, op, info->name, dice, s);
}

static void examine_sizes(walk *w, vox_pass pass, const algorithm *a, uint64_t constants) {
    static selection s;
    s.count = 0;
    vox_dice dice = {constants + 1};
    bool any_shape = false;
    for (long size = 0; size < w->settings.sizes; size++) {
        const uint64_t seed = constants + (uint64_t)size + 2;
        const vox_problem problem =
            vox_draw_problem(pass, constants, seed, (double)w->settings.terms);
        vox_operator *op = operator_for(w, &problem);
        const vox_algo_info *info = vox_operator_find(op, a->name);
        if (!size) {
            select_variants(w, op, a->name, &dice, &s);
            any_shape = !(info->attributes & VOX_USABLE_DEPEND_ON_SHAPE);
        } else if (any_shape && !info->available)
            report(w, "FAILED", a->name, &problem,
                   "it took other sizes without usable_depend_on_shape, and refuses these");
        vox_operator_destroy(op);
        examine(w, &problem, &s, seed);
    }
}

/* An operator would ask the whole pack, which is too slow for thousands of draws. */
static bool takes(const walk *w, const char *name, const vox_problem *problem) {
    vox_options options = vox_forcing(name);
    options.workspace_limit = WORKSPACE_LIMIT;
    vox_request request;
    ASSERT_OK(vox_request_open(&request, w->handle, problem, &options));
    const bool applies =
        vox_search_best(&request.search, problem, request.policies, &request.limits) != NULL;
    vox_request_close(&request);
    return applies && (!vox_is_degenerate(problem) || !strcmp(name, "naive"));
}

static void examine_set(walk *w, vox_pass pass, algorithm *a, long set) {
    vox_dice dice = {(uint64_t)vox_test_setting("VOXDNN_TEST_SEED", 1) << 32 |
                     (set * PASSES + pass)};
    for (const char *letter = a->name; *letter; letter++) dice.seed = vox_throw(&dice) + *letter;
    for (int draw = 0; !*a->refusal; draw++) {
        const uint64_t constants = vox_throw(&dice);
        const vox_problem problem =
            vox_draw_problem(pass, constants, constants + 2, (double)w->settings.terms);
        if (takes(w, a->name, &problem)) {
            examine_sizes(w, pass, a, constants);
            return;
        }
        if (draw < MOST_DRAWS) continue;
        vox_operator *op = operator_for(w, &problem);
        snprintf(a->refusal, sizeof a->refusal, "%s", vox_operator_find(op, a->name)->reason);
        vox_operator_destroy(op);
    }
}

static bool takes_turn(walk *w) {
    const bool is_mine = vox_test_is_mine(w->turns++);
    w->own_turns += is_mine;
    return is_mine;
}

static void walk_packs(walk *w) {
    for (vox_pass pass = 0; pass <= VOX_BACKWARD_FILTER; pass++) {
        const vox_problem problem = vox_draw_problem(pass, 0, 0, 1);
        vox_operator *op = operator_for(w, &problem);
        const vox_algo_info *info;
        for (size_t i = 0; (info = vox_operator_algo(op, i)); i++)
            if (is_listed("VOXDNN_TEST_ALGO", info->name) &&
                is_listed("VOXDNN_TEST_PASS", vox_pass_words[pass]))
                find_algorithm(w, pass, info->name);
        vox_operator_destroy(op);
    }
    const time_t end = time(NULL) + vox_test_setting("VOXDNN_TEST_SECONDS", INT32_MAX);
    for (long set = 0; set < w->settings.sets; set++)
        for (vox_pass pass = 0; pass <= VOX_BACKWARD_FILTER; pass++)
            for (algorithm *a = w->packs[pass]; *a->name; a++)
                if (takes_turn(w) && time(NULL) < end) examine_set(w, pass, a, set);
}

static void walk_file(walk *w, const char *path) {
    FILE *file = fopen(path, "r");
    ck_assert_msg(file, "cannot read %s", path);
    static selection s;
    char line[VOX_PROBLEM_TEXT];
    while (fgets(line, sizeof line, file)) {
        if (!strchr(line, '=') || *line == '#' || !takes_turn(w)) continue;
        const vox_problem problem = vox_test_problem(line);
        vox_operator *op = operator_for(w, &problem);
        s.count = 0;
        select_pack(w, op, &(vox_dice){w->turns}, &s);
        vox_operator_destroy(op);
        if (!s.count) report(w, "FAILED", "every algorithm", &problem, "none applies");
        examine(w, &problem, &s, w->turns);
    }
    fclose(file);
}

static void print_counts(const walk *w) {
    for (vox_pass pass = 0; pass <= VOX_BACKWARD_FILTER; pass++)
        for (const algorithm *a = w->packs[pass]; *a->name; a++) {
            printf("cases %s %-10s %-28s %ld", w->device, vox_pass_words[pass], a->name, a->cases);
            printf(a->cases || !*a->refusal ? "\n" : " (%s)\n", a->refusal);
        }
    printf("problems %s %ld\n", w->device, w->problems);
    fflush(stdout);
}

static void assert_clean_compilation(walk *w) {
    vox_text faults = {0};
    vox_cuda_compiler_faults(vox_device_of(w->handle), &faults);
    if (faults.length) printf("FAILED to compile cleanly for %s:\n%s\n", w->device, faults.data);
    w->faults += faults.length > 0;
    vox_text_free(&faults);
}

static void walk_device(const char *device, settings usual) {
    static walk w;
    w = (walk){.device = device, .handle = vox_test_handle(device)};
    if (strstr(vox_handle_device(w.handle)->name, "emulated")) w.device = "emulator";
    const char *file = getenv("VOXDNN_TEST_PROBLEMS");
    w.settings = (settings){
        .sets = vox_test_setting("VOXDNN_TEST_SETS", usual.sets),
        .sizes = vox_test_setting("VOXDNN_TEST_SIZES", usual.sizes),
        .variants = vox_test_setting("VOXDNN_TEST_VARIANTS", file ? MOST_PLANS : usual.variants),
        .terms = vox_test_setting("VOXDNN_TEST_TERMS", usual.terms)};
    if (file)
        walk_file(&w, file);
    else
        walk_packs(&w);
    if (vox_handle_device(w.handle)->described) assert_clean_compilation(&w);
    print_counts(&w);
    vox_handle_destroy(w.handle);
    ck_assert_msg(!w.faults, "%ld cases failed", w.faults);
    ck_assert_msg(w.turns, "the VOXDNN_TEST_* settings select nothing on %s", device);
    ck_assert_msg(w.problems || !w.own_turns, "no problem was examined");
}

static const settings gpu_settings = {.sets = 6, .sizes = 3, .variants = 2, .terms = 100000000};

START_TEST(cpu_algorithms_keep_their_promises) {
    walk_device("cpu", (settings){.sets = 40, .sizes = 2, .variants = 8, .terms = 6000000});
}
END_TEST

START_TEST(gpu_algorithms_keep_their_promises) { walk_device("cuda", gpu_settings); }
END_TEST

/* This compiles what the GPU's walk would run, and so also fills the kernel cache for it. */
START_TEST(kernels_compile_with_no_spills_or_serialised_wgmma) {
    walk_device(getenv("VOXDNN_TEST_DEVICE"), gpu_settings);
}
END_TEST

Suite *vox_test_suite(void) {
    Suite *suite = suite_create("harness");
    const char *device = getenv("VOXDNN_TEST_DEVICE");
    if (device && !strncmp(device, "sm_", 3)) {
        tcase_add_test(vox_test_compiler_case(suite, device),
                       kernels_compile_with_no_spills_or_serialised_wgmma);
        return suite;
    }
    if (!device || !strcmp(device, "cpu"))
        tcase_add_test(vox_test_case(suite, "cpu"), cpu_algorithms_keep_their_promises);
    tcase_add_test(vox_test_gpu_case(suite, "gpu"), gpu_algorithms_keep_their_promises);
    return suite;
}
