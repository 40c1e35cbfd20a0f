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

typedef struct compiler {
    struct {
        VOX_NVRTC_FUNCTIONS(VOX_FUNCTION_MEMBER)
    } call;
    vox_library library;
    int cuda; /* 12 or 13, which a driver must have reached */
    int major, minor, architecture_count, architectures[MAX_ARCHITECTURES];
    long long file_bytes; /* tells patch releases apart, which nvrtcVersion does not */
} compiler;

/* The best placed NVRTC, and the other major version for a target that the first does not serve. */
static compiler first, second;
static const char *const NEWER = "libnvrtc.so.13", *const OLDER = "libnvrtc.so.12";

static void load(compiler *c, const char *const *sonames) {
    vox_library *library = &c->library;
    if (!vox_library_open(library, sonames, VOX_NVRTC_FUNCTIONS(VOX_FUNCTION_SYMBOL), &c->call))
        return;
    if (c->call.nvrtcVersion(&c->major, &c->minor) != 0 ||
        c->call.nvrtcGetNumSupportedArchs(&c->architecture_count) != 0 ||
        c->architecture_count > MAX_ARCHITECTURES ||
        c->call.nvrtcGetSupportedArchs(c->architectures) != 0)
        snprintf(library->failure, sizeof library->failure, "NVRTC does not list its targets");
    c->cuda = c->major == 12 ? 12 : 13;
    struct stat facts;
    if (stat(library->path, &facts) == 0) c->file_bytes = facts.st_size;
    /* NVRTC does not look beside itself for these. If they are nowhere, compilation says so. */
    char builtins[64];
    snprintf(builtins, sizeof builtins, "libnvrtc-builtins.so.%d.%d", c->major, c->minor);
    vox_library_open_companion(library, builtins);
}

static void load_first(void) { load(&first, (const char *[]){NEWER, OLDER, NULL}); }
static void load_second(void) {
    load(&second, (const char *[]){first.cuda == 12 ? NEWER : OLDER, NULL});
}

/* The newest that it knows and that the GPU can run, or 0. A cubin runs on later minor versions,
 * and PTX on anything later. */
static int architecture_for(const compiler *c, int sm) {
    int best = 0;
    for (int i = 0; i < c->architecture_count; i++)
        if (c->architectures[i] <= sm && c->architectures[i] > best) best = c->architectures[i];
    return best;
}

static const char *refusal_of(const compiler *c, vox_target target) {
    if (c->library.failure[0]) return c->library.failure;
    if (target.driver && target.driver / 1000 < c->cuda)
        return c->cuda == 12 ? "NVRTC 12 needs driver 525 or later"
                             : "NVRTC 13 needs driver 580 or later, and NVRTC 12 is not there";
    if (architecture_for(c, target.sm)) return NULL;
    return "the GPU is older than this NVRTC's targets, and NVRTC 12 is not there";
}

static const compiler *compiler_for(vox_target target) {
    static pthread_once_t first_once = PTHREAD_ONCE_INIT, second_once = PTHREAD_ONCE_INIT;
    pthread_once(&first_once, load_first);
    if (!refusal_of(&first, target)) return &first;
    pthread_once(&second_once, load_second);
    return refusal_of(&second, target) ? &first : &second;
}

const char *vox_nvrtc_refusal(vox_target target) {
    return refusal_of(compiler_for(target), target);
}

void vox_nvrtc_describe(vox_target target, vox_text *text) {
    const compiler *c = compiler_for(target);
    if (refusal_of(c, target))
        vox_append(text, "missing: %s", refusal_of(c, target));
    else
        vox_append(text, "%d.%d", c->major, c->minor);
}

typedef struct options {
    bool gives_ptx;
    char architecture[32];
    const char *list[OPTION_COUNT];
} options;

static void set_options(options *o, const compiler *c, int sm) {
    const int known = architecture_for(c, sm);
    o->gives_ptx = known / 10 != sm / 10;
    snprintf(o->architecture, sizeof o->architecture, "-arch=%s_%d%s",
             o->gives_ptx ? "compute" : "sm", known, sm == 90 ? "a" : "");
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

void vox_nvrtc_key(const char *file, const char *constants, vox_target target, vox_text *key) {
    const compiler *c = compiler_for(target);
    options o;
    set_options(&o, c, target.sm);
    vox_append(key, "nvrtc %d.%d %lld", c->major, c->minor, c->file_bytes);
    for (int i = 0; i < OPTION_COUNT; i++) vox_append(key, " %s", o.list[i]);
    bool seen[MAX_SOURCES] = {false};
    if (vox_source_count > MAX_SOURCES || strstr(constants, "#include"))
        vox_append(key, " %s", vox_source_digest);
    else
        vox_append(key, " %016" PRIx64, hash_sources(file, strlen(file), seen, 0));
    vox_append(key, "\n%s\n%s", file, constants);
}

static vox_status collect(const compiler *c, void *program, int result, bool is_ptx,
                          const char *file, vox_binary *binary) {
    size_t log_size = 0, code_size = 0;
    c->call.nvrtcGetProgramLogSize(program, &log_size);
    if (result == 0)
        result =
            (is_ptx ? c->call.nvrtcGetPTXSize : c->call.nvrtcGetCUBINSize)(program, &code_size);
    char *data = calloc(log_size + 1 + code_size, 1);
    if (!data) return vox_fail(VOX_OUT_OF_MEMORY, "out of memory for the binary of %s", file);
    if (log_size > 0) c->call.nvrtcGetProgramLog(program, data);
    const size_t report_size = strlen(data) + 1;
    if (result == 0)
        result =
            (is_ptx ? c->call.nvrtcGetPTX : c->call.nvrtcGetCUBIN)(program, data + report_size);
    if (result == 0) {
        *binary = (vox_binary){data, report_size + code_size};
        return VOX_OK;
    }
    const vox_status status =
        vox_fail(VOX_DEVICE_ERROR, "cannot compile %s (NVRTC error %d):\n%s", file, result, data);
    free(data);
    return status;
}

static vox_status compile(const char *source, const char *file, vox_target target,
                          vox_binary *binary) {
    const compiler *c = compiler_for(target);
    void *program;
    const int result = c->call.nvrtcCreateProgram(
        &program, source, "constants.cu", vox_source_count, vox_source_texts, vox_source_names);
    if (result != 0)
        return vox_fail(VOX_DEVICE_ERROR, "cannot compile %s (NVRTC error %d)", file, result);
    options o;
    set_options(&o, c, target.sm);
    const vox_status status =
        collect(c, program, c->call.nvrtcCompileProgram(program, OPTION_COUNT, o.list), o.gives_ptx,
                file, binary);
    c->call.nvrtcDestroyProgram(&program);
    return status;
}

vox_status vox_nvrtc_compile(const char *file, const char *constants, vox_target target,
                             vox_binary *binary) {
    const char *refusal = vox_nvrtc_refusal(target);
    if (refusal) return vox_fail(VOX_DEVICE_ERROR, "cannot compile %s: %s", file, refusal);
    vox_text source = {0};
    vox_append(&source, "%s\n#include \"%s\"\n", constants, file);
    const vox_status status = source.failed
                                  ? vox_fail(VOX_OUT_OF_MEMORY, "out of memory compiling %s", file)
                                  : compile(source.data, file, target, binary);
    vox_text_free(&source);
    return status;
}
