/* The one lock on the library's shared tables. It is held briefly, and across fork(), so that a
 * child finds them whole and unlocked. */
#ifndef VOX_BASE_LOCK_H
#define VOX_BASE_LOCK_H

void vox_lock(void);
void vox_unlock(void);

/* With the lock held: gives it up until another thread calls vox_wake_all, or a little sooner. */
void vox_wait(void);
void vox_wake_all(void);

/* With the lock held: brackets long work, done without it, that a child could neither finish nor
 * do without. fork() waits for that. Holding may wait too, so do it before reading any table. */
void vox_hold_forks(void);
void vox_release_forks(void);

#endif
