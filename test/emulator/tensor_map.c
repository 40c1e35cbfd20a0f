/* Tensor maps: the driver's rules for them, and the order in which a box is laid out. */
#include <string.h>

#include "driver_api.h"
#include "machine.h"

enum { MAGIC = 0x7e450a, RANK = 5, MAP_BYTES = 128 };
enum { LARGE_TENSOR = 1 << 21, LARGE_BYTES = 128 << 10 }; /* a flag that Blackwell's drivers set */

typedef struct map {
    char *data;
    u64 flags;
    i64 stride[RANK];
    u32 magic, last[RANK]; /* size - 1 */
    u16 count[RANK];       /* of the box's elements */
    u16 pixels, swizzle;
    unsigned char step[RANK];
    signed char lower[3], upper[3];
} map;

_Static_assert(sizeof(map) <= MAP_BYTES, "a CUtensorMap holds it");

static int describe(map *m, int type, uint32_t rank, void *data, const uint64_t *size,
                    const uint64_t *stride_bytes, const uint32_t *step, int swizzle) {
    static const int element_bytes[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2};
    if (rank != RANK) return refuse("the kernels' tensor maps have rank 5");
    if ((uintptr_t)data % CHUNK) return refuse("the address is not a multiple of 16");
    *m = (map){.data = data,
               .flags = architecture() >= 100 ? LARGE_TENSOR : 0,
               .magic = MAGIC,
               .swizzle = (u16)(swizzle ? CHUNK << swizzle : 0)};
    for (int axis = 0; axis < RANK; axis++) {
        m->stride[axis] = axis ? (i64)stride_bytes[axis - 1] : element_bytes[type];
        m->last[axis] = (u32)(size[axis] - 1);
        m->step[axis] = (unsigned char)step[axis];
        if (size[axis] == 0 || size[axis] > 1ULL << 32) return refuse("a size is out of range");
        if (step[axis] == 0 || step[axis] > 8) return refuse("a step is not from 1 to 8");
        if (axis > 0 && (m->stride[axis] % CHUNK || (u64)m->stride[axis] >> 40))
            return refuse("a stride is not a multiple of 16 from 0 to 2^40");
    }
    return step[0] == 1 ? 0 : refuse("the innermost axis cannot step");
}

static int publish(void *out, const map *m) {
    const i64 row_bytes = m->count[0] * m->stride[0];
    if ((uintptr_t)out % 64) return refuse("the map is not aligned to 64 bytes");
    if (row_bytes % CHUNK) return refuse("a box's rows are not multiples of 16 bytes");
    if (m->swizzle && row_bytes > m->swizzle) return refuse("a box's rows exceed the swizzle");
    if (row_bytes < m->swizzle) return refuse("rows shorter than the swizzle are not emulated");
    memset(out, 0, MAP_BYTES);
    memcpy(out, m, sizeof *m);
    return 0;
}

int cuTensorMapEncodeTiled(void *out, int type, uint32_t rank, void *data, const uint64_t *size,
                           const uint64_t *stride_bytes, const uint32_t *box, const uint32_t *step,
                           int interleave, int swizzle, int promotion, int fill) {
    map m = {0};
    const int result = describe(&m, type, rank, data, size, stride_bytes, step, swizzle);
    if (result != 0) return result;
    for (int axis = 0; axis < RANK; axis++) {
        if (box[axis] == 0 || box[axis] > 256) return refuse("a box's size is not from 1 to 256");
        m.count[axis] = (u16)((box[axis] + step[axis] - 1) / step[axis]);
    }
    return publish(out, &m);
}

int cuTensorMapEncodeIm2col(void *out, int type, uint32_t rank, void *data, const uint64_t *size,
                            const uint64_t *stride_bytes, const int *lower, const int *upper,
                            uint32_t channels, uint32_t pixels, const uint32_t *step,
                            int interleave, int swizzle, int promotion, int fill) {
    map m = {0};
    const int result = describe(&m, type, rank, data, size, stride_bytes, step, swizzle);
    if (result != 0) return result;
    if (channels == 0 || channels > 256 || pixels == 0 || pixels > 1024)
        return refuse("a column has at most 256 channels and 1024 pixels");
    m.count[0] = (u16)channels;
    m.pixels = (u16)pixels;
    for (int axis = 0; axis < 3; axis++) {
        if (lower[axis] < -16 || lower[axis] > 15 || upper[axis] < -16 || upper[axis] > 15)
            return refuse("a corner is not from -16 to 15");
        if ((i64)size[axis + 1] + upper[axis] <= lower[axis]) return refuse("the box is empty");
        m.lower[axis] = (signed char)lower[axis];
        m.upper[axis] = (signed char)upper[axis];
    }
    return publish(out, &m);
}

static u32 rows_of(const map *m) {
    return m->pixels ? m->pixels : (u32)m->count[1] * m->count[2] * m->count[3] * m->count[4];
}

u32 box_bytes(const void *encoded) {
    const map *m = encoded;
    return rows_of(m) * m->count[0] * (u32)m->stride[0];
}

static i64 upper_edge(const map *m, int axis) { return (i64)m->last[axis] + m->upper[axis - 1]; }

void check_box(const void *encoded, u32 address, const int *at, const int *offset) {
    const map *m = encoded;
    if ((uintptr_t)m % 64 || m->magic != MAGIC) emu_fault("there is no tensor map at %p", encoded);
    if (!m->pixels != !offset) emu_fault("the tensor map was made for the other mode");
    if (address % 128) emu_fault("a box at %#x: not a multiple of 128", address);
    if (at[0] * m->stride[0] % CHUNK)
        emu_fault("a box starts at element %d, which is not a multiple of 16 bytes", at[0]);
    for (int axis = 1; offset && axis <= 3; axis++) {
        if (offset[axis - 1] < 0 || offset[axis - 1] > 31) emu_fault("an offset is not 0 to 31");
        if (at[axis] < m->lower[axis - 1] || at[axis] > upper_edge(m, axis))
            emu_fault("an im2col column starts outside the bounding box");
    }
}

/* A tiled box wraps round at its own edges, and an im2col column at the bounding box's. */
static void next_row(const map *m, const int *start, i64 *at) {
    for (int axis = 1; axis < RANK; axis++) {
        at[axis] += m->step[axis];
        if (axis == RANK - 1) return;
        const i64 edge =
            m->pixels ? upper_edge(m, axis) : start[axis] + (m->count[axis] - 1LL) * m->step[axis];
        if (at[axis] <= edge) return;
        at[axis] = m->pixels ? m->lower[axis - 1] : start[axis];
    }
}

void walk_box(const void *encoded, u32 address, const int *start, const int *offset,
              chunk_visitor *visit, void *context) {
    const map *m = encoded;
    const i64 element = m->stride[0], line_bytes = (m->last[0] + 1LL) * element;
    i64 last_byte = 0;
    for (int axis = 0; axis < RANK; axis++) last_byte += m->last[axis] * m->stride[axis];
    if (m->flags & LARGE_TENSOR && last_byte < LARGE_BYTES)
        emu_fault("a small tensor's map has the flag of a large one");
    i64 at[RANK] = {start[0], start[1], start[2], start[3], start[4]};
    for (u32 row = 0; row < rows_of(m); row++, next_row(m, start, at)) {
        i64 line = 0;
        bool inside = true;
        for (int axis = 1; axis < RANK; axis++) {
            const i64 i = at[axis] + (offset && axis <= 3 ? offset[axis - 1] : 0);
            inside &= i >= 0 && i <= m->last[axis];
            line += i * m->stride[axis];
        }
        for (i64 byte = at[0] * element; byte < (at[0] + m->count[0]) * element; byte += CHUNK) {
            const i64 left = inside && byte >= 0 && byte < line_bytes ? line_bytes - byte : 0;
            visit(context, swizzled(address, m->swizzle), left ? m->data + line + byte : NULL,
                  (int)(left < CHUNK ? left : CHUNK));
            address += CHUNK;
        }
    }
}
