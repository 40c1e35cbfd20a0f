#include "cuda/runtime/architecture.h"

enum {
    VOLTA = VOX_GPU_INDEPENDENT_THREADS,
    AMPERE = VOLTA | VOX_GPU_MMA | VOX_GPU_TF32 | VOX_GPU_ASYNC_COPY,
    BLACKWELL = AMPERE | VOX_GPU_TMA | VOX_GPU_CLUSTERS | VOX_GPU_OVERLAPPING_LAUNCH,
    A100 = AMPERE | VOX_GPU_FAST_F64_MMA,
    HOPPER = BLACKWELL | VOX_GPU_FAST_F64_MMA | VOX_GPU_WGMMA,
    NOT_INHERITED = VOX_GPU_FAST_F64_MMA | VOX_GPU_WGMMA, /* by a later `sm` that has no row */
};

/* The H100's bandwidth and 16-bit rate are measured; the rest are nine tenths of the data sheet's
 * bandwidth and about eight tenths of its rates, f32 and f64 without tensor cores. */
static const vox_architecture table[] = {
    {70, "Volta", VOLTA, 96, "V100", 80, 6, 0.81e12, {100e12, 13e12, 6.2e12}},
    {75, "Turing", VOLTA, 64, "T4", 40, 4, 0.29e12, {52e12, 6.5e12, 0.2e12}},
    {80, "Ampere", A100, 163, "A100 SXM", 108, 40, 1.83e12, {250e12, 16e12, 7.8e12}},
    {86, "Ampere", AMPERE, 99, "RTX A6000", 84, 6, 0.69e12, {120e12, 30e12, 0.47e12}},
    {89, "Ada", AMPERE, 99, "RTX 4090", 128, 72, 0.91e12, {132e12, 66e12, 1.0e12}},
    {90, "Hopper", HOPPER, 227, "H100 SXM", 132, 50, 3.0e12, {790e12, 53e12, 27e12}},
    {100, "Blackwell", BLACKWELL, 227, "B200", 148, 126, 7.0e12, {1800e12, 60e12, 30e12}},
    {120, "Blackwell", BLACKWELL, 99, "RTX 5090", 170, 96, 1.61e12, {168e12, 84e12, 1.3e12}},
};
static const vox_architecture *const newest = &table[sizeof table / sizeof *table - 1];

const vox_architecture *vox_architecture_near(int sm) {
    const vox_architecture *row = newest;
    while (row > table && row->sm > sm) row--;
    return row;
}

uint32_t vox_architecture_features(int sm) {
    const vox_architecture *row = vox_architecture_near(sm);
    return sm < row->sm ? 0 : sm > row->sm ? row->features & ~NOT_INHERITED : row->features;
}

void vox_refuse_architecture(vox_query *query, uint32_t features) {
    const vox_architecture *row = table;
    while (row < newest && features & ~row->features) row++;
    if (features & NOT_INHERITED)
        vox_refuse(query, "needs a %s GPU (sm_%d)", row->name, row->sm);
    else
        vox_refuse(query, "needs sm_%d or newer", row->sm);
}
