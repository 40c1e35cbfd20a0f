/* Asynchronous copies and mbarriers. A load makes its target NaN at once, and brings the data only
 * when it is waited for. */
#include <stdlib.h>
#include <string.h>

#include "machine.h"

typedef struct mbarrier {
    unsigned arrivals : 15, pending : 16, parity : 1;
    int bytes;
} mbarrier;

static mbarrier *mbarrier_at(block *where, u32 address) {
    mbarrier *m = (mbarrier *)shared_at(where, address, sizeof *m, sizeof *m);
    if (m->arrivals == 0 || m->pending > m->arrivals)
        emu_fault("the mbarrier at %#x is not initialised", address);
    return m;
}

static void advance(block *where, u32 address, int arrivals, int bytes) {
    mbarrier *m = mbarrier_at(where, address);
    if (arrivals > (int)m->pending) emu_fault("too many arrivals at the mbarrier at %#x", address);
    m->pending -= arrivals;
    m->bytes += bytes;
    if (m->pending > 0 || m->bytes != 0) return;
    m->pending = m->arrivals;
    m->parity ^= 1;
    wake(where, m);
}

void emu_mbarrier_init(u32 address, int arrivals) {
    *(mbarrier *)shared_at(current->block, address, sizeof(mbarrier), sizeof(mbarrier)) =
        (mbarrier){.arrivals = arrivals, .pending = arrivals};
}

void emu_mbarrier_arrive(u32 address, u32 rank, int arrivals, u32 expected_bytes) {
    if (rank >= (u32)running.blocks) emu_fault("the cluster has no block %u", rank);
    advance(&blocks[rank], address, arrivals, (int)expected_bytes);
}

void emu_mbarrier_wait(u32 address, u32 parity) {
    const mbarrier *m = mbarrier_at(current->block, address);
    while (m->parity == (parity & 1)) block_on(m, "the mbarrier at", address);
}

/* cp.async */

typedef struct copy {
    u32 to, bytes;
    char data[CHUNK];
} copy;

void emu_copy_async(u32 to, const void *from, int bytes, int valid) {
    if (valid < 0 || valid > bytes) emu_fault("copy_async takes %d of %d bytes", valid, bytes);
    if ((uintptr_t)from % (u32)bytes) emu_fault("copy_async of %d bytes from %p", bytes, from);
    if (valid > 0) check_global(from, (size_t)valid, false);
    memset(shared_at(current->block, to, (u32)bytes, (u32)bytes), POISON, (size_t)bytes);
    copy *added = queue_push(&current->copies, sizeof *added);
    *added = (copy){to, (u32)bytes};
    if (valid > 0) memcpy(added->data, from, (size_t)valid);
}

static void complete_copy(thread *owner) {
    const copy *c = queue_front(&owner->copies);
    memcpy(emu_shared_pointer(c->to, (u32)owner->block->rank), c->data, c->bytes);
    mark_written(owner->block, c->to, c->bytes, false);
    queue_pop(&owner->copies);
}

void emu_copy_commit(void) { current->copies.groups++; }

void emu_copy_wait(int pending) {
    while (queue_due(&current->copies, pending)) complete_copy(current);
}

/* What ends on an mbarrier: a bulk load, or an arrival after a thread's first `copies` copies. */
typedef struct transfer {
    struct transfer *next;
    block *target;
    thread *owner;
    u64 copies;
    u32 mbarrier, to, bytes;
    char data[];
} transfer;

static transfer *transfers, **last_transfer = &transfers;

static transfer *start_transfer(block *target, u32 barrier_address, u32 to, u32 bytes) {
    mbarrier_at(target, barrier_address);
    if (bytes > 0) memset(shared_at(target, to, bytes, CHUNK), POISON, bytes);
    transfer *t = calloc(1, sizeof *t + bytes);
    if (!t) emu_fault("out of host memory");
    *t = (transfer){NULL, target, current, current->copies.pushed, barrier_address, to, bytes};
    *last_transfer = t;
    last_transfer = &t->next;
    return t;
}

static void complete_transfer(const transfer *t) {
    while (t->bytes == 0 && t->owner->copies.popped < t->copies) complete_copy(t->owner);
    memcpy(emu_shared_pointer(t->to, (u32)t->target->rank), t->data, t->bytes);
    mark_written(t->target, t->to, t->bytes, true);
    advance(t->target, t->mbarrier, t->bytes == 0, -(int)t->bytes);
}

static bool is_awaited(const transfer *t) {
    const void *m = emu_shared_pointer(t->mbarrier, (u32)t->target->rank);
    for (int i = 0; i < running.threads; i++)
        if (t->target->threads[i].awaited == m) return true;
    return false;
}

bool complete_awaited_copies(void) {
    const transfer *chosen = transfers;
    while (chosen && !is_awaited(chosen)) chosen = chosen->next;
    if (!chosen) return false;
    const block *target = chosen->target;
    const u32 address = chosen->mbarrier;
    transfer **link = &transfers;
    while (*link) {
        transfer *t = *link;
        if (t->target == target && t->mbarrier == address) {
            complete_transfer(t);
            *link = t->next;
            free(t);
        } else {
            link = &t->next;
        }
    }
    last_transfer = link;
    return true;
}

bool discard_bulk_loads(void) {
    bool any = false;
    while (transfers) {
        transfer *t = transfers;
        transfers = t->next;
        any |= t->bytes > 0;
        free(t);
    }
    last_transfer = &transfers;
    return any;
}

void emu_mbarrier_arrive_after_copies(u32 address) {
    start_transfer(current->block, address, 0, 0);
}

static void load_chunk(void *context, u32 address, char *global, int valid) {
    transfer *t = context;
    if (address - t->to >= t->bytes) emu_fault("a swizzled box must fill whole 128-byte lines");
    if (valid == 0) return;
    check_global(global, (size_t)valid, false);
    memcpy(t->data + (address - t->to), global, (size_t)valid);
}

void emu_tensor_load(u32 to, const void *map, const int *at, const int *offset, u32 barrier_address,
                     u32 ranks) {
    check_box(map, to, at, offset);
    if (ranks >> running.blocks) emu_fault("a multicast to blocks %#x leaves the cluster", ranks);
    for (int rank = 0; rank < running.blocks; rank++)
        if (ranks >> rank & 1)
            walk_box(map, to, at, offset, load_chunk,
                     start_transfer(&blocks[rank], barrier_address, to, box_bytes(map)));
}
