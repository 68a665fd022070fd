/* One run of any design, whatever its name and arrays. */
#ifndef TUNE_XRT
#include "@NAME@_kernel.cpp"
#endif
#include "@NAME@.cpp"

#include <time.h>

struct tune_array {
    void *address;
    template <class T> operator T *() const { return static_cast<T *>(address); }
};

static double tune_now() {
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

/* Gives why it failed, or else NULL, with its seconds and its traffic in `figures`. */
extern "C" __attribute__((visibility("default"))) const char *tune_run_design(
        const tune_array *arrays, long t, long steps, const char *xclbin, int device, double figures[2]) {
    const @NAME@_options options = {xclbin, device};
    @NAME@_plan *plan = @NAME@_create(&options);
    if (!plan) return @NAME@_error();
    plan->t = t;
    const double started = tune_now();
    const int status = @NAME@_run(plan, @ARGUMENTS@);
    figures[0] = tune_now() - started;
    figures[1] = @NAME@_offchip_bytes(plan);
    @NAME@_destroy(plan);
    return status ? @NAME@_error() : nullptr;
}
