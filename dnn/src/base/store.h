/* The per-user cache on disk: values under text keys, shared between threads and processes.
 *
 * It lives in VOXDNN_CACHE_DIR, else in voxdnn/ under an absolute XDG_CACHE_HOME or ~/.cache. An
 * empty VOXDNN_CACHE_DIR turns it off. Each shelf is a folder with a size bound of its own, past
 * which the entries least recently used go. Whatever is damaged, unwritable or writable by another
 * user behaves as if it were empty. */
#ifndef VOX_BASE_STORE_H
#define VOX_BASE_STORE_H

#include "base/text.h"

typedef enum vox_shelf { VOX_SHELF_KERNELS, VOX_SHELF_TUNING } vox_shelf;

/* The key's value followed by a NUL that `size` does not count, or NULL. The caller frees it. */
char *vox_store_get(vox_shelf shelf, const char *key, size_t *size);

/* Publishes a value in one step, replacing any earlier one. Most callers ignore a failure. */
vox_status vox_store_put(vox_shelf shelf, const char *key, const void *value, size_t size);

/* Calls `visit` for each sound entry, in no order. A NUL follows each value. False if some may
 * have been missed for lack of memory. */
typedef void vox_store_visitor(void *context, const char *key, const char *value, size_t size);
bool vox_store_each(vox_shelf shelf, vox_store_visitor *visit, void *context);

/* Removes all of a shelf's entries. */
vox_status vox_store_clear(vox_shelf shelf);

/* Appends the cache's folder, and why it is not used if it is not. */
void vox_store_describe(vox_text *text);

/* Checks an entry file's bytes. If they are sound, points at the key and the value within them. */
bool vox_store_parse(const char *file, size_t file_size, const char **key, const char **value,
                     size_t *size);

#endif
