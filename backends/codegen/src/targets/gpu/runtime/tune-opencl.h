/* The host's side of an OpenCL kernel. Functions that can fail return 0 on success. */
#ifndef TUNE_OPENCL_H
#define TUNE_OPENCL_H

#include <stdio.h>
#include <stdlib.h>

#include "tune-queue.h"

typedef cl_mem tune_memory;

typedef struct {
    tune_memory memory;
    size_t offset;
} tune_slot;

typedef struct {
    cl_command_queue queue;
    cl_context context;
    cl_kernel kernels[TUNE_KERNELS];
    int waits;
} tune_device;

typedef struct {
    const char *name;
    size_t block[3];
} tune_kernel;

static inline int tune_allocate(tune_device *device, size_t bytes, tune_memory *memory) {
    return !(*memory = clCreateBuffer(device->context, CL_MEM_READ_WRITE, bytes, NULL, NULL));
}

static inline void tune_free(tune_memory memory) {
    if (memory) clReleaseMemObject(memory);
}

static inline void tune_close(tune_device *device) {
    for (int kernel = 0; kernel < TUNE_KERNELS; kernel++)
        if (device->kernels[kernel]) clReleaseKernel(device->kernels[kernel]);
    if (device->queue) clReleaseCommandQueue(device->queue);
    if (device->context) clReleaseContext(device->context);
}

/* Every buffer and sub-buffer is. */
static inline int tune_is_aligned(tune_memory memory) { return (void)memory, 1; }

static inline int tune_copy(tune_device *device, tune_slot from, tune_slot to, size_t bytes) {
    return clEnqueueCopyBuffer(device->queue, from.memory, to.memory, from.offset, to.offset, bytes, 0, NULL, NULL) != CL_SUCCESS;
}

/* On a queue of the caller's, the waiting is the caller's too. */
static inline int tune_wait(tune_device *device) { return (device->waits ? clFinish : clFlush)(device->queue) != CL_SUCCESS; }

#include "tune-rings.h"

static inline void tune_show_log(cl_program program, cl_device_id id) {
    size_t length = 0;
    clGetProgramBuildInfo(program, id, CL_PROGRAM_BUILD_LOG, 0, NULL, &length);
    char *log = (char *)calloc(length + 1, 1);
    if (log && !clGetProgramBuildInfo(program, id, CL_PROGRAM_BUILD_LOG, length, log, NULL)) fprintf(stderr, "%s\n", log);
    free(log);
}

/* Builds the kernels for a queue, or with none for the device of this number. */
static inline int tune_open(tune_device *device, cl_command_queue queue, int number, const char *source, const char *flags, const tune_kernel *kernels) {
    cl_device_id id;
    cl_command_queue_properties properties;
    if (queue && clRetainCommandQueue(queue)) return 1;
    device->waits = !queue;
    device->queue = queue = queue ? queue : tune_new_queue(number);
    if (!queue || clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof device->context, &device->context, NULL) ||
        (!device->waits && clRetainContext(device->context)) ||
        clGetCommandQueueInfo(queue, CL_QUEUE_DEVICE, sizeof id, &id, NULL) ||
        clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL) ||
        properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)
        return 1;
    cl_int status;
    const cl_program program = clCreateProgramWithSource(device->context, 1, &source, NULL, &status);
    if (!status && (status = clBuildProgram(program, 1, &id, flags, NULL, NULL))) tune_show_log(program, id);
    for (int kernel = 0; kernel < TUNE_KERNELS && !status; kernel++)
        device->kernels[kernel] = clCreateKernel(program, kernels[kernel].name, &status);
    if (program) clReleaseProgram(program);
    if (status) fprintf(stderr, "OpenCL cannot load the kernels: error %d\n", (int)status);
    return status != CL_SUCCESS;
}

static inline void tune_launch(tune_state *self, int number, int kernel, const size_t *block, cl_int first_block, size_t blocks, int count, const tune_place *places) {
    const tune_device *device = &self->devices[number];
    const cl_kernel function = device->kernels[kernel];
    const size_t threads[3] = {blocks * block[0], block[1], block[2]};
    const cl_int t = (cl_int)self->t;
    cl_uint next = 0;
    for (int place = 0; place < count; place++) {
        const tune_slot slot = tune_slot_at(self, number, places[place]);
        const cl_long offset = (cl_long)slot.offset;
        self->failed |= clSetKernelArg(function, next++, sizeof slot.memory, &slot.memory);
        if (self->rings[places[place].ring].given > 1) self->failed |= clSetKernelArg(function, next++, sizeof offset, &offset);
    }
    self->failed = self->failed || clSetKernelArg(function, next, sizeof t, &t) ||
                   clSetKernelArg(function, next + 1, sizeof first_block, &first_block) ||
                   clEnqueueNDRangeKernel(device->queue, function, 3, NULL, threads, block, 0, NULL, NULL) ||
                   (TUNE_DEVICES > 1 && clFlush(device->queue));
}

/* Part of a slot goes to the same slot of another device, by way of the host, which serves any two devices. */
static inline void tune_send(tune_state *self, tune_place place, int from, int to, size_t start, size_t bytes) {
    const tune_slot source = tune_slot_at(self, from, place), target = tune_slot_at(self, to, place);
    void *held = self->failed ? NULL : malloc(bytes);
    self->failed = !held ||
                   clEnqueueReadBuffer(self->devices[from].queue, source.memory, CL_TRUE, source.offset + start, bytes, held, 0, NULL, NULL) ||
                   clEnqueueWriteBuffer(self->devices[to].queue, target.memory, CL_TRUE, target.offset + start, bytes, held, 0, NULL, NULL);
    free(held);
}

#endif
