/* Times the potential of each of BODIES bodies. With --check, compares them with a precise sum. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define SOFTENING 0.01f

float x[BODIES], y[BODIES], potential[BODIES];

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

__attribute__((noinline)) void compute(void) {
    for (int i = 0; i < BODIES; i++) {
        float sum = 0;
        for (int j = 0; j < BODIES; j++) {
            float dx = x[i] - x[j], dy = y[i] - y[j];
            sum += 1 / sqrtf(dx * dx + dy * dy + SOFTENING);
        }
        potential[i] = sum;
    }
}

static int count_wrong(void) {
    int wrong = 0;
    for (int i = 0; i < BODIES; i++) {
        double sum = 0;
        for (int j = 0; j < BODIES; j++) {
            double dx = x[i] - x[j], dy = y[i] - y[j];
            sum += 1 / sqrt(dx * dx + dy * dy + SOFTENING);
        }
        wrong += !(fabs(potential[i] - sum) <= 1e-4 * sum);
    }
    return wrong;
}

int main(int argc, char **argv) {
    (void)argv;
    for (int i = 0; i < BODIES; i++) {
        x[i] = rand() / (float)RAND_MAX;
        y[i] = rand() / (float)RAND_MAX;
    }
    double start = now();
    compute();
    printf("seconds: %.9f\n", now() - start);

    int wrong = argc > 1 ? count_wrong() : 0;
    if (wrong) printf("%d potentials are wrong\n", wrong);
    return wrong != 0;
}
