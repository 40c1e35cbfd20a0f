/* The command's reader of problem files. */
#include <sys/mman.h>
#include <unistd.h>

#include "command.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const int file = memfd_create("problems", 0);
    require(file >= 0 && write(file, data, size) == (ssize_t)size, "the file is written");
    char path[32], *sources[] = {path};
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    const settings s = {
        .sets = (const char *[]){NULL}, .set_count = 1, .sources = sources, .source_count = 1};
    job_list list = {0};
    const int exit_code = vox_read_jobs(&s, &list);
    require(exit_code || list.count, "it reads a problem or complains");
    for (size_t i = 0; i < list.count; i++) {
        require(vox_problem_validate(&list.jobs[i].problem) == VOX_OK, "each problem is valid");
        free(list.jobs[i].layer);
        free(list.jobs[i].text);
    }
    free(list.jobs);
    close(file);
    return 0;
}
