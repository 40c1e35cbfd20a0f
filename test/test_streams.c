/* Plans inside a CUDA graph, and beside a stream that keeps the GPU busy. */
#include <stdlib.h>

#include "cuda/runtime/library.h"
#include "ops/conv/conv.h"
#include "support/arena.h"
#include "support/examine.h"

enum { NON_BLOCKING = 1, CAPTURE_GLOBAL = 0, REPEATS = 20 };

#define STREAM_FUNCTIONS(X)                                                                        \
    X(cuStreamCreate, (void **stream, unsigned flags))                                             \
    X(cuStreamDestroy_v2, (void *stream))                                                          \
    X(cuStreamBeginCapture_v2, (void *stream, int mode))                                           \
    X(cuStreamEndCapture, (void *stream, void **graph))                                            \
    X(cuGraphInstantiateWithFlags, (void **executable, void *graph, unsigned long long flags))     \
    X(cuGraphLaunch, (void *executable, void *stream))                                             \
    X(cuGraphExecDestroy, (void *executable))                                                      \
    X(cuGraphDestroy, (void *graph))

static struct { STREAM_FUNCTIONS(VOX_FUNCTION_MEMBER) } cu;

/* A layer of each family, large enough for many blocks and for split reductions. */
static const struct {
    const char *problem, *policy;
} layers[] = {
    {"n=2,c=32,k=32,in=12x24x40,filter=3x3x3,pad=1,dtype=bf16,layout=ndhwc", "auto"},
    {"n=2,c=32,k=32,in=12x24x40,filter=3x3x3,pad=1,dtype=bf16,layout=ndhwc", "cudnn_graph,auto"},
    {"n=2,c=32,k=64,in=16x32x32,filter=3x3x3,stride=2,pad=1,dtype=f16", "auto"},
    {"n=2,c=3,k=24,in=8x48x48,filter=1x3x3,stride=1x2x2,pad=0x1x1,dtype=bf16", "auto"},
    {"n=4,c=54,k=54,in=8x20x20,filter=3x3x3,pad=1,groups=54,dtype=bf16,layout=ndhwc", "auto"},
    {"n=2,c=128,k=128,in=4x14x14,filter=3x3x3,pad=1,groups=32,dtype=bf16,layout=ndhwc", "auto"},
    {"n=2,c=24,k=54,in=8x28x28,filter=1x1x1,dtype=bf16", "auto"},
    {"n=2,c=320,k=320,in=4x8x8,filter=3x3x3,pad=1,dtype=bf16,layout=ndhwc", "auto"},
    {"n=2,c=20,k=12,in=8x20x20,filter=3x3x3,pad=1", "auto"},
};

typedef struct rig {
    vox_handle *handle;
    vox_plan *plan;
    vox_arena arena;
    void *stream;
    double *first, *again;
} rig;

static void read_results(rig *r, double *results) {
    ASSERT_OK(vox_synchronize(r->handle, r->stream));
    ck_assert_ptr_null(vox_arena_download(&r->arena, r->plan, results));
}

static void assert_same_bits(rig *r) {
    read_results(r, r->again);
    ck_assert_msg(memcmp(r->first, r->again, r->arena.count * sizeof(double)) == 0,
                  "%s gave other bits", vox_plan_info(r->plan)->policy);
}

/* The plan's very first run is the captured one, so nothing may be left to set up then. */
static void run_in_graph(rig *r) {
    void *graph = NULL, *executable = NULL;
    const vox_buffers buffers = vox_arena_upload(&r->arena, r->plan);
    ck_assert_int_eq(cu.cuStreamBeginCapture_v2(r->stream, CAPTURE_GLOBAL), 0);
    ASSERT_OK(vox_plan_run(r->plan, &buffers, r->stream));
    ck_assert_int_eq(cu.cuStreamEndCapture(r->stream, &graph), 0);
    ck_assert_int_eq(cu.cuGraphInstantiateWithFlags(&executable, graph, 0), 0);
    for (int launch = 0; launch < 2; launch++) {
        vox_arena_upload(&r->arena, r->plan);
        ck_assert_int_eq(cu.cuGraphLaunch(executable, r->stream), 0);
        if (launch)
            assert_same_bits(r);
        else
            read_results(r, r->first);
    }
    cu.cuGraphExecDestroy(executable);
    cu.cuGraphDestroy(graph);
}

/* The other stream runs the same plan, on buffers of its own. */
static void run_beside_busy_stream(rig *r) {
    void *other = NULL;
    ck_assert_int_eq(cu.cuStreamCreate(&other, NON_BLOCKING), 0);
    vox_arena rival =
        vox_arena_create(r->handle, &r->arena.problem, vox_plan_info(r->plan)->workspace, 0);
    vox_arena_fill(&rival, VOX_DATA_RANDOM, 2);
    const vox_buffers rival_buffers = vox_arena_upload(&rival, r->plan);
    for (int repeat = 0; repeat < REPEATS; repeat++) {
        const vox_buffers buffers = vox_arena_upload(&r->arena, r->plan);
        for (int i = 0; i < 4 * repeat; i++)
            ASSERT_OK(vox_plan_run(r->plan, &rival_buffers, other));
        ASSERT_OK(vox_plan_run(r->plan, &buffers, r->stream));
        for (int i = 0; i < repeat; i++) ASSERT_OK(vox_plan_run(r->plan, &rival_buffers, other));
        assert_same_bits(r);
    }
    ASSERT_OK(vox_synchronize(r->handle, other));
    vox_arena_destroy(&rival);
    cu.cuStreamDestroy_v2(other);
}

static void examine_layer(vox_handle *handle, int layer, vox_pass pass) {
    rig r = {handle};
    vox_problem problem = vox_test_problem(layers[layer].problem);
    problem.pass = pass;
    vox_options options = vox_forcing(layers[layer].policy);
    options.require = VOX_REPRODUCIBLE;
    ASSERT_OK(vox_plan_create(handle, &problem, &options, &r.plan));
    r.arena = vox_arena_create(handle, &problem, vox_plan_info(r.plan)->workspace, 0);
    r.first = vox_test_array(r.arena.count, sizeof(double));
    r.again = vox_test_array(r.arena.count, sizeof(double));
    vox_arena_fill(&r.arena, VOX_DATA_RANDOM, 1);
    ck_assert_int_eq(cu.cuStreamCreate(&r.stream, NON_BLOCKING), 0);
    run_in_graph(&r);
    run_beside_busy_stream(&r);
    cu.cuStreamDestroy_v2(r.stream);
    free(r.first);
    free(r.again);
    vox_arena_destroy(&r.arena);
    vox_plan_destroy(r.plan);
}

START_TEST(graphs_and_busy_streams_give_the_same_bits) {
    static vox_library driver;
    vox_handle *handle = vox_test_handle("cuda");
    ck_assert_msg(vox_library_open(&driver, (const char *[]){"libcuda.so.1", NULL},
                                   STREAM_FUNCTIONS(VOX_FUNCTION_SYMBOL), &cu),
                  "%s", driver.failure);
    vox_device *device = vox_device_of(handle);
    ASSERT_OK(device->backend->enter(device));
    for (vox_pass pass = VOX_FORWARD; pass <= VOX_BACKWARD_FILTER; pass++)
        examine_layer(handle, _i, pass);
    device->backend->leave(device);
    vox_handle_destroy(handle);
}
END_TEST

Suite *vox_test_suite(void) {
    Suite *suite = suite_create("streams");
    TCase *gpu = vox_test_gpu_case(suite, "gpu");
    for (int i = 0; i < COUNT(layers); i++)
        if (vox_test_is_mine(i))
            tcase_add_loop_test(gpu, graphs_and_busy_streams_give_the_same_bits, i, i + 1);
    return suite;
}
