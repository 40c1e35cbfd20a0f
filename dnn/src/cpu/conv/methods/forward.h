/* The frame that all tuned forward algorithms share. A task takes one box of outputs. For each
 * chunk of input channels it loads the window and has a method add to a tile of sums. It then
 * applies the epilogue to the tile and stores it. */
#ifndef VOX_CPU_CONV_METHODS_FORWARD_H
#define VOX_CPU_CONV_METHODS_FORWARD_H

#include "cpu/frame/lookahead.h"
#include "cpu/frame/tiling.h"
#include "cpu/frame/totals.h"

/* A tile of sums, which the epilogue sees as rows of whole vectors. */
typedef struct vox_sums {
    vox_tile tile;
    int64_t rows, columns, row_pitch;
    bool channels_last;
} vox_sums;

/* The scratch memory of Winograd's guard, which starts with two windows of measures. */
typedef struct vox_guard_layout {
    vox_window measures, window;
    int64_t places, items, sum_items, steps, weights, data, earlier_sums, end; /* in bytes */
} vox_guard_layout;

typedef struct vox_method vox_method;

typedef struct vox_forward {
    vox_geometry geometry;
    const vox_method *method;
    int option;          /* the method's own */
    bool packs_in_tasks; /* each chunk packs its part of the filter, and there is no packed copy */

    /* From the method's `begin`. */
    vox_tiling tiling;
    const vox_product_shape *shape;
    int panel_dim;               /* VOX_FILTER, or VOX_GROUP */
    int64_t panel_width;         /* how many of those lie side by side in the packed filter */
    bool writes_y;               /* the sums are y itself */
    bool packs_chunks;           /* `pack` needs a whole chunk of channels at a time */
    int64_t points, direct_taps; /* Winograd's: each point of a panel has that many taps */
    uint32_t attributes;
    char name_suffix[4];

    /* From the method's `lay_out`. */
    vox_window window;
    int64_t window_slack; /* reals past its end that lanes of no use may read */
    int64_t spare_bytes;  /* the method's own scratch memory */
    int64_t parts;        /* the most that one chunk takes from the task's totals */
    vox_guard_layout guard;

    int64_t pauses; /* the times that the kernels look ahead in one chunk */

    /* From the method's `prepare`. Freed with the plan. */
    void *table;

    int64_t panel_elements;
    int slots;
    struct {
        int64_t window, sums, residual, scale, bias, spare, packed, lookahead, totals, guard, end;
    } scratch; /* offsets in bytes */
} vox_forward;

typedef struct vox_task {
    const vox_forward *plan;
    const vox_operands *operands;
    vox_box box;        /* with the current chunk of channels */
    const void *packed; /* the whole filter, or the box's part */
    void *window, *spare;
    char *guard;
    vox_sums sums;
    vox_totals totals;
    vox_lookahead *lookahead;
} vox_task;

struct vox_method {
    void (*begin)(vox_forward *plan);
    /* For the tiling's current sizes. Returns the cycles of one call to `compute`. */
    double (*lay_out)(vox_forward *plan);
    /* The sums of a box of that size. */
    vox_sums (*sums)(const vox_forward *plan, const int64_t size[VOX_DIMS]);
    /* Optional. Returns false if there is no memory. */
    bool (*prepare)(vox_forward *plan);
    /* Loads the task's window and adds its part to the sums, which the first chunk overwrites. */
    void (*compute)(vox_task *task);
    /* The reals in a panel of that many channels. */
    int64_t (*panel_elements)(const vox_forward *plan, int64_t channels);
    /* Packs a box of one panel's filters, from the panel's channel number `channel` on. */
    void (*pack)(const vox_forward *plan, const vox_operands *operands, const vox_box *box,
                 void *panel, int64_t channel);
};

/* A method and an option for it. */
typedef struct vox_candidate {
    const char *name;
    const vox_method *method;
    int option;
    bool packs_in_tasks;
} vox_candidate;

/* Offers those of an algorithm's candidates whose bit is set in `mask`. They must be static. */
void vox_offer_forward(vox_query *query, const vox_geometry *geometry,
                       const vox_candidate *candidates, unsigned mask);

vox_status vox_prepare_forward(vox_plan *plan, const vox_variant *variant, void *state);

vox_status vox_pack_forward(const vox_plan *plan, const void *state, const void *filter,
                            void *packed, void *stream);

vox_status vox_run_forward(const vox_plan *plan, const void *state, const vox_buffers *buffers,
                           void *stream);

void vox_release_forward(void *state);

/* The table of an algorithm whose `offer` calls vox_offer_forward. */
#define VOX_FORWARD_ALGORITHM(word, feature_bits, own_offer)                                       \
    {                                                                                              \
        VOX_ALGORITHM(word, VOX_FORWARD_PACK, feature_bits),                                       \
            .state_size = sizeof(vox_forward), .offer = (own_offer),                               \
            .prepare = vox_prepare_forward, .pack = vox_pack_forward, .run = vox_run_forward,      \
            .release = vox_release_forward,                                                        \
    }

/* True if sums need no more work before they are y. */
bool vox_can_write_y(const vox_geometry *geometry);

/* The groups, filters and channels that are packed together. */
static inline const int64_t *vox_packed_sizes(const vox_forward *plan) {
    return plan->packs_in_tasks ? plan->tiling.size : plan->geometry.size;
}

/* Where the task's chunk of channels starts in its panels. */
static inline int64_t vox_channel_in_panel(const vox_task *task) {
    return task->plan->packs_in_tasks ? 0 : task->box.first[VOX_CHANNEL];
}

/* The panel that starts at that group and filter of the task's box. */
const void *vox_panel_at(const vox_task *task, int64_t group, int64_t filter);

/* `offset` reals on, if the packed filter is too large to stay in the cache; else NULL. */
const void *vox_worth_prefetching(const vox_forward *plan, const void *packed, int64_t offset);

/* A method's last members, for panels that are [channel][tap][panel_width]. */
#define VOX_PLAIN_PANELS vox_plain_panel_elements, vox_pack_plain
int64_t vox_plain_panel_elements(const vox_forward *plan, int64_t channels);
void vox_pack_plain(const vox_forward *plan, const vox_operands *operands, const vox_box *box,
                    void *panel, int64_t channel);

/* Sums with the channels last, and room for the positions to be rounded up by `extra`. */
vox_sums vox_interleaved_sums(const vox_forward *plan, const int64_t size[VOX_DIMS], int64_t extra);

/* Sums with a row for each channel, which holds `columns` at those pitches and `extra` more. */
vox_sums vox_planar_sums(const vox_forward *plan, const int64_t size[VOX_DIMS],
                         const int64_t pitch[VOX_AXES], int64_t columns, int64_t extra);

/* Products with a vector of filters for each output position, or a vector of positions for each
 * filter. The former's option is true to read x in place. */
extern const vox_method vox_filter_vectors, vox_position_vectors;

/* Stencils on vectors of positions, or of groups. The option is the axis to slide along. */
extern const vox_method vox_position_stencil, vox_group_stencil;

/* Stencils on x where it lies, with vectors of groups or of channels. */
extern const vox_method vox_group_rows, vox_channel_rows;

/* True if those apply, with vectors across that dimension. */
bool vox_can_read_rows(const vox_geometry *geometry, int dim);

/* The axes that a stencil does well to slide along, as a mask. */
unsigned vox_sliding_axes(const vox_geometry *geometry);

#endif
