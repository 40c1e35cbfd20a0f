/* What each result of an arena's problem should be, and how far from that it may lie. */
#ifndef VOX_TEST_SUPPORT_EXPECT_H
#define VOX_TEST_SUPPORT_EXPECT_H

#include "support/arena.h"

typedef struct vox_expected {
    double value;     /* unrounded, from the f64 reference; or rounded, from the CPU's pick */
    double magnitude; /* of all that was added to make it */
    double argument;  /* bounds what went into the activation */
    enum { FROM_NOWHERE, FROM_CPU_PICK, FROM_REFERENCE } source;
} vox_expected;

typedef struct vox_expectation {
    vox_data data;
    vox_expected *results;
    double terms, largest_magnitude, largest_argument;
} vox_expectation;

/* Where the reference would take too long, it gives a sample of the results, the first and last
 * included, and the CPU's default algorithm gives the rest. */
vox_expectation vox_expect(const vox_arena *arena, vox_data data, uint64_t seed);

/* True if the results are right for an algorithm with these attributes. If not, fails with
 * vox_fail, naming the first that is wrong. */
bool vox_results_agree(const vox_arena *arena, const vox_expectation *expectation,
                       const double *results, uint32_t attributes);

#endif
