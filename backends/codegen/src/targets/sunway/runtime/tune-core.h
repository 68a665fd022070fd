/* A compute core's local memory, and its share of a nest's tiles. Needs TUNE_RANK and TUNE_LDM_BYTES. */
#ifndef TUNE_CORE_H
#define TUNE_CORE_H

#include <slave.h>

#include "tune-launch.h"
#include "tune-math.h"

#define TUNE_EACH_AXIS(axis) for (int axis = 0; axis < TUNE_RANK; axis++)
#define TUNE_RUNTIME static __attribute__((unused))

/* Every buffer is at a fixed place in here. Kernels that are linked together can share one. */
#ifdef TUNE_SHARED_LDM
extern __thread_local char tune_ldm[];
#else
static __thread_local char tune_ldm[TUNE_LDM_BYTES] __attribute__((aligned(128)));
#endif

/* Transfers that are awaited together. The hardware adds one to `reply` as each ends. */
typedef struct {
    volatile int reply;
    int issued;
} tune_queue;

/* The first 384 bytes. */
typedef struct {
    char staging[288];
    tune_queue gets, puts[2], urgent;
    long t;
} tune_core;

#define tune_self ((tune_core *)tune_ldm)
/* The launch's pointers to main memory follow. */
#define tune_memory ((char **)(tune_ldm + 384))

/* The cells from lo up to, but without, hi. Axes that are not needed run from 0 to 1. */
typedef struct {
    long lo[TUNE_RANK], hi[TUNE_RANK];
} tune_range;

typedef struct {
    long lo[TUNE_RANK], hi[TUNE_RANK];
    long start; /* along the column, of the first tile whose results are wanted */
    int is_first, twin;
} tune_tile;

/* A nest's tiles. Those along the innermost loop make a column. */
typedef struct {
    int axes, order[TUNE_RANK]; /* outermost tile loop first */
    long lo[TUNE_RANK], hi[TUNE_RANK], size[TUNE_RANK], count[TUNE_RANK];
    long warm_up;      /* the tiles before the first that fill the rings */
    int whole_columns; /* whether one core must take all of a column */
    int is_double;
} tune_tiling;

/* The tiles that are left to this core, numbered in the order of the loops, and where its column ends. */
typedef struct {
    long next, end, stop;
} tune_walk;

/* Equal shares of the tiles in a row, so that a core keeps to one column for as long as it can. */
TUNE_INLINE tune_walk tune_share(const tune_tiling *tiling) {
    const long core = athread_get_id(-1), unit = tiling->whole_columns ? tiling->count[tiling->order[tiling->axes - 1]] : 1;
    long units = 1;
    for (int axis = 0; axis < tiling->axes; axis++) units *= tiling->count[axis];
    units /= unit;
    const tune_walk walk = {units * core / TUNE_CORES * unit, units * (core + 1) / TUNE_CORES * unit, 0};
    return walk;
}

/* Finds the first tile of this core's next stretch of a column, if there is one. */
TUNE_INLINE int tune_next_column(const tune_tiling *tiling, tune_walk *walk, tune_tile *tile) {
    const int along = tiling->order[tiling->axes - 1];
    if (walk->next >= walk->end) return 0;
    long rest = walk->next;
    for (int level = tiling->axes - 1; level >= 0; level--) {
        const int axis = tiling->order[level];
        tile->lo[axis] = tiling->lo[axis] + rest % tiling->count[axis] * tiling->size[axis];
        if (axis == along) {
            tile->start = tile->lo[axis];
            tile->lo[axis] -= tiling->warm_up * tiling->size[axis];
        }
        tile->hi[axis] = tune_min_i64(tile->lo[axis] + tiling->size[axis], tiling->hi[axis]);
        rest /= tiling->count[axis];
    }
    const long tiles = tune_min_i64(walk->end - walk->next, tiling->count[along] - walk->next % tiling->count[along]);
    walk->next += tiles;
    walk->stop = tile->start + tiles * tiling->size[along];
    tile->is_first = 1;
    tile->twin = 0;
    return 1;
}

/* Moves a tile on along its column, and says whether it is still within this core's stretch. */
TUNE_INLINE int tune_next_tile(const tune_tiling *tiling, const tune_walk *walk, tune_tile *tile) {
    const int along = tiling->order[tiling->axes - 1];
    tile->lo[along] += tiling->size[along];
    tile->hi[along] = tune_min_i64(tile->lo[along] + tiling->size[along], tiling->hi[along]);
    tile->is_first = 0;
    tile->twin ^= tiling->is_double;
    return tile->lo[along] < walk->stop;
}

/* Cuts a box down to what lies within limits, and says whether anything is left. */
TUNE_INLINE int tune_clip(tune_range *box, tune_range limits) {
    int is_left = 1;
    TUNE_EACH_AXIS(axis) {
        box->lo[axis] = tune_max_i64(box->lo[axis], limits.lo[axis]);
        box->hi[axis] = tune_min_i64(box->hi[axis], limits.hi[axis]);
        is_left &= box->lo[axis] < box->hi[axis];
    }
    return is_left;
}

/* The same, once `loops` has done the cells that are cut off. */
TUNE_RUNTIME int tune_peel(const tune_tile *tile, tune_range *box, tune_range limits, void (*loops)(tune_tile, tune_range)) {
    tune_range rest = *box;
    if (!tune_clip(box, limits)) {
        loops(*tile, rest);
        return 0;
    }
    TUNE_EACH_AXIS(axis) {
        tune_range below = rest, above = rest;
        below.hi[axis] = rest.lo[axis] = box->lo[axis];
        above.lo[axis] = rest.hi[axis] = box->hi[axis];
        if (below.lo[axis] < below.hi[axis]) loops(*tile, below);
        if (above.lo[axis] < above.hi[axis]) loops(*tile, above);
    }
    return 1;
}

#endif
