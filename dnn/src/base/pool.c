#include "base/pool.h"

#include <stdlib.h>
#include <string.h>

enum { BLOCK_BYTES = 32 << 10 };

typedef struct vox_pool_block {
    struct vox_pool_block *previous;
    size_t used, capacity;
    _Alignas(max_align_t) char data[];
} block;

void *vox_pool_copy(vox_pool *pool, const void *from, size_t bytes) {
    const size_t taken = (bytes / sizeof(max_align_t) + 1) * sizeof(max_align_t);
    block *last = pool->last;
    if (!last || last->capacity - last->used < taken) {
        const size_t capacity = taken > BLOCK_BYTES ? taken : BLOCK_BYTES;
        last = malloc(sizeof *last + capacity);
        if (!last) {
            pool->failed = true;
            return NULL;
        }
        *last = (block){.previous = pool->last, .capacity = capacity};
        pool->last = last;
    }
    void *to = last->data + last->used;
    last->used += taken;
    return from ? memcpy(to, from, bytes) : memset(to, 0, bytes);
}

const char *vox_pool_take(vox_pool *pool, vox_text *text) {
    pool->failed |= text->failed;
    const char *copy = text->data ? vox_pool_copy(pool, text->data, text->length + 1) : NULL;
    vox_text_free(text);
    return copy ? copy : "";
}

void vox_pool_free(vox_pool *pool) {
    while (pool->last) {
        block *last = pool->last;
        pool->last = last->previous;
        free(last);
    }
}
