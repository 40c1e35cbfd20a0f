/* Memory that is freed all at once. Start from {0}. Running out is sticky, so check at the end. */
#ifndef VOX_COMMON_ARENA_H
#define VOX_COMMON_ARENA_H

#include "common/text.h"

typedef struct vox_arena {
    struct vox_arena_block *last;
    bool failed;
} vox_arena;

/* A copy of `bytes` at `from`, or zeros if `from` is NULL. NULL if memory ran out. */
void *vox_arena_copy(vox_arena *arena, const void *from, size_t bytes);

/* Moves a text into the arena. Gives "" if memory ran out. */
const char *vox_arena_take(vox_arena *arena, vox_text *text);

void vox_arena_free(vox_arena *arena);

#endif
