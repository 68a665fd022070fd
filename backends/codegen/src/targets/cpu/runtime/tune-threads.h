/* How many threads a plan gets, and what becomes of them in a fork. */
#ifndef TUNE_THREADS_H
#define TUNE_THREADS_H

#include <omp.h>
#include <pthread.h>
#include <stdlib.h>

/* gcc 12 may address a loop's cells from a null base, conclude that its function does nothing, and drop the calls.
   With `noipa`, callers conclude nothing. */
#if __has_attribute(noipa)
#define TUNE_LOOPS static __attribute__((noipa))
#else
#define TUNE_LOOPS static __attribute__((noinline))
#endif

/* OMP_NUM_THREADS lowers the tuned number. It raises it only if the kernel was best on every core. */
static __attribute__((unused)) int tune_usual_threads(int tuned, int is_every_core) {
    const char *text = getenv("OMP_NUM_THREADS");
    const int asked = text ? atoi(text) : 0;
    return asked > 0 && (is_every_core || asked < tuned) ? asked : tuned;
}

/* After a fork, GNU's runtime would wait for ever for threads that the child does not have. LLVM's sees to this itself. */
#if !defined(__clang__) && __GNUC__ >= 9
static void tune_dismiss_threads(void) { omp_pause_resource_all(omp_pause_soft); }
static __attribute__((constructor)) void tune_await_forks(void) { pthread_atfork(tune_dismiss_threads, NULL, NULL); }
#endif

#endif
