/* Boxes of cells. Needs TUNE_RANK. */
#ifndef TUNE_BOXES_H
#define TUNE_BOXES_H

#include "tune-math.h"

#define TUNE_EACH_AXIS(axis) for (int axis = 0; axis < TUNE_RANK; axis++)

/* The cells from lo up to, but without, hi. Axes that a nest lacks run from 0 to 1. */
typedef struct {
    long lo[TUNE_RANK], hi[TUNE_RANK];
} tune_box;

TUNE_INLINE int tune_is_empty(const tune_box *box) {
    int empty = 0;
    TUNE_EACH_AXIS(axis) empty |= box->lo[axis] >= box->hi[axis];
    return empty;
}

/* Cuts a box down to what lies within limits, and says whether anything is left. */
TUNE_INLINE int tune_clip(tune_box *box, tune_box limits) {
    TUNE_EACH_AXIS(axis) {
        box->lo[axis] = tune_max_i64(box->lo[axis], limits.lo[axis]);
        box->hi[axis] = tune_min_i64(box->hi[axis], limits.hi[axis]);
    }
    return !tune_is_empty(box);
}

/* Cuts the next slab off `rest` that lies outside `inner`, and says whether there was one. */
TUNE_INLINE int tune_next_slab(tune_box *rest, tune_box inner, tune_box *slab) {
    *slab = *rest;
    if (tune_is_empty(rest)) return 0;
    if (!tune_clip(&inner, *rest)) return rest->hi[0] = rest->lo[0], 1;
    TUNE_EACH_AXIS(axis) {
        if (rest->lo[axis] < inner.lo[axis]) return slab->hi[axis] = rest->lo[axis] = inner.lo[axis], 1;
        if (rest->hi[axis] > inner.hi[axis]) return slab->lo[axis] = rest->hi[axis] = inner.hi[axis], 1;
    }
    return 0;
}

#endif
