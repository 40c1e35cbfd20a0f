/* Making and printing text. What a user gave reaches a terminal only through here. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "command.h"
#include "printable.h"

void *vox_needed(void *memory) {
    if (memory) return memory;
    fputs("voxdnn: out of memory\n", stderr);
    exit(FAILED);
}

static char *formatted(const char *format, va_list arguments) {
    char *text;
    return vox_needed(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *vox_message(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = formatted(format, arguments);
    va_end(arguments);
    return text;
}

static void print(FILE *file, const char *text, int width, const char *kept) {
    const size_t capacity = VOX_ESCAPE_BYTES * strlen(text) + 1;
    char *shown = vox_needed(malloc(capacity));
    vox_copy_printable(shown, capacity, text, kept);
    fprintf(file, "%-*s", width, shown);
    free(shown);
}

void vox_print_name(const char *name, int width) { print(stdout, name, width, ""); }

void vox_print_lines(const char *lines) { print(stdout, lines, 0, "\t\n"); }

void vox_complain(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *cause = formatted(format, arguments), *line = vox_message("voxdnn: %s\n", cause);
    va_end(arguments);
    print(stderr, line, 0, "\t\n");
    free(line);
    free(cause);
}
