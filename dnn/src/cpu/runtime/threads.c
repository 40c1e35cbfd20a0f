#include "cpu/runtime/threads.h"

#include <fenv.h>
#include <omp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/watch.h"

enum { MOST_THREADS = 256 };

typedef struct loop {
    vox_task_function *function;
    const void *context;
    int64_t count;
    int workers;
    fenv_t arithmetic; /* the caller's rounding and treatment of subnormals */
    vox_watch *watch;
    _Atomic int64_t next;
    atomic_int busy; /* workers */
} loop;

static bool is_forked_child, avoids_openmp;

static void note_fork(void) { is_forked_child = true; }

/* True if the kernel says that this process has run `exec` since it was last forked. */
static bool is_fresh_process(void) {
    enum { FLAGS_AFTER_NAME = 7, FORKED_WITHOUT_EXEC = 0x40 }; /* see proc_pid_stat(5) */
    char line[256];
    FILE *file = fopen("/proc/self/stat", "re");
    if (!file) return false;
    line[fread(line, 1, sizeof line - 1, file)] = 0;
    (void)fclose(file);
    const char *field = strrchr(line, ')');
    for (int i = 0; field && i < FLAGS_AFTER_NAME; i++) field = strchr(field + 1, ' ');
    return field && !(strtoul(field, NULL, 10) & FORKED_WITHOUT_EXEC);
}

/* OpenMP's threads do not survive a fork, and a child that waited for them would hang. Any library
 * may have started them. A child forked from here on works on the calling thread, and one that was
 * forked before this library was loaded starts threads of its own. */
__attribute__((constructor)) static void watch_forks(void) {
    avoids_openmp = !is_fresh_process();
    pthread_atfork(NULL, NULL, note_fork);
}

int vox_count_cores(void) { return omp_get_num_procs(); }

static void *pass_gate(void *gate) {
    pthread_mutex_lock(gate);
    pthread_mutex_unlock(gate);
    return NULL;
}

/* libgomp ends the process when it cannot start a thread, so each calling thread first tries for
 * itself how large a team the system allows. */
static int possible_team(int wanted) {
    static _Thread_local int tried = 1, possible = 1;
    if (wanted <= tried) return (int)vox_min(wanted, possible);
    pthread_t threads[MOST_THREADS];
    pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
    int started = 0;
    pthread_mutex_lock(&gate);
    while (started + 1 < wanted && pthread_create(&threads[started], NULL, pass_gate, &gate) == 0)
        started++;
    pthread_mutex_unlock(&gate);
    for (int i = 0; i < started; i++) pthread_join(threads[i], NULL);
    tried = wanted;
    /* A system at its limit may not have taken those threads back yet. */
    if (started + 1 == wanted) possible = wanted;
    return possible;
}

/* Neighbouring tasks share data, so a worker takes several: fewer as the end nears. */
static void work(void *shared, int slot) {
    loop *l = shared;
    if (slot >= l->workers) return;
    fenv_t own;
    fegetenv(&own);
    fesetenv(&l->arithmetic);
    vox_watch *own_watch = vox_swap_watch(l->watch);
    l->busy++;
    for (int64_t first = atomic_load(&l->next); first < l->count && !vox_is_interrupted();) {
        const int64_t end = first + vox_ceil_div(l->count - first, 4LL * l->workers);
        if (!atomic_compare_exchange_weak(&l->next, &first, end)) continue;
        for (; first < end && !vox_is_interrupted(); first++) l->function(l->context, first, slot);
    }
    l->busy--;
    vox_watch_while(&l->busy);
    vox_swap_watch(own_watch);
    fesetenv(&own);
}

typedef struct worker {
    loop *loop;
    int slot;
    pthread_t thread;
} worker;

static void *run_worker(void *own) {
    work(((worker *)own)->loop, ((worker *)own)->slot);
    return NULL;
}

/* The threads that do start take all the tasks. */
static void work_on_new_threads(loop *l) {
    worker workers[MOST_THREADS];
    int started = 0;
    for (; started + 1 < l->workers; started++) {
        workers[started] = (worker){l, started + 1};
        if (pthread_create(&workers[started].thread, NULL, run_worker, &workers[started])) break;
    }
    work(l, 0);
    for (int i = 0; i < started; i++) pthread_join(workers[i].thread, NULL);
}

static int thread_count(const vox_cpu *cpu) {
    const int wanted =
        (int)vox_min(cpu->threads ? cpu->threads : omp_get_max_threads(), MOST_THREADS);
    if (cpu->parallel_for) return wanted;
    if (is_forked_child || omp_in_parallel()) return 1;
    return avoids_openmp ? wanted : possible_team(wanted);
}

void vox_run_tasks(const vox_cpu *cpu, int64_t count, int slots, vox_task_function *function,
                   const void *context) {
    const int useful = (int)vox_min(count, slots), threads = useful > 1 ? thread_count(cpu) : 1;
    if (threads == 1) {
        for (int64_t task = 0; task < count && !vox_is_interrupted(); task++)
            function(context, task, 0);
        return;
    }
    loop l = {function, context, count, (int)vox_min(useful, threads),
              .watch = vox_current_watch()};
    fegetenv(&l.arithmetic);
    if (cpu->parallel_for) {
        cpu->parallel_for(cpu->runtime, l.workers, work, &l);
        return;
    }
    if (avoids_openmp) {
        work_on_new_threads(&l);
        return;
    }
    /* The whole team even for few tasks: libgomp would end the other threads, and start them anew
     * for the next loop. */
#pragma omp parallel num_threads(threads)
    work(&l, omp_get_thread_num());
}

static vox_status check_handle(const vox_handle *handle) {
    if (!handle) return vox_null_argument("handle");
    if (vox_handle_device(handle)->kind == VOX_DEVICE_CPU) return VOX_OK;
    return vox_fail(VOX_BAD_ARGUMENT, "handle: is a GPU's, and only the CPU's has threads");
}

vox_status vox_cpu_set_threads(vox_handle *handle, int count) {
    if (count < 0) return vox_fail(VOX_BAD_ARGUMENT, "count: %d is negative", count);
    const vox_status status = check_handle(handle);
    if (status == VOX_OK) ((vox_cpu *)vox_device_of(handle))->threads = count;
    return status;
}

vox_status vox_cpu_set_parallel_for(vox_handle *handle, vox_parallel_for parallel_for,
                                    void *runtime) {
    const vox_status status = check_handle(handle);
    if (status != VOX_OK) return status;
    vox_cpu *cpu = (vox_cpu *)vox_device_of(handle);
    cpu->parallel_for = parallel_for;
    cpu->runtime = runtime;
    return VOX_OK;
}
