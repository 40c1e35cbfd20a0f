/* All micro-kernels, built for the including file's instruction set and type. See vector.h. */
#ifndef VOX_CPU_KERNELS_TABLE_H
#define VOX_CPU_KERNELS_TABLE_H

#include "cpu/kernels/epilogue.h"
#include "cpu/kernels/move.h"
#include "cpu/kernels/norm.h"
#include "cpu/kernels/product.h"
#include "cpu/kernels/row.h"
#include "cpu/kernels/sums.h"
#include "cpu/kernels/survey.h"
#include "cpu/kernels/transforms.h"

#define KERNEL_TABLE                                                                               \
    {                                                                                              \
        .lanes = LANES, .real_size = REAL_BYTES, .load = load_matrix, .store = store_matrix,       \
        .shapes = product_shapes, .stencil = {stencil_with_scalars, stencil_with_vectors},         \
        .row = {row_of_channels, row_of_groups}, .transform_input = transform_input,               \
        .transform_output = transform_output, .transform_filter = transform_filter,                \
        .survey_weights = survey_weights, .needed_spread = needed_spread,                          \
        .measure_positions = measure_positions, .add_shifted = add_shifted,                        \
        .find_spreads = find_spreads, .epilogue = epilogue, .add_rows = add_rows, .carry = carry,  \
        .sum_distances = sum_distances, .normalise = normalise, .differentiate = differentiate,    \
        .sum_gradients = sum_gradients, .propagate = propagate,                                    \
    }

#endif
