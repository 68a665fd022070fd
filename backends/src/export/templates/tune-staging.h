/* Lets the self-test, whose arrays are on the host, call kernels whose arrays are on a device. */
#ifndef TUNE_STAGING_H
#define TUNE_STAGING_H

enum { TUNE_ARRAYS = sizeof TUNE_BYTES / sizeof *TUNE_BYTES };
static int tune_failed;

#ifdef CL_TARGET_OPENCL_VERSION
#include "tune-queue.h"

static cl_mem tune_staged[TUNE_ARRAYS];

static cl_command_queue tune_queue(void) {
    static cl_command_queue queue;
    return queue ? queue : (queue = tune_new_queue(0));
}
#define TUNE_OPTIONS {.queue = tune_queue()}

static void tune_stage(void **arrays, int count) {
    cl_context context = NULL;
    clGetCommandQueueInfo(tune_queue(), CL_QUEUE_CONTEXT, sizeof context, &context, NULL);
    for (int a = 0; a < count; a++)
        tune_failed |= !(tune_staged[a] = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, TUNE_BYTES[a], arrays[a], NULL));
}

static int tune_unstage(void **arrays, int count, int status) {
    for (int a = 0; a < count; a++)
        tune_failed |= clEnqueueReadBuffer(tune_queue(), tune_staged[a], CL_TRUE, 0, TUNE_BYTES[a], arrays[a], 0, NULL, NULL) ||
                       clReleaseMemObject(tune_staged[a]);
    return status || tune_failed;
}

#else
#include <cuda_runtime_api.h>

static void *tune_staged[TUNE_ARRAYS];
#define TUNE_OPTIONS {0}

static void tune_stage(void **arrays, int count) {
    for (int a = 0; a < count; a++)
        tune_failed |= cudaMalloc(&tune_staged[a], TUNE_BYTES[a]) || cudaMemcpy(tune_staged[a], arrays[a], TUNE_BYTES[a], cudaMemcpyHostToDevice);
}

static int tune_unstage(void **arrays, int count, int status) {
    for (int a = 0; a < count; a++)
        tune_failed |= cudaMemcpy(arrays[a], tune_staged[a], TUNE_BYTES[a], cudaMemcpyDeviceToHost) || cudaFree(tune_staged[a]);
    return status || tune_failed;
}

#endif

#endif
