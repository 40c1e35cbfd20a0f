/* Opening NVIDIA's libraries at run time, in the order that voxdnn/cuda.h gives. */
#ifndef VOX_CUDA_RUNTIME_LIBRARY_H
#define VOX_CUDA_RUNTIME_LIBRARY_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

/* A library that is opened once and never closed. */
typedef struct vox_library {
    void *handle;
    char path[PATH_MAX];
    char failure[320]; /* empty, or why it cannot be used */
} vox_library;

/* Opens the best placed of `sonames`, which ends with NULL, and fills `table`, a struct of function
 * pointers, from `symbols`, their names with a NUL after each and one more at the end. */
bool vox_library_open(vox_library *library, const char *const *sonames, const char *symbols,
                      void *table);

/* Opens `soname` from the library's own folder, or else from wherever the dynamic linker finds it.
 * Later requests for that name from within the library then get this copy. */
bool vox_library_open_companion(vox_library *library, const char *soname);

/* Turn a list of X(name, parameters) into a table's members and into `symbols`. */
// NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator
#define VOX_FUNCTION_MEMBER(name, parameters) int(*name) parameters;
#define VOX_FUNCTION_SYMBOL(name, parameters) #name "\0"

#endif
