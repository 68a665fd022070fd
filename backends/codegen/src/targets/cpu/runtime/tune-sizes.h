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

/* Runs a kernel on the cells of `box` that lie within `outer` and not within `inner`. */
static __attribute__((noinline, unused)) void tune_between(tune_thread *self, tune_box box, tune_box outer,
                                                           tune_box inner, tune_kernel *kernel) {
    tune_clip(&box, outer);
    for (tune_box slab; tune_next_slab(&box, inner, &slab);) kernel(self, slab);
}

#endif
