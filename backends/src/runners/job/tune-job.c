/* A job: runs each candidate on this rank's part of the data, checks its answers and times it.
 *
 * Usage: job DATA ORDERS. Results are lines that hold "tune-job", the candidate's number and a word,
 * since a launcher or a queue puts messages of its own around them. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <math.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>
#ifdef TUNE_MPI
#include <mpi.h>
#endif

#include "tune-check.h"
#include "tune-job.h"

enum { MOST_AXES = 17, MOST_ANSWERS = 8, GUARD_BYTES = 4096, GUARD_FILL = 0xff, RUN_CELLS = 1 << 15 };
/* Shorter runs are repeated to fill this time, so that the clock does not count. */
static const double LEAST_SAMPLE_SECONDS = 2e-3;
static const double MOST_REPEATS = 2000;

typedef struct {
    char name[256];
    long cell_bytes, shape[MOST_AXES];
    int type, is_assigned, rank;
    long first[MOST_AXES], count[MOST_AXES], bytes; /* of our part */
    long held_first[MOST_AXES], held_count[MOST_AXES], held_bytes; /* of what the kernel is passed */
    char *initial, *block;
} array_t;

typedef struct {
    int least, most;
    double enough, cutoff;
} sampling_t;

static const char *data;
static int rank, array_count, answer_count, entrant;
static long first_step, steps, answer_steps[MOST_ANSWERS];
/* The number of the data that each answer is for, and of that in the arrays. The data that is tuned on has 0. */
static int answer_data[MOST_ANSWERS], loaded;
/* The same for a run that has no answer. */
static int sole_data;
/* The number in the names of each answer's files. */
static int answer_files[MOST_ANSWERS];
static array_t *arrays;
static void **working;

static void require(int condition, const char *complaint) {
    if (condition) return;
    fprintf(stderr, "rank %d: %s\n", rank, complaint);
#ifdef TUNE_MPI
    MPI_Abort(MPI_COMM_WORLD, 1);
#endif
    exit(1);
}

static void report(int speaker, const char *format, ...) {
    char text[600];
    va_list values;
    if (rank != speaker) return;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    printf("\ntune-job %d %s\n", entrant, text);
    fflush(stdout);
}

/* For what is no fault of a kernel's. */
static void rely_on(int condition, const char *complaint) {
    if (!condition) report(rank, "unable rank %d: %s", rank, complaint);
    require(condition, complaint);
}

/* The sum, or the greatest, over the ranks. It also lines them up. */
static double gather(double own, int is_sum) {
    double all = own;
    (void)is_sum;
#ifdef TUNE_MPI
    MPI_Allreduce(&own, &all, 1, MPI_DOUBLE, is_sum ? MPI_SUM : MPI_MAX, MPI_COMM_WORLD);
#endif
    return all;
}

static double now(void) {
#ifdef TUNE_MPI
    return MPI_Wtime();
#else
    static long epoch;
    struct timeval time;
    gettimeofday(&time, NULL);
    if (!epoch) epoch = time.tv_sec;
    return (time.tv_sec - epoch) + 1e-6 * time.tv_usec;
#endif
}

static int open_file(const char *kind, int answer, int a, int mode) {
    char path[4200];
    snprintf(path, sizeof path, "%s/%s-%d-%d", data, kind, answer, a);
    const int file = open(path, mode);
    if (file < 0) perror(path);
    rely_on(file >= 0, "cannot open the job's data; TMPDIR must be a folder that every node shares");
    return file;
}

static void transfer(int file, void *memory, long bytes, long at, int writes) {
    for (long done = 0, moved; done < bytes; done += moved) {
        moved = writes ? pwrite(file, (char *)memory + done, bytes - done, at + done)
                       : pread(file, (char *)memory + done, bytes - done, at + done);
        rely_on(moved > 0, "cannot read or write the job's data");
    }
}

/* Cells of our part, from the `own`th on, that are in a row in the whole array and in the kernel's too. */
typedef struct {
    long own, whole, held, cells;
} run_t;

static int next_run(const array_t *array, run_t *run) {
    long rest = run->own += run->cells, pitch = 1, held_pitch = 1, in_a_row = 1;
    int is_whole = 1;
    if (run->own * array->cell_bytes >= array->bytes) return 0;
    run->whole = run->held = 0;
    for (int axis = array->rank - 1; axis >= 0; axis--) {
        const long at = array->first[axis] + rest % array->count[axis];
        run->whole += at * pitch, run->held += (at - array->held_first[axis]) * held_pitch;
        rest /= array->count[axis];
        pitch *= array->shape[axis], held_pitch *= array->held_count[axis];
        if (is_whole) in_a_row *= array->count[axis];
        is_whole &= array->count[axis] == array->shape[axis] && array->count[axis] == array->held_count[axis];
    }
    run->cells = in_a_row - run->own % in_a_row;
    if (run->cells > RUN_CELLS) run->cells = RUN_CELLS;
    return 1;
}

#define EACH_RUN(run, a) for (run_t run = {0, 0, 0, 0}; next_run(&arrays[a], &run);)

static void read_part(int a) {
    const int file = open_file("array", loaded, a, O_RDONLY);
    const long size = arrays[a].cell_bytes;
    EACH_RUN(run, a) transfer(file, arrays[a].initial + run.own * size, run.cells * size, run.whole * size, 0);
    close(file);
}

static void write_part(int a) {
    const int file = open_file("result", 0, a, O_WRONLY);
    const long size = arrays[a].cell_bytes;
    EACH_RUN(run, a) transfer(file, (char *)working[a] + run.held * size, run.cells * size, run.whole * size, 1);
    rely_on(close(file) == 0, "cannot write the job's data");
}

static void restore(int a) {
    const long size = arrays[a].cell_bytes;
    EACH_RUN(run, a) memcpy((char *)working[a] + run.held * size, arrays[a].initial + run.own * size, run.cells * size);
}

/* Gives its bytes. */
static long find_part(const tune_entrant *kernel, void *plan, int a, int is_padded, long *first, long *count) {
    long bytes = arrays[a].cell_bytes;
    memset(first, 0, sizeof arrays[a].shape);
    memcpy(count, arrays[a].shape, sizeof arrays[a].shape);
    kernel->part(plan, a, is_padded, first, count);
    for (int axis = 0; axis < arrays[a].rank; axis++) bytes *= count[axis];
    return bytes;
}

static void make_arrays(const tune_entrant *kernel, void *plan) {
    for (int a = 0; a < array_count; a++) {
        array_t *array = &arrays[a];
        array->bytes = find_part(kernel, plan, a, 0, array->first, array->count);
        array->held_bytes = find_part(kernel, plan, a, 1, array->held_first, array->held_count);
        array->initial = malloc(array->bytes);
        array->block = malloc(array->held_bytes + 4 * GUARD_BYTES);
        require(array->initial && array->block, "no memory for the arrays");
#ifdef MADV_HUGEPAGE
        /* As the arrays of a single process are. A system may decline. */
        madvise(array->block + GUARD_BYTES - (uintptr_t)array->block % GUARD_BYTES, array->held_bytes, MADV_HUGEPAGE);
#endif
        /* Each starts further into a page, so that they do not fight over cache sets. */
        working[a] = array->block + 2 * GUARD_BYTES - (uintptr_t)array->block % GUARD_BYTES + a * 384 % GUARD_BYTES;
        memset((char *)working[a] - GUARD_BYTES, GUARD_FILL, array->held_bytes + 2 * GUARD_BYTES);
    }
    loaded = -1;
}

static void load_data(int number) {
    if (number == loaded) return;
    loaded = number;
    for (int a = 0; a < array_count; a++) {
        read_part(a);
        restore(a);
    }
}

/* The slowest rank's seconds for one run, from the first data. */
static double time_runs(const tune_entrant *kernel, void *plan, long run_steps, int repeats) {
    report(0, "running");
    for (int a = 0; a < array_count; a++)
        if (arrays[a].is_assigned) restore(a);
    gather(0, 0);
    const double start = now();
    for (int repeat = 0; repeat < repeats; repeat++)
        require(!kernel->advance(plan, working, first_step, run_steps), "the kernel returned an error");
    const double seconds = gather((now() - start) / repeats, 0);
#ifdef TUNE_EMULATED
    extern void tune_take_dma_counts(double *bytes, double *blocks, double *stored_bytes);
    double bytes, blocks, stored_bytes;
    tune_take_dma_counts(&bytes, &blocks, &stored_bytes);
    bytes = gather(bytes, 1);
    blocks = gather(blocks, 1);
    report(0, "metric offchip_bytes %.0f", (bytes + gather(stored_bytes, 1)) / repeats);
    report(0, "metric dma_block_bytes %.1f", blocks > 0 ? bytes / blocks : 0);
#endif
    return seconds;
}

/* The lowest rank that has something to say, or -1. */
static int first_with(int complaint) {
    const double found = gather(complaint ? 1.0 / (1 + rank) : 0, 0);
    return found > 0 ? (int)(1 / found + 0.5) - 1 : -1;
}

static int kept_within_bounds(void) {
    for (int a = 0; a < array_count; a++) {
        const unsigned char *cells = working[a];
        int strayed = 0;
        for (long at = 0; at < GUARD_BYTES; at++)
            strayed |= cells[-1 - at] != GUARD_FILL || cells[arrays[a].held_bytes + at] != GUARD_FILL;
        const int changed = !arrays[a].is_assigned && memcmp(cells, arrays[a].initial, arrays[a].bytes);
        const int speaker = first_with(strayed || changed);
        if (speaker < 0) continue;
        report(speaker, "wrong it %s `%s`", strayed ? "wrote outside" : "changed the input", arrays[a].name);
        return 0;
    }
    return 1;
}

/* Cells that are further off than allowed, and the first of them. */
typedef struct {
    double count, got, wanted;
    long first;
} misses_t;

static void compare_run(const array_t *array, run_t run, const void *got, const void *wanted, const tune_allowance *allowed,
                        misses_t *misses) {
    if (!memcmp(got, wanted, run.cells * array->cell_bytes)) return;
    for (long cell = 0; cell < run.cells; cell++) {
        if (tune_admits(allowed[cell], tune_distance(array->type, got, cell, wanted, cell)) || misses->count++ > 0) continue;
        misses->first = run.whole + cell;
        misses->got = tune_get(array->type, got, cell);
        misses->wanted = tune_get(array->type, wanted, cell);
    }
}

static int is_right(int answer, int a) {
    static double wanted[RUN_CELLS];
    static tune_allowance allowed[RUN_CELLS];
    const array_t *array = &arrays[a];
    const long size = array->cell_bytes;
    const int cells = open_file("answer", answer_files[answer], a, O_RDONLY);
    const int allowances = open_file("allowed", answer_files[answer], a, O_RDONLY);
    misses_t misses = {0, 0, 0, 0};
    EACH_RUN(run, a) {
        transfer(cells, wanted, run.cells * size, run.whole * size, 0);
        transfer(allowances, allowed, run.cells * sizeof *allowed, run.whole * sizeof *allowed, 0);
        compare_run(array, run, (char *)working[a] + run.held * size, wanted, allowed, &misses);
    }
    close(cells);
    close(allowances);
    const double count = gather(misses.count, 1);
    if (count == 0) return 1;
    char place[MOST_AXES * 16] = "";
    long pitch = 1;
    for (int axis = 0; axis < array->rank; axis++) pitch *= array->shape[axis];
    for (int axis = 0; axis < array->rank; axis++) {
        pitch /= array->shape[axis];
        sprintf(place + strlen(place), axis ? ", %ld" : "%ld", misses.first / pitch % array->shape[axis]);
    }
    report(first_with(misses.count > 0), "wrong %sat step %ld, %.0f cells are wrong; %s[%s] is %.9g and should be %.9g",
           loaded ? "on other data, " : "", answer_steps[answer], count, array->name, place, misses.got, misses.wanted);
    return 0;
}

/* `seconds` is what a whole run is likely to take. */
static void sample(const tune_entrant *kernel, void *plan, sampling_t sampling, double seconds) {
    const double start = now();
    int is_hopeless = sampling.cutoff > 0;
    for (int taken = 0; taken < sampling.most; taken++) {
        const double spent = gather(now() - start, 0);
        if ((taken >= sampling.least && spent >= sampling.enough) || (taken > 0 && is_hopeless)) return;
        const double repeats = seconds * MOST_REPEATS > LEAST_SAMPLE_SECONDS ? LEAST_SAMPLE_SECONDS / seconds : MOST_REPEATS;
        seconds = time_runs(kernel, plan, steps, (int)ceil(repeats));
        is_hopeless &= seconds > sampling.cutoff;
        report(0, "sample %.9e", seconds);
    }
}

static int try_out(const tune_entrant *kernel, void *plan, sampling_t sampling) {
    double seconds = 0;
    for (int answer = 0; answer < answer_count; answer++) {
        load_data(answer_data[answer]);
        seconds = time_runs(kernel, plan, answer_steps[answer], 1) * steps / (answer_steps[answer] ? answer_steps[answer] : 1);
        if (!kept_within_bounds()) return 0;
        for (int a = 0; a < array_count; a++)
            if (arrays[a].is_assigned && !is_right(answer, a)) return 0;
    }
    sample(kernel, plan, sampling, seconds);
    return kept_within_bounds();
}

/* With no answers to compare with, the results go into files. */
static int run_once(const tune_entrant *kernel, void *plan) {
    load_data(sole_data);
    report(0, "sample %.9e", time_runs(kernel, plan, steps, 1));
    if (!kept_within_bounds()) return 0;
    for (int a = 0; a < array_count; a++)
        if (arrays[a].is_assigned) write_part(a);
    gather(0, 0);
    return 1;
}

static void read_problem(FILE *orders) {
    int fine = fscanf(orders, "%ld %ld %d %d %d", &first_step, &steps, &sole_data, &answer_count, &array_count) == 5;
    rely_on(fine && answer_count <= MOST_ANSWERS, "cannot read the job's orders");
    for (int answer = 0; answer < answer_count; answer++)
        fine &= fscanf(orders, "%ld %d %d", &answer_steps[answer], &answer_data[answer], &answer_files[answer]) == 3;
    arrays = calloc(array_count, sizeof *arrays);
    working = calloc(array_count, sizeof *working);
    require(arrays && working, "no memory");
    for (array_t *array = arrays; array < arrays + array_count; array++) {
        fine &= fscanf(orders, "%255s %d %d %d", array->name, &array->type, &array->is_assigned, &array->rank) == 4;
        array->cell_bytes = tune_size(array->type);
        require(array->rank <= MOST_AXES, "an array has too many axes");
        for (int axis = 0; axis < array->rank; axis++) fine &= fscanf(orders, "%ld", &array->shape[axis]) == 1;
    }
    rely_on(fine, "cannot read the job's orders");
}

static void enter(const tune_entrant *kernel, sampling_t sampling) {
    report(0, "started");
    void *plan = kernel->open();
    if (!plan) {
        report(0, "infeasible the kernel could not allocate its buffers");
        return;
    }
    make_arrays(kernel, plan);
    const int worked = answer_count > 0 ? try_out(kernel, plan, sampling) : run_once(kernel, plan);
    kernel->close(plan);
    for (int a = 0; a < array_count; a++) {
        free(arrays[a].initial);
        free(arrays[a].block);
    }
    if (worked) report(0, "done");
}

int main(int argc, char **argv) {
#ifdef TUNE_MPI
    int provided, size;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    rely_on(size == TUNE_MPI, "the launcher started another number of ranks; is it for the same MPI as the compiler?");
#endif
    require(argc == 3, "usage: job DATA ORDERS");
    data = argv[1];
    FILE *orders = fopen(argv[2], "r");
    rely_on(orders != NULL, "cannot open the job's orders; TMPDIR must be a folder that every node shares");
    read_problem(orders);
    for (entrant = 0; tune_entrants[entrant]; entrant++) {
        sampling_t sampling;
        rely_on(fscanf(orders, "%d %d %lf %lf", &sampling.least, &sampling.most, &sampling.enough, &sampling.cutoff) == 4,
                "cannot read the job's orders");
        enter(tune_entrants[entrant], sampling);
    }
    report(0, "finished");
#ifdef TUNE_MPI
    MPI_Finalize();
#endif
    return 0;
}
