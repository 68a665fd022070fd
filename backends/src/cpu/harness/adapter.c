/* Gives every kernel the same entry points, whatever its name and arrays. */
#include "@NAME@.h"

#include <fenv.h>

#pragma GCC visibility push(default)

void *tune_open_plan(void) { return @NAME@_create(0); }

void tune_close_plan(void *plan) { @NAME@_destroy(plan); }

int tune_seek_plan(void *plan, long t) {
    (void)plan, (void)t;
    return @SEEK@;
}

int tune_run_plan(void *plan, void *const *arrays, long steps) {
    (void)steps;
    return @NAME@_run(plan, @ARGUMENTS@);
}

void tune_lean_rounding(int lean) {
#pragma omp parallel
    fesetround(lean > 0 ? FE_UPWARD : lean < 0 ? FE_DOWNWARD : FE_TONEAREST);
}

#pragma GCC visibility pop
