/* A compute core's side of athread, emulated by tune-athread.c. */
#ifndef TUNE_EMULATED_SLAVE_H
#define TUNE_EMULATED_SLAVE_H

/* A core is a thread, and its local memory is that thread's own storage. */
#define __thread_local __thread

typedef enum { PE_MODE, BCAST_MODE, ROW_MODE, BROW_MODE, RANK_MODE } dma_mode;

int athread_get_id(int core);
int athread_get(dma_mode mode, void *source, void *destination, int bytes, void *reply, char mask, int stride, int block);
int athread_put(dma_mode mode, void *source, void *destination, int bytes, void *reply, int stride, int block);

/* No transfer lands until its reply is awaited through this. */
#define tune_spin(reply, count) tune_emulate_spin(reply, count)
#define tune_store_byte(cell, value) tune_emulate_store(cell, value)

void tune_emulate_spin(volatile int *reply, int count);
void tune_emulate_store(char *cell, char value);

#endif
