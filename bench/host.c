/* Prints the host's time to plan a problem and to queue its run on the GPU, as a row of the table
 * that bench/host-times makes. The first plan is the process's first, so it opens the libraries. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "voxdnn/voxdnn.h"

enum { CALLS = 100, BATCHES = 9 }; /* few enough calls for the driver's queue not to fill */

typedef struct subject {
    vox_handle *handle;
    vox_problem problem;
    vox_plan *plan;
    vox_buffers buffers;
    void *stream;
} subject;

static void check(vox_status status) {
    if (status == VOX_OK) return;
    fprintf(stderr, "%s\n", vox_last_error());
    exit(1);
}

#define DRIVER(name, types, ...)                                                                   \
    if (((int(*) types)dlsym(dlopen("libcuda.so.1", RTLD_NOW), name))(__VA_ARGS__))                \
    check(vox_fail(VOX_DEVICE_ERROR, name " failed"))

static double now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static void plan(subject *s) {
    vox_plan_destroy(s->plan);
    check(vox_plan_create(s->handle, &s->problem, NULL, &s->plan));
}

static void run(subject *s) { check(vox_plan_run(s->plan, &s->buffers, s->stream)); }

static double mean_us(void (*action)(subject *), subject *s, int calls) {
    const double start = now_us();
    for (int i = 0; i < calls; i++) action(s);
    return (now_us() - start) / calls;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median_us(void (*action)(subject *), subject *s) {
    double times[BATCHES];
    for (int i = 0; i < BATCHES; i++) {
        times[i] = mean_us(action, s, CALLS);
        check(vox_synchronize(s->handle, s->stream));
    }
    qsort(times, BATCHES, sizeof *times, ascending);
    return times[BATCHES / 2];
}

/* The process's end frees all this. */
static void make_buffers_and_stream(subject *s) {
    s->buffers = (vox_buffers){.struct_size = sizeof s->buffers,
                               .workspace_size = vox_plan_info(s->plan)->workspace};
    check(vox_allocate(s->handle, s->buffers.workspace_size, &s->buffers.workspace));
    for (vox_role role = 0; role < VOX_ROLES; role++)
        if (s->problem.operand[role].dtype)
            check(vox_allocate(s->handle, vox_operand_span(&s->problem, role, NULL),
                               &s->buffers.operand[role]));
    void *context = NULL;
    DRIVER("cuDevicePrimaryCtxRetain", (void **, int), &context, 0);
    DRIVER("cuCtxSetCurrent", (void *), context);
    DRIVER("cuStreamCreate", (void **, unsigned), &s->stream, 1);
}

static size_t count_launches(subject *s) {
    void *graph = NULL;
    size_t count = 0;
    DRIVER("cuStreamBeginCapture_v2", (void *, int), s->stream, 0);
    run(s);
    DRIVER("cuStreamEndCapture", (void *, void **), s->stream, &graph);
    DRIVER("cuGraphGetNodes", (void *, void *, size_t *), graph, NULL, &count);
    return count;
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fputs("usage: bench_host PROBLEM KEYS_OF_ANOTHER_SIZE\n", stderr);
        return 2;
    }
    static subject s, resized;
    check(vox_handle_create("cuda", &s.handle));
    check(vox_problem_parse(argv[1], NULL, &s.problem));
    resized.handle = s.handle;
    check(vox_problem_parse(argv[1], argv[2], &resized.problem));
    const double first = mean_us(plan, &s, 1), other = mean_us(plan, &resized, 1);
    const double again = median_us(plan, &s);
    make_buffers_and_stream(&s);
    const double queueing = median_us(run, &s);
    printf("| `%s` | %.1f | %.1f | %.2f | %.1f | %zu |\n", vox_plan_info(s.plan)->policy,
           first / 1e3, other / 1e3, again, queueing, count_launches(&s));
    return 0;
}
