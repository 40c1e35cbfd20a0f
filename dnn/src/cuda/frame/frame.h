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
    /* The estimate, without the search's leanings. INFINITY if the choice does not fit. */
    double (*seconds)(const vox_device *device, const vox_problem *problem, const int32_t *choice);
    /* Sets the name, workspace and packed size, and adds attributes other than VOX_REPRODUCIBLE
     * and VOX_REDUCED_PRECISION. */
    void (*describe)(const vox_device *device, const vox_problem *problem, const int32_t *choice,
                     vox_variant *variant);
    void (*prepare)(const vox_device *device, const vox_problem *problem, const int32_t *choice,
                    vox_program *program);
} vox_family;

/* The size of a type, which does not compile if it is above `most`. */
#define VOX_SIZE_WITHIN(type, most) sizeof(char[sizeof(type) <= (most) ? (int)sizeof(type) : -1])

#define VOX_FAMILY(its_name, its_passes, its_features, choice_type, argument_type)                 \
    .algorithm = {sizeof(vox_algorithm),                                                           \
                  .name = (its_name),                                                              \
                  .passes = (its_passes),                                                          \
                  .features = (its_features),                                                      \
                  .state_size = sizeof(vox_program),                                               \
                  .offer = vox_family_offer,                                                       \
                  .prepare = vox_family_prepare,                                                   \
                  .pack = vox_program_pack,                                                        \
                  .run = vox_program_run},                                                         \
    .choice_size = VOX_SIZE_WITHIN(choice_type, VOX_CHOICE_BYTES),                                 \
    .argument_size = VOX_SIZE_WITHIN(argument_type, VOX_ARGUMENT_BYTES)

void vox_family_offer(vox_query *query, const vox_problem *problem);
vox_status vox_family_prepare(vox_plan *plan, const vox_variant *variant, void *state);

/* NULL if the algorithm does not stand on the frame. */
static inline const vox_family *vox_family_of(const vox_algorithm *algorithm) {
    return algorithm->offer == vox_family_offer ? (const vox_family *)algorithm : NULL;
}

/* For `refuses`: unless `holds`, refuses the query with these words and returns true. */
bool vox_refuses_unless(vox_query *query, bool holds, const char *format, ...) VOX_PRINTF(3, 4);

/* For `search`. An infinite time is ignored. */
void vox_propose(vox_offers *offers, const void *choice, double seconds, bool plain);

/* For `describe`. */
void vox_name_variant(vox_variant *variant, const char *format, ...) VOX_PRINTF(2, 3);

#endif
