#include <string.h>

#include "base/error.h"
#include "ops/norm/norm.h"
#include "ops/text/words.h"
#include "planner/operands.h"
#include "voxdnn/norm.h"

static vox_status check_settings(const vox_problem *problem) {
    const vox_norm *norm = &problem->norm;
    const int64_t groups = problem->groups, c = problem->operand[VOX_X].size[1];
    if ((unsigned)norm->kind > VOX_RMS_NORM)
        return VOX_BAD("norm: %d is not a vox_norm_kind", (int)norm->kind);
    if (norm->frozen && norm->kind != VOX_BATCH_NORM) return VOX_BAD("frozen: needs a batch norm");
    if (!(norm->eps >= 0) || !isfinite(norm->eps))
        return VOX_BAD("eps: must be finite, and 0 or more");
    if (!isfinite(norm->momentum)) return VOX_BAD("momentum: must be finite");
    if (problem->multiplier) return VOX_BAD("multiplier: a normalisation takes none");
    if (groups != 1 && norm->kind != VOX_GROUP_NORM) return VOX_BAD("groups: needs a group norm");
    if (groups < 1 || groups > vox_max(c, 1) || c % groups)
        return VOX_BAD("groups: %" PRId64 " does not divide the channels, c=%" PRId64, groups, c);
    return vox_check_activation(problem);
}

/* Two operands that come together, with one type. */
static vox_status check_pair(const vox_problem *problem, vox_role a, vox_role b) {
    if (problem->operand[a].dtype == problem->operand[b].dtype) return VOX_OK;
    return VOX_BAD("%s and %s: must both be there, with one dtype, or neither",
                   vox_role_name(problem, a), vox_role_name(problem, b));
}

static vox_status check_statistics(const vox_problem *problem) {
    const vox_tensor *operand = problem->operand;
    const int64_t *x = operand[VOX_X].size;
    if (problem->norm.kind == VOX_RMS_NORM)
        return operand[VOX_MEAN].dtype ? VOX_BAD("mean: an RMS norm takes none") : VOX_OK;
    if (!x[1] && problem->norm.kind == VOX_GROUP_NORM && operand[VOX_RSTD].dtype)
        return VOX_BAD("rstd: a group norm with no channels has no statistics");
    const vox_status status = check_pair(problem, VOX_MEAN, VOX_RSTD);
    if (status || problem->pass == VOX_NORM_BACKWARD) return status;
    if (operand[VOX_RUNNING_MEAN].dtype && x[0] * x[2] * x[3] * x[4] == 1)
        return VOX_BAD("running_variance: needs more than one value in each channel");
    return check_pair(problem, VOX_RUNNING_MEAN, VOX_RUNNING_VARIANCE);
}

static vox_status check_operand(const vox_problem *problem, vox_role role) {
    const vox_tensor *tensor = &problem->operand[role];
    const char *name = vox_role_name(problem, role);
    if (!tensor->dtype) return VOX_OK;
    if ((tensor->dtype == VOX_F64) != (problem->operand[VOX_X].dtype == VOX_F64))
        return VOX_BAD("%s: dtype is %s, but either all operands are f64 or none is", name,
                       vox_dtype_words[tensor->dtype]);
    const vox_role model = role == VOX_RESIDUAL || role == VOX_DRESIDUAL          ? VOX_Y
                           : role == VOX_DX && problem->pass == VOX_NORM_BACKWARD ? VOX_X
                                                                                  : role;
    if (tensor->dtype != problem->operand[model].dtype)
        return VOX_BAD("%s: dtype is %s, but must be that of %s", name,
                       vox_dtype_words[tensor->dtype], vox_role_name(problem, model));
    const vox_tensor wanted = vox_norm_operand(problem, role, tensor->dtype, VOX_NCDHW);
    if (memcmp(tensor->size, wanted.size, sizeof wanted.size) != 0)
        return VOX_BAD("%s: sizes are " VOX_SIZES_FORMAT
                       ", but the problem needs " VOX_SIZES_FORMAT,
                       name, VOX_SIZES(tensor->size), VOX_SIZES(wanted.size));
    return vox_check_memory(problem, role);
}

vox_status vox_norm_validate(const vox_problem *problem) {
    vox_status status = vox_check_sizes(problem, VOX_X);
    if (!status) status = check_settings(problem);
    for (int role = 0; role < VOX_ROLES && !status; role++)
        status = vox_check_presence(problem, role);
    if (!status) status = check_statistics(problem);
    for (int role = 0; role < VOX_ROLES && !status; role++) status = check_operand(problem, role);
    return status;
}
