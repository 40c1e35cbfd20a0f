/* Exported tuning tables. What is imported must export as a table that imports again. */
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (vox_tuning_import((const char *)data, size, NULL) != VOX_OK) return 0;
    char *table;
    require(vox_tuning_export(&table) == VOX_OK, "it exports");
    require(vox_tuning_import(table, strlen(table), NULL) == VOX_OK, "the export imports");
    require(vox_tuning_clear() == VOX_OK, "it clears");
    free(table);
    return 0;
}
