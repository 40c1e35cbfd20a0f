/* The choice that follows from a request. */
#ifndef VOX_PLANNER_API_CHOOSE_H
#define VOX_PLANNER_API_CHOOSE_H

#include "planner/request.h"

/* Applies the policy, the strategy and the batch options. */
vox_status vox_request_choose(vox_request *request, const vox_choice **choice);

#endif
