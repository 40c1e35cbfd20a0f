/* The stand-in for NVRTC: compiles a kernel for the host, with kernel/cuda.cuh before it and
 * kernel/ptx.cuh in place of the PTX wrappers. The "cubin" is a shared object. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "cuda/runtime/nvrtc.h"
#include "process.h"

#define EXPORT(name, parameters) __attribute__((visibility("default"))) int name parameters;
VOX_NVRTC_FUNCTIONS(EXPORT)

enum { OUT_OF_MEMORY = 1, COMPILATION_FAILED = 6, MAJOR_VERSION = 99 };

static const int architectures[] = {70, 75, 80, 86, 89, 90, 100, 120};

typedef struct program {
    char folder[PATH_MAX];
    char *log, *binary;
    size_t log_size, binary_size;
} program;

/* The version keys the library's kernel cache, so it changes with all that shapes a binary. */
int nvrtcVersion(int *major, int *minor) {
    static const char *const names[] = {"instructions.h", "kernel/cuda.cuh", "kernel/ptx.cuh",
                                        "nvrtc.c"};
    XXH32_hash_t hash = 0;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        size_t bytes;
        char *text = read_file(EMULATOR_SOURCES, names[i], &bytes);
        if (!text) return OUT_OF_MEMORY;
        hash = XXH32(text, bytes, hash);
        free(text);
    }
    *major = MAJOR_VERSION;
    *minor = (int)(hash >> 1);
    return 0;
}

int nvrtcGetNumSupportedArchs(int *count) {
    *count = sizeof architectures / sizeof *architectures;
    return 0;
}

int nvrtcGetSupportedArchs(int *list) {
    memcpy(list, architectures, sizeof architectures);
    return 0;
}

int nvrtcDestroyProgram(void **made) {
    program *p = *made;
    remove_folder(p->folder);
    free(p->log);
    free(p->binary);
    free(p);
    return 0;
}

int nvrtcCreateProgram(void **made, const char *source, const char *name, int header_count,
                       const char *const *headers, const char *const *header_names) {
    static const char replaced[] = "cuda/device/ptx.cuh", twin[] = "#include <kernel/ptx.cuh>\n";
    program *p = *made = calloc(1, sizeof *p);
    if (!p) return OUT_OF_MEMORY;
    bool written =
        make_folder(p->folder) && write_file(p->folder, "main.cc", source, strlen(source));
    for (int i = 0; i < header_count && written; i++) {
        const char *text = strcmp(header_names[i], replaced) == 0 ? twin : headers[i];
        written = write_file(p->folder, header_names[i], text, strlen(text));
    }
    if (!written) nvrtcDestroyProgram(made);
    return written ? 0 : OUT_OF_MEMORY;
}

/* Takes the word __global__ out of preprocessed text, and adds a launcher for each kernel. */
static bool add_launchers(const char *folder) {
    static const char mark[] = "__global__";
    size_t bytes, total;
    char *text = read_file(folder, "main.ii", &bytes), *whole;
    FILE *out = text ? open_memstream(&whole, &total) : NULL;
    if (!out) {
        free(text);
        return false;
    }
    for (const char *at = text, *next; *at; at = *next ? next + strlen(mark) : next) {
        next = strstr(at, mark) ? strstr(at, mark) : strchr(at, '\0');
        fwrite(at, 1, (size_t)(next - at), out);
    }
    for (const char *at = strstr(text, mark); at && strchr(at, '('); at = strstr(at + 1, mark)) {
        const char *end = strchr(at, '('), *name = end;
        while (isalnum((unsigned char)name[-1]) || name[-1] == '_') name--;
        const int length = (int)(end - name);
        fprintf(out, "extern \"C\" void emu_run_%.*s(const void *a) { emu_call(%.*s, a); }\n",
                length, name, length, name);
    }
    const bool written = fclose(out) == 0 && write_file(folder, "main.ii", whole, total);
    free(whole);
    free(text);
    return written;
}

int nvrtcCompileProgram(void *made, int option_count, const char *const *options) {
    static const char target[] = "-arch=sm_";
    program *p = made;
    char architecture[48] = "-D__CUDA_ARCH__=900";
    for (int i = 0; i < option_count; i++)
        if (strncmp(options[i], target, strlen(target)) == 0)
            snprintf(architecture, sizeof architecture, "-D__CUDA_ARCH__=%ld0",
                     strtol(options[i] + strlen(target), NULL, 10));
    const char *const preprocess[] = {
        EMULATOR_COMPILER, "-E",      "-std=c++17", "-nostdinc",      "-w",
        architecture,      "-I.",     "-I",         EMULATOR_SOURCES, "-include",
        "kernel/cuda.cuh", "main.cc", "-o",         "main.ii",        NULL};
    /* The thread sanitizer's instrumentation calls a hook at each access; cuda.cuh defines them. */
    const char *const compile[] = {EMULATOR_COMPILER,
                                   "-std=c++17",
                                   "-Og",
                                   "-gdwarf-4",
                                   "-g1",
                                   "-w",
                                   "-pipe",
                                   "-fwrapv",
                                   "-fno-strict-aliasing",
                                   "-fno-exceptions",
                                   "-fno-threadsafe-statics",
                                   "-fno-stack-protector",
                                   "-fno-gnu-unique",
                                   "-fmax-errors=5",
                                   "-fsanitize=thread,alignment,integer-divide-by-zero",
                                   "--param=tsan-instrument-func-entry-exit=0",
                                   "-fPIC",
                                   "-shared",
                                   "-nostdlib",
                                   "-Wl,-Bsymbolic",
                                   "main.ii",
                                   EMULATOR_DRIVER,
                                   "-o",
                                   "main.so",
                                   NULL};
    if (run_program(p->folder, preprocess, "log") && add_launchers(p->folder) &&
        run_program(p->folder, compile, "log"))
        p->binary = read_file(p->folder, "main.so", &p->binary_size);
    p->log = read_file(p->folder, "log", &p->log_size);
    return p->binary ? 0 : COMPILATION_FAILED;
}

int nvrtcGetProgramLogSize(void *made, size_t *bytes) {
    const program *p = made;
    *bytes = p->log ? p->log_size + 1 : 0;
    return 0;
}

int nvrtcGetProgramLog(void *made, char *log) {
    const program *p = made;
    memcpy(log, p->log, p->log_size + 1);
    return 0;
}

int nvrtcGetCUBINSize(void *made, size_t *bytes) {
    *bytes = ((const program *)made)->binary_size;
    return 0;
}

int nvrtcGetCUBIN(void *made, char *cubin) {
    const program *p = made;
    memcpy(cubin, p->binary, p->binary_size);
    return 0;
}

int nvrtcGetPTXSize(void *made, size_t *bytes) { return nvrtcGetCUBINSize(made, bytes); }
int nvrtcGetPTX(void *made, char *ptx) { return nvrtcGetCUBIN(made, ptx); }
