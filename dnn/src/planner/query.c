#include "planner/query.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const size_t LARGEST_WORKSPACE = (size_t)1 << 58; /* so that sums of them cannot wrap */

vox_handle *vox_query_handle(const vox_query *query) {
    return query ? query->search->handle : NULL;
}

double vox_query_bound(const vox_query *query) {
    if (!query) return INFINITY;
    ((vox_query *)query)->rests_on_bound = true;
    return query->bound;
}

bool vox_query_wants(const vox_query *query, uint32_t attribute) {
    return !(query->unwanted & attribute);
}

bool vox_refuses_untried(vox_query *query) {
    if (vox_query_handle(query)->environment.admits_untried) return false;
    query->rests_on_bound = true; /* so that the answer is not remembered */
    return vox_refuses_unless(query, query->admits_untried,
                              "has not run on a GPU yet; force it by name or set VOXDNN_UNTRIED=1");
}

void vox_refuse(vox_query *query, const char *format, ...) {
    if (!query || !format || !query->explains) return;
    char reason[512];
    va_list arguments;
    va_start(arguments, format);
    if (vsnprintf(reason, sizeof reason, format, arguments) < 0) reason[0] = '\0';
    va_end(arguments);
    query->reason = vox_pool_copy(&query->search->pool, reason, strlen(reason) + 1);
}

/* NULL if the variant is sound. */
static const char *flaw_of(const vox_query *query, const vox_variant *variant) {
    if (!variant) return "it is NULL";
    if (!memchr(variant->name, '\0', sizeof variant->name)) return "its name is too long";
    if (!(variant->seconds >= 0) || !isfinite(variant->seconds) || !(variant->child_runs >= 0))
        return "its cost is not a time";
    if (variant->workspace > LARGEST_WORKSPACE || variant->packed_size > LARGEST_WORKSPACE)
        return "its workspace overflows";
    if (variant->packed_size && !query->algorithm->pack) return "it cannot pack its filter";
    if (variant->child_count < 0 || variant->child_count > VOX_MAX_CHILDREN)
        return "it has too many children";
    for (int i = 0; i < variant->child_count; i++)
        if (!variant->children || vox_problem_validate(&variant->children[i]))
            return variant->children ? vox_last_error() : "its children are missing";
    return NULL;
}

void vox_offer(vox_query *query, const vox_variant *variant) {
    if (!query) return;
    const char *flaw = flaw_of(query, variant);
    if (flaw) {
        vox_refuse(query, "offered a variant that is not valid: %s", flaw);
        return;
    }
    vox_pool *pool = &query->search->pool;
    const size_t count = (size_t)variant->child_count;
    vox_offered fresh = {*variant};
    fresh.variant.children =
        count ? vox_pool_copy(pool, variant->children, count * sizeof(vox_problem)) : NULL;
    fresh.variant.child_filter_offsets =
        count && variant->child_filter_offsets && !variant->packed_size
            ? vox_pool_copy(pool, variant->child_filter_offsets, count * sizeof(int64_t))
            : NULL;
    vox_offered *kept = vox_pool_copy(pool, &fresh, sizeof fresh);
    if (pool->failed) return;
    *(query->last ? &query->last->next : &query->first) = kept;
    query->last = kept;
}

void vox_ask(vox_query *query, const vox_problem *problem) {
    const vox_algorithm *algorithm = query->algorithm;
    const vox_operation *operation = vox_operation_of(problem);
    const uint32_t lacking = operation->features(problem) & ~algorithm->features;
    if (vox_is_degenerate(problem) && strcmp(algorithm->name, "naive") != 0)
        vox_refuse(query, "leaves empty tensors to naive");
    else if (vox_has_no_output(problem))
        vox_offer(query, &(vox_variant){.attributes = VOX_REPRODUCIBLE | VOX_NAIVE});
    else if (lacking)
        vox_refuse(query, "takes no %s", operation->feature_names[__builtin_ctz(lacking)]);
    else
        algorithm->offer(query, problem);
    if (!query->first && !query->reason) query->reason = "does not apply";
    query->is_answered = !query->rests_on_bound;
}

typedef struct vox_asked {
    struct vox_asked *next;
    uint32_t unwanted;
    unsigned char
        problem[sizeof(vox_problem)]; /* equal problems with unequal bytes only cost time */
    vox_query queries[VOX_MAX_ALGORITHMS];
} asked;

vox_query *vox_queries_on(vox_search *search, const vox_problem *problem, uint32_t unwanted) {
    for (asked *old = search->asked; old; old = old->next)
        if (old->unwanted == unwanted &&
            memcmp(old->problem, (const char *)problem, sizeof old->problem) == 0)
            return old->queries;
    asked *fresh = vox_pool_copy(&search->pool, NULL, sizeof *fresh);
    if (!fresh) return NULL;
    fresh->next = search->asked, fresh->unwanted = unwanted;
    memcpy(fresh->problem, problem, sizeof *problem);
    search->asked = fresh, search->asked_count++;
    return fresh->queries;
}
