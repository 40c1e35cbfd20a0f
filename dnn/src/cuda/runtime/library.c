#include "cuda/runtime/library.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/lock.h"
#include "voxdnn/cuda.h"

enum { OPEN_FLAGS = RTLD_LAZY | RTLD_LOCAL };

static char added_folders[4 * PATH_MAX]; /* separated by colons */

vox_status vox_cuda_add_library_folder(const char *folder) {
    if (!folder || !folder[0] || strchr(folder, ':'))
        return vox_fail(VOX_BAD_ARGUMENT, "folder: must be a path with no colon in it");
    vox_lock();
    const size_t used = strlen(added_folders), room = sizeof added_folders - used;
    const bool fits = strlen(folder) + 1 < room;
    if (fits) snprintf(added_folders + used, room, "%s:", folder);
    vox_unlock();
    return fits ? VOX_OK
                : vox_fail(VOX_BAD_ARGUMENT, "folder: the library folders' paths exceed %zu bytes",
                           sizeof added_folders);
}

static void *open_in(const char *folder, size_t length, const char *soname) {
    char path[PATH_MAX];
    const int size = snprintf(path, sizeof path, "%.*s/%s", (int)length, folder, soname);
    return length > 0 && size < PATH_MAX ? dlopen(path, OPEN_FLAGS) : NULL;
}

static void *open_any(const char *const *sonames, int flags) {
    void *handle = NULL;
    for (; *sonames && !handle; sonames++) handle = dlopen(*sonames, OPEN_FLAGS | flags);
    return handle;
}

static void *open_along(const char *folders, const char *const *sonames) {
    void *handle = NULL;
    while (folders && *folders && !handle) {
        const size_t length = strcspn(folders, ":");
        for (const char *const *soname = sonames; *soname && !handle; soname++)
            handle = open_in(folders, length, *soname);
        folders += length + (folders[length] == ':');
    }
    return handle;
}

static void *find(const char *const *sonames) {
    void *handle = open_any(sonames, RTLD_NOLOAD);
    if (!handle) handle = open_along(secure_getenv("VOXDNN_LIBRARY_PATH"), sonames);
    if (!handle) {
        char folders[sizeof added_folders];
        vox_lock();
        memcpy(folders, added_folders, sizeof folders);
        vox_unlock();
        handle = open_along(folders, sonames);
    }
    return handle ? handle : open_any(sonames, 0);
}

bool vox_library_open(vox_library *library, const char *const *sonames, const char *symbols,
                      void *table) {
    library->handle = find(sonames);
    if (!library->handle) {
        snprintf(library->failure, sizeof library->failure, "%s cannot be loaded (%s)", sonames[0],
                 dlerror());
        return false;
    }
    struct link_map *map;
    const bool located = dlinfo(library->handle, RTLD_DI_LINKMAP, &map) == 0;
    snprintf(library->path, sizeof library->path, "%s", located ? map->l_name : sonames[0]);
    for (char *slot = table; *symbols; symbols += strlen(symbols) + 1, slot += sizeof(void *)) {
        void *function = dlsym(library->handle, symbols);
        if (!function) {
            snprintf(library->failure, sizeof library->failure, "%.200s is too old: it has no %s",
                     library->path, symbols);
            return false;
        }
        memcpy(slot, &function, sizeof function);
    }
    return true;
}

bool vox_library_open_companion(vox_library *library, const char *soname) {
    const char *slash = strrchr(library->path, '/');
    if (dlopen(soname, OPEN_FLAGS | RTLD_NOLOAD)) return true;
    if (slash && open_in(library->path, (size_t)(slash - library->path), soname)) return true;
    return dlopen(soname, OPEN_FLAGS) != NULL;
}
