/* The store as one table, to carry between machines: each line of a record after its key. */
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "common/store.h"
#include "common/tuning/record.h"
#include "voxdnn/tuning.h"

#define VERSION_LINE "# voxdnn tuning 1"
#define HEADER_LINE "machine\tproblem\tpolicy\tnanoseconds\tattributes\tworkspace"

enum { MOST_KEY_BYTES = 8192 };

typedef struct record_texts {
    vox_text *texts;
    size_t count, capacity;
    bool failed;
} record_texts;

static void collect(void *context, const char *key, const char *value, size_t size) {
    (void)size;
    record_texts *all = context;
    if (all->count == all->capacity) {
        vox_text *more = realloc(all->texts, (2 * all->count + 16) * sizeof *more);
        all->failed |= !more;
        if (!more) return;
        all->texts = more;
        all->capacity = 2 * all->count + 16;
    }
    vox_text text = {0};
    for (const char *end; (end = strchr(value, '\n')); value = end + 1)
        vox_append(&text, "%s\t%.*s\n", key, (int)(end - value), value);
    all->failed |= text.failed;
    if (text.data) all->texts[all->count++] = text;
}

static int by_text(const void *a, const void *b) {
    return strcmp(((const vox_text *)a)->data, ((const vox_text *)b)->data);
}

vox_status vox_tuning_export(char **text) {
    if (!text) return vox_null_argument("text");
    record_texts all = {0};
    const bool complete = vox_store_each(VOX_SHELF_TUNING, collect, &all);
    if (all.count) qsort(all.texts, all.count, sizeof *all.texts, by_text);
    vox_text table = {.failed = all.failed || !complete};
    vox_append(&table, VERSION_LINE "\n" HEADER_LINE "\n");
    for (size_t i = 0; i < all.count; i++) {
        vox_append(&table, "%s", all.texts[i].data);
        vox_text_free(&all.texts[i]);
    }
    free(all.texts);
    if (table.failed) vox_text_free(&table);
    *text = table.data;
    return *text ? VOX_OK : vox_no_memory();
}

/* The record that the latest rows belong to. */
typedef struct merge {
    vox_pool pool;
    vox_record record;
    int rows;
} merge;

static vox_status finish_merge(merge *open) {
    vox_status status = open->pool.failed ? vox_no_memory() : VOX_OK;
    if (!status && open->rows) status = vox_record_save(&open->record);
    vox_pool_free(&open->pool);
    *open = (merge){.rows = 0};
    return status;
}

static vox_status merge_row(merge *open, const char *key, vox_timing timing) {
    const bool continues =
        open->rows && open->rows < VOX_MOST_TIMINGS && strcmp(open->record.key, key) == 0;
    const vox_status status = continues ? VOX_OK : finish_merge(open);
    if (!continues) open->record = vox_record_load(&open->pool, key);
    vox_record_add(&open->pool, &open->record, timing);
    open->rows++;
    return status;
}

/* With no merge, only checks the row. */
static vox_status read_row(char *line, merge *open) {
    char *machine_end = strchr(line, '\t');
    char *key_end = machine_end ? strchr(machine_end + 1, '\t') : NULL;
    if (!key_end) return vox_fail(VOX_BAD_ARGUMENT, "has too few columns");
    if (machine_end == line || key_end == machine_end + 1 || key_end - line > MOST_KEY_BYTES)
        return vox_fail(VOX_BAD_ARGUMENT, "machine and problem must take 1 to %d bytes",
                        MOST_KEY_BYTES);
    *key_end = '\0';
    vox_timing timing;
    const vox_status status = vox_timing_parse(key_end + 1, &timing);
    return status || !open ? status : merge_row(open, line, timing);
}

static char *next_line(char **rest) {
    char *line = strsep(rest, "\n");
    const size_t length = strlen(line);
    if (length && line[length - 1] == '\r') line[length - 1] = '\0';
    return line;
}

static vox_status read_lines(char *rest, merge *open, size_t *rows) {
    if (strncmp(rest, "\xef\xbb\xbf", 3) == 0) rest += 3;
    const char *version = next_line(&rest);
    if (strcmp(version, VERSION_LINE) != 0)
        return vox_fail(VOX_BAD_ARGUMENT, "line 1: is '%.40s', but this version reads '%s'",
                        version, VERSION_LINE);
    for (size_t number = 2; rest; number++) {
        char *line = next_line(&rest);
        if (!line[strspn(line, " \t")] || line[0] == '#' || !strcmp(line, HEADER_LINE)) continue;
        const vox_status status =
            rest ? read_row(line, open)
                 : vox_fail(VOX_BAD_ARGUMENT, "has no line end; the table may be cut short");
        if (status) return vox_fail(status, "line %zu: %s", number, vox_last_error());
        ++*rows;
    }
    return VOX_OK;
}

static vox_status read_table(const char *text, size_t size, merge *open, size_t *rows) {
    char *copy = strndup(text, size);
    if (!copy) return vox_no_memory();
    *rows = 0;
    vox_status status = read_lines(copy, open, rows);
    if (open && !status) status = finish_merge(open);
    if (open) vox_pool_free(&open->pool);
    free(copy);
    return status;
}

vox_status vox_tuning_import(const char *text, size_t size, size_t *rows) {
    if (!text) return vox_null_argument("text");
    if (size > VOX_TUNING_BYTES)
        return vox_fail(VOX_BAD_ARGUMENT, "a tuning table may have at most 256 MiB");
    if (memchr(text, '\0', size))
        return vox_fail(VOX_BAD_ARGUMENT, "the tuning table is not UTF-8 text");
    size_t count = 0;
    merge open = {.rows = 0};
    vox_status status = read_table(text, size, NULL, &count);
    if (!status) status = read_table(text, size, &open, &count);
    if (!status && rows) *rows = count;
    return status;
}
