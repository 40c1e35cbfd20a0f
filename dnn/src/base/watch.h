/* Ending a long run early. The thread that started the run asks the caller now and then, and every
 * thread that works on it sees the answer. Nothing here changes what a finished run computes. */
#ifndef VOX_BASE_WATCH_H
#define VOX_BASE_WATCH_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <time.h>

#include "voxdnn/signal.h"

typedef struct vox_watch {
    vox_run_check check;
    void *context;
    pthread_t owner;
    double due; /* of the next check, in seconds */
    bool has_checked;
    _Atomic vox_status verdict;
} vox_watch;

/* A watch that the calling thread owns. */
void vox_start_watch(vox_watch *watch, vox_run_check check, void *context);

/* The watch that this thread works under, or NULL. Swapping gives the previous one. */
vox_watch *vox_current_watch(void);
vox_watch *vox_swap_watch(vox_watch *watch);

/* True if this thread should leave its work undone. Cheap enough for every microsecond. */
bool vox_is_interrupted(void);

/* Has the owner go on checking for as long as other threads are busy. */
void vox_watch_while(const atomic_int *busy);

double vox_seconds_on(clockid_t clock);

#endif
