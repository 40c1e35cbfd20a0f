#include "cuda/conv/inplace_matmul/family.h"

static const size_t MOST_PARTIAL_BYTES = 60 << 20;

/* Multiply-adds a second on one multiprocessor. */
static double product_rate(const matmul_job *job) {
    const vox_device_info *info = &job->device->info;
    const double *peak = info->flops_per_s, each = 0.5 / info->processors;
    if (job->engine == VOX_ENGINE_TABLE) return job->fit->table_share * peak[1] * each;
    if (job->engine == VOX_ENGINE_MITCHELL) return job->fit->mitchell_share * peak[1] * each;
    if (matmul_is_half_mma(job))
        return (vox_gpu_has(job->device, VOX_GPU_WGMMA) ? job->fit->mma_share
                                                        : job->fit->peak_share) *
               peak[0] * each;
    if (job->element_bytes < 8) return job->fit->peak_share * peak[1] * each;
    return (vox_gpu_has(job->device, VOX_GPU_FAST_F64_MMA) ? job->fit->f64_speedup : 1) * peak[2] *
           each;
}

/* One element's share of the lines of memory that a warp touches. */
static double line_seconds(const matmul_job *job, matmul_access access) {
    const double apart = access.step < INT64_MAX ? (double)access.step * job->element_bytes : 0;
    return job->fit->line_seconds * fmin(apart / 128, 1);
}

static double kernel_seconds(const matmul_job *job, const matmul_tiling *t) {
    const vox_device *device = job->device;
    const double rows = t->tile.rows, columns = t->tile.columns;
    const double steps = ceil(job->mean_terms / t->tile_k / t->splits);
    const double image =
        job->fit->image_access_seconds / job->image.vector + line_seconds(job, job->image);
    const double step =
        job->fit->step_seconds + t->tile_k * (rows * columns / product_rate(job) + rows * image +
                                              columns * line_seconds(job, job->factor));
    const double busy =
        job->fit->block_seconds + rows * columns * job->fit->output_seconds + steps * step;
    const double alone =
        busy + job->fit->block_latency + steps * job->fit->step_latency / (t->stages - 1);

    /* Blocks that share a multiprocessor fill each other's waits. */
    const int64_t each = vox_ceil_div(t->blocks * t->splits, device->info.processors);
    const int64_t waves = each / t->resident, rest = each % t->resident;
    const double working = (double)waves * fmax(t->resident * busy, alone) +
                           (rest ? fmax((double)rest * busy, alone) : 0);
    const double memory = vox_problem_bytes(job->problem) / device->info.bytes_per_s;
    return job->fit->start_seconds + fmax(working, memory) +
           job->fit->unhidden * fmin(working, memory);
}

double matmul_seconds(const matmul_job *job, matmul_choice choice) {
    const matmul_tiling t = matmul_settle(job, choice);
    if (t.resident <= 0) return INFINITY;
    if (t.splits == 1) return kernel_seconds(job, &t);
    const vox_partials partials = matmul_partials(job, t.splits);
    if (vox_partials_bytes(job->problem, &partials) > MOST_PARTIAL_BYTES) return INFINITY;
    return kernel_seconds(job, &t) + vox_reduce_seconds(job->device, job->problem, &partials);
}
