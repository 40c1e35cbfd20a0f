/* Tensor cores and the instructions that feed them. Lane l holds row l / 4 of each 8x8 matrix of a
 * fragment, and columns 2 (l % 4) and the next. */
#include <math.h>
#include <string.h>

#include "machine.h"
#include "tensor/values.cuh"

enum { ROWS = 16, MOST_DEPTH = 16, MOST_COLUMNS = 256 };

u16 emu_narrow(float value, emu_type type) { return vox_narrow(value, type == EMU_F16 ? 10 : 7); }

static inline float widen(u32 bits, emu_type type) {
    if (type == EMU_F16) return vox_widen_f16(bits);
    return vox_float_from_bits(type == EMU_BF16 ? bits << 16 : bits & 0xffffe000U);
}

float emu_widen(u32 bits, emu_type type) { return widen(bits, type); }

typedef struct movement {
    u32 *registers;
    u32 address;
    int count, transpose, stores;
} movement;

static void move_matrices(void *const lanes[32]) {
    const movement *all = lanes[0];
    for (int source = 0; source < 8 * all->count; source++) {
        const int matrix = source / 8, row = source % 8;
        const u32 address = ((const movement *)lanes[source])->address;
        char *memory = shared_at(current->block, address, CHUNK, CHUNK);
        if (all->stores) mark_written(current->block, address, CHUNK, false);
        for (int column = 0; column < 8; column++, memory += 2) {
            const int place = all->transpose ? column * 8 + row : row * 8 + column;
            char *held =
                (char *)&((movement *)lanes[place / 2])->registers[matrix] + place % 2 * 2L;
            memcpy(all->stores ? memory : held, all->stores ? held : memory, 2);
        }
    }
}

void emu_load_matrices(u32 *registers, u32 address, int count, int transpose) {
    gather_whole_warp(move_matrices, &(movement){registers, address, count, transpose, false});
}

void emu_store_matrices(u32 address, const u32 *registers, int count, int transpose) {
    gather_whole_warp(move_matrices,
                      &(movement){(u32 *)registers, address, count, transpose, true});
}

/* One warp's product, unpacked. */
typedef struct product {
    int columns, depth;
    double a[ROWS][MOST_DEPTH], b[MOST_DEPTH][MOST_COLUMNS];
} product;

static product unpacked;

/* A tensor core rounds its sums toward zero, which is why long chains in it lose accuracy. */
static inline float truncated(double sum) {
    u64 bits;
    memcpy(&bits, &sum, sizeof bits);
    bits &= ~0ULL << 29;
    memcpy(&sum, &bits, sizeof sum);
    return (float)sum;
}

static void multiply_row(int row, double *restrict sums) {
    for (int first = 0; first < unpacked.columns; first += 8) {
        double eight[8] = {0};
        for (int k = 0; k < unpacked.depth; k++)
            for (int i = 0; i < 8; i++) eight[i] += unpacked.a[row][k] * unpacked.b[k][first + i];
        memcpy(sums + first, eight, sizeof eight);
    }
}

static void accumulate(float *const d[32], bool add) {
    for (int row = 0; row < ROWS; row++) {
        double sums[MOST_COLUMNS];
        multiply_row(row, sums);
        for (int column = 0; column < unpacked.columns; column++) {
            float *sum =
                &d[row % 8 * 4 + column % 8 / 2][column / 8 * 4 + row / 8 * 2 + column % 2];
            *sum = truncated(add ? *sum + sums[column] : sums[column]);
        }
    }
}

/* Spreads a register over the terms that it holds, in 16-byte piece `piece` of the reduction. */
static void unpack_word(double *terms, size_t pitch, u32 word, int piece, int lane, emu_type type) {
    const size_t first = (size_t)piece * 4 + lane % 4;
    if (type == EMU_TF32) {
        terms[first * pitch] = widen(word, type);
        return;
    }
    terms[2 * first * pitch] = widen(word & 0xffff, type);
    terms[(2 * first + 1) * pitch] = widen(word >> 16, type);
}

static void unpack_a(const u32 *a, int count, int lane, emu_type type) {
    for (int i = 0; i < count; i++)
        unpack_word(unpacked.a[lane / 4 + i % 2 * 8], 1, a[i], i / 2, lane, type);
}

typedef struct mma {
    void *d;
    const void *a, *b;
    int depth;
    emu_type type;
} mma;

static void multiply_fragments(void *const lanes[32]) {
    const mma *all = lanes[0];
    const int pieces = all->depth / (all->type == EMU_TF32 ? 4 : 8);
    float *d[32];
    unpacked.columns = 8;
    unpacked.depth = all->depth;
    for (int lane = 0; lane < 32; lane++) {
        const mma *mine = lanes[lane];
        unpack_a(mine->a, 2 * pieces, lane, all->type);
        for (int i = 0; i < pieces; i++)
            unpack_word(&unpacked.b[0][lane / 4], MOST_COLUMNS, ((const u32 *)mine->b)[i], i, lane,
                        all->type);
        d[lane] = mine->d;
    }
    accumulate(d, true);
}

void emu_mma(float *d, const u32 *a, const u32 *b, int depth, emu_type type) {
    gather_whole_warp(multiply_fragments, &(mma){d, a, b, depth, type});
}

static void multiply_f64(void *const lanes[32]) {
    for (int lane = 0; lane < 32; lane++) {
        const mma *mine = lanes[lane];
        for (int i = 0; i < 4; i++)
            for (int k = 0; k < mine->depth; k++) {
                const double *a = ((const mma *)lanes[lane / 4 * 4 + k % 4])->a;
                const double *b = ((const mma *)lanes[(lane % 4 * 2 + i % 2) * 4 + k % 4])->b;
                ((double *)mine->d)[i] =
                    fma(a[k / 4 * 2 + i / 2], b[k / 4], ((double *)mine->d)[i]);
            }
    }
}

void emu_mma_f64(double *d, const double *a, const double *b, int depth) {
    gather_whole_warp(multiply_f64, &(mma){d, a, b, depth});
}

/* wgmma. Each warp makes its own 16 rows, when it waits for them. */

typedef struct chunk {
    u32 words[4];
    u32 address;
} chunk;

typedef struct issued {
    emu_wgmma shape;
    float *d[32];
    u32 a_registers[32][4];
    chunk a[2 * ROWS], b[];
} issued;

/* Chunk number `i` of an operand holds half of row i / 2's terms. Where the operand is transposed,
 * it holds term i % 16 of the eight rows from i / 16 * 8 on. */
static u32 chunk_address(u64 descriptor, bool transposed, u32 i) {
    const u32 start = (descriptor & 0x3fff) << 4, leading = (descriptor >> 16 & 0x3fff) << 4;
    const u32 stride = (descriptor >> 32 & 0x3fff) << 4, mode = (u32)(descriptor >> 62);
    const u32 span = mode ? 256 >> mode : 0, phase = (descriptor >> 49 & 7) << 7;
    const u32 octet = i / 16, line = transposed ? i % 8 : i / 2 % 8;
    const u32 half = transposed ? i / 8 % 2 : i % 2;
    if (!span) return start + octet * stride + half * leading + line * CHUNK;
    const u32 per_line = span / CHUNK;
    const u32 offset = transposed
                           ? octet / per_line * leading + octet % per_line * CHUNK + half * stride
                           : octet * stride + half * CHUNK;
    return swizzled(start + offset + line * span - phase, span) + phase;
}

static void read_operand(chunk *chunks, u64 descriptor, bool transposed, int first_row, int rows) {
    for (int i = 0; i < 2 * rows; i++) {
        chunks[i].address = chunk_address(descriptor, transposed, (u32)(2 * first_row + i));
        read_early(chunks[i].words, chunks[i].address, CHUNK);
    }
}

/* Term k of row r goes to values[r * row_pitch + k * term_pitch]. */
static void unpack_operand(double *values, size_t row_pitch, size_t term_pitch, chunk *chunks,
                           int rows, bool transposed, emu_type type) {
    for (size_t i = 0; i < 2 * (size_t)rows; i++) {
        read_late(chunks[i].words, current->block, chunks[i].address, CHUNK);
        for (int word = 0; word < 4; word++)
            if (transposed)
                unpack_word(values + i % 16 * term_pitch, row_pitch, chunks[i].words[word],
                            (int)(i / 16), word, type);
            else
                unpack_word(values + i / 2 * row_pitch, term_pitch, chunks[i].words[word],
                            (int)(i % 2), word, type);
    }
}

static void issue(void *const lanes[32]) {
    const emu_wgmma *all = lanes[0];
    if (running.threads < (current->index / 128 + 1) * 128) emu_fault("wgmma needs four warps");
    if (!current->warp->fenced) emu_fault("wgmma before any wgmma_fence");
    issued *added =
        queue_push(&current->warp->products, sizeof *added + sizeof(chunk) * 2 * all->n);
    added->shape = *all;
    for (int lane = 0; lane < 32; lane++) {
        const emu_wgmma *mine = lanes[lane];
        if (mine->a != all->a || mine->b != all->b || !mine->add != !all->add)
            emu_fault("a warp's lanes give wgmma different descriptors");
        added->d[lane] = mine->d;
        if (all->a_registers) memcpy(added->a_registers[lane], mine->a_registers, sizeof(u32[4]));
    }
    if (!all->a_registers)
        read_operand(added->a, all->a, all->transpose_a, current->index / 32 % 4 * ROWS, ROWS);
    read_operand(added->b, all->b, all->transpose_b, 0, all->n);
}

static void complete(issued *p) {
    const emu_wgmma *shape = &p->shape;
    unpacked.columns = shape->n;
    unpacked.depth = shape->type == EMU_TF32 ? 8 : 16;
    for (int lane = 0; lane < 32 && shape->a_registers; lane++)
        unpack_a(p->a_registers[lane], 4, lane, shape->type);
    if (!shape->a_registers)
        unpack_operand(unpacked.a[0], MOST_DEPTH, 1, p->a, ROWS, shape->transpose_a, shape->type);
    unpack_operand(unpacked.b[0], 1, MOST_COLUMNS, p->b, shape->n, shape->transpose_b, shape->type);
    accumulate(p->d, shape->add);
}

static void commit(void *const lanes[32]) { current->warp->products.groups++; }

static void wait_for_products(void *const lanes[32]) {
    queue *products = &current->warp->products;
    for (issued *p; (p = queue_due(products, *(int *)lanes[0])); queue_pop(products)) complete(p);
}

void emu_wgmma_fence(void) { current->warp->fenced = true; }
void emu_wgmma_issue(const emu_wgmma *mine) { gather_whole_warp(issue, (void *)mine); }
void emu_wgmma_commit(void) { gather_whole_warp(commit, NULL); }
void emu_wgmma_wait(int pending) { gather_whole_warp(wait_for_products, &pending); }
