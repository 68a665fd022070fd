/* The host core's side: a group's memory, and launches of its compute cores. */
#ifndef TUNE_HOST_H
#define TUNE_HOST_H

#include <athread.h>

#include "tune-launch.h"
#include "tune-memory.h"
#include "tune-stepper.h"

/* The library's macros paste their argument, which a build may first want to rename. */
#define TUNE_SLAVE_FUN(name) SLAVE_FUN(name)
#define TUNE_SPAWN(name, launch) athread_spawn(name, launch)

/* An emulator wants to know which memory a launch may touch. */
#ifndef tune_lend
#define tune_lend(memory, bytes) ((void)(memory), (void)(bytes))
#endif

extern void TUNE_SLAVE_FUN(TUNE_ENTRY)(tune_launch *);

/* One for all the kernels of a program, since the library may be started only once. */
__attribute__((weak)) int tune_athread_is_ready;

/* The main memory of one kernel. */
typedef struct {
    int arrays, stored;
    const int *slots;  /* of each array */
    const long *bytes; /* of one slot of each array, and then of each stored temporary */
} tune_needs;

typedef struct {
    const tune_needs *needs;
    long t; /* of the next launch */
    int pointers;
    char *memory[];
} tune_group;

static void tune_close_group(void *state) {
    tune_group *group = state;
    for (int stored = 0; group && stored < group->needs->stored; stored++) free(group->memory[group->pointers - 1 - stored]);
    free(group);
}

static void *tune_open_group(const tune_needs *needs, int athread_is_ready) {
    int pointers = needs->stored;
    for (int a = 0; a < needs->arrays; a++) pointers += needs->slots[a];
    tune_group *group = calloc(1, sizeof *group + pointers * sizeof(char *));
    if (!group) return NULL;
    group->needs = needs;
    group->pointers = pointers;
    for (int stored = 0; stored < needs->stored; stored++) {
        char **block = &group->memory[pointers - needs->stored + stored];
        if ((*block = tune_allocate(needs->bytes[needs->arrays + stored], 1))) continue;
        tune_close_group(group);
        return NULL;
    }
    if (!athread_is_ready && !tune_athread_is_ready) athread_init();
    tune_athread_is_ready = 1;
    return group;
}

static void tune_start_cores(tune_launch *launch) {
    tune_lend(launch->memory, launch->pointers * sizeof(char *));
    TUNE_SPAWN(TUNE_ENTRY, launch);
    athread_join();
}

/* Runs one nest on all the cores, and waits for them. */
static void tune_run_nest(tune_group *group, void **const *lists, int nest) {
    const tune_needs *needs = group->needs;
    char **memory = group->memory;
    for (int block = 0; block < needs->arrays + needs->stored; block++) {
        for (int slot = 0; slot < (block < needs->arrays ? needs->slots[block] : 1); slot++, memory++) {
            if (block < needs->arrays) *memory = lists[block][slot];
            tune_lend(*memory, needs->bytes[block]);
        }
    }
    tune_launch launch = {nest, group->pointers, group->memory, group->t, 0};
    tune_start_cores(&launch);
}

#endif
