#include "cpu/frame/lookahead.h"

enum { CACHED_CORES = 8 }; /* tensors up to this many cores' caches come quickly enough unasked */

int64_t vox_lookahead_bytes(const vox_geometry *geometry, int64_t tile_bytes) {
    double tensors = 0;
    for (vox_role role = VOX_X; role <= VOX_Y; role++)
        tensors += (double)vox_operand_span(geometry->problem, role, NULL);
    if (tensors < CACHED_CORES * (double)geometry->cpu->core_cache_bytes) return 0;
    const int64_t bytes = vox_min(tile_bytes * 3 / 2, geometry->cpu->core_cache_bytes / 2);
    return bytes / VOX_VECTOR_BYTES * (int64_t)sizeof(void *);
}

static void list_rows(void *list, const vox_move *rows) {
    vox_lookahead *l = list;
    const int64_t bytes = (int64_t)vox_dtype_size(rows->dtype);
    const int64_t step = vox_max(rows->memory_column * bytes, VOX_VECTOR_BYTES);
    const int64_t span = (rows->columns - 1) * rows->memory_column * bytes;
    for (int64_t row = 0; row < rows->rows; row++) {
        const char *start = rows->memory + row * rows->memory_row * bytes;
        const int64_t lines = vox_ceil_div(span, step);
        if (l->count + lines >= l->room) return;
        const char **to = l->lines + l->count;
        for (int64_t line = 0; line < lines; line++) to[line] = start + line * step;
        to[lines] = start + span;
        l->count += lines + 1;
    }
}

void vox_look_at_box(vox_lookahead *lines, const vox_operands *operands, vox_role role,
                     const vox_box *box) {
    const vox_region region = vox_region_of(operands, role, box, &(vox_tile){0});
    vox_visit_memory(&region, list_rows, lines);
}

void vox_look_at_window(vox_lookahead *lines, const vox_operands *operands, const vox_box *box) {
    vox_box read = *box;
    for (int axis = 0; axis < VOX_AXES; axis++) {
        const vox_axis *a = &operands->geometry->axis[axis];
        const int64_t first = box->first[axis] * a->stride - a->pad;
        const int64_t length = vox_span(a, box->size[axis]);
        read.first[axis] = vox_max(first, 0);
        read.size[axis] = vox_min(first + length, a->in) - read.first[axis];
        /* All padding, or mostly gaps between the taps. */
        if (read.size[axis] <= 0 || length > box->size[axis] * a->taps) return;
    }
    vox_look_at_box(lines, operands, VOX_X, &read);
}
