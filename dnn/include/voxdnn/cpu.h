/* The threads of a CPU handle. Results have the same bits whichever and however many do the work.
 * Call these while none of the handle's plans is running; they then apply to all of them. */
#ifndef VOXDNN_CPU_H
#define VOXDNN_CPU_H

#include "voxdnn/handle.h"

/* Sets the most threads that one run uses. With 0, the default, that is the calling thread's
 * OpenMP count, which follows OMP_NUM_THREADS and torch.set_num_threads. */
VOX_API vox_status vox_cpu_set_threads(vox_handle *handle, int count);

/* Calls body(context, index) once for each index below `count`, in any order and on any threads,
 * and returns when all calls have. The calls never wait for one another. */
typedef void (*vox_parallel_for)(void *runtime, int count, void (*body)(void *context, int index),
                                 void *context);

/* Has the embedding runtime's threads do the work, or OpenMP's again if `parallel_for` is NULL. */
VOX_API vox_status vox_cpu_set_parallel_for(vox_handle *handle, vox_parallel_for parallel_for,
                                            void *runtime);

#endif
