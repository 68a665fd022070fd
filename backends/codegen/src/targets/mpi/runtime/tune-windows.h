/* Boxes of the arrays, and copies between them. Needs TUNE_ARRAYS, TUNE_AXES and TUNE_CUTS. */
#ifndef TUNE_WINDOWS_H
#define TUNE_WINDOWS_H

#include "tune-memory.h"
#include "tune-stepper.h"

#define TUNE_EACH_ARRAY(a) for (int a = 0; a < TUNE_ARRAYS; a++)
#define TUNE_EACH_CUT(c) for (int c = 0; c < TUNE_CUTS; c++)
/* Less than this is copied by one thread. */
#define TUNE_SHARED_COPY_BYTES (256L << 10)

/* A direction in which the arrays are cut. */
typedef struct {
    int parts;
    long extent;     /* of the shortest array */
    int has_surplus; /* whether some are longer; the last part gets those cells */
    int wraps;       /* whether the last part is next to the first */
    long halo;
    long window, rim; /* the cells in a window around any part, and around one face of it */
} tune_cut;

/* When an array's halo is sent. */
enum { TUNE_NEVER, TUNE_ONCE, TUNE_ALWAYS };

typedef struct {
    long cell_bytes;
    int rank;
    long shape[TUNE_AXES]; /* of one level */
    int axis[TUNE_CUTS];   /* its axis in each cut, or -1 */
    int levels, is_assigned, sent;
    int time_axis; /* of a recording that nothing reads, or -1 */
} tune_array;

/* The kernel for windows of one shape. */
typedef struct {
    long cells[TUNE_CUTS];
    int has_surplus[TUNE_CUTS];
    const tune_stepper *stepper;
} tune_shape;

/* Everything that was decided when the code was written. */
typedef struct {
    tune_cut cuts[TUNE_CUTS];
    tune_array arrays[TUNE_ARRAYS];
    const tune_shape *shapes;
    int overlaps;
    int has_halo; /* whether the caller's assigned arrays are as large as the window around the part */
    long depth;
} tune_scheme;

/* From lo up to hi in each cut. Where the arrays wrap, it may pass their edges. */
typedef struct {
    long lo[TUNE_CUTS], hi[TUNE_CUTS];
} tune_region;

/* The same along the axes of one array. */
typedef struct {
    long lo[TUNE_AXES], length[TUNE_AXES];
} tune_cells;

/* The steps of a run or of a pass, which are the only rows of a recording that need copying. */
typedef struct {
    long t, steps;
} tune_span;

/* The arrays within a region, and the kernel that advances them. */
typedef struct {
    tune_region region;
    int is_padded; /* whether it has room for the surplus even where it stops short of it */
    const tune_stepper *stepper;
    void *state;
    tune_region results;                       /* the cells that it has to get right */
    void **lists[TUNE_ARRAYS + 3 * TUNE_CUTS]; /* each array's slots, then the scalars' */
    char **blocks[TUNE_ARRAYS];                /* the memory that we own, by slot */
    int32_t scalars[3 * TUNE_CUTS];            /* in each cut: where it starts, and its results within it */
    void *scalar_slots[3 * TUNE_CUTS];
} tune_window;

static tune_cells tune_cells_of(const tune_scheme *scheme, int a, const tune_region *region, int is_padded) {
    const tune_array *array = &scheme->arrays[a];
    tune_cells cells;
    for (int axis = 0; axis < TUNE_AXES; axis++) {
        cells.lo[axis] = 0;
        cells.length[axis] = axis < array->rank ? array->shape[axis] : 1;
    }
    TUNE_EACH_CUT(c) {
        const int axis = array->axis[c];
        if (axis < 0) continue;
        const long extent = scheme->cuts[c].extent;
        const long surplus = is_padded || region->hi[c] == extent ? array->shape[axis] - extent : 0;
        cells.lo[axis] = region->lo[c];
        cells.length[axis] = region->hi[c] - region->lo[c] + surplus;
    }
    return cells;
}

/* Of one level. */
static long tune_bytes_of(const tune_scheme *scheme, int a, const tune_region *region, int is_padded) {
    const tune_cells cells = tune_cells_of(scheme, a, region, is_padded);
    long bytes = scheme->arrays[a].cell_bytes;
    for (int axis = 0; axis < TUNE_AXES; axis++) bytes *= cells.length[axis];
    return bytes;
}

/* Cuts a region down to what lies within limits, and says whether anything is left. */
static int tune_narrow(tune_region *region, const tune_region *limits) {
    int is_left = 1;
    TUNE_EACH_CUT(c) {
        region->lo[c] = tune_max_i64(region->lo[c], limits->lo[c]);
        region->hi[c] = tune_min_i64(region->hi[c], limits->hi[c]);
        is_left &= region->lo[c] < region->hi[c];
    }
    return is_left;
}

/* Copies some cells between two dense boxes that both hold them, in runs as long as the two allow. */
static void tune_copy_cells(const tune_array *array, const tune_cells *cells, char *to, const tune_cells *to_box,
                            const char *from, const tune_cells *from_box, int threads) {
    int outer = array->rank > 0 ? array->rank - 1 : 0;
    long run = cells->length[outer] * array->cell_bytes, runs = 1;
    while (outer > 0 && cells->length[outer] == to_box->length[outer] &&
           cells->length[outer] == from_box->length[outer] && (threads == 1 || run < TUNE_SHARED_COPY_BYTES))
        run *= cells->length[--outer];
    for (int axis = 0; axis < outer; axis++) runs *= cells->length[axis];
#ifdef _OPENMP
#pragma omp parallel for schedule(static) num_threads(threads) if (threads > 1 && run * runs > TUNE_SHARED_COPY_BYTES)
#endif
    for (long number = 0; number < runs; number++) {
        long rest = number, to_at = 0, from_at = 0, to_pitch = array->cell_bytes, from_pitch = array->cell_bytes;
        for (int axis = array->rank - 1; axis >= 0; axis--) {
            long at = cells->lo[axis];
            if (axis < outer) {
                at += rest % cells->length[axis];
                rest /= cells->length[axis];
            }
            to_at += (at - to_box->lo[axis]) * to_pitch;
            from_at += (at - from_box->lo[axis]) * from_pitch;
            to_pitch *= to_box->length[axis];
            from_pitch *= from_box->length[axis];
        }
        memcpy(to + to_at, from + from_at, run);
    }
}

/* Whether a window's levels of an array are the caller's. No copy is needed of an input that no rank cuts. */
static int tune_borrows(const tune_scheme *scheme, const tune_window *window, int a) {
    int is_cut = 0;
    TUNE_EACH_CUT(c) is_cut |= scheme->arrays[a].axis[c] >= 0;
    return !window->is_padded || (scheme->arrays[a].is_assigned ? scheme->has_halo : !is_cut);
}

/* Copies every level of one array, within a region that both windows hold. */
static void tune_copy_array(const tune_scheme *scheme, int a, const tune_region *region, tune_span span,
                            tune_window *to, const tune_window *from, int threads) {
    const tune_array *array = &scheme->arrays[a];
    const tune_cells to_box = tune_cells_of(scheme, a, &to->region, to->is_padded);
    const tune_cells from_box = tune_cells_of(scheme, a, &from->region, from->is_padded);
    tune_cells cells = tune_cells_of(scheme, a, region, 0);
    if (array->time_axis >= 0) {
        cells.lo[array->time_axis] = span.t;
        cells.length[array->time_axis] = span.steps;
    }
    if (tune_borrows(scheme, to, a) && tune_borrows(scheme, from, a)) return;
    for (int level = 0; level < array->levels; level++)
        tune_copy_cells(array, &cells, to->lists[a][level], &to_box, from->lists[a][level], &from_box, threads);
}

static const tune_stepper *tune_find_stepper(const tune_scheme *scheme, const tune_window *window) {
    for (const tune_shape *shape = scheme->shapes; shape->stepper; shape++) {
        int fits = 1;
        TUNE_EACH_CUT(c) {
            const tune_cut *cut = &scheme->cuts[c];
            fits &= shape->cells[c] == window->region.hi[c] - window->region.lo[c];
            fits &= shape->has_surplus[c] ==
                    (cut->has_surplus && (window->is_padded || window->region.hi[c] == cut->extent));
        }
        if (fits) return shape->stepper;
    }
    return NULL;
}

static int tune_slot_count(const tune_scheme *scheme, const tune_window *window, int a) {
    const int levels = scheme->arrays[a].levels, slots = window->stepper ? window->stepper->slots[a] : levels;
    /* Levels that have moved within the caller's array take a spare to put back, even if the kernel needs none. */
    return slots + (window->stepper && tune_borrows(scheme, window, a) && levels > 1 && slots == levels);
}

/* Fills in a zeroed window whose region and results are set. Returns 0 on success. */
static int tune_open_window(const tune_scheme *scheme, tune_window *window, int advances, int threads, int option) {
    if (advances) {
        window->stepper = tune_find_stepper(scheme, window);
        if (!window->stepper || !(window->state = window->stepper->open(option))) return 1;
    }
    TUNE_EACH_CUT(c) {
        const long origin = window->region.lo[c];
        window->scalars[3 * c] = (int32_t)origin;
        window->scalars[3 * c + 1] = (int32_t)(window->results.lo[c] - origin);
        window->scalars[3 * c + 2] = (int32_t)(window->results.hi[c] - origin);
    }
    for (int s = 0; s < 3 * TUNE_CUTS; s++) {
        window->scalar_slots[s] = &window->scalars[s];
        window->lists[TUNE_ARRAYS + s] = &window->scalar_slots[s];
    }
    TUNE_EACH_ARRAY(a) {
        const int slots = tune_slot_count(scheme, window, a);
        const long bytes = tune_bytes_of(scheme, a, &window->region, window->is_padded);
        window->lists[a] = calloc(slots, sizeof(void *));
        window->blocks[a] = calloc(slots, sizeof(char *));
        if (!window->lists[a] || !window->blocks[a]) return 1;
        for (int slot = tune_borrows(scheme, window, a) ? scheme->arrays[a].levels : 0; slot < slots; slot++)
            if (!(window->blocks[a][slot] = tune_allocate(bytes + TUNE_CACHE_WAY, threads))) return 1;
    }
    return 0;
}

/* Lines up the slots for a run on the caller's `arrays`, each in other cache sets than the one before. */
static void tune_bind_window(const tune_scheme *scheme, tune_window *window, void *const *arrays) {
    const void *previous = NULL;
    TUNE_EACH_ARRAY(a) {
        const long bytes = tune_bytes_of(scheme, a, &window->region, window->is_padded);
        for (int slot = 0; slot < tune_slot_count(scheme, window, a); slot++) {
            char *const block = window->blocks[a][slot];
            previous = window->lists[a][slot] = block ? tune_beside(previous, block) : (char *)arrays[a] + slot * bytes;
        }
    }
}

static void tune_close_window(const tune_scheme *scheme, tune_window *window) {
    if (window->state) window->stepper->close(window->state);
    TUNE_EACH_ARRAY(a) {
        for (int slot = 0; window->blocks[a] && slot < tune_slot_count(scheme, window, a); slot++)
            free(window->blocks[a][slot]);
        free(window->blocks[a]);
        free(window->lists[a]);
    }
}

#endif
