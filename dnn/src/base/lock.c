#include "base/lock.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static int holders, waiting_forks;

void vox_lock(void) { pthread_mutex_lock(&lock); }
void vox_unlock(void) { pthread_mutex_unlock(&lock); }
void vox_wait(void) { pthread_cond_wait(&changed, &lock); }
void vox_wake_all(void) { pthread_cond_broadcast(&changed); }

void vox_hold_forks(void) {
    while (waiting_forks) vox_wait();
    holders++;
}

void vox_release_forks(void) {
    holders--;
    vox_wake_all();
}

static void before_fork(void) {
    vox_lock();
    waiting_forks++;
    while (holders) vox_wait();
}

static void after_fork_in_parent(void) {
    waiting_forks--;
    vox_wake_all();
    vox_unlock();
}

static void after_fork_in_child(void) {
    waiting_forks = 0;
    pthread_cond_init(&changed, NULL); /* its waiters are gone */
    vox_unlock();
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}
