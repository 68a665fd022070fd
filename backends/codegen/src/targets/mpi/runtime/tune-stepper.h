/* A kernel for arrays of one shape, whose caller holds the memory and lets a field's levels move about in it. */
#ifndef TUNE_STEPPER_H
#define TUNE_STEPPER_H

typedef struct {
    /* For each array, how many copies of one level it works with: its levels, then any spares. */
    const int *slots;
    /* Gives NULL on failure. */
    void *(*open)(int option);
    void (*close)(void *state);
    /* Each array's list starts with its levels, oldest first, and is reordered so that it does again.
       `is_first` says that the inputs may have changed since the last call. */
    void (*advance)(void *state, void **const *lists, long t, long steps, int is_first);
} tune_stepper;

/* Moves the first `by` of `count` slots to the end. */
static __attribute__((unused)) void tune_rotate(void **list, int count, long by) {
    for (by %= count; by > 0; by--) {
        void *const first = list[0];
        for (int slot = 1; slot < count; slot++) list[slot - 1] = list[slot];
        list[count - 1] = first;
    }
}

typedef void tune_copier(void *context, void *to, void *from, long bytes);

static __attribute__((unused)) void tune_move_slot(void **list, int from, int to, long bytes, tune_copier *copy,
                                                   void *context) {
    void *const full = list[from];
    copy(context, list[to], full, bytes);
    list[from] = list[to];
    list[to] = full;
}

/* Brings the levels back to `home`, where the caller passed them one after another. Several need a spare. */
static __attribute__((unused)) void tune_settle(void **list, int levels, char *home, long bytes, tune_copier *copy,
                                                void *context) {
    for (int level = 0; level < levels; level++) {
        int holder = level;
        while (list[holder] != home + level * bytes) holder++;
        if (holder == level) continue;
        if (holder < levels) {
            /* A later level is in the way, and waits in the first spare. */
            tune_move_slot(list, holder, levels, bytes, copy, context);
            holder = levels;
        }
        tune_move_slot(list, level, holder, bytes, copy, context);
    }
}

#endif
