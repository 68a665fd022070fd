/* Enters one kernel in a job. */
#include "@NAME@.h"
#include "tune-job.h"

static void *tune_open_entrant(void) { return @NAME@_create(0); }

static int tune_advance_entrant(void *plan, void *const *arrays, long t, long steps) {
    (void)t, (void)steps;
    return @SEEK@ || @NAME@_run(plan, @ARGUMENTS@);
}

static void tune_find_part(void *plan, int array, int is_padded, long *first, long *count) {
    (void)plan, (void)array, (void)is_padded, (void)first, (void)count;
#ifdef TUNE_MPI
    (is_padded ? @NAME@_padded_box : @NAME@_box)(plan, array, first, count);
#endif
}

static void tune_close_entrant(void *plan) { @NAME@_destroy(plan); }

const tune_entrant TUNE_ENTRANT = {tune_open_entrant, tune_advance_entrant, tune_find_part, tune_close_entrant};
