/* Cache entries: the file's frame, and a tuning record within a sound one. */
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/store.h"
#include "fuzz.h"
#include "planner/tuning/record.h"

static void parse_frame(const char *file, size_t size) {
    const char *key, *value;
    size_t length;
    if (!vox_store_parse(file, size, &key, &value, &length)) return;
    require(key + strlen(key) < value && value + length == file + size, "the parts lie within");
}

/* A fuzzer never guesses the checksum, so the input is also given the right one. */
static void parse_as_body(const uint8_t *body, size_t size) {
    static const char magic[8] = "voxdnn1\n";
    char *file = malloc(16 + size);
    require(file != NULL, "there is memory");
    memcpy(file, magic, sizeof magic);
    XXH64_canonicalFromHash((XXH64_canonical_t *)(file + 8), XXH3_64bits(body, size));
    memcpy(file + 16, body, size);
    parse_frame(file, 16 + size);
    free(file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    parse_frame((const char *)data, size);
    parse_as_body(data, size);
    require(vox_store_put(VOX_SHELF_TUNING, "m\tp", data, size) == VOX_OK, "the cache takes it");
    vox_pool pool = {0};
    const vox_record record = vox_record_load(&pool, "m\tp");
    for (const vox_timing *one = record.timings; one && one->next; one = one->next)
        require(one->nanoseconds <= one->next->nanoseconds, "the fastest come first");
    vox_pool_free(&pool);
    return 0;
}
