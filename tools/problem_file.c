/* Reads problem files: UTF-8 text with one problem a line, or a table with a `problem` column and
 * perhaps `layer` and `family` columns, separated by tabs, semicolons or commas. Blank lines, lines
 * of empty cells and titles above a table's header are skipped, and # starts a comment. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "command.h"

enum { MAX_FILE_BYTES = 16 << 20, MAX_LINE = 16384, MAX_COLUMNS = 256 };

typedef struct table {
    char separator;             /* 0 in a plain list */
    int columns;                /* in the header */
    int problem, layer, family; /* column numbers, or -1 */
} table;

typedef struct source {
    const settings *settings;
    const char *set;
    const char *file; /* NULL for a problem on the command line */
    size_t line, problems;
    job_list *list;
    int exit_code;
} source;

static void complain(source *from, const char *cause) {
    fputs("voxdnn: ", stderr);
    if (from->file && from->line)
        fprintf(stderr, "%s:%zu: ", from->file, from->line);
    else if (from->file)
        fprintf(stderr, "%s: ", from->file);
    fprintf(stderr, "%s\n", cause);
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

/* Ends the cell that starts at *rest, without its quotes and outer spaces, and steps past it. */
static char *next_cell(char **rest, char separator) {
    char *in = *rest;
    while (*in == ' ' || (*in == '\t' && separator != '\t')) in++;
    char *const cell = in, *out = in;
    bool quoted = *in == '"';
    for (in += quoted; *in && (quoted || *in != separator); in++) {
        if (quoted && *in == '"' && in[1] != '"') {
            quoted = false;
            continue;
        }
        in += quoted && *in == '"';
        *out++ = *in;
    }
    *rest = *in ? in + 1 : NULL;
    while (out > cell && (out[-1] == ' ' || out[-1] == '\t')) out--;
    *out = 0;
    return cell;
}

/* Returns the count of cells up to the last that is not empty. */
static int split_cells(char *line, char separator, char *cells[MAX_COLUMNS]) {
    int filled = 0;
    for (int count = 0; line && count < MAX_COLUMNS; count++) {
        cells[count] = next_cell(&line, separator);
        if (*cells[count]) filled = count + 1;
    }
    return filled;
}

static int find_column(char *const *cells, int count, const char *name) {
    for (int i = 0; i < count; i++)
        if (!strcasecmp(cells[i], name)) return i;
    return -1;
}

static bool read_header(const char *line, table *t) {
    for (const char *separator = "\t;,"; *separator; separator++) {
        char copy[MAX_LINE], *cells[MAX_COLUMNS];
        snprintf(copy, sizeof copy, "%s", line);
        const int count = split_cells(copy, *separator, cells);
        if (find_column(cells, count, "problem") < 0) continue;
        *t = (table){*separator, count, find_column(cells, count, "problem"),
                     find_column(cells, count, "layer"), find_column(cells, count, "family")};
        return true;
    }
    return false;
}

static void read_row(source *from, const table *t, char *line) {
    char *cells[MAX_COLUMNS];
    if (!t->separator) {
        line[strcspn(line, "#")] = 0;
        add_job(from, "", "", next_cell(&line, '\n'));
        return;
    }
    const int count = split_cells(line, t->separator, cells);
    if (count > t->columns && t->separator == ',')
        complain(from, "more cells than the header has; put the problem in double quotes");
    else if (t->problem >= count)
        complain(from, "the problem column is empty");
    else {
        cells[t->problem][strcspn(cells[t->problem], "#")] = 0;
        add_job(from, t->family >= 0 && t->family < count ? cells[t->family] : "",
                t->layer >= 0 && t->layer < count ? cells[t->layer] : "", cells[t->problem]);
    }
}

/* Copies the line at *rest, which may end in LF, CRLF or CR, and steps past it. A line that is
 * blank or a comment comes out empty. Returns false if it is too long. */
static bool next_line(const char **rest, char line[MAX_LINE]) {
    const char *start = *rest + (strncmp(*rest, "\xef\xbb\xbf", 3) ? 0 : 3);
    const size_t length = strcspn(start, "\r\n");
    *rest = start + length + (strncmp(start + length, "\r\n", 2) ? start[length] != 0 : 2);
    snprintf(line, MAX_LINE, "%.*s", (int)length, start);
    const char first = line[strspn(line, " \t;,\"")];
    if (!first || first == '#') line[0] = 0;
    return length < MAX_LINE;
}

static bool has_header(const char *text) {
    char line[MAX_LINE];
    table unused;
    while (*text)
        if (next_line(&text, line) && read_header(line, &unused)) return true;
    return false;
}

static void read_lines(source *from, const char *text) {
    const bool is_table = has_header(text);
    table t = {0};
    char line[MAX_LINE];
    for (from->line = 1; *text; from->line++) {
        if (!next_line(&text, line)) {
            complain(from, "a line may have at most 16383 bytes");
            continue;
        }
        const bool is_title = is_table && !t.separator && !strcasestr(line, "filter=");
        if (*line && !read_header(line, &t) && !is_title) read_row(from, &t, line);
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
    fprintf(stderr, "voxdnn: no problem matches --only %s\n", s->only);
    return BAD_INPUT;
}
