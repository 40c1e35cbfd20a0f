#include "cuda/frame/frame.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void vox_name_variant(vox_variant *variant, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(variant->name, sizeof variant->name, format, arguments);
    va_end(arguments);
}

static vox_variant variant_of(const vox_offers *offers, const void *choice, double seconds) {
    const vox_family *family = offers->family;
    vox_variant variant = {.attributes = VOX_REPRODUCIBLE};
    if (offers->pieces == 2) variant.attributes |= VOX_REDUCED_PRECISION;
    memcpy(variant.choice, choice, family->choice_size);
    family->describe(offers->device, offers->problem, variant.choice, &variant);
    variant.seconds = seconds;
    return variant;
}

static void offer(vox_offers *offers, vox_variant variant) {
    vox_offer(offers->query, &variant);
    offers->count++;
}

void vox_propose(vox_offers *offers, const void *choice, double seconds, bool plain) {
    if (!isfinite(seconds)) return;
    if (plain) vox_shortlist_add(&offers->plain, choice, seconds);
    if (offers->best.length)
        vox_shortlist_add(&offers->best, choice, seconds);
    else
        offer(offers, variant_of(offers, choice, seconds));
}

static void search(const vox_family *family, vox_offers *offers, int pieces) {
    offers->pieces = pieces;
    offers->best = (vox_shortlist){family->shortlisted, family->choice_size};
    offers->plain = (vox_shortlist){1, family->choice_size};
    family->search(offers);
    const vox_shortlisted *best = offers->best.best, *cheapest_plain = offers->plain.best;
    bool owes_plain = offers->best.count && offers->plain.count;
    vox_variant plain = {0};
    if (owes_plain) plain = variant_of(offers, cheapest_plain->choice, cheapest_plain->seconds);
    for (int i = 0; i < offers->best.count; i++) {
        const vox_variant variant = variant_of(offers, best[i].choice, best[i].seconds);
        offer(offers, variant);
        if (strcmp(variant.name, plain.name) == 0) owes_plain = false;
    }
    if (owes_plain) offer(offers, plain);
}

void vox_family_offer(const vox_family *family, vox_query *query, const vox_problem *problem) {
    const vox_dtype dtype = vox_input_dtype(problem);
    const bool folds = problem->pass == VOX_BACKWARD_DATA &&
                       vox_problem_features(problem) & VOX_FEATURE_PADDING_MODES;
    if ((family->refuses && family->refuses(query, problem)) ||
        vox_cuda_refuses(query, family->needs) ||
        vox_refuses_unless(query, !family->splits_f32 || dtype != VOX_F64,
                           "needs f16, bf16 or f32") ||
        vox_refuses_unless(query, !family->needs_zero_padding || !folds,
                           "needs zero padding in the data gradient; fold takes the rest") ||
        vox_refuses_unless(query, !vox_tensor_is_empty(&problem->operand[VOX_X]),
                           "needs an x that is not empty"))
        return;
    vox_offers offers = {vox_query_device(query), problem, .family = family, .query = query};
    const bool splits = family->splits_f32 && dtype == VOX_F32;
    search(family, &offers, splits ? 3 : 1);
    if (splits && vox_query_wants(query, VOX_REDUCED_PRECISION)) search(family, &offers, 2);
    if (!offers.count && family->misfit) vox_refuse(query, "%s", family->misfit);
}

vox_status vox_family_prepare(const vox_family *family, vox_plan *plan, const vox_variant *variant,
                              void *state) {
    vox_program *program = state;
    program->argument_size = family->argument_size;
    family->prepare(vox_plan_device(plan), vox_plan_problem(plan), variant->choice, program);
    return vox_program_compile(plan, program);
}
