/* How threads take a loop nest's tiles, and cover their boxes. Needs TUNE_RANK and TUNE_ORIGINS. */
#ifndef TUNE_TILES_H
#define TUNE_TILES_H

#include <omp.h>
#include <sched.h>

#include "tune-boxes.h"
#include "tune-threads.h"

#define TUNE_ROWS_AHEAD 1024

/* How many tiles a thread has finished, on cache lines of its own. */
typedef struct {
    long tiles;
    char padding[120];
} tune_progress;

typedef struct tune_arrays tune_arrays;

/* What one thread knows during a run. */
typedef struct {
    const tune_arrays *arrays;
    long first_step; /* t when the run began */
    long steps;      /* in this run */
    long step;       /* counted from the start of this run */
    char *scratch;
    long origin[TUNE_ORIGINS]; /* where the buffers in scratch start, and which terms are being summed */
    tune_progress *progress;   /* every thread's */
    long tiles_before;         /* in earlier nests of this run */
    int rows_queued, rows_taken;
    uintptr_t rows[TUNE_ROWS_AHEAD]; /* to prefetch */
} tune_thread;

typedef void tune_kernel(tune_thread *, tune_box);

TUNE_INLINE void tune_begin(tune_thread *self, const tune_arrays *arrays, tune_progress *progress, long first_step,
                            long steps) {
    self->arrays = arrays;
    self->progress = progress;
    self->first_step = first_step;
    self->steps = steps;
    self->step = self->tiles_before = 0;
    self->rows_queued = self->rows_taken = 0;
    self->rows[0] = (uintptr_t)self;
}

TUNE_INLINE void tune_within(tune_thread *self, tune_box box, tune_box limits, tune_kernel *kernel) {
    if (tune_clip(&box, limits)) kernel(self, box);
}

/* How many cells into an array of these lengths a cell is. */
TUNE_INLINE long tune_offset(const long cell[TUNE_RANK], const long lengths[TUNE_RANK], int rank) {
    long offset = 0;
    TUNE_EACH_AXIS(axis) if (axis < rank) offset = offset * lengths[axis] + cell[axis];
    return offset;
}

/* Moves a cell to the next row of a box, and says whether there is one. */
TUNE_INLINE int tune_next_row_of(const tune_box *box, long cell[TUNE_RANK], int rank) {
    for (int axis = TUNE_RANK - 2; axis >= 0; axis--) {
        if (axis > rank - 2) continue;
        if (++cell[axis] < box->hi[axis]) return 1;
        cell[axis] = box->lo[axis];
    }
    return 0;
}

/* Three loops for the same cells, from the fastest to the one that takes any box. */
typedef struct {
    tune_kernel *blocks, *rows, *cells;
    int last_axis;
    long lanes;
    long block[TUNE_RANK];
} tune_loops;

/* Gives whole register blocks to the fastest loop, and what is left over to the others. */
static __attribute__((noinline, unused)) void tune_cover(tune_thread *self, tune_box box, tune_box limits,
                                                         const tune_loops *loops) {
    if (!tune_clip(&box, limits)) return;
    if (box.hi[loops->last_axis] - box.lo[loops->last_axis] < loops->lanes) {
        loops->cells(self, box);
        return;
    }
    for (int axis = 0; axis < loops->last_axis; axis++) {
        tune_box rest = box;
        box.hi[axis] -= (unsigned)(box.hi[axis] - box.lo[axis]) % (unsigned)loops->block[axis];
        rest.lo[axis] = box.hi[axis];
        if (!tune_is_empty(&rest)) loops->rows(self, rest);
    }
    if (!tune_is_empty(&box)) loops->blocks(self, box);
}

/* How many cells on from this one a vector is aligned. */
TUNE_INLINE long tune_to_aligned(const void *cell, unsigned long cell_bytes, unsigned long lanes) {
    return (long)((0 - (uintptr_t)cell / cell_bytes) % lanes);
}

/* The cells of a row before and after its main loop. They are done as whole vectors that stay inside
   the row, of which the lanes from `from` up to `to` are new. */
typedef struct {
    long next, skip_from, skip_to, end;
    long at, from, to;
} tune_ends;

TUNE_INLINE int tune_next_end(tune_ends *ends, long lanes) {
    if (ends->next == ends->skip_from) ends->next = ends->skip_to;
    if (ends->next >= ends->end) return 0;
    const long stop = ends->next < ends->skip_from ? ends->skip_from : ends->end;
    ends->at = tune_min_i64(ends->next, ends->end - lanes);
    ends->from = ends->next - ends->at;
    ends->next = tune_min_i64(ends->next + lanes, stop);
    ends->to = ends->next - ends->at;
    return 1;
}

/* Prefetching. The rows that come next are queued, and each inner loop fetches one as it works, which
   spreads the requests out. Addresses are integers because they may run past the array. */

static __attribute__((noinline, unused)) void tune_queue_rows(tune_thread *self, const void *array, long cell_bytes,
                                                              int rank, tune_box whole, tune_box box) {
    if (!tune_clip(&box, whole)) return;
    for (tune_box at = box; self->rows_queued < TUNE_ROWS_AHEAD;) {
        self->rows[self->rows_queued++] = (uintptr_t)array + (uintptr_t)(tune_offset(at.lo, whole.hi, rank) * cell_bytes);
        if (!tune_next_row_of(&box, at.lo, rank)) return;
    }
}

TUNE_INLINE void tune_forget_rows(tune_thread *self) { self->rows_queued = self->rows_taken = 0; }

/* With none left it gives the first again, which is in cache by then. */
TUNE_INLINE uintptr_t tune_next_row(tune_thread *self) {
    return self->rows[self->rows_taken < self->rows_queued ? self->rows_taken++ : 0];
}

#define tune_prefetch(address) __builtin_prefetch((const void *)(address), 0, 2)
/* Into the first-level cache, for the row at hand. */
#define tune_fetch_ahead(cell, bytes) __builtin_prefetch((const void *)((uintptr_t)(cell) + (bytes)), 0, 3)

/* A stage trails its tile by `shift`. On a torus the first cells along an axis need the last ones, so it starts that
   far in, and does those it skipped after passing the end. An axis that does not go round has an extent of 0. */
static __attribute__((unused)) void tune_around(tune_thread *self, tune_box tile, const long shift[TUNE_RANK],
                                                const long extent[TUNE_RANK], int axis, tune_kernel *stage) {
    for (; axis < TUNE_RANK && (shift[axis] == 0 || extent[axis] == 0); axis++) {
        tile.lo[axis] -= shift[axis];
        tile.hi[axis] -= shift[axis];
    }
    if (axis == TUNE_RANK) {
        stage(self, tile);
        return;
    }
    const long end = tune_min_i64(tile.hi[axis] - shift[axis], extent[axis] + shift[axis]);
    for (long at = tune_max_i64(tile.lo[axis] - shift[axis], shift[axis]); at < end;) {
        tile.lo[axis] = at % extent[axis];
        tile.hi[axis] = tune_min_i64(tile.lo[axis] + end - at, extent[axis]);
        at += tile.hi[axis] - tile.lo[axis];
        tune_around(self, tile, shift, extent, axis + 1, stage);
    }
}

/* A loop nest, cut into tiles that each carry `depth` steps. */
typedef struct {
    void (*run)(tune_thread *, tune_box tile, long first_step, long steps);
    long depth;
    long start[TUNE_RANK], size[TUNE_RANK], last_size[TUNE_RANK], count[TUNE_RANK];
    int order[TUNE_RANK];   /* the axes, outermost tile loop first */
    int carries[TUNE_RANK]; /* whether a tile needs the one before it */
    long lead[TUNE_RANK];   /* how many tiles further on the pass before must be */
} tune_nest;

TUNE_INLINE long tune_tile_count(const tune_nest *nest) {
    long count = 1;
    TUNE_EACH_AXIS(axis) count *= nest->count[axis];
    return count;
}

TUNE_INLINE void tune_tile_place(const tune_nest *nest, long number, long place[TUNE_RANK]) {
    for (int level = TUNE_RANK - 1; level >= 0; level--) {
        place[nest->order[level]] = number % nest->count[nest->order[level]];
        number /= nest->count[nest->order[level]];
    }
}

TUNE_INLINE long tune_tile_number(const tune_nest *nest, const long place[TUNE_RANK]) {
    long number = 0;
    TUNE_EACH_AXIS(level) number = number * nest->count[nest->order[level]] + place[nest->order[level]];
    return number;
}

TUNE_INLINE void tune_run_tile(tune_thread *self, const tune_nest *nest, const long place[TUNE_RANK], long step,
                               long end) {
    tune_box tile;
    TUNE_EACH_AXIS(axis) {
        tile.lo[axis] = nest->start[axis] + place[axis] * nest->size[axis];
        tile.hi[axis] = tile.lo[axis] + (place[axis] + 1 < nest->count[axis] ? nest->size : nest->last_size)[axis];
    }
    nest->run(self, tile, step, tune_min_i64(nest->depth, end - step));
}

/* Orders streaming stores before whatever tells another thread that they are done. */
TUNE_INLINE void tune_drain_stores(void) {
#if defined(__SSE2__)
    __builtin_ia32_sfence();
#endif
}

/* Tiles that need nothing of each other. Each thread keeps the same ones from step to step, and so its cache. */
TUNE_INLINE void tune_share_tiles(tune_thread *self, const tune_nest *nest, long first, long end) {
    for (long step = first; step < end; step += nest->depth) {
#pragma omp for schedule(static)
        for (long number = 0; number < tune_tile_count(nest); number++) {
            long place[TUNE_RANK];
            tune_tile_place(nest, number, place);
            tune_run_tile(self, nest, place, step, end);
        }
    }
}

/* The same for a single sweep, where threads take tiles as they come free. */
TUNE_INLINE void tune_claim_tiles(tune_thread *self, const tune_nest *nest, long first, long end) {
    const long batch = 1 + tune_tile_count(nest) / (32 * omp_get_num_threads());
#pragma omp for schedule(dynamic, batch)
    for (long number = 0; number < tune_tile_count(nest); number++) {
        long place[TUNE_RANK];
        tune_tile_place(nest, number, place);
        tune_run_tile(self, nest, place, first, end);
    }
}

/* Waits for a tile, numbered across passes. Columns go round the threads in turn, so its owner is known. */
TUNE_INLINE void tune_await_tile(const tune_thread *self, long number, long per_column, int threads) {
    const long *done = &self->progress[number / per_column % threads].tiles;
    for (int spins = 0; __atomic_load_n(done, __ATOMIC_ACQUIRE) <= self->tiles_before + number; spins++) {
        if (spins > 2000) sched_yield(); /* The owner may be waiting for this very core. */
#if defined(__SSE2__)
        __builtin_ia32_pause();
#endif
    }
}

/* Tiles that need those before them. A thread takes a whole column along the innermost tile loop, and
   trails the threads that have the neighbouring columns and the pass before. There is no barrier
   between passes, so even a single column keeps as many threads busy as there are passes. */
TUNE_INLINE void tune_pipeline_tiles(tune_thread *self, const tune_nest *nest, long first, long end) {
    const int threads = omp_get_num_threads(), me = omp_get_thread_num(), inner = nest->order[TUNE_RANK - 1];
    const long per_pass = tune_tile_count(nest), per_column = nest->count[inner];
    const long total = (end - first + nest->depth - 1) / nest->depth * per_pass;
    for (long column = me * per_column; column < total; column += threads * per_column) {
        const long pass = column / per_pass;
        long place[TUNE_RANK], needed[TUNE_RANK];
        tune_tile_place(nest, column % per_pass, place);
        for (long number = column; number < column + per_column; number++, place[inner]++) {
            TUNE_EACH_AXIS(axis) {
                if (axis == inner || !nest->carries[axis] || place[axis] == 0) continue;
                TUNE_EACH_AXIS(other) needed[other] = place[other] - (other == axis);
                tune_await_tile(self, pass * per_pass + tune_tile_number(nest, needed), per_column, threads);
            }
            if (pass > 0) {
                TUNE_EACH_AXIS(axis) needed[axis] = tune_min_i64(place[axis] + nest->lead[axis], nest->count[axis] - 1);
                tune_await_tile(self, (pass - 1) * per_pass + tune_tile_number(nest, needed), per_column, threads);
            }
            tune_run_tile(self, nest, place, first + pass * nest->depth, end);
            __atomic_store_n(&self->progress[me].tiles, self->tiles_before + number + 1, __ATOMIC_RELEASE);
        }
    }
    self->tiles_before += total;
#pragma omp barrier
}

#endif
