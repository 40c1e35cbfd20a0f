/* Normalisation's referee, for any device: it works on a copy of the operands on the host. It takes
 * a few sets and channels, and compares each kind of result on its own scale. */
#include <stdlib.h>

#include "base/error.h"
#include "naive/norm.cuh"
#include "naive/referee.h"
#include "ops/norm/norm.h"

enum { AFFORDABLE_ELEMENTS = 1 << 20, MOST_SETS = 48, SET_SAMPLES = 32 };

typedef struct judge {
    vox_bout *bout;
    vox_norm_job job;
    vox_role role[VOX_MOST_SAMPLES];
    double largest[VOX_ROLES];
} judge;

_Static_assert(MOST_SETS *(2 * SET_SAMPLES + 4) <= VOX_MOST_SAMPLES, "all comparisons fit");

static void compare(judge *j, vox_role role, vox_spot at, double expected, double magnitude) {
    if (!j->job.operand[role].dtype) return;
    j->role[j->bout->samples] = role;
    j->bout->comparisons[j->bout->samples++] =
        (vox_comparison){expected, vox_at(&j->job, role, at, 0)};
    j->largest[role] = fmax(j->largest[role], fmax(fabs(expected), magnitude));
}

/* Number `i` of `count` that are taken from `all`: the first, the last, and then any. */
static long long pick(uint64_t seed, int i, long long count, long long all) {
    if (count == all || i == 0) return i;
    return i == 1 ? all - 1 : (long long)(vox_random_bits(seed, i) % (uint64_t)all);
}

static long long affordable(long long all, long long each) {
    return vox_min(all, vox_min(vox_max(AFFORDABLE_ELEMENTS / vox_max(each, 1), 2), MOST_SETS));
}

static void compare_set(judge *j, long long number) {
    const vox_norm_job *job = &j->job;
    const vox_box set = vox_set_box(job, number);
    const vox_statistics s = vox_reference_statistics(job, &set, 0);
    const vox_pair means = job->backward ? vox_gradient_means(job, &set, s) : (vox_pair){0};
    if (!job->backward && !job->frozen) {
        const vox_spot own = {set.n, vox_statistics_channel(job, set.c), set.position};
        compare(j, VOX_MEAN, own, s.mean, 1 / s.rstd);
        compare(j, VOX_RSTD, own, s.rstd, 0);
    }
    const long long size = vox_box_size(&set), count = vox_min(size, SET_SAMPLES);
    for (int i = 0; i < count; i++) {
        const vox_spot at = vox_spot_in(&set, pick(j->bout->seed + number, i, count, size));
        if (job->backward) {
            const vox_pair dx = vox_reference_dx(job, at, s, means);
            compare(j, VOX_DX, at, dx.first, dx.second);
            compare(j, VOX_DRESIDUAL, at, vox_input_gradient(job, at, s).first,
                    fabs(vox_at(job, VOX_Y, at, 0)));
        } else {
            const vox_normalised own = vox_normalise(job, at, s);
            compare(j, VOX_Y, at, vox_activate(own.input, job->activation, job->slope),
                    own.magnitude);
        }
    }
}

static void compare_all(judge *j) {
    const vox_norm_job *job = &j->job;
    const long long sets = vox_set_count(job), channels = vox_norm_task_count(job) - sets;
    const long long elements = vox_tensor_elements(&j->bout->problem->operand[VOX_X]);
    const long long taken = affordable(sets, elements / vox_max(sets, 1));
    for (int i = 0; i < taken; i++) compare_set(j, pick(~j->bout->seed, i, taken, sets));
    const long long summed = affordable(channels, elements / vox_max(channels, 1));
    for (int i = 0; i < summed; i++) {
        const int c = (int)pick(~j->bout->seed, i, summed, channels);
        const vox_pair sums = vox_channel_sums(job, c, 0), squares = vox_channel_sums(job, c, 1);
        compare(j, VOX_DPARAMETERS, (vox_spot){0, c}, sums.second, sqrt(squares.second));
        compare(j, VOX_DPARAMETERS, (vox_spot){1, c}, sums.first, sqrt(squares.first));
    }
    const double root = sqrt(vox_operation_of(j->bout->problem)->terms(j->bout->problem));
    for (int i = 0; i < j->bout->samples; i++) {
        vox_comparison *own = &j->bout->comparisons[i];
        const double scale = j->largest[j->role[i]] > 0 ? j->largest[j->role[i]] : 1;
        *own = (vox_comparison){own->expected / scale, own->actual / scale, root};
    }
}

vox_status vox_norm_referee(vox_bout *bout) {
    judge j = {bout, vox_norm_job_of(bout->problem)};
    vox_norm_bind(&j.job, bout->operand);
    vox_device *device = bout->device;
    char *copies[VOX_ROLES] = {0};
    vox_status status = VOX_OK;
    for (int role = 0; role < VOX_ROLES && !status && device->info.kind != VOX_DEVICE_CPU; role++) {
        size_t origin;
        const size_t span = vox_operand_span(bout->problem, role, &origin);
        if (!span) continue;
        vox_view *view = &j.job.operand[role];
        copies[role] = malloc(span);
        status = copies[role]
                     ? device->backend->copy(device, copies[role], view->data - origin, span)
                     : vox_no_memory();
        if (!status) view->data = copies[role] + origin;
    }
    bout->samples = 0;
    if (!status) compare_all(&j);
    for (int role = 0; role < VOX_ROLES; role++) free(copies[role]);
    return status;
}
