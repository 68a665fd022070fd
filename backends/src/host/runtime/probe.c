/* Builds only where the compiler has OpenMP's header and library. */
#include <omp.h>

int count_threads(void);

int count_threads(void) {
    int threads = 0;
#pragma omp parallel reduction(max : threads)
    threads = omp_get_num_threads();
    return threads;
}
