#include "base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/arithmetic.h"

vox_status vox_log_open(vox_log *log) {
    const char *level = vox_variable("VOXDNN_LOG"), *path = vox_variable("VOXDNN_LOG_FILE");
    *log = (vox_log){0};
    if (level ? strcmp(level, "0") == 0 : !path) return VOX_OK;
    log->level = vox_max(level ? strtol(level, NULL, 10) : 0, VOX_LOG_PLANS);
    if (!path) return VOX_OK;
    log->file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    log->has_file = log->file >= 0;
    if (log->has_file) return VOX_OK;
    return vox_fail(VOX_IO_ERROR, "VOXDNN_LOG_FILE: %s cannot be written: %s", path,
                    strerror(errno));
}

void vox_log_close(const vox_log *log) {
    if (log->has_file) close(log->file);
}

void vox_append_comments(vox_text *lines, const char *text) {
    for (text += strspn(text, "\r\n"); *text; text += strspn(text, "\r\n")) {
        const size_t length = strcspn(text, "\r\n");
        vox_append(lines, "#   %.*s\n", (int)length, text);
        text += length;
    }
}

void vox_log_write(const vox_log *log, vox_text *lines) {
    if (!lines->failed) /* a log that cannot be written stops no work */
        (void)!write(log->has_file ? log->file : STDERR_FILENO, lines->data, lines->length);
    vox_text_free(lines);
}
