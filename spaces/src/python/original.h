#include <math.h>
#include <stdint.h>
#include <stdlib.h>

/* Translated from Python. These are its operators that C lacks. */
#define TUNE_PY static inline __attribute__((unused))

TUNE_PY int64_t tune_py_min(int64_t a, int64_t b) { return a < b ? a : b; }
TUNE_PY int64_t tune_py_max(int64_t a, int64_t b) { return a > b ? a : b; }
TUNE_PY double tune_py_min_real(double a, double b) { return a < b || a != a ? a : b; }
TUNE_PY double tune_py_max_real(double a, double b) { return a > b || a != a ? a : b; }
TUNE_PY int64_t tune_py_shl(int64_t a, int64_t b) { return (uint64_t)b < 64 ? (int64_t)((uint64_t)a << b) : 0; }
TUNE_PY int64_t tune_py_shr(int64_t a, int64_t b) { return a >> ((uint64_t)b < 64 ? b : 63); }

TUNE_PY int64_t tune_py_mod(int64_t a, int64_t b) {
    const int64_t rest = b == 0 || b == -1 ? 0 : a % b;
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

TUNE_PY int64_t tune_py_floordiv(int64_t a, int64_t b) {
    if (b == 0 || b == -1) return (int64_t)((uint64_t)a * (uint64_t)b);
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

TUNE_PY int64_t tune_py_pow(int64_t a, int64_t b) {
    uint64_t power = b >= 0;
    for (uint64_t square = (uint64_t)a; b > 0; b /= 2, square *= square)
        if (b % 2) power *= square;
    return (int64_t)power;
}

TUNE_PY double tune_py_mod_real(double a, double b) {
    const double rest = fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

TUNE_PY double tune_py_floordiv_real(double a, double b) { return b == 0 ? a / b : round((a - tune_py_mod_real(a, b)) / b); }

TUNE_PY void *tune_py_allocate(size_t cells, size_t bytes) {
    void *const memory = calloc(cells, bytes);
    if (!memory) abort();
    return memory;
}
