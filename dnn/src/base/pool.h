/* Memory that is freed all at once. Start from {0}. Running out is sticky, so check at the end. */
#ifndef VOX_BASE_POOL_H
#define VOX_BASE_POOL_H

#include "base/text.h"

typedef struct vox_pool {
    struct vox_pool_block *last;
    bool failed;
} vox_pool;

/* A copy of `bytes` at `from`, or zeros if `from` is NULL. NULL if memory ran out. */
void *vox_pool_copy(vox_pool *pool, const void *from, size_t bytes);

/* Moves a text into the pool. Gives "" if memory ran out. */
const char *vox_pool_take(vox_pool *pool, vox_text *text);

void vox_pool_free(vox_pool *pool);

#endif
