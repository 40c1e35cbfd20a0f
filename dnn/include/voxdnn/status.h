/* Errors and the version. The library never aborts or exits: a call fails with a status and a
 * message. */
#ifndef VOXDNN_STATUS_H
#define VOXDNN_STATUS_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define VOX_API extern "C" __attribute__((visibility("default")))
#else
#define VOX_API __attribute__((visibility("default")))
#endif
#define VOX_PRINTF(text, first) __attribute__((format(printf, text, first)))

typedef enum vox_status {
    VOX_OK,
    VOX_BAD_ARGUMENT,  /* the caller's input is wrong; nothing was written */
    VOX_NO_ALGORITHM,  /* the problem is valid, but no algorithm qualifies */
    VOX_OUT_OF_MEMORY, /* on the host or the device */
    VOX_DEVICE_ERROR,  /* the device is absent, or the driver, NVRTC or a vendor library failed */
    VOX_IO_ERROR,      /* a file that the caller named cannot be read or written */
} vox_status;

/* The message of this thread's latest failed call. Valid until the thread's next call. */
VOX_API const char *vox_last_error(void);

/* Sets this thread's message and returns `status`. For algorithms. */
VOX_API vox_status vox_fail(vox_status status, const char *format, ...) VOX_PRINTF(2, 3);

/* The library's version, as "major.minor.patch". */
VOX_API const char *vox_version(void);

#endif
