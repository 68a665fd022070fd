/* Compares the tuned kernel with the plain loop on seeded data. Exits with 0 if they agree. */
#include <float.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "@NAME@.h"
#include "@PLAIN@.h"

#define TYPES(X)                                                                          \
    X(F32, float) X(F64, double) X(I8, int8_t) X(I16, int16_t) X(I32, int32_t)            \
    X(I64, int64_t) X(U8, uint8_t) X(U16, uint16_t) X(U32, uint32_t) X(U64, uint64_t)
#define TAG(tag, type) tag,
#define SIZE(tag, type) sizeof(type),
#define GET(tag, type) case tag: return (double)((const type *)data)[i];
#define SET(tag, type) case tag: ((type *)data)[i] = (type)value; break;

enum type { TYPES(TAG) };
static const size_t SIZES[] = {TYPES(SIZE)};

static const struct array {
    const char *name;
    enum type type;
    size_t cells;
    double min, max;           /* of the data that it starts with */
    double relative, absolute; /* the error allowed; 0 asks for equal bits */
    double margin;             /* times the effect of nudging the inputs, also allowed */
    size_t outliers;           /* cells that a jump or a pole may put further off */
} ARRAYS[] = {
@ARRAYS@
};

/* Neighbouring cells share an allowance in blocks of this many. */
enum { COUNT = sizeof ARRAYS / sizeof *ARRAYS, BLOCK = 64 };

static void require(int condition, const char *complaint) {
    if (!condition) {
        fprintf(stderr, "@NAME@: FAILED: %s\n", complaint);
        exit(1);
    }
}

static double get(enum type type, const void *data, size_t i) {
    switch (type) { TYPES(GET) }
    return 0;
}

static void set(enum type type, void *data, size_t i, double value) {
    switch (type) { TYPES(SET) }
}

static double uniform(uint64_t *state) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (double)(*state >> 11) / 9007199254740992.0;
}

/* The same data every time, with each float moved by up to `nudge` units of rounding. */
static void fill(void **arrays, double nudge) {
    uint64_t data = 1, noise = 2;
    for (int a = 0; a < COUNT; a++) {
        const struct array *array = &ARRAYS[a];
        double span = array->max - array->min;
        double unit = array->type == F32 ? FLT_EPSILON : DBL_EPSILON;
        for (size_t i = 0; i < array->cells; i++) {
            double share = uniform(&data), moved = 1 + nudge * unit * (2 * uniform(&noise) - 1);
            double value = array->type <= F64 ? (array->min + share * span) * moved
                                              : array->min + floor(share * (span + 1));
            set(array->type, arrays[a], i, value);
        }
    }
}

static void run_tuned(void **arrays, long steps) {
    (void)steps;
    fill(arrays, 0);
    @NAME@_plan *plan = @NAME@_create(@OPTIONS@);
    require(plan && !@NAME@_run(plan, @ARGUMENTS@), "the tuned kernel did not run");
    @NAME@_destroy(plan);
}

static void run_plain(void **arrays, long steps, double nudge) {
    (void)steps;
    fill(arrays, nudge);
    @PLAIN@_plan *plan = @PLAIN@_create(NULL);
    require(plan && !@PLAIN@_run(plan, @ARGUMENTS@), "the plain loop did not run");
    @PLAIN@_destroy(plan);
}

static int overflows(void **arrays) {
    for (int a = 0; a < COUNT; a++)
        for (size_t i = 0; i < ARRAYS[a].cells; i++)
            if (!isfinite(get(ARRAYS[a].type, arrays[a], i))) return 1;
    return 0;
}

static size_t count_wrong(const struct array *array, void *got, void *want, void *up, void *down) {
    size_t wrong = 0, size = SIZES[array->type];
    for (size_t start = 0; start < array->cells; start += BLOCK) {
        size_t end = start + BLOCK < array->cells ? start + BLOCK : array->cells;
        double scale = 0, response = 0;
        for (size_t i = start; i < end; i++) {
            double right = get(array->type, want, i);
            if (!isfinite(right)) continue;
            scale = fmax(scale, fabs(right));
            response = fmax(response, fabs(get(array->type, up, i) - right));
            response = fmax(response, fabs(get(array->type, down, i) - right));
        }
        double allowed = array->relative * scale + array->absolute + array->margin * response;
        for (size_t i = start; i < end; i++) {
            double error = fabs(get(array->type, got, i) - get(array->type, want, i));
            int same = !memcmp((char *)got + i * size, (char *)want + i * size, size);
            require(!isnan(get(array->type, got, i)), "a result is NaN");
            wrong += !same && !(array->relative > 0 && error <= allowed);
        }
    }
    return wrong;
}

static void compare(long steps) {
    void *sets[4][COUNT];
    for (int s = 0; s < 4; s++)
        for (int a = 0; a < COUNT; a++)
            require(!!(sets[s][a] = calloc(ARRAYS[a].cells, SIZES[ARRAYS[a].type])), "out of memory");
    void **got = sets[0], **want = sets[1], **up = sets[2], **down = sets[3];
    run_plain(want, steps, 0);
    while (steps > 1 && overflows(want)) {
        printf("@NAME@: the plain loop overflows in %ld steps, so trying half\n", steps);
        run_plain(want, steps /= 2, 0);
    }
    run_plain(up, steps, 4);
    run_plain(down, steps, -4);
    run_tuned(got, steps);
    for (int a = 0; a < COUNT; a++) {
        size_t wrong = count_wrong(&ARRAYS[a], got[a], want[a], up[a], down[a]);
        if (wrong > ARRAYS[a].outliers) fprintf(stderr, "%zu wrong cells in %s\n", wrong, ARRAYS[a].name);
        require(wrong <= ARRAYS[a].outliers, "the tuned kernel differs from the plain loop");
        for (int s = 0; s < 4; s++) free(sets[s][a]);
    }
}

int main(void) {
    const long steps = @STEPS@;
    /* A short odd run shows errors that a long one smooths away. */
    if (steps > 3) compare(3);
    compare(steps);
    puts("@NAME@: ok");
    return 0;
}
