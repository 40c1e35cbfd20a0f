#include "cpu/frame/totals.h"

#include <string.h>

int64_t vox_take_parts(vox_totals *totals, int64_t wanted) {
    const int64_t held = totals->parts % VOX_MOST_PARTS;
    if (totals->parts == VOX_MOST_PARTS)
        memset(totals->data, 0, (size_t)(totals->elements * totals->kernels->real_size));
    if (totals->parts && !held)
        totals->kernels->carry(totals->data, totals->sums, totals->elements);
    const int64_t taken = vox_min(wanted, VOX_MOST_PARTS - held);
    totals->parts += taken;
    return taken;
}

void vox_settle_totals(vox_totals *totals) {
    if (totals->parts > VOX_MOST_PARTS)
        totals->kernels->add_rows(totals->sums, totals->data, 1, 0, totals->elements, true);
    totals->parts = 0;
}
