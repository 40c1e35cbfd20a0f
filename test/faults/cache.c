/* The cache on disk is damaged, unwritable or contended. The work stores a tuning record, and on
 * the GPU kernels too. */
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "faults/faults.h"

static vox_status work(int device) {
    return vox_try_work(vox_test_devices[device], DENSE ",bias=yes",
                        OPTIONS(.strategy = VOX_STRATEGY_PROFILE, .policy = "naive"));
}

/* The caller frees it with globfree. */
static glob_t entries(void) {
    char pattern[256];
    snprintf(pattern, sizeof pattern, "%s/*/*", getenv("VOXDNN_CACHE_DIR"));
    glob_t found = {0};
    glob(pattern, 0, NULL, &found);
    return found;
}

static size_t entry_count(void) {
    glob_t found = entries();
    const size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

static bool has_record(void) {
    char *table;
    ASSERT_OK(vox_tuning_export(&table));
    const bool found = strstr(table, "\tnaive\t") != NULL;
    free(table);
    return found;
}

START_TEST(a_cache_that_cannot_be_written_costs_only_time) {
    vox_faults.disk = _i / 2 ? DISK_FULL : DISK_READ_ONLY;
    ASSERT_OK(work(_i % 2));
    ck_assert_int_gt(vox_faults.hits, 0);
    ck_assert_uint_eq(entry_count(), 0);
}
END_TEST

static void damage(const char *path, bool truncates) {
    const int file = open(path, O_RDWR);
    const off_t middle = lseek(file, 0, SEEK_END) / 2;
    char byte = 0;
    ck_assert(pread(file, &byte, 1, middle) == 1);
    byte ^= 1;
    ck_assert(truncates ? ftruncate(file, middle) == 0 : pwrite(file, &byte, 1, middle) == 1);
    close(file);
}

START_TEST(truncated_and_flipped_entries_are_replaced) {
    ASSERT_OK(work(_i % 2));
    glob_t found = entries();
    ck_assert_uint_gt(found.gl_pathc, _i % 2);
    for (size_t i = 0; i < found.gl_pathc; i++) damage(found.gl_pathv[i], _i / 2);
    globfree(&found);
    ck_assert(!has_record());
    ASSERT_OK(work(_i % 2));
    ck_assert(has_record());
}
END_TEST

static pid_t start_worker(int device, vox_disk disk) {
    const pid_t child = fork();
    ck_assert(child >= 0);
    if (child) return child;
    vox_faults.disk = disk;
    _exit(work(device));
}

static int outcome_of(pid_t child) {
    int status = -1;
    waitpid(child, &status, 0);
    return status;
}

START_TEST(a_writer_killed_halfway_leaves_nothing_that_counts) {
    const int status = outcome_of(start_worker(_i, DISK_KILLS_WRITER));
    ck_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    ck_assert(entry_count() == 1 && !has_record());
    ASSERT_OK(work(_i));
    ck_assert(has_record());
}
END_TEST

START_TEST(eight_processes_share_one_cache) {
    pid_t workers[8];
    for (int i = 0; i < COUNT(workers); i++) workers[i] = start_worker(_i, DISK_SOUND);
    for (int i = 0; i < COUNT(workers); i++) ck_assert_int_eq(outcome_of(workers[i]), 0);
    ck_assert(has_record());
    vox_faults.disk = DISK_READ_ONLY;
    ASSERT_OK(work(_i));
    ck_assert_msg(!vox_faults.hits, "an entry was missing or damaged, and had to be made again");
}
END_TEST

START_TEST(a_cache_that_others_can_write_is_left_alone) {
    const char *folder = getenv("VOXDNN_CACHE_DIR");
    ck_assert(folder && !chmod(folder, 0777));
    ASSERT_OK(work(_i));
    ck_assert_uint_eq(entry_count(), 0);
}
END_TEST

void vox_add_cache_faults(vox_test_cases cases) {
    vox_add_faults(cases, a_cache_that_cannot_be_written_costs_only_time, 2);
    vox_add_faults(cases, truncated_and_flipped_entries_are_replaced, 2);
    vox_add_faults(cases, a_writer_killed_halfway_leaves_nothing_that_counts, 1);
    vox_add_faults(cases, eight_processes_share_one_cache, 1);
    vox_add_faults(cases, a_cache_that_others_can_write_is_left_alone, 1);
}
