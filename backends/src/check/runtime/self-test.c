/* Compares the tuned kernel with @BASELINE@ on seeded data, by the rules of tune's search.
 * Exits with 0 if they agree. */
#include <float.h>
#include <stdio.h>

#include "@NAME@.h"
#include "@PLAIN@.h"
#include "@PERTURBED@.h"
#include "tune-allowance.h"

static const struct array {
    const char *name;
    int type, is_assigned;
    size_t cells, level; /* in all, and in one time level */
    tune_rounding rounding;
} ARRAYS[] = {
@ARRAYS@
};
enum { COUNT = sizeof ARRAYS / sizeof *ARRAYS };

/* Uniform from `min` to `max`. With a `share`, that many of the cells are ones and twos, of either
 * sign if `min` is negative, and the rest are zero: sums of those are exact. */
struct fill {
    double min, max, share;
    int is_given; /* whether it stands for the data that was tuned on */
};

/* Short runs show errors that a long one smooths away. The last has the data that was tuned on. */
static const struct run {
    long steps;
    struct fill fills[COUNT];
} RUNS[] = {
@RUNS@
};
enum { RUN_COUNT = sizeof RUNS / sizeof *RUNS };

/* The rounding errors of the perturbed runs, which show how far right kernels may differ. */
static float NOISES[][4] = {
@NOISES@
};
enum { NOISE_COUNT = sizeof NOISES / sizeof *NOISES - 1, EXPECTS_NON_FINITE = @EXPECTS_NON_FINITE@ };

enum verdict { CALM, RESTLESS, OVERFLOWS };
static void *initial[COUNT], *right[COUNT], *working[COUNT + 1];
static tune_draft drafts[COUNT];

static void require(int condition, const char *complaint) {
    if (!condition) {
        fprintf(stderr, "@NAME@: FAILED: %s\n", complaint);
        exit(1);
    }
}

static size_t bytes_of(int a) { return ARRAYS[a].cells * tune_size(ARRAYS[a].type); }

static double uniform(uint64_t *state) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (double)(*state >> 11) / 9007199254740992.0;
}

static void draw(const struct run *run) {
    uint64_t data = 1;
    for (int a = 0; a < COUNT; a++) {
        const struct fill fill = run->fills[a];
        uint64_t zeros = 2; /* in the same places in every array, so that products have no more */
        for (size_t i = 0; i < ARRAYS[a].cells; i++) {
            const double share = uniform(&data);
            double value = tune_is_float(ARRAYS[a].type) ? fill.min * (1 - share) + fill.max * share
                                                         : fill.min + floor(share * (fill.max - fill.min + 1));
            if (fill.share > 0) {
                const int is_inside = i >= TUNE_DENSE_ENDS && i + TUNE_DENSE_ENDS < ARRAYS[a].cells;
                value = uniform(&zeros) >= fill.share && is_inside ? 0 : copysign(fabs(value) < 1 ? 1 : 2, value);
            }
            /* A program may count on a range of floats that stops short of its end. */
            if (ARRAYS[a].type == TUNE_F32 && !fill.share && (float)value == (float)fill.max) value = fill.min;
            tune_set(ARRAYS[a].type, initial[a], i, value);
        }
    }
}

static void restore(void **arrays) {
    for (int a = 0; a < COUNT; a++) memcpy(arrays[a], initial[a], bytes_of(a));
}

@SUPPLY@
@RUN_TUNED@
static void run_plain(void **arrays, long steps) {
    (void)steps;
    restore(arrays);
    @PLAIN@_plan *plan = @PLAIN@_create(NULL);
    if (!plan || @PLAIN@_run(plan, @ARGUMENTS@)) require(0, @PLAIN@_error());
    @PLAIN@_destroy(plan);
}

static void run_perturbed(void **arrays, long steps, float *noise) {
    (void)steps;
    restore(arrays);
    arrays[COUNT] = noise;
    @PERTURBED@_plan *plan = @PERTURBED@_create(NULL);
    if (!plan || @PERTURBED@_run(plan, @PERTURBED_ARGUMENTS@)) require(0, @PERTURBED@_error());
    @PERTURBED@_destroy(plan);
}

/* Where fewer steps cannot help, infinities are accepted, and have to match exactly. */
static int overflows(const tune_draft *draft, long steps, int expects_non_finite) {
    const int grows = steps > 1 && tune_is_float(draft->type);
    const double limit = (draft->type == TUNE_F32 ? FLT_MAX : DBL_MAX) / TUNE_OVERFLOW_MARGIN;
    if (!expects_non_finite && (draft->nans || (grows && draft->infinities))) return 1;
    return grows && draft->largest > limit;
}

/* Takes the answers of @BASELINE@. */
static enum verdict learn(const struct run *run, long steps) {
    draw(run);
    supply(run);
    run_plain(right, steps);
    for (int a = 0; a < COUNT; a++) {
        const struct array *array = &ARRAYS[a];
        const tune_draft blank = {array->type, array->cells, array->level, array->rounding, right[a], initial[a], drafts[a].allowances, 0, 0, 0, 0, 0, 0};
        drafts[a] = blank;
        if (!array->is_assigned) continue;
        memset(drafts[a].allowances, 0, array->cells * sizeof(tune_allowance));
        require(tune_survey(&drafts[a]), "out of memory");
        if (overflows(&drafts[a], steps, EXPECTS_NON_FINITE && !run->fills[a].share)) return OVERFLOWS;
    }
    return CALM;
}

/* Adds how far rounding errors move them. */
static enum verdict perturb(long steps) {
    double largest = 0;
    for (int noise = 0; noise < NOISE_COUNT; noise++) {
        run_perturbed(working, steps, NOISES[noise]);
        for (int a = 0; a < COUNT; a++)
            if (ARRAYS[a].is_assigned) tune_observe(&drafts[a], working[a]);
    }
    for (int a = 0; a < COUNT; a++)
        if (tune_is_float(ARRAYS[a].type)) largest = fmax(largest, drafts[a].peak);
    int is_restless = 0;
    for (int a = 0; a < COUNT; a++) is_restless |= ARRAYS[a].is_assigned && !tune_is_calm(&drafts[a], steps, largest);
    for (int a = 0; a < COUNT; a++) drafts[a].is_restless = is_restless;
    return is_restless ? RESTLESS : CALM;
}

static enum verdict learn_thoroughly(const struct run *run, long steps) {
    return learn(run, steps) == CALM ? perturb(steps) : OVERFLOWS;
}

/* Only a final verdict is explained. */
static int is_right(long steps, int is_final) {
    for (int a = 0; a < COUNT; a++) {
        const struct array *array = &ARRAYS[a];
        size_t wrong = 0, first = 0;
        if (!array->is_assigned) {
            require(!memcmp(working[a], initial[a], bytes_of(a)), "the tuned kernel changed an input");
            continue;
        }
        for (size_t i = 0; i < array->cells; i++)
            if (!tune_admits(drafts[a].allowances[i], tune_distance(array->type, working[a], i, right[a], i)) && !wrong++) first = i;
        if (wrong && is_final)
            fprintf(stderr, "after %ld steps, %zu cells of %s are wrong; number %zu is %.9g and should be %.9g\n", steps, wrong,
                    array->name, first, tune_get(array->type, working[a], first), tune_get(array->type, right[a], first));
        require(!wrong || !is_final, "the tuned kernel differs from @BASELINE@");
        if (wrong) return 0;
    }
    return 1;
}

/* Returns how many cells are left open, or -1 if any is wrong. */
static long compare(const struct run *run, long steps, int is_final) {
    size_t open = 0;
    for (int a = 0; a < COUNT; a++)
        if (ARRAYS[a].is_assigned) open += tune_settle(&drafts[a], steps, run->fills[a].share > 0);
    run_tuned(working, steps);
    if (!is_right(steps, is_final)) return -1;
#if defined(TUNE_DROP_IN) && !defined(TUNE_ONE_RUN)
    restore(working);
    TUNE_DROP_IN(working);
    if (!is_right(steps, is_final)) return -1;
#endif
    return (long)open;
}

/* A kernel that is within the least allowance is right, and spares us the perturbed runs. */
static int passes_strictly(const struct run *run) { return learn(run, run->steps) == CALM && compare(run, run->steps, 0) == 0; }

/* Halves the steps until the answer is finite and, if it can be, calm. Returns 0 if it is never finite. */
static long longest_steps(const struct run *run) {
    long longest_finite = 0;
    for (long steps = run->steps; steps > 0; steps /= 2) {
        const enum verdict verdict = learn_thoroughly(run, steps);
        if (verdict == CALM || (verdict == RESTLESS && run->steps == 1)) return steps;
        if (verdict == RESTLESS && !longest_finite) longest_finite = steps;
    }
    if (longest_finite) learn_thoroughly(run, longest_finite);
    return longest_finite;
}

int main(void) {
    const struct run *last = &RUNS[RUN_COUNT - 1];
    for (int a = 0; a < COUNT; a++) {
        initial[a] = malloc(bytes_of(a)), right[a] = malloc(bytes_of(a)), working[a] = malloc(bytes_of(a));
        drafts[a].allowances = (tune_allowance *)malloc((ARRAYS[a].is_assigned ? ARRAYS[a].cells : 1) * sizeof(tune_allowance));
        require(initial[a] && right[a] && working[a] && drafts[a].allowances, "out of memory");
    }
#ifdef TUNE_DROP_IN
    draw(last);
    supply(last);
#endif
#ifdef TUNE_ONE_RUN
    /* For a simulator that times all that a process runs. */
    if (learn_thoroughly(last, last->steps) == CALM) compare(last, last->steps, 1);
    else run_tuned(working, last->steps);
    return 0;
#endif
    for (const struct run *run = RUNS; run < last; run++)
        if (!passes_strictly(run) && learn_thoroughly(run, run->steps) == CALM) compare(run, run->steps, 1);
    if (!passes_strictly(last)) {
        const long steps = longest_steps(last);
        require(steps > 0, "@BASELINE@ gives NaN on this data, so nothing can be compared");
        const long open = compare(last, steps, 1);
        if (steps < last->steps) printf("@NAME@: checked on %ld of the %ld steps, since rounding or overflow spoils more\n", steps, last->steps);
        if (open) printf("@NAME@: rounding alone leaves %ld cells open\n", open);
    }
    puts("@NAME@: ok");
    return 0;
}
