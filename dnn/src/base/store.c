/* An entry is one file, named by its key's 128-bit hash:
 *
 *   "voxdnn1\n" | XXH3-64 of all that follows | key | NUL | value
 *
 * It is written under a temporary name and renamed, so a reader sees a whole file or none. Nothing
 * is flushed: after a crash the checksum rejects what did not reach the disk. Folders and files
 * are judged by their open descriptors, so none can be swapped between the check and the use. */
#include "base/store.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "voxdnn/operator.h"

enum {
    MAGIC_BYTES = 8,
    HEADER_BYTES = MAGIC_BYTES + sizeof(XXH64_canonical_t),
    NAME_LENGTH = 32,
    NAME_CAPACITY = 64, /* with a temporary file's suffix */
    MAX_ENTRY_BYTES = 64 << 20,
    BLOCK_BYTES = 4096,
    ABANDONED_SECONDS = 3600,
};

static const char magic[MAGIC_BYTES + 1] = "voxdnn1\n";
static const char *const shelf_names[] = {"kernels-v1", "tuning-v1"};

static size_t shelf_limit(vox_shelf shelf) {
    if (shelf == VOX_SHELF_TUNING) return (size_t)256 << 20;
    const char *text = secure_getenv("VOXDNN_CACHE_LIMIT");
    size_t limit;
    return text && vox_bytes_parse(text, &limit) == VOX_OK ? limit : (size_t)1 << 30;
}

/* False if the cache is off or has nowhere to live. XDG's specification calls a relative path
 * invalid. */
static bool root_path(char path[PATH_MAX]) {
    const char *own = secure_getenv("VOXDNN_CACHE_DIR"), *xdg = secure_getenv("XDG_CACHE_HOME"),
               *home = secure_getenv("HOME");
    const int length = own                    ? snprintf(path, PATH_MAX, "%s", own)
                       : xdg && xdg[0] == '/' ? snprintf(path, PATH_MAX, "%s/voxdnn", xdg)
                       : home && home[0]      ? snprintf(path, PATH_MAX, "%s/.cache/voxdnn", home)
                                              : 0;
    return length > 0 && length < PATH_MAX;
}

static void make_folders(char *path) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = 0;
        mkdir(path, 0700);
        *slash = '/';
    }
    mkdir(path, 0700);
}

/* Fails with EPERM if a user other than this one or root could write what it opens. */
static int open_trusted(int folder, const char *name, int flags, struct stat *facts) {
    const int fd = openat(folder, name, flags | O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0) return -1;
    if (fstat(fd, facts) == 0 && (facts->st_uid == geteuid() || facts->st_uid == 0) &&
        !(facts->st_mode & (S_IWGRP | S_IWOTH)))
        return fd;
    close(fd);
    errno = EPERM;
    return -1;
}

static void close_quietly(int fd) {
    const int error = errno;
    close(fd);
    errno = error;
}

static int open_shelf(vox_shelf shelf, bool create) {
    char path[PATH_MAX];
    struct stat facts;
    errno = ENOENT;
    if (!root_path(path)) return -1;
    if (create) make_folders(path);
    const int root = open_trusted(AT_FDCWD, path, O_DIRECTORY, &facts);
    if (root < 0) return -1;
    if (create) mkdirat(root, shelf_names[shelf], 0700);
    const int folder = open_trusted(root, shelf_names[shelf], O_DIRECTORY | O_NOFOLLOW, &facts);
    close_quietly(root);
    return folder;
}

static const char *explain(int error) {
    return error == EPERM ? "another user can write it" : strerror(error);
}

static vox_status fail_to(const char *action) {
    const int error = errno;
    char path[PATH_MAX];
    if (!root_path(path)) return vox_fail(VOX_IO_ERROR, "cannot %s the cache: it is off", action);
    return vox_fail(VOX_IO_ERROR, "cannot %s the cache in %s: %s", action, path, explain(error));
}

static void name_of(const char *key, char name[NAME_CAPACITY]) {
    const XXH128_hash_t hash = XXH3_128bits(key, strlen(key));
    snprintf(name, NAME_CAPACITY, "%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
}

bool vox_store_parse(const char *file, size_t file_size, const char **key, const char **value,
                     size_t *size) {
    if (file_size <= HEADER_BYTES || memcmp(file, magic, MAGIC_BYTES) != 0) return false;
    const char *body = file + HEADER_BYTES, *key_end = memchr(body, 0, file_size - HEADER_BYTES);
    const uint64_t sum = XXH64_hashFromCanonical((const XXH64_canonical_t *)(file + MAGIC_BYTES));
    if (!key_end || sum != XXH3_64bits(body, file_size - HEADER_BYTES)) return false;
    *key = body;
    *value = key_end + 1;
    *size = file_size - (size_t)(*value - file);
    return true;
}

typedef struct entry {
    char *file; /* owns the rest */
    const char *key, *value;
    size_t size;
} entry;

/* `use` marks the entry as recently used. */
static bool read_entry(int folder, const char *name, bool use, entry *found) {
    struct stat facts;
    const int fd = open_trusted(folder, name, O_NOFOLLOW, &facts);
    if (fd < 0) return false;
    const size_t size = (size_t)facts.st_size;
    char *file = S_ISREG(facts.st_mode) && size <= MAX_ENTRY_BYTES ? calloc(size + 1, 1) : NULL;
    const bool sound = file && read(fd, file, size) == (ssize_t)size &&
                       vox_store_parse(file, size, &found->key, &found->value, &found->size);
    if (sound && use) futimens(fd, NULL);
    close(fd);
    if (sound)
        found->file = file;
    else
        free(file);
    return sound;
}

char *vox_store_get(vox_shelf shelf, const char *key, size_t *size) {
    const int folder = open_shelf(shelf, false);
    if (folder < 0) return NULL;
    char name[NAME_CAPACITY];
    name_of(key, name);
    entry found;
    const bool sound = read_entry(folder, name, true, &found);
    close(folder);
    if (!sound) return NULL;
    if (strcmp(found.key, key) != 0) {
        free(found.file);
        return NULL;
    }
    *size = found.size;
    return memmove(found.file, found.value, found.size + 1);
}

/* Entries and temporary files. Nothing else in the folder is ever touched. */
static int is_ours(const struct dirent *file) {
    return strspn(file->d_name, "0123456789abcdef") == NAME_LENGTH &&
           strlen(file->d_name) < NAME_CAPACITY;
}

typedef struct listed {
    char name[NAME_CAPACITY];
    size_t bytes;
    double used; /* seconds since the epoch */
} listed;

static size_t on_disk(size_t bytes) { return (bytes / BLOCK_BYTES + 1) * BLOCK_BYTES; }

static bool is_temporary(const listed *file) { return file->name[NAME_LENGTH] != 0; }

/* The shelf's files, or NULL on failure. */
static listed *list_shelf(int folder, size_t *count) {
    struct dirent **names;
    const int named = scandirat(folder, ".", &names, is_ours, NULL);
    *count = 0;
    if (named < 0) return NULL;
    listed *files = calloc((size_t)named + 1, sizeof *files);
    for (int i = 0; i < named; i++) {
        struct stat facts;
        if (files && fstatat(folder, names[i]->d_name, &facts, AT_SYMLINK_NOFOLLOW) == 0) {
            listed *file = &files[(*count)++];
            memcpy(file->name, names[i]->d_name, strlen(names[i]->d_name));
            file->bytes = on_disk((size_t)facts.st_size);
            file->used = (double)facts.st_mtim.tv_sec + 1e-9 * (double)facts.st_mtim.tv_nsec;
        }
        free(names[i]);
    }
    free(names);
    return files;
}

static int newest_first(const void *a, const void *b) {
    const double first = ((const listed *)a)->used, second = ((const listed *)b)->used;
    return (first < second) - (first > second);
}

static void trim(int folder, size_t limit) {
    size_t count, total = 0;
    listed *files = list_shelf(folder, &count);
    if (!files) return;
    qsort(files, count, sizeof *files, newest_first);
    const double abandoned = (double)time(NULL) - ABANDONED_SECONDS;
    for (size_t i = 0; i < count; i++) {
        total += files[i].bytes;
        if (total > limit || (is_temporary(&files[i]) && files[i].used < abandoned))
            unlinkat(folder, files[i].name, 0);
    }
    free(files);
}

/* Listing a shelf is slow, so a process does it on its first write and then after each sixteenth
 * of the bound, leaving that much room. */
static void account(vox_shelf shelf, int folder, size_t bytes) {
    static atomic_size_t written[2];
    const size_t limit = shelf_limit(shelf), step = limit / 16 + 1;
    const size_t before = atomic_fetch_add(&written[shelf], on_disk(bytes));
    if (before == 0 || before / step != (before + on_disk(bytes)) / step)
        trim(folder, limit - limit / 16);
}

static bool write_all(int fd, const char *data, size_t size) {
    while (size > 0) {
        const ssize_t done = write(fd, data, size);
        if (done < 0 && errno == EINTR) continue;
        if (done <= 0) return false;
        data += done;
        size -= (size_t)done;
    }
    return true;
}

static vox_status publish(int folder, const char *name, const char *file, size_t size) {
    /* The clock keeps apart processes of different containers that have the same id. */
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    char temporary[NAME_CAPACITY];
    snprintf(temporary, sizeof temporary, "%.32s.%x.%x", name, (unsigned)gettid(),
             (unsigned)now.tv_nsec);
    const int fd = openat(folder, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0) return fail_to("write");
    const bool written = write_all(fd, file, size);
    close_quietly(fd);
    if (written && renameat(folder, temporary, folder, name) == 0) return VOX_OK;
    const vox_status status = fail_to("write");
    unlinkat(folder, temporary, 0);
    return status;
}

vox_status vox_store_put(vox_shelf shelf, const char *key, const void *value, size_t size) {
    const size_t key_size = strlen(key) + 1, file_size = HEADER_BYTES + key_size + size;
    if (file_size > MAX_ENTRY_BYTES)
        return vox_fail(VOX_IO_ERROR, "a cache entry holds at most %d bytes", MAX_ENTRY_BYTES);
    char *file = malloc(file_size);
    if (!file) return vox_fail(VOX_OUT_OF_MEMORY, "out of memory for a cache entry");
    memcpy(file, magic, MAGIC_BYTES);
    memcpy(file + HEADER_BYTES, key, key_size);
    memcpy(file + HEADER_BYTES + key_size, value, size);
    XXH64_canonicalFromHash((XXH64_canonical_t *)(file + MAGIC_BYTES),
                            XXH3_64bits(file + HEADER_BYTES, key_size + size));
    char name[NAME_CAPACITY];
    name_of(key, name);
    const int folder = open_shelf(shelf, true);
    const vox_status status =
        folder < 0 ? fail_to("write") : publish(folder, name, file, file_size);
    if (status == VOX_OK) account(shelf, folder, file_size);
    if (folder >= 0) close(folder);
    free(file);
    return status;
}

bool vox_store_each(vox_shelf shelf, vox_store_visitor *visit, void *context) {
    const int folder = open_shelf(shelf, false);
    if (folder < 0) return true;
    size_t count;
    listed *files = list_shelf(folder, &count);
    bool complete = files != NULL;
    for (size_t i = 0; files && i < count; i++) {
        entry found;
        errno = 0;
        if (is_temporary(&files[i]) || !read_entry(folder, files[i].name, false, &found)) {
            complete &= errno != ENOMEM;
            continue;
        }
        visit(context, found.key, found.value, found.size);
        free(found.file);
    }
    free(files);
    close(folder);
    return complete;
}

vox_status vox_store_clear(vox_shelf shelf) {
    const int folder = open_shelf(shelf, false);
    if (folder < 0) return errno == ENOENT ? VOX_OK : fail_to("clear");
    size_t count;
    listed *files = list_shelf(folder, &count);
    vox_status status = files ? VOX_OK : fail_to("clear");
    for (size_t i = 0; files && i < count; i++)
        if (unlinkat(folder, files[i].name, 0) != 0 && errno != ENOENT) status = fail_to("clear");
    free(files);
    close(folder);
    return status;
}

void vox_store_describe(vox_text *text) {
    char path[PATH_MAX];
    if (!root_path(path)) {
        vox_append(text, "off");
        return;
    }
    const int folder = open_shelf(VOX_SHELF_KERNELS, false), error = errno;
    vox_append(text, "%s", path);
    if (folder >= 0)
        close(folder);
    else if (error != ENOENT)
        vox_append(text, " (not used: %s)", explain(error));
}
