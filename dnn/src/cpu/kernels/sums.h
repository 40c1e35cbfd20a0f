/* Adding up whole tiles of sums. */
#ifndef VOX_CPU_KERNELS_SUMS_H
#define VOX_CPU_KERNELS_SUMS_H

#include "cpu/kernels/product.h"

enum { ROWS_IN_TURN = 8 };

KERNEL void add_rows(void *total, const void *rows, int64_t count, int64_t pitch, int64_t columns,
                     bool add) {
    for (int64_t at = 0; at < columns; at += LANES) {
        vector sum = splat(0);
        for (int64_t first = 0; first < count; first += ROWS_IN_TURN) {
            vector some = splat(0);
            for (int64_t row = first; row < vox_min(first + ROWS_IN_TURN, count); row++)
                some += load((const real *)rows + row * pitch + at);
            sum += some;
        }
        put_sum((real *)total + at, sum, add);
    }
}

/* Knuth's two-sum. Its remainder is NaN only beside a total that is not finite. */
KERNEL void carry(void *totals, void *sums, int64_t count) {
    for (int64_t at = 0; at < count; at += LANES) {
        const vector a = load((real *)totals + at), b = load((real *)sums + at);
        const vector total = a + b, from_b = total - a;
        const vector rest = (a - (total - from_b)) + (b - from_b);
        store((real *)totals + at, total);
        store((real *)sums + at, select_lanes((words)(rest * 0 == 0), rest, splat(0)));
    }
}

#endif
