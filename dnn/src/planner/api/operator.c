/* An operator is a search's answers, written out once. */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "planner/api/choose.h"
#include "planner/plan.h"

typedef struct listed {
    vox_algo_info info;
    bool is_first; /* of its algorithm's variants, and so the best */
    bool has_cudnn_enum;
    int cudnn_enum;
} listed;

struct vox_operator {
    vox_pool pool; /* owns the rest */
    size_t count;
    listed *variants;
    vox_algo_info chosen;
    const char *failure; /* NULL if there is a choice */
};

static const char *copy_text(vox_pool *pool, const char *text) {
    return text ? vox_pool_copy(pool, text, strlen(text) + 1) : NULL;
}

static vox_algo_info info_of(vox_pool *pool, const vox_answer *answer) {
    vox_algo_info info = {0};
    if (answer->choice) {
        vox_text policy = {0};
        vox_append_policy(&policy, answer->choice);
        info = vox_info_of(answer->choice, vox_pool_take(pool, &policy));
    }
    info.name = copy_text(pool, answer->algorithm->name);
    info.reason = copy_text(pool, answer->reason);
    info.qualifies = !answer->reason;
    return info;
}

static void list_pack(vox_operator *op, vox_request *request) {
    const vox_answer *first =
        vox_search_all(&request->search, request->problem, NULL, &request->limits);
    for (const vox_answer *answer = first; answer; answer = answer->next) op->count++;
    listed *item = op->variants = vox_pool_copy(&op->pool, NULL, op->count * sizeof(listed));
    const vox_algorithm *previous = NULL;
    for (const vox_answer *answer = first; item && answer; answer = answer->next) {
        const int *enums = answer->algorithm->cudnn_enums;
        *item++ = (listed){info_of(&op->pool, answer), answer->algorithm != previous, enums != NULL,
                           enums ? enums[request->problem->pass] : 0};
        previous = answer->algorithm;
    }
}

static vox_status fill(vox_operator *op, vox_request *request) {
    const vox_choice *choice;
    const vox_status status = vox_request_choose(request, &choice);
    if (status == VOX_OK)
        op->chosen = info_of(&op->pool, &(vox_answer){choice->algorithm, choice});
    else if (status == VOX_NO_ALGORITHM)
        op->failure = copy_text(&op->pool, vox_last_error());
    else
        return status;
    list_pack(op, request);
    return op->pool.failed || request->search.pool.failed ? vox_no_memory() : VOX_OK;
}

vox_status vox_operator_create(vox_handle *handle, const vox_problem *problem,
                               const vox_options *options, vox_operator **op) {
    if (!op) return vox_null_argument("op");
    *op = calloc(1, sizeof **op);
    if (!*op) return vox_no_memory();
    vox_request request;
    vox_status status = vox_request_open(&request, handle, problem, options);
    if (!status) status = fill(*op, &request);
    vox_request_close(&request);
    if (status) {
        vox_operator_destroy(*op);
        *op = NULL;
    }
    return status;
}

void vox_operator_destroy(vox_operator *op) {
    if (op) vox_pool_free(&op->pool);
    free(op);
}

const vox_algo_info *vox_operator_algo(const vox_operator *op, size_t index) {
    for (size_t i = 0; op && i < op->count; i++)
        if (op->variants[i].is_first && index-- == 0) return &op->variants[i].info;
    return NULL;
}

const vox_algo_info *vox_operator_variant(const vox_operator *op, size_t index) {
    return op && index < op->count ? &op->variants[index].info : NULL;
}

const vox_algo_info *vox_operator_find(const vox_operator *op, const char *name) {
    for (size_t i = 0; op && name && i < op->count; i++)
        if (strcmp(op->variants[i].info.name, name) == 0) return &op->variants[i].info;
    return NULL;
}

const vox_algo_info *vox_operator_find_cudnn(const vox_operator *op, int cudnn_enum) {
    for (size_t i = 0; op && i < op->count; i++)
        if (op->variants[i].has_cudnn_enum && op->variants[i].cudnn_enum == cudnn_enum)
            return &op->variants[i].info;
    return NULL;
}

vox_status vox_operator_choose(const vox_operator *op, const vox_algo_info **chosen) {
    if (!op || !chosen) return vox_null_argument(op ? "chosen" : "op");
    *chosen = op->failure ? NULL : &op->chosen;
    return op->failure ? vox_fail(VOX_NO_ALGORITHM, "%s", op->failure) : VOX_OK;
}
