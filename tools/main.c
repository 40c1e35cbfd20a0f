/* The voxdnn command: lists, times, checks and compiles the algorithms of some problems. */
#include <stdio.h>
#include <stdlib.h>

#include "command.h"

int vox_exit_code(vox_status status) {
    if (status == VOX_BAD_ARGUMENT || status == VOX_IO_ERROR) return BAD_INPUT;
    return status ? FAILED : SUCCEEDED;
}

static void print_info(const settings *s, vox_handle *handle) {
    const size_t size = vox_handle_describe(handle, NULL, 0) + 1;
    char *lines = vox_needed(malloc(size));
    vox_handle_describe(handle, lines, size);
    if (s->json)
        vox_print_info_json(lines);
    else
        vox_print_lines(lines);
    free(lines);
}

static void report_failures(const job *j) {
    if (j->failure) vox_complain("%s: %s", j->text, j->failure);
    for (size_t i = 0; i < j->count; i++) {
        const candidate *c = &j->candidates[i];
        if (c->failure) vox_complain("%s: %s: %s", j->text, c->info->policy, c->failure);
    }
}

static int run_jobs(const settings *s, vox_handle *handle) {
    const bool runs = s->verb == PROFILE || s->verb == BENCH || s->verb == CHECK;
    if (runs && vox_handle_device(handle)->described) {
        vox_complain("%s is only described: use it with algos or warm", s->device);
        return BAD_INPUT;
    }
    job_list list = {0};
    int exit_code = vox_read_jobs(s, &list);
    for (size_t i = 0; i < list.count; i++) vox_list_candidates(s, handle, &list.jobs[i]);
    vox_compile_candidates(s, handle, &list);
    for (size_t i = 0; i < list.count; i++) {
        job *j = &list.jobs[i];
        vox_show_progress("problem", i + 1, list.count);
        if (runs) vox_run_candidates(s, handle, j);
        if (s->save) vox_save_tuning(s, handle, j);
        vox_show_progress(NULL, 0, 0);
        if (s->json)
            vox_print_json(s, j);
        else
            vox_print_text(s, j);
        fflush(stdout);
        report_failures(j);
        if (j->exit_code > exit_code) exit_code = j->exit_code;
        vox_free_job(j);
    }
    free(list.jobs);
    return exit_code;
}

int main(int argc, char **argv) {
    const settings s = vox_read_arguments(argc, argv);
    if (s.verb == TUNING) return vox_tuning_command(s.source_count, s.sources);
    vox_handle *handle = NULL;
    int exit_code = vox_exit_code(vox_handle_create(s.device, &handle));
    if (exit_code)
        vox_complain("%s", vox_last_error());
    else if (s.verb == INFO)
        print_info(&s, handle);
    else
        exit_code = run_jobs(&s, handle);
    if (handle) vox_handle_destroy(handle);
    free((void *)s.sets);
    if (fflush(stdout) || ferror(stdout)) {
        vox_complain("cannot write the output");
        return FAILED;
    }
    return exit_code;
}
