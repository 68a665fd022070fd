/* A compute core's local memory, and its boxes. Needs TUNE_RANK and TUNE_LDM_BYTES. */
#ifndef TUNE_CORE_H
#define TUNE_CORE_H

#include <slave.h>

#include "tune-boxes.h"
#include "tune-launch.h"

#define TUNE_RUNTIME static __attribute__((unused))
/* The stack has 6 KiB. Inlined, the frames of all a nest's loads and stages could lie on it side by side. */
#define TUNE_APART static __attribute__((noinline)) void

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
    struct tune_cache *cache;
} tune_core;

#define tune_self ((tune_core *)tune_ldm)
/* The launch's pointers to main memory follow. */
#define tune_memory ((char **)(tune_ldm + 384))

/* Runs `loops` on the cells of `box` that lie within `outer` and not within `inner`. */
TUNE_RUNTIME void tune_between(tune_box tile, long twin, tune_box box, tune_box outer, tune_box inner,
                               void (*loops)(tune_box, long, tune_box)) {
    tune_clip(&box, outer);
    for (tune_box slab; tune_next_slab(&box, inner, &slab);) loops(tile, twin, slab);
}

#endif
