/* Cutting a problem into boxes that fit a core's cache. The cut depends on the problem and the
 * kind of processor, and never on the number of threads or cores. */
#ifndef VOX_CPU_FRAME_TILING_H
#define VOX_CPU_FRAME_TILING_H

#include "cpu/frame/geometry.h"

/* What one way of cutting would take. */
typedef struct vox_estimate {
    double cycles;         /* of all tasks together */
    double tasks;          /* that can run at once */
    int64_t scratch_bytes; /* for each running task */
    int64_t cached_bytes;  /* that a task should keep in its core's cache */
    int64_t shared_bytes;  /* further workspace */
} vox_estimate;

typedef struct vox_tiling {
    int64_t size[VOX_DIMS]; /* of a whole box */
    int64_t unit[VOX_DIMS]; /* which a size is a multiple of, unless it takes the whole dimension */
    /* A box takes several groups only with all their filters and channels, unless those are held
     * to one each. */
    int64_t most[VOX_DIMS];
} vox_tiling;

/* Estimates the cut whose sizes are now in the tiling that `candidate` holds. */
typedef vox_estimate vox_estimator(void *candidate);

/* Units of 1, and the largest sizes that any box may have. */
vox_tiling vox_tiling_default(void);

/* Sets the sizes, from the units and limits. Notes them in the variant, and returns their estimate.
 */
vox_estimate vox_choose_tiling(const vox_geometry *geometry, vox_tiling *tiling,
                               vox_estimator *estimate, void *candidate, vox_variant *variant);

/* The boxes along dimensions `first` to `last`. */
int64_t vox_box_count(const vox_geometry *geometry, const vox_tiling *tiling, int first, int last);

/* Sets those dimensions of a box from its number among them. */
void vox_place_box(const vox_geometry *geometry, const vox_tiling *tiling, int first, int last,
                   int64_t number, vox_box *box);

/* Sets aside bytes at the end of a task's scratch memory, and returns their offset. */
int64_t vox_reserve(int64_t *scratch_bytes, int64_t bytes);

/* What a variant's choice[] holds after the box's sizes. */
enum { VOX_CHOICE_SLOTS = VOX_DIMS, VOX_CHOICE_METHOD };

/* Fills in what an algorithm knows of one of its variants, and returns vox_choose_tiling's result.
 */
typedef vox_estimate vox_describer(const vox_geometry *geometry, const void *table, int number,
                                   vox_variant *variant);

/* Offers the variants whose bit is set in `mask`, with their workspace, cost and slots filled in,
 * but for any whose box would take too much memory. Then offers the cheapest again with workspace
 * for one thread, or refuses if there was none. */
void vox_offer_tiled(vox_query *query, const vox_geometry *geometry, vox_describer *describe,
                     const void *table, unsigned mask);

/* Sets the sizes that vox_choose_tiling noted, and returns the slots. */
int vox_recall_tiling(vox_tiling *tiling, const vox_variant *variant);

/* The cycles of one call to a product. */
double vox_product_cycles(const vox_product_shape *shape, int64_t items, int64_t steps);

/* The filters, or groups, in one step of a shape's packed operand. */
int64_t vox_panel_width(const vox_kernels *kernels, const vox_product_shape *shape);

/* The shape of that kind that is quickest for `filters` filters and about `items` items. */
const vox_product_shape *vox_choose_shape(const vox_kernels *kernels, vox_product_kind kind,
                                          int64_t filters, int64_t items);

#endif
