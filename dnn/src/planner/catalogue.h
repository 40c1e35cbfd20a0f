/* What the planner needs of the layers above it, beside the operations. library.c fills it in. */
#ifndef VOX_PLANNER_CATALOGUE_H
#define VOX_PLANNER_CATALOGUE_H

#include "planner/device.h"
#include "voxdnn/measure.h"

extern const struct vox_catalogue {
    /* Opens the device that vox_handle_create names. */
    vox_status (*open_device)(const char *name, vox_device **device);
    const vox_algorithm *const *const *packs; /* every backend's; each list ends with NULL */
    const vox_algorithm *const *wrappers;     /* those that serve any device */
    __typeof__(vox_problem_parse) *parse;
    __typeof__(vox_trial_create) *create_trial;
    __typeof__(vox_trial_verify) *verify;
    __typeof__(vox_trial_time) *time;
    __typeof__(vox_trial_destroy) *destroy_trial;
} vox_catalogue;

#endif
