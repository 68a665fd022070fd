/* What a kernel needs when some of its sizes are known only at run time. */
#ifndef TUNE_SIZES_H
#define TUNE_SIZES_H

#include "tune-tiles.h"

#define TUNE_UNUSED __attribute__((unused))

/* The bytes of so many cells. Where that overflows, it is more than any allocation can have. */
TUNE_INLINE long tune_times(long bytes, long cells) {
    const long most = 1L << 60;
    return cells < 1 ? bytes : bytes > most / cells ? most : bytes * cells;
}

/* Lays a nest's tiles over `cells` places along an axis, from `start` on. The last one is clipped. */
TUNE_INLINE void tune_fit(tune_nest *nest, int axis, long start, long cells) {
    const long before_last = tune_max_i64(cells - nest->last_size[axis], 0);
    nest->start[axis] = start;
    nest->count[axis] = 1 + (before_last + nest->size[axis] - 1) / nest->size[axis];
}

/* Runs a kernel on the cells of `box` that lie within `outer` and not within `inner`. */
static __attribute__((noinline, unused)) void tune_between(tune_thread *self, tune_box box, tune_box outer,
                                                           tune_box inner, tune_kernel *kernel) {
    if (!tune_clip(&box, outer)) return;
    if (!tune_clip(&inner, box)) {
        kernel(self, box);
        return;
    }
    TUNE_EACH_AXIS(axis) {
        tune_box before = box, after = box;
        before.hi[axis] = box.lo[axis] = inner.lo[axis];
        after.lo[axis] = box.hi[axis] = inner.hi[axis];
        if (!tune_is_empty(&before)) kernel(self, before);
        if (!tune_is_empty(&after)) kernel(self, after);
    }
}

#endif
