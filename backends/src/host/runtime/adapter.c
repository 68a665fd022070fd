/* Gives every kernel the same entry points, whatever its name and arrays. */
#include "@NAME@.h"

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

#pragma GCC visibility pop
