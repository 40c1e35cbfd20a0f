/* A module is a shared object for the host. Its __shared__ variables are its thread-local data. */
#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "machine.h"
#include "process.h"

enum { MOST_FRAMES = 12 };

static const char file_name[] = "kernel.so";

static void *open_image(const module *m) {
    char folder[PATH_MAX], path[PATH_MAX + sizeof file_name];
    if (!make_folder(folder)) return NULL;
    snprintf(path, sizeof path, "%s/%s", folder, file_name);
    void *handle =
        write_file(folder, file_name, m->image, m->image_size) ? dlopen(path, RTLD_NOW) : NULL;
    if (!handle) snprintf(last_fault, sizeof last_fault, "%s", dlerror());
    remove_folder(folder);
    return handle;
}

module *load_module(const void *image) {
    const ElfW(Ehdr) *header = image;
    module *m = memcmp(image, ELFMAG, SELFMAG) == 0 ? calloc(1, sizeof *m) : NULL;
    if (!m) return NULL;
    m->image_size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
    m->image = malloc(m->image_size);
    if (m->image) {
        memcpy(m->image, image, m->image_size);
        m->handle = open_image(m);
    }
    struct link_map *map;
    if (!m->handle || dlinfo(m->handle, RTLD_DI_LINKMAP, &map) != 0) {
        unload_module(m);
        return NULL;
    }
    m->base = map->l_addr;
    const ElfW(Phdr) *segments = (const void *)(m->image + header->e_phoff);
    for (const ElfW(Phdr) *s = segments; s < segments + header->e_phnum; s++) {
        if (s->p_type == PT_LOAD) m->end = m->base + s->p_vaddr + s->p_memsz;
        if (s->p_type == PT_TLS) m->static_size = s->p_memsz;
    }
    return m;
}

void unload_module(module *m) {
    while (m->functions) {
        function *f = m->functions;
        m->functions = f->next;
        free(f);
    }
    if (m->handle) dlclose(m->handle);
    free(m->image);
    free(m);
}

char *static_shared_of(const module *m) {
    void *data = NULL;
    (void)dlsym(m->handle, "emu_static_anchor"); /* allocates this thread's copy */
    dlinfo(m->handle, RTLD_DI_TLS_DATA, &data);
    return data;
}

void print_source_lines(const module *m) {
    void *frames[MOST_FRAMES];
    char addresses[MOST_FRAMES][24], folder[PATH_MAX];
    const char *arguments[MOST_FRAMES + 4] = {"addr2line", "-ipsfCe", file_name};
    const int count = backtrace(frames, MOST_FRAMES);
    int used = 0;
    for (int i = 0; i < count; i++) {
        const uintptr_t call = (uintptr_t)frames[i] - 1;
        if (call < m->base || call >= m->end) continue;
        snprintf(addresses[used], sizeof *addresses, "%zx", call - m->base);
        arguments[3 + used] = addresses[used];
        used++;
    }
    if (used == 0 || !make_folder(folder)) return;
    if (write_file(folder, file_name, m->image, m->image_size))
        run_program(folder, arguments, NULL);
    remove_folder(folder);
}
