/* Decides which algorithms a verb tries on a problem, compiles them all, and runs them. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "command.h"

enum { MAX_THREADS = 64, DATA_SEED = 1 };

/* Reference code whose estimate is longer than this runs only if it is named or picked. */
static const double naive_seconds[] = {[VOX_DEVICE_CPU] = 0.5, [VOX_DEVICE_CUDA] = 0.01};

static void fail_job(job *j, vox_status status) {
    if (!j->failure) j->failure = vox_message("%s", vox_last_error());
    if (vox_exit_code(status) > j->exit_code) j->exit_code = vox_exit_code(status);
}

static candidate *add(job *j, const vox_algo_info *info) {
    j->candidates = vox_needed(realloc(j->candidates, (j->count + 1) * sizeof(candidate)));
    j->candidates[j->count] = (candidate){.info = info};
    return &j->candidates[j->count++];
}

static candidate *find(const job *j, const char *policy) {
    for (size_t i = 0; i < j->count; i++) {
        const char *own = j->candidates[i].info->policy;
        if (own && !strcmp(own, policy)) return &j->candidates[i];
    }
    return NULL;
}

/* True if the comma-separated list has the item `prefix` followed by `word`. */
static bool lists(const char *list, const char *prefix, const char *word) {
    char *copy = vox_message("%s", list ? list : ""), *item = vox_message("%s%s", prefix, word);
    bool found = false;
    for (char *rest = copy; rest;) found |= !strcasecmp(strsep(&rest, ", "), item);
    free(copy);
    free(item);
    return found;
}

/* True if --algo is absent, has "auto", or only excludes. */
static bool leaves_open(const char *list) {
    bool names_one = false;
    for (const char *at = list; at && *(at += strspn(at, ", ")); at += strcspn(at, ","))
        names_one |= *at != '-';
    return !names_one || lists(list, "", "auto");
}

static void add_pack(const settings *s, job *j) {
    const char *list = s->options.policy;
    const vox_algo_info *info;
    for (size_t i = 0; (info = vox_operator_algo(j->op, i)); i++) {
        const bool listed = leaves_open(list) || lists(list, "", info->name);
        if (s->verb != ALGOS && (!listed || lists(list, "-", info->name))) continue;
        const size_t before = j->count;
        const vox_algo_info *variant;
        for (size_t v = 0; s->variants && (variant = vox_operator_variant(j->op, v)); v++)
            if (!strcmp(variant->name, info->name)) add(j, variant);
        if (j->count == before) add(j, info);
    }
}

/* Adds the items of --algo that name a variant or children. Those that do not apply are left out.
 */
static void add_policies(const settings *s, vox_handle *handle, job *j) {
    char *copy = vox_message("%s", s->options.policy ? s->options.policy : "");
    for (char *rest = copy; rest;) {
        vox_options options = s->options;
        options.policy = strsep(&rest, ",");
        vox_operator *op = NULL;
        const vox_algo_info *info = NULL;
        if (strpbrk(options.policy, "[/") &&
            !vox_operator_create(handle, &j->problem, &options, &op) &&
            !vox_operator_choose(op, &info) && !find(j, info->policy))
            add(j, info)->owner = op;
        else
            vox_operator_destroy(op);
    }
    free(copy);
}

static const char *why_skipped(const settings *s, vox_handle *handle, const job *j,
                               const vox_algo_info *info) {
    if (j->chosen && !strcmp(j->chosen->policy, info->policy)) return NULL;
    if (info->workspace > s->options.workspace_limit) return "needs more workspace than the limit";
    if (info->attributes & s->options.forbid) return "has a forbidden attribute";
    if (~info->attributes & s->options.require) return "lacks a required attribute";
    if (info->attributes & VOX_NAIVE && !lists(s->options.policy, "", info->name) &&
        info->seconds > naive_seconds[vox_handle_device(handle)->kind])
        return "reference code on a large problem; name it in --algo to run it";
    return NULL;
}

void vox_list_candidates(const settings *s, vox_handle *handle, job *j) {
    vox_status status = vox_operator_create(handle, &j->problem, &s->options, &j->op);
    if (!status) status = vox_operator_choose(j->op, &j->chosen);
    if (status) {
        fail_job(j, status);
        j->chosen = NULL;
    }
    if (!j->op) return;
    if (s->verb != BENCH && (s->verb != WARM || s->variants)) {
        add_pack(s, j);
        add_policies(s, handle, j);
    }
    if (j->chosen && !find(j, j->chosen->policy)) add(j, j->chosen);
    for (size_t i = 0; i < j->count && s->verb != ALGOS; i++) {
        candidate *c = &j->candidates[i];
        if (!c->info->available) continue;
        const char *cause = why_skipped(s, handle, j, c->info);
        if (cause) c->skipped = vox_message("%s", cause);
        c->wanted = !cause;
    }
}

/* An algorithm that a limit from the environment or the device's memory rules out has not failed.
 */
static void note_failure(const job *j, candidate *c, vox_status status) {
    const bool excused = !c->info->qualifies || (status == VOX_OUT_OF_MEMORY && j->count > 1);
    const bool ruled_out = status == VOX_NO_ALGORITHM || status == VOX_OUT_OF_MEMORY;
    *(excused && ruled_out ? &c->skipped : &c->failure) = vox_message("%s", vox_last_error());
}

typedef struct compilation {
    const settings *settings;
    vox_handle *handle;
    struct task {
        job *job;
        candidate *candidate;
    } * tasks;
    size_t count;
    atomic_size_t next;
} compilation;

static void *compile_tasks(void *argument) {
    compilation *work = argument;
    for (size_t i; (i = work->next++) < work->count;) {
        const job *j = work->tasks[i].job;
        candidate *c = work->tasks[i].candidate;
        vox_options options = work->settings->options;
        options.policy = c->info->policy;
        vox_show_progress("compiling", i + 1, work->count);
        const vox_status status = vox_plan_create(work->handle, &j->problem, &options, &c->plan);
        if (status) note_failure(j, c, status);
    }
    return NULL;
}

void vox_compile_candidates(const settings *s, vox_handle *handle, const job_list *list) {
    compilation work = {.settings = s, .handle = handle};
    size_t most = 1;
    for (size_t i = 0; i < list->count; i++) most += list->jobs[i].count;
    work.tasks = vox_needed(calloc(most, sizeof *work.tasks));
    for (size_t i = 0; i < list->count; i++)
        for (size_t c = 0; c < list->jobs[i].count; c++)
            if (list->jobs[i].candidates[c].wanted)
                work.tasks[work.count++] =
                    (struct task){&list->jobs[i], &list->jobs[i].candidates[c]};
    cpu_set_t cores;
    const size_t wanted = sched_getaffinity(0, sizeof cores, &cores) ? 1 : CPU_COUNT(&cores);
    pthread_t threads[MAX_THREADS];
    size_t started = 0;
    while (started + 1 < wanted && started + 1 < work.count && started < MAX_THREADS &&
           !pthread_create(&threads[started], NULL, compile_tasks, &work))
        started++;
    compile_tasks(&work);
    while (started) pthread_join(threads[--started], NULL);
    for (size_t i = 0; i < work.count; i++)
        if (work.tasks[i].candidate->failure) work.tasks[i].job->exit_code = FAILED;
    free(work.tasks);
}

static void run_candidate(const settings *s, const job *j, vox_trial *trial, candidate *c) {
    vox_verdict verdict = {.struct_size = sizeof verdict};
    vox_status status = vox_trial_verify(trial, c->plan, &verdict);
    if (!status) c->verdict = verdict;
    if (!status && !verdict.passed)
        c->failure =
            vox_message("wrong result: error %.3g, bound %.3g", verdict.error, verdict.bound);
    else if (!status && s->verb != CHECK)
        status = vox_trial_time(trial, c->plan, s->packed ? VOX_TIME_PACKED : 0, &c->seconds);
    if (status) note_failure(j, c, status);
}

void vox_run_candidates(const settings *s, vox_handle *handle, job *j) {
    vox_trial *trial = NULL;
    for (size_t i = 0; i < j->count; i++) {
        candidate *c = &j->candidates[i];
        if (!c->plan) continue;
        const vox_status status =
            trial ? VOX_OK : vox_trial_create(handle, &j->problem, DATA_SEED, &trial);
        if (status) {
            fail_job(j, status);
            return;
        }
        run_candidate(s, j, trial, c);
        if (c->failure) j->exit_code = FAILED;
    }
    vox_trial_destroy(trial);
}

void vox_free_job(job *j) {
    for (size_t i = 0; i < j->count; i++) {
        vox_plan_destroy(j->candidates[i].plan);
        vox_operator_destroy(j->candidates[i].owner);
        free(j->candidates[i].skipped);
        free(j->candidates[i].failure);
    }
    vox_operator_destroy(j->op);
    free(j->candidates);
    free(j->failure);
    free(j->layer);
    free(j->text);
}
