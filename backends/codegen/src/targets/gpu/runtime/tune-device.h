/* What tune's kernels use, in CUDA and in OpenCL: pointers, vectors, and the operations that C lacks. */
#ifndef TUNE_DEVICE_H
#define TUNE_DEVICE_H

#if defined(__OPENCL_VERSION__) || defined(__CUDACC_RTC__)
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned int uint32_t;
typedef unsigned long uint64_t;
#define INT32_MIN (-2147483647 - 1)
#define INT64_MIN (-9223372036854775807L - 1)
#else
#include <math.h>
#include <stdint.h>
#endif

#ifdef __OPENCL_VERSION__

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#define TUNE_INLINE static inline __attribute__((always_inline, unused))
#define TUNE_IN(T) __global const T *
#define TUNE_OUT(T) __global T *
#define TUNE_ALONE restrict
#define TUNE_SHARED(T, name, cells, offset) __local T name[cells] __attribute__((aligned(16)))
#define tune_load(V, array, first) (*(__global const V *)(array + (first)))
#define tune_store(V, array, first, ...) (*(__global V *)(array + (first)) = (V)(__VA_ARGS__))
#define tune_load_shared(V, array, first) (*(__local const V *)(array + (first)))
#define tune_store_shared(V, array, first, ...) (*(__local V *)(array + (first)) = (V)(__VA_ARGS__))
#define tune_copy_async(V, to, first, from, source) (*(__local V *)(to + (first)) = tune_load(V, from, source))
#define tune_await_older(groups) ((void)0)
#define TUNE_LIBRARY(function, suffix) function
/* On a processor: one vector at a time leaves the fewest cells over, and an edge has too few for any. */
#define TUNE_ALONG_ROW _Pragma("clang loop interleave_count(1) unroll(disable)")
#define TUNE_AT_EDGES _Pragma("clang loop vectorize(disable) unroll(disable)")

#else

#define TUNE_INLINE __device__ __forceinline__
#define TUNE_SHARED(T, name, cells, offset) T *const name = (T *)(tune_shared + offset)
#define TUNE_LIBRARY(function, suffix) function##suffix

/* An emulator has its own, which count and check every access. */
#ifndef TUNE_IN
extern __shared__ __align__(16) unsigned char tune_shared[];
#define TUNE_IN(T) const T *
#define TUNE_OUT(T) T *
#define TUNE_ALONE __restrict__
#define tune_load(V, array, first) (*(const V *)(array + (first)))
#define tune_store(V, array, first, ...) (*(V *)(array + (first)) = make_##V(__VA_ARGS__))
#define tune_load_shared tune_load
#define tune_store_shared tune_store

/* From sm_80 on, a copy of 4, 8 or 16 bytes to shared memory passes through no register, and is waited for by count. */
template <class V> TUNE_INLINE void tune_start_copy(V *to, const V *from) {
#if __CUDA_ARCH__ >= 800
    const unsigned place = __cvta_generic_to_shared(to);
    if (sizeof(V) == 16) asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(place), "l"(from));
    else if (sizeof(V) == 8) asm volatile("cp.async.ca.shared.global [%0], [%1], 8;" ::"r"(place), "l"(from));
    else if (sizeof(V) == 4) asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(place), "l"(from));
    else
#endif
        *to = *from;
}
#define tune_copy_async(V, to, first, from, source) tune_start_copy((V *)(to + (first)), (const V *)(from + (source)))
#if __CUDA_ARCH__ >= 800
#define tune_await_older(groups) asm volatile("cp.async.commit_group; cp.async.wait_group " #groups ";" ::: "memory")
#else
#define tune_await_older(groups) ((void)0)
#endif
#endif

#endif

#ifdef __CUDACC_RTC__
#define TUNE_INFINITY (1.0f / 0.0f)
#define TUNE_NAN (0.0f / 0.0f)
#else
#define TUNE_INFINITY INFINITY
#define TUNE_NAN NAN
#endif

/* Boundary rules: each brings a subscript into [0, n). Only one read from data has 64 bits. */
#define TUNE_RULES(name, T)                                                          \
    TUNE_INLINE int tune_clamp_##name(T i, int n) { return i < 0 ? 0 : i < n ? i : n - 1; } \
    TUNE_INLINE int tune_wrap_##name(T i, int n) { return i % n < 0 ? i % n + n : i % n; }  \
    TUNE_INLINE int tune_reflect_##name(T i, int n) {                                \
        const int64_t period = n > 1 ? 2 * (int64_t)n - 2 : 1, far = i < 0 ? -(int64_t)i : i; \
        const int64_t turn = (uint64_t)far < (uint64_t)period ? far : (uint64_t)far % period; \
        return turn < n ? turn : period - turn;                                      \
    }
TUNE_RULES(i32, int32_t)
TUNE_RULES(i64, int64_t)
#define TUNE_RULE(rule, i, n) (sizeof(i) > 4 ? rule##_i64(i, n) : rule##_i32(i, n))
#define tune_clamp(i, n) TUNE_RULE(tune_clamp, i, n)
#define tune_wrap(i, n) TUNE_RULE(tune_wrap, i, n)
#define tune_reflect(i, n) TUNE_RULE(tune_reflect, i, n)

/* None of these traps, so a branch that is not taken may still be computed. */
#define TUNE_INTEGER(name, T, U, bits)                                                    \
    TUNE_INLINE T tune_min_##name(T a, T b) { return a < b ? a : b; }                     \
    TUNE_INLINE T tune_max_##name(T a, T b) { return a > b ? a : b; }                     \
    TUNE_INLINE T tune_abs_##name(T a) { return a < 0 ? (T)(0 - (U)a) : a; }              \
    TUNE_INLINE T tune_floordiv_##name(T a, T b) {                                        \
        if (b == 0 || b == -1) return (T)((U)a * (U)b);                                   \
        return a / b - (a % b != 0 && (a < 0) != (b < 0));                                \
    }                                                                                     \
    TUNE_INLINE T tune_mod_##name(T a, T b) {                                             \
        if (b == 0 || b == -1) return 0;                                                  \
        return a % b != 0 && (a < 0) != (b < 0) ? a % b + b : a % b;                      \
    }                                                                                     \
    TUNE_INLINE T tune_shl_##name(T a, T b) { return (U)b < bits ? (T)((U)a << b) : 0; }  \
    TUNE_INLINE T tune_shr_##name(T a, T b) { return a >> ((U)b < bits ? b : bits - 1); } \
    TUNE_INLINE T tune_pow_##name(T a, T b) {                                             \
        U result = b >= 0, square = (U)a;                                                 \
        for (; b > 0; b >>= 1, square *= square) result *= b & 1 ? square : 1;            \
        return (T)result;                                                                 \
    }

#define TUNE_OF_ONE(ours, T, theirs) \
    TUNE_INLINE T ours(T a) { return theirs(a); }
#define TUNE_OF_TWO(ours, T, theirs) \
    TUNE_INLINE T ours(T a, T b) { return theirs(a, b); }

/* A NaN passes through min and max, which the library's would drop. */
#define TUNE_FLOAT(name, T, f)                                                           \
    TUNE_OF_ONE(tune_abs_##name, T, TUNE_LIBRARY(fabs, f))                               \
    TUNE_OF_ONE(tune_sqrt_##name, T, TUNE_LIBRARY(sqrt, f))                              \
    TUNE_OF_ONE(tune_exp_##name, T, TUNE_LIBRARY(exp, f))                                \
    TUNE_OF_ONE(tune_log_##name, T, TUNE_LIBRARY(log, f))                                \
    TUNE_OF_ONE(tune_sin_##name, T, TUNE_LIBRARY(sin, f))                                \
    TUNE_OF_ONE(tune_cos_##name, T, TUNE_LIBRARY(cos, f))                                \
    TUNE_OF_ONE(tune_tan_##name, T, TUNE_LIBRARY(tan, f))                                \
    TUNE_OF_ONE(tune_tanh_##name, T, TUNE_LIBRARY(tanh, f))                              \
    TUNE_OF_ONE(tune_asin_##name, T, TUNE_LIBRARY(asin, f))                              \
    TUNE_OF_ONE(tune_acos_##name, T, TUNE_LIBRARY(acos, f))                              \
    TUNE_OF_ONE(tune_atan_##name, T, TUNE_LIBRARY(atan, f))                              \
    TUNE_OF_ONE(tune_log2_##name, T, TUNE_LIBRARY(log2, f))                              \
    TUNE_OF_ONE(tune_log10_##name, T, TUNE_LIBRARY(log10, f))                            \
    TUNE_OF_ONE(tune_log1p_##name, T, TUNE_LIBRARY(log1p, f))                            \
    TUNE_OF_ONE(tune_exp2_##name, T, TUNE_LIBRARY(exp2, f))                              \
    TUNE_OF_ONE(tune_expm1_##name, T, TUNE_LIBRARY(expm1, f))                            \
    TUNE_OF_ONE(tune_sinh_##name, T, TUNE_LIBRARY(sinh, f))                              \
    TUNE_OF_ONE(tune_cosh_##name, T, TUNE_LIBRARY(cosh, f))                              \
    TUNE_OF_ONE(tune_asinh_##name, T, TUNE_LIBRARY(asinh, f))                            \
    TUNE_OF_ONE(tune_acosh_##name, T, TUNE_LIBRARY(acosh, f))                            \
    TUNE_OF_ONE(tune_atanh_##name, T, TUNE_LIBRARY(atanh, f))                            \
    TUNE_OF_ONE(tune_cbrt_##name, T, TUNE_LIBRARY(cbrt, f))                              \
    TUNE_OF_ONE(tune_erf_##name, T, TUNE_LIBRARY(erf, f))                                \
    TUNE_OF_ONE(tune_erfc_##name, T, TUNE_LIBRARY(erfc, f))                              \
    TUNE_OF_ONE(tune_floor_##name, T, TUNE_LIBRARY(floor, f))                            \
    TUNE_OF_ONE(tune_ceil_##name, T, TUNE_LIBRARY(ceil, f))                              \
    TUNE_OF_ONE(tune_trunc_##name, T, TUNE_LIBRARY(trunc, f))                            \
    TUNE_OF_ONE(tune_round_##name, T, TUNE_LIBRARY(rint, f))                             \
    TUNE_INLINE T tune_min_##name(T a, T b) { return ((a < b) | (a != a)) ? a : b; }     \
    TUNE_INLINE T tune_max_##name(T a, T b) { return ((a > b) | (a != a)) ? a : b; }     \
    TUNE_OF_TWO(tune_pow_##name, T, TUNE_LIBRARY(pow, f))                                \
    TUNE_OF_TWO(tune_atan2_##name, T, TUNE_LIBRARY(atan2, f))                            \
    TUNE_INLINE T tune_mod_##name(T a, T b) {                                            \
        const T rest = TUNE_LIBRARY(fmod, f)(a, b);                                      \
        return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;                     \
    }                                                                                    \
    TUNE_INLINE T tune_floordiv_##name(T a, T b) {                                       \
        return b == 0 ? a / b : tune_round_##name((a - tune_mod_##name(a, b)) / b);      \
    }

TUNE_INTEGER(i32, int32_t, uint32_t, 32)
TUNE_INTEGER(i64, int64_t, uint64_t, 64)
TUNE_FLOAT(f32, float, f)
#if !defined(__OPENCL_VERSION__) || defined(cl_khr_fp64)
TUNE_FLOAT(f64, double, )
#endif

#endif
