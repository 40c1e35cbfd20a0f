/* Faults that a long-lived process meets. Each must give a right result or a clear error. */
#ifndef VOX_TEST_FAULTS_H
#define VOX_TEST_FAULTS_H

#include "support/mock.h"

typedef enum vox_disk { DISK_SOUND, DISK_READ_ONLY, DISK_FULL, DISK_KILLS_WRITER } vox_disk;

/* What inject.c does to this process. Check gives each test a process of its own. */
extern struct vox_faults {
    long allocations_left;      /* the one that brings this to 0 fails */
    const char *hidden_library; /* no library whose name holds this can be opened */
    vox_disk disk;
    int hits; /* how many calls were made to fail */
} vox_faults;

/* Counts what the library holds on the GPU from now on, and lets its allocations fail too. */
void vox_watch_gpu(void);
long vox_gpu_resources(void);

/* Opens the device, lists the pack, plans, runs and closes. Fails the test if a result is wrong. */
vox_status vox_try_work(const char *device, const char *problem, vox_options options);

/* Adds a test for vox_test_devices[_i % 2] and each _i / 2 below `count`, if the shard has it. */
void vox_add_faults(vox_test_cases cases, const TTest *test, int count);

void vox_add_library_faults(vox_test_cases cases);
void vox_add_memory_faults(vox_test_cases cases);
void vox_add_cache_faults(vox_test_cases cases);

#endif
