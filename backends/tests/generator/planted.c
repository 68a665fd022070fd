/* Follows a right kernel whose run function has been renamed, and gives it the fault that a file describes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { NONE, STALE, WILD, MISREAD };

/* Some cells of one array. */
typedef struct {
    long array, first, count, stride;
} planted_cells;

static const long planted_bytes[] = {@BYTES@}, planted_width[] = {@WIDTHS@};
static const int planted_is_float[] = {@IS_FLOAT@};
enum { PLANTED_ARRAYS = sizeof planted_bytes / sizeof *planted_bytes };

static char *planted_cell(char **arrays, planted_cells cells, long n) {
    return arrays[cells.array] + (cells.first + n * cells.stride) * planted_width[cells.array];
}

static int planted_right_run(kernel_plan *plan, char **arrays, long steps) {
    (void)steps;
    return @SEEK@ || right_run(plan, @ARGUMENTS@);
}

int kernel_run(kernel_plan *plan, @PARAMETERS@) {
    char *arrays[] = {@NAMES@}, *other[PLANTED_ARRAYS];
    int kind;
    planted_cells hit, lost;
    double scale, shift;
    FILE *file = fopen("@FAULT@", "r");
    if (!file || fscanf(file, "%d %ld %ld %ld %ld %ld %ld %ld %ld %lf %lf", &kind, &hit.array, &hit.first, &hit.count,
                        &hit.stride, &lost.array, &lost.first, &lost.count, &lost.stride, &scale, &shift) != 11)
        abort();
    fclose(file);

    for (int a = 0; a < PLANTED_ARRAYS; a++) other[a] = memcpy(malloc(planted_bytes[a]), arrays[a], planted_bytes[a]);
    int status = planted_right_run(plan, arrays, @STEPS@);
    if (kind == MISREAD) {
        for (long n = 0; n < lost.count; n++) memset(planted_cell(other, lost, n), 0, planted_width[lost.array]);
        status |= planted_right_run(plan, other, @STEPS@);
    }
    for (long n = 0; n < hit.count && kind != NONE; n++) {
        char *cell = planted_cell(arrays, hit, n);
        if (kind != WILD) memcpy(cell, planted_cell(other, hit, n), planted_width[hit.array]);
        else if (!planted_is_float[hit.array]) *cell ^= 1;
        else if (planted_width[hit.array] == 4) *(float *)cell = *(float *)cell * scale + shift;
        else *(double *)cell = *(double *)cell * scale + shift;
    }
    for (int a = 0; a < PLANTED_ARRAYS; a++) free(other[a]);
    return status;
}
