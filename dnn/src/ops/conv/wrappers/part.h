/* A wrapper's child works on parts of the wrapper's operands, in place. */
#ifndef VOX_OPS_CONV_WRAPPERS_PART_H
#define VOX_OPS_CONV_WRAPPERS_PART_H

#include "ops/conv/conv.h"

enum { VOX_PASSED_FEATURES = VOX_EXACT_FEATURES | VOX_FEATURE_MULTIPLIER };

/* What a wrapper adds to each run of a child. It makes the bare algorithm win a tie. */
#define VOX_WRAPPER_SECONDS 0.2e-6

/* The address of the element that lies `elements` after `data` in one of a problem's operands. */
static inline void *vox_element_after(const vox_problem *problem, vox_role role, void *data,
                                      int64_t elements) {
    const int64_t bytes = (int64_t)vox_dtype_size(problem->operand[role].dtype);
    return data && bytes ? (char *)data + elements * bytes : NULL;
}

/* Keeps `size` indices of an axis, starting from any multiple of `start`. */
static inline void vox_narrow_axis(vox_tensor *tensor, int axis, int64_t start, int64_t size) {
    if (tensor->dtype == VOX_ABSENT) return;
    tensor->alignment = vox_alignment_after(tensor, start * tensor->stride[axis]);
    tensor->size[axis] = size;
}

/* Offers to run the problem in pieces whose operands have about `most_elements` at most. The
 * algorithm needs vox_split's state size and functions. */
void vox_offer_pieces(vox_query *query, const vox_problem *problem, const char *name,
                      int64_t most_elements);
extern const vox_algorithm vox_split;

#endif
