/* What a kernel compiled for the host calls in the emulated driver. Both C and C++. */
#ifndef VOX_EMULATOR_INSTRUCTIONS_H
#define VOX_EMULATOR_INSTRUCTIONS_H

typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;
typedef long long i64;

typedef struct emu_triple {
    u32 x, y, z;
} emu_triple;

typedef enum emu_register { EMU_THREAD, EMU_BLOCK, EMU_BLOCK_SIZE, EMU_GRID_SIZE } emu_register;
typedef enum emu_type { EMU_F16, EMU_BF16, EMU_TF32 } emu_type;

/* One lane's part in a warp-wide exchange: it gives `value` and gets lane `source`'s. */
typedef struct emu_exchange {
    u64 value, result;
    int source;
    u32 ballot; /* the lanes whose value is not 0 */
} emu_exchange;

typedef struct emu_wgmma {
    float *d;
    const u32 *a_registers; /* NULL: `a` is a descriptor */
    u64 a, b;
    int n, transpose_a, transpose_b, add;
    emu_type type;
} emu_wgmma;

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Ends the launch with this message and the kernel's source line. */
__attribute__((noreturn, format(printf, 1, 2))) void emu_fault(const char *format, ...);

__attribute__((const)) emu_triple emu_read_register(emu_register which);
__attribute__((const)) u32 emu_cluster_rank(void);
void emu_yield(void);

/* Faults unless the running thread may make this access. */
void emu_access(const void *address, u64 bytes, int writes);
void emu_wait_for_previous_kernel(void);
__attribute__((const)) void *emu_shared_pointer(u32 address, u32 rank);
__attribute__((const)) u32 emu_shared_address(const void *pointer);
void emu_fence_async_proxy(void);

/* `threads` 0 means all that have not returned. Gives the number whose `vote` was set. */
int emu_barrier(int id, int threads, int vote);
void emu_cluster_arrive(void);
void emu_cluster_wait(void);
void emu_exchange_lanes(u32 mask, emu_exchange *mine);

void emu_mbarrier_init(u32 address, int arrivals);
void emu_mbarrier_arrive(u32 address, u32 rank, int arrivals, u32 expected_bytes);
void emu_mbarrier_arrive_after_copies(u32 address);
void emu_mbarrier_wait(u32 address, u32 parity);

void emu_copy_async(u32 to, const void *from, int bytes, int valid);
void emu_copy_commit(void);
void emu_copy_wait(int pending);

/* `offset` is NULL for a tiled map. `ranks` has a bit for each block that receives the box. */
void emu_tensor_load(u32 to, const void *map, const int *at, const int *offset, u32 barrier_address,
                     u32 ranks);

__attribute__((const)) u16 emu_narrow(float value, emu_type type);
__attribute__((const)) float emu_widen(u32 bits, emu_type type);
void emu_load_matrices(u32 *registers, u32 address, int count, int transpose);
void emu_store_matrices(u32 address, const u32 *registers, int count, int transpose);
/* m16n8 with `depth` terms. */
void emu_mma(float *d, const u32 *a, const u32 *b, int depth, emu_type type);
void emu_mma_f64(double *d, const double *a, const double *b, int depth);
void emu_wgmma_fence(void);
void emu_wgmma_issue(const emu_wgmma *mine);
void emu_wgmma_commit(void);
void emu_wgmma_wait(int pending);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
