/* One rank's share of a run: its neighbours, the exchange of halos, and the passes between exchanges.
 *
 * Without overlap, the kernel works in a window that holds the part and its halo. The part is copied there
 * for the run, unless the caller's arrays have room for the halo.
 * With overlap, the kernel works in the caller's arrays while the halos travel. That leaves the cells near
 * each face wrong, so a thin window around the face, a rim, computes them again once the halos are in. */
#ifndef TUNE_HALOS_H
#define TUNE_HALOS_H

#include <limits.h>
#include <mpi.h>

#include "tune-windows.h"

/* A rank whose part touches ours, if only at a corner. */
typedef struct {
    int rank, tag, reply_tag;
    int side[TUNE_CUTS]; /* -1, 0 or 1 */
    tune_region sent, received;
    char *outgoing, *incoming;
} tune_neighbour;

typedef struct {
    const tune_scheme *scheme;
    MPI_Comm comm;
    int threads;
    int place[TUNE_CUTS];
    tune_window own; /* the caller's arrays */
    int window_count;
    tune_window windows[2 * TUNE_CUTS]; /* the one around the part, or the rims */
    int neighbour_count;
    tune_neighbour *neighbours;
    MPI_Request *requests;
} tune_rank;

/* The place in cut `c` that is `side` from ours, or -1. */
static int tune_next_place(const tune_rank *self, int c, int side) {
    const tune_cut *cut = &self->scheme->cuts[c];
    const int place = self->place[c] + side;
    if (side != 0 && cut->halo == 0) return -1;
    return cut->wraps ? (place + cut->parts) % cut->parts : place < cut->parts ? place : -1;
}

/* Puts `cells` of a region from `lo` on, slid inward where they would pass an edge. */
static void tune_place(const tune_scheme *scheme, tune_region *region, int c, long lo, long cells) {
    region->lo[c] = scheme->cuts[c].wraps ? lo : tune_clamp(lo, scheme->cuts[c].extent - cells + 1);
    region->hi[c] = region->lo[c] + cells;
}

static void tune_add_window(tune_rank *self, tune_region region, tune_region result) {
    self->windows[self->window_count].region = region;
    self->windows[self->window_count].is_padded = 1;
    self->windows[self->window_count++].results = result;
}

static void tune_lay_out(tune_rank *self, int rank) {
    const tune_scheme *scheme = self->scheme;
    tune_region *const own = &self->own.region, around;
    for (int c = TUNE_CUTS - 1; c >= 0; c--) {
        const tune_cut *cut = &scheme->cuts[c];
        self->place[c] = rank % cut->parts;
        rank /= cut->parts;
        own->lo[c] = cut->extent * self->place[c] / cut->parts;
        own->hi[c] = cut->extent * (self->place[c] + 1) / cut->parts;
        tune_place(scheme, &around, c, own->lo[c] - cut->halo, cut->window);
    }
    self->own.results = *own;
    if (!scheme->overlaps) {
        tune_add_window(self, around, *own);
        return;
    }
    TUNE_EACH_CUT(c) {
        const tune_cut *cut = &scheme->cuts[c];
        for (int side = -1; side <= 1; side += 2) {
            if (tune_next_place(self, c, side) < 0) continue;
            tune_region rim = around, face = *own;
            face.lo[c] = side < 0 ? own->lo[c] : own->hi[c] - cut->halo;
            face.hi[c] = face.lo[c] + cut->halo;
            tune_place(scheme, &rim, c, face.lo[c] - cut->halo, cut->rim);
            tune_add_window(self, rim, face);
            *(side < 0 ? &self->own.results.lo[c] : &self->own.results.hi[c]) -= side * cut->halo;
        }
    }
}

/* Whether a message has an array in it. One that is whole in some cut has no halo there. */
static int tune_travels(const tune_array *array, const tune_neighbour *neighbour, int is_first) {
    int travels = array->sent == TUNE_ALWAYS || (array->sent == TUNE_ONCE && is_first);
    TUNE_EACH_CUT(c) travels &= neighbour->side[c] == 0 || array->axis[c] >= 0;
    return travels;
}

static long tune_message_bytes(const tune_scheme *scheme, const tune_neighbour *neighbour, const tune_region *region,
                               int is_first) {
    long bytes = 0;
    TUNE_EACH_ARRAY(a)
    if (tune_travels(&scheme->arrays[a], neighbour, is_first))
        bytes += scheme->arrays[a].levels * tune_bytes_of(scheme, a, region, 0);
    return bytes;
}

/* `number` has a digit in base 3 for each cut. Says whether there is a rank on those sides. */
static int tune_locate(const tune_rank *self, int number, tune_neighbour *neighbour) {
    const tune_region *own = &self->own.region;
    neighbour->rank = 0;
    neighbour->sent = neighbour->received = *own;
    TUNE_EACH_CUT(c) {
        const long halo = self->scheme->cuts[c].halo;
        const int side = neighbour->side[c] = number % 3 - 1, place = tune_next_place(self, c, side);
        if (place < 0) return 0;
        number /= 3;
        neighbour->rank = neighbour->rank * self->scheme->cuts[c].parts + place;
        if (side == 0) continue;
        neighbour->sent.lo[c] = side < 0 ? own->lo[c] : own->hi[c] - halo;
        neighbour->sent.hi[c] = neighbour->sent.lo[c] + halo;
        neighbour->received.lo[c] = neighbour->sent.lo[c] + side * halo;
        neighbour->received.hi[c] = neighbour->sent.hi[c] + side * halo;
    }
    return 1;
}

static int tune_meet_neighbours(tune_rank *self) {
    int sides = 1;
    TUNE_EACH_CUT(c) sides *= 3;
    self->neighbours = calloc(sides, sizeof *self->neighbours);
    self->requests = calloc(2 * sides, sizeof *self->requests);
    if (!self->neighbours || !self->requests) return 1;
    for (int number = 0; number < sides; number++) {
        tune_neighbour *neighbour = &self->neighbours[self->neighbour_count];
        if (number == sides / 2 || !tune_locate(self, number, neighbour)) continue;
        self->neighbour_count++;
        /* On a small torus one rank is on several sides, and the tag tells which. */
        neighbour->tag = number;
        neighbour->reply_tag = sides - 1 - number;
        const long sent = tune_message_bytes(self->scheme, neighbour, &neighbour->sent, 1);
        const long received = tune_message_bytes(self->scheme, neighbour, &neighbour->received, 1);
        if (sent > INT_MAX || received > INT_MAX) return 1;
        neighbour->outgoing = tune_allocate(sent, self->threads);
        neighbour->incoming = tune_allocate(received, self->threads);
        if (!neighbour->outgoing || !neighbour->incoming) return 1;
    }
    return 0;
}

static void tune_close_rank(tune_rank *self) {
    if (!self) return;
    int is_over = 1;
    MPI_Finalized(&is_over);
    if (!is_over && self->comm != MPI_COMM_NULL) MPI_Comm_free(&self->comm);
    tune_close_window(self->scheme, &self->own);
    for (int w = 0; w < self->window_count; w++) tune_close_window(self->scheme, &self->windows[w]);
    for (int n = 0; n < self->neighbour_count; n++) {
        free(self->neighbours[n].outgoing);
        free(self->neighbours[n].incoming);
    }
    free(self->neighbours);
    free(self->requests);
    free(self);
}

/* Collective: either every rank gets one, or none does. `option` is for the kernels. */
static tune_rank *tune_open_rank(const tune_scheme *scheme, MPI_Comm comm, int threads, int option) {
    int has_started = 0, size = 0, rank = 0, parts = 1, any_failed = 1;
    MPI_Initialized(&has_started);
    if (!has_started || comm == MPI_COMM_NULL) return NULL;
    MPI_Comm_size(comm, &size);
    MPI_Comm_rank(comm, &rank);
    TUNE_EACH_CUT(c) parts *= scheme->cuts[c].parts;
    if (size != parts) return NULL;
    tune_rank *self = threads > 0 ? calloc(1, sizeof *self) : NULL;
    int failed = !self;
    if (self) {
        self->scheme = scheme;
        self->comm = MPI_COMM_NULL;
        self->threads = threads;
        tune_lay_out(self, rank);
        failed = tune_open_window(scheme, &self->own, scheme->overlaps, threads, option) || tune_meet_neighbours(self);
        for (int w = 0; w < self->window_count && !failed; w++)
            failed = tune_open_window(scheme, &self->windows[w], 1, threads, option);
    }
    MPI_Allreduce(&failed, &any_failed, 1, MPI_INT, MPI_MAX, comm);
    if (!any_failed && MPI_Comm_dup(comm, &self->comm) == MPI_SUCCESS) return self;
    tune_close_rank(self);
    return NULL;
}

/* The only window that has any of a region, if there is just one. */
static const tune_window *tune_holder(const tune_rank *self, const tune_region *region) {
    const tune_window *holder = NULL;
    for (int w = 0; w < self->window_count; w++) {
        tune_region common = *region;
        if (!tune_narrow(&common, &self->windows[w].region)) continue;
        if (holder) return NULL;
        holder = &self->windows[w];
    }
    return holder;
}

/* Where that window holds a whole message as one run of memory, if it does. That needs no packing. */
static char *tune_in_place(const tune_rank *self, const tune_neighbour *neighbour, const tune_region *region,
                           int is_first) {
    const tune_scheme *scheme = self->scheme;
    const tune_window *window = tune_holder(self, region);
    char *start = NULL;
    if (!window) return NULL;
    TUNE_EACH_ARRAY(a) {
        if (!tune_travels(&scheme->arrays[a], neighbour, is_first)) continue;
        const tune_cells cells = tune_cells_of(scheme, a, region, 0), box = tune_cells_of(scheme, a, &window->region, 1);
        const long skipped = cells.lo[0] - box.lo[0];
        if (start || scheme->arrays[a].levels > 1 || skipped < 0 || skipped + cells.length[0] > box.length[0]) return NULL;
        for (int axis = 1; axis < TUNE_AXES; axis++)
            if (cells.lo[axis] != box.lo[axis] || cells.length[axis] != box.length[axis]) return NULL;
        start = (char *)window->lists[a][0] + skipped * (tune_bytes_of(scheme, a, &window->region, 1) / box.length[0]);
    }
    return start;
}

/* Copies between a message, which holds a region level after level, and as much of that as a window has. */
static void tune_pack(const tune_rank *self, const tune_neighbour *neighbour, tune_window *window, int is_outgoing,
                      int is_first) {
    const tune_scheme *scheme = self->scheme;
    const tune_region *held = is_outgoing ? &neighbour->sent : &neighbour->received;
    char *message = is_outgoing ? neighbour->outgoing : neighbour->incoming;
    tune_region common = *held;
    if (!tune_narrow(&common, &window->region) || tune_in_place(self, neighbour, held, is_first)) return;
    TUNE_EACH_ARRAY(a) {
        const tune_array *array = &scheme->arrays[a];
        if (!tune_travels(array, neighbour, is_first)) continue;
        const tune_cells cells = tune_cells_of(scheme, a, &common, 0), packed = tune_cells_of(scheme, a, held, 0);
        const tune_cells box = tune_cells_of(scheme, a, &window->region, window->is_padded);
        for (int level = 0; level < array->levels; level++, message += tune_bytes_of(scheme, a, held, 0)) {
            if (is_outgoing)
                tune_copy_cells(array, &cells, message, &packed, window->lists[a][level], &box, self->threads);
            else
                tune_copy_cells(array, &cells, window->lists[a][level], &box, message, &packed, self->threads);
        }
    }
}

/* These two give 0 on success, as MPI does. */
static int tune_start_exchange(tune_rank *self, tune_window *from, int is_first) {
    int status = 0, has_ended;
    for (int n = 0; n < self->neighbour_count; n++) {
        tune_neighbour *to = &self->neighbours[n];
        const int bytes = (int)tune_message_bytes(self->scheme, to, &to->received, is_first);
        char *const place = tune_in_place(self, to, &to->received, is_first);
        status |= MPI_Irecv(place ? place : to->incoming, bytes, MPI_BYTE, to->rank, to->reply_tag, self->comm,
                            &self->requests[2 * n]);
    }
    for (int n = 0; n < self->neighbour_count; n++) {
        tune_neighbour *to = &self->neighbours[n];
        tune_pack(self, to, from, 1, is_first);
        const int bytes = (int)tune_message_bytes(self->scheme, to, &to->sent, is_first);
        char *const place = tune_in_place(self, to, &to->sent, is_first);
        status |= MPI_Isend(place ? place : to->outgoing, bytes, MPI_BYTE, to->rank, to->tag, self->comm,
                            &self->requests[2 * n + 1]);
    }
    /* Many libraries start a long transfer only from within a call. */
    return status | MPI_Testall(2 * self->neighbour_count, self->requests, &has_ended, MPI_STATUSES_IGNORE);
}

static int tune_finish_exchange(tune_rank *self, int is_first) {
    const int status = MPI_Waitall(2 * self->neighbour_count, self->requests, MPI_STATUSES_IGNORE);
    for (int w = 0; w < self->window_count; w++)
        for (int n = 0; n < self->neighbour_count; n++)
            tune_pack(self, &self->neighbours[n], &self->windows[w], 0, is_first);
    return status;
}

/* Gives each window what it holds of our own part. */
static void tune_fill_windows(tune_rank *self, tune_span span, int is_first) {
    for (int w = 0; w < self->window_count; w++) {
        tune_region common = self->own.region;
        tune_narrow(&common, &self->windows[w].region);
        TUNE_EACH_ARRAY(a)
        if (is_first || self->scheme->arrays[a].is_assigned)
            tune_copy_array(self->scheme, a, &common, span, &self->windows[w], &self->own, self->threads);
    }
}

static void tune_take_results(tune_rank *self, tune_span span) {
    for (int w = 0; w < self->window_count; w++)
        TUNE_EACH_ARRAY(a)
        if (self->scheme->arrays[a].is_assigned)
            tune_copy_array(self->scheme, a, &self->windows[w].results, span, &self->own, &self->windows[w], self->threads);
}

static void tune_advance_window(tune_window *window, tune_span span, int is_first) {
    window->stepper->advance(window->state, window->lists, span.t, span.steps, is_first);
}

static void tune_copy_level(void *rank, void *to, void *from, long bytes) {
    const int threads = ((const tune_rank *)rank)->threads;
#ifdef _OPENMP
#pragma omp parallel for schedule(static) num_threads(threads) if (threads > 1 && bytes > TUNE_SHARED_COPY_BYTES)
#endif
    for (int share = 0; share < threads; share++) {
        const long start = bytes * share / threads;
        memcpy((char *)to + start, (char *)from + start, bytes * (share + 1) / threads - start);
    }
}

/* The window whose cells of an array the caller passes. */
static const tune_window *tune_callers(const tune_rank *self, int a) {
    return self->scheme->has_halo && self->scheme->arrays[a].is_assigned ? &self->windows[0] : &self->own;
}

/* Collective. Returns 0 on success. */
static int tune_run_rank(tune_rank *self, void *const *arrays, long t, long steps) {
    const tune_scheme *scheme = self->scheme;
    const tune_span run = {t, steps};
    int status = 0;
    tune_bind_window(scheme, &self->own, arrays);
    for (int w = 0; w < self->window_count; w++) tune_bind_window(scheme, &self->windows[w], arrays);
    if (!scheme->overlaps) tune_fill_windows(self, run, 1);
    for (long done = 0; done < steps; done += scheme->depth) {
        const tune_span pass = {t + done, tune_min_i64(scheme->depth, steps - done)};
        if (scheme->overlaps) tune_fill_windows(self, pass, done == 0);
        status |= tune_start_exchange(self, scheme->overlaps ? &self->own : &self->windows[0], done == 0);
        if (scheme->overlaps) tune_advance_window(&self->own, pass, done == 0);
        status |= tune_finish_exchange(self, done == 0);
        for (int w = 0; w < self->window_count; w++) tune_advance_window(&self->windows[w], pass, done == 0);
        if (scheme->overlaps) tune_take_results(self, pass);
    }
    if (!scheme->overlaps) tune_take_results(self, run);
    TUNE_EACH_ARRAY(a) {
        const tune_window *window = tune_callers(self, a);
        tune_settle(window->lists[a], scheme->arrays[a].levels, arrays[a],
                    tune_bytes_of(scheme, a, &window->region, window->is_padded), tune_copy_level, self);
    }
    return status;
}

/* Our part of an array, or all that the caller passes of it, along the axes that it has there. */
static void tune_part(const tune_rank *self, int a, int is_all, long *first, long *count) {
    const tune_window *window = is_all ? tune_callers(self, a) : &self->own;
    const tune_array *array = &self->scheme->arrays[a];
    const tune_cells cells = tune_cells_of(self->scheme, a, &window->region, window->is_padded);
    if (array->levels > 1) {
        *first++ = 0;
        *count++ = array->levels;
    }
    for (int axis = 0; axis < array->rank; axis++) {
        first[axis] = cells.lo[axis];
        count[axis] = cells.length[axis];
    }
}

#endif
