#include "base/watch.h"

#include <sched.h>

static const double PERIOD_SECONDS = 0.1;

static _Thread_local vox_watch *current;

double vox_seconds_on(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

void vox_start_watch(vox_watch *watch, vox_run_check check, void *context) {
    *watch = (vox_watch){check, context, pthread_self(),
                         vox_seconds_on(CLOCK_MONOTONIC_COARSE) + PERIOD_SECONDS};
}

vox_watch *vox_current_watch(void) { return current; }

vox_watch *vox_swap_watch(vox_watch *watch) {
    vox_watch *previous = current;
    current = watch;
    return previous;
}

static bool is_owned(const vox_watch *watch) {
    return watch && pthread_equal(watch->owner, pthread_self());
}

bool vox_is_interrupted(void) {
    vox_watch *watch = current;
    if (is_owned(watch) && !watch->verdict &&
        vox_seconds_on(CLOCK_MONOTONIC_COARSE) >= watch->due) {
        current = NULL; /* The check may run other plans. */
        watch->verdict = watch->check(watch->context);
        current = watch;
        watch->due = vox_seconds_on(CLOCK_MONOTONIC_COARSE) + PERIOD_SECONDS;
        watch->has_checked = true;
    }
    return watch && watch->verdict;
}

void vox_watch_while(const atomic_int *busy) {
    while (is_owned(current) && *busy && !vox_is_interrupted()) {
        if (current->has_checked)
            nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
        else
            sched_yield(); /* A sleep would show in a short run's time. */
    }
}
