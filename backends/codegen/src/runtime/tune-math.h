/* The operations of tune's language that C lacks, on scalars and on vectors. */
#ifndef TUNE_MATH_H
#define TUNE_MATH_H

#include <stdint.h>

#define TUNE_INLINE static inline __attribute__((always_inline, unused))

/* Boundary rules: each brings a subscript into [0, n). */

TUNE_INLINE long tune_clamp(long i, long n) { return i < 0 ? 0 : i < n ? i : n - 1; }

static __attribute__((noinline, unused)) long tune_wrap_far(long i, long n) { return (i % n + n) % n; }

TUNE_INLINE long tune_wrap(long i, long n) {
    const long near = i < 0 ? i + n : i < n ? i : i - n;
    return __builtin_expect((unsigned long)near < (unsigned long)n, 1) ? near : tune_wrap_far(i, n);
}

TUNE_INLINE long tune_reflect(long i, long n) {
    const long turn = n > 1 ? tune_wrap(i, 2 * n - 2) : 0;
    return turn < n ? turn : 2 * n - 2 - turn;
}

#define TUNE_INFINITY __builtin_inff()
#define TUNE_NAN __builtin_nanf("")

#define TUNE_ORDERED(name, T)                                        \
    TUNE_INLINE T tune_min_##name(T a, T b) { return a < b ? a : b; } \
    TUNE_INLINE T tune_max_##name(T a, T b) { return a > b ? a : b; }

/* For values that are known to fit. Compilers keep these in narrow lanes, and the 32-bit ones not. */
TUNE_ORDERED(u8, uint8_t)
TUNE_ORDERED(i16, int16_t)
TUNE_ORDERED(u16, uint16_t)
TUNE_INLINE int16_t tune_abs_i16(int16_t a) { return a < 0 ? -a : a; }

/* None of these traps, so a branch that is not taken may still be computed. */
#define TUNE_INTEGER(name, T, U, bits)                                                            \
    TUNE_ORDERED(name, T)                                                                         \
    TUNE_INLINE T tune_abs_##name(T a) { return a < 0 ? (T)(0 - (U)a) : a; }                      \
    TUNE_INLINE T tune_floordiv_##name(T a, T b) {                                                \
        if (b == 0 || b == -1) return (T)((U)a * (U)b);                                           \
        return a / b - (a % b != 0 && (a < 0) != (b < 0));                                        \
    }                                                                                             \
    TUNE_INLINE T tune_mod_##name(T a, T b) {                                                     \
        if (b == 0 || b == -1) return 0;                                                          \
        return a % b != 0 && (a < 0) != (b < 0) ? a % b + b : a % b;                              \
    }                                                                                             \
    TUNE_INLINE T tune_shl_##name(T a, T b) { return (U)b < bits ? (T)((U)a << b) : 0; }          \
    TUNE_INLINE T tune_shr_##name(T a, T b) { return a >> ((U)b < bits ? b : bits - 1); }         \
    TUNE_INLINE T tune_pow_##name(T a, T b) {                                                     \
        U result = b >= 0, square = (U)a;                                                         \
        for (; b > 0; b >>= 1, square *= square) result *= b & 1 ? square : 1;                    \
        return (T)result;                                                                         \
    }

#define TUNE_LIBM(name, T, function, builtin) \
    TUNE_INLINE T tune_##function##_##name(T a) { return builtin(a); }

/* A NaN passes through min and max. The test for one costs nothing where `a` is a constant. */
#define TUNE_FLOAT(name, T, f)                                                                    \
    TUNE_INLINE T tune_min_##name(T a, T b) { return ((a < b) | (a != a)) ? a : b; }              \
    TUNE_INLINE T tune_max_##name(T a, T b) { return ((a > b) | (a != a)) ? a : b; }              \
    TUNE_LIBM(name, T, abs, __builtin_fabs##f)                                                    \
    TUNE_LIBM(name, T, sqrt, __builtin_sqrt##f)                                                   \
    TUNE_LIBM(name, T, exp, __builtin_exp##f)                                                     \
    TUNE_LIBM(name, T, log, __builtin_log##f)                                                     \
    TUNE_LIBM(name, T, sin, __builtin_sin##f)                                                     \
    TUNE_LIBM(name, T, cos, __builtin_cos##f)                                                     \
    TUNE_LIBM(name, T, tan, __builtin_tan##f)                                                     \
    TUNE_LIBM(name, T, tanh, __builtin_tanh##f)                                                   \
    TUNE_LIBM(name, T, asin, __builtin_asin##f)                                                   \
    TUNE_LIBM(name, T, acos, __builtin_acos##f)                                                   \
    TUNE_LIBM(name, T, atan, __builtin_atan##f)                                                   \
    TUNE_LIBM(name, T, log2, __builtin_log2##f)                                                   \
    TUNE_LIBM(name, T, log10, __builtin_log10##f)                                                 \
    TUNE_LIBM(name, T, log1p, __builtin_log1p##f)                                                 \
    TUNE_LIBM(name, T, exp2, __builtin_exp2##f)                                                   \
    TUNE_LIBM(name, T, expm1, __builtin_expm1##f)                                                 \
    TUNE_LIBM(name, T, sinh, __builtin_sinh##f)                                                   \
    TUNE_LIBM(name, T, cosh, __builtin_cosh##f)                                                   \
    TUNE_LIBM(name, T, asinh, __builtin_asinh##f)                                                 \
    TUNE_LIBM(name, T, acosh, __builtin_acosh##f)                                                 \
    TUNE_LIBM(name, T, atanh, __builtin_atanh##f)                                                 \
    TUNE_LIBM(name, T, cbrt, __builtin_cbrt##f)                                                   \
    TUNE_LIBM(name, T, erf, __builtin_erf##f)                                                     \
    TUNE_LIBM(name, T, erfc, __builtin_erfc##f)                                                   \
    TUNE_LIBM(name, T, floor, __builtin_floor##f)                                                 \
    TUNE_LIBM(name, T, ceil, __builtin_ceil##f)                                                   \
    TUNE_LIBM(name, T, trunc, __builtin_trunc##f)                                                 \
    TUNE_LIBM(name, T, round, __builtin_rint##f)                                                  \
    TUNE_INLINE T tune_pow_##name(T a, T b) { return __builtin_pow##f(a, b); }                    \
    TUNE_INLINE T tune_atan2_##name(T a, T b) { return __builtin_atan2##f(a, b); }                \
    TUNE_INLINE T tune_mod_##name(T a, T b) {                                                     \
        const T rest = __builtin_fmod##f(a, b);                                                   \
        return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;                              \
    }                                                                                             \
    TUNE_INLINE T tune_floordiv_##name(T a, T b) {                                                \
        return b == 0 ? a / b : __builtin_rint##f((a - tune_mod_##name(a, b)) / b);               \
    }

TUNE_INTEGER(i32, int32_t, uint32_t, 32)
TUNE_INTEGER(i64, int64_t, uint64_t, 64)
TUNE_FLOAT(f32, float, f)
TUNE_FLOAT(f64, double, )

/* Vectors use the extensions that gcc and clang share, so one text serves AVX-512, AVX2, SSE and NEON. */

#pragma GCC diagnostic ignored "-Wpsabi" /* No vector crosses a call that is not inlined. */
#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed" /* A loop that it cannot vectorise is merely slower. */
#endif

/* A pointer `offset` cells into an array, which the compiler must take as it is and not work out again. */
#define tune_row(T, array, offset) \
    __extension__({ T *tune_cells = (T *)(array) + (offset); __asm__("" : "+r"(tune_cells)); tune_cells; })

#if defined(__AVX512F__)
#define TUNE_X86_REGISTER 64
#elif defined(__AVX__)
#define TUNE_X86_REGISTER 32
#endif

#if defined(TUNE_X86_REGISTER) && !defined(__clang__)
#define TUNE_FILLS_A_REGISTER(vector) (sizeof(vector) >= 16 && sizeof(vector) <= TUNE_X86_REGISTER)
/* A loaded vector that is used several times. Left to itself, gcc loads it again for each use. */
#define tune_hold(vector)                                                    \
    __extension__({                                                          \
        __auto_type tune_held = vector;                                      \
        if (TUNE_FILLS_A_REGISTER(tune_held)) __asm__("" : "+v"(tune_held)); \
        tune_held;                                                           \
    })
/* A weight, fetched here for the products that follow. Left to itself, gcc fetches it again for each. */
#define tune_weight(vector)                                                           \
    __extension__({                                                                   \
        __auto_type tune_held = vector;                                               \
        if (TUNE_FILLS_A_REGISTER(tune_held)) __asm__ volatile("" : "+v"(tune_held)); \
        tune_held;                                                                    \
    })
#else
#define tune_hold(vector) vector
#define tune_weight(vector) vector
#endif

/* Whether glibc's libmvec, which -lm brings, has a function for vectors of so many bytes. */
#if defined(__x86_64__) && defined(__GLIBC__)
#if defined(__AVX512F__)
#define TUNE_LIBRARY_BYTES 64
#elif defined(__AVX2__)
#define TUNE_LIBRARY_BYTES 32
#else
#define TUNE_LIBRARY_BYTES 16
#endif
#define TUNE_LIBRARY_HAS(bytes, since) (bytes <= TUNE_LIBRARY_BYTES && __GLIBC_MINOR__ >= since)
#else
#define TUNE_LIBRARY_HAS(bytes, since) 0
#endif

#define TUNE_CALL_1(V, name, symbol) __attribute__((const)) V name(V) __asm__(#symbol);
#define TUNE_CALL_2(V, name, symbol) __attribute__((const)) V name(V, V) __asm__(#symbol);
#define TUNE_EACH_LANE_1(V, name, scalar, lanes)                            \
    TUNE_INLINE V name(V a) {                                               \
        for (int lane = 0; lane < lanes; lane++) a[lane] = scalar(a[lane]); \
        return a;                                                           \
    }
#define TUNE_EACH_LANE_2(V, name, scalar, lanes)                                     \
    TUNE_INLINE V name(V a, V b) {                                                   \
        for (int lane = 0; lane < lanes; lane++) a[lane] = scalar(a[lane], b[lane]); \
        return a;                                                                    \
    }

#define tune_convert(vector, V) __builtin_convertvector(vector, V)

#define TUNE_LANES_2(v, from) v[from], v[from + 1]
#define TUNE_LANES_4(v, from) TUNE_LANES_2(v, from), TUNE_LANES_2(v, from + 2)
#define TUNE_LANES_8(v, from) TUNE_LANES_4(v, from), TUNE_LANES_4(v, from + 4)
#define TUNE_LANES_16(v, from) TUNE_LANES_8(v, from), TUNE_LANES_8(v, from + 8)
#define TUNE_WIDEN(LANES, vector, V, narrow) __extension__({ const __auto_type narrow = vector; (V){LANES(narrow, 0)}; })
#define tune_widen_2(vector, V) TUNE_WIDEN(TUNE_LANES_2, vector, V, tune_to_##V)
#define tune_widen_4(vector, V) TUNE_WIDEN(TUNE_LANES_4, vector, V, tune_to_##V)
#define tune_widen_8(vector, V) TUNE_WIDEN(TUNE_LANES_8, vector, V, tune_to_##V)
#define tune_widen_16(vector, V) TUNE_WIDEN(TUNE_LANES_16, vector, V, tune_to_##V)

#if defined(__clang__) || __GNUC__ >= 12
#define tune_shuffle(Mask, low, high, ...) __builtin_shufflevector(low, high, __VA_ARGS__)
#else
#define tune_shuffle(Mask, low, high, ...) __builtin_shuffle(low, high, (Mask){__VA_ARGS__})
#endif

/* A shuffle that takes neighbouring lanes, from lane `by` of `low` on into `high`. AVX-512 has an instruction for that.
   gcc would use a general one, which overwrites an operand and keeps its lanes' numbers in a register. */
#if defined(__AVX512VL__) && !defined(__clang__)
#define tune_window(Mask, low, high, by, ...)                                                                \
    __extension__({                                                                                          \
        __typeof__(low + high) tune_lanes;                                                                   \
        enum { tune_bytes = by * sizeof tune_lanes[0] };                                                     \
        if (sizeof tune_lanes >= 32 && tune_bytes % 4 == 0 && tune_bytes < sizeof tune_lanes)                \
            __asm__("valignd %3, %1, %2, %0" : "=v"(tune_lanes) : "v"(low), "v"(high), "i"(tune_bytes / 4)); \
        else                                                                                                 \
            tune_lanes = tune_shuffle(Mask, low, high, by, __VA_ARGS__);                                     \
        tune_lanes;                                                                                          \
    })
#else
#define tune_window tune_shuffle
#endif

/* V holds T; V_mask holds signed integers S of the same width. The lanes' numbers follow. */
#define TUNE_VECTOR(V, T, S, lanes, ...)                                                           \
    typedef T V __attribute__((vector_size(lanes * sizeof(T))));                                   \
    typedef T tune_##V##_cells __attribute__((vector_size(sizeof(V)), aligned(1), may_alias));     \
    typedef S tune_##V##_mask __attribute__((vector_size(lanes * sizeof(T))));                     \
    TUNE_INLINE V tune_load_##V(const T *cell) { return *(const tune_##V##_cells *)cell; }         \
    TUNE_INLINE void tune_store_##V(T *cell, V a) { *(tune_##V##_cells *)cell = a; }               \
    TUNE_INLINE V tune_spread_##V(T a) { return a - (V){0}; }                                      \
    TUNE_INLINE V tune_count_##V(T first) { return first + (V){__VA_ARGS__}; }                     \
    TUNE_INLINE V tune_select_##V(tune_##V##_mask mask, V a, V b) {                                \
        return (V)((mask & (tune_##V##_mask)a) | (~mask & (tune_##V##_mask)b));                    \
    }                                                                                              \
    /* Changes only the cells in the lanes from `from` up to `to`. */                              \
    TUNE_INLINE void tune_store_some_##V(T *cell, V a, long from, long to) {                       \
        const tune_##V##_mask lane = {__VA_ARGS__};                                                \
        const tune_##V##_mask wanted = (tune_##V##_mask)((lane >= (S)from) & (lane < (S)to));      \
        tune_store_##V(cell, tune_select_##V(wanted, a, tune_load_##V(cell)));                     \
    }                                                                                              \
    /* The same for cells that lie `stride` apart. */                                              \
    TUNE_INLINE void tune_scatter_##V(T *cell, long stride, V a, long from, long to) {             \
        for (long lane = from; lane < to; lane++) cell[lane * stride] = a[lane];                   \
    }

#define TUNE_INTEGER_VECTOR(V)                                                                       \
    TUNE_INLINE V tune_min_##V(V a, V b) { return tune_select_##V((tune_##V##_mask)(a < b), a, b); } \
    TUNE_INLINE V tune_max_##V(V a, V b) { return tune_select_##V((tune_##V##_mask)(a > b), a, b); } \
    TUNE_INLINE V tune_abs_##V(V a) { return tune_select_##V((tune_##V##_mask)(a > 0), a, 0 - a); }

/* `a` where it passes the test against `b`, and else `b`. gcc does not find the x86 instruction for that. */
#if defined(TUNE_FILLS_A_REGISTER)
#define TUNE_EXTREME(V, a, test, b, instruction)                                                    \
    __extension__({                                                                                 \
        V tune_chosen;                                                                              \
        if (!TUNE_FILLS_A_REGISTER(V)) tune_chosen = tune_select_##V((tune_##V##_mask)(a test b), a, b); \
        else if (sizeof a[0] == 4) __asm__(instruction "s %2, %1, %0" : "=v"(tune_chosen) : "v"(a), "v"(b)); \
        else __asm__(instruction "d %2, %1, %0" : "=v"(tune_chosen) : "v"(a), "v"(b));              \
        tune_chosen;                                                                                \
    })
#else
#define TUNE_EXTREME(V, a, test, b, instruction) tune_select_##V((tune_##V##_mask)(a test b), a, b)
#endif

/* A lane with every bit set is a NaN, so the test for one in `a` also passes it on. */
#define TUNE_FLOAT_VECTOR(V)                                                                               \
    TUNE_INLINE V tune_or_nan_##V(V a, V b) { return (V)((tune_##V##_mask)(a != a) | (tune_##V##_mask)b); } \
    TUNE_INLINE V tune_min_##V(V a, V b) { return tune_or_nan_##V(a, TUNE_EXTREME(V, a, <, b, "vminp")); }  \
    TUNE_INLINE V tune_max_##V(V a, V b) { return tune_or_nan_##V(a, TUNE_EXTREME(V, a, >, b, "vmaxp")); }  \
    TUNE_INLINE V tune_abs_##V(V a) { return (V)((tune_##V##_mask)a & ~(tune_##V##_mask)(-(V){0})); }

/* For positive divisors. With a constant one, compilers multiply instead. */
#define TUNE_VECTOR_DIVISION(V, T)                                                   \
    TUNE_INLINE V tune_floordiv_##V(V a, T b) {                                      \
        const V negative = (V)(a < 0);                                               \
        return ((a ^ negative) / b) ^ negative;                                      \
    }                                                                                \
    TUNE_INLINE V tune_mod_##V(V a, T b) { return a - tune_floordiv_##V(a, b) * b; }

/* A store to an aligned vector that goes past the caches, where the processor has one. */
#if defined(TUNE_FILLS_A_REGISTER)
#define tune_stream(V, cell, value)                                                          \
    if (TUNE_FILLS_A_REGISTER(V)) __asm__("vmovntps %1, %0" : "=m"(*(tune_##V##_cells *)(cell)) : "v"(value)); \
    else tune_store_##V(cell, value)
#elif defined(TUNE_X86_REGISTER)
#define tune_stream(V, cell, value) __builtin_nontemporal_store(value, (V *)(cell))
#else
#define tune_stream(V, cell, value) tune_store_##V(cell, value)
#endif

#endif
