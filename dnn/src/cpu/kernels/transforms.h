/* The transforms of Winograd's F(2,3), on vectors of channels. Along one axis
 *
 *   data    x0 - x2   x1 + x2              x2 - x1              x1 - x3
 *   filter  w0        (w0 + w1 + w2) / 2   (w0 - w1 + w2) / 2   w2
 *
 * multiply to m0 .. m3, and the outputs are m0 + m1 + m2 and m1 - m2 - m3. Neither output
 * involves data outside its own window. */
#ifndef VOX_CPU_KERNELS_TRANSFORMS_H
#define VOX_CPU_KERNELS_TRANSFORMS_H

#include "cpu/kernels/product.h"

/* Each works in place on values that lie `step` apart. */
INLINE void data_points(vector *v, int64_t step) {
    const vector x0 = v[0], x1 = v[step], x2 = v[2 * step], x3 = v[3 * step];
    v[0] = x0 - x2, v[step] = x1 + x2, v[2 * step] = x2 - x1, v[3 * step] = x1 - x3;
}

INLINE void filter_points(vector *v, int64_t step) {
    const vector ends = (v[0] + v[2 * step]) * (real)0.5, middle = v[step] * (real)0.5;
    v[3 * step] = v[2 * step], v[step] = ends + middle, v[2 * step] = ends - middle;
}

INLINE void outputs_of_points(vector *v, int64_t step) {
    const vector m0 = v[0], m1 = v[step], m2 = v[2 * step], m3 = v[3 * step];
    v[0] = m0 + m1 + m2, v[step] = m1 - m2 - m3;
}

INLINE void store_points(real *to, int64_t pitch, const vector v[16], int count) {
    UNROLLED for (int i = 0; i < count; i++) store(to + i * pitch, v[i]);
}

/* The points along one column of a row of tiles. */
INLINE void column_points(const vox_transform *job, int64_t at, bool two_planes, vector v[4]) {
    const vector sign = splat((real)job->sign[1]);
    UNROLLED for (int i = 0; i < 4; i++) {
        const int64_t offset = at + i * job->pitch[0];
        v[i] = load((const real *)job->plane[0] + offset);
        if (two_planes) v[i] = multiply_add(sign, load((const real *)job->plane[1] + offset), v[i]);
    }
    data_points(v, 1);
}

/* One vector of channels in a row of 2x2 tiles, each of which shares two columns with the next. */
INLINE void input_row(const vox_transform *job, int64_t at, real *points, bool two_planes) {
    const int64_t pitch = job->pitch[1];
    vector columns[4][4];
    column_points(job, at, two_planes, columns[0]);
    column_points(job, at + pitch, two_planes, columns[1]);
    for (int64_t tile = 0; tile < job->tiles[1]; tile++, points += job->tile_pitch) {
        at += 2 * pitch;
        column_points(job, at, two_planes, columns[2]);
        column_points(job, at + pitch, two_planes, columns[3]);
        UNROLLED for (int64_t i = 0; i < 4; i++) {
            vector v[16] = {columns[0][i], columns[1][i], columns[2][i], columns[3][i]};
            data_points(v, 1);
            store_points(points + 4 * i * job->point_pitch, job->point_pitch, v, 4);
            columns[0][i] = columns[2][i], columns[1][i] = columns[3][i];
        }
    }
}

KERNEL void transform_input(const vox_transform *given) {
    const vox_transform job = *given;
    for (int64_t row = 0; row < job.tiles[0]; row++)
        for (int64_t channel = 0; channel < job.channels; channel += LANES) {
            const int64_t at = 2 * row * job.pitch[0] + channel;
            real *points = (real *)job.points + row * job.tiles[1] * job.tile_pitch + channel;
            if (job.tile_width == 1) {
                vector v[16];
                column_points(&job, at, false, v);
                store_points(points, job.point_pitch, v, 4);
            } else if (job.plane[1]) {
                input_row(&job, at, points, true);
            } else {
                input_row(&job, at, points, false);
            }
        }
}

/* A tile has four rows of `across` points, 4 or 1. */
INLINE void output_tile(const vox_transform *job, int64_t at, const real *points, int across) {
    const int width = (across + 1) / 2;
    vector v[16];
    UNROLLED for (int i = 0; i < 4 * across; i++) v[i] = load(points + i * job->point_pitch);
    UNROLLED for (int64_t i = 0; i < across / 4 * 4; i++) outputs_of_points(v + 4 * i, 1);
    UNROLLED for (int i = 0; i < width; i++) outputs_of_points(v + i, across);
    UNROLLED for (int plane = 0; plane < 2; plane++) {
        if (!job->plane[plane]) continue;
        const vector sign = splat((real)job->sign[plane]);
        UNROLLED for (int i = 0; i < 2 * width; i++) {
            real *to = (real *)job->plane[plane] + at + i / width * job->pitch[0] +
                       i % width * job->pitch[1];
            const vector before = job->add[plane] ? load(to) : splat(0);
            store(to, multiply_add(sign, v[i / width * across + i % width], before));
        }
    }
}

INLINE void output_tiles(vox_transform job, int across) {
    const real *points = job.points;
    for (int64_t row = 0; row < job.tiles[0]; row++)
        for (int64_t column = 0; column < job.tiles[1]; column++, points += job.tile_pitch) {
            const int64_t at = 2 * row * job.pitch[0] + job.tile_width * column * job.pitch[1];
            for (int64_t channel = 0; channel < job.channels; channel += LANES)
                output_tile(&job, at + channel, points + channel, across);
        }
}

KERNEL void transform_output(const vox_transform *job) {
    if (job->tile_width == 1)
        output_tiles(*job, 1);
    else
        output_tiles(*job, 4);
}

/* Depth point `point` of a channel's taps, as 3x3 values in the corner of 4x4. */
INLINE void filter_plane(const real *taps, int depth, int point, vector v[16]) {
    UNROLLED for (int64_t i = 0; i < 9; i++) {
        vector along[4] = {load(taps + i * LANES)};
        if (depth == 3) {
            along[1] = load(taps + (9 + i) * LANES);
            along[2] = load(taps + (18 + i) * LANES);
            filter_points(along, 1);
        }
        v[i / 3 * 4 + i % 3] = along[point];
    }
}

INLINE void transform_columns(vox_filter_transform job) {
    for (int64_t channel = 0; channel < job.channels; channel++) {
        vector v[16];
        UNROLLED for (int i = 0; i < 3; i++) v[i] =
            load((const real *)job.taps + channel * job.taps_pitch + i * LANES);
        filter_points(v, 1);
        store_points((real *)job.points + channel * job.channel_pitch, job.point_pitch, v, 4);
    }
}

INLINE void transform_planes(vox_filter_transform job) {
    UNROLLED for (int64_t point = 0; point < 4; point++) {
        if (point && job.depth == 1) return;
        for (int64_t channel = 0; channel < job.channels; channel++) {
            vector v[16];
            filter_plane((const real *)job.taps + channel * job.taps_pitch, job.depth, (int)point,
                         v);
            UNROLLED for (int64_t i = 0; i < 3; i++) filter_points(v + 4 * i, 1);
            UNROLLED for (int i = 0; i < 4; i++) filter_points(v + i, 4);
            store_points((real *)job.points + 16 * point * job.point_pitch +
                             channel * job.channel_pitch,
                         job.point_pitch, v, 16);
        }
    }
}

KERNEL void transform_filter(const vox_filter_transform *job) {
    if (job->width == 1)
        transform_columns(*job);
    else
        transform_planes(*job);
}

#endif
