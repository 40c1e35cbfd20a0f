/* The host's twin of cuda/device/ptx.cuh, which documents each wrapper. */
#pragma once

#include "cuda/device/tensor_map.cuh"
#include "tensor/view.cuh"

#if TF32
#define MMA_TYPE EMU_TF32
#else
#define MMA_TYPE (IN_DTYPE == 1 ? EMU_F16 : EMU_BF16)
#endif

inline u32 pack_f16(float low, float high) {
    return emu_narrow(low, EMU_F16) | emu_narrow(high, EMU_F16) << 16;
}
inline u32 pack_bf16(float low, float high) {
    return emu_narrow(low, EMU_BF16) | emu_narrow(high, EMU_BF16) << 16;
}
inline u32 round_to_tf32(u32 bits) {
    const bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
    return (is_nan ? 0x7fffffff : bits + 0xfff + (bits >> 13 & 1)) & ~0x1fffu;
}
inline float f16_to_float(u16 bits) { return emu_widen(bits, EMU_F16); }

inline float flushed(float value) {
    return fabs(value) < 0x1p-126F ? copysign(0.0F, value) : value;
}
inline float quick_exp2(float value) { return flushed(__builtin_exp2f(value)); }
inline float quick_reciprocal(float value) { return flushed(1 / flushed(value)); }

inline u32 dynamic_shared() { return 1024; }
inline void *shared_pointer(u32 address) { return __cvta_shared_to_generic(address); }
#define dynamic_shared_memory ((char *)shared_pointer(dynamic_shared()))
inline void barrier_sync(int id, int threads) { emu_barrier(id, threads, 0); }
inline bool barrier_any(int id, int threads, bool vote) { return emu_barrier(id, threads, vote); }
inline void prefetch_l2(const void *) {}
template <int COUNT> void pin(float *) {}
inline u32 opaque(u32 value) { return value; }
template <typename T> T *as_global(T *pointer) { return pointer; }
template <typename T> T *opaque(T *pointer) { return pointer; }
inline void wait_for_previous_kernel() { emu_wait_for_previous_kernel(); }
inline void let_next_kernel_start() {}

template <bool TRANSPOSE> void load_matrices(u32 *r, u32 address) {
    emu_load_matrices(r, address, 4, TRANSPOSE);
}
template <bool TRANSPOSE> void load_two_matrices(u32 *r, u32 address) {
    emu_load_matrices(r, address, 2, TRANSPOSE);
}

#if __CUDA_ARCH__ >= 800

template <int BYTES> void copy_async(u32 to, const void *from, int valid) {
    emu_copy_async(to, from, BYTES, valid);
}
template <int BYTES> void copy_async_or_zero(u32 to, const void *from, bool present) {
    emu_copy_async(to, from, BYTES, present ? BYTES : 0);
}
inline void copy_commit() { emu_copy_commit(); }
template <int PENDING> void copy_wait() { emu_copy_wait(PENDING); }
inline u32 larger_gap_bf16(u32 most, u32 a, u32 b) {
    float halves[2];
    for (int i = 0; i < 2; i++) {
        const auto half = [i](u32 pair) { return emu_widen(pair >> 16 * i & 0xffff, EMU_BF16); };
        halves[i] = __builtin_fmaxf(half(most), fabs(half(a) - half(b)));
    }
    return pack_bf16(halves[0], halves[1]);
}
inline void mma_16x8x16(float *d, const u32 *a, const u32 *b) { emu_mma(d, a, b, 16, MMA_TYPE); }
inline void mma_16x8x16_bf16(float *d, const u32 *a, const u32 *b) {
    emu_mma(d, a, b, 16, EMU_BF16);
}
inline void mma_16x8x8(float *d, const u32 *a, u32 b) { emu_mma(d, a, &b, 8, MMA_TYPE); }
inline void mma_16x8x4(double *d, const double *a, double b) { emu_mma_f64(d, a, &b, 4); }

#endif
#if __CUDA_ARCH__ >= 900

template <bool TRANSPOSE> void store_matrices(u32 address, const u32 *r) {
    emu_store_matrices(address, r, 4, TRANSPOSE);
}
inline void fence_async_proxy() { emu_fence_async_proxy(); }
inline bool elect_one() { return __syncwarp(), threadIdx.x % 32 == 0; }

inline void cluster_sync() { emu_cluster_arrive(), emu_cluster_wait(); }

inline void mbarrier_init(u32 barrier, int arrivals) { emu_mbarrier_init(barrier, arrivals); }
inline void mbarrier_arrive_at(u32 barrier, u32 rank) { emu_mbarrier_arrive(barrier, rank, 1, 0); }
inline void mbarrier_arrive(u32 barrier) { mbarrier_arrive_at(barrier, emu_cluster_rank()); }
inline void mbarrier_arrive_expect(u32 barrier, u32 bytes) {
    emu_mbarrier_arrive(barrier, emu_cluster_rank(), 1, bytes);
}
inline void mbarrier_arrive_after_copies(u32 barrier) { emu_mbarrier_arrive_after_copies(barrier); }
inline void mbarrier_wait(u32 barrier, u32 parity) { emu_mbarrier_wait(barrier, parity); }

inline void tensor_map_prefetch(const tensor_map *) {}
inline void tensor_load_multicast(u32 to, const tensor_map *map, const int *at, u32 barrier,
                                  u16 blocks) {
    emu_tensor_load(to, map, at, nullptr, barrier, blocks);
}
inline void tensor_load_im2col(u32 to, const tensor_map *map, const int *at, const int *offset,
                               u32 barrier) {
    emu_tensor_load(to, map, at, offset, barrier, 1 << emu_cluster_rank());
}
inline void tensor_load(u32 to, const tensor_map *map, const int *at, u32 barrier) {
    tensor_load_im2col(to, map, at, nullptr, barrier);
}

#endif
#if __CUDA_ARCH__ == 900

template <int REGISTERS> void take_registers() {}
template <int REGISTERS> void give_registers() {}

inline u64 matrix_descriptor(u32 address, u32 leading, u32 stride, int swizzle) {
    const u64 mode = swizzle ? 9 - __ffs(swizzle) : 0;
    return emu_join((address & 0x3ffff) >> 4 | leading >> 4 << 16, stride >> 4) | mode << 62;
}

template <int N, int TA = 0, int TB = 0> UNCHECKED void wgmma(float *d, u64 a, u64 b, int add = 1) {
    static_assert(N % 8 == 0 && N >= 8 && N <= 256);
    const emu_wgmma mine = {d, nullptr, a, b, N, TA, TB, add, MMA_TYPE};
    emu_wgmma_issue(&mine);
}

template <int N, int TA = 0, int TB = 0>
UNCHECKED void wgmma(float *d, const u32 *a, u64 b, int add = 1) {
    const emu_wgmma mine = {d, a, 0, b, N, 0, TB, add, MMA_TYPE};
    emu_wgmma_issue(&mine);
}

inline void wgmma_fence() { emu_wgmma_fence(); }
inline void wgmma_commit() { emu_wgmma_commit(); }
template <int PENDING> void wgmma_wait() { emu_wgmma_wait(PENDING); }

#endif
