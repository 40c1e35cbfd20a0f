/* The filter gradient as a product whose steps are output positions. A task owns a block of the
 * filter and a slice of the boxes of positions. The slices' sums are added in a fixed order, and
 * their number follows from the problem alone. */
#ifndef VOX_CPU_CONV_METHODS_FILTER_GRADIENT_H
#define VOX_CPU_CONV_METHODS_FILTER_GRADIENT_H

#include "cpu/frame/tiling.h"
#include "cpu/frame/window.h"

typedef struct vox_gradient {
    vox_geometry geometry;
    const vox_product_shape *shape;
    vox_tiling tiling;
    vox_window window;
    int64_t y_pitch;      /* from position to position in the tile of y */
    int64_t sum_elements; /* of one block; its bias gradient follows them */
    int64_t slices;
    int slots;
    struct {
        int64_t window, y, items, steps, sums, residual, totals, end;
    } scratch; /* offsets in bytes */
} vox_gradient;

/* Offers a variant for each vox_product_kind whose bit is set. */
void vox_offer_gradient(vox_query *query, const vox_problem *problem, unsigned kinds);

vox_status vox_prepare_gradient(vox_plan *plan, const vox_variant *variant, void *state);

vox_status vox_run_gradient(const vox_plan *plan, const void *state, const vox_buffers *buffers,
                            void *stream);

/* The table of an algorithm whose `offer` calls vox_offer_gradient. */
#define VOX_GRADIENT_ALGORITHM(word, feature_bits, own_offer)                                      \
    {                                                                                              \
        VOX_ALGORITHM(word, VOX_FILTER_PACK, feature_bits),                                        \
            .state_size = sizeof(vox_gradient), .offer = (own_offer),                              \
            .prepare = vox_prepare_gradient, .run = vox_run_gradient,                              \
    }

#endif
