/* The host core's side of athread, emulated by tune-athread.c. */
#ifndef TUNE_EMULATED_ATHREAD_H
#define TUNE_EMULATED_ATHREAD_H

#define SLAVE_FUN(name) name
#define athread_spawn(name, argument) tune_emulate_spawn((void (*)(void *))name, argument)
/* Main memory that the next spawn's transfers may touch, beside the program's constants. */
#define tune_lend(memory, bytes) tune_emulate_lend(memory, bytes)

int athread_init(void);
int athread_join(void);
int athread_halt(void);
int tune_emulate_spawn(void (*function)(void *), void *argument);
void tune_emulate_lend(const void *memory, long bytes);

/* Since the last call: the bytes and blocks of all transfers, and the bytes stored without one. */
void tune_take_dma_counts(double *bytes, double *blocks, double *stored_bytes);

#endif
