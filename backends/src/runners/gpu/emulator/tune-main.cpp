/* Usage: emulated FIRST_STEP STEPS. Runs on the arrays in the file `arrays`, and prints the bytes of traffic. */
#include "tune-emulator.h"

#include "@NAME@.cu"

/* Converts to a pointer to any type, as `void *` does in C. */
struct tune_any {
    void *pointer;
    template <class T> operator T *() const { return (T *)pointer; }
};

int main(int, char **words) {
    const size_t bytes[] = {@BYTES@};
    const long first_step = atol(words[1]), steps = atol(words[2]);
    enum { COUNT = sizeof bytes / sizeof *bytes };
    tune_any arrays[COUNT];
    FILE *file = fopen("arrays", "r+b");
    for (int a = 0; a < COUNT; a++)
        if (!file || cudaMalloc(&arrays[a].pointer, bytes[a]) || !fread(arrays[a].pointer, bytes[a], 1, file)) tune_fail("cannot load the arrays");
    @NAME@_plan *plan = @NAME@_create(NULL);
    if (!plan) tune_fail("the kernel could not allocate its buffers");
    plan->state.t = first_step;
    if (const int status = @NAME@_run(plan, @ARGUMENTS@)) tune_fail("the kernel returned %d", status);
    (void)steps;
    rewind(file);
    for (int a = 0; a < COUNT; a++)
        if (!fwrite(arrays[a].pointer, bytes[a], 1, file)) tune_fail("cannot save the arrays");
    printf("%llu\n", (unsigned long long)tune_traffic);
    return fclose(file);
}
