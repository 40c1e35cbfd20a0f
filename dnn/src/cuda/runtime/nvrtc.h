/* The part of NVRTC that we use, declared here so that the build needs no CUDA headers. */
#ifndef VOX_CUDA_RUNTIME_NVRTC_H
#define VOX_CUDA_RUNTIME_NVRTC_H

#include "base/text.h"

/* X(name, parameters). Each returns an nvrtcResult, which is 0 for success. */
#define VOX_NVRTC_FUNCTIONS(X)                                                                     \
    X(nvrtcVersion, (int *major, int *minor))                                                      \
    X(nvrtcGetNumSupportedArchs, (int *count))                                                     \
    X(nvrtcGetSupportedArchs, (int *architectures))                                                \
    X(nvrtcCreateProgram, (void **program, const char *source, const char *name, int header_count, \
                           const char *const *headers, const char *const *header_names))           \
    X(nvrtcCompileProgram, (void *program, int option_count, const char *const *options))          \
    X(nvrtcGetProgramLogSize, (void *program, size_t *bytes))                                      \
    X(nvrtcGetProgramLog, (void *program, char *log))                                              \
    X(nvrtcGetCUBINSize, (void *program, size_t *bytes))                                           \
    X(nvrtcGetCUBIN, (void *program, char *cubin))                                                 \
    X(nvrtcGetPTXSize, (void *program, size_t *bytes))                                             \
    X(nvrtcGetPTX, (void *program, char *ptx))                                                     \
    X(nvrtcDestroyProgram, (void **program))

/* What kernels are compiled for. */
typedef struct vox_target {
    int sm;
    int driver; /* its CUDA version, as 13000 for 13.0; 0 on a described device */
} vox_target;

/* NULL if an NVRTC is there that serves the target, else why not. Loads it, once for the process.
 */
const char *vox_nvrtc_refusal(vox_target target);

/* Appends its version, or why it is missing. */
void vox_nvrtc_describe(vox_target target, vox_text *text);

/* One allocation: the compiler's report with its NUL, then the cubin or the PTX. */
typedef struct vox_binary {
    char *data;
    size_t size;
} vox_binary;

/* Compiles the embedded `file` after `constants`. The caller frees binary->data. */
vox_status vox_nvrtc_compile(const char *file, const char *constants, vox_target target,
                             vox_binary *binary);

/* Appends all that shapes that binary: the compiler, its options and the sources. */
void vox_nvrtc_key(const char *file, const char *constants, vox_target target, vox_text *key);

#endif
