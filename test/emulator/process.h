/* Files and child processes, for both stand-in libraries. */
#ifndef VOX_EMULATOR_PROCESS_H
#define VOX_EMULATOR_PROCESS_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

/* Makes a new folder under TMPDIR. */
bool make_folder(char path[PATH_MAX]);
void remove_folder(const char *path);

/* `name` may have folders in it, which are made. */
bool write_file(const char *folder, const char *name, const void *data, size_t bytes);

/* The contents and a NUL, for the caller to free; NULL on failure. */
char *read_file(const char *folder, const char *name, size_t *bytes);

/* Runs a program in `folder`. Its output goes to the file `log` there, or if NULL to stderr. */
bool run_program(const char *folder, const char *const *arguments, const char *log);

#endif
