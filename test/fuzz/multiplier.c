/* Multiplier tables. What is read must be written as bytes that read back as the same table. */
#include "voxdnn/multiplier.h"

#include "fuzz.h"

static void read_table(const uint8_t *data, size_t size) {
    const vox_multiplier *table, *again;
    if (vox_multiplier_from_bytes(data, size, &table) != VOX_OK) return;
    uint8_t bytes[1 << 14];
    const size_t count = vox_multiplier_to_bytes(table, bytes, sizeof bytes);
    require(vox_multiplier_from_bytes(bytes, count, &again) == VOX_OK && again == table,
            "it survives a round trip");
}

/* The larger sizes are reached by repeating the input. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static uint8_t repeated[1 << 16];
    read_table(data, size);
    for (size_t i = 0; size && i < sizeof repeated; i++) repeated[i] = data[i % size];
    read_table(repeated, sizeof repeated);
    return 0;
}
