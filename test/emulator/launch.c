/* Runs a grid, and reports its faults. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "machine.h"

/* The odd size keeps the stacks' tops out of each other's cache sets. */
enum { FIBERS = MAX_THREADS * MAX_CLUSTER, STACK_BYTES = (128 << 10) + 17 * 64 };

launch running;
thread *current;
block blocks[MAX_CLUSTER];
char last_fault[512];

static thread threads[FIBERS];
static warp warps[FIBERS / 32];
static char *stacks;
static int fiber_count, warp_count, direction;
static void *scheduler[5];
static bool faulted, deadlocked;

/* The compiler's own jumps make no system call, which swapcontext does. */
__attribute__((noipa, noreturn)) static void jump(void **to) { __builtin_longjmp(to, 1); }

__attribute__((noipa)) static void switch_context(void **from, void **to) {
    if (!__builtin_setjmp(from)) jump(to);
}

/* Goes on with the warp's next lane, or lets the scheduler pick another warp. */
static void pass_on(void) {
    thread *self = current;
    const u32 ready = self->warp->ready;
    if (ready)
        current =
            &self->warp->lanes[direction > 0 ? __builtin_ctz(ready) : 31 - __builtin_clz(ready)];
    if (!ready || current != self)
        switch_context(self->context, ready ? current->context : scheduler);
}

void block_on(const void *awaited, const char *reason, u32 detail) {
    current->awaited = awaited;
    current->reason = reason;
    current->detail = detail;
    current->warp->ready &= ~(1U << current->index % 32);
    pass_on();
    if (deadlocked) emu_fault("deadlock: waits for %s %#x", reason, detail);
}

void emu_yield(void) { switch_context(current->context, scheduler); }

void wake(block *where, const void *awaited) {
    for (thread *t = where->threads; t < where->threads + running.threads; t++) {
        if (t->awaited != awaited) continue;
        t->awaited = NULL;
        t->warp->ready |= 1U << t->index % 32;
    }
}

void emu_fault(const char *format, ...) {
    const emu_triple at = current->block->index;
    const int used = snprintf(last_fault, sizeof last_fault,
                              "%s, block (%u, %u, %u), thread %d: ", running.function->name, at.x,
                              at.y, at.z, current->index);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(last_fault + used, sizeof last_fault - (size_t)used, format, arguments);
    va_end(arguments);
    fprintf(stderr, "emulator: %s\n", last_fault);
    print_source_lines(running.function->module);
    faulted = true;
    jump(scheduler);
}

static void retire(void) {
    const u32 bit = 1U << current->index % 32;
    current->warp->alive &= ~bit;
    current->warp->ready &= ~bit;
    current->block->alive--;
    release_after_return();
}

static void fiber_main(void) {
    switch_context(current->context, scheduler);
    for (;;) {
        running.function->run(running.argument);
        retire();
        pass_on();
    }
}

__attribute__((noipa)) static void create_fiber(int number) {
    ucontext_t start;
    getcontext(&start);
    start.uc_stack =
        (stack_t){.ss_sp = stacks + (size_t)number * STACK_BYTES, .ss_size = STACK_BYTES};
    start.uc_link = NULL;
    makecontext(&start, fiber_main, 0);
    current = &threads[number];
    if (!__builtin_setjmp(scheduler)) setcontext(&start);
}

bool is_on_a_stack(const void *address) {
    return (uintptr_t)address - (uintptr_t)stacks < (size_t)FIBERS * STACK_BYTES;
}

static emu_triple unflatten(u64 number, emu_triple size) {
    return (emu_triple){(u32)(number % size.x), (u32)(number / size.x % size.y),
                        (u32)(number / size.x / size.y)};
}

static void start_block(int rank, emu_triple cluster) {
    block *b = &blocks[rank];
    const emu_triple within = unflatten((u64)rank, running.cluster);
    const int warps_each = (running.threads + 31) / 32;
    b->index = (emu_triple){cluster.x * running.cluster.x + within.x,
                            cluster.y * running.cluster.y + within.y,
                            cluster.z * running.cluster.z + within.z};
    b->threads = &threads[(size_t)rank * running.threads];
    b->rank = rank;
    b->alive = running.threads;
    b->waited = !running.overlaps_previous;
    b->epoch++;
    memset(b->barriers, 0, sizeof b->barriers);
    memset(b->shared + SHARED_START, POISON, running.shared_bytes);
    for (int i = 0; i < running.threads; i++) {
        thread *t = &b->threads[i];
        warp *w = &warps[rank * warps_each + i / 32];
        if (i % 32 == 0) {
            queue_clear(&w->products);
            *w = (warp){.lanes = t};
        }
        w->ready = w->alive |= 1U << i % 32;
        queue_clear(&t->copies);
        t->warp = w;
        t->block = b;
        t->index = i;
        t->awaited = NULL;
        t->cluster_phase = 0;
    }
    warp_count = running.blocks * warps_each;
}

/* Gives each ready warp a turn. False if there was none. */
static bool run_warps(void) {
    bool any = false;
    for (int i = 0; i < warp_count && !faulted; i++) {
        const warp *w = &warps[direction > 0 ? i : warp_count - 1 - i];
        if (!w->ready) continue;
        current = &w->lanes[direction > 0 ? __builtin_ctz(w->ready) : 31 - __builtin_clz(w->ready)];
        switch_context(scheduler, current->context);
        any = true;
    }
    return any;
}

/* Has one thread of each different wait say where it is. */
static void report_deadlock(void) {
    const thread *previous = NULL;
    deadlocked = true;
    for (thread *t = threads; t < threads + (size_t)running.blocks * running.threads; t++) {
        if (!t->awaited) continue;
        if (previous && previous->reason == t->reason && previous->detail == t->detail) continue;
        previous = current = t;
        switch_context(scheduler, t->context);
    }
    deadlocked = false;
}

/* The copy engine can fault too, outside any fiber. */
__attribute__((noipa)) static bool run_copy_engine(void) {
    if (__builtin_setjmp(scheduler)) return false;
    return complete_awaited_copies();
}

static void run_cluster(emu_triple cluster) {
    for (int rank = 0; rank < running.blocks; rank++) start_block(rank, cluster);
    if (running.static_shared)
        memset(running.static_shared, POISON, running.function->module->static_size);
    reset_cluster_barrier();
    while (!faulted && (run_warps() || run_copy_engine())) continue;
    if (!faulted) report_deadlock();
    if (discard_bulk_loads() && !faulted) {
        snprintf(last_fault, sizeof last_fault, "%s: a block ends with bulk loads in flight",
                 running.function->name);
        faulted = true;
    }
}

bool run_launch(const launch *request) {
    const u64 number = running.number + 1;
    running = *request;
    running.number = number;
    running.threads = (int)(running.size.x * running.size.y * running.size.z);
    running.blocks = (int)(running.cluster.x * running.cluster.y * running.cluster.z);
    running.static_shared = static_shared_of(running.function->module);
    if (!stacks)
        stacks = mmap(NULL, (size_t)FIBERS * STACK_BYTES, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (stacks == MAP_FAILED) abort();
    if (faulted) fiber_count = 0; /* they stopped in the middle of a kernel */
    faulted = false;
    while (fiber_count < running.threads * running.blocks) create_fiber(fiber_count++);

    const emu_triple clusters = {running.grid.x / running.cluster.x,
                                 running.grid.y / running.cluster.y,
                                 running.grid.z / running.cluster.z};
    for (u64 i = 0; i < (u64)clusters.x * clusters.y * clusters.z && !faulted; i++) {
        direction = (i + number) % 2 ? 1 : -1; /* each order hides some races */
        run_cluster(unflatten(i, clusters));
    }
    return !faulted;
}

emu_triple emu_read_register(emu_register which) {
    if (which == EMU_BLOCK) return current->block->index;
    if (which != EMU_THREAD) return which == EMU_BLOCK_SIZE ? running.size : running.grid;
    return (emu_triple){(u32)current->index, 0, 0};
}

u32 emu_cluster_rank(void) { return (u32)current->block->rank; }
