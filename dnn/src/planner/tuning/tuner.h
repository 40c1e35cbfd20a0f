/* The profile and cached strategies. */
#ifndef VOX_PLANNER_TUNING_TUNER_H
#define VOX_PLANNER_TUNING_TUNER_H

#include "planner/request.h"
#include "planner/tuning/record.h"

/* One item of a request's policy list, on one problem. */
typedef struct vox_tuner {
    vox_request *request;
    const vox_problem *problem;
    const vox_policy *policy;
    const vox_choice *pick; /* the heuristic's */
    vox_record record;
} vox_tuner;

typedef struct vox_candidate {
    const vox_choice *choice;
    const char *policy;
    struct vox_candidate *next;
} vox_candidate;

/* Replaces the heuristic's `choice` by the fastest measured one that the request admits. */
vox_status vox_tuned_choice(vox_request *request, const vox_problem *problem,
                            const vox_policy *policy, const vox_choice **choice);

/* What is worth timing: the heuristic's pick, then the rest by rising estimate. */
const vox_candidate *vox_tuner_candidates(const vox_tuner *tuner);

#endif
