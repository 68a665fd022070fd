/* The host's side of a CUDA kernel. Functions that can fail return 0 on success. */
#ifndef TUNE_CUDA_H
#define TUNE_CUDA_H

#include <stdint.h>
#include <stdlib.h>

typedef char *tune_memory;

typedef struct {
    tune_memory memory;
    size_t offset;
} tune_slot;

typedef struct {
    cudaStream_t stream;
} tune_device;

typedef struct {
    unsigned block[3];
    int shared_bytes;
} tune_kernel;

static inline int tune_allocate(tune_device *, size_t bytes, tune_memory *memory) {
    return cudaMalloc((void **)memory, bytes) != cudaSuccess;
}

static inline void tune_free(tune_memory memory) {
    if (memory) cudaFree(memory);
}

static inline void tune_close(tune_device *) {}

static inline int tune_is_aligned(tune_memory memory) { return (uintptr_t)memory % 16 == 0; }

static inline int tune_copy(tune_device *device, tune_slot from, tune_slot to, size_t bytes) {
    return cudaMemcpyAsync(to.memory + to.offset, from.memory + from.offset, bytes, cudaMemcpyDeviceToDevice, device->stream) != cudaSuccess;
}

/* On a stream of the caller's, the waiting is the caller's too. */
static inline int tune_wait(tune_device *device) { return !device->stream && cudaStreamSynchronize(0) != cudaSuccess; }

#include "tune-rings.h"

template <class Function> static void tune_allow_shared(tune_state *self, Function *function, tune_kernel kernel) {
    self->failed |= cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize, kernel.shared_bytes) != cudaSuccess;
}

template <class Function, int PLACES>
static void tune_launch(tune_state *self, Function *function, tune_kernel kernel, int first_block, int blocks, const tune_place (&places)[PLACES]) {
    char *pointers[PLACES];
    void *arguments[PLACES + 2];
    int t = (int)self->t;
    for (int place = 0; place < PLACES; place++) {
        const tune_slot slot = tune_slot_at(self, 0, places[place]);
        pointers[place] = slot.memory + slot.offset;
        arguments[place] = &pointers[place];
    }
    arguments[PLACES] = &t;
    arguments[PLACES + 1] = &first_block;
    const dim3 block(kernel.block[0], kernel.block[1], kernel.block[2]);
    if (!self->failed)
        self->failed = cudaLaunchKernel(function, dim3(blocks), block, arguments, kernel.shared_bytes, self->devices[0].stream) != cudaSuccess;
}

#endif
