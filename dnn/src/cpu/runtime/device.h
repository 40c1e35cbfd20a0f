/* The CPU as a device. */
#ifndef VOX_CPU_RUNTIME_DEVICE_H
#define VOX_CPU_RUNTIME_DEVICE_H

#include "cpu/kernels/kernels.h"
#include "planner/device.h"
#include "voxdnn/cpu.h"

typedef struct vox_cpu {
    vox_device base;
    const vox_instruction_set *instructions;
    int64_t core_cache_bytes; /* the largest cache that a core has to itself */
    int threads;              /* 0: as OpenMP says */
    vox_parallel_for parallel_for;
    void *runtime;
} vox_cpu;

/* Costs are counted in one core's cycles, of which each has two vector multiply-adds. */
#define VOX_CYCLES_PER_SECOND 3.9e9

/* VOXDNN_CPU_ISA, if set, names the instruction set to use. */
vox_status vox_cpu_open(vox_device **device);

static inline const vox_cpu *vox_cpu_of(const vox_handle *handle) {
    return (const vox_cpu *)vox_device_of(handle);
}

#endif
