/* The emulated GPU. It runs one cluster of blocks at a time, each thread on a fiber. A warp runs
 * for as long as it can, and asynchronous work ends only when something waits for it, so a missing
 * barrier or wait gives a wrong result. */
#ifndef VOX_EMULATOR_MACHINE_H
#define VOX_EMULATOR_MACHINE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "instructions.h"

enum {
    MAX_THREADS = 1024,
    MAX_CLUSTER = 8,
    NAMED_BARRIERS = 16,
    SHARED_START = 1024,    /* the address of dynamic shared memory */
    STATIC_START = 1 << 18, /* the address of the module's __shared__ variables */
    CHUNK = 16,
    POISON = 0xff, /* NaN in every type */
};

/* A first-in, first-out queue whose entries are committed in groups. */
typedef struct queue {
    struct entry *first, *last;
    u64 pushed, popped;
    int groups; /* committed so far */
} queue;

/* Runs when the last lane arrives. A lane that takes no part has NULL. */
typedef void collective(void *const lanes[32]);

typedef struct thread {
    void *context[5];
    struct warp *warp;
    struct block *block;
    int index;
    const char *reason; /* why it is blocked */
    const void *awaited;
    u32 detail, mask;
    collective *action;
    void *operand;
    int votes, cluster_phase;
    queue copies;
} thread;

typedef struct warp {
    thread *lanes;
    u32 alive, ready, gathered;
    queue products;
    bool fenced;
} warp;

typedef struct barrier {
    int arrived, expected, votes;
} barrier;

typedef struct block {
    emu_triple index;
    thread *threads;
    int rank, alive;
    bool waited; /* for the previous kernel */
    barrier barriers[NAMED_BARRIERS];
    /* A chunk that is marked with the current epoch has been written since the last proxy fence. */
    u32 epoch, marks[STATIC_START / CHUNK];
    _Alignas(1024) char shared[STATIC_START];
} block;

typedef struct module {
    void *handle;
    char *image;
    size_t image_size, static_size;
    uintptr_t base, end;
    struct function *functions;
} module;

typedef struct function {
    const module *module;
    void (*run)(const void *argument);
    char name[64];
    int shared_limit;
    struct function *next;
} function;

typedef struct launch {
    const function *function;
    const void *argument;
    emu_triple grid, size, cluster;
    u32 shared_bytes;
    bool overlaps_previous;
    /* run_launch fills in the rest. */
    int threads, blocks; /* in a block, and in a cluster */
    u64 number;
    char *static_shared;
} launch;

/* launch.c */
extern launch running;
extern thread *current;
extern block blocks[MAX_CLUSTER];
extern char last_fault[512];
bool run_launch(const launch *request);
bool is_on_a_stack(const void *address);
void block_on(const void *awaited, const char *reason, u32 detail);
void wake(block *where, const void *awaited);

/* synchronise.c */
void gather(u32 mask, collective *action, void *operand);
void gather_whole_warp(collective *action, void *operand);
void reset_cluster_barrier(void);
void release_after_return(void);

/* memory.c */
void *allocate_global(size_t bytes);
bool free_global(void *memory);
bool is_global(const void *address, size_t bytes);
int architecture(void);

void check_global(const void *address, size_t bytes, bool writes);
char *shared_at(block *where, u32 address, u32 bytes, u32 alignment);
void mark_written(block *where, u32 address, u32 bytes, bool by_async_proxy);
/* An asynchronous unit reads twice, as early and as late as it could. What was not fenced, or
 * changed in between, becomes NaN. */
void read_early(void *copy, u32 address, u32 bytes);
void read_late(void *copy, block *where, u32 address, u32 bytes);

/* queue.c */
void *queue_push(queue *q, size_t bytes);
/* The oldest entry if it is older than the latest `pending` committed groups, else NULL. */
void *queue_due(const queue *q, int pending);
void *queue_front(const queue *q);
void queue_pop(queue *q);
void queue_clear(queue *q);

/* copy.c */
bool complete_awaited_copies(void);
bool discard_bulk_loads(void); /* true if there were any */

/* tensor_map.c: calls `visit` for each 16 bytes of a box. `valid` of them lie in the tensor. */
typedef void chunk_visitor(void *context, u32 address, char *global, int valid);
u32 box_bytes(const void *encoded);
void check_box(const void *encoded, u32 address, const int *at, const int *offset);
void walk_box(const void *encoded, u32 address, const int *start, const int *offset,
              chunk_visitor *visit, void *context);

static inline u32 swizzled(u32 address, u32 span) {
    return span ? address ^ (address >> 7 & (span / CHUNK - 1)) << 4 : address;
}

/* module.c */
module *load_module(const void *image);
void unload_module(module *m);
char *static_shared_of(const module *m);
void print_source_lines(const module *m);

#endif
