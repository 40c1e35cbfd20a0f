#include "cpu/runtime/device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "cpu/runtime/threads.h"
#include "measure/trial.h"

/* The packs: each is a vox_cpu_NAME. Of two that tie, the earlier wins. */
#define ALGORITHMS(X)                                                                              \
    X(approximate), X(approximate_gradient), X(chanwise), X(chanwise_gradient), X(columns),        \
        X(direct), X(direct_gradient), X(fold), X(matmul_1x1x1), X(naive), X(winograd),            \
        X(norm_naive), X(norm_tiled)
#define NAME(name) vox_cpu_##name
#define ADDRESS(name) &vox_cpu_##name

extern const vox_algorithm ALGORITHMS(NAME);
const vox_algorithm *const vox_cpu_algorithms[] = {ALGORITHMS(ADDRESS), NULL};

static void close_device(vox_device *device) { free(device); }

static void describe(vox_device *device, vox_text *lines) {
    vox_append(lines, "device: %s\n", device->info.name);
    vox_append(lines, "instruction set: %s\n", ((vox_cpu *)device)->instructions->name);
    vox_append(lines, "cores: %d\n", device->info.processors);
}

static vox_status allocate(vox_device *device, size_t bytes, void **memory) {
    (void)device;
    if (posix_memalign(memory, VOX_WORKSPACE_ALIGNMENT, bytes ? bytes : 1) == 0) return VOX_OK;
    return vox_fail(VOX_OUT_OF_MEMORY, "cannot allocate %zu bytes of host memory", bytes);
}

static void free_memory(vox_device *device, void *memory) {
    (void)device;
    free(memory);
}

static vox_status copy(vox_device *device, void *to, const void *from, size_t bytes) {
    (void)device;
    if (bytes) memmove(to, from, bytes);
    return VOX_OK;
}

static const vox_backend backend = {
    .algorithms = vox_cpu_algorithms,
    .close = close_device,
    .describe = describe,
    .allocate = allocate,
    .free = free_memory,
    .copy = copy,
    .trial = &vox_cpu_trial,
};

static vox_status choose_instructions(const vox_instruction_set **chosen) {
    const char *wanted = getenv("VOXDNN_CPU_ISA");
    char names[64] = "";
    for (const vox_instruction_set *set = vox_instruction_sets; set->name; set++) {
        if (!set->is_supported()) continue;
        *chosen = set;
        if (!wanted || !*wanted || strcmp(wanted, set->name) == 0) return VOX_OK;
        const size_t length = strlen(names);
        (void)snprintf(names + length, sizeof names - length, " %s", set->name);
    }
    return vox_fail(VOX_BAD_ARGUMENT, "VOXDNN_CPU_ISA: \"%s\" is none of this processor's:%s",
                    wanted, names);
}

static int64_t cache_bytes(int level, int64_t if_unknown) {
    const long bytes = sysconf(level);
    return bytes > 0 ? bytes : if_unknown;
}

vox_status vox_cpu_open(vox_device **device) {
    const vox_instruction_set *instructions = vox_instruction_sets;
    const vox_status status = choose_instructions(&instructions);
    if (status != VOX_OK) return status;
    vox_cpu *cpu = malloc(sizeof *cpu);
    if (!cpu) return vox_no_memory();
    const int cores = vox_count_cores();
    const double flops = 4 * VOX_CYCLES_PER_SECOND * instructions->f32->lanes * cores;
    *cpu = (vox_cpu){
        .base = {.backend = &backend,
                 .info = {.kind = VOX_DEVICE_CPU,
                          .processors = cores,
                          .cache_bytes = cache_bytes(_SC_LEVEL3_CACHE_SIZE, 8 << 20),
                          .bytes_per_s = 25e9 * cores,
                          .flops_per_s = {flops, flops, flops / 2},
                          .name = "CPU"},
                 .launch_seconds = 2e-6},
        .instructions = instructions,
        .core_cache_bytes = vox_min(cache_bytes(_SC_LEVEL2_CACHE_SIZE, 512 << 10), 2 << 20),
    };
    *device = &cpu->base;
    return VOX_OK;
}
