#include <stdlib.h>

#include "support/test.h"

enum { ALL_SKIPPED = 77 }; /* CTest's SKIP_RETURN_CODE */

int main(void) {
    setenv("VOXDNN_UNTRIED", "1", 1); /* the tests are how kernels get tried */
    SRunner *runner = srunner_create(vox_test_suite());
    srunner_run_all(runner, CK_ENV);
    const int failed = srunner_ntests_failed(runner), run = srunner_ntests_run(runner);
    srunner_free(runner);
    if (!run) return ALL_SKIPPED;
    return failed != 0;
}
