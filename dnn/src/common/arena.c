#include "common/arena.h"

#include <stdlib.h>
#include <string.h>

enum { BLOCK_BYTES = 32 << 10 };

typedef struct vox_arena_block {
    struct vox_arena_block *previous;
    size_t used, capacity;
    _Alignas(max_align_t) char data[];
} block;

void *vox_arena_copy(vox_arena *arena, const void *from, size_t bytes) {
    const size_t taken = (bytes / sizeof(max_align_t) + 1) * sizeof(max_align_t);
    block *last = arena->last;
    if (!last || last->capacity - last->used < taken) {
        const size_t capacity = taken > BLOCK_BYTES ? taken : BLOCK_BYTES;
        last = malloc(sizeof *last + capacity);
        if (!last) {
            arena->failed = true;
            return NULL;
        }
        *last = (block){.previous = arena->last, .capacity = capacity};
        arena->last = last;
    }
    void *to = last->data + last->used;
    last->used += taken;
    return from ? memcpy(to, from, bytes) : memset(to, 0, bytes);
}

const char *vox_arena_take(vox_arena *arena, vox_text *text) {
    arena->failed |= text->failed;
    const char *copy = text->data ? vox_arena_copy(arena, text->data, text->length + 1) : NULL;
    vox_text_free(text);
    return copy ? copy : "";
}

void vox_arena_free(vox_arena *arena) {
    while (arena->last) {
        block *last = arena->last;
        arena->last = last->previous;
        free(last);
    }
}
