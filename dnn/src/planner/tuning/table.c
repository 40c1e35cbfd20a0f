/* The store as one table, to carry between machines: each line of a record after its key. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/sheet.h"
#include "base/store.h"
#include "planner/catalogue.h"
#include "planner/tuning/record.h"
#include "voxdnn/tuning.h"

#define VERSION_LINE "# voxdnn tuning 1"
#define HEADER_LINE "machine\tproblem\tpolicy\tnanoseconds\tattributes\tworkspace"

enum { MOST_KEY_BYTES = 8192 };
enum { MACHINE, PROBLEM, POLICY, NANOSECONDS, ATTRIBUTES, WORKSPACE, COLUMNS };

static const vox_columns columns = {
    {"machine", "problem", "policy", "nanoseconds", "attributes", "workspace"}, COLUMNS, '\t'};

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
    if (!continues) key = vox_pool_copy(&open->pool, key, strlen(key) + 1);
    timing.policy = vox_pool_copy(&open->pool, timing.policy, strlen(timing.policy) + 1);
    if (open->pool.failed) return vox_no_memory();
    if (!continues) open->record = vox_record_load(&open->pool, key);
    vox_record_add(&open->pool, &open->record, timing);
    open->rows++;
    return status;
}

static vox_status check_cells(const vox_sheet *sheet) {
    if (sheet->has_spare_cells && sheet->header.separator != '\t')
        return vox_fail(VOX_BAD_ARGUMENT,
                        "has more cells than the header; put those that hold '%c' in double quotes",
                        sheet->header.separator);
    for (int i = 0; i < COLUMNS; i++) {
        const char *cell = sheet->cell[i];
        if (!*cell && i != ATTRIBUTES)
            return vox_fail(VOX_BAD_ARGUMENT, "%s: is empty, or the line has too few columns",
                            columns.names[i]);
        if (*cell == '"' || strpbrk(cell, "\t\r\n"))
            return vox_fail(VOX_BAD_ARGUMENT, "%s: holds a tab, a line end or a stray quote",
                            columns.names[i]);
    }
    return VOX_OK;
}

/* With no merge, only checks the row. A key is found only in the library's own spelling. A problem
 * that this version cannot read is kept as it is. */
static vox_status read_row(const vox_sheet *sheet, merge *open) {
    vox_status status = check_cells(sheet);
    if (status) return status;
    char *const *cell = sheet->cell;
    char spelling[VOX_PROBLEM_TEXT], key[MOST_KEY_BYTES + 1], line[VOX_ROW_BYTES];
    vox_problem problem;
    const bool is_known = vox_catalogue.parse(cell[PROBLEM], NULL, &problem) == VOX_OK;
    if (is_known) vox_problem_format(&problem, spelling, sizeof spelling);
    if (snprintf(key, sizeof key, "%s\t%s", cell[MACHINE], is_known ? spelling : cell[PROBLEM]) >
        MOST_KEY_BYTES)
        return vox_fail(VOX_BAD_ARGUMENT, "machine and problem may take at most %d bytes",
                        MOST_KEY_BYTES);
    snprintf(line, sizeof line, "%s\t%s\t%s\t%s", cell[POLICY], cell[NANOSECONDS], cell[ATTRIBUTES],
             cell[WORKSPACE]);
    vox_timing timing;
    status = vox_timing_parse(line, &timing);
    return status || !open ? status : merge_row(open, key, timing);
}

/* A spreadsheet may have quoted or padded the line that names the format. */
static vox_status read_note(const char *note, bool *is_tuning) {
    char version[16];
    int end = 0;
    note += strspn(note, " \t;,\"");
    if (sscanf(note, "# voxdnn tuning %15[0-9]%n", version, &end) != 1 ||
        note[end + strspn(note + end, " \t;,\"")])
        return VOX_OK;
    *is_tuning = true;
    if (strcmp(version, "1") == 0) return VOX_OK;
    return vox_fail(VOX_BAD_ARGUMENT, "names format %s, but this version reads '" VERSION_LINE "'",
                    version);
}

static vox_status read_table(const char *text, merge *open, size_t *rows) {
    vox_sheet sheet;
    vox_sheet_open(&sheet, &columns, text);
    bool is_tuning = false;
    *rows = 0;
    for (vox_line_kind kind; (kind = vox_sheet_next(&sheet)) != VOX_SHEET_END;) {
        is_tuning |= kind == VOX_SHEET_HEADER;
        if (kind == VOX_SHEET_ROW && !is_tuning) break;
        const vox_status status = kind == VOX_SHEET_NOTE  ? read_note(sheet.text, &is_tuning)
                                  : kind == VOX_SHEET_ROW ? read_row(&sheet, open)
                                  : kind == VOX_SHEET_FLAW
                                      ? vox_fail(VOX_BAD_ARGUMENT, "%s", sheet.text)
                                      : VOX_OK;
        if (status) return vox_fail(status, "line %zu: %s", sheet.line, vox_last_error());
        *rows += kind == VOX_SHEET_ROW;
    }
    if (is_tuning) return open ? finish_merge(open) : VOX_OK;
    return vox_fail(VOX_BAD_ARGUMENT, "is not a tuning table: it starts with neither '" VERSION_LINE
                                      "' nor a header");
}

vox_status vox_tuning_import(const char *text, size_t size, size_t *rows) {
    if (!text) return vox_null_argument("text");
    if (size > VOX_TUNING_BYTES)
        return vox_fail(VOX_BAD_ARGUMENT, "a tuning table may have at most 256 MiB");
    if (memchr(text, '\0', size))
        return vox_fail(VOX_BAD_ARGUMENT,
                        "is UTF-16 or not text; save the tuning table as UTF-8 text");
    char *copy = strndup(text, size);
    if (!copy) return vox_no_memory();
    size_t count = 0;
    merge open = {.rows = 0};
    vox_status status = read_table(copy, NULL, &count);
    if (!status) status = read_table(copy, &open, &count);
    vox_pool_free(&open.pool);
    free(copy);
    if (!status && rows) *rows = count;
    return status;
}
