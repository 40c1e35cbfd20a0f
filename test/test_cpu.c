/* What the harness leaves out on the CPU: every instruction set, paths that random problems seldom
 * take, equal bits from any threads, and survival where OpenMP alone would hang or exit. */
#include <dlfcn.h>
#include <fenv.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cpu/kernels/kernels.h"
#include "support/arena.h"
#include "support/examine.h"
#include "tensor/values.cuh"

enum { MOST_VARIANTS = 64, DRAWS = 60, DRAWN_TERMS = 300000 };

static const char *const rare_problems[] = {
    /* Winograd: planes of padding, cached frames, one axis, and several chunks of channels. */
    "n=2,c=20,k=20,in=2x5x7,filter=3x3x3,pad=1",
    "c=150,k=17,in=3x4x6,filter=5x3x3,pad=4:1x1x1,layout=ndhwc",
    "c=5,k=8,in=2x6x6,filter=3x3x3,pad=2:0x1x1,frames=1,dtype=f64",
    "c=400,k=20,in=5x2x3,filter=3x1x1,pad=1x0x0,layout=ndhwc",
    "n=2,c=3,k=20,in=5x19x21,filter=3x7x7,stride=1x2x2,pad=1x3x3",
    "c=19,k=9,in=4x9x30,filter=3x2x3,stride=1x4x1,dilation=1x1x12,pad=1,layout=ndhwc",
    /* Rows in place: whole and part vectors, both ends, strides and an epilogue. */
    "c=54,k=54,groups=54,in=3x5x29,filter=3x3x3,pad=1,layout=ndhwc",
    "c=300,k=300,groups=300,in=2x5x23,filter=1x3x9,stride=2,pad=0x1x4,layout=ndhwc,bias=f32",
    "c=37,k=3,in=3x4x27,filter=3x3x3,dilation=2,pad=2,layout=ndhwc",
    "c=16,k=4,groups=2,in=3x4x19,filter=2x3x5,pad=1,layout=ndhwc,dtype=f64,activation=relu",
    /* Sums that are added up in parts. */
    "c=2,k=2,in=40x45,filter=33x31",
    "c=20,k=20,groups=20,in=1030,filter=1001,layout=ndhwc",
    "c=70,k=1,in=3x4x20,filter=3x3x3,pad=1",
    /* A last box of 64 groups after one of 72, and a batch that is the finest axis. */
    "c=136,k=136,groups=136,in=1x4x1,filter=2x2x2,pad=0:1,layout=ndhwc",
    "n=4,c=1,k=1,in=40,filter=33,x_strides=1x1x1x1x4",
    /* Few channels, transposed on the way in and out. */
    "c=8,k=4,in=2x5x37,filter=1x3x3,pad=0x1x1,layout=ndhwc",
    "c=2,k=8,in=2x5x37,filter=1x3x3,pad=0x1x1,layout=ndhwc",
};

static void examine_variants(vox_handle *cpu, const vox_problem *problem) {
    static vox_examinee examinees[MOST_VARIANTS];
    vox_operator *op = NULL;
    ASSERT_OK(vox_operator_create(cpu, problem, NULL, &op));
    int count = 0;
    const vox_algo_info *info;
    for (size_t i = 0; (info = vox_operator_variant(op, i)) && count < MOST_VARIANTS; i++) {
        if (!info->qualifies || info->attributes & VOX_NAIVE || strchr(info->policy, '/')) continue;
        const vox_options options = vox_forcing(info->policy);
        examinees[count] = (vox_examinee){NULL};
        ASSERT_OK(vox_plan_create(cpu, problem, &options, &examinees[count++].plan));
    }
    ck_assert_int_gt(count, 0);
    vox_examine(cpu, examinees, count, 1);
    char text[VOX_PROBLEM_TEXT];
    vox_problem_format(problem, text, sizeof text);
    for (vox_examinee *one = examinees; one < examinees + count; one++) {
        ck_assert_msg(!*one->fault, "%s: %s on %s: %s", getenv("VOXDNN_CPU_ISA"),
                      vox_plan_info(one->plan)->policy, text, one->fault);
        vox_plan_destroy(one->plan);
    }
    vox_operator_destroy(op);
}

START_TEST(the_instruction_set_gives_right_results) {
    setenv("VOXDNN_CPU_ISA", vox_instruction_sets[_i].name, 1);
    vox_handle *cpu = vox_test_handle("cpu");
    for (int i = 0; i < COUNT(rare_problems) + DRAWS; i++) {
        const vox_problem problem =
            i < COUNT(rare_problems)
                ? vox_test_problem(rare_problems[i])
                : vox_draw_problem(i % 3 ? VOX_FORWARD : VOX_BACKWARD_FILTER, i, i, DRAWN_TERMS);
        examine_variants(cpu, &problem);
    }
    vox_handle_destroy(cpu);
}
END_TEST

/* Each is cut into several tasks. */
static const char *const problems[] = {
    "c=16,k=24,in=6x14x18,filter=3x3x3,pad=1",
    "c=3,k=8,in=6x40x40,filter=1x5x5,stride=1x2x2,layout=ndhwc,pass=bwd_data",
    "n=2,c=20,k=20,groups=20,in=8x16x20,filter=3x3x3,pad=1,dtype=bf16",
    "c=8,k=8,in=8x24x24,filter=3x3x3,pad=1,pass=bwd_filter",
    "c=16,k=16,groups=16,in=8x24x24,filter=3x3x3,dtype=f64,layout=ndhwc,pass=bwd_filter",
    "c=40,k=40,in=4x24x24,filter=1x1x1",
};

static vox_handle *handle;
static vox_plan *plan;
static vox_arena arena;
static double *expected, *results;

static void run_into(double *to) {
    const vox_buffers buffers = vox_arena_upload(&arena, plan);
    ASSERT_OK(vox_plan_run(plan, &buffers, NULL));
    ck_assert_ptr_null(vox_arena_download(&arena, plan, to));
}

static bool has_the_same_bits(void) {
    return memcmp(results, expected, (size_t)arena.count * sizeof *results) == 0;
}

static bool gives_the_same_bits(void) {
    run_into(results);
    return has_the_same_bits();
}

/* Leaves the result of one thread in `expected`. */
static void open_case(const char *text) {
    const vox_problem problem = vox_test_problem(text);

    handle = vox_test_handle("cpu");
    ASSERT_OK(vox_plan_create(handle, &problem, NULL, &plan));
    arena = vox_arena_create(handle, &problem, vox_plan_info(plan)->workspace,
                             vox_plan_packed_size(plan));
    vox_arena_fill(&arena, VOX_DATA_RANDOM, 1);
    expected = vox_test_array((size_t)arena.count, sizeof *expected);
    results = vox_test_array((size_t)arena.count, sizeof *results);
    ASSERT_OK(vox_cpu_set_threads(handle, 1));
    run_into(expected);
    ASSERT_OK(vox_cpu_set_threads(handle, 4));
}

static void close_case(void) {
    free(expected);
    free(results);
    vox_arena_destroy(&arena);
    vox_plan_destroy(plan);
    vox_handle_destroy(handle);
}

static void backwards(void *calls, int count, void (*body)(void *, int), void *context) {
    ++*(int *)calls;
    while (count--) body(context, count);
}

START_TEST(any_threads_give_the_same_bits) {
    open_case(problems[_i]);
    for (int threads = 2; threads < 8; threads++) {
        ASSERT_OK(vox_cpu_set_threads(handle, threads));
        ck_assert_msg(gives_the_same_bits(), "%d threads on %s", threads, problems[_i]);
    }
    int calls = 0;
    ASSERT_OK(vox_cpu_set_parallel_for(handle, backwards, &calls));
    ck_assert(gives_the_same_bits());
    ck_assert_int_gt(calls, 0);
    close_case();
}
END_TEST

START_TEST(workers_round_as_the_caller_does) {
    open_case(problems[0]);
    ck_assert(gives_the_same_bits());
    fesetround(FE_UPWARD);
    ck_assert(!gives_the_same_bits());
    ASSERT_OK(vox_cpu_set_threads(handle, 1));
    memcpy(expected, results, (size_t)arena.count * sizeof *results);
    ck_assert(gives_the_same_bits());
    close_case();
}
END_TEST

static void *do_nothing(void *unused) { return unused; }

/* No address space has room for such a stack. */
START_TEST(runs_when_no_thread_can_start) {
    open_case(problems[0]);
    pthread_attr_t huge;
    pthread_t thread;
    pthread_attr_init(&huge);
    pthread_attr_setstacksize(&huge, (size_t)1 << 60);
    ck_assert_int_eq(pthread_setattr_default_np(&huge), 0);
    ck_assert_int_ne(pthread_create(&thread, NULL, do_nothing, NULL), 0);
    ck_assert(gives_the_same_bits());
    close_case();
}
END_TEST

START_TEST(runs_within_the_callers_parallel_region) {
    open_case(problems[0]);
    bool same = false;
#pragma omp parallel num_threads(2)
#pragma omp single
    same = gives_the_same_bits();
    ck_assert(same);
    close_case();
}
END_TEST

static void use_openmp(void) {
    int team = 0;
#pragma omp parallel num_threads(4) reduction(+ : team)
    team++;
    ck_assert_int_eq(team, 4);
}

static void assert_in_child(bool (*holds)(void)) {
    const pid_t child = fork();
    if (!child) {
        (void)signal(SIGALRM, SIG_DFL);
        alarm(60);
        _exit(!holds());
    }
    int status = -1;
    waitpid(child, &status, 0);
    ck_assert_int_eq(status, 0);
}

static bool opens_and_runs(void) {
    open_case(problems[0]);
    return gives_the_same_bits();
}

/* The parent's threads are the library's own, or another's from before any handle existed. */
START_TEST(runs_in_a_forked_child) {
    use_openmp();
    if (_i) ck_assert(opens_and_runs());
    assert_in_child(_i ? gives_the_same_bits : opens_and_runs);
    if (_i) close_case();
}
END_TEST

#define LOADED(name) ((__typeof__(&(name)))dlsym(library, #name))

/* The shared library is a second copy, which has seen nothing of the fork. */
static bool loads_and_runs(void) {
    void *library = dlopen(VOX_BINARY_DIR "/libvoxdnn.so", RTLD_NOW | RTLD_LOCAL);
    const vox_buffers buffers = vox_arena_upload(&arena, plan);
    vox_handle *own_handle;
    vox_plan *own_plan;
    return library && !LOADED(vox_handle_create)("cpu", &own_handle) &&
           !LOADED(vox_cpu_set_threads)(own_handle, 4) &&
           !LOADED(vox_plan_create)(own_handle, &arena.problem, NULL, &own_plan) &&
           !LOADED(vox_plan_run)(own_plan, &buffers, NULL) &&
           !vox_arena_download(&arena, plan, results) && has_the_same_bits();
}

START_TEST(runs_when_loaded_after_a_fork) {
    use_openmp();
    open_case(problems[0]);
    assert_in_child(loads_and_runs);
    close_case();
}
END_TEST

/* Winograd reads the filter itself only for sums that it computes directly, which are slow. Neither
 * ordinary data nor NaN may need any, so the filter can be in memory that faults. */
START_TEST(winograd_keeps_ordinary_and_nan_sums) {
    open_case("c=32,k=16,in=8x12x12,filter=3x3x3,pad=1");
    ck_assert_ptr_nonnull(strstr(vox_plan_info(plan)->policy, "winograd"));
    const size_t bytes = vox_operand_span(&arena.problem, VOX_W, NULL);
    vox_dice dice = {0};
    for (int64_t i = 0; i < (int64_t)(bytes / sizeof(float)); i++)
        vox_store(vox_arena_element(&arena, VOX_W, i), VOX_F32, 0, vox_uniform(&dice) - 0.5);
    for (int64_t i = 0; i < vox_tensor_elements(&arena.problem.operand[VOX_X]); i++)
        vox_store(vox_arena_element(&arena, VOX_X, i), VOX_F32, 0,
                  _i ? NAN : fmax(vox_uniform(&dice) - 0.5, 0));
    run_into(expected);
    ck_assert_int_eq(!!isnan(expected[0]), _i);
    vox_buffers buffers = vox_arena_upload(&arena, plan);
    void *packed = arena.part[ARENA_PACKED].device;
    ck_assert_uint_gt(vox_plan_packed_size(plan), 0);
    ASSERT_OK(vox_plan_pack_filter(plan, buffers.operand[VOX_W], packed, vox_plan_packed_size(plan),
                                   NULL));
    buffers.packed_filter = packed;
    buffers.operand[VOX_W] = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ASSERT_OK(vox_plan_run(plan, &buffers, NULL));
    ck_assert_ptr_null(vox_arena_download(&arena, plan, results));
    ck_assert(has_the_same_bits());
    munmap(buffers.operand[VOX_W], bytes);
    close_case();
}
END_TEST

START_TEST(a_huge_filter_has_a_tuned_gradient) {
    handle = vox_test_handle("cpu");
    const vox_problem problem =
        vox_test_problem("c=16,k=16,in=64x64x64,filter=63x63x63,layout=ndhwc,pass=bwd_filter");
    ASSERT_OK(vox_plan_create(handle, &problem, NULL, &plan));
    ck_assert_str_eq(vox_plan_info(plan)->name, "direct");
    vox_plan_destroy(plan);
    vox_handle_destroy(handle);
}
END_TEST

START_TEST(bad_settings_are_named) {
    handle = vox_test_handle("cpu");
    ASSERT_FAILS(vox_cpu_set_threads(handle, -1), VOX_BAD_ARGUMENT, "count");
    ASSERT_FAILS(vox_cpu_set_threads(NULL, 1), VOX_BAD_ARGUMENT, "handle");
    vox_handle_destroy(handle);
    setenv("VOXDNN_CPU_ISA", "mmx", 1);
    ASSERT_FAILS(vox_handle_create("cpu", &handle), VOX_BAD_ARGUMENT, "baseline");
}
END_TEST

Suite *vox_test_suite(void) {
    Suite *suite = suite_create("cpu");
    for (int i = 0; vox_instruction_sets[i].name; i++) {
        const vox_instruction_set *set = &vox_instruction_sets[i];
        TCase *own = set->is_supported()
                         ? vox_test_case(suite, set->name)
                         : vox_test_skipped_case(set->name, "the processor lacks it");
        tcase_add_loop_test(own, the_instruction_set_gives_right_results, i, i + 1);
    }
    TCase *tests = vox_test_case(suite, "threads");
    tcase_add_loop_test(tests, any_threads_give_the_same_bits, 0, COUNT(problems));
    tcase_add_test(tests, workers_round_as_the_caller_does);
    tcase_add_test(tests, runs_when_no_thread_can_start);
    tcase_add_test(tests, runs_within_the_callers_parallel_region);
    tcase_add_loop_test(tests, runs_in_a_forked_child, 0, 2);
    tcase_add_test(tests, runs_when_loaded_after_a_fork);
    tcase_add_test(tests, bad_settings_are_named);
    tests = vox_test_case(suite, "cliffs");
    tcase_add_loop_test(tests, winograd_keeps_ordinary_and_nan_sums, 0, 2);
    tcase_add_test(tests, a_huge_filter_has_a_tuned_gradient);
    return suite;
}
