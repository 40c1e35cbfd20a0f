/* A trial keeps its operands in one allocation, and a plan's workspace in another. Poisoned guards
 * lie between them all: a stray read turns an output into NaN, and a stray write is seen. */
#include "measure/trial.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "voxdnn/measure.h"

enum { GUARD_BYTES = 1024, FEWEST_RUNS = 3, MOST_RUNS = 9 };

static const double SLOW_RUN_SECONDS = 0.1; /* two such runs are enough */

/* Random values repeat with these periods, as copying is much faster than drawing. They are primes,
 * so that no stride lines up with one, and differ, so that products do not repeat. */
static const int64_t periods[VOX_ROLES] = {131071, 131063, 131059, 131041, 131023,
                                           131011, 131009, 130987, 130981, 130973};

typedef struct region {
    char *data;
    size_t bytes;
} region;

struct vox_trial {
    vox_device *device;
    const vox_trial_backend *backend;
    void *tools;
    vox_problem problem;
    region memory, scratch, span[VOX_ROLES];
    vox_buffers buffers;
    vox_bout bout;
    double terms; /* in one output's sum */
};

static size_t guarded(size_t bytes) {
    return (size_t)vox_round_up((int64_t)bytes, GUARD_BYTES) + 2 * (size_t)GUARD_BYTES;
}

/* The first address from `at` on for a span whose element 0 is `origin` bytes in. An operand that
 * is promised less than 16 bytes of alignment gets no more; the rest get what allocators give. */
static char *align_span(char *at, size_t origin, int32_t alignment) {
    const size_t skew = alignment < 16 ? (size_t)alignment : 0;
    return at + ((skew - origin - (uintptr_t)at) & (VOX_WORKSPACE_ALIGNMENT - 1));
}

static vox_status lay_out(vox_trial *trial) {
    size_t origin[VOX_ROLES] = {0}, bytes = GUARD_BYTES;
    for (int role = 0; role < VOX_ROLES; role++) {
        trial->span[role].bytes = vox_operand_span(&trial->problem, role, &origin[role]);
        bytes += guarded(trial->span[role].bytes);
    }
    void *memory;
    const vox_status status = trial->device->backend->allocate(trial->device, bytes, &memory);
    if (status != VOX_OK) return status;
    trial->memory = (region){memory, bytes};
    char *at = trial->memory.data + GUARD_BYTES;
    for (int role = 0; role < VOX_ROLES; role++) {
        const vox_tensor *tensor = &trial->problem.operand[role];
        if (tensor->dtype == VOX_ABSENT) continue;
        trial->span[role].data = align_span(at, origin[role], tensor->alignment);
        trial->buffers.operand[role] = trial->span[role].data + origin[role];
        at += guarded(trial->span[role].bytes);
    }
    return trial->backend->poison(trial->tools, memory, bytes);
}

static vox_array array_of(const vox_trial *trial, vox_role role) {
    const vox_dtype dtype = trial->problem.operand[role].dtype;
    return (vox_array){trial->span[role].data,
                       (long long)(trial->span[role].bytes / vox_dtype_size(dtype)), (int)dtype};
}

/* 1, unless a sum of so many terms could overflow f16. */
static double deviation_of(const vox_trial *trial, vox_role role) {
    const bool shrinks = trial->problem.operand[role].dtype == VOX_F16 &&
                         role == vox_operation_of(&trial->problem)->factor;
    return shrinks ? fmin(1, 2048 / sqrt(trial->terms + 1)) : 1;
}

static vox_status fill_operand(vox_trial *trial, vox_role role) {
    vox_fill fill = {array_of(trial, role), vox_random_bits(~trial->bout.seed, role),
                     deviation_of(trial, role),
                     vox_role_of(&trial->problem, role)->use & VOX_POSITIVE};
    fill.array.count = vox_min(fill.array.count, periods[role]);
    vox_status status = trial->backend->fill(trial->tools, &fill);
    const region span = trial->span[role];
    for (size_t done = (size_t)fill.array.count * vox_dtype_size(fill.array.dtype);
         status == VOX_OK && done < span.bytes; done *= 2)
        status = trial->device->backend->copy(trial->device, span.data + done, span.data,
                                              done < span.bytes - done ? done : span.bytes - done);
    return status;
}

static vox_status set_up(vox_trial *trial, uint64_t seed) {
    trial->terms = vox_operation_of(&trial->problem)->terms(&trial->problem);
    trial->bout = (vox_bout){trial->device, &trial->problem, trial->buffers.operand, seed};
    vox_status status = vox_device_enter(trial->device);
    if (status != VOX_OK) return status;
    if (trial->backend->open) status = trial->backend->open(trial->device, &trial->tools);
    if (status == VOX_OK) status = lay_out(trial);
    for (int role = 0; role < VOX_ROLES && status == VOX_OK; role++)
        if (trial->span[role].bytes && vox_role_of(&trial->problem, role)->use & VOX_READ)
            status = fill_operand(trial, role);
    vox_device_leave(trial->device);
    return status;
}

vox_status vox_trial_create(vox_handle *handle, const vox_problem *problem, uint64_t seed,
                            vox_trial **trial) {
    if (!handle || !trial) return vox_null_argument(handle ? "trial" : "handle");
    vox_status status = vox_problem_validate(problem);
    if (status != VOX_OK) return status;
    vox_trial *made = calloc(1, sizeof *made);
    if (!made) return vox_no_memory();
    made->device = vox_device_of(handle);
    made->backend = made->device->backend->trial;
    vox_problem_read(problem, &made->problem);
    made->buffers.struct_size = sizeof made->buffers;
    status = set_up(made, seed);
    if (status == VOX_OK)
        *trial = made;
    else
        vox_trial_destroy(made);
    return status;
}

void vox_trial_destroy(vox_trial *trial) {
    if (!trial) return;
    trial->device->backend->free(trial->device, trial->scratch.data);
    trial->device->backend->free(trial->device, trial->memory.data);
    trial->device->backend->free(trial->device, trial->bout.memory);
    const bool entered = vox_device_enter(trial->device) == VOX_OK;
    if (trial->tools) trial->backend->close(trial->tools);
    if (entered) vox_device_leave(trial->device);
    free(trial);
}

/* Enters the device, if the plan is for it. */
static vox_status enter_with(const vox_trial *trial, const vox_plan *plan) {
    if (!trial || !plan) return vox_null_argument(trial ? "plan" : "trial");
    char own[VOX_PROBLEM_TEXT], planned[VOX_PROBLEM_TEXT];
    vox_problem_format(&trial->problem, own, sizeof own);
    vox_problem_format(vox_plan_problem(plan), planned, sizeof planned);
    const vox_device_info *ours = &trial->device->info, *theirs = &vox_plan_device(plan)->info;
    if (strcmp(own, planned) == 0 && ours->kind == theirs->kind && ours->index == theirs->index)
        return vox_device_enter(trial->device);
    return vox_fail(VOX_BAD_ARGUMENT, "plan: is not for the trial's problem and device");
}

/* Gives the buffers a workspace, and `packed_size` bytes at the start of the scratch memory. */
static vox_status reserve(vox_trial *trial, const vox_plan *plan, size_t packed_size) {
    const size_t workspace = vox_plan_info(plan)->workspace;
    const size_t bytes = guarded(packed_size) + guarded(workspace);
    if (bytes > trial->scratch.bytes) {
        trial->device->backend->free(trial->device, trial->scratch.data);
        trial->scratch = (region){0};
        void *memory;
        const vox_status status = trial->device->backend->allocate(trial->device, bytes, &memory);
        if (status != VOX_OK) return status;
        trial->scratch = (region){memory, bytes};
    }
    trial->buffers.workspace = trial->scratch.data + guarded(packed_size);
    trial->buffers.workspace_size = workspace;
    return VOX_OK;
}

static vox_status poison_around(vox_trial *trial, region inner) {
    return trial->backend->poison(trial->tools, inner.data - GUARD_BYTES,
                                  inner.bytes + 2 * (size_t)GUARD_BYTES);
}

static vox_status check_guards(vox_trial *trial, region inner, bool *intact) {
    unsigned char guards[2][GUARD_BYTES], poison[sizeof guards];
    vox_device *device = trial->device;
    vox_status status =
        device->backend->copy(device, guards[0], inner.data - GUARD_BYTES, GUARD_BYTES);
    if (status == VOX_OK)
        status = device->backend->copy(device, guards[1], inner.data + inner.bytes, GUARD_BYTES);
    memset(poison, 0xff, sizeof poison);
    if (status == VOX_OK && memcmp(guards, poison, sizeof guards) != 0) *intact = false;
    return status;
}

static bool is_output(const vox_trial *trial, vox_role role) {
    return trial->span[role].bytes && !(vox_role_of(&trial->problem, role)->use & VOX_READ);
}

/* Runs on poisoned memory. `contained` says whether each output element became finite, with
 * nothing written between or beside them. */
static vox_status run_guarded(vox_trial *trial, const vox_plan *plan, bool *contained) {
    vox_status status = reserve(trial, plan, 0);
    const region workspace = {trial->buffers.workspace, trial->buffers.workspace_size};
    if (status == VOX_OK) status = poison_around(trial, workspace);
    for (int role = 0; role < VOX_ROLES && status == VOX_OK; role++)
        if (is_output(trial, role)) status = poison_around(trial, trial->span[role]);
    if (status == VOX_OK) status = vox_plan_run(plan, &trial->buffers, NULL);
    *contained = true;
    if (status == VOX_OK) status = check_guards(trial, workspace, contained);
    for (int role = 0; role < VOX_ROLES && status == VOX_OK; role++) {
        if (!is_output(trial, role)) continue;
        const vox_array array = array_of(trial, role);
        long long finite = 0;
        status = trial->backend->count_finite(trial->tools, &array, &finite);
        if (finite != vox_tensor_elements(&trial->problem.operand[role])) *contained = false;
        if (status == VOX_OK) status = check_guards(trial, trial->span[role], contained);
    }
    return status;
}

/* A referee that failed starts afresh. */
static vox_status fetch_comparisons(vox_trial *trial) {
    const vox_status status = trial->backend->referees[trial->problem.pass](&trial->bout);
    if (status == VOX_OK) return VOX_OK;
    trial->device->backend->free(trial->device, trial->bout.memory);
    trial->bout.memory = NULL;
    return status;
}

/* Where the few outputs of a small problem all cancel, a typical sum stands for the largest. */
static double largest_error(const vox_trial *trial) {
    const double root_of_terms = sqrt(fmax(trial->terms, 1));
    double difference = 0, largest = 0;
    for (int sample = 0; sample < trial->bout.samples; sample++) {
        const vox_comparison *pair = &trial->bout.comparisons[sample];
        if (!isfinite(pair->actual - pair->expected)) return INFINITY;
        difference = fmax(difference, fabs(pair->actual - pair->expected));
        largest = fmax(largest, fmax(fabs(pair->expected), pair->magnitude / root_of_terms));
    }
    return difference == 0 ? 0 : difference / largest;
}

static double unit_roundoff(vox_dtype dtype) {
    static const int bits[] = {[VOX_F16] = 11, [VOX_BF16] = 8, [VOX_F32] = 24, [VOX_F64] = 53};
    return ldexp(1, -bits[dtype]);
}

/* One rounding of the result, after a sum whose roundings add up as a random walk does. */
static double error_bound(const vox_trial *trial, uint32_t attributes) {
    const vox_problem *problem = &trial->problem;
    const vox_dtype input = vox_input_dtype(problem);
    double result = unit_roundoff(problem->operand[vox_problem_output(problem)].dtype);
    for (int role = 0; role < VOX_ROLES; role++)
        if (is_output(trial, role))
            result = fmax(result, unit_roundoff(problem->operand[role].dtype));
    double sum =
        unit_roundoff(input == VOX_F64 ? VOX_F64 : VOX_F32) * (16 + 4 * sqrt(trial->terms));
    if (attributes & VOX_NONLOCAL) sum *= 64;
    if (attributes & VOX_REDUCED_PRECISION)
        sum += 8 * fmax(unit_roundoff(input), unit_roundoff(VOX_F16));
    return 1.25 * result + sum;
}

vox_status vox_trial_verify(vox_trial *trial, const vox_plan *plan, vox_verdict *verdict) {
    if (!verdict) return vox_null_argument("verdict");
    bool contained = false;
    vox_status status = enter_with(trial, plan);
    if (status != VOX_OK) return status;
    status = run_guarded(trial, plan, &contained);
    if (status == VOX_OK) status = fetch_comparisons(trial);
    vox_device_leave(trial->device);
    if (status != VOX_OK) return status;
    vox_verdict own = {.struct_size = sizeof own,
                       .error = contained ? largest_error(trial) : INFINITY,
                       .bound = error_bound(trial, vox_plan_info(plan)->attributes),
                       .outputs = trial->bout.samples};
    own.passed = own.error <= own.bound;
    if (verdict->struct_size && verdict->struct_size < sizeof own)
        own.struct_size = verdict->struct_size;
    memcpy(verdict, &own, own.struct_size);
    return VOX_OK;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static bool wants_another_run(const vox_trial *trial, int runs, double total, double last) {
    if (runs == 2 && last > SLOW_RUN_SECONDS) return false;
    return runs < FEWEST_RUNS || (runs < MOST_RUNS && total < trial->backend->timing_seconds);
}

vox_status vox_trial_time(vox_trial *trial, const vox_plan *plan, uint32_t flags, double *seconds) {
    if (!seconds) return vox_null_argument("seconds");
    vox_status status = enter_with(trial, plan);
    if (status != VOX_OK) return status;
    const size_t packed_size = flags & VOX_TIME_PACKED ? vox_plan_packed_size(plan) : 0;
    status = reserve(trial, plan, packed_size);
    vox_buffers buffers = trial->buffers;
    if (status == VOX_OK && packed_size) {
        buffers.packed_filter = trial->scratch.data;
        status =
            vox_plan_pack_filter(plan, buffers.operand[vox_operation_of(&trial->problem)->packed],
                                 trial->scratch.data, packed_size, NULL);
    }
    /* There is no warm-up run, since the median leaves a slow first one out. */
    double times[MOST_RUNS], total = 0, last = 0;
    int runs = 0;
    while (status == VOX_OK && wants_another_run(trial, runs, total, last)) {
        status = trial->backend->time(trial->tools, plan, &buffers, &last);
        total += times[runs++] = last;
    }
    vox_device_leave(trial->device);
    if (status != VOX_OK) return status;
    qsort(times, (size_t)runs, sizeof *times, ascending);
    *seconds = times[(runs - 1) / 2];
    return VOX_OK;
}
