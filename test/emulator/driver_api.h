/* The driver functions that the library looks up, as the stand-in exports them. */
#ifndef VOX_EMULATOR_DRIVER_API_H
#define VOX_EMULATOR_DRIVER_API_H

#include "cuda/runtime/driver.h"

enum {
    INVALID_VALUE = 1,
    INVALID_IMAGE = 200,
    NOT_FOUND = 500,
    LAUNCH_FAILED = 719,
    NOT_SUPPORTED = 801
};

#define EXPORT(name, parameters) __attribute__((visibility("default"))) int name parameters;
VOX_DRIVER_FUNCTIONS(EXPORT)

/* Returns INVALID_VALUE, and has cuGetErrorString give the reason. */
int refuse(const char *reason);

#endif
