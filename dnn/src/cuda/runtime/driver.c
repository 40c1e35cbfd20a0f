#include "cuda/runtime/driver.h"

#include <pthread.h>
#include <stdio.h>

vox_driver vox_cu;
static vox_library library;

static const char *error_text(int result) {
    const char *text = NULL;
    return vox_cu.cuGetErrorString(result, &text) == 0 && text ? text : "unknown error";
}

static void load(void) {
    static const char *const sonames[] = {"libcuda.so.1", NULL};
    if (!vox_library_open(&library, sonames, VOX_DRIVER_FUNCTIONS(VOX_FUNCTION_SYMBOL), &vox_cu))
        return;
    const int result = vox_cu.cuInit(0);
    if (result != 0)
        snprintf(library.failure, sizeof library.failure, "the driver cannot start: %s (%d)",
                 error_text(result), result);
}

vox_status vox_driver_load(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return library.failure[0] ? vox_fail(VOX_DEVICE_ERROR, "no usable GPU: %s", library.failure)
                              : VOX_OK;
}

vox_status vox_cu_check(int result, const char *action) {
    if (result == 0) return VOX_OK;
    return vox_fail(result == VOX_CUDA_ERROR_OUT_OF_MEMORY ? VOX_OUT_OF_MEMORY : VOX_DEVICE_ERROR,
                    "cannot %s: %s (CUDA error %d)", action, error_text(result), result);
}

int vox_capture_relax(void) {
    int mode = VOX_CU_STREAM_CAPTURE_MODE_RELAXED;
    vox_cu.cuThreadExchangeStreamCaptureMode(&mode);
    return mode;
}

void vox_capture_restore(int mode) { vox_cu.cuThreadExchangeStreamCaptureMode(&mode); }
