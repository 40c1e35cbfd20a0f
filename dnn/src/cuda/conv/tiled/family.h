/* A convolution pass as a matrix product (argument.cuh), the fastest way to read or write each of
 * its tensors, the ways to cut it into tiles, and what each costs. */
#ifndef VOX_CUDA_CONV_TILED_FAMILY_H
#define VOX_CUDA_CONV_TILED_FAMILY_H

#include "cuda/conv/tiled/argument.cuh"
#include "cuda/device/stage.h"
#include "cuda/frame/frame.h"

/* Figures are cycles, fitted to 500 timings of 120 problems on an H100. */
typedef struct tiled_fit {
    /* The tensor cores: their rate over the sustained one, a narrow instruction's wait for its
     * operands, and adding a short chain, with another consumer to fill the wait or alone. */
    double tensor_share, operand_cycles;
    double piece_cycles, lone_chain, lone_piece;
    /* L2: each byte, and bytes a cycle in lines that start anywhere. */
    double byte_cycles, straddling;
    /* From asking for a stage to having it; `transfer` is the share of its own loading. */
    double load_latency, pair_latency, gather_latency, transfer;
    /* A ring of three stages cannot ride out a miss in L2. */
    double shallow_ring;
    /* The producers, for each line, access, pixel or element. */
    double tma_line, im2col_line;
    double copy_access, copy_pixel;
    double stream_access, stream_pixel;
    double gather_element, gather_piece;
    /* Each stage and tile. */
    double stage_cycles, phase_cycles, pingpong_cycles;
    /* Each output. */
    double direct_store, scattered_store;
    double slab_element, slab_access;
    /* Each of its epilogue's instructions, and the share of those that ping-pong cannot hide. */
    double finishing_instruction, unhidden_finishing;
    /* The whole call. `unhidden` is the share of the lesser of memory time and work that shows. */
    double start_seconds, cluster_seconds;
    double bandwidth_share, unhidden;
} tiled_fit;

extern const vox_fitted tiled_fitted;

/* A tensor as pixels by channels. */
typedef struct tiled_tensor {
    tiled_matrix matrix;
    int64_t pixels[4], radix[TILED_DIGITS], channels, groups;
    int64_t widest; /* the elements in an access that the pointer's alignment allows */
    bool linear;
} tiled_tensor;

/* The product, before any tiling is chosen. */
typedef struct tiled_job {
    const vox_problem *problem;
    vox_conv conv;
    bool gradient;     /* of the filter */
    bool unfolded;     /* the taps are digits of the channel index */
    tiled_shape shape; /* its geometry alone */
    int64_t grid[4];   /* pixels, of one phase */
    int64_t phases, taps;
    int lower[3];
    int reach[3]; /* the largest tap offset */
    tiled_tensor a, b, out, residual;
} tiled_job;

/* True if taps can be digits: no window meets padding, and no two that are written overlap. */
bool tiled_can_unfold(const vox_problem *problem);

/* The problem must outlive the product. */
tiled_job tiled_job_of(const vox_problem *problem, bool unfolded);

/* The role of A or B. */
vox_role tiled_role_of(const tiled_job *job, bool b);

/* Where partial sums go, and the same as an output. */
vox_partials tiled_partials(const tiled_job *job, int splits);
tiled_tensor tiled_partial_tensor(const tiled_job *job, const vox_partials *partials);

/* The copy that gives TMA a filter it can read, and the filter as that copy leaves it. */
vox_rearrangement tiled_packing(const tiled_job *job, const tiled_shape *shape);
tiled_tensor tiled_packed_tensor(const tiled_job *job, const vox_rearrangement *packing);

/* For A, or the filter gradient's B, in boxes of `width` channels. `shape` has its tiling. */
tiled_access tiled_reading(const tiled_job *job, const tiled_shape *shape, bool b, int width);

tiled_access tiled_writing(const tiled_job *job, const tiled_shape *shape, const tiled_tensor *out);

/* For the residual, which takes the output's way through shared memory if it can. */
tiled_access tiled_adding(const tiled_job *job, const tiled_shape *shape);

/* True if TMA can read the filter as it is. */
bool tiled_filter_is_readable(const tiled_tensor *filter);

/* Elements from one tap of such a filter to the next; negative if it is flipped. */
int64_t tiled_tap_stride(const tiled_tensor *filter);

/* The map of A or B. `tensor` is the packed filter, if there is one. */
vox_tensor_map_shape tiled_map_of(const tiled_job *job, const tiled_shape *shape, bool b,
                                  const tiled_tensor *tensor);

/* What sets one variant apart; all else follows from it. */
typedef struct VOX_STORED tiled_choice {
    int32_t unfolded, pieces;
    int32_t rows, columns, tile_k, box_taps;
    int32_t cluster, sets, splits;
} tiled_choice;

typedef struct tiled_tiling {
    tiled_shape shape;
    tiled_schedule schedule;
    vox_launch launch;
    int64_t tiles;        /* of one split */
    int64_t k_tiles;      /* in the longest reduction */
    int64_t least_splits; /* that keep the sums accurate */
    bool packs;           /* the filter */
    bool reduces;         /* partial sums, a bias gradient or both */
    vox_partials partials;
    tiled_tensor out;
} tiled_tiling;

/* False if the choice does not fit the device, or the kernel's 31-bit counters. */
bool tiled_settle(const vox_device *device, const tiled_job *job, const tiled_choice *choice,
                  tiled_tiling *tiling);

double tiled_seconds(const vox_device *device, const tiled_job *job, const tiled_tiling *tiling);

void tiled_search(vox_offers *offers, bool unfolded);

#endif
