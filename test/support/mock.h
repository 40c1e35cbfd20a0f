/* A CPU handle whose pack holds made-up algorithms, so that tests of the planner do not depend on
 * the real ones. They compute with the reference, and "take" a fixed time.
 *
 *   policy         estimate  time  workspace  notes
 *   lean           40 ns     40    0
 *   roomy[small]   30        15    1000
 *   roomy[large]   20        25    5000       packs its filter
 *   roomy[rough]   5         5     0          reduced_precision
 *   racy           10        10    0          not reproducible
 *   batchy         25        35    0          accuracy_depend_on_batch; 1 ns from a batch of 4
 *   broken         50        1     0          gives wrong results
 *   sleepy         45        45    0          is asked last, and counts the times it could win
 *
 * All take one group, except naive. Of the wrappers there are group, turned and split. */
#ifndef VOX_TEST_SUPPORT_MOCK_H
#define VOX_TEST_SUPPORT_MOCK_H

#include "support/test.h"

#define DENSE "c=2,k=2,in=3x4x5,filter=2x2x2"
#define GROUPED "c=4,k=4,groups=2,in=3x4x5,filter=2x2x2"

extern struct vox_mock_counts { int timings, packs, sleepy_loads; } vox_mock_counts;

vox_handle *vox_mock_handle(void);

/* The pick's policy, or the error's message. Valid until the next call. */
const char *vox_pick(vox_handle *handle, const char *problem, vox_options options);

/* vox_options from designated initialisers, with no workspace limit unless LIMITED gives one. */
#define LIMITED(limit, ...)                                                                        \
    ((vox_options){.struct_size = sizeof(vox_options),                                             \
                   .zero_is_a_limit = 1,                                                           \
                   .workspace_limit = (limit),                                                     \
                   __VA_ARGS__})
#define OPTIONS(...) LIMITED(VOX_NO_LIMIT, __VA_ARGS__)

#define ASSERT_HOLDS(text, words)                                                                  \
    do {                                                                                           \
        const char *const whole = (text);                                                          \
        ck_assert_msg(strstr(whole, words), "\"%s\" is not in \"%.900s\"", words, whole);          \
    } while (0)

/* A fixture that points VOXDNN_CACHE_DIR at a new folder, and removes it afterwards. */
void vox_open_test_cache(void);
void vox_remove_test_cache(void);

#endif
