/* Moves matrices between tensors and tiles, converting and transposing on the way.
 * `dtype` and `storing` are constants once inlined. */
#ifndef VOX_CPU_KERNELS_MOVE_H
#define VOX_CPU_KERNELS_MOVE_H

#include "cpu/kernels/convert.h"

#define LOW_HALVES(i) ((i) / 2 + (i) % 2 * LANES)
#define HIGH_HALVES(i) (LOW_HALVES(i) + LANES / 2)
#define EVEN_THEN_ODD(i) (2 * (i) + (2 * (i) >= LANES))

/* Interleaves `count` rows, a power of two, or undoes that. */
INLINE void interleave(vector rows[LANES], int count, bool undo) {
    UNROLLED for (int round = 1; round < count; round *= 2) {
        vector next[LANES];
        UNROLLED for (int64_t i = 0; i < count / 2; i++) {
            if (undo) {
                next[i] = SHUFFLE(rows[2 * i], rows[2 * i + 1], EVENS);
                next[i + count / 2] = SHUFFLE(rows[2 * i], rows[2 * i + 1], ODDS);
            } else {
                next[2 * i] = SHUFFLE(rows[i], rows[i + count / 2], LOW_HALVES);
                next[2 * i + 1] = SHUFFLE(rows[i], rows[i + count / 2], HIGH_HALVES);
            }
        }
        UNROLLED for (int i = 0; i < count; i++) rows[i] = next[i];
    }
}

/* Shuffles are cheapest within 16 bytes. So squares of that side are transposed first, and then
 * vectors STEP apart trade their lanes that are STEP apart. */
enum { SIDE = 16 / REAL_BYTES };
#define LOW_IN_SQUARE(i) ((i) / SIDE * SIDE + (i) % SIDE / 2 + (i) % 2 * LANES)
#define HIGH_IN_SQUARE(i) (LOW_IN_SQUARE(i) + SIDE / 2)
#define LOWER_LANE(i) ((i)&STEP ? LANES + (i)-STEP : (i))
#define UPPER_LANE(i) (LOWER_LANE(i) + STEP % LANES)
#define TRADE_LANES(v, step)                                                                       \
    UNROLLED for (int i = 0; i + (step) < LANES; i++) {                                            \
        enum { STEP = (step) };                                                                    \
        if (i & STEP) continue;                                                                    \
        const vector lower = SHUFFLE((v)[i], (v)[i + STEP], LOWER_LANE);                           \
        (v)[i + STEP] = SHUFFLE((v)[i], (v)[i + STEP], UPPER_LANE);                                \
        (v)[i] = lower;                                                                            \
    }

INLINE void transpose(vector rows[LANES]) {
    UNROLLED for (int round = 1; round < SIDE; round *= 2) {
        vector next[LANES];
        UNROLLED for (int i = 0; i < LANES; i += 2) {
            const vector *pair = &rows[i / SIDE * SIDE + i % SIDE / 2];
            next[i] = SHUFFLE(pair[0], pair[SIDE / 2], LOW_IN_SQUARE);
            next[i + 1] = SHUFFLE(pair[0], pair[SIDE / 2], HIGH_IN_SQUARE);
        }
        UNROLLED for (int i = 0; i < LANES; i++) rows[i] = next[i];
    }
    TRADE_LANES(rows, SIDE)
    TRADE_LANES(rows, 2 * SIDE)
}

/* A few planar rows of reals, and the same interleaved with no gaps. */
typedef struct narrow {
    real *planar, *interleaved;
    int64_t pitch, length;
    bool to_planar;
} narrow;

INLINE void narrow_block(const narrow *n, int64_t at, int64_t length, int count) {
    vector block[LANES];
    UNROLLED for (int64_t i = 0; i < count; i++) {
        const int64_t part = vox_min(length * count - i * LANES, LANES);
        if (!n->to_planar)
            block[i] = load_first(n->planar + i * n->pitch + at, length);
        else
            block[i] =
                part > 0 ? load_first(n->interleaved + at * count + i * LANES, part) : splat(0);
    }
    interleave(block, count, n->to_planar);
    UNROLLED for (int64_t i = 0; i < count; i++) {
        const int64_t part = vox_min(length * count - i * LANES, LANES);
        if (n->to_planar)
            store_first(n->planar + i * n->pitch + at, block[i], length);
        else if (part > 0)
            store_first(n->interleaved + at * count + i * LANES, block[i], part);
    }
}

INLINE void move_narrow(narrow n, int count) {
    int64_t at = 0;
    for (; at + LANES <= n.length; at += LANES) narrow_block(&n, at, LANES, count);
    if (at < n.length) narrow_block(&n, at, n.length - at, count);
}

/* Returns false unless one side has 2, 4 or 8 channels, interleaved with no gaps. */
KERNEL bool try_narrow(const vox_move *m, bool storing) {
    const bool in_memory = m->columns < LANES && m->memory_row == m->columns;
    if (!in_memory && m->tile_column != m->rows) return false;
    real *memory = (real *)m->memory;
    const narrow n = in_memory ? (narrow){m->tile, memory, m->tile_column, m->rows, !storing}
                               : (narrow){memory, m->tile, m->memory_row, m->columns, storing};
    const int64_t count = in_memory ? m->columns : m->rows;
    if (count >= LANES || (count != 2 && count != 4 && count != 8)) return false;
    if (count == 2) move_narrow(n, 2);
    if (count == 4) move_narrow(n, 4);
    if (count == 8) move_narrow(n, 8);
    return true;
}

INLINE void move_vector(char *memory, real *tile, int64_t count, vox_dtype dtype, bool storing) {
    if (storing)
        store_as(dtype, memory, load_first(tile, count), count);
    else
        store_first(tile, load_as(dtype, memory, count), count);
}

/* Rows that are contiguous on both sides. */
INLINE void move_rows(vox_move m, vox_dtype dtype, bool storing) {
    const int64_t bytes = bytes_of(dtype), whole = m.columns / LANES * LANES;
    for (int64_t row = 0; row < m.rows; row++) {
        char *memory = m.memory + row * m.memory_row * bytes;
        real *tile = (real *)m.tile + row * m.tile_row;
        for (int64_t at = 0; at < whole; at += LANES)
            move_vector(memory + at * bytes, tile + at, LANES, dtype, storing);
        if (whole < m.columns)
            move_vector(memory + whole * bytes, tile + whole, m.columns - whole, dtype, storing);
    }
}

INLINE void transpose_block(const vox_move *m, char *memory, real *tile, int64_t rows,
                            int64_t columns, vox_dtype dtype, bool storing) {
    const int64_t memory_step = m->memory_row * bytes_of(dtype);
    vector block[LANES];
    UNROLLED for (int i = 0; i < LANES; i++) {
        block[i] = splat(0);
        if (storing && i < columns) block[i] = load_first(tile + i * m->tile_column, rows);
        if (!storing && i < rows) {
            block[i] = load_as(dtype, memory + i * memory_step, columns);
            prefetch(memory + i * memory_step + VOX_VECTOR_BYTES);
        }
    }
    transpose(block);
    UNROLLED for (int i = 0; i < LANES; i++) {
        if (storing && i < rows) store_as(dtype, memory + i * memory_step, block[i], columns);
        if (!storing && i < columns) store_first(tile + i * m->tile_column, block[i], rows);
    }
}

/* Rows that are contiguous in memory, and columns that are so in the tile. */
INLINE void move_transposed(vox_move m, vox_dtype dtype, bool storing) {
    for (int64_t row = 0; row < m.rows; row += LANES)
        for (int64_t column = 0; column < m.columns; column += LANES) {
            char *memory = m.memory + (row * m.memory_row + column) * bytes_of(dtype);
            real *tile = (real *)m.tile + row + column * m.tile_column;
            const int64_t rows = vox_min(m.rows - row, LANES);
            const int64_t columns = vox_min(m.columns - column, LANES);
            if (rows == LANES && columns == LANES)
                transpose_block(&m, memory, tile, LANES, LANES, dtype, storing);
            else
                transpose_block(&m, memory, tile, rows, columns, dtype, storing);
        }
}

/* Loads every other element, or one element over and over. */
INLINE void load_spaced(vox_move m, vox_dtype dtype) {
    const int64_t bytes = bytes_of(dtype);
    for (int64_t row = 0; row < m.rows; row++) {
        const char *memory = m.memory + row * m.memory_row * bytes;
        real *tile = (real *)m.tile + row * m.tile_row;
        int64_t at = 0;
        if (m.memory_column == 0) {
            const vector value = splat(load_as(dtype, memory, 1)[0]);
            for (; at < m.columns; at += LANES)
                store_first(tile + at, value, vox_min(m.columns - at, LANES));
        }
        /* The second load starts one early, so as to end on an element of the tensor. */
        for (; at + LANES <= m.columns; at += LANES) {
            const vector low = load_as(dtype, memory + 2 * at * bytes, LANES);
            const vector high = load_as(dtype, memory + (2 * at + LANES - 1) * bytes, LANES);
            store(tile + at, SHUFFLE(low, high, EVEN_THEN_ODD));
        }
        if (at >= m.columns) continue;
        const int64_t span = 2 * (m.columns - at) - 1;
        const vector low = load_as(dtype, memory + 2 * at * bytes, vox_min(span, LANES));
        const vector high =
            span > LANES ? load_as(dtype, memory + (2 * at + LANES - 1) * bytes, span - LANES + 1)
                         : low;
        store_first(tile + at, SHUFFLE(low, high, EVEN_THEN_ODD), m.columns - at);
    }
}

INLINE void move_elements(vox_move m, vox_dtype dtype, bool storing) {
    for (int64_t row = 0; row < m.rows; row++)
        for (int64_t column = 0; column < m.columns; column++) {
            char *memory =
                m.memory + (row * m.memory_row + column * m.memory_column) * bytes_of(dtype);
            real *tile = (real *)m.tile + row * m.tile_row + column * m.tile_column;
            if (dtype <= VOX_BF16)
                move_vector(memory, tile, 1, dtype, storing);
            else if (storing)
                *(real *)memory = *tile;
            else
                *tile = *(real *)memory;
        }
}

INLINE void move_as(const vox_move *m, vox_dtype dtype, bool storing) {
    if (m->memory_column == 1 && m->tile_column == 1)
        move_rows(*m, dtype, storing);
    else if (m->memory_column == 1 && m->tile_row == 1) {
        if (dtype <= VOX_BF16 || !try_narrow(m, storing)) move_transposed(*m, dtype, storing);
    } else if (!storing && m->tile_column == 1 && (m->memory_column == 0 || m->memory_column == 2))
        load_spaced(*m, dtype);
    else
        move_elements(*m, dtype, storing);
}

INLINE void move(const vox_move *m, bool storing) {
    if (REAL_BYTES == 4 && m->dtype == VOX_F16)
        move_as(m, VOX_F16, storing);
    else if (REAL_BYTES == 4 && m->dtype == VOX_BF16)
        move_as(m, VOX_BF16, storing);
    else
        move_as(m, BY_TYPE(VOX_F32, VOX_F64), storing);
}

KERNEL void load_matrix(const vox_move *m) { move(m, false); }
KERNEL void store_matrix(const vox_move *m) { move(m, true); }

#endif
