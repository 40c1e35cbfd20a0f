/* Problem strings. What parses must survive a round trip, and every algorithm must bear being
 * asked about it, however extreme its sizes. */
#include "fuzz.h"

static void ask(vox_handle *handle, const vox_problem *problem) {
    vox_operator *op;
    require(vox_operator_create(handle, problem, NULL, &op) == VOX_OK, "the pack answers");
    vox_operator_destroy(op);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static vox_handle *cpu, *gpu;
    char *text = text_of(data, size), first[VOX_PROBLEM_TEXT], second[VOX_PROBLEM_TEXT];
    vox_problem problem;
    if (vox_problem_parse(text, NULL, &problem) == VOX_OK) {
        require(vox_problem_format(&problem, first, sizeof first) < sizeof first, "it fits");
        require(vox_problem_parse(first, NULL, &problem) == VOX_OK, "its own spelling parses");
        vox_problem_format(&problem, second, sizeof second);
        require(strcmp(first, second) == 0, "it has one spelling");
        ask(handle_for(&cpu, "cpu"), &problem);
        ask(handle_for(&gpu, "sm_90"), &problem);
    }
    free(text);
    return 0;
}
