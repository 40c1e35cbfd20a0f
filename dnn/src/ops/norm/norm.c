#include "ops/norm/norm.h"

#include <stdlib.h>

#include "voxdnn/norm.h"

_Static_assert(VOX_BATCH_NORM == 0 && VOX_INSTANCE_NORM == 1 && VOX_GROUP_NORM == 2 &&
                   VOX_CHANNEL_NORM == 3 && VOX_RMS_NORM == 4,
               "norm.cuh repeats vox_norm_kind");
_Static_assert(VOX_MEAN == 1 && VOX_Y == 2 && VOX_SCALE == 3 && VOX_BIAS == 4 &&
                   VOX_RESIDUAL == 5 && VOX_RSTD == 6 && VOX_DX == 7 && VOX_DPARAMETERS == 8 &&
                   VOX_DRESIDUAL == 9,
               "norm.cuh repeats vox_role");
_Static_assert(sizeof(vox_norm) == sizeof((vox_problem *)0)->stride, "they share their place");

enum { LONGEST_LINE = 1 << 30 };

vox_problem vox_norm_problem(vox_pass pass, vox_norm_kind kind, const vox_tensor *x,
                             int64_t groups) {
    vox_problem problem = vox_problem_default();
    problem.pass = pass;
    problem.groups = groups;
    problem.norm = (vox_norm){.kind = kind, .eps = 1e-5, .momentum = 0.1};
    if (x) problem.operand[VOX_X] = *x;
    return problem;
}

vox_tensor vox_norm_operand(const vox_problem *problem, vox_role role, vox_dtype dtype,
                            vox_layout layout) {
    if (!problem || (unsigned)role >= VOX_ROLES) return (vox_tensor){VOX_ABSENT};
    const int64_t *x = problem->operand[VOX_X].size;
    const vox_norm_kind kind = problem->norm.kind;
    const vox_role like = vox_role_of(problem, role)->like;
    if (like == VOX_X) return vox_tensor_dense(dtype, layout, x);
    if (like == VOX_MEAN && kind >= VOX_CHANNEL_NORM)
        return vox_tensor_dense(dtype, layout, (int64_t[]){x[0], 1, x[2], x[3], x[4]});
    int64_t size[5] = {like == VOX_DPARAMETERS ? 2 : 1, x[1], 1, 1, 1};
    if (like == VOX_MEAN && kind != VOX_BATCH_NORM) size[0] = x[0];
    if (like == VOX_MEAN && kind == VOX_GROUP_NORM) size[1] = problem->groups;
    return vox_tensor_dense(dtype, layout, size);
}

/* Moves axis `outer` into the finest of the later axes that it continues in every operand. */
static void join_axis(vox_norm_job *job, const vox_problem *problem, int outer) {
    for (int inner = 4; inner > vox_max(outer, 1) && job->size[outer] > 1; inner--) {
        const int64_t size = job->size[inner];
        bool continues = size * job->size[outer] <= LONGEST_LINE;
        for (int role = 0; role < VOX_ROLES && size != 1; role++) {
            const long long *stride = job->operand[role].stride;
            continues &= !vox_has_samples(problem, role) || stride[outer] == stride[inner] * size;
        }
        if (!continues) continue;
        for (int role = 0; role < VOX_ROLES && size == 1; role++)
            if (vox_has_samples(problem, role))
                job->operand[role].stride[inner] = job->operand[role].stride[outer];
        job->size[inner] *= job->size[outer];
        job->size[outer] = 1;
    }
}

vox_norm_job vox_norm_job_of(const vox_problem *problem) {
    const int64_t *x = problem->operand[VOX_X].size;
    const vox_norm *norm = &problem->norm;
    vox_norm_job job = {
        .kind = (int)norm->kind,
        .backward = problem->pass == VOX_NORM_BACKWARD,
        .frozen = norm->frozen != 0,
        .activation = (int)problem->activation,
        .set_channels = norm->kind < VOX_GROUP_NORM ? 1 : (int)(x[1] / problem->groups),
        .slope = problem->slope,
        .eps = norm->eps,
        .momentum = norm->momentum,
    };
    for (int axis = 0; axis < 5; axis++) job.size[axis] = (int)x[axis];
    for (int role = 0; role < VOX_ROLES; role++) {
        const vox_tensor *tensor = &problem->operand[role];
        job.operand[role].dtype = (int)tensor->dtype;
        for (int axis = 0; axis < 5 && tensor->dtype; axis++)
            job.operand[role].stride[axis] = tensor->size[axis] > 1 ? tensor->stride[axis] : 0;
    }
    join_axis(&job, problem, 3);
    join_axis(&job, problem, 2);
    if (norm->kind == VOX_BATCH_NORM) join_axis(&job, problem, 0);
    return job;
}

void vox_norm_bind(vox_norm_job *job, void *const operand[VOX_ROLES]) {
    for (int role = 0; role < VOX_ROLES; role++) job->operand[role].data = operand[role];
}

bool vox_norm_is_channels_last(const vox_norm_job *job) {
    const long long *stride = job->operand[VOX_X].stride;
    return job->size[1] > 1 && (job->size[4] == 1 || llabs(stride[1]) < llabs(stride[4]));
}

double vox_norm_bytes(const vox_problem *problem, int reads) {
    const bool backward = problem->pass == VOX_NORM_BACKWARD;
    const size_t element = vox_dtype_size(problem->operand[VOX_X].dtype) +
                           backward * vox_dtype_size(problem->operand[VOX_Y].dtype);
    return vox_problem_bytes(problem) +
           (reads - 1) * (double)element * (double)vox_tensor_elements(&problem->operand[VOX_X]);
}
