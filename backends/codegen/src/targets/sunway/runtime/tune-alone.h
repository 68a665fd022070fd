/* A kernel that has all the arrays on one group. It holds the spare slots that its stepper needs. */
#ifndef TUNE_ALONE_H
#define TUNE_ALONE_H

#include "tune-host.h"

typedef struct {
    const tune_stepper *stepper;
    const int *levels; /* of each array */
    tune_group *group;
    void ***lists;
    char **spares; /* for each array, one block for all of them */
} tune_alone;

static void tune_close_alone(tune_alone *self) {
    for (int a = 0; self->group && self->lists && self->spares && a < self->group->needs->arrays; a++) {
        free(self->lists[a]);
        free(self->spares[a]);
    }
    tune_close_group(self->group);
    free(self->lists);
    free(self->spares);
    free(self);
}

/* From one spare slot to the next, such that DMA finds each aligned. */
static long tune_spare_pitch(const tune_needs *needs, int a) { return (needs->bytes[a] + 127) / 128 * 128; }

static tune_alone *tune_open_alone(const tune_stepper *stepper, const int *levels, int athread_is_ready) {
    tune_alone *self = calloc(1, sizeof *self);
    if (!self) return NULL;
    self->stepper = stepper;
    self->levels = levels;
    self->group = stepper->open(athread_is_ready);
    const tune_needs *needs = self->group ? self->group->needs : NULL;
    int is_whole = needs && (self->lists = calloc(needs->arrays, sizeof *self->lists)) &&
                   (self->spares = calloc(needs->arrays, sizeof *self->spares));
    for (int a = 0; is_whole && a < needs->arrays; a++)
        is_whole = (self->lists[a] = calloc(needs->slots[a], sizeof(void *))) &&
                   (self->spares[a] = tune_allocate((needs->slots[a] - levels[a]) * tune_spare_pitch(needs, a), 1));
    if (is_whole) return self;
    tune_close_alone(self);
    return NULL;
}

/* The host core alone would take many times as long. */
static void tune_copy_by_cores(void *unused, void *to, void *from, long bytes) {
    char *memory[] = {to, from};
    tune_launch launch = {TUNE_COPY, 2, memory, 0, bytes};
    (void)unused;
    tune_lend(to, bytes);
    tune_lend(from, bytes);
    tune_start_cores(&launch);
}

static int tune_run_alone(tune_alone *self, void *const *arrays, long t, long steps) {
    const tune_needs *needs = self->group->needs;
    for (int a = 0; a < needs->arrays; a++)
        for (int slot = 0, spare = -self->levels[a]; slot < needs->slots[a]; slot++, spare++)
            self->lists[a][slot] = spare < 0 ? (char *)arrays[a] + slot * needs->bytes[a]
                                             : self->spares[a] + spare * tune_spare_pitch(needs, a);
    self->stepper->advance(self->group, self->lists, t, steps, 1);
    for (int a = 0; a < needs->arrays; a++)
        tune_settle(self->lists[a], self->levels[a], arrays[a], needs->bytes[a], tune_copy_by_cores, NULL);
    return 0;
}

#endif
