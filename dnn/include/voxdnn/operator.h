/* An operator is one pass of a convolution or a normalisation, as its problem says, with
 * the caller's limits. It lists its algorithm pack and runs the heuristic. It compiles nothing,
 * unless its strategy is to profile. */
#ifndef VOXDNN_OPERATOR_H
#define VOXDNN_OPERATOR_H

#include "voxdnn/handle.h"
#include "voxdnn/problem.h"

typedef enum vox_attribute {
    VOX_REPRODUCIBLE = 1,             /* the same bits on every run; required by default */
    VOX_NAIVE = 2,                    /* reference code; the last resort */
    VOX_USABLE_DEPEND_ON_SHAPE = 4,   /* may refuse when only batch or spatial sizes change */
    VOX_ACCURACY_DEPEND_ON_BATCH = 8, /* a sample's bits may depend on the batch round it */
    VOX_REDUCED_PRECISION = 16,       /* rounds operands or sums below f32; forbidden by default */
    /* A value can disturb outputs whose window misses it, or an Inf get lost. */
    VOX_NONLOCAL = 32,    /* forbidden by default */
    VOX_LONG_CHAINS = 64, /* adds so many f32 terms in turn that sums drift; forbidden by default */
} vox_attribute;

typedef enum vox_strategy {
    VOX_STRATEGY_DEFAULT,   /* VOXDNN_STRATEGY, else the heuristic */
    VOX_STRATEGY_HEURISTIC, /* the least estimated cost; times nothing */
    VOX_STRATEGY_PROFILE,   /* time and verify the candidates, and remember the result */
    VOX_STRATEGY_CACHED,    /* a remembered result, else the heuristic */
} vox_strategy;

#define VOX_NO_LIMIT SIZE_MAX

typedef struct vox_options {
    uint32_t struct_size;
    vox_strategy strategy;
    uint32_t require, forbid; /* vox_attribute bits; forcing an algorithm does not lift these */
    uint32_t allow;           /* bits whose default, required or forbidden, is lifted */
    /* Set by vox_options_default. Without it, as in zeroed options, a limit of 0 stands for none.
     */
    uint32_t zero_is_a_limit;
    size_t workspace_limit; /* bytes; VOXDNN_WORKSPACE_LIMIT can only lower it */
    /* NULL, or a list in VOXDNN_ALGO's form, which it overrides: "rolling[8x16]",
     * "group/cudnn_implicit_gemm,auto", "-cudnn_graph". */
    const char *policy;
    /* Nonzero: choose as for this batch size, so that all batch sizes share one choice and one
     * tuning record. Where that choice does not apply, the batch gets its own. */
    int64_t shared_batch;
    /* Nonzero: equal samples give equal bits in any batch, if shared_batch (here 1 by default) and
     * all else stay the same. The filter gradient, which sums over the batch, ignores it. */
    int32_t batch_invariant;
    /* Profiling starts no candidate after this many seconds. 0 stands for 10. */
    float profile_seconds;
} vox_options;

/* An algorithm's answer for one problem. The library owns it. */
typedef struct vox_algo_info {
    const char *name;
    const char *policy;  /* forces exactly this variant and its children; NULL if not available */
    const char *reason;  /* why it is not available or does not qualify; NULL if it qualifies */
    int available;       /* it applies to the problem */
    int qualifies;       /* it also meets the attribute masks and the workspace limit */
    uint32_t attributes; /* vox_attribute bits */
    size_t workspace;    /* bytes */
    double seconds;      /* the estimated cost */
} vox_algo_info;

typedef struct vox_operator vox_operator;

/* The default masks, no workspace limit and no policy. */
VOX_API vox_options vox_options_default(void);

/* Validates the problem and asks each algorithm about it. NULL options are the defaults. The
 * operator is immutable, and owns all that its queries return. */
VOX_API vox_status vox_operator_create(vox_handle *handle, const vox_problem *problem,
                                       const vox_options *options, vox_operator **op);

/* Releases an operator. NULL is ignored. */
VOX_API void vox_operator_destroy(vox_operator *op);

/* The pack's algorithm number `index` in its best variant, or NULL past the last. */
VOX_API const vox_algo_info *vox_operator_algo(const vox_operator *op, size_t index);

/* Variant number `index` of all that the pack's algorithms offer, or NULL past the last. */
VOX_API const vox_algo_info *vox_operator_variant(const vox_operator *op, size_t index);

/* The pack's algorithm of that name, or NULL. */
VOX_API const vox_algo_info *vox_operator_find(const vox_operator *op, const char *name);

/* The algorithm for a value of cudnnConvolutionFwdAlgo_t, cudnnConvolutionBwdDataAlgo_t or
 * cudnnConvolutionBwdFilterAlgo_t, by the operator's pass, or NULL. */
VOX_API const vox_algo_info *vox_operator_find_cudnn(const vox_operator *op, int cudnn_enum);

/* The pick. With VOX_NO_ALGORITHM the message gives each algorithm's reason and the least
 * workspace that would do. */
VOX_API vox_status vox_operator_choose(const vox_operator *op, const vox_algo_info **chosen);

/* The name of one attribute bit, such as "reproducible", or NULL. */
VOX_API const char *vox_attribute_name(uint32_t attribute);

/* Reads a comma-separated list of attribute names. */
VOX_API vox_status vox_attributes_parse(const char *text, uint32_t *attributes);

/* Reads a byte count such as "0", "4096" or "64MiB". */
VOX_API vox_status vox_bytes_parse(const char *text, size_t *bytes);

#endif
