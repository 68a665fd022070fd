/* Compares arrays on a device, in CUDA or OpenCL. A cell that is not plainly right sets the flag. */
#ifdef __OPENCL_VERSION__
#define __global__ __kernel
#define TUNE_AT __global
#define TUNE_CELL (long)get_global_id(0)
#else
#define TUNE_AT
#define TUNE_CELL ((long)blockIdx.x * blockDim.x + threadIdx.x)
#endif

/* An allowance is the top 16 bits of a double after its sign. One of infinity admits anything. */
#define TUNE_COMPARE(T, largest)                                                                          \
    const long cell = TUNE_CELL;                                                                          \
    if (cell >= cells) return;                                                                            \
    const T a = got[cell], b = want[cell], distance = a < b ? b - a : a - b;                              \
    const int bits = allowances[cell];                                                                    \
    if (a == b || (a != a && b != b) || bits == 0xffe0) return;                                           \
    if (!(distance <= largest && distance <= ldexp((T)(32 + (bits & 31)), (bits >> 5) - 1028))) *flag = 1

#ifdef __OPENCL_VERSION__
#define TUNE_KERNEL
#else
#define TUNE_KERNEL extern "C"
#endif

TUNE_KERNEL __global__ void
tune_same_bytes(TUNE_AT int *flag, long cells, TUNE_AT const unsigned char *got, TUNE_AT const unsigned char *want, TUNE_AT const unsigned short *allowances) {
    int differs = 0;
    for (long byte = 8 * TUNE_CELL; byte < 8 * TUNE_CELL + 8 && byte < cells; byte++) differs |= got[byte] != want[byte];
    if (differs) *flag = 1;
}

TUNE_KERNEL __global__ void
tune_near_f32(TUNE_AT int *flag, long cells, TUNE_AT const float *got, TUNE_AT const float *want, TUNE_AT const unsigned short *allowances) {
    TUNE_COMPARE(float, 3.4e38f);
}

#if !defined(__OPENCL_VERSION__) || defined(cl_khr_fp64)
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
TUNE_KERNEL __global__ void
tune_near_f64(TUNE_AT int *flag, long cells, TUNE_AT const double *got, TUNE_AT const double *want, TUNE_AT const unsigned short *allowances) {
    TUNE_COMPARE(double, 1.7e308);
}
#endif
