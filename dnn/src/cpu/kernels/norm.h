/* Normalisation on one tile. See vox_norm_tile. */
#ifndef VOX_CPU_KERNELS_NORM_H
#define VOX_CPU_KERNELS_NORM_H

#include "cpu/kernels/epilogue.h"

/* One vector of a tile. Its two flags, and mostly its count, are constants once inlined. */
typedef struct spot {
    int64_t row, column, count;
    bool channels_across, sets_across;
} spot;

INLINE vector read_plane(vox_plane plane, spot at) {
    return load_first((const real *)plane.data + at.row * plane.pitch + at.column, at.count);
}

INLINE void write_plane(vox_plane plane, spot at, vector value) {
    store_first((real *)plane.data + at.row * plane.pitch + at.column, value, at.count);
}

INLINE vector read_list(const void *list, spot at, bool across) {
    return operand((const real *)list + (across ? at.column : at.row), across);
}

/* What an element needs of its channel and its set. */
typedef struct factors {
    vector scale, bias, mean, mean_rest, rstd, gradient_mean, product_mean;
} factors;

/* Reads those that change from column to column, or else those that change with the row. */
INLINE void read_factors(factors *f, const vox_norm_tile *t, spot at, bool across) {
    if (at.channels_across == across) {
        f->scale = read_list(t->scale, at, across);
        f->bias = read_list(t->bias, at, across);
    }
    if (at.sets_across != across) return;
    f->mean = read_list(t->mean, at, across);
    f->mean_rest = read_list(t->mean_rest, at, across);
    f->rstd = read_list(t->rstd, at, across);
    f->gradient_mean = read_list(t->gradient_mean, at, across);
    f->product_mean = read_list(t->product_mean, at, across);
}

/* What lies at the same place in the next tile. */
INLINE void prefetch_plane(vox_plane plane, spot at) {
    prefetch((const real *)plane.data + at.row * plane.pitch + at.column + plane.next);
}

INLINE void normalise_vector(const vox_norm_tile *t, spot at, const factors *f) {
    const vector distance = read_plane(t->x, at) - f->mean - f->mean_rest;
    vector v = multiply_add(distance * f->rstd, f->scale, f->bias);
    prefetch_plane(t->x, at), prefetch_plane(t->y, at);
    if (t->residual.data) v += read_plane(t->residual, at);
    write_plane(t->y, at, activate(v, t->activation, t->slope));
}

/* A kink's sides are compared as in vox_kink_sides. */
INLINE void differentiate_vector(const vox_norm_tile *t, spot at, const factors *f) {
    const vector standard = (read_plane(t->x, at) - f->mean) * f->rstd;
    vector gradient = read_plane(t->y, at);
    if (t->activation) {
        const vector scaled = standard * f->scale;
        vector added = f->bias;
        if (t->residual.data) added += read_plane(t->residual, at);
        if (t->activation == VOX_RELU)
            gradient = select_lanes((words)(scaled <= -added), splat(0), gradient);
        else if (t->activation == VOX_LEAKY_RELU)
            gradient = select_lanes((words)(scaled > -added), gradient, gradient * (real)t->slope);
        else
            gradient *= smooth_slope(scaled + added, t->activation);
    }
    prefetch_plane(t->x, at), prefetch_plane(t->y, at);
    write_plane(t->standard, at, standard);
    write_plane(t->gradient, at, gradient);
}

INLINE void propagate_vector(const vox_norm_tile *t, spot at, const factors *f) {
    vector v = read_plane(t->gradient, at) * f->scale;
    if (!t->frozen) v = v - f->gradient_mean - read_plane(t->standard, at) * f->product_mean;
    prefetch_plane(t->dx, at);
    write_plane(t->dx, at, v * f->rstd);
}

#define WHOLE_TILE(name)                                                                           \
    INLINE void name##_as(const vox_norm_tile *t, bool channels_across, bool sets_across) {        \
        for (spot at = {0, 0, LANES, channels_across, sets_across}; at.row < t->rows; at.row++) {  \
            factors f;                                                                             \
            read_factors(&f, t, at, false);                                                        \
            for (at.column = 0; at.column + LANES <= t->columns; at.column += LANES) {             \
                read_factors(&f, t, at, true);                                                     \
                name##_vector(t, at, &f);                                                          \
            }                                                                                      \
            if (at.column == t->columns) continue;                                                 \
            spot tail = at;                                                                        \
            tail.count = t->columns - at.column;                                                   \
            read_factors(&f, t, tail, true);                                                       \
            name##_vector(t, tail, &f);                                                            \
        }                                                                                          \
    }                                                                                              \
    KERNEL void name(const vox_norm_tile *given) {                                                 \
        const vox_norm_tile t = *given;                                                            \
        if (t.channels_across && t.sets_across)                                                    \
            name##_as(&t, true, true);                                                             \
        else if (t.channels_across)                                                                \
            name##_as(&t, true, false);                                                            \
        else if (t.sets_across)                                                                    \
            name##_as(&t, false, true);                                                            \
        else                                                                                       \
            name##_as(&t, false, false);                                                           \
    }

WHOLE_TILE(normalise)
WHOLE_TILE(differentiate)
WHOLE_TILE(propagate)

typedef enum term { VALUES, DISTANCES, GRADIENTS, SCALED_GRADIENTS } term;

typedef struct two_sums {
    vector first, second;
} two_sums;

#define ITS_NUMBER(i) (i)

INLINE void add_term(two_sums *sums, const vox_norm_tile *t, spot at, term kind, vector centre) {
    vector v = read_plane(kind <= DISTANCES ? t->x : t->gradient, at);
    if (kind == DISTANCES) v -= centre, prefetch_plane(t->x, at);
    if (kind == SCALED_GRADIENTS) v *= read_list(t->scale, at, at.channels_across);
    if (at.count < LANES)
        v = select_lanes((words)((vector){EACH_LANE(ITS_NUMBER)} < splat((real)at.count)), v,
                         splat(0));
    sums->first += v;
    if (kind != VALUES)
        sums->second =
            multiply_add(v, kind == DISTANCES ? v : read_plane(t->standard, at), sums->second);
}

INLINE vector total_of_lanes(vector v) {
    real half[LANES];
    store(half, v);
    UNROLLED for (int count = LANES / 2; count > 0; count /= 2) {
        UNROLLED for (int i = 0; i < count; i++) half[i] += half[i + count];
    }
    return splat(half[0]);
}

/* The sums down one vector of columns, or in every lane those along one row. */
INLINE two_sums sum_line(const vox_norm_tile *t, spot at, bool across, term kind, vector centre) {
    enum { WAYS = 4 };
    two_sums ways[WAYS] = {0};
    int64_t *moving = across ? &at.row : &at.column;
    const int64_t step = across ? 1 : LANES, end = across ? t->rows : t->columns;
    while (*moving + WAYS * step <= end) {
        UNROLLED for (int i = 0; i < WAYS; i++, *moving += step)
            add_term(&ways[i], t, at, kind, centre);
    }
    for (; *moving < end; *moving += step) {
        if (!across) at.count = vox_min(end - at.column, LANES);
        add_term(&ways[0], t, at, kind, centre);
    }
    const two_sums all = {ways[0].first + ways[1].first + (ways[2].first + ways[3].first),
                          ways[0].second + ways[1].second + (ways[2].second + ways[3].second)};
    return across ? all : (two_sums){total_of_lanes(all.first), total_of_lanes(all.second)};
}

INLINE void sum_at(const vox_norm_tile *t, const vox_tile_sums *out, spot at, bool across,
                   term kind, bool centred) {
    const real share = 1 / (real)(across ? t->rows : t->columns);
    const vector centre =
        centred ? sum_line(t, at, across, VALUES, splat(0)).first * share : splat(0);
    const two_sums sums = sum_line(t, at, across, kind, centre);
    const int64_t place = across ? at.column : at.row, count = across ? LANES : 1;
    store_first((real *)out->centre + place, centre, count);
    store_first((real *)out->first + place, sums.first, count);
    store_first((real *)out->second + place, sums.second, count);
}

/* Where a scale is wanted, the channels run the way that the sums do. */
INLINE void sum_tile(const vox_norm_tile *given, const vox_tile_sums *out, term kind,
                     bool centred) {
    const vox_norm_tile t = *given;
    for (int64_t row = 0; !out->across && row < t.rows; row++)
        sum_at(&t, out, (spot){row, 0, LANES, true}, false, kind, centred);
    if (!out->across) return;
    int64_t column = 0;
    for (; column + LANES <= t.columns; column += LANES)
        sum_at(&t, out, (spot){0, column, LANES}, true, kind, centred);
    if (column < t.columns)
        sum_at(&t, out, (spot){0, column, t.columns - column}, true, kind, centred);
}

KERNEL void sum_distances(const vox_norm_tile *tile, const vox_tile_sums *sums, bool centred) {
    sum_tile(tile, sums, DISTANCES, centred);
}

KERNEL void sum_gradients(const vox_norm_tile *tile, const vox_tile_sums *sums) {
    if (sums->across == tile->channels_across)
        sum_tile(tile, sums, GRADIENTS, false);
    else
        sum_tile(tile, sums, SCALED_GRADIENTS, false);
}

#endif
