/* What generated kernels need beyond C++14. With TUNE_SIMULATE they run on the host, without Vitis. */
#ifndef TUNE_HLS_H
#define TUNE_HLS_H

#include <math.h>
#include <stdint.h>

#ifdef TUNE_SIMULATE
#include "tune-simulation.h"
#else
#include <hls_stream.h>
#include <hls_vector.h>

/* To Vitis, a port is a pointer and a task is a call. */
template <class T> using tune_port = T *;
#define TUNE_TASKS
#define TUNE_TASK(...) __VA_ARGS__
#define TUNE_JOIN
#endif

/* The operations of tune's language that C++ lacks. None traps, since padding is computed too. */

#define TUNE_INFINITY INFINITY
#define TUNE_NAN NAN

inline long tune_clamp(long i, long n) { return i < 0 ? 0 : i >= n ? n - 1 : i; }

inline long tune_wrap(long i, long n) {
    const long rest = i % n;
    return rest < 0 ? rest + n : rest;
}

inline long tune_reflect(long i, long n) {
    const long period = n > 1 ? 2 * n - 2 : 1, place = tune_wrap(i, period);
    return place < n ? place : period - place;
}

/* A NaN passes through both. */
template <class T> inline T tune_least(T a, T b) { return a < b || a != a ? a : b; }
template <class T> inline T tune_most(T a, T b) { return a > b || a != a ? a : b; }

template <class T> inline T tune_toward_floor(T rest, T b) { return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest; }

template <class U, class T> inline T tune_power(T base, T exponent) {
    U result = exponent >= 0, square = base;
    for (unsigned bit = 0; bit < 8 * sizeof(T) - 1; bit++, square *= square)
        if (exponent >> bit & 1) result *= square;
    return result;
}

#define TUNE_ONE(function, name, T, value) inline T tune_##function##_##name(T a) { return value; }
#define TUNE_TWO(function, name, T, value) inline T tune_##function##_##name(T a, T b) { return value; }

#define TUNE_INTEGER(name, T, U)                                                                     \
    TUNE_ONE(abs, name, T, a < 0 ? 0 - (U)a : a)                                                     \
    TUNE_TWO(min, name, T, tune_least(a, b))                                                     \
    TUNE_TWO(max, name, T, tune_most(a, b))                                                      \
    TUNE_TWO(mod, name, T, b == 0 || b == -1 ? 0 : tune_toward_floor<T>(a % b, b))                   \
    TUNE_TWO(floordiv, name, T, b == 0 || b == -1 ? (T)((U)a * b) : a / b - (tune_mod_##name(a, b) != a % b)) \
    TUNE_TWO(shl, name, T, (U)b < 8 * sizeof(T) ? (U)a << b : 0)                                     \
    TUNE_TWO(shr, name, T, a >> ((U)b < 8 * sizeof(T) ? b : 8 * sizeof(T) - 1))                      \
    TUNE_TWO(pow, name, T, tune_power<U>(a, b))

#define TUNE_SAME(function, name, T, f) TUNE_ONE(function, name, T, function##f(a))

#define TUNE_FLOAT(name, T, f)                                                                       \
    TUNE_SAME(sqrt, name, T, f) TUNE_SAME(exp, name, T, f) TUNE_SAME(log, name, T, f)                \
    TUNE_SAME(sin, name, T, f) TUNE_SAME(cos, name, T, f) TUNE_SAME(tan, name, T, f)                 \
    TUNE_SAME(asin, name, T, f) TUNE_SAME(acos, name, T, f) TUNE_SAME(atan, name, T, f)              \
    TUNE_SAME(log2, name, T, f) TUNE_SAME(log10, name, T, f) TUNE_SAME(log1p, name, T, f)            \
    TUNE_SAME(exp2, name, T, f) TUNE_SAME(expm1, name, T, f) TUNE_SAME(sinh, name, T, f)             \
    TUNE_SAME(cosh, name, T, f) TUNE_SAME(asinh, name, T, f) TUNE_SAME(acosh, name, T, f)            \
    TUNE_SAME(atanh, name, T, f) TUNE_SAME(cbrt, name, T, f) TUNE_SAME(erf, name, T, f)              \
    TUNE_SAME(erfc, name, T, f)                                                                      \
    TUNE_SAME(tanh, name, T, f) TUNE_SAME(floor, name, T, f) TUNE_SAME(ceil, name, T, f)             \
    TUNE_SAME(trunc, name, T, f)                                                                     \
    TUNE_ONE(abs, name, T, fabs##f(a))                                                               \
    TUNE_ONE(round, name, T, rint##f(a))                                                             \
    TUNE_TWO(min, name, T, tune_least(a, b))                                                     \
    TUNE_TWO(max, name, T, tune_most(a, b))                                                      \
    TUNE_TWO(pow, name, T, pow##f(a, b))                                                             \
    TUNE_TWO(atan2, name, T, atan2##f(a, b))                                                         \
    TUNE_TWO(mod, name, T, tune_toward_floor<T>(fmod##f(a, b), b))                                   \
    TUNE_TWO(floordiv, name, T, b == 0 ? a / b : rint##f((a - tune_mod_##name(a, b)) / b))

TUNE_INTEGER(i32, int32_t, uint32_t)
TUNE_INTEGER(i64, int64_t, uint64_t)
TUNE_FLOAT(f32, float, f)
TUNE_FLOAT(f64, double, )

#endif
