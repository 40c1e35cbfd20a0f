/* voxdnn tuning show|export|import|clear, and profile --save. */
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "command.h"

enum { MACHINE, PROBLEM, POLICY, NANOSECONDS, ATTRIBUTES, WORKSPACE, COLUMNS };

static int complain(const char *subject, const char *cause, int exit_code) {
    vox_complain("%s: %s", subject, cause);
    return exit_code;
}

static void print_line(const char *before, const char *name) {
    fputs(before, stdout);
    vox_print_name(name, 0);
    putchar('\n');
}

static void show_row(char *const cell[COLUMNS], char *const previous[COLUMNS]) {
    const bool new_machine = !previous[MACHINE] || strcmp(cell[MACHINE], previous[MACHINE]) != 0;
    if (new_machine) print_line(previous[MACHINE] ? "\n" : "", cell[MACHINE]);
    if (new_machine || strcmp(cell[PROBLEM], previous[PROBLEM]) != 0)
        print_line("  ", cell[PROBLEM]);
    if (strcmp(cell[NANOSECONDS], "wrong") == 0)
        printf("    %14s", "wrong result");
    else
        printf("    %11.1f us", strtod(cell[NANOSECONDS], NULL) / 1e3);
    printf(" %12s B  %-36s %s\n", cell[WORKSPACE], cell[POLICY], cell[ATTRIBUTES]);
}

static void show_table(char *rest) {
    char *previous[COLUMNS] = {0};
    for (int number = 1; rest && *rest; number++) {
        char *line = strsep(&rest, "\n"), *cell[COLUMNS];
        for (int column = 0; column < COLUMNS; column++) cell[column] = strsep(&line, "\t");
        if (number <= 2 || !cell[WORKSPACE]) continue;
        show_row(cell, previous);
        memcpy((void *)previous, (void *)cell, sizeof cell);
    }
    if (!previous[MACHINE]) puts("The tuning store is empty. voxdnn profile --save fills it.");
}

static int write_table(const char *path, bool readable) {
    char *table;
    if (vox_tuning_export(&table)) return complain("tuning", vox_last_error(), FAILED);
    FILE *file = strcmp(path, "-") ? fopen(path, "w") : stdout;
    if (readable)
        show_table(table);
    else if (file)
        fputs(table, file);
    const bool damaged = !file || ferror(file);
    const bool closed = file && fclose(file) == 0;
    const int exit_code = closed && !damaged ? SUCCEEDED : complain(path, strerror(errno), FAILED);
    free(table);
    return exit_code;
}

static int import_table(const char *path) {
    FILE *file = strcmp(path, "-") ? fopen(path, "rb") : stdin;
    if (!file) return complain(path, strerror(errno), BAD_INPUT);
    char *text = vox_needed(malloc(VOX_TUNING_BYTES + 1)); /* pages are touched only as read */
    const size_t size = fread(text, 1, VOX_TUNING_BYTES + 1, file);
    int exit_code = ferror(file) ? complain(path, strerror(errno), BAD_INPUT) : SUCCEEDED;
    size_t rows = 0;
    const vox_status status = exit_code ? VOX_OK : vox_tuning_import(text, size, &rows);
    if (status)
        exit_code =
            complain(path, vox_last_error(), status == VOX_BAD_ARGUMENT ? BAD_INPUT : FAILED);
    if (!exit_code) {
        vox_print_name(path, 0);
        printf(": imported %zu measurements\n", rows);
    }
    fclose(file);
    free(text);
    return exit_code;
}

int vox_tuning_command(int count, char *const *words) {
    const char *action = count ? words[0] : "";
    if (count == 1 && strcmp(action, "show") == 0) return write_table("-", true);
    if (count <= 2 && strcmp(action, "export") == 0)
        return write_table(count == 2 ? words[1] : "-", false);
    if (count == 2 && strcmp(action, "import") == 0) return import_table(words[1]);
    if (count == 1 && strcmp(action, "clear") == 0)
        return vox_tuning_clear() ? complain("tuning", vox_last_error(), FAILED) : SUCCEEDED;
    return complain("tuning", "takes show, export [FILE], import FILE or clear", BAD_INPUT);
}

void vox_save_tuning(const settings *s, vox_handle *handle, job *j) {
    if (!j->chosen) return;
    vox_options options = s->options;
    options.profile_seconds = INFINITY;
    if (vox_tune(handle, &j->problem, &options) == VOX_OK) return;
    if (!j->failure) j->failure = vox_message("not saved: %s", vox_last_error());
    if (!j->exit_code) j->exit_code = FAILED;
}
