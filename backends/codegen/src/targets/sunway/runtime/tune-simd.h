/* Four floats or doubles at a time, in the compute core's own vector types. */
#ifndef TUNE_SIMD_H
#define TUNE_SIMD_H

#include <simd.h>

#include "tune-math.h"

#undef tune_row
#undef tune_hold
#define tune_row(T, array, offset) ((T *)(array) + (offset))
#define tune_hold(vector) vector

#define TUNE_IN_EACH_LANE(operation, name, V, T)                                                    \
    TUNE_INLINE V tune_##operation##_##V(V a, V b) {                                                \
        T x[4] __attribute__((aligned(32))), y[4] __attribute__((aligned(32)));                     \
        simd_store(a, x);                                                                           \
        simd_store(b, y);                                                                           \
        for (int lane = 0; lane < 4; lane++) x[lane] = tune_##operation##_##name(x[lane], y[lane]); \
        simd_load(a, x);                                                                            \
        return a;                                                                                   \
    }

#define TUNE_SIMD(name, V, T, native)                                          \
    typedef native V;                                                          \
    TUNE_INLINE V tune_load_##V(T *cell) {                                     \
        V a;                                                                   \
        simd_loadu(a, cell);                                                   \
        return a;                                                              \
    }                                                                          \
    TUNE_INLINE void tune_store_##V(T *cell, V a) { simd_storeu(a, cell); }    \
    TUNE_INLINE V tune_spread_##V(T a) { return simd_set_##native(a, a, a, a); } \
    TUNE_IN_EACH_LANE(min, name, V, T)                                         \
    TUNE_IN_EACH_LANE(max, name, V, T)                                         \
    TUNE_INLINE V tune_abs_##V(V a) { return tune_max_##V(a, tune_spread_##V(0) - a); }

TUNE_SIMD(f32, f32x4, float, floatv4)
TUNE_SIMD(f64, f64x4, double, doublev4)

#endif
