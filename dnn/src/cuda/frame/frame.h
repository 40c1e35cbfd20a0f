/* The frame under the kernel families. It checks what the GPU offers, has a family list and cost
 * its choices, offers the best, and compiles and launches the one that is taken. See
 * docs/kernels.md. */
#ifndef VOX_CUDA_FRAME_FRAME_H
#define VOX_CUDA_FRAME_FRAME_H

#include "cuda/frame/cost.h"
#include "cuda/frame/program.h"
#include "cuda/frame/shortlist.h"

/* One search of a family's choices. */
typedef struct vox_offers {
    const vox_device *device;
    const vox_problem *problem;
    int pieces; /* 1, or where f32 is split: 3 for its full precision, and 2 for less */
    int count;  /* of the variants offered so far */
    const struct vox_family *family;
    vox_query *query;
    /* Beside the cheapest of all, the cheapest plain one is offered: the family's answer to a
     * caller who allows no workspace, say. */
    vox_shortlist best, plain;
} vox_offers;

typedef struct vox_family {
    vox_algorithm algorithm; /* VOX_FAMILY sets this and the two sizes */
    size_t choice_size, argument_size;
    uint32_t needs;          /* vox_gpu_feature bits */
    bool splits_f32;         /* into bf16 pieces, for tensor cores; it then takes no f64 */
    bool needs_zero_padding; /* in the data gradient */
    int shortlisted;         /* how many of the cheapest choices are offered; 0: all, in order */
    const char *misfit;      /* the refusal if the search finds nothing */
    const vox_fitted *fitted;
    /* Optional. Refuses a problem that is not of its kind, or is past its limits, and says so. */
    bool (*refuses)(vox_query *query, const vox_problem *problem);
    /* Calls vox_propose for each promising choice that fits. */
    void (*search)(vox_offers *offers);
    /* Sets the name, workspace and packed size, and adds attributes other than VOX_REPRODUCIBLE
     * and VOX_REDUCED_PRECISION. For bench/fit, a family with fitted constants also sets the
     * seconds, without the search's leanings, and leaves alone a choice that does not fit. */
    void (*describe)(const vox_device *device, const vox_problem *problem, const int32_t *choice,
                     vox_variant *variant);
    void (*prepare)(const vox_device *device, const vox_problem *problem, const int32_t *choice,
                    vox_program *program);
} vox_family;

/* The size of a type, which does not compile if it is above `most`. */
#define VOX_SIZE_WITHIN(type, most) sizeof(char[sizeof(type) <= (most) ? (int)sizeof(type) : -1])

/* Defines the vox_family `symbol`. The last arguments initialise its other fields. */
#define VOX_FAMILY(symbol, its_name, its_passes, its_features, choice_type, argument_type, ...)    \
    extern const vox_family symbol;                                                                \
    static void offer_##symbol(vox_query *query, const vox_problem *problem) {                     \
        vox_family_offer(&(symbol), query, problem);                                               \
    }                                                                                              \
    static vox_status prepare_##symbol(vox_plan *plan, const vox_variant *variant, void *state) {  \
        return vox_family_prepare(&(symbol), plan, variant, state);                                \
    }                                                                                              \
    const vox_family symbol = {{sizeof(vox_algorithm), its_name, its_passes, its_features,         \
                                sizeof(vox_program), offer_##symbol, prepare_##symbol,             \
                                vox_program_pack, vox_program_run},                                \
                               VOX_SIZE_WITHIN(choice_type, VOX_CHOICE_BYTES),                     \
                               VOX_SIZE_WITHIN(argument_type, VOX_ARGUMENT_BYTES),                 \
                               __VA_ARGS__}

void vox_family_offer(const vox_family *family, vox_query *query, const vox_problem *problem);
vox_status vox_family_prepare(const vox_family *family, vox_plan *plan, const vox_variant *variant,
                              void *state);

/* The family of an algorithm or of a handle's copy of it, or NULL. backend.c defines this. */
const vox_family *vox_family_of(const vox_algorithm *algorithm);

/* For `search`. An infinite time is ignored. */
void vox_propose(vox_offers *offers, const void *choice, double seconds, bool plain);

/* For `describe`. */
void vox_name_variant(vox_variant *variant, const char *format, ...) VOX_PRINTF(2, 3);

#endif
