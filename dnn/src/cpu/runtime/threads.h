/* Parallel loops, on OpenMP's threads or the embedding runtime's. What a task computes never
 * depends on which thread runs it or on how many there are. */
#ifndef VOX_CPU_RUNTIME_THREADS_H
#define VOX_CPU_RUNTIME_THREADS_H

#include "cpu/runtime/device.h"

/* `slot` tells apart the tasks that run at one time, so that each has its own scratch memory. */
typedef void vox_task_function(const void *context, int64_t task, int slot);

/* Runs tasks 0 .. count - 1, at most `slots` at a time. An interrupted run leaves some undone. */
void vox_run_tasks(const vox_cpu *cpu, int64_t count, int slots, vox_task_function *function,
                   const void *context);

/* The cores that this process may use. */
int vox_count_cores(void);

#endif
