/* Finds an OpenCL device for a caller who names none. */
#ifndef TUNE_QUEUE_H
#define TUNE_QUEUE_H

/* A queue on the device of this number, or NULL. GPUs count first, and the count goes round.
 * The caller also owns a reference to its context, which some runtimes would otherwise destroy. */
static inline cl_command_queue tune_new_queue(int number) {
    enum { MOST = 64 };
    const cl_device_type kinds[] = {CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_ALL};
    cl_platform_id platforms[MOST];
    cl_device_id ids[MOST];
    cl_uint platform_count = 0, count = 0;
    if (clGetPlatformIDs(MOST, platforms, &platform_count)) return NULL;
    for (int kind = 0; kind < 2 && !count; kind++)
        for (cl_uint platform = 0; platform < platform_count && platform < MOST && count < MOST; platform++) {
            cl_uint found = 0;
            if (!clGetDeviceIDs(platforms[platform], kinds[kind], MOST - count, ids + count, &found))
                count = count + found < MOST ? count + found : MOST;
        }
    if (!count) return NULL;
    const cl_context context = clCreateContext(NULL, 1, &ids[number % count], NULL, NULL, NULL);
    if (!context) return NULL;
    const cl_command_queue queue = clCreateCommandQueue(context, ids[number % count], 0, NULL);
    if (!queue) clReleaseContext(context);
    return queue;
}

#endif
