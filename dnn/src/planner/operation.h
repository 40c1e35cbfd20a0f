/* All that the planner, tuning and measuring know of an operator. An operation is one of its
 * passes. Of a problem they read the pass and the operands, and leave the other fields to this
 * table. */
#ifndef VOX_PLANNER_OPERATION_H
#define VOX_PLANNER_OPERATION_H

#include "tensor/extent.h"

enum { VOX_MOST_PASSES = 8 };

typedef enum vox_use {
    VOX_READ = 1,
    VOX_WRITTEN = 2,
    VOX_NEEDED = 4,
    VOX_BATCHED = 8,   /* its first axis runs over the samples */
    VOX_IN_PLACE = 16, /* it may be the output itself */
    VOX_POSITIVE = 32, /* made-up values must be */
} vox_use;

typedef struct vox_role_info {
    const char *name;
    vox_role like; /* the role whose axes it has, and as which it is cut */
    uint32_t use;  /* vox_use bits; 0 if the pass takes no such operand */
} vox_role_info;

typedef struct vox_operation {
    const char *title;           /* "the data gradient", for messages */
    const char *variable;        /* that forces an algorithm for this pass alone */
    const char *shared_variable; /* NULL, or the one for all of its operator's passes */
    vox_role_info roles[VOX_ROLES];
    vox_role output;
    bool mixes_samples;     /* so that no result can be the same in any batch */
    vox_role input, factor; /* the first has the inputs' type, and the second scales every sum */
    vox_role packed;        /* what vox_plan_pack_filter takes */
    const char *const *feature_names; /* by bit */
    const char *sample_by_sample;     /* NULL, or a wrapper that runs its child on each sample */
    /* Optional. The table for a problem whose settings change its roles. */
    const struct vox_operation *(*refine)(const vox_problem *problem);
    vox_status (*validate)(const vox_problem *problem);
    vox_extent (*extent)(const vox_problem *problem, vox_role role);
    /* These take a valid problem. */
    size_t (*format)(const vox_problem *problem, char *text, size_t capacity);
    uint32_t (*features)(const vox_problem *problem); /* the vox_feature bits that it uses */
    double (*terms)(const vox_problem *problem);      /* in one output's sum */
    double (*flops)(const vox_problem *problem);
} vox_operation;

/* By pass. library.c, above the operators, lists them. */
extern const vox_operation *const vox_operations[];
extern const unsigned vox_pass_count;

static inline bool vox_is_pass(vox_pass pass) { return (unsigned)pass < vox_pass_count; }

/* A problem that was never validated gets some operation, whatever its pass. */
static inline const vox_operation *vox_operation_of(const vox_problem *problem) {
    const vox_operation *own = vox_operations[vox_is_pass(problem->pass) ? problem->pass : 0];
    return own->refine ? own->refine(problem) : own;
}

static inline const vox_role_info *vox_role_of(const vox_problem *problem, vox_role role) {
    return &vox_operation_of(problem)->roles[role];
}

static inline bool vox_is_written(const vox_problem *problem, vox_role role) {
    return vox_role_of(problem, role)->use & VOX_WRITTEN;
}

static inline bool vox_has_samples(const vox_problem *problem, vox_role role) {
    return vox_role_of(problem, role)->use & VOX_BATCHED;
}

static inline vox_dtype vox_input_dtype(const vox_problem *problem) {
    return problem->operand[vox_operation_of(problem)->input].dtype;
}

/* "x", "bias" and so on, for messages. */
const char *vox_role_name(const vox_problem *problem, vox_role role);

/* A caller's problem as this library's struct, not yet validated. */
vox_status vox_problem_read(const vox_problem *given, vox_problem *whole);

/* True if the output, or each of its sums, has no terms. The reference alone takes these. */
bool vox_is_degenerate(const vox_problem *problem);

/* True if the pass writes nothing. */
bool vox_has_no_output(const vox_problem *problem);

/* The bytes of all operands, each moved once. */
double vox_problem_bytes(const vox_problem *problem);

#endif
