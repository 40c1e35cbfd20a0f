/* How the CPU cuts a normalisation. A *block* is some channels, a *piece* some positions of one
 * line, and a tile is both. A task takes a *chunk* of pieces in one sample. No cut depends on the
 * count of samples or of threads. */
#ifndef VOX_CPU_NORM_TILE_H
#define VOX_CPU_NORM_TILE_H

#include "cpu/runtime/device.h"
#include "naive/norm_sums.cuh"

enum { VOX_NORM_TILE = 4096, VOX_NORM_SIDE = 512 }; /* the most elements, and along one side */

typedef struct vox_norm_cut {
    vox_norm_job job;
    const vox_kernels *kernels;
    bool channels_across;
    int block, piece;
    int64_t blocks, line_pieces, pieces, chunk_pieces, chunks;
    vox_norm_sums sums; /* set for each run */
} vox_norm_cut;

vox_norm_cut vox_cut_norm(const vox_cpu *cpu, const vox_problem *problem);

typedef union vox_reals {
    _Alignas(VOX_VECTOR_BYTES) float f32[VOX_NORM_SIDE];
    double f64[VOX_NORM_SIDE];
} vox_reals;

/* A task's place, its tile and the memory behind that. */
typedef struct vox_norm_worker {
    const vox_norm_cut *cut;
    vox_box box;
    vox_norm_tile tile;
    vox_reals scale, bias, mean, mean_rest, rstd, gradient_mean, product_mean;
    vox_reals centre, first, second;
    _Alignas(VOX_VECTOR_BYTES) char scratch[3][VOX_NORM_TILE * sizeof(double)];
} vox_norm_worker;

static inline double vox_real_at(const vox_norm_worker *w, const vox_reals *list, int64_t i) {
    return w->cut->kernels->real_size == 4 ? list->f32[i] : list->f64[i];
}

static inline void vox_set_real(const vox_norm_worker *w, vox_reals *list, int64_t i,
                                double value) {
    if (w->cut->kernels->real_size == 4)
        list->f32[i] = (float)value;
    else
        list->f64[i] = value;
}

void vox_start_worker(vox_norm_worker *w, const vox_norm_cut *cut, int n);

/* Moves the box. The first also loads the block's scales and biases. */
void vox_go_to_block(vox_norm_worker *w, int64_t block);
void vox_go_to_piece(vox_norm_worker *w, int64_t piece);

/* Gives set number `i` of the tile its statistics. */
void vox_put_statistics(vox_norm_worker *w, int64_t i, vox_statistics s);

/* Loads those of the piece's voxels, in a backward pass. */
void vox_load_voxel_statistics(vox_norm_worker *w);

/* These sum the tile for each of its channels, or else for each position, into the worker's lists.
 * The second needs vox_differentiate_tile first. */
void vox_sum_distances_in_tile(vox_norm_worker *w, bool by_channel);
void vox_sum_gradients_in_tile(vox_norm_worker *w, bool by_channel);

void vox_differentiate_tile(vox_norm_worker *w);

/* Writes y; or dx and the residual's gradient, after vox_differentiate_tile. */
void vox_write_tile(vox_norm_worker *w);

#endif
