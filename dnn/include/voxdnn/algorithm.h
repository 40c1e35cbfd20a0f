/* Writing an algorithm. The library's own algorithms use this same interface. */
#ifndef VOXDNN_ALGORITHM_H
#define VOXDNN_ALGORITHM_H

#include "voxdnn/plan.h"

/* What a problem may ask for beyond a plain convolution. The planner keeps a problem away from any
 * algorithm that does not list all of its features, so a later feature is never ignored. */
typedef enum vox_feature {
    VOX_FEATURE_EPILOGUE = 1,      /* scale, bias, residual or activation */
    VOX_FEATURE_BIAS_GRADIENT = 2, /* VOX_BIAS in the filter gradient */
    VOX_FEATURE_PADDING_MODES = 4, /* padding other than zeros */
    VOX_FEATURE_FRAMES = 8,
    VOX_FEATURE_F32_OUTPUT = 16, /* from 16-bit inputs */
    VOX_FEATURE_FILTER_GROUP_STRIDE = 32,
    VOX_FEATURE_MULTIPLIER = 64,
} vox_feature;

enum { VOX_MAX_CHILDREN = 64 };

/* One way in which an algorithm can solve a problem. For a wrapper the figures are its own share,
 * and the planner adds the children's. */
typedef struct vox_variant {
    char name[32];       /* the "8x16" of "rolling[8x16]": letters, digits and '_'; may be empty */
    uint32_t attributes; /* vox_attribute bits */
    size_t workspace;    /* bytes, without the packed filter */
    size_t packed_size;  /* bytes that `pack` writes; 0 if this variant needs no packing */
    double seconds;      /* estimated, packing included */
    int32_t choice[12];  /* the algorithm's own notes to its `prepare` */
    int child_count;
    const vox_problem *children; /* copied by vox_offer */
    double child_runs;           /* how often each child runs; 0 means once */
    /* Optional, for a wrapper that packs nothing itself: the bytes from its filter to each child's,
     * in every run. A caller can then pack the children's filters beforehand. */
    const int64_t *child_filter_offsets;
} vox_variant;

typedef struct vox_query vox_query;

typedef struct vox_algorithm {
    uint32_t struct_size;
    const char *name;  /* lower-case letters, digits and '_'; unique in each pass's pack */
    uint32_t passes;   /* bit 1 << pass for each pack it belongs to */
    uint32_t features; /* vox_feature bits */
    size_t state_size; /* bytes that each plan keeps for it: zeroed, and aligned to 128 */
    /* Calls vox_offer for each variant, or vox_refuse. The problem is valid and not empty. */
    void (*offer)(vox_query *query, const vox_problem *problem);
    /* Optional. Settles and compiles all that `run` needs. The children's plans exist already. */
    vox_status (*prepare)(vox_plan *plan, const vox_variant *variant, void *state);
    /* Optional. Writes packed_size bytes from the filter. */
    vox_status (*pack)(const vox_plan *plan, const void *state, const void *filter, void *packed,
                       void *stream);
    /* The buffers have been checked, and packed_filter is set if the variant has one. The
     * algorithm's own workspace starts at buffers->workspace. */
    vox_status (*run)(const vox_plan *plan, const void *state, const vox_buffers *buffers,
                      void *stream);
    /* Optional. Frees what `prepare` made, also after `prepare` failed. */
    void (*release)(void *state);
    /* Optional. For an algorithm that stands for a cuDNN enum: its value in each pass. */
    const int *cudnn_enums;
    /* Nonzero if `offer` is slow. It is then asked last, when vox_query_bound is at its lowest. */
    int asked_last;
    /* Nonzero for a wrapper that lets more algorithms apply, but makes none faster. Those that take
     * the problem itself are then not asked about its children, unless they are forced. */
    int only_widens;
} vox_algorithm;

/* Adds an algorithm to the handle's packs. The table must outlive the handle and its plans. */
VOX_API vox_status vox_register_algorithm(vox_handle *handle, const vox_algorithm *algorithm);

/* The handle that is asking. */
VOX_API vox_handle *vox_query_handle(const vox_query *query);

/* The seconds that a variant must beat to matter, so that `offer` can refuse before doing slow
 * work. Infinite if nothing qualifies yet, or if the caller wants every algorithm's answer. */
VOX_API double vox_query_bound(const vox_query *query);

/* Offers a variant. The planner chooses its children under the caller's limits. A wrapper is
 * never asked about its own descendants, and wrappers nest at most four deep. */
VOX_API void vox_offer(vox_query *query, const vox_variant *variant);

/* Says why the algorithm does not apply, in words that tell the user what to change. */
VOX_API void vox_refuse(vox_query *query, const char *format, ...) VOX_PRINTF(2, 3);

/* The plan's handle. */
VOX_API vox_handle *vox_plan_handle(const vox_plan *plan);

/* Runs child number `index` on `operand`, by role. `buffers` are those that the wrapper's `run`
 * was given: the child gets the workspace that follows the wrapper's own. */
VOX_API vox_status vox_run_child(const vox_plan *plan, int index, void *const operand[VOX_ROLES],
                                 const vox_buffers *buffers, void *stream);

#endif
