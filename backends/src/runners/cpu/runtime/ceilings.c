/* Prints what all threads together can do in a second: operations, bytes in the L2 cache, bytes in memory.
 * REAL, VECTOR_BYTES, CACHE_BYTES and MEMORY_BYTES come from the command line. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

typedef REAL vector __attribute__((vector_size(VECTOR_BYTES)));

/* Enough independent sums to hide the latency of two multiply-add units, and few enough for 16 registers. */
enum { CHAINS = 12, ROUNDS = 1 << 21, REPEATS = 5 };

static volatile REAL unknown = 0.5, sink;

static double operations(void) {
    double best = 0;
    /* For long enough to outlast a burst of other work. */
    for (int repeat = 0; repeat < 20 * REPEATS; repeat++) {
        double start = omp_get_wtime();
#pragma omp parallel
        {
            vector factor = (vector){0} + unknown, term = factor + unknown, sums[CHAINS];
            for (int chain = 0; chain < CHAINS; chain++) sums[chain] = factor + unknown * (REAL)chain;
            for (int round = 0; round < ROUNDS; round++)
#pragma GCC unroll 12
                for (int chain = 0; chain < CHAINS; chain++) sums[chain] = sums[chain] * factor + term;
            for (int chain = 1; chain < CHAINS; chain++) sums[0] += sums[chain];
            for (size_t lane = 0; lane < sizeof(vector) / sizeof(REAL); lane++) sink = sums[0][lane];
        }
        double count = 2.0 * CHAINS * ROUNDS * (sizeof(vector) / sizeof(REAL)) * omp_get_max_threads();
        double rate = count / (omp_get_wtime() - start);
        if (rate > best) best = rate;
    }
    return best;
}

/* Each thread updates its own cells in place, so that every byte is read once and written once. */
static double bandwidth(size_t bytes_each, int sweeps) {
    size_t count = bytes_each / sizeof(vector);
    double best = 0, start = 0;
#pragma omp parallel
    {
        vector step = (vector){0} + unknown, *cells = aligned_alloc(sizeof(vector), count * sizeof(vector));
        if (!cells) exit(1);
        for (size_t i = 0; i < count; i++) cells[i] = step;
        for (int repeat = 0; repeat < REPEATS; repeat++) {
#pragma omp barrier
#pragma omp single
            start = omp_get_wtime();
            for (int sweep = 0; sweep < sweeps; sweep++) {
                for (size_t i = 0; i < count; i++) cells[i] += step;
                __asm__ volatile("" : : "r"(cells) : "memory");
            }
#pragma omp barrier
#pragma omp single
            {
                double rate = 2.0 * count * sizeof(vector) * sweeps * omp_get_num_threads() / (omp_get_wtime() - start);
                if (rate > best) best = rate;
            }
        }
        free(cells);
    }
    return best;
}

int main(void) {
    double peak = operations(), cache = bandwidth(CACHE_BYTES, 1 + (1 << 28) / CACHE_BYTES);
    printf("%g %g %g\n", peak, cache, bandwidth(MEMORY_BYTES / omp_get_max_threads(), 1));
    return 0;
}
