/* Holds plans to the library's promises and to the attributes that they claim. */
#ifndef VOX_TEST_SUPPORT_EXAMINE_H
#define VOX_TEST_SUPPORT_EXAMINE_H

#include "support/test.h"

typedef struct vox_examinee {
    vox_plan *plan;
    char fault[512]; /* empty if it passed */
} vox_examinee;

/* Examines plans of one problem. Returns how many are faulty. */
int vox_examine(vox_handle *handle, vox_examinee *examinees, int count, uint64_t seed);

/* Options that force a policy, whatever its attributes. */
vox_options vox_forcing(const char *policy);

/* Fails the test unless the policy applies to the problem string and passes the examination. */
void vox_assert_right(vox_handle *handle, const char *problem, const char *policy);

#endif
