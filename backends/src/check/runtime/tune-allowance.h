/* The error to allow in each cell of an answer, by the rules of tune's search. */
#ifndef TUNE_ALLOWANCE_H
#define TUNE_ALLOWANCE_H

#include <stdlib.h>

#include "tune-check.h"

@CONSTANTS@

/* What a program's text tells of one array. All is zero where the arithmetic is exact. */
typedef struct {
    double epsilon;
    double relative, of_exact_sums; /* shares of a value, which grow with the root of the steps */
    double absolute;                /* for denormals, which grows with the steps */
    double margin;                  /* a multiple of how far the perturbed runs move a cell */
    int has_poles;
    double chaos; /* unless 0: in a restless answer, a cell that moves by this share of itself may hold anything */
} tune_rounding;

/* The plain loop's answer for one array. */
typedef struct {
    int type;
    size_t cells, level; /* in all, and in one time level */
    tune_rounding rounding;
    const void *right, *initial;
    tune_allowance *allowances; /* at first, the most that a perturbed run has moved each cell */
    size_t computed, nans, infinities;
    double peak, largest; /* of the computed values, without poles and with them */
    int is_restless;
} tune_draft;

/* A cell that equals its old value, or the newest level's, is taken not to have been computed. */
static inline int tune_is_computed(const tune_draft *draft, size_t i) {
    const size_t latest = draft->cells - draft->level + i % draft->level;
    return tune_distance(draft->type, draft->right, i, draft->initial, i) != 0 &&
           tune_distance(draft->type, draft->right, i, draft->initial, latest) != 0;
}

static inline int tune_by_size(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Fills in the counts and the peaks. Returns 0 if there is no memory. */
static inline int tune_survey(tune_draft *draft) {
    double *peaks = (double *)calloc(draft->cells / TUNE_BLOCK_CELLS + 1, sizeof *peaks);
    size_t blocks = 0;
    if (!peaks) return 0;
    for (size_t i = 0; i < draft->cells; i++) {
        const double size = fabs(tune_get(draft->type, draft->right, i));
        if (tune_is_computed(draft, i)) {
            draft->computed++;
            draft->nans += size != size;
            draft->infinities += size == HUGE_VAL;
            if (size < HUGE_VAL && size > peaks[blocks]) peaks[blocks] = size;
        }
        if ((i + 1) % TUNE_BLOCK_CELLS == 0 || i + 1 == draft->cells) blocks += peaks[blocks] > 0;
    }
    if (blocks) {
        qsort(peaks, blocks, sizeof *peaks, tune_by_size);
        draft->largest = peaks[blocks - 1];
        draft->peak = draft->rounding.has_poles ? peaks[(size_t)ceil(TUNE_PEAK_QUANTILE * (blocks - 1))] : draft->largest;
    }
    free(peaks);
    return 1;
}

static inline void tune_observe(tune_draft *draft, const void *other) {
    for (size_t i = 0; i < draft->cells; i++) {
        const tune_allowance moved = tune_at_least(tune_distance(draft->type, draft->right, i, other, i));
        if (moved > draft->allowances[i]) draft->allowances[i] = moved;
    }
}

/* How many computed cells are NaN, if most are. They match whatever went wrong before. */
static inline size_t tune_flooded_cells(const tune_draft *draft) {
    return 2 * draft->nans > draft->computed ? draft->nans : 0;
}

/* Whether rounding errors leave the values recognisable. `largest` is the largest value in any array. */
static inline int tune_is_calm(const tune_draft *draft, long steps, double largest) {
    const double limit = fmax(TUNE_CALM_UNITS * draft->rounding.epsilon * steps * largest, TUNE_OPEN * draft->peak);
    size_t restless = tune_flooded_cells(draft);
    for (size_t i = 0; i < draft->cells; i++) restless += tune_error(draft->allowances[i]) > limit;
    return restless <= 1 + draft->cells / TUNE_CELLS_PER_RESTLESS;
}

/* Errors may happen to cancel in one cell, so it may take a neighbour's allowance, within bounds. */
static inline void tune_share(tune_allowance *block, size_t length) {
    tune_allowance sorted[TUNE_BLOCK_CELLS] = {0};
    for (size_t i = 0, at; i < length; i++) {
        for (at = i; at > 0 && sorted[at - 1] > block[i]; at--) sorted[at] = sorted[at - 1];
        sorted[at] = block[i];
    }
    const double of_median = TUNE_MEDIAN_MARGIN * tune_error(sorted[(length - 1) / 2]);
    for (size_t i = 0; i < length; i++) {
        const tune_allowance bound = tune_at_least(fmax(TUNE_OWN_MARGIN * tune_error(block[i]), of_median));
        block[i] = bound < sorted[length - 1] ? bound : sorted[length - 1];
    }
}

/* Turns each cell's response into its allowance. Returns how many cells rounding alone leaves open. */
static inline size_t tune_settle(tune_draft *draft, long steps, int sums_are_exact) {
    const tune_rounding *rounding = &draft->rounding;
    const double relative = (sums_are_exact ? rounding->of_exact_sums : rounding->relative) * sqrt((double)steps);
    const double open = TUNE_OPEN * draft->peak;
    const tune_allowance least = tune_at_least(rounding->absolute * steps);
    size_t open_cells = tune_flooded_cells(draft);
    for (size_t first = 0; first < draft->cells; first += TUNE_BLOCK_CELLS) {
        const size_t end = first + TUNE_BLOCK_CELLS < draft->cells ? first + TUNE_BLOCK_CELLS : draft->cells;
        for (size_t i = first; i < end && tune_is_float(draft->type); i++) {
            const double size = fabs(tune_get(draft->type, draft->right, i)), moved = tune_error(draft->allowances[i]);
            const double own = (size < HUGE_VAL && tune_is_computed(draft, i) ? relative * size : 0) + rounding->margin * moved;
            const int is_at_pole = rounding->has_poles && moved > fmax(open, TUNE_POLE * size);
            const int is_lost = draft->is_restless && rounding->chaos && moved > rounding->chaos * size;
            draft->allowances[i] = tune_at_least(is_at_pole || is_lost ? HUGE_VAL : own);
        }
        if (tune_is_float(draft->type)) tune_share(draft->allowances + first, end - first);
        for (size_t i = first; i < end; i++) {
            const double size = fabs(tune_get(draft->type, draft->right, i));
            if (draft->allowances[i] <= least) draft->allowances[i] = least;
            else open_cells += tune_error(draft->allowances[i]) > fmax(open, TUNE_OPEN * size);
        }
    }
    return open_cells;
}

#endif
