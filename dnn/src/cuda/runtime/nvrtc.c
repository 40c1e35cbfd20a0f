#include "cuda/runtime/nvrtc.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "cuda/runtime/library.h"

/* Written by cmake/embed.cmake. */
extern const int vox_source_count;
extern const char vox_source_digest[];
extern const char *const vox_source_names[], *const vox_source_texts[];

enum { MAX_ARCHITECTURES = 128, OPTION_COUNT = 3, MAX_SOURCES = 1024 };

static struct { VOX_NVRTC_FUNCTIONS(VOX_FUNCTION_MEMBER) } nvrtc;

static vox_library library;
static int major, minor, architecture_count, architectures[MAX_ARCHITECTURES];
static long long file_bytes; /* tells patch releases apart, which nvrtcVersion does not */

static void load(void) {
    static const char *const sonames[] = {"libnvrtc.so.13", "libnvrtc.so.12", NULL};
    if (!vox_library_open(&library, sonames, VOX_NVRTC_FUNCTIONS(VOX_FUNCTION_SYMBOL), &nvrtc))
        return;
    if (nvrtc.nvrtcVersion(&major, &minor) != 0 ||
        nvrtc.nvrtcGetNumSupportedArchs(&architecture_count) != 0 ||
        architecture_count > MAX_ARCHITECTURES || nvrtc.nvrtcGetSupportedArchs(architectures) != 0)
        snprintf(library.failure, sizeof library.failure, "NVRTC does not list its targets");
    struct stat facts;
    if (stat(library.path, &facts) == 0) file_bytes = facts.st_size;
}

static bool loaded(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return !library.failure[0];
}

/* NVRTC does not look beside itself for these. If they are nowhere, compilation says so. */
static void load_builtins(void) {
    char soname[64];
    snprintf(soname, sizeof soname, "libnvrtc-builtins.so.%d.%d", major, minor);
    vox_library_open_companion(&library, soname);
}

const char *vox_nvrtc_refusal(int sm) {
    if (!loaded()) return library.failure;
    for (int i = 0; i < architecture_count; i++)
        if (architectures[i] == sm) return NULL;
    return "this NVRTC does not compile for the GPU's architecture";
}

void vox_nvrtc_describe(vox_text *text) {
    if (loaded())
        vox_append(text, "%d.%d", major, minor);
    else
        vox_append(text, "missing: %s", library.failure);
}

typedef struct options {
    char architecture[32];
    const char *list[OPTION_COUNT];
} options;

static void set_options(options *o, int sm) {
    snprintf(o->architecture, sizeof o->architecture, "-arch=sm_%d%s", sm, sm == 90 ? "a" : "");
    o->list[0] = "-std=c++17";
    o->list[1] = o->architecture;
    o->list[2] = "-Xptxas=-v";
}

/* Hashes each embedded file whose path ends in `name`, and all that it may include. */
static uint64_t hash_sources(const char *name, size_t length, bool *seen, uint64_t hash) {
    static const char directive[] = "#include ";
    for (int i = 0; i < vox_source_count; i++) {
        const char *path = vox_source_names[i], *text = vox_source_texts[i];
        if (seen[i] || strlen(path) < length ||
            memcmp(path + strlen(path) - length, name, length) != 0)
            continue;
        seen[i] = true;
        hash = XXH3_64bits_withSeed(text, strlen(text), hash);
        for (const char *at = strstr(text, directive); at; at = strstr(at, directive)) {
            at += strlen(directive);
            if (*at == '"')
                hash = hash_sources(at + 1, strcspn(at + 1, "\""), seen, hash);
            else if (*at != '<') /* a macro, which could name any file */
                hash = XXH3_64bits_withSeed(vox_source_digest, strlen(vox_source_digest), hash);
        }
    }
    return hash;
}

void vox_nvrtc_key(const char *file, const char *constants, int sm, vox_text *key) {
    options o;
    set_options(&o, sm);
    loaded();
    vox_append(key, "nvrtc %d.%d %lld", major, minor, file_bytes);
    for (int i = 0; i < OPTION_COUNT; i++) vox_append(key, " %s", o.list[i]);
    bool seen[MAX_SOURCES] = {false};
    if (vox_source_count > MAX_SOURCES || strstr(constants, "#include"))
        vox_append(key, " %s", vox_source_digest);
    else
        vox_append(key, " %016" PRIx64, hash_sources(file, strlen(file), seen, 0));
    vox_append(key, "\n%s\n%s", file, constants);
}

static vox_status collect(void *program, int result, const char *file, vox_binary *binary) {
    size_t log_size = 0, cubin_size = 0;
    nvrtc.nvrtcGetProgramLogSize(program, &log_size);
    if (result == 0) result = nvrtc.nvrtcGetCUBINSize(program, &cubin_size);
    char *data = calloc(log_size + 1 + cubin_size, 1);
    if (!data) return vox_fail(VOX_OUT_OF_MEMORY, "out of memory for the binary of %s", file);
    if (log_size > 0) nvrtc.nvrtcGetProgramLog(program, data);
    const size_t report_size = strlen(data) + 1;
    if (result == 0) result = nvrtc.nvrtcGetCUBIN(program, data + report_size);
    if (result == 0) {
        *binary = (vox_binary){data, report_size + cubin_size};
        return VOX_OK;
    }
    const vox_status status =
        vox_fail(VOX_DEVICE_ERROR, "cannot compile %s (NVRTC error %d):\n%s", file, result, data);
    free(data);
    return status;
}

static vox_status compile(const char *source, const char *file, int sm, vox_binary *binary) {
    void *program;
    const int result = nvrtc.nvrtcCreateProgram(&program, source, "constants.cu", vox_source_count,
                                                vox_source_texts, vox_source_names);
    if (result != 0)
        return vox_fail(VOX_DEVICE_ERROR, "cannot compile %s (NVRTC error %d)", file, result);
    options o;
    set_options(&o, sm);
    const vox_status status =
        collect(program, nvrtc.nvrtcCompileProgram(program, OPTION_COUNT, o.list), file, binary);
    nvrtc.nvrtcDestroyProgram(&program);
    return status;
}

vox_status vox_nvrtc_compile(const char *file, const char *constants, int sm, vox_binary *binary) {
    const char *refusal = vox_nvrtc_refusal(sm);
    if (refusal) return vox_fail(VOX_DEVICE_ERROR, "cannot compile %s: %s", file, refusal);
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_builtins);
    vox_text source = {0};
    vox_append(&source, "%s\n#include \"%s\"\n", constants, file);
    const vox_status status = source.failed
                                  ? vox_fail(VOX_OUT_OF_MEMORY, "out of memory compiling %s", file)
                                  : compile(source.data, file, sm, binary);
    vox_text_free(&source);
    return status;
}
