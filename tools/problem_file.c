/* Reads problem files: UTF-8 text with one problem a line, or a table with a `problem` column and
 * perhaps `layer` and `family` columns. A # after a problem starts a comment. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "command.h"
#include "sheet.h"

enum { MAX_FILE_BYTES = 16 << 20 };
enum { PROBLEM, LAYER, FAMILY };

static const vox_columns columns = {{"problem", "layer", "family"}, .required = 1};

typedef struct source {
    const settings *settings;
    const char *set;
    const char *file; /* NULL for a problem on the command line */
    size_t line, problems;
    job_list *list;
    int exit_code;
} source;

static void complain(source *from, const char *cause) {
    if (from->file && from->line)
        vox_complain("%s:%zu: %s", from->file, from->line, cause);
    else if (from->file)
        vox_complain("%s: %s", from->file, cause);
    else
        vox_complain("%s", cause);
    from->exit_code = BAD_INPUT;
}

static void add_job(source *from, const char *family, const char *layer, const char *text) {
    const char *only = from->settings->only;
    from->problems++;
    if (only && !strstr(family, only) && !strstr(layer, only) && !strstr(text, only)) return;
    job j = {0};
    if (vox_problem_parse(text, from->set, &j.problem)) {
        complain(from, vox_last_error());
        return;
    }
    if (from->settings->multiplier) j.problem.multiplier = from->settings->multiplier;
    char spelling[VOX_PROBLEM_TEXT];
    vox_problem_format(&j.problem, spelling, sizeof spelling);
    j.text = vox_needed(strdup(spelling));
    j.layer = *layer ? vox_needed(strdup(layer)) : NULL;
    job_list *list = from->list;
    if (!(list->count & (list->count - 1)))
        list->jobs = vox_needed(realloc(list->jobs, (2 * list->count + 1) * sizeof j));
    list->jobs[list->count++] = j;
}

static void read_row(source *from, const vox_sheet *sheet) {
    char *problem = sheet->cell[PROBLEM];
    size_t length = strcspn(problem, "#");
    while (length && strchr(" \t;", problem[length - 1])) length--;
    if (sheet->has_spare_cells && sheet->header.separator == ',') {
        complain(from, "more cells than the header has; put the problem in double quotes");
    } else if (!length) {
        complain(from, "the problem column is empty");
    } else {
        problem[length] = 0;
        add_job(from, sheet->cell[FAMILY], sheet->cell[LAYER], problem);
    }
}

static void read_lines(source *from, const char *text) {
    vox_sheet sheet;
    vox_sheet_open(&sheet, &columns, text);
    for (vox_line_kind kind; (kind = vox_sheet_next(&sheet)) != VOX_SHEET_END;) {
        from->line = sheet.line;
        if (kind == VOX_SHEET_FLAW) complain(from, sheet.text);
        if (kind == VOX_SHEET_ROW) read_row(from, &sheet);
    }
    from->line = 0;
    if (!from->problems && !from->exit_code) complain(from, "holds no problem");
}

static char *load(source *from) {
    FILE *file = strcmp(from->file, "-") ? fopen(from->file, "rb") : stdin;
    if (!file) {
        complain(from, strerror(errno));
        return NULL;
    }
    char *text = vox_needed(malloc(MAX_FILE_BYTES + 1));
    const size_t size = fread(text, 1, MAX_FILE_BYTES + 1, file);
    const char *cause = ferror(file)            ? strerror(errno)
                        : size > MAX_FILE_BYTES ? "a problem file may have at most 16 MiB"
                        : memchr(text, 0, size) ? "is UTF-16 or not text; save it as UTF-8 text"
                                                : NULL;
    if (file != stdin) fclose(file);
    if (cause) {
        complain(from, cause);
        free(text);
        return NULL;
    }
    text[size] = 0;
    return text;
}

static int read_source(const settings *s, const char *argument, job_list *list) {
    const bool is_problem = strchr(argument, '=') && access(argument, F_OK) != 0;
    source from = {.settings = s, .file = is_problem ? NULL : argument, .list = list};
    char *text = is_problem ? NULL : load(&from);
    for (int i = 0; i < s->set_count; i++) {
        from.set = s->sets[i];
        if (is_problem) add_job(&from, "", "", argument);
        if (text) read_lines(&from, text);
    }
    free(text);
    return from.exit_code;
}

int vox_read_jobs(const settings *s, job_list *list) {
    int exit_code = SUCCEEDED;
    for (int i = 0; i < s->source_count; i++)
        if (read_source(s, s->sources[i], list)) exit_code = BAD_INPUT;
    if (list->count || exit_code) return exit_code;
    vox_complain("no problem matches --only %s", s->only);
    return BAD_INPUT;
}
