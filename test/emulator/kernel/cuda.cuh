/* CUDA's built-in names, for a kernel that g++ compiles. */
#include <instructions.h>

#define __CUDACC__ 1
#define __CUDACC_RTC__ 1
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __launch_bounds__(...)
#define __maxnreg__(count)
#define __forceinline__ inline
#define __noinline__
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ static thread_local
#define __builtin_assume(condition) ((condition) ? (void)0 : emu_fault("a false assumption"))
#define threadIdx emu_read_register(EMU_THREAD)
#define blockIdx emu_read_register(EMU_BLOCK)
#define blockDim emu_read_register(EMU_BLOCK_SIZE)
#define gridDim emu_read_register(EMU_GRID_SIZE)
#define UNCHECKED __attribute__((no_sanitize("thread", "alignment")))

typedef decltype(sizeof 0) size_t;
enum { warpSize = 32 };
thread_local char emu_static_anchor;

template <typename T> UNCHECKED void emu_call(void (*kernel)(T), const void *argument) {
    kernel(*(const T *)argument);
}

/* What the sanitizers' instrumentation calls. */
extern "C" {
#define HOOK UNCHECKED __attribute__((used)) void
#define ACCESS_HOOKS(N)                                                                            \
    HOOK __tsan_read##N(void *at) { emu_access(at, N, 0); }                                        \
    HOOK __tsan_write##N(void *at) { emu_access(at, N, 1); }
ACCESS_HOOKS(1)
ACCESS_HOOKS(2)
ACCESS_HOOKS(4) ACCESS_HOOKS(8) ACCESS_HOOKS(16) HOOK __tsan_read_range(void *at, long bytes) {
    emu_access(at, bytes, 0);
}
HOOK __tsan_write_range(void *at, long bytes) { emu_access(at, bytes, 1); }
HOOK __tsan_init() {}
HOOK __ubsan_handle_type_mismatch_v1(void *, void *at) {
    emu_fault("a misaligned access at %p", at);
}
HOOK __ubsan_handle_divrem_overflow(void *, void *, void *) { emu_fault("a division by zero"); }
int printf(const char *format, ...);
void *memcpy(void *to, const void *from, size_t bytes);
void *memset(void *to, int value, size_t bytes);
}

#define VECTORS(NAME, T)                                                                           \
    struct __align__(2 * sizeof(T)) NAME##2 {                                                      \
        T x, y;                                                                                    \
    };                                                                                             \
    struct NAME##3 {                                                                               \
        T x, y, z;                                                                                 \
    };                                                                                             \
    struct __align__(sizeof(T) < 4 ? 4 * sizeof(T) : 16) NAME##4 {                                 \
        T x, y, z, w;                                                                              \
    };                                                                                             \
    inline NAME##2 make_##NAME##2(T x, T y) { return {x, y}; }                                     \
    inline NAME##3 make_##NAME##3(T x, T y, T z) { return {x, y, z}; }                             \
    inline NAME##4 make_##NAME##4(T x, T y, T z, T w) { return {x, y, z, w}; }
VECTORS(int, int);
VECTORS(uint, u32);
VECTORS(short, short);
VECTORS(ushort, u16);
VECTORS(float, float);
VECTORS(double, double);
VECTORS(longlong, i64);
VECTORS(ulonglong, u64);

/* Arithmetic. */

template <typename A, typename B> constexpr auto min(A a, B b) { return b < a || a != a ? +b : +a; }
template <typename A, typename B> constexpr auto max(A a, B b) { return b > a || a != a ? +b : +a; }
template <typename T> constexpr T abs(T a) { return a < 0 ? -a : a; }

#define UNARY(NAME)                                                                                \
    inline double NAME(double a) { return __builtin_##NAME(a); }                                   \
    inline float NAME(float a) { return __builtin_##NAME##f(a); }                                  \
    inline float NAME##f(float a) { return __builtin_##NAME##f(a); }
#define BINARY(NAME)                                                                               \
    inline double NAME(double a, double b) { return __builtin_##NAME(a, b); }                      \
    inline float NAME##f(float a, float b) { return __builtin_##NAME##f(a, b); }
UNARY(exp);
UNARY(exp2);
UNARY(log);
UNARY(log2);
UNARY(erf);
UNARY(erfc);
UNARY(tanh);
UNARY(sqrt);
UNARY(cos);
UNARY(sin);
UNARY(fabs);
UNARY(rint);
UNARY(floor);
UNARY(ceil);
UNARY(trunc);
BINARY(fmin);
BINARY(fmax);
BINARY(copysign);
BINARY(pow);
inline double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
inline float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
#define fmaf __builtin_fmaf
#define __fmaf_rn __builtin_fmaf
#define ldexp __builtin_ldexp
#define ldexpf __builtin_ldexpf
#define ilogb __builtin_ilogb
#define isfinite __builtin_isfinite
#define isnan __builtin_isnan
#define isinf __builtin_isinf
inline float __frcp_rn(float a) { return 1 / a; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __fadd_rn(float a, float b) { return a + b; }

#define CAST(NAME, TO, FROM)                                                                       \
    inline TO NAME(FROM a) { return __builtin_bit_cast(TO, a); }
CAST(__float_as_uint, u32, float);
CAST(__float_as_int, int, float);
CAST(__uint_as_float, float, u32);
CAST(__int_as_float, float, int);
CAST(__double_as_longlong, i64, double);
CAST(__longlong_as_double, double, i64);
inline int __double2loint(double a) { return (int)__double_as_longlong(a); }
inline int __double2hiint(double a) { return (int)(__double_as_longlong(a) >> 32); }
inline u64 emu_join(u32 low, u32 high) { return (u64)high << 32 | low; }
inline double __hiloint2double(int high, int low) {
    return __longlong_as_double(emu_join(low, high));
}

inline u32 __umulhi(u32 a, u32 b) { return (u64)a * b >> 32; }
inline u64 __umul64hi(u64 a, u64 b) { return (unsigned __int128)a * b >> 64; }
inline int __popc(u32 a) { return __builtin_popcount(a); }
inline int __popcll(u64 a) { return __builtin_popcountll(a); }
inline int __ffs(int a) { return __builtin_ffs(a); }
inline int __ffsll(i64 a) { return __builtin_ffsll(a); }
inline int __clz(int a) { return a ? __builtin_clz(a) : 32; }
inline u32 __funnelshift_r(u32 low, u32 high, u32 by) { return emu_join(low, high) >> by % 32; }
inline u32 __funnelshift_rc(u32 low, u32 high, u32 by) {
    return emu_join(low, high) >> min(by, 32);
}
inline u32 __funnelshift_l(u32 low, u32 high, u32 by) {
    return emu_join(low, high) << by % 32 >> 32;
}

inline u32 __vminu2(u32 a, u32 b) {
    return min(a & 0xffff, b & 0xffff) | min(a >> 16, b >> 16) << 16;
}
inline u32 __byte_perm(u32 low, u32 high, u32 selector) {
    u32 result = 0;
    for (int i = 0; i < 4; i++)
        result |= (emu_join(low, high) >> (selector >> 4 * i & 7) * 8 & 0xff) << 8 * i;
    return result;
}

/* Memory. One thread runs at a time, so everything is atomic and ordered. */

template <typename T> T __ldg(const T *from) { return *from; }
template <typename T> void __stcg(T *to, T value) { *to = value; }
#define __ldca __ldg
#define __ldcg __ldg
#define __ldcs __ldg
#define __ldcv __ldg
#define __stcs __stcg
#define ATOMIC(NAME, RESULT)                                                                       \
    template <typename T, typename V> T NAME(T *at, V given) {                                     \
        const T old = *at, value = given;                                                          \
        *at = RESULT;                                                                              \
        return old;                                                                                \
    }
ATOMIC(atomicAdd, old + value);
ATOMIC(atomicOr, old | value);
ATOMIC(atomicExch, value);
ATOMIC(atomicMax, max(old, value));
ATOMIC(atomicMin, min(old, value));
ATOMIC(atomicInc, old >= value ? 0 : old + 1);
inline void __threadfence() {}
inline void __threadfence_block() {}
inline void __nanosleep(u32) { emu_yield(); }
inline void __trap() { emu_fault("trap"); }
inline size_t __cvta_generic_to_shared(const void *at) { return emu_shared_address(at); }
inline void *__cvta_shared_to_generic(size_t at) {
    return emu_shared_pointer(at, emu_cluster_rank());
}

/* Barriers, votes and shuffles. */

inline int __syncthreads_count(int vote) { return emu_barrier(0, 0, vote); }
inline int __syncthreads_or(int vote) { return __syncthreads_count(vote) > 0; }
inline int __syncthreads_and(int vote) { return __syncthreads_count(!vote) == 0; }
inline void __syncthreads() { __syncthreads_count(0); }

UNCHECKED inline u32 __ballot_sync(u32 mask, int vote) {
    emu_exchange mine = {vote != 0};
    emu_exchange_lanes(mask, &mine);
    return mine.ballot;
}

inline int __any_sync(u32 mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(u32 mask, int vote) { return __ballot_sync(mask, !vote) == 0; }
inline void __syncwarp(u32 mask = ~0u) { __ballot_sync(mask, 0); }

template <typename T> UNCHECKED auto __shfl_sync(u32 mask, T given, int source, int width = 32) {
    auto value = +given;
    emu_exchange mine = {0, 0, (int)(threadIdx.x % 32 & -width | source & (width - 1))};
    __builtin_memcpy(&mine.value, &value, sizeof value);
    emu_exchange_lanes(mask, &mine);
    __builtin_memcpy(&value, &mine.result, sizeof value);
    return value;
}

template <typename T> auto __shfl_xor_sync(u32 mask, T value, int bits, int width = 32) {
    return __shfl_sync(mask, value, threadIdx.x ^ bits, width);
}

template <typename T> auto __shfl_down_sync(u32 mask, T value, u32 by, int width = 32) {
    const int lane = threadIdx.x % width;
    return __shfl_sync(mask, value, lane + by < width ? lane + by : lane, width);
}

template <typename T> auto __shfl_up_sync(u32 mask, T value, u32 by, int width = 32) {
    const int lane = threadIdx.x % width;
    return __shfl_sync(mask, value, lane >= by ? lane - by : lane, width);
}
