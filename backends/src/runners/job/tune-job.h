/* What the job's main program knows of a candidate, whatever its name and arrays. */
#ifndef TUNE_JOB_H
#define TUNE_JOB_H

typedef struct {
    void *(*open)(void);
    int (*advance)(void *plan, void *const *arrays, long t, long steps);
    /* Narrows a whole array to this rank's part, or to that and the room for its halo. */
    void (*part)(void *plan, int array, int is_padded, long *first, long *count);
    void (*close)(void *plan);
} tune_entrant;

/* Those of this job, and then NULL. */
extern const tune_entrant *const tune_entrants[];

#endif
