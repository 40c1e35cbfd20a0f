/* Global and shared memory, and the check that every access of a kernel goes through. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "machine.h"

enum { ALIGNMENT = 256, POISONED_BYTES = 64 << 20 };

typedef struct written {
    u64 launch;
    uintptr_t start, end;
} written;

typedef struct allocation {
    LIST_ENTRY(allocation) link;
    char *data;
    size_t bytes;
    written writes[2]; /* by the parity of the launch's number */
} allocation;

static LIST_HEAD(, allocation) allocations;

void *allocate_global(size_t bytes) {
    allocation *made = calloc(1, sizeof *made);
    void *data;
    if (!made || posix_memalign(&data, ALIGNMENT, bytes) != 0) {
        free(made);
        return NULL;
    }
    *made = (allocation){.data = data, .bytes = bytes};
    LIST_INSERT_HEAD(&allocations, made, link);
    return memset(data, POISON, bytes < POISONED_BYTES ? bytes : POISONED_BYTES);
}

static allocation *find(const void *address, size_t bytes) {
    allocation *a;
    LIST_FOREACH(a, &allocations, link) {
        const uintptr_t offset = (uintptr_t)address - (uintptr_t)a->data;
        if (offset < a->bytes && bytes <= a->bytes - offset) break;
    }
    return a;
}

bool is_global(const void *address, size_t bytes) { return find(address, bytes) != NULL; }

bool free_global(void *memory) {
    allocation *a = find(memory, 1);
    if (!a || a->data != memory) return false;
    LIST_REMOVE(a, link);
    free(a->data);
    free(a);
    return true;
}

static u64 bytes_moved;

/* For tests of how much work a kernel does. */
__attribute__((visibility("default"))) u64 emu_global_bytes(void) { return bytes_moved; }

void check_global(const void *address, size_t bytes, bool writes) {
    bytes_moved += bytes;
    allocation *a = find(address, bytes);
    if (!a)
        emu_fault("%s %zu bytes at %p, outside every allocation", writes ? "writes" : "reads",
                  bytes, address);
    const uintptr_t start = (uintptr_t)address, end = start + bytes;
    const written *before = &a->writes[(running.number - 1) % 2];
    if (!current->block->waited && before->launch == running.number - 1 && start < before->end &&
        end > before->start)
        emu_fault("touches what the previous kernel wrote without waiting for it");
    if (!writes) return;
    written *now = &a->writes[running.number % 2];
    if (now->launch != running.number) *now = (written){running.number, start, end};
    if (start < now->start) now->start = start;
    if (end > now->end) now->end = end;
}

void emu_wait_for_previous_kernel(void) { current->block->waited = true; }

static bool is_static(uintptr_t offset, u64 bytes) {
    const size_t size = running.function->module->static_size;
    return running.static_shared && offset < size && bytes <= size - offset;
}

char *shared_at(block *where, u32 address, u32 bytes, u32 alignment) {
    if (address % alignment)
        emu_fault("shared address %#x is not a multiple of %u", address, alignment);
    if (is_static(address - STATIC_START, bytes))
        return running.static_shared + (address - STATIC_START);
    if (address < SHARED_START || (u64)address - SHARED_START + bytes > running.shared_bytes)
        emu_fault("%u bytes at offset %d lie outside the %u of shared memory", bytes,
                  (int)address - SHARED_START, running.shared_bytes);
    if (where != current->block && where->alive == 0)
        emu_fault("touches the shared memory of block %d, which has ended", where->rank);
    return where->shared + address;
}

void mark_written(block *where, u32 address, u32 bytes, bool by_async_proxy) {
    for (u32 at = address / CHUNK; address < STATIC_START && at * CHUNK < address + bytes; at++)
        where->marks[at] = by_async_proxy ? 0 : where->epoch;
}

void emu_fence_async_proxy(void) { current->block->epoch++; }

void emu_access(const void *address, u64 bytes, int writes) {
    if (is_on_a_stack(address)) return;
    const uintptr_t at = (uintptr_t)address, in_blocks = at - (uintptr_t)blocks;
    const module *code = running.function->module;
    if (in_blocks < sizeof blocks) {
        block *where = &blocks[in_blocks / sizeof *blocks];
        const u32 shared = (u32)(at - (uintptr_t)where->shared);
        shared_at(where, shared, (u32)bytes, 1);
        if (writes) mark_written(where, shared, (u32)bytes, false);
    } else if (is_static(at - (uintptr_t)running.static_shared, bytes)) {
        if (running.blocks > 1) emu_fault("__shared__ variables are not emulated in clusters");
    } else if (at < code->base || at >= code->end) {
        check_global(address, bytes, writes);
    }
}

void *emu_shared_pointer(u32 address, u32 rank) {
    if (is_static(address - STATIC_START, 1))
        return running.static_shared + (address - STATIC_START);
    return blocks[rank % MAX_CLUSTER].shared + address;
}

u32 emu_shared_address(const void *pointer) {
    const uintptr_t offset = (uintptr_t)pointer - (uintptr_t)running.static_shared;
    if (is_static(offset, 1)) return STATIC_START + (u32)offset;
    return (u32)((uintptr_t)pointer - (uintptr_t)current->block->shared);
}

/* Not a fault, since a kernel may read what it then throws away. */
static void warn_of_nan(const char *cause, u32 address) {
    static const module *warned;
    if (warned == running.function->module) return;
    warned = running.function->module;
    fprintf(stderr, "emulator: note: %s: wgmma gets NaN at shared offset %d: %s\n",
            running.function->name, (int)address - SHARED_START, cause);
}

void read_early(void *copy, u32 address, u32 bytes) {
    const block *where = current->block;
    memcpy(copy, shared_at(current->block, address, bytes, CHUNK), bytes);
    for (u32 at = 0; at < bytes && address < STATIC_START; at += CHUNK) {
        if (where->marks[(address + at) / CHUNK] != where->epoch) continue;
        warn_of_nan("written since the last fence_async_proxy", address + at);
        memset((char *)copy + at, POISON, CHUNK);
    }
}

void read_late(void *copy, block *where, u32 address, u32 bytes) {
    const char *now = emu_shared_pointer(address, (u32)where->rank);
    for (u32 at = 0; at < bytes; at += CHUNK) {
        if (memcmp((char *)copy + at, now + at, CHUNK) == 0) continue;
        warn_of_nan("changed between the issue and its wait", address + at);
        memset((char *)copy + at, POISON, CHUNK);
    }
}
