/* Comparing a cell with the right answer, as tune's search does. */
#ifndef TUNE_CHECK_H
#define TUNE_CHECK_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#define TUNE_TYPES(X)                                                                     \
    X(F32, float) X(F64, double) X(I8, int8_t) X(I16, int16_t) X(I32, int32_t)            \
    X(I64, int64_t) X(U8, uint8_t) X(U16, uint16_t) X(U32, uint32_t) X(U64, uint64_t)
#define TUNE_TAG(tag, type) TUNE_##tag,
#define TUNE_SIZE(tag, type) case TUNE_##tag: return sizeof(type);
#define TUNE_GET(tag, type) case TUNE_##tag: return (double)((const type *)cells)[i];
#define TUNE_SET(tag, type) case TUNE_##tag: ((type *)cells)[i] = (type)value; break;

enum tune_type { TUNE_TYPES(TUNE_TAG) };

static inline int tune_is_float(int type) { return type <= TUNE_F64; }

static inline size_t tune_size(int type) {
    switch (type) { TUNE_TYPES(TUNE_SIZE) }
    return 0;
}

static inline double tune_get(int type, const void *cells, size_t i) {
    switch (type) { TUNE_TYPES(TUNE_GET) }
    return 0;
}

static inline void tune_set(int type, void *cells, size_t i, double value) {
    switch (type) { TUNE_TYPES(TUNE_SET) }
}

/* Zero only if two cells are equal or both NaN, and NaN if just one is. */
static inline double tune_distance(int type, const void *these, size_t i, const void *those, size_t j) {
    const double a = tune_get(type, these, i), b = tune_get(type, those, j);
    const size_t size = tune_size(type);
    if (a != b) return a != a && b != b ? 0 : fabs(a - b);
    /* Large integers may differ by less than a double can tell. */
    return !tune_is_float(type) && memcmp((const char *)these + i * size, (const char *)those + j * size, size);
}

/* The error allowed in a cell: the top bits of a double after its sign, so that their order is the numbers' order. */
typedef uint16_t tune_allowance;
enum { TUNE_DROPPED_BITS = 47, TUNE_ANY = 0xffe0 };

static inline tune_allowance tune_at_least(double error) {
    uint64_t bits;
    error = fabs(error);
    memcpy(&bits, &error, sizeof bits);
    bits = (bits + ((uint64_t)1 << TUNE_DROPPED_BITS) - 1) >> TUNE_DROPPED_BITS;
    return bits < TUNE_ANY ? (tune_allowance)bits : (tune_allowance)TUNE_ANY;
}

static inline double tune_error(tune_allowance allowance) {
    const uint64_t bits = (uint64_t)allowance << TUNE_DROPPED_BITS;
    double error;
    memcpy(&error, &bits, sizeof error);
    return error;
}

static inline int tune_admits(tune_allowance allowance, double distance) {
    return distance <= tune_error(allowance) || allowance == TUNE_ANY;
}

#endif
