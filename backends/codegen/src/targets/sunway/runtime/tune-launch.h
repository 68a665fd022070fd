/* What the host core hands to the 64 compute cores of its group. */
#ifndef TUNE_LAUNCH_H
#define TUNE_LAUNCH_H

#define TUNE_CORES 64
/* The nest that copies `bytes` from memory[1] to memory[0]. */
#define TUNE_COPY (-1)

typedef struct {
    int nest;
    int pointers;
    char **memory; /* each array's slots, then the stored temporaries */
    long t;
    long bytes;
} tune_launch;

#endif
