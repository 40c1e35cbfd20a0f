/* Every driver function that no other file defines. */
#include "driver_api.h"

#define UNSUPPORTED(name, parameters)                                                              \
    __attribute__((weak)) int name parameters { return NOT_SUPPORTED; }
VOX_DRIVER_FUNCTIONS(UNSUPPORTED)
