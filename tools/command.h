/* What the parts of the voxdnn command share. It uses the public API alone. */
#ifndef VOX_TOOLS_COMMAND_H
#define VOX_TOOLS_COMMAND_H

#include <stdbool.h>

#include "voxdnn/multiplier.h"
#include "voxdnn/voxdnn.h"

/* Exit codes. The largest that any problem earns is the command's. */
enum { SUCCEEDED, FAILED, BAD_INPUT };

typedef enum verb { ALGOS, PROFILE, BENCH, CHECK, WARM, INFO, TUNING } verb;

typedef struct settings {
    verb verb;
    const char *device, *only;
    const vox_multiplier *multiplier;
    vox_options options;
    const char **sets; /* each --set; one NULL if there is none */
    int set_count;
    char **sources; /* problem strings and file names */
    int source_count;
    bool json, variants, all, packed, save;
} settings;

/* An algorithm or variant, and what became of it. */
typedef struct candidate {
    const vox_algo_info *info;
    vox_operator *owner; /* of `info`, if that is not the job's operator */
    bool wanted;         /* to be compiled, and run if the verb runs anything */
    vox_plan *plan;
    vox_verdict verdict; /* struct_size is 0 until it has run */
    double seconds;      /* 0 until it has been timed */
    char *skipped;       /* why an available one was not run, or NULL */
    char *failure;       /* what went wrong, or NULL */
} candidate;

typedef struct job {
    char *layer; /* NULL if the problem has no name */
    char *text;
    vox_problem problem;
    vox_operator *op;
    const vox_algo_info *chosen;
    char *failure; /* why there is no operator, no pick or no data; or NULL */
    int exit_code;
    candidate *candidates;
    size_t count;
} job;

typedef struct job_list {
    job *jobs;
    size_t count;
} job_list;

/* main.c */
int vox_exit_code(vox_status status);

/* message.c. These end the command if memory runs out, and print control characters as text. */
void *vox_needed(void *memory);
char *vox_message(const char *format, ...) VOX_PRINTF(1, 2);
void vox_print_name(const char *name, int width);
void vox_print_lines(const char *lines);
void vox_complain(const char *format, ...) VOX_PRINTF(1, 2); /* a line on standard error */

/* arguments.c. Ends the command on bad arguments, --help and --version. */
settings vox_read_arguments(int argc, char **argv);

/* problem_file.c. Every source's problems under each --set. Reports and leaves out bad ones. */
int vox_read_jobs(const settings *s, job_list *list);

/* candidates.c */
void vox_list_candidates(const settings *s, vox_handle *handle, job *j);
void vox_compile_candidates(const settings *s, vox_handle *handle, const job_list *list);
void vox_run_candidates(const settings *s, vox_handle *handle, job *j);
void vox_free_job(job *j);

/* tuning.c */
int vox_tuning_command(int count, char *const *words);
void vox_save_tuning(const settings *s, vox_handle *handle, job *j);

/* report_text.c and report_json.c */
void vox_print_text(const settings *s, job *j);
void vox_print_json(const settings *s, const job *j);
void vox_print_info_json(const char *lines);

/* Replaces the line of progress on a terminal's standard error. A total of 0 clears it. */
void vox_show_progress(const char *doing, size_t done, size_t total);

#endif
