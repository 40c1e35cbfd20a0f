#include "support/mock.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

#include "measure/trial.h"
#include "naive/conv.cuh"
#include "ops/conv/conv.h"
#include "planner/handle.h"

struct vox_mock_counts vox_mock_counts;

static const struct row {
    const char *name, *variant;
    int estimate, time;
    uint32_t attributes;
    size_t workspace, packed_size;
} rows[] = {
    {"lean", "", 40, 40, VOX_REPRODUCIBLE},
    {"roomy", "small", 30, 15, VOX_REPRODUCIBLE, 1000},
    {"roomy", "large", 20, 25, VOX_REPRODUCIBLE, 5000 - 256, 8},
    {"roomy", "rough", 5, 5, VOX_REPRODUCIBLE | VOX_REDUCED_PRECISION},
    {"racy", "", 10, 10, 0},
    {"batchy", "", 25, 35, VOX_REPRODUCIBLE | VOX_ACCURACY_DEPEND_ON_BATCH},
    {"broken", "", 50, 1, VOX_REPRODUCIBLE},
    {"sleepy", "", 45, 45, VOX_REPRODUCIBLE},
};

static void offer_rows(vox_query *query, const vox_problem *problem, const char *name) {
    if (problem->groups > 1) vox_refuse(query, "needs one group");
    for (int i = 0; i < COUNT(rows) && problem->groups == 1; i++) {
        if (strcmp(rows[i].name, name) != 0) continue;
        const bool thrives = !strcmp(name, "batchy") && problem->operand[VOX_X].size[0] >= 4;
        vox_variant variant = {.attributes = rows[i].attributes,
                               .workspace = rows[i].workspace,
                               .packed_size = rows[i].packed_size,
                               .seconds = (thrives ? 1 : rows[i].estimate) * 1e-9};
        snprintf(variant.name, sizeof variant.name, "%s", rows[i].variant);
        vox_offer(query, &variant);
    }
}

static void offer_lean(vox_query *q, const vox_problem *p) { offer_rows(q, p, "lean"); }
static void offer_roomy(vox_query *q, const vox_problem *p) { offer_rows(q, p, "roomy"); }
static void offer_racy(vox_query *q, const vox_problem *p) { offer_rows(q, p, "racy"); }
static void offer_batchy(vox_query *q, const vox_problem *p) { offer_rows(q, p, "batchy"); }
static void offer_broken(vox_query *q, const vox_problem *p) { offer_rows(q, p, "broken"); }

static void offer_sleepy(vox_query *query, const vox_problem *problem) {
    if (vox_query_bound(query) <= 45e-9) return;
    vox_mock_counts.sleepy_loads++;
    offer_rows(query, problem, "sleepy");
}

static vox_status pack(const vox_plan *plan, const void *state, const void *filter, void *packed,
                       void *stream) {
    (void)plan, (void)state, (void)stream;
    vox_mock_counts.packs++;
    memcpy(packed, (const void *)&filter, sizeof filter);
    return VOX_OK;
}

static vox_status run(const vox_plan *plan, const void *state, const vox_buffers *buffers,
                      void *stream) {
    (void)state, (void)stream;
    vox_buffers own = *buffers;
    if (own.workspace_size) memset(own.workspace, 0, own.workspace_size);
    if (own.packed_filter) memcpy((void *)&own.operand[VOX_W], own.packed_filter, sizeof(void *));
    vox_conv conv = vox_conv_of(vox_plan_problem(plan));
    vox_conv_bind(&conv, vox_plan_problem(plan), own.operand);
    conv.c -= !strcmp(vox_plan_info(plan)->name, "broken");
    for (long long number = 0; number < vox_reference_count(&conv); number++)
        vox_reference_run(&conv, number);
    return VOX_OK;
}

#define MOCK(word, ...)                                                                            \
    {                                                                                              \
        .struct_size = sizeof(vox_algorithm), .name = #word, .passes = VOX_FORWARD_PACK,           \
        .offer = offer_##word, .pack = pack, .run = run, __VA_ARGS__                               \
    }

static const vox_algorithm mocks[] = {
    MOCK(sleepy, .asked_last = 1, .cudnn_enums = (const int[]){5, 3, 3}),
    MOCK(lean, .features = VOX_EXACT_FEATURES),
    MOCK(roomy),
    MOCK(racy),
    MOCK(batchy),
    MOCK(broken),
};

static vox_status pretend_to_time(void *tools, const vox_plan *plan, const vox_buffers *buffers,
                                  double *seconds) {
    (void)tools, (void)buffers;
    const char *policy = vox_plan_info(plan)->policy;
    vox_mock_counts.timings++;
    *seconds = 1e-3;
    for (int i = 0; i < COUNT(rows); i++)
        if (strstr(policy, rows[i].name) && strstr(policy, rows[i].variant))
            *seconds = rows[i].time * (strchr(policy, '/') ? 1e-6 : 1e-9);
    return VOX_OK;
}

static void describe(vox_device *device, vox_text *lines) {
    (void)device;
    vox_append(lines, "device: a mock\n");
}

vox_handle *vox_mock_handle(void) {
    static vox_backend backend;
    static vox_trial_backend trial;
    vox_handle *handle = vox_test_handle("cpu");
    int kept = 0;
    for (int i = 0; i < handle->algorithm_count; i++) {
        const char *name = handle->algorithms[i].name;
        if (!strcmp(name, "naive") || !strcmp(name, "group") || !strcmp(name, "turned") ||
            !strcmp(name, "split"))
            handle->algorithms[kept++] = handle->algorithms[i];
    }
    handle->algorithm_count = kept;
    for (int i = 0; i < COUNT(mocks); i++) ASSERT_OK(vox_register_algorithm(handle, &mocks[i]));
    backend = *handle->device->backend;
    trial = *backend.trial;
    trial.time = pretend_to_time;
    backend.trial = &trial;
    backend.describe = describe;
    handle->device->backend = &backend;
    return handle;
}

const char *vox_pick(vox_handle *handle, const char *problem, vox_options options) {
    static char policy[256];
    const vox_problem parsed = vox_test_problem(problem);
    vox_plan *plan;
    if (vox_plan_create(handle, &parsed, &options, &plan)) return vox_last_error();
    snprintf(policy, sizeof policy, "%s", vox_plan_info(plan)->policy);
    vox_plan_destroy(plan);
    return policy;
}

static char cache_folder[32];

void vox_open_test_cache(void) {
    snprintf(cache_folder, sizeof cache_folder, "/tmp/voxdnn-test-XXXXXX");
    ck_assert(mkdtemp(cache_folder) && !setenv("VOXDNN_CACHE_DIR", cache_folder, 1));
}

static int remove_one(const char *path, const struct stat *facts, int kind, struct FTW *place) {
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

void vox_remove_test_cache(void) { nftw(cache_folder, remove_one, 8, FTW_DEPTH | FTW_PHYS); }
