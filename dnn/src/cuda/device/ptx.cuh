/* Every PTX instruction that the kernels use. No other file holds inline assembly.
 * Shared memory is addressed in 32 bits, from dynamic_shared(). Needs IN_DTYPE. */
#ifndef VOX_CUDA_DEVICE_PTX_CUH
#define VOX_CUDA_DEVICE_PTX_CUH

#include "cuda/device/tensor_map.cuh"
#include "tensor/view.cuh"

typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;
typedef long long i64;

/* Tensor cores take f16 for f16 data, and bf16 for bf16 data and for the pieces of an f32.
 * With TF32 defined as 1, wgmma takes that type: eight terms at a time, and never transposed. */
#if TF32
#define MMA_TYPES "tf32.tf32"
#define WGMMA_DEPTH "k8"
#define WGMMA_TRANSPOSES(text)
#else
#if IN_DTYPE == 1
#define MMA_TYPES "f16.f16"
#else
#define MMA_TYPES "bf16.bf16"
#endif
#define WGMMA_DEPTH "k16"
#define WGMMA_TRANSPOSES(text) text
#endif

/* Conversions, to nearest even. */

VOX_INLINE u32 pack_f16(float low, float high) {
    u32 both;
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(both) : "f"(high), "f"(low));
#else
    asm("{.reg .b16 l, h; cvt.rn.f16.f32 l, %2; cvt.rn.f16.f32 h, %1; mov.b32 %0, {l, h};}"
        : "=r"(both)
        : "f"(high), "f"(low));
#endif
    return both;
}

VOX_INLINE u32 pack_bf16(float low, float high) {
#if __CUDA_ARCH__ >= 800
    u32 both;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(both) : "f"(high), "f"(low));
    return both;
#else
    const u32 l = __float_as_uint(low), h = __float_as_uint(high);
    return (low != low ? 0x7fff : (l + 0x7fff + (l >> 16 & 1)) >> 16) |
           (high != high ? 0x7fff : (h + 0x7fff + (h >> 16 & 1)) >> 16) << 16;
#endif
}

/* Before sm_90, where nothing takes TF32, this leaves the bits as they are. */
VOX_INLINE u32 round_to_tf32(u32 bits) {
#if __CUDA_ARCH__ >= 900
    asm("cvt.rn.tf32.f32 %0, %0;" : "+r"(bits));
#endif
    return bits;
}

VOX_INLINE float f16_to_float(u16 bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

/* One instruction each, good to 2 ulp. Subnormal operands and results become zero. */

VOX_INLINE float quick_exp2(float value) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(value));
    return value;
}

VOX_INLINE float quick_reciprocal(float value) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
    return value;
}

/* Shared memory. */

extern __shared__ __align__(1024) char dynamic_shared_memory[];

VOX_INLINE u32 dynamic_shared() { return (u32)__cvta_generic_to_shared(dynamic_shared_memory); }

/* For plain loads and stores: *(uint4 *)shared_pointer(address). */
VOX_INLINE void *shared_pointer(u32 address) { return __cvta_shared_to_generic(address); }

/* A named barrier, 1 to 15, among `threads` threads. */
VOX_INLINE void barrier_sync(int id, int threads) {
    asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

/* The same, and tells them all whether any of them voted yes. */
VOX_INLINE bool barrier_any(int id, int threads, bool vote) {
    u32 any;
    asm volatile("{.reg .pred p; setp.ne.b32 p, %3, 0; bar.red.or.pred p, %1, %2, p;"
                 "selp.u32 %0, 1, 0, p;}"
                 : "=r"(any)
                 : "r"(id), "r"(threads), "r"((int)vote)
                 : "memory");
    return any;
}

VOX_INLINE void prefetch_l2(const void *address) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

/* Keeps the compiler from moving work on these registers in among asynchronous instructions, which
 * ptxas answers by serialising them. */
template <int COUNT> VOX_INLINE void pin(float *values) {
#pragma unroll
    for (int i = 0; i < COUNT; i++) asm volatile("" : "+f"(values[i])::"memory");
}

/* Hides a value's origin, so that the compiler neither hoists nor recomputes what depends on it. */
VOX_INLINE u32 opaque(u32 value) {
    asm volatile("" : "+r"(value));
    return value;
}

/* Tells the compiler what it cannot see: that this points to global memory. */
template <typename T> VOX_INLINE T *as_global(T *pointer) {
    __builtin_assume(__isGlobal(pointer));
    return pointer;
}

template <typename T> VOX_INLINE T *opaque(T *pointer) {
    asm volatile("" : "+l"(pointer));
    return as_global(pointer);
}

/* Kernels that overlap their predecessor in the stream: see vox_launch.overlaps_previous. */

VOX_INLINE void wait_for_previous_kernel() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

VOX_INLINE void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/* Four 8x8 matrices of 16-bit values; lane l gives the address of row l % 8 of matrix l / 8. */
template <bool TRANSPOSE> VOX_INLINE void load_matrices(u32 *r, u32 address) {
    if (TRANSPOSE)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                     : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                     : "r"(address)
                     : "memory");
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                     : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                     : "r"(address)
                     : "memory");
}

/* The first two of them; the addresses of lanes 16 to 31 are ignored. */
template <bool TRANSPOSE> VOX_INLINE void load_two_matrices(u32 *r, u32 address) {
    if (TRANSPOSE)
        asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0,%1}, [%2];"
                     : "=r"(r[0]), "=r"(r[1])
                     : "r"(address)
                     : "memory");
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0,%1}, [%2];"
                     : "=r"(r[0]), "=r"(r[1])
                     : "r"(address)
                     : "memory");
}

#if __CUDA_ARCH__ >= 800

/* Copies BYTES (4, 8 or 16), of which the first `valid` come from `from` and the rest are zero. */
template <int BYTES> VOX_INLINE void copy_async(u32 to, const void *from, int valid) {
    if (BYTES == 16)
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from),
                     "r"(valid)
                     : "memory");
    else
        asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(to), "l"(from),
                     "n"(BYTES), "r"(valid)
                     : "memory");
}

/* The same for all of BYTES or none, in fewer instructions. */
template <int BYTES> VOX_INLINE void copy_async_or_zero(u32 to, const void *from, bool present) {
    if (BYTES == 16)
        asm volatile("{.reg .pred p; setp.eq.b32 p, %2, 0;"
                     "cp.async.cg.shared.global [%0], [%1], 16, p;}" ::"r"(to),
                     "l"(from), "r"((int)present)
                     : "memory");
    else
        asm volatile("{.reg .pred p; setp.eq.b32 p, %2, 0;"
                     "cp.async.ca.shared.global [%0], [%1], %3, p;}" ::"r"(to),
                     "l"(from), "r"((int)present), "n"(BYTES)
                     : "memory");
}

VOX_INLINE void copy_commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int PENDING> VOX_INLINE void copy_wait() {
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

/* For each half of three pairs of bf16: the larger of `most` and |a - b|, unless that is NaN. */
VOX_INLINE u32 larger_gap_bf16(u32 most, u32 a, u32 b) {
    asm("{.reg .b32 gap; fma.rn.bf16x2 gap, %2, %3, %1; abs.bf16x2 gap, gap;"
        "max.bf16x2 %0, %0, gap;}"
        : "+r"(most)
        : "r"(a), "r"(b), "r"(0xbf80bf80u));
    return most;
}

#define MMA_16X8X16(types)                                                                         \
    asm("mma.sync.aligned.m16n8k16.row.col.f32." types                                             \
        ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"                               \
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                                           \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

/* d += a b on a warp's m16n8k16 fragments. */
VOX_INLINE void mma_16x8x16(float *d, const u32 *a, const u32 *b) { MMA_16X8X16(MMA_TYPES); }

/* The same in bf16, whatever the data's type. */
VOX_INLINE void mma_16x8x16_bf16(float *d, const u32 *a, const u32 *b) { MMA_16X8X16("bf16.bf16"); }

VOX_INLINE void mma_16x8x8(float *d, const u32 *a, u32 b) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32." MMA_TYPES
        ".f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
        : "r"(a[0]), "r"(a[1]), "r"(b));
}

/* d += a b in f64 on m16n8k4 fragments, which before sm_90 are two m8n8k4. */
VOX_INLINE void mma_16x8x4(double *d, const double *a, double b) {
#if __CUDA_ARCH__ >= 900
    asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5}, {%6}, "
        "{%0,%1,%2,%3};"
        : "+d"(d[0]), "+d"(d[1]), "+d"(d[2]), "+d"(d[3])
        : "d"(a[0]), "d"(a[1]), "d"(b));
#else
#pragma unroll
    for (int i = 0; i < 2; i++)
        asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
            : "+d"(d[2 * i]), "+d"(d[2 * i + 1])
            : "d"(a[i]), "d"(b));
#endif
}

#endif
#if __CUDA_ARCH__ >= 900

/* The inverse of load_matrices. */
template <bool TRANSPOSE> VOX_INLINE void store_matrices(u32 address, const u32 *r) {
    if (TRANSPOSE)
        asm volatile(
            "stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1,%2,%3,%4};" ::"r"(address),
            "r"(r[0]), "r"(r[1]), "r"(r[2]), "r"(r[3])
            : "memory");
    else
        asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1,%2,%3,%4};" ::"r"(address),
                     "r"(r[0]), "r"(r[1]), "r"(r[2]), "r"(r[3])
                     : "memory");
}

/* Orders this thread's ordinary shared-memory accesses before those of wgmma and TMA. */
VOX_INLINE void fence_async_proxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

/* True in one lane of a full warp, the same each time. Unlike a test of the lane's number, it lets
 * the compiler keep that lane's work in uniform registers. */
VOX_INLINE bool elect_one() {
    u32 elected;
    asm volatile("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p;}"
                 : "=r"(elected));
    return elected;
}

/* mbarriers: 8 bytes of shared memory each. */

VOX_INLINE void mbarrier_init(u32 barrier, int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals)
                 : "memory");
}

VOX_INLINE void mbarrier_arrive(u32 barrier) {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

/* Arrives, and makes the phase also wait for `bytes` from bulk copies. */
VOX_INLINE void mbarrier_arrive_expect(u32 barrier, u32 bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
                 : "memory");
}

/* One of the counted arrivals, made when this thread's copy_async calls so far are complete. */
VOX_INLINE void mbarrier_arrive_after_copies(u32 barrier) {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(barrier) : "memory");
}

/* Waits until the phase with this parity is complete. A new barrier passes parity 1. */
VOX_INLINE void mbarrier_wait(u32 barrier, u32 parity) {
    asm volatile("{.reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;"
                 "@!done bra again;}" ::"r"(barrier),
                 "r"(parity)
                 : "memory");
}

/* Bulk copies. A box in shared memory starts at a multiple of 128 bytes. Tensor maps here have
 * rank 5, and coordinates are innermost first. */

VOX_INLINE void tensor_map_prefetch(const tensor_map *map) {
    asm volatile("prefetch.tensormap [%0];" ::"l"(map) : "memory");
}

VOX_INLINE void tensor_load(u32 to, const tensor_map *map, const int *at, u32 barrier) {
    asm volatile("cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes "
                 "[%0], [%1, {%3,%4,%5,%6,%7}], [%2];" ::"r"(to),
                 "l"(map), "r"(barrier), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4])
                 : "memory");
}

/* `offset` is the filter tap's, width first. */
VOX_INLINE void tensor_load_im2col(u32 to, const tensor_map *map, const int *at, const int *offset,
                                   u32 barrier) {
    asm volatile(
        "cp.async.bulk.tensor.5d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes "
        "[%0], [%1, {%3,%4,%5,%6,%7}], [%2], {%8,%9,%10};" ::"r"(to),
        "l"(map), "r"(barrier), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4]),
        "h"((u16)offset[0]), "h"((u16)offset[1]), "h"((u16)offset[2])
        : "memory");
}

/* Clusters. */

VOX_INLINE void cluster_sync() {
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

VOX_INLINE void mbarrier_arrive_at(u32 barrier, u32 rank) {
    asm volatile("{.reg .b32 remote; mapa.shared::cluster.u32 remote, %0, %1;"
                 "mbarrier.arrive.shared::cluster.b64 _, [remote];}" ::"r"(barrier),
                 "r"(rank)
                 : "memory");
}

/* tensor_load to the same address and barrier in each block whose rank's bit is in `blocks`. */
VOX_INLINE void tensor_load_multicast(u32 to, const tensor_map *map, const int *at, u32 barrier,
                                      u16 blocks) {
    asm volatile("cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 ".multicast::cluster [%0], [%1, {%3,%4,%5,%6,%7}], [%2], %8;" ::"r"(to),
                 "l"(map), "r"(barrier), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4]),
                 "h"(blocks)
                 : "memory");
}

#endif
#if __CUDA_ARCH__ == 900

template <int REGISTERS> VOX_INLINE void take_registers() {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(REGISTERS));
}

template <int REGISTERS> VOX_INLINE void give_registers() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(REGISTERS));
}

/* A matrix in shared memory; all in bytes. Unswizzled, it is made of 128-byte core matrices of 8
 * rows: `leading` steps to the next along the reduction and `stride` to the next along M or N.
 * Adding 1 to a descriptor moves its start by 16 bytes. */
VOX_INLINE u64 matrix_descriptor(u32 address, u32 leading, u32 stride, int swizzle) {
    const u64 mode = swizzle == 128 ? 1 : swizzle == 64 ? 2 : swizzle == 32 ? 3 : 0;
    return (u64)((address & 0x3ffff) >> 4 | leading >> 4 << 16) | (u64)(stride >> 4) << 32 |
           mode << 62;
}

#include "cuda/device/wgmma.cuh"

/* d (N / 2 registers) = a b + (add ? d : 0) on a warpgroup's m64nNk16. `a` is a descriptor or four
 * registers. TA and TB are 1 where M or N, and not the reduction, is contiguous. */
template <int N, int TA = 0, int TB = 0, typename A>
VOX_INLINE void wgmma(float *d, A a, u64 b, int add = 1) {
    wgmma_of<N>::template run<TA, TB>(d, a, b, add);
}

VOX_INLINE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
VOX_INLINE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int PENDING> VOX_INLINE void wgmma_wait() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

#endif
#endif
