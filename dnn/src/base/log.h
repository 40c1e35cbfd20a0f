/* The log of VOXDNN_LOG and VOXDNN_LOG_FILE. It is a problem file: all but problems are comments.
 */
#ifndef VOX_BASE_LOG_H
#define VOX_BASE_LOG_H

#include "base/text.h"

enum { VOX_LOG_PLANS = 1, VOX_LOG_KERNELS };

typedef struct vox_log {
    long level;
    bool has_file; /* else it goes to standard error */
    int file;
} vox_log;

vox_status vox_log_open(vox_log *log);
void vox_log_close(const vox_log *log);

/* Appends each line of `text` as an indented comment. */
void vox_append_comments(vox_text *lines, const char *text);

/* Writes the lines at once, so that threads and processes can share a log, and frees them. */
void vox_log_write(const vox_log *log, vox_text *lines);

#endif
