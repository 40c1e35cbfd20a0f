#include "support/test.h"

enum { ALL_SKIPPED = 77 }; /* CTest's SKIP_RETURN_CODE */

int main(void) {
    SRunner *runner = srunner_create(vox_test_suite());
    srunner_run_all(runner, CK_ENV);
    const int failed = srunner_ntests_failed(runner), run = srunner_ntests_run(runner);
    srunner_free(runner);
    if (!run) return ALL_SKIPPED;
    return failed != 0;
}
