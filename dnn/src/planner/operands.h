/* The checks on an operand that every operator makes. */
#ifndef VOX_PLANNER_OPERANDS_H
#define VOX_PLANNER_OPERANDS_H

#include <inttypes.h>

#include "planner/operation.h"

#define VOX_SIZES_FORMAT "[%" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64 "]"
#define VOX_SIZES(s) (s)[0], (s)[1], (s)[2], (s)[3], (s)[4]
#define VOX_MOST_ELEMENTS (INT64_C(1) << 57)

vox_status vox_check_activation(const vox_problem *problem);

/* Which operands the pass needs, and which it can take. */
vox_status vox_check_presence(const vox_problem *problem, vox_role role);

vox_status vox_check_sizes(const vox_problem *problem, vox_role role);

/* Its alignment and strides, once the sizes are known to be sound. */
vox_status vox_check_memory(const vox_problem *problem, vox_role role);

#endif
