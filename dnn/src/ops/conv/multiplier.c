/* Makes, names, reads and writes multiplier tables. In ApproxTrain's format, which this file calls
 * narrow, the byte at i * 2^M + j is 128 * carry + mantissa, with the mantissa in the low M bits.
 */
#include "ops/conv/multiplier.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/error.h"
#include "base/lock.h"

enum { CARRY = 128, DESIGNS = 3, OLD_FORMAT_BYTES = 4 * VOX_TABLE_BYTES };

static const char *const design_names[DESIGNS] = {"exact", "mitchell", "mbm"};

static const vox_multiplier *all;

static size_t narrow_size(int bits) { return (size_t)1 << 2 * bits; }

static int minimally_biased_entry(int q, int i, int j) {
    const int sum = (i | 1) + (j | 1), carry = sum / q, rest = sum % q;
    const int corrected = rest + (5 * q >> (6 + carry));
    if (corrected < q) return carry * CARRY + corrected;
    return CARRY + (carry ? rest : (corrected - q) / 2);
}

static int design_entry(vox_multiplier_design design, int q, int i, int j) {
    if (design == VOX_MULTIPLIER_MINIMALLY_BIASED) return minimally_biased_entry(q, i, j);
    if (design == VOX_MULTIPLIER_MITCHELL) return (i + j) / q * CARRY + (i + j) % q;
    const int product = (q + i) * (q + j), carry = product >= 2 * q * q;
    return carry * CARRY + product / (q << carry) - q;
}

static void fill_design(vox_multiplier_design design, int bits, unsigned char *narrow) {
    const int q = 1 << bits;
    for (int i = 0; i < q; i++)
        for (int j = 0; j < q; j++) *narrow++ = (unsigned char)design_entry(design, q, i, j);
}

static bool is_design(vox_multiplier_design design, int bits, const unsigned char *narrow) {
    unsigned char expected[VOX_TABLE_BYTES];
    fill_design(design, bits, expected);
    return memcmp(expected, narrow, narrow_size(bits)) == 0;
}

static void name_table(vox_multiplier *m, const unsigned char *narrow) {
    int design = 0;
    while (design < DESIGNS && !is_design((vox_multiplier_design)design, m->bits, narrow)) design++;
    if (design < DESIGNS)
        snprintf(m->name, sizeof m->name, "%s_%d", design_names[design], m->bits);
    else
        snprintf(m->name, sizeof m->name, "table_%016" PRIx64,
                 (uint64_t)XXH3_64bits(narrow, narrow_size(m->bits)));
}

/* The one multiplier that has this table, which must be valid. */
static vox_status intern(int bits, const unsigned char *narrow, const vox_multiplier **multiplier) {
    if (!multiplier) return vox_null_argument("multiplier");
    vox_multiplier *made = calloc(1, sizeof *made);
    if (!made) return vox_no_memory();
    const int shift = VOX_TABLE_BITS - bits;
    for (int at = 0; at < VOX_TABLE_BYTES; at++) {
        const int i = at / VOX_TABLE_SIDE >> shift, j = at % VOX_TABLE_SIDE >> shift;
        const int entry = narrow[(i << bits) + j];
        made->table[at] = (unsigned char)((entry & CARRY) | entry % CARRY << shift);
    }
    made->bits = bits;
    made->is_mitchell = is_design(VOX_MULTIPLIER_MITCHELL, bits, narrow);
    name_table(made, narrow);
    vox_lock();
    const vox_multiplier *known = all;
    while (known && (strcmp(known->name, made->name) != 0 ||
                     memcmp(known->table, made->table, VOX_TABLE_BYTES) != 0))
        known = known->next;
    if (!known) {
        made->next = all;
        all = made;
    }
    vox_unlock();
    *multiplier = known ? known : made;
    if (known) free(made);
    return VOX_OK;
}

static vox_status check_bits(int bits) {
    if (bits >= 1 && bits <= VOX_TABLE_BITS) return VOX_OK;
    vox_fail(VOX_BAD_ARGUMENT, "bits: a table has 1 to 7 mantissa bits, not %d", bits);
    return VOX_BAD_ARGUMENT;
}

vox_status vox_multiplier_generate(vox_multiplier_design design, int bits,
                                   const vox_multiplier **multiplier) {
    if (check_bits(bits)) return VOX_BAD_ARGUMENT;
    if ((unsigned)design >= DESIGNS)
        return vox_fail(VOX_BAD_ARGUMENT, "design: %d is not a vox_multiplier_design", (int)design);
    unsigned char narrow[VOX_TABLE_BYTES] = {0};
    fill_design(design, bits, narrow);
    return intern(bits, narrow, multiplier);
}

vox_status vox_multiplier_from_function(int bits, float (*product)(float, float, void *),
                                        void *context, const vox_multiplier **multiplier) {
    if (check_bits(bits)) return VOX_BAD_ARGUMENT;
    if (!product) return vox_null_argument("product");
    unsigned char narrow[VOX_TABLE_BYTES] = {0};
    const int q = 1 << bits;
    for (int at = 0; at < q * q; at++) {
        const float a = 1 + (float)(at >> bits) / (float)q, b = 1 + (float)(at % q) / (float)q;
        const float result = product(a, b, context);
        if (!(result >= 1 && result < 4))
            return vox_fail(VOX_BAD_ARGUMENT,
                            "product: gave %g for %g x %g, but a table holds only [1, 4)", result,
                            a, b);
        const int carry = result >= 2;
        narrow[at] = (unsigned char)(carry * CARRY + (int)(result * (float)(q >> carry)) - q);
    }
    return intern(bits, narrow, multiplier);
}

/* Both older layouts have the mantissa in bits 16 to 22. The first has the carry in bit 1, and
 * leftovers in bit 0 and in bit 23 or 24, one of which is always set. The second has the carry in
 * bit 31, and nothing else. */
static vox_status from_words(const unsigned char *bytes, const vox_multiplier **multiplier) {
    const uint32_t mantissa = 127U << 16, leading_one = 3U << 23;
    unsigned char narrow[VOX_TABLE_BYTES];
    bool first_layout = false;
    for (int at = 0; at < VOX_TABLE_BYTES; at++, bytes += 4) {
        const uint32_t word = bytes[0] | bytes[1] << 8 | bytes[2] << 16 | (uint32_t)bytes[3] << 24;
        if (!at) first_layout = word & leading_one;
        const uint32_t carry = first_layout ? 2 : 1U << 31;
        const uint32_t known = mantissa | carry | (first_layout ? leading_one | 1 : 0);
        if (word & ~known || (first_layout && !(word & leading_one)))
            return vox_fail(VOX_BAD_ARGUMENT,
                            "the 32-bit table's entry (%d, %d), 0x%08" PRIx32 ", %s",
                            at / VOX_TABLE_SIDE, at % VOX_TABLE_SIDE, word,
                            word & ~known ? "has stray bits" : "lacks its layout's leading one");
        narrow[at] = (unsigned char)((word & carry ? CARRY : 0) | (word & mantissa) >> 16);
    }
    return intern(VOX_TABLE_BITS, narrow, multiplier);
}

vox_status vox_multiplier_from_bytes(const void *bytes, size_t size,
                                     const vox_multiplier **multiplier) {
    if (size && !bytes) return vox_null_argument("bytes");
    if (size == OLD_FORMAT_BYTES) return from_words(bytes, multiplier);
    int bits = 1;
    while (bits < VOX_TABLE_BITS && narrow_size(bits) != size) bits++;
    if (!size || narrow_size(bits) != size)
        return vox_fail(VOX_BAD_ARGUMENT,
                        "a table's size is 4^M bytes for M from 1 to 7, or 65536 in the older "
                        "format, not %s%zu",
                        size > OLD_FORMAT_BYTES ? "more than " : "",
                        size > OLD_FORMAT_BYTES ? (size_t)OLD_FORMAT_BYTES : size);
    const unsigned char *narrow = bytes;
    for (size_t at = 0; at < size; at++)
        if (narrow[at] % CARRY >> bits)
            return vox_fail(VOX_BAD_ARGUMENT,
                            "the table's entry (%zu, %zu), 0x%02x, has stray bits: with M = %d "
                            "only bit 7 and the low %d may be set",
                            at >> bits, at % (1U << bits), narrow[at], bits, bits);
    return intern(bits, narrow, multiplier);
}

vox_status vox_multiplier_load(const char *path, const vox_multiplier **multiplier) {
    if (!path) return vox_null_argument("path");
    unsigned char *bytes = malloc(OLD_FORMAT_BYTES + 1);
    if (!bytes) return vox_no_memory();
    FILE *file = fopen(path, "rbe");
    const size_t size = file ? fread(bytes, 1, OLD_FORMAT_BYTES + 1, file) : 0;
    const vox_status status = !file || ferror(file)
                                  ? vox_fail(VOX_IO_ERROR, "cannot be read: %s", strerror(errno))
                                  : vox_multiplier_from_bytes(bytes, size, multiplier);
    if (file) fclose(file);
    free(bytes);
    if (!status) return VOX_OK;
    char cause[256];
    snprintf(cause, sizeof cause, "%s", vox_last_error());
    return vox_fail(status, "%s: %s", path, cause);
}

size_t vox_multiplier_to_bytes(const vox_multiplier *multiplier, void *bytes, size_t capacity) {
    if (!multiplier) return 0;
    const int bits = multiplier->bits, shift = VOX_TABLE_BITS - bits;
    const size_t size = narrow_size(bits);
    for (size_t at = 0; bytes && size <= capacity && at < size; at++) {
        const size_t i = at >> bits << shift, j = at % (1U << bits) << shift;
        const int entry = multiplier->table[i * VOX_TABLE_SIDE + j];
        ((unsigned char *)bytes)[at] = (unsigned char)((entry & CARRY) | entry % CARRY >> shift);
    }
    return size;
}

vox_status vox_multiplier_save(const vox_multiplier *multiplier, const char *path) {
    if (!multiplier || !path) return vox_null_argument(path ? "multiplier" : "path");
    unsigned char narrow[VOX_TABLE_BYTES];
    const size_t size = vox_multiplier_to_bytes(multiplier, narrow, sizeof narrow);
    FILE *file = fopen(path, "wbe");
    const bool written = file && fwrite(narrow, 1, size, file) == size;
    if (file && fclose(file) == 0 && written) return VOX_OK;
    return vox_fail(VOX_IO_ERROR, "%s: cannot be written: %s", path, strerror(errno));
}

int vox_multiplier_bits(const vox_multiplier *multiplier) {
    return multiplier ? multiplier->bits : 0;
}

const char *vox_multiplier_name(const vox_multiplier *multiplier) {
    return multiplier ? multiplier->name : NULL;
}

vox_status vox_multiplier_find(const char *name, const vox_multiplier **multiplier) {
    if (!name || !multiplier) return vox_null_argument(name ? "multiplier" : "name");
    for (int design = 0; design < DESIGNS; design++) {
        const size_t length = strlen(design_names[design]);
        if (strlen(name) == length + 2 && !strncmp(name, design_names[design], length) &&
            name[length] == '_' && name[length + 1] >= '0' && name[length + 1] <= '9')
            return vox_multiplier_generate((vox_multiplier_design)design, name[length + 1] - '0',
                                           multiplier);
    }
    vox_lock();
    const vox_multiplier *known = all;
    vox_unlock();
    while (known && strcmp(known->name, name) != 0) known = known->next;
    if (!known)
        return vox_fail(VOX_BAD_ARGUMENT,
                        "multiplier: \"%.40s\" is not exact_M, mitchell_M or mbm_M with M from 1 "
                        "to 7, nor a table that has been loaded",
                        name);
    *multiplier = known;
    return VOX_OK;
}

float vox_multiplier_product(const vox_multiplier *multiplier, float a, float b) {
    return multiplier ? vox_table_product(multiplier->table, a, b) : a * b;
}
