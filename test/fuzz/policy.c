/* Policies, attribute lists and byte counts. The policy of a pick must force that same pick. */
#include "fuzz.h"

static vox_operator *operator_for(const char *policy) {
    static vox_handle *cpu;
    vox_problem problem;
    vox_problem_parse("n=2,c=8,k=8,groups=2,in=5x6x7,filter=3x3x3,stride=1x1x2,pass=bwd_data", NULL,
                      &problem);
    vox_options options = vox_options_default();
    options.policy = policy;
    vox_operator *op = NULL;
    vox_operator_create(handle_for(&cpu, "cpu"), &problem, &options, &op);
    return op;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = text_of(data, size);
    vox_attributes_parse(text, &(uint32_t){0});
    vox_bytes_parse(text, &(size_t){0});
    vox_operator *op = operator_for(text);
    const vox_algo_info *chosen, *again;
    if (op && vox_operator_choose(op, &chosen) == VOX_OK) {
        vox_operator *forced = operator_for(chosen->policy);
        require(vox_operator_choose(forced, &again) == VOX_OK &&
                    strcmp(chosen->policy, again->policy) == 0,
                "a pick's policy forces it");
        vox_operator_destroy(forced);
    }
    vox_operator_destroy(op);
    free(text);
    return 0;
}
